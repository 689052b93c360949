"""Examination: the probability that a user looks at a tile, also called position bias."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tile_tf.click_models.layers.scorer import EncodedFeatures
from tile_tf.click_models.layers.variational_weights import (
    Seed,
    VariationalWeights,
    WeightSpec,
    create_single_block,
)
from tile_tf.data.geometry import compute_examination_basis
from tile_tf.data.schema import Schema
from tile_tf.data.template import Template
from tile_tf.features.encoder import EncodedColumns
from tile_tf.framework.base import Layer, register_serializable
from tile_tf.ops.linalg import matmul

# A tile that was never filled gets the lowest log examination of the other tiles, minus this.
_UNOBSERVED_TILE_PENALTY = 0.1
_TREND_PRIOR_STDDEV = 0.25


@register_serializable
class ExaminationModel(Layer):
    """Computes log examination and item-tile affinity from the basis `B` of a template.

        log examination(tile) = (m + C' z) . B[tile]      z: the page's features
        affinity(item, tile) = (A' x) . B[tile]           x: the item's features

    The basis includes the tiles' features, so that large tiles can be examined more wherever they
    are.

    Args:
        is_observed: bool `[tiles]`, the tiles that the logs ever filled. The others rank last.
        sort_keys: The indices of the item numbers that determine the logged tile. They have no
            affinity, because the logs show each of their values on one tile only.
    """

    def __init__(
        self,
        schema: Schema,
        template: Template,
        is_observed: Sequence[bool],
        sort_keys: Sequence[int] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.schema, self.template, self.is_observed = schema, template, np.array(is_observed)
        self._basis, blocks = compute_examination_basis(template)
        page_blocks = EncodedColumns.from_schema(schema, "page").blocks
        item_columns, self.sort_keys = EncodedColumns.from_schema(schema, "item"), sort_keys
        has_affinity = ~item_columns.get_number_mask(sort_keys)
        self._affinity_mask = np.outer(has_affinity, self.is_observed).astype(np.float32)
        self.posterior = VariationalWeights(
            [
                WeightSpec("mean", create_single_block(), blocks, 0.1),
                WeightSpec("context", page_blocks, blocks, 0.01),
                WeightSpec("affinity", item_columns.blocks, blocks, 0.005),
            ]
        )
        self.built = True

    def call(self, encoded: EncodedFeatures, seed: Seed = None) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns log examination `[pages, tiles]` and log affinity `[pages, items, tiles]`."""
        by_tile = {name: w @ self._basis.T for name, w in self.posterior(seed=seed).items()}
        examination = by_tile["mean"] + matmul(encoded.page, by_tile["context"])
        if not self.is_observed.all():
            observed = tf.where(self.is_observed, examination, np.inf)
            lowest = tf.reduce_min(observed, -1, keepdims=True)
            examination = tf.where(self.is_observed, examination, lowest - _UNOBSERVED_TILE_PENALTY)
        return examination, matmul(encoded.items, by_tile["affinity"] * self._affinity_mask)


@register_serializable
class LoggingPolicyBias(Layer):
    """Per-tile log bias from item quality that the logging policy observes and the features omit.

    Only randomized impressions separate it from examination. It is used in the training loss only.
    """

    def __init__(self, template: Template, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.template = template
        self._basis, blocks = compute_examination_basis(template)
        self.posterior = VariationalWeights(
            [WeightSpec("bias", create_single_block(), blocks, 0.02)]
        )
        # Every logging policy has an intercept and a slope along the reading order, so these two
        # have a fixed prior scale.
        slope = self._basis[:, 0]
        self._trend_basis = _TREND_PRIOR_STDDEV * np.stack([np.ones_like(slope), slope / 3])
        self.trend = self.add_weight((1, 2), "zeros", name="trend")
        self.built = True

    def call(self, seed: Seed = None) -> tf.Tensor:
        """Returns the log bias, `[1, tiles]`."""
        return self.posterior(seed=seed)["bias"] @ self._basis.T + self.trend @ self._trend_basis

    def compute_trend_loss(self) -> tf.Tensor:
        """Returns the negative log prior of `trend`, in nats."""
        return tf.reduce_sum(tf.square(self.trend)) / 2
