import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import SHOP

import tile_tf
from tile_tf.data.schema import Feature, QuantileSummary, Schema
from tile_tf.data.vocabulary import hash_identifier
from tile_tf.datasets import request_dataset, to_batch
from tile_tf.layers import FeatureEncoder, FeatureLookup

SCHEMA = Schema(
    "page",
    "item",
    (
        Feature("item", "id", "item", values=(hash_identifier("007"), hash_identifier("7"))),
        Feature("size", "number", "item", (QuantileSummary((1.0, 3.0), (0.5, 0.5), 0.25),)),
        Feature("colour", "category", "item", values=("red", "blue"), fractions=(0.75, 0.25)),
        Feature("when", "date", "page", (QuantileSummary((0.0,), (1.0,), 0),) * 3),
    ),
)
COLUMNS = {
    "item": [["7", "007", "new", "7", "padding"]],
    "size": [[1, 2.5, np.inf, np.nan, 0]],
    "colour": [["red", "green", "green", "", "blue"]],
    "when": np.array([pd.Timestamp("1970-01-06 05:30").timestamp()], np.int64),
}


def encode_items(schema, batch):
    return FeatureEncoder(schema, "item")(batch.item_numbers, batch.item_value_indices).numpy()


def test_lookup_matches_manual_computation():
    batch = FeatureLookup(SCHEMA)(COLUMNS, [4])
    assert batch.item_value_indices.numpy()[0].tolist() == [[1, 2], [0, 1], [0, 0], [0, 2], [2, 0]]
    assert batch.item_mask.numpy()[0].tolist() == [True] * 4 + [False]
    assert batch.page_numbers.numpy().tolist() == [[5 * 24 + 5, 1, 5]]  # A Tuesday.
    red, green, also_green, missing, _ = batch.item_groups.numpy()[0, :, 0]
    assert red != green == also_green and missing == -1


def test_encoder_matches_manual_computation():
    encoded = encode_items(SCHEMA, FeatureLookup(SCHEMA)(COLUMNS, [5]))[0]
    np.testing.assert_allclose(encoded[:4, 0], [-1, 0.5, 1, 0], atol=1e-6)
    np.testing.assert_array_equal(encoded[:, 1:5], 0)  # Two knots support no cosine.
    np.testing.assert_allclose(encoded[:4, 5], [-0.25, -0.25, -0.25, 0.75])
    np.testing.assert_allclose(encoded[[0, 1, 4], 6:], [[0.25, -0.25], [0, 0], [-0.75, 0.75]])


def test_encoder_standardizes_heavy_tailed_numbers():
    table = SHOP.logs(400)
    table["price"] = np.exp(4 * np.random.default_rng(0).normal(size=len(table)))
    logs = tile_tf.read_logs(table[["page_id", "item_id", "row", "col", "click", "price"]], "2x3")
    batch = to_batch(logs.pages)
    scores = encode_items(logs.schema, batch)[..., 0]
    assert np.corrcoef(scores.ravel(), np.log(batch.item_numbers).ravel())[0, 1] > 0.99
    assert scores.std() == pytest.approx(1, abs=0.05)


def test_read_candidates_infers_schema_without_logs():
    table = pd.DataFrame({"order": list("bab"), "sku": list("xyz"), "kg": [1, 2, 3]})
    table = table.assign(note=list("pqr"), rush=[1, 0, 1])
    roles = tile_tf.Roles(page="order", item="sku", ignore=["note"])
    pages = tile_tf.read_candidates(table, roles)
    assert pages.ids.tolist() == ["b", "a"]
    assert set(pages.columns) == {"kg", "rush", "sku"}
    batch = to_batch(pages)
    assert batch.item_numbers[batch.item_mask].numpy().tolist() == [[1], [3], [2]]
    assert batch.page_numbers.numpy().tolist() == [[1], [0]]


def test_request_dataset_keeps_logged_items_and_adds_others(logs):
    (batch,) = next(iter(request_dataset(logs, len(logs), 18)))
    logged = to_batch(logs.pages)
    np.testing.assert_array_equal(batch.item_keys[:, :6], logged.item_keys)
    np.testing.assert_array_equal(batch.page_numbers, logged.page_numbers)
    assert set(batch.item_mask.numpy().sum(1)) == set(range(6, 19))
    assert set(batch.item_keys.numpy().flat) - {-1} == set(logged.item_keys.numpy().flat)


def test_feature_encoder_resolves_tails_unless_schema_was_stored_without_tail_stretch():
    table = pd.DataFrame({"page_id": np.arange(2_000) // 10, "item_id": np.arange(2_000)})
    schema = tile_tf.read_candidates(table.assign(size=np.random.normal(size=2_000))).schema
    stored = schema.get_config()
    for feature in stored["features"]:
        for summary in feature["quantiles"]:
            del summary["tail_stretch"]
    tail = tf.constant([[-3.0], [-2.0]])
    new, old = (
        np.ptp(FeatureEncoder(entry, "item")(tail, tf.zeros([2, 1], tf.int32))[:, 2:5], axis=0)
        for entry in (schema, Schema.from_config(stored))
    )
    assert new.sum() > old.sum()
