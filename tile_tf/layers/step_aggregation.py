"""Sums over the placed items: for one step while decoding, or for all steps at once when scoring.

A `PlanningCell` writes its logits once, in terms of a `StepAggregator`. Results are
`[pages, rollouts, items]` for one step, and `[pages, rollouts, tiles, items]` for all steps.
"""

from typing import NamedTuple, Protocol

import tensorflow as tf

from tile_tf.ops.groups import GroupBins


class StepAggregator(Protocol):
    """Aggregates, for a tile `t` and each candidate `i`, over the tiles `s` filled before `t`."""

    def select_tiles(self, values: tf.Tensor) -> tf.Tensor:
        """Returns the entries of `values` `[pages, rollouts, tiles, ...]` for the tiles `t`."""

    def merge_placed(
        self, placed: tf.Tensor, default: tf.Tensor, is_filled: tf.Tensor
    ) -> tf.Tensor:
        """Returns `placed[s]` for the tiles `s` filled before `t`, and `default[s]` for the others.

        The result has the axes `[other tiles, width]` in place of the item axis.

        Args:
            placed: `[pages, rollouts, tiles, width]`.
            default: `[pages, 1, tiles, width]`.
            is_filled: bool `[pages, rollouts, tiles]`.
        """

    def sum_pairwise_effects(
        self, kernel: tf.Tensor, placed: tf.Tensor, candidates: tf.Tensor
    ) -> tf.Tensor:
        """Returns `sum_s sum_w kernel[t, s, w] * placed[s, w] * candidates[w, i]`.

        Args:
            kernel: `[tiles, other tiles, width]`.
            placed: `[pages, rollouts, tiles, width]`, 0 on empty tiles.
            candidates: `[pages, 1, width, items]`, from `transpose_items`.
        """

    def sum_group_effects(
        self, kernel: tf.Tensor, scales: tf.Tensor | None, bins: GroupBins, slots: tf.Tensor
    ) -> tf.Tensor:
        """Returns `sum_s sum_g kernel[t, s, g, k] * scales[s, k] * [i and item on s share g]`.

        The result has an extra last axis `k`.

        Args:
            kernel: `[tiles, other tiles, group features, k]`.
            scales: `[pages, rollouts, tiles, 1, k]`, or None for 1.
            slots: `layouts + 1`.
        """


def transpose_items(values: tf.Tensor) -> tf.Tensor:
    """Transposes `[pages, items, width]` to `[pages, 1, width, items]`, which sums fastest."""
    return tf.linalg.matrix_transpose(values)[:, None]


class SingleStepAggregator(NamedTuple):
    """The `StepAggregator` for the step that fills `tile` `[pages, rollouts]`."""

    tile: tf.Tensor

    def select_tiles(self, values: tf.Tensor) -> tf.Tensor:
        return tf.gather(values, self.tile, batch_dims=2)

    def merge_placed(
        self, placed: tf.Tensor, default: tf.Tensor, is_filled: tf.Tensor
    ) -> tf.Tensor:
        return tf.where(is_filled[..., None], placed, default)

    def sum_pairwise_effects(
        self, kernel: tf.Tensor, placed: tf.Tensor, candidates: tf.Tensor
    ) -> tf.Tensor:
        effects = tf.gather(kernel, self.tile) * placed
        if placed.shape[1] > 1:  # Several rollouts mean training, where XLA fuses this form.
            return tf.add_n(tf.unstack(effects, axis=2)) @ candidates[:, 0]
        # Without XLA, a small matrix product takes as long as 20 reductions.
        return tf.reduce_sum(tf.expand_dims(tf.reduce_sum(effects, 2), -1) * candidates, 2)

    def sum_group_effects(
        self, kernel: tf.Tensor, scales: tf.Tensor | None, bins: GroupBins, slots: tf.Tensor
    ) -> tf.Tensor:
        weights = tf.gather(kernel, self.tile)
        weights = weights if scales is None else weights * scales
        return tf.reduce_sum(bins.sum_by_group(weights, slots), 3)


class AllStepsAggregator(NamedTuple):
    """The `StepAggregator` for all steps. `is_earlier` is that of `TilePermutation`, as float32."""

    is_earlier: tf.Tensor

    def select_tiles(self, values: tf.Tensor) -> tf.Tensor:
        return values

    def merge_placed(
        self, placed: tf.Tensor, default: tf.Tensor, is_filled: tf.Tensor
    ) -> tf.Tensor:
        is_placed = is_filled[:, :, None] & (self.is_earlier > 0)
        return tf.where(is_placed[..., None], placed[:, :, None], default[:, :, None])

    def sum_pairwise_effects(
        self, kernel: tf.Tensor, placed: tf.Tensor, candidates: tf.Tensor
    ) -> tf.Tensor:
        effects = tf.reduce_sum(kernel * self.is_earlier[..., None] * placed[:, :, None], 3)
        return tf.einsum("prtw,pwi->prti", effects, candidates[:, 0])

    def sum_group_effects(
        self, kernel: tf.Tensor, scales: tf.Tensor | None, bins: GroupBins, slots: tf.Tensor
    ) -> tf.Tensor:
        weights = kernel * self.is_earlier[..., None, None]
        weights = weights if scales is None else weights * scales[:, :, None]
        sums = bins.sum_by_group(tf.transpose(weights, [0, 1, 3, 4, 2, 5]), slots)
        return tf.transpose(tf.reduce_sum(sums, 3), [0, 1, 3, 2, 4])
