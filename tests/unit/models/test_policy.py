"""Properties of `Policy.decode` that hold for every kind of network."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import SHOP, TILES, assert_valid, create_requests, perturb, read_batch
from hypothesis import given, settings
from hypothesis import strategies as st

import tile_tf
from tile_tf.layers.decoder import Moves

SEED = tf.constant([3, 4])


def get_placements(network, table):
    pages = tile_tf.read_requests(table, network.schema)
    layouts = network(read_batch(table, network.schema)).numpy()
    placed = pages.placements(layouts[:, network.template.box])
    return placed.sort_values(["page_id", "row", "col"]).to_numpy().tolist()


@settings(max_examples=8)
@given(sizes=st.lists(st.integers(1, 20), min_size=1, max_size=4), seed=st.integers(1, 99))
def test_decode_gives_valid_layouts(network, sizes, seed):
    batch = read_batch(create_requests(sizes, seed), network.schema)
    assert_valid(network(batch), sizes)
    sampled = network.decode(batch, rollouts=5, seed=tf.constant([seed, 0]))
    assert_valid(sampled.layouts, sizes)
    assert np.isfinite(sampled.log_probs).all()


def test_call_is_the_same_under_xla(network):
    batch = read_batch(create_requests([3, 12, 7]), network.schema)
    np.testing.assert_array_equal(tf.function(network, jit_compile=True)(batch), network(batch))


def test_call_ignores_candidate_order(network):
    table = create_requests([12, 4, 30])
    assert get_placements(network, table.sample(frac=1, random_state=0)) == get_placements(
        network, table
    )


def test_call_ignores_candidate_order_in_ties(network):
    identical = pd.concat([create_requests([1])] * 10).assign(
        item_id=[f"new{n}" for n in range(10)]
    )
    assert get_placements(network, identical[::-1]) == get_placements(network, identical)


def test_call_ignores_other_pages(network):
    table = create_requests([4, 40, 9])
    alone = [row for _, page in table.groupby("page_id") for row in get_placements(network, page)]
    assert alone == get_placements(network, table)


def test_decode_ignores_padding_values(network):
    batch = read_batch(create_requests([4, 15]), network.schema)
    padding = ~batch.item_mask[..., None]
    noisy = batch._replace(
        item_numbers=tf.where(padding, np.inf, batch.item_numbers),
        item_value_indices=tf.where(padding, 1, batch.item_value_indices),
    )
    for actual, expected in zip(
        *(tf.nest.flatten(network.decode(b, seed=SEED)) for b in (batch, noisy)), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


def test_call_places_duplicate_item_once(network):
    table = create_requests([4, 9])
    assert get_placements(network, pd.concat([table, table])) == get_placements(network, table)


def test_decode_with_extreme_and_unseen_values(network):
    table = create_requests([8]).assign(
        item_id=[f"unseen {n}" for n in range(8)],
        genre=["", "polka"] * 4,
        price=[np.nan, np.inf, -np.inf, 1e300, -1e300, 0, 1e-300, 5],
        released=pd.NaT,
        screen="watch",
    )
    decoded = network.decode(read_batch(table, network.schema), seed=SEED)
    assert_valid(decoded.layouts, [8])
    assert np.isfinite(decoded.log_probs).all()


def test_decode_replays_sampled_moves(network):
    batch = read_batch(create_requests([3, 11]), network.schema)
    sampled = network.decode(batch, rollouts=4, seed=SEED)
    replayed = network.decode(batch, rollouts=4, forced=sampled.moves)
    np.testing.assert_array_equal(replayed.layouts, sampled.layouts)
    np.testing.assert_allclose(replayed.log_probs, sampled.log_probs, atol=1e-5)


@pytest.mark.parametrize("open_tiles", [[True] * 6, [True, False, True, False, False, True]])
def test_decode_sample_frequencies_match_log_probs(network, open_tiles):
    """Parallel scoring must match the sequential steps, also with fewer items than tiles."""
    batch, rollouts = read_batch(create_requests([2]), network.schema), 20_000
    decoded = network.decode(
        batch, rollouts=rollouts, seed=SEED, open_tiles=tf.constant([open_tiles])
    )
    moves = np.concatenate(decoded.moves, -1)[0]
    _, first, counts = np.unique(moves, axis=0, return_index=True, return_counts=True)
    probabilities = np.exp(np.sum(decoded.log_probs[0], -1))[first]
    np.testing.assert_allclose(counts / rollouts, probabilities, atol=0.012)
    assert len(counts) > 1 and 0.99 < probabilities.sum() < 1.0001


def test_logits_at_is_the_same_for_one_step_and_all_steps(logs, random_response, monkeypatch):
    for response in (None, random_response):
        network = perturb(tile_tf.TileNetwork(logs.schema, logs.template, response=response))
        calls, logits_at = [], network.cell.logits_at
        record_logits = lambda *args: calls.append(logits_at(*args)) or calls[-1]  # noqa: B023, E731
        monkeypatch.setattr(network.cell, "logits_at", record_logits)
        batch = read_batch(create_requests([9, 14]), network.schema)
        tiles = network.decode(batch, rollouts=3, seed=SEED).moves.tiles
        *steps, at_once = calls
        by_step = tf.gather(at_once, tiles, batch_dims=2)
        np.testing.assert_allclose(by_step, np.stack(steps, 2), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("tile", range(TILES))
def test_decode_completes_partly_filled_page(network, tile):
    batch = read_batch(create_requests([3, 11]), network.schema)
    layouts = network.decode(batch, forced=Moves(tf.fill([2, 1, 1], tile), tf.fill([2, 1, 1], 2)))[
        0
    ]
    assert layouts.numpy()[:, 0, tile].tolist() == [2, 2]
    assert_valid(layouts, [3, 11])


def test_decode_with_forced_move_after_unforced_one(network):
    batch = read_batch(create_requests([11]), network.schema)
    forced = Moves(tf.constant([[[-1, 5]]]), tf.constant([[[-1, 7]]]))
    layouts = network.decode(batch, forced=forced).layouts
    assert layouts[0, 0, 5] == 7
    assert_valid(layouts, [11])


def test_decode_applies_step_mask_to_partial_layouts(network):
    def allow_ascending_items_except_on_tile_0(layouts, tile):
        highest = tf.reduce_max(layouts, -1, keepdims=True)
        return (tf.range(40) > highest) & (tf.range(40) <= highest + 5) & (tile != 0)[..., None]

    batch = read_batch(create_requests([40]), network.schema)
    decoded = network.decode(
        batch, rollouts=6, seed=SEED, step_mask=allow_ascending_items_except_on_tile_0
    )
    assert (decoded.layouts.numpy()[..., 0] == -1).all()
    for items in decoded.moves.items.numpy()[0]:
        steps = np.diff(items[items != -1], prepend=-1)
        assert len(steps) == TILES - 1 and set(steps) <= {1, 2, 3, 4, 5}


@pytest.mark.parametrize("allowed_tile", range(TILES))
def test_decode_finds_only_tile_that_step_mask_allows(network, allowed_tile):
    batch = read_batch(create_requests([1]), network.schema)
    layouts = network.decode(
        batch, step_mask=lambda _, tile: (tile == allowed_tile)[..., None]
    ).layouts
    assert layouts.numpy()[0, 0, allowed_tile] == 0


def test_save_and_load(network, tmp_path):
    batch = read_batch(create_requests([3, 11]), network.schema)
    network.save(tmp_path / "model.keras")
    loaded = tile_tf.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(
        loaded.decode(batch, seed=SEED).log_probs, network.decode(batch, seed=SEED).log_probs
    )


@pytest.fixture(scope="module")
def browsing_network():
    logs = tile_tf.read_logs(SHOP.logs(100), SHOP.template, tile_tf.Roles(value="price"))
    arguments = logs.schema, logs.template
    response = tile_tf.ResponseModel(*arguments, tile_tf.Exposure.of(logs), behaviour="mixed")
    return perturb(tile_tf.TileNetwork(*arguments, response=perturb(response)))


@pytest.mark.parametrize(
    "check",
    [
        test_call_ignores_other_pages,
        test_decode_ignores_padding_values,
        test_decode_with_extreme_and_unseen_values,
        partial(test_decode_sample_frequencies_match_log_probs, open_tiles=[True] * 6),
    ],
    ids=["other_pages", "padding", "extreme_values", "log_probs"],
)
def test_decode_properties_hold_under_browsing(browsing_network, check):
    check(browsing_network)
