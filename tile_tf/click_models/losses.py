"""The likelihood terms of the response model."""

import tensorflow as tf

from tile_tf.features.batch import Feedback
from tile_tf.ops.masking import compute_masked_mean
from tile_tf.ops.placed_items import PlacedItems, compute_click_loss, soft_clip_log_prob

# Without a floor, a logging policy that can be fitted exactly would outweigh the priors.
_MIN_RANK_SCORE_VARIANCE = 0.01


def compute_page_log_likelihood(placed: PlacedItems, feedback: Feedback) -> tf.Tensor:
    """Returns `[pages, rollouts]`, of the logged clicks and of the scroll depth if it is logged."""
    last_rows = feedback.last_rows[:, None] if tf.is_tensor(feedback.last_rows) else True
    return placed.compute_log_likelihood(feedback.clicks[:, None], last_rows)


def add_logging_policy_bias(
    placed: PlacedItems, feedback: Feedback, bias: tf.Tensor | None
) -> PlacedItems:
    """Adds `bias` `[1, tiles]` to the log weights of the pages that were not shuffled."""
    if bias is None:
        return placed
    mean_weights = compute_masked_mean(
        feedback.propensity_weights[..., None], placed.is_filled[:, 0]
    )
    return placed._replace(log_weights=placed.log_weights + tf.nn.relu(1 - mean_weights) * bias)


def compute_page_losses(
    placed: PlacedItems, feedback: Feedback, bias: tf.Tensor | None
) -> tf.Tensor:
    """Returns `[pages]`, the negative log likelihood of the clicks and of the scroll depth.

    Args:
        bias: `[1, tiles]`, from `LoggingPolicyBias`, or None.
    """
    if bias is None or placed.browsing is not None:
        biased = add_logging_policy_bias(placed, feedback, bias)
        return -compute_page_log_likelihood(biased, feedback)[:, 0]
    # Independent clicks allow inverse propensity weights on each impression. Randomized ones are
    # fitted without the bias, and ranked ones with it.
    weights, log_weights = feedback.propensity_weights, placed.log_weights[:, 0]
    losses = [
        weight * compute_click_loss(feedback.clicks, soft_clip_log_prob(log_prob))
        for weight, log_prob in [
            (weights, log_weights),
            (tf.nn.relu(1 - weights), log_weights + bias),
        ]
    ]
    return tf.reduce_sum(tf.where(placed.is_filled[:, 0], tf.add_n(losses), 0.0), 1)


def compute_logging_policy_loss(
    scores: tf.Tensor, item_mask: tf.Tensor, log_stddev: tf.Tensor, is_truncated: bool
) -> tf.Tensor:
    """Returns `[pages]`, the Gaussian negative log likelihood of the logged order.

    The target of the `k`th of `n` items is its normal score, `Phi^-1(1 - (k - 0.5) / n)`.

    Args:
        scores: `[pages, tiles]`, the predictions in reading order. They are centred on each page,
            unless it is truncated: its mean then depends on its depth.
        item_mask: bool `[pages, tiles]`.
        log_stddev: The log standard deviation of the residuals.
        is_truncated: Whether the items are only the first ones of a full page.
    """
    weights = tf.cast(item_mask, tf.float32)
    count = item_mask.shape[1] if is_truncated else tf.reduce_sum(weights, 1, keepdims=True)
    quantiles = tf.where(item_mask, 1 - (tf.cumsum(weights, 1) - 0.5) / count, 0.5)
    residuals = scores - tf.math.ndtri(quantiles)
    if not is_truncated:
        residuals -= compute_masked_mean(residuals[..., None], item_mask)[..., 0]
    errors = tf.square(residuals * tf.exp(-log_stddev))
    floor = _MIN_RANK_SCORE_VARIANCE / 2 * tf.exp(-2 * log_stddev)
    return tf.reduce_sum(weights * (errors / 2 + log_stddev + floor), 1)
