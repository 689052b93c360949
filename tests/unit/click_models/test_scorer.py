import numpy as np
import pytest
import tensorflow as tf

import tile_tf
from tile_tf.click_models.layers.scorer import EncodedFeatures, Scorer, resolve_id_width
from tile_tf.click_models.layers.variational_weights import VariationalWeights, WeightSpec
from tile_tf.data.schema import Feature, Schema
from tile_tf.features.batch import Batch


def create_schema(user_count, item_count):
    features = (
        Feature(name, "id", scope, values=tuple(map(str, range(count))))
        for name, scope, count in [("item_id", "item", item_count), ("user_id", "page", user_count)]
        if count
    )
    return Schema("page_id", "item_id", tuple(features))


@pytest.mark.parametrize(
    ("id_width", "user_count", "click_count", "expected"),
    [
        (0, 1000, 20_000, 32),
        (0, 1000, 4000, 8),
        (0, 1000, 100, 4),
        (0, 0, 10**6, 4),
        (0, 100_000, 10**7, 4),
        (4, 1000, 20_000, 4),
        (24, 0, 100, 24),
    ],
)
def test_resolve_id_width_follows_clicks_per_id(id_width, user_count, click_count, expected):
    settings = tile_tf.ResponseSettings(id_width=id_width)
    resolved = resolve_id_width(settings, create_schema(user_count, 1000), click_count)
    assert resolved.id_width == expected


def test_response_model_stores_resolved_id_width(random_response):
    exposure = tile_tf.Exposure(1000, 1000, random_response.exposure.impressions)
    model = tile_tf.ResponseModel(create_schema(5, 5), random_response.template, exposure)
    assert model.get_config()["settings"]["id_width"] == 32


def test_scorer_samples_wide_id_product_with_tempered_variance():
    scorer, item_count = Scorer(create_schema(1, 1), tile_tf.ResponseSettings(id_width=16)), 4000
    scorer.posterior.mean.assign(np.full(scorer.posterior.mean.shape, 2.0))
    # Every item of the page is the same, so only the product's noise varies within the page.
    batch = Batch(*[None] * len(Batch._fields))._replace(
        item_value_indices=tf.ones([1, item_count, 1], tf.int32),
        page_value_indices=tf.ones([1, 1], tf.int32),
    )
    encoded = EncodedFeatures(tf.zeros([1, item_count, 0]), tf.zeros([1, 0]))
    scores = scorer(encoded, batch, seed=tf.constant([1, 2], tf.int64)).numpy()
    mean, stddev = 0.4 * 2, 0.4 * np.exp(-1)
    assert scores.var() == pytest.approx(0.5 * 16 * 2 * (mean * stddev) ** 2, rel=0.1)
    assert scores.mean() == pytest.approx(scorer(encoded, batch).numpy().mean(), rel=0.05)


@pytest.mark.parametrize(
    ("max_scale", "gradient", "expected"), [(0.5, -1, 0), (0.5, 1, 1), (2, -1, -1), (None, -1, -1)]
)
def test_mask_scale_gradient_blocks_only_growth_beyond_max_scale(max_scale, gradient, expected):
    weights = VariationalWeights([WeightSpec("matrix", [0], [0], 1.0, max_scale=max_scale)])
    masked = weights.mask_scale_gradient(tf.fill([2], float(gradient)), tf.constant(False))
    assert masked[0] == expected
