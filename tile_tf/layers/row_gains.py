"""The gain of a placement given the other items of its row, under `Browsing`.

A `Linearization` misses that a row saturates: a second strong item adds little to a carousel, or
to the probability that users scroll on. The page's reward is nearly linear in a few terms of each
row, so the gain is computed from these terms. Open tiles and the other rows hold the items of the
`ReferencePage`.
"""

from typing import NamedTuple

import tensorflow as tf

from tile_tf.layers.step_aggregation import StepAggregator
from tile_tf.ops.browsing import Browsing, RowSummary
from tile_tf.ops.placement_scores import PlacementScores


class RowGainFeatures(NamedTuple):
    """The inputs of the gain. A tile's *entry* is its click weight, attractiveness and click value.

    Attributes:
        candidates: `[pages, rollouts, tiles, 3, items]`, the entry of each possible placement.
        reference: `[pages, 1, tiles, 3]`, the entries of the reference page.
        coefficients: `[pages, rollouts, tiles, 6]`, its `row_coefficients` and the row's
            continuation bias.
        same_row: `[pages, rollouts, tiles, other tiles]`, 1 for the other tiles of the row.
        scales: `[pages, rollouts, tiles, 1]`, the weight of the gain in the logit.
    """

    browsing: Browsing
    candidates: tf.Tensor
    reference: tf.Tensor
    coefficients: tf.Tensor
    same_row: tf.Tensor
    scales: tf.Tensor

    @classmethod
    def from_scores(
        cls, scores: PlacementScores, base_weights: tf.Tensor
    ) -> "RowGainFeatures | None":
        """Returns the features of one rollout with `scales` of 1, or None without a reference."""
        browsing, page = scores.browsing, scores.reference
        if browsing is None or page is None:
            return None
        attractiveness = tf.exp(scores.attractiveness)[:, None] + 0 * base_weights
        values = (
            tf.exp(scores.log_expected_value - scores.attractiveness)[:, None] + 0 * base_weights
        )
        weights = tf.minimum(tf.exp(scores.examination) * page.attractiveness, 1.0)
        bias = tf.linalg.matrix_transpose(browsing.spread_rows(browsing.continuation_bias))
        ones = tf.ones_like(weights)[:, None, :, None]
        same_row = browsing.spread_rows(browsing.rows) - tf.eye(weights.shape[1])
        return cls(
            browsing,
            candidates=tf.stack([base_weights, attractiveness, values], 2)[:, None],
            reference=tf.stack([weights, page.attractiveness, page.values], -1)[:, None],
            coefficients=tf.concat([page.row_coefficients, bias * ones[:, 0]], -1)[:, None],
            same_row=ones * same_row,
            scales=ones,
        )

    def apply_weights(self, scales: tf.Tensor, rollouts: int) -> "RowGainFeatures":
        """Returns the features of `rollouts` rollouts, with `scales` `[pages, 1, tiles, 1]`."""
        parts = self._replace(scales=scales)._asdict()
        return self._replace(
            **{
                name: tf.tile(parts[name], [1, rollouts] + [1] * (len(parts[name].shape) - 2))
                for name in ("candidates", "coefficients", "same_row", "scales")
            }
        )

    def compute_logits(self, layouts: tf.Tensor, aggregator: StepAggregator) -> tf.Tensor:
        """Returns the weighted gain of each candidate, up to a constant for each tile."""
        select = aggregator.select_tiles
        placed = tf.gather(self.candidates, tf.maximum(layouts, 0), axis=4, batch_dims=3)
        entries = aggregator.merge_placed(placed, self.reference, layouts >= 0)
        weights, attractiveness, values = tf.unstack(
            entries * select(self.same_row)[..., None], axis=-1
        )
        *summed, best = self.browsing.summarize_tiles(weights, attractiveness)
        *sums, value_sum = (tf.reduce_sum(part, -1, True) for part in [*summed, weights * values])

        weights, attractiveness, values = tf.unstack(select(self.candidates), axis=-2)
        *added, _ = self.browsing.summarize_tiles(weights, attractiveness)
        best = tf.maximum(tf.reduce_max(best, -1, True), attractiveness)
        row = RowSummary._make([*map(tf.add, sums, added), best])
        *coefficients, bias = tf.split(select(self.coefficients), 6, -1)
        multiplier, *terms = self.browsing._replace(continuation_bias=bias).compute_row_terms(row)
        value_sum += weights * values
        pairs = zip(coefficients, [multiplier * value_sum, value_sum, *terms], strict=True)
        gains = tf.add_n([coefficient * term for coefficient, term in pairs])
        return select(self.scales) * tf.stop_gradient(gains)
