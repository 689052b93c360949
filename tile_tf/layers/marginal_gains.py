"""Features of placing item `i` on tile `t`, derived from a click model's `PlacementScores`.

Let `b[t, i]` be the expected reward without neighbours, `e(i <- j)` the log effect of item `j` on
item `i`, and `r[s]` the reward of tile `s` when items are sorted by examination. The features are:

| gain | formula |
|---|---|
| base | `b[t, i]` |
| incoming | `b[t, i] * (exp(sum of e(i <- j) over placed j) - 1)` |
| outgoing | `sum over placed j on s of b[s, j] * e(j <- i)`, with `expm1(e)` for group effects |
| future incoming | `b[t, i] * sum over open s of e(i <- average item on s)` |
| future outgoing | `sum over open s of r[s] * e(average item on s <- i)` |
| affinity | `b[t, i] * (affinity[t, i] - r-weighted mean over open s of affinity[s, i])` |

Each is divided by `r[t]`. The first three add up to the marginal gain of the placement. If
users do not click independently, rewards and the order of the tiles are those of the scores'
`Linearization`, and the base gain is that of `row_gains`.
"""

import math
from functools import reduce
from typing import NamedTuple

import tensorflow as tf

from tile_tf.data.template import EMPTY
from tile_tf.layers.row_gains import RowGainFeatures
from tile_tf.layers.step_aggregation import StepAggregator, transpose_items
from tile_tf.layers.tile_permutation import TilePermutation
from tile_tf.ops.groups import GroupBins, match_groups, prepend_padding_row
from tile_tf.ops.linalg import compute_dot_products, compute_weighted_sums
from tile_tf.ops.masking import compute_masked_mean, select_top_k
from tile_tf.ops.placed_items import soft_clip_log_prob
from tile_tf.ops.placement_scores import (
    InteractionFactors,
    InteractionKernels,
    PlacementScores,
    saturate,
    sort_onto_tiles,
)

MARGINAL_GAIN_WEIGHTS = (1.0, 1.0, 1.0, 0.0, 0.0, 0.0)
"""The weights under which the six gains add up to the marginal gain."""


class StaticGainFeatures(NamedTuple):
    """The parts of the gains that do not depend on the tile order.

    Attributes:
        tile_ranks: `[pages, tiles]`, 0 for the highest tile weight.
        sorted_rewards: `[pages, tiles]`, `r` in the module's formulas.
        base_weights: `[pages, tiles, items]`, the click weights without neighbours.
        click_values: `[pages, tiles, items]`, from the `Linearization`, or None for 1.
        attractiveness: `[pages, items]`, from the `PlacementScores`, as is `saturation`.
        affinity: `[pages, tiles, items]`, the log item-tile affinity.
        mean_incoming: `[pages, items, group features + channels]`, the effect on an item of the
            average item among the top candidates, before the kernel is applied.
        mean_outgoing: `[pages, items, group features + channels]`, its effect on that average item.
        row_gains: They replace the base gain if users do not click independently.
    """

    tile_ranks: tf.Tensor
    sorted_rewards: tf.Tensor
    base_weights: tf.Tensor
    click_values: tf.Tensor | None
    attractiveness: tf.Tensor
    saturation: tf.Tensor | None
    affinity: tf.Tensor
    mean_incoming: tf.Tensor
    mean_outgoing: tf.Tensor
    factors: InteractionFactors
    kernels: InteractionKernels
    row_gains: RowGainFeatures | None

    @classmethod
    def from_scores(cls, scores: PlacementScores, item_mask: tf.Tensor) -> "StaticGainFeatures":
        tile_count = scores.examination.shape[1]
        tile_weights, priorities, click_values = scores.get_linearization()
        tile_ranks, sorted_layouts = sort_onto_tiles(priorities, tile_weights, item_mask)
        attractiveness = tf.gather(scores.attractiveness, sorted_layouts, batch_dims=1)
        if scores.linearization is None:
            log_rewards = tf.maximum(soft_clip_log_prob(tile_weights + attractiveness), -30.0)
            if scores.click_value is not None:
                log_rewards += tf.gather(scores.click_value, sorted_layouts, batch_dims=1)
        else:
            # Where clicks compete, the best item for a tile can be an unattractive one.
            mean = tf.reduce_logsumexp(attractiveness, 1, keepdims=True) - math.log(tile_count)
            log_rewards = tf.maximum(tile_weights + tf.maximum(attractiveness, mean - 1), -30.0)
        base_weights = tf.exp(soft_clip_log_prob(scores.base_log_prob))

        groups, target, source = factors = scores.factors.apply_mask(item_mask)
        is_top = select_top_k(priorities, item_mask, tile_count)
        top_groups = tf.gather(groups, sorted_layouts, batch_dims=1)
        item_counts = tf.reduce_sum(tf.cast(item_mask, tf.int32), 1, keepdims=True)
        top_groups = tf.where((tile_ranks < item_counts)[..., None], top_groups, EMPTY)
        matches = match_groups(groups, top_groups)
        match_counts = tf.linalg.matrix_transpose(tf.reduce_sum(matches, -1))
        match_rate = tf.nn.relu(match_counts - tf.cast(is_top, tf.float32)[..., None]) / tile_count
        affinity = scores.base_log_prob - scores.attractiveness[:, None]
        return cls(
            tile_ranks,
            tf.exp(log_rewards),
            base_weights,
            click_values,
            scores.attractiveness,
            scores.saturation,
            affinity=affinity - scores.examination[..., None],
            mean_incoming=tf.concat([match_rate, target * compute_masked_mean(source, is_top)], -1),
            mean_outgoing=tf.concat([match_rate, source * compute_masked_mean(target, is_top)], -1),
            factors=factors,
            kernels=scores.kernels,
            row_gains=RowGainFeatures.from_scores(scores, base_weights),
        )

    @property
    def base_rewards(self) -> tf.Tensor:
        """`[pages, tiles, items]`, `b` in the module's formulas."""
        if self.click_values is None:
            return self.base_weights
        return self.base_weights * self.click_values

    def apply_weights(
        self, weights: tf.Tensor, permutation: TilePermutation
    ) -> tuple[tf.Tensor, "PairwiseGainFeatures | None", RowGainFeatures | None]:
        """Weighs the gains by `weights` `[pages, tiles, 6]`.

        Returns:
            The weighted sum of the parts that depend only on the tile order,
            `[pages, rollouts, tiles, items]`. And the two parts that depend on the placed items,
            or None for each that the click model does not have.
        """
        base, incoming, outgoing, future_incoming, future_outgoing, affinity = tf.split(
            (weights / self.sorted_rewards[..., None])[:, None], len(MARGINAL_GAIN_WEIGHTS), -1
        )
        rollouts, row_gains = permutation.steps.shape[1], None
        if self.row_gains is not None:
            row_gains, base = self.row_gains.apply_weights(base, rollouts), 0.0
        is_later = tf.cast(permutation.is_later, tf.float32)
        later_rewards = is_later * self.sorted_rewards[:, None, None]
        fractions = tf.math.divide_no_nan(later_rewards, tf.reduce_sum(later_rewards, -1, True))
        later_affinity = tf.einsum("prts,psi->prti", fractions, self.affinity)
        multiplier = base + affinity * (self.affinity[:, None] - later_affinity)
        kernel = tf.concat(self.kernels, -1)
        if not kernel.shape[-1]:
            return self.base_rewards[:, None] * multiplier, None, row_gains

        expected_incoming = compute_dot_products(
            compute_weighted_sums(is_later, kernel), self.mean_incoming
        )
        # `- incoming` is the constant term of the incoming gain.
        multiplier += future_incoming * expected_incoming - incoming
        expected_outgoing = compute_dot_products(
            compute_weighted_sums(later_rewards, _swap_tiles(kernel)), self.mean_outgoing
        )
        logits = self.base_rewards[:, None] * multiplier + future_outgoing * expected_outgoing
        pairwise_gains = PairwiseGainFeatures.from_static(self, incoming, outgoing, rollouts)
        return logits, pairwise_gains, row_gains


class _ChannelEffects(NamedTuple):
    """The channel effects in one direction.

    Attributes:
        kernel: `[tiles, other tiles, channels]`.
        placed_factors: `[pages, 1 + items, channels]`, indexed by `layouts + 1`.
        candidate_factors: `[pages, 1, channels, items]`.
    """

    kernel: tf.Tensor
    placed_factors: tf.Tensor
    candidate_factors: tf.Tensor


class PairwiseGainFeatures(NamedTuple):
    """The incoming and outgoing gains, which depend on the placed items.

    Attributes:
        incoming_weights: `[pages, rollouts, tiles, 1]`.
        outgoing_weights: `[pages, rollouts, tiles, 1]`.
        base_weights: `[pages, rollouts, tiles, items]`.
        click_values: `[pages, rollouts, tiles, items]`, or None for 1.
        attractiveness: `[pages, items]`.
        placed_scales: `[pages, tiles * (1 + items), 1, 2]`, the multipliers of a placed item's
            incoming and outgoing effect: 1, and its base reward on that tile.
        tile_offsets: `[tiles]`, the start of each tile's entries in `placed_scales`.
        group_kernel: `[tiles, other tiles, group features, 2]`, incoming and outgoing.
    """

    incoming_weights: tf.Tensor
    outgoing_weights: tf.Tensor
    base_weights: tf.Tensor
    click_values: tf.Tensor | None
    attractiveness: tf.Tensor
    saturation: tf.Tensor | None
    placed_scales: tf.Tensor
    tile_offsets: tf.Tensor
    group_bins: GroupBins | None
    group_kernel: tf.Tensor
    incoming: _ChannelEffects
    outgoing: _ChannelEffects

    @classmethod
    def from_static(
        cls,
        static: StaticGainFeatures,
        incoming_weights: tf.Tensor,
        outgoing_weights: tf.Tensor,
        rollouts: int,
    ) -> "PairwiseGainFeatures":
        (groups, target, source), kernels = static.factors, static.kernels
        page_count, tile_count, item_count = tf.unstack(tf.shape(static.base_weights))
        rewards = static.base_rewards
        if static.saturation is not None:  # The slope of `saturate` at 0.
            rewards *= 1 - static.saturation * tf.exp(static.attractiveness)[:, None]
        rewards = tf.pad(rewards, [[0, 0], [0, 0], [1, 0]])
        rewards = tf.reshape(rewards, [page_count, tile_count * (item_count + 1), 1])

        def tile_rollouts(values: tf.Tensor) -> tf.Tensor:
            return tf.tile(values[:, None], [1, rollouts, 1, 1])

        return cls(
            tile_rollouts(incoming_weights[:, 0]),
            tile_rollouts(outgoing_weights[:, 0]),
            tile_rollouts(static.base_weights),
            None if static.click_values is None else tile_rollouts(static.click_values),
            static.attractiveness,
            static.saturation,
            tf.stack([tf.ones_like(rewards), rewards], -1),
            tf.range(static.base_weights.shape[1]) * (item_count + 1),
            GroupBins.from_hashes(groups, rollouts) if groups.shape[-1] else None,
            tf.stack([kernels.groups, tf.math.expm1(_swap_tiles(kernels.groups))], -1),
            _ChannelEffects(kernels.channels, prepend_padding_row(source), transpose_items(target)),
            _ChannelEffects(
                _swap_tiles(kernels.channels), prepend_padding_row(target), transpose_items(source)
            ),
        )

    def compute_logits(self, slots: tf.Tensor, aggregator: StepAggregator) -> tf.Tensor:
        """Returns the weighted sum of both gains for each candidate. `slots` is `layouts + 1`."""
        scales = tf.gather(self.placed_scales, slots + self.tile_offsets, batch_dims=1)
        effects = []
        if self.group_bins is not None:
            sums = aggregator.sum_group_effects(self.group_kernel, scales, self.group_bins, slots)
            effects.append(tf.unstack(sums, axis=-1))
        if self.incoming.kernel.shape[-1]:
            sides = self.incoming, self.outgoing
            source, target = (tf.gather(side.placed_factors, slots, batch_dims=1) for side in sides)
            effects.append(
                [
                    aggregator.sum_pairwise_effects(side.kernel, placed, side.candidate_factors)
                    for side, placed in zip(sides, [source, target * scales[..., 1]], strict=True)
                ]
            )
        incoming, outgoing = (reduce(tf.add, parts) for parts in zip(*effects, strict=True))
        select = aggregator.select_tiles
        inner_axes = [None] * (len(incoming.shape) - 2)
        incoming = saturate(incoming, self.attractiveness[:, *inner_axes], self.saturation)
        rewards = tf.minimum(select(self.base_weights) * tf.exp(tf.minimum(incoming, 10.0)), 1.0)
        if self.click_values is not None:
            rewards *= select(self.click_values)
        return select(self.incoming_weights) * rewards + select(self.outgoing_weights) * outgoing


def _swap_tiles(kernel: tf.Tensor) -> tf.Tensor:
    return tf.transpose(kernel, [1, 0, 2])
