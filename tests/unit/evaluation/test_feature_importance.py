from types import SimpleNamespace

import numpy as np
import pytest
from helpers import SHOP

import tile_tf
from tile_tf.datasets import to_batch
from tile_tf.evaluation.feature_importance import MAX_FEATURE_COUNT, compute_feature_importances
from tile_tf.features.encoder import FeatureEncoder


@pytest.mark.parametrize("noise_count", [0, 30])
def test_compute_feature_importances_finds_used_features(noise_count):
    table = SHOP.logs(300)
    numbers = {f"noise_{index}": np.random.normal(size=len(table)) for index in range(noise_count)}
    table = table.assign(**numbers, signal=np.random.normal(size=len(table)))
    logs = tile_tf.read_logs(table, SHOP.template)
    schema = logs.schema
    signal = schema.select("item", "number").index(schema.find("signal"))
    screen = schema.select("page", "category", "id").index(schema.find("screen"))

    def compute_placement_scores(batch):
        is_first_screen = batch.page_value_indices.numpy()[:, screen, None] == 1
        log_probs = batch.item_numbers.numpy()[..., signal] + 0.5 * is_first_screen
        return SimpleNamespace(attractiveness=log_probs)

    response = SimpleNamespace(
        schema=schema,
        template=logs.template,
        item_encoder=FeatureEncoder(schema, "item"),
        page_encoder=FeatureEncoder(schema, "page"),
        compute_placement_scores=compute_placement_scores,
    )
    first, second, *others = compute_feature_importances(response, to_batch(logs.pages))
    assert (first.feature.name, second.feature.name) == ("signal", "screen")
    assert first.rms_change == pytest.approx(np.sqrt(2), rel=0.1)
    assert {other.rms_change for other in others} == {0}
    assert 2 + len(others) == min(len(schema.features), MAX_FEATURE_COUNT)
