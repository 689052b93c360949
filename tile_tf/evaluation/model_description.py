"""Collects the statistics that describe a network's response model."""

from typing import NamedTuple

import numpy as np

from tile_tf.click_models.behaviours import Behaviour
from tile_tf.click_models.exposure import Exposure
from tile_tf.data.pages import Logs
from tile_tf.evaluation.behaviour_statistics import (
    BehaviourStatistics,
    compute_behaviour_statistics,
    compute_observed_scroll_curve,
)
from tile_tf.evaluation.feature_importance import FeatureImportance, compute_feature_importances
from tile_tf.evaluation.learned_effects import LearnedEffect, compute_learned_effects
from tile_tf.models.tile_network import TileNetwork

_MAX_TILE_COUNT = 30_000
_MAX_VALUE_COUNT = 3_000_000  # The limit on `tiles * encoded width`.


class ModelDescription(NamedTuple):
    """What a response model learned.

    Attributes:
        exposure: Of its training logs.
        observed_scroll_curve: Of the described logs, or None if they do not show the scroll depth.
    """

    behaviour: Behaviour
    exposure: Exposure
    statistics: BehaviourStatistics
    observed_scroll_curve: np.ndarray | None
    importances: list[FeatureImportance]
    effects: list[LearnedEffect]


def describe_model(network: TileNetwork, logs: Logs) -> ModelDescription:
    """Describes the response model of `network`, which must have one, on a sample of `logs`."""
    response = network.response
    assert response is not None
    tile_count = min(_MAX_TILE_COUNT, _MAX_VALUE_COUNT // max(response.item_encoder.width, 1))
    sample = logs.sample(logs.template.count_pages(tile_count))
    batch = network.lookup(sample.pages.padded(), sample.pages.sizes)
    scores = response.compute_placement_scores(batch)
    return ModelDescription(
        response.behaviour,
        response.exposure,
        compute_behaviour_statistics(scores.place(sample.layouts[:, None]), sample),
        compute_observed_scroll_curve(logs),
        compute_feature_importances(response, batch),
        compute_learned_effects(response, scores, batch.item_mask),
    )
