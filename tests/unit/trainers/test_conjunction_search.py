from dataclasses import replace

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import SHOP, perturb, read_batch

import tile_tf
from tile_tf.data.conjunctions import Condition, Conjunction
from tile_tf.data.schema_alignment import align_logs, extend_vocabularies
from tile_tf.trainers.conjunction_search import find_conjunctions
from tile_tf.trainers.warm_start import WarmStart

PAGE_COUNT, TILE_COUNT = 1_500, 8


class ConstantPilot:
    """Predicts one click probability for every tile except the last, which is not examined."""

    def __init__(self, logs, conjunctions=()):
        self.schema, self.exposure = logs.schema, tile_tf.Exposure.of(logs)
        self.conjunctions = conjunctions

    def __call__(self, shown):
        return shown.item_mask.numpy() * np.float32([0.2] * (TILE_COUNT - 1) + [0])


@pytest.fixture(scope="module")
def random_logs():
    rng, row_count = np.random.default_rng(0), PAGE_COUNT * TILE_COUNT
    page, tile = np.divmod(np.arange(row_count), TILE_COUNT)
    table = pd.DataFrame(
        {
            "page_id": page,
            "item_id": tile + TILE_COUNT * (page % 5),
            "row": 0,
            "col": tile,
            "size": np.where(rng.random(row_count) < 0.1, np.nan, rng.integers(10, size=row_count)),
            "noise": rng.normal(size=row_count),
            "colour": rng.choice(["red", "green", "blue"], row_count),
            "age": rng.integers(20, 30, PAGE_COUNT)[page],
            "click": (rng.random(row_count) < 0.2).astype(int),
        }
    )
    return tile_tf.read_logs(table, f"1x{TILE_COUNT}")


def add_clicks(logs, tiles=slice(None)):
    """Raises the click rate on `tiles` where size >= 4, colour is red and age < 26."""
    columns = logs.pages.padded()
    holds = (columns["size"] >= 4) & (columns["colour"] == "red") & (columns["age"] < 26)[:, None]
    holds = np.take_along_axis(holds, logs.layouts, 1)
    clicks = logs.clicks.copy()
    clicks[:, tiles][(holds & (np.random.random(holds.shape) < 0.6))[:, tiles]] = 1
    return replace(logs, clicks=clicks)


def test_find_conjunctions_appends_true_conjunction(random_logs):
    training, validation = add_clicks(random_logs).split(0.3)
    existing = Conjunction((Condition("noise", "<", 0.0),))
    pilot = ConstantPilot(training, (existing,))
    found = find_conjunctions(pilot, tile_tf.Shards.from_logs(training), validation)
    expected = {("size", ">=", 4.0), ("colour", "==", "red"), ("age", "<", 26.0)}
    assert found[0] == existing
    assert {Condition(*entry) for entry in expected} in [set(entry.conditions) for entry in found]
    assert find_conjunctions(pilot, training, validation) == found


def test_find_conjunctions_rejects_effect_that_validation_lacks(random_logs):
    training, validation = random_logs.split(0.3)
    assert find_conjunctions(ConstantPilot(training), add_clicks(training), validation) == ()


def test_find_conjunctions_skips_tiles_with_zero_probability(random_logs):
    training, validation = add_clicks(random_logs, slice(-1, None)).split(0.3)
    assert find_conjunctions(ConstantPilot(training), training, validation) == ()


def test_find_conjunctions_accepts_validation_without_clicks(random_logs):
    validation = replace(random_logs, clicks=0 * random_logs.clicks)
    assert find_conjunctions(ConstantPilot(random_logs), random_logs, validation) == ()


def test_response_model_keeps_conjunction_weights_after_reload_and_warm_start(logs, tmp_path):
    first, second = (
        Conjunction((Condition("genre", "==", value),))
        for value in logs.schema.find("genre").values[:2]
    )
    exposure, table = tile_tf.Exposure.of(logs), SHOP.visits(5, 12).table

    def compute_attractiveness(model):
        return model.compute_placement_scores(read_batch(table, model.schema)).attractiveness

    old = perturb(tile_tf.ResponseModel(logs.schema, logs.template, exposure, conjunctions=[first]))
    old.copy(kept=None).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    expected = compute_attractiveness(old)

    week = SHOP.logs(50, seed=3)
    week.loc[0, "genre"] = "polka"
    aligned, _ = align_logs(tile_tf.read_logs(week, "2x3"), logs.schema)
    training = extend_vocabularies(tile_tf.Shards.from_logs(aligned))
    network = tile_tf.TileNetwork(logs.schema, logs.template, response=loaded)
    new = WarmStart(network, training, 0).create_response(tile_tf.Settings(), exposure)
    assert new.conjunctions == (first,)
    np.testing.assert_allclose(compute_attractiveness(new), expected, atol=1e-3)

    extended = tile_tf.ResponseModel(
        logs.schema, logs.template, exposure, conjunctions=(second, first)
    )
    extended.scalar_weights.assign(old.scalar_weights)
    for name, posterior in extended.posteriors.items():
        posterior.continue_from(old.posteriors[name], 0.8)
    np.testing.assert_allclose(compute_attractiveness(extended), expected, atol=1e-3)
