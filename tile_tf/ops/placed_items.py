"""The distribution of the clicks on finished layouts."""

from typing import NamedTuple

import tensorflow as tf

from tile_tf.ops.browsing import Browsing

_CLIP_SHARPNESS = 10.0


class PlacedItems(NamedTuple):
    """A click model's terms for the item on each tile. The tensors are `[pages, rollouts, tiles]`.

    Attributes:
        log_weights: The log click weights. They may exceed 0, and are clipped.
        log_attractiveness: Without the effects of the neighbours.
        is_filled: False on an empty tile.
        browsing: None for independent clicks, whose probabilities are the weights.
    """

    log_weights: tf.Tensor
    log_attractiveness: tf.Tensor
    is_filled: tf.Tensor
    browsing: Browsing | None

    def compute_click_probabilities(self, *, given_reached: bool = False) -> tf.Tensor:
        """Returns the marginal click probabilities, or those given that the row is reached."""
        weights, attractiveness = self._get_probabilities()
        if self.browsing is None:
            return weights
        multipliers, reach = self.browsing.compute_multipliers(weights, attractiveness)
        return weights * (
            tf.math.divide_no_nan(multipliers, reach) if given_reached else multipliers
        )

    def compute_reach(self) -> tf.Tensor:
        """Returns the probability that each tile's row is reached, also for empty tiles."""
        if self.browsing is None:
            return tf.ones_like(self.log_weights)
        return self.browsing.compute_multipliers(*self._get_probabilities())[1]

    def compute_log_likelihood(
        self, clicks: tf.Tensor, last_rows: tf.Tensor | bool = True
    ) -> tf.Tensor:
        """Returns `[pages, rollouts]`. See `Browsing.compute_log_likelihood`."""
        if self.browsing is None:
            losses = compute_click_loss(clicks, soft_clip_log_prob(self.log_weights))
            return -tf.reduce_sum(tf.where(self.is_filled, losses, 0.0), -1)
        return self.browsing.compute_log_likelihood(*self._get_probabilities(), clicks, last_rows)

    def sample_clicks(self, seed: tf.Tensor) -> tf.Tensor:
        """Returns the clicks, 0 or 1, of one visit to each layout, from a stateless `seed`."""
        weights, attractiveness = self._get_probabilities()
        if self.browsing is None:
            noise = tf.random.stateless_uniform(tf.shape(weights), seed)
            return tf.cast(noise < weights, tf.float32)
        return self.browsing.sample_clicks(weights, attractiveness, seed)[0]

    def _get_probabilities(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the clipped weights and the attractiveness, which are 0 on empty tiles."""
        weights, attractiveness = (
            tf.where(self.is_filled, tf.exp(log_prob), 0.0)
            for log_prob in (soft_clip_log_prob(self.log_weights), self.log_attractiveness)
        )
        return weights, attractiveness


def compute_click_loss(clicks: tf.Tensor, log_prob: tf.Tensor) -> tf.Tensor:
    """Returns the elementwise Bernoulli log loss."""
    log_prob = tf.minimum(log_prob, -1e-7)
    return -tf.where(clicks > 0, log_prob, tf.math.log(-tf.math.expm1(log_prob)))


def soft_clip_log_prob(log_prob: tf.Tensor) -> tf.Tensor:
    """Returns a smooth `min(log_prob, 0)`, because a product of effects can exceed 1."""
    return -tf.nn.softplus(-_CLIP_SHARPNESS * log_prob) / _CLIP_SHARPNESS
