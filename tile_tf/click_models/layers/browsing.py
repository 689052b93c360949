"""The weights of one browsing behaviour."""

from typing import Any

import numpy as np
import tensorflow as tf

from tile_tf.click_models.behaviours import PARAMETER_COUNT, Behaviour, create_browsing
from tile_tf.click_models.exposure import Exposure
from tile_tf.click_models.layers.variational_weights import (
    Seed,
    VariationalWeights,
    WeightSpec,
    create_single_block,
)
from tile_tf.data.schema import Schema
from tile_tf.data.template import Template
from tile_tf.features.encoder import EncodedColumns
from tile_tf.framework.base import Layer, register_serializable
from tile_tf.ops.browsing import Browsing
from tile_tf.ops.linalg import matmul


@register_serializable
class BrowsingModel(Layer):
    """Gives the `Browsing` of a `behaviour`. Scrolling depends on the row and the page."""

    def __init__(
        self,
        schema: Schema,
        template: Template,
        exposure: Exposure,
        behaviour: Behaviour,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.schema, self.template = schema, template
        self.exposure, self.behaviour = exposure, behaviour
        row_count, scalar = template.row_indices[-1] + 1, create_single_block()
        trend = np.log1p(np.arange(row_count))
        self._row_basis = np.vstack([trend - trend.mean(), np.eye(row_count)]).astype(np.float32)
        page_blocks = EncodedColumns.from_schema(schema, "page").blocks
        self.posterior = VariationalWeights(
            [
                WeightSpec("offsets", scalar, np.arange(PARAMETER_COUNT), 1.0),
                WeightSpec("rows", scalar, np.arange(1 + row_count).clip(max=1), 0.1),
                WeightSpec("context", page_blocks, scalar, 0.05),
            ]
        )
        self.built = True

    def call(self, page: tf.Tensor, seed: Seed = None) -> Browsing:
        """Takes the encoded page features, `[pages, width]`."""
        weights, exposure = self.posterior(seed=seed), self.exposure
        row_offsets = weights["rows"] @ self._row_basis + matmul(page, weights["context"])
        return create_browsing(
            (self.behaviour,),
            exposure.has_depth,
            self.template,
            exposure.click_rate,
            weights["offsets"],
            row_offsets[:, None],
        )
