"""The significance of a click model's pairwise interactions."""

import numpy as np
import tensorflow as tf

from tile_tf.ops.placement_scores import PlacementScores, compute_effects_by_cause

# The log likelihood, in nats, that an interaction must add to survive pruning: 4 standard errors.
_MIN_LOG_LIKELIHOOD_GAIN = 8.0


def find_significant_interactions(
    scores: PlacementScores, item_mask: tf.Tensor, probabilities: tf.Tensor, click_count: int
) -> tuple[list[int], list[int]]:
    """Returns the indices of the significant group features, and of the significant channels.

    Args:
        scores: For a sample of logged pages, in which item `t` is shown on tile `t`.
        probabilities: `[pages, tiles]`, the predicted clicks of those pages.
        click_count: The number of clicks in all the training logs.
    """
    clicks, kept = probabilities[..., None], []
    for effects in compute_effects_by_cause(scores.factors.apply_mask(item_mask), scores.kernels):
        effects -= tf.math.divide_no_nan(
            tf.reduce_sum(clicks * effects, 0), tf.reduce_sum(clicks, 0)
        )
        variance = tf.reduce_sum(clicks * tf.square(effects), [0, 1]) / tf.reduce_sum(clicks)
        # To second order, the log likelihood of all the logs drops by this without the effect.
        gain = click_count * variance / 2
        kept.append(np.flatnonzero(gain > _MIN_LOG_LIKELIHOOD_GAIN).tolist())
    return kept[0], kept[1]
