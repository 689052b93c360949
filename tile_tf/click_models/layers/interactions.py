"""Pairwise effects between the items of a page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tile_tf.click_models.layers.variational_weights import (
    Seed,
    VariationalWeights,
    WeightSpec,
    create_single_block,
)
from tile_tf.data.geometry import compute_kernel_basis, compute_kernel_shapes
from tile_tf.data.schema import Schema
from tile_tf.data.template import Template
from tile_tf.features.encoder import EncodedColumns
from tile_tf.framework.base import Layer, register_serializable
from tile_tf.ops.linalg import matmul
from tile_tf.ops.placement_scores import InteractionFactors, InteractionKernels


@register_serializable
class Interactions(Layer):
    """Computes the pairwise terms of `PlacementScores`, which depend on the offset between tiles.

    With `x` the features of an item, and `y` those of another item on the page, there are three:

    - group: `kernel_g(offset) * [both have the same value of feature g]`, such as a brand;
    - spillover: `shape_k(offset) * (w_k . y)`, with one channel for each kernel shape `k`;
    - feature pair: `kernel(offset) * x' W y`, such as shoes beside socks, with one channel for each
      paired column of `x`.

    Args:
        max_paired: How many numbers, and how many of the most common category values, are paired.
        excluded_groups: The indices of the group features that have no effect.
        is_causal: Whether later rows have no effect. In truncated logs, their absence would reveal
            that the user left.
    """

    def __init__(
        self,
        schema: Schema,
        template: Template,
        max_paired: int,
        excluded_groups: Sequence[int] = (),
        is_causal: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.schema, self.template = schema, template
        self.max_paired, self.excluded_groups = max_paired, excluded_groups
        blocks, score_columns, fractions = EncodedColumns.from_schema(schema, "item")
        # The whole-page shape is omitted: the items shown reflect the user, which spillover would
        # attribute to the items.
        self._shapes = compute_kernel_shapes(template)[..., :-1]
        self._basis, kernel_blocks = compute_kernel_basis(template)
        self.is_causal = is_causal
        if is_causal:
            is_visible = (template.row_indices[:, None] >= template.row_indices)[..., None]
            self._shapes, self._basis = self._shapes * is_visible, self._basis * is_visible
        groups = np.arange(len(schema.group_features))
        self._group_mask = np.isin(groups, excluded_groups, invert=True).astype(np.float32)

        common_values = np.sort(np.argsort(-fractions, kind="stable")[:max_paired])
        category_columns = len(blocks) - len(fractions) + common_values
        self._paired_columns = np.append(score_columns[:max_paired], category_columns)
        paired_blocks = np.unique(blocks[self._paired_columns], return_inverse=True)[1]
        index_in_block = np.arange(len(blocks)) - np.searchsorted(blocks, blocks)
        keys = tuple(f"{blocks[c]} {index_in_block[c]}" for c in self._paired_columns)
        self.posterior = VariationalWeights(
            [
                WeightSpec("group_kernels", kernel_blocks, groups, 0.03),
                WeightSpec("spillover", blocks, np.arange(self._shapes.shape[-1]), 0.005),
                # Full rank, because a low-rank product shrinks to 0 before it fits the signal.
                WeightSpec(
                    "pairs", paired_blocks, paired_blocks, 0.02, row_keys=keys, column_keys=keys
                ),
                WeightSpec("pair_kernel", kernel_blocks, create_single_block(), 0.1),
            ]
        )
        self.built = True

    def call(
        self, items: tf.Tensor, groups: tf.Tensor, seed: Seed = None
    ) -> tuple[InteractionFactors, InteractionKernels]:
        """Takes the encoded `items` `[pages, items, width]` and the `item_groups` of a `Batch`."""
        weights = self.posterior(seed=seed)
        spillover = matmul(items, weights["spillover"])
        paired = tf.gather(items, self._paired_columns, axis=-1)
        factors = InteractionFactors(
            groups,
            target=tf.concat([tf.ones_like(spillover), paired], -1),
            source=tf.concat([spillover, matmul(paired, weights["pairs"])], -1),
        )
        adjacency = self._shapes[..., :1]
        pair_kernel = adjacency + self._basis @ weights["pair_kernel"]
        pair_kernels = tf.tile(pair_kernel, [1, 1, len(self._paired_columns)])
        group_kernels = self._basis @ (weights["group_kernels"] * self._group_mask)
        return factors, InteractionKernels(
            group_kernels, tf.concat([self._shapes, pair_kernels], -1)
        )
