import dataclasses

import numpy as np
import pytest
from helpers import SHOP, create_requests, perturb, read_batch

import tile_tf
from tile_tf.datasets import logged_dataset
from tile_tf.simulation.behaviours import Scrolling


def create_model(logs):
    return tile_tf.ResponseModel(logs.schema, logs.template, tile_tf.Exposure.of(logs))


def test_evaluate_ignores_empty_tiles_and_batch_size():
    logs = tile_tf.read_logs(SHOP.logs(50).sample(frac=0.7, random_state=0), SHOP.template)
    model = create_model(logs)
    model.compile("adam", run_eagerly=True, jit_compile=False)
    shown, _ = next(iter(logged_dataset(logs, 50)))
    predicted = model(shown).numpy()
    expected = -np.log(np.where(logs.clicks == 1, predicted, 1 - predicted))[logs.filled].mean()
    whole, batched = (
        model.evaluate(logged_dataset(logs, size), verbose=0, return_dict=True) for size in (50, 7)
    )
    assert whole["log_loss"] == pytest.approx(expected, rel=1e-4)
    assert batched == pytest.approx(whole, rel=1e-4)


def test_call_rejects_more_items_than_tiles(random_response):
    with pytest.raises(ValueError, match=r"each of the 6 tiles.*Received: 9 items"):
        random_response(read_batch(create_requests([9]), random_response.schema))


def test_click_value_from_feature_with_missing_and_extreme_prices(tmp_path):
    logs = tile_tf.read_logs(SHOP.logs(100), "2x3", tile_tf.Roles(value="price"))
    model = create_model(logs)
    model.save(tmp_path / "response.keras")
    table = SHOP.visits(1, 6).table.assign(price=[10, 40, np.nan, 0, -5, np.inf])
    batch = read_batch(table, logs.schema)
    scores = tile_tf.load_model(tmp_path / "response.keras").compute_placement_scores(batch)
    values = np.exp(scores.click_value)[0]
    np.testing.assert_allclose(values[:3], [10, 40, logs.values[logs.clicks > 0].mean()], 1e-5)
    assert 0 < values[3] == values[4] < 1 and 1000 < values[5] < np.inf
    layout = np.arange(6)[None, None]
    expected = scores.compute_click_probabilities(layout)[0, 0].numpy() @ values
    assert float(model.compute_expected_reward(batch, layout)[0, 0]) == pytest.approx(expected)


def test_page_constant_feature_has_no_group_effect():
    table = SHOP.logs(100)
    table["country"] = np.where(table.index % 50 == 0, "elsewhere", table.listener)
    logs = tile_tf.read_logs(table, "2x3")
    scores = perturb(create_model(logs)).compute_placement_scores(read_batch(table, logs.schema))
    kernels, features = scores.kernels.groups.numpy(), logs.schema.group_features
    assert [f.name for i, f in enumerate(features) if not kernels[..., i].any()] == ["country"]


@pytest.fixture(scope="module")
def feed_table():
    return dataclasses.replace(SHOP, rows=4, cols=2, behaviour=Scrolling()).logs(
        300, unviewed="flag"
    )


def test_call_on_truncated_logs_ignores_the_rows_below(feed_table):
    logs = tile_tf.read_logs(feed_table.query("viewed == 1").drop(columns="viewed"), "4x2")
    model = perturb(create_model(logs))
    shown, _ = next(iter(logged_dataset(logs.select(logs.filled.all(1)), 20)))
    shorter = shown.apply_item_mask(np.arange(8) < 4)
    assert model.behaviour == "scroll"
    np.testing.assert_allclose(model(shorter)[:, :4], model(shown)[:, :4], rtol=1e-4)


def test_logged_dataset_censors_depth_at_the_last_item(feed_table):
    table = feed_table.query("row < 3")
    logs = tile_tf.read_logs(table, "4x2", tile_tf.Roles(viewed="viewed"))
    last_rows = next(iter(logged_dataset(logs, 300)))[1].last_rows.numpy()
    expected = {2: [1, 0, 0, 0], 4: [0, 1, 0, 0], 6: [0, 0, 1, 1]}
    assert last_rows.tolist() == [expected[count] for count in logs.viewed.sum(1)]


def test_constructor_rejects_position_behaviour_with_logged_depth(feed_table):
    logs = tile_tf.read_logs(feed_table, "4x2", tile_tf.Roles(viewed="viewed"))
    with pytest.raises(ValueError, match="Received: 'position'"):
        tile_tf.ResponseModel(
            logs.schema, logs.template, tile_tf.Exposure.of(logs), behaviour="position"
        )


def test_exposure_detects_logs_without_clickless_pages(logs):
    assert not tile_tf.Exposure.of(logs).is_always_clicked
    assert tile_tf.Exposure.of(logs.select(logs.clicks.any(1))).is_always_clicked


def test_sort_key_has_no_affinity():
    table = SHOP.logs(100)
    noise = np.random.default_rng(0).random(len(table))
    table = table[["page_id", "item_id", "row", "col", "click"]].assign(
        score=noise - 3 * table.row - table.col
    )
    logs = tile_tf.read_logs(table, "2x3", tile_tf.Roles(vouch=("score",)))
    scores = perturb(create_model(logs)).compute_placement_scores(read_batch(table, logs.schema))
    separable = scores.attractiveness[:, None] + scores.examination[..., None]
    np.testing.assert_allclose(scores.base_log_prob, separable, atol=1e-5)
