"""The Tile Network: the policy that selects items and their tiles."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tile_tf.click_models.response_model import ResponseModel
from tile_tf.data.rules import Rules
from tile_tf.data.schema import Schema
from tile_tf.data.template import Template
from tile_tf.features.batch import Batch
from tile_tf.features.embeddings import EmbeddedFeatures, TileInputs, append_to_items
from tile_tf.features.lookup import FeatureLookup
from tile_tf.framework.base import register_serializable
from tile_tf.layers.cell import PointerCell
from tile_tf.layers.encoder import SelfAttentionEncoder
from tile_tf.layers.lstm_cell import LSTMPointerCell
from tile_tf.layers.neighbour_cell import NeighbourCell
from tile_tf.layers.state import EncoderOutput
from tile_tf.models.policy import Policy
from tile_tf.ops.linearization import linearize
from tile_tf.ops.masking import compute_masked_mean
from tile_tf.settings import NetworkSettings


@register_serializable
class TileNetwork(Policy):
    """Self-attention encoders of the candidates and of the tiles, and a pointer cell over both.

    Calling it on a `Batch` gives greedy layouts `[pages, tiles]`. `lookup` creates that batch from
    raw columns. A trainer such as `PolicyGradient` trains it.

    Args:
        response: A fitted click model whose placement scores are inputs of the cell. It is saved
            with the network, and is not trained further.
        rules: Constraints on every layout, also in training.
        cell: The decoder's cell. By default `settings` choose `NeighbourCell` or `LSTMPointerCell`.
            To save the network, register the cell's class with Keras.
    """

    def __init__(
        self,
        schema: Schema,
        template: Template,
        settings: NetworkSettings | None = None,
        response: ResponseModel | None = None,
        rules: Rules | None = None,
        cell: PointerCell | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, template, **kwargs)
        if response is not None and (response.schema, response.template) != (schema, template):
            raise ValueError("response must have the same schema and template as the network.")
        if cell is not None and not isinstance(cell, PointerCell):
            raise TypeError(f"cell must be an instance of PointerCell. Received: cell={cell!r}")
        self.response, self.rules = response, rules or Rules()
        self.rules.resolve_features(schema)  # Raises if a rule cannot apply to its column.
        self.settings = settings = settings or NetworkSettings()
        self.lookup = FeatureLookup(schema)

        # A response model's scores already include the effects of ids and of shared values.
        id_width = settings.id_width if response is None else 0
        self._group_feature_count = len(schema.group_features) if response is None else 0
        self.item_features = EmbeddedFeatures(schema, "item", id_width)
        self.page_features = EmbeddedFeatures(schema, "page", id_width)
        width = settings.encoder_width
        self.tile_features = TileInputs(
            template, width if settings.tile_vectors else 0, centred=settings.centred_tiles
        )
        item_width = self.item_features.width + self.page_features.width + (response is not None)
        self.item_encoder = SelfAttentionEncoder(width, settings.feed_forward)
        self.item_encoder.build((None, None, item_width))
        self.tile_encoder = SelfAttentionEncoder(width, settings.feed_forward)
        self.tile_encoder.build((None, None, self.tile_features.width))

        self._has_custom_cell = cell is not None
        self.cell = self._create_cell(item_width) if cell is None else cell
        if self._has_custom_cell:
            # Sublayers that are built on their first call must exist before `compile` and loading.
            self.decode(self._create_example_batch())
        self.built = True

    @property
    def policy_weights(self) -> list[keras.Variable]:
        """The weights that a trainer updates: all but those of the response model."""
        frozen = {id(weight) for weight in self.response.weights} if self.response else set()
        return [weight for weight in self.trainable_weights if id(weight) not in frozen]

    def encode(self, batch: Batch) -> EncoderOutput:
        page = self.page_features(batch.page_numbers, batch.page_value_indices)
        items = self.item_features(batch.item_numbers, batch.item_value_indices)
        parts, scores = [append_to_items(items, page)], None
        if self.response is not None:
            scores = tf.nest.map_structure(
                lambda term: term if term is None else tf.stop_gradient(term),
                self.response.compute_placement_scores(batch),
            )
            scores = linearize(scores, batch.item_mask)
            values = scores.log_expected_value[..., None]
            parts.append(values - compute_masked_mean(values, batch.item_mask))
        items, tiles = tf.concat(parts, -1), self.tile_features.encode()
        return EncoderOutput(
            item_inputs=items,
            item_embeddings=self.item_encoder(items, mask=batch.item_mask),
            tile_inputs=tiles,
            tile_embeddings=self.tile_encoder(tiles),
            page_inputs=page,
            item_mask=batch.item_mask,
            item_groups=batch.item_groups[..., : self._group_feature_count],
            placement_scores=scores,
            normal_scores=tf.gather(items, self.item_features.encoder.score_columns, axis=-1),
        )

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | ({} if self._has_custom_cell else {"cell": None})

    def _create_cell(self, item_width: int) -> PointerCell:
        settings = self.settings
        widths = settings.decoder_width, settings.encoder_width
        if not settings.sees_neighbours:
            return LSTMPointerCell(*widths, move_width=item_width + self.tile_features.width)
        has_numbers = len(self.item_features.encoder.score_columns) > 0
        return NeighbourCell(
            self.template,
            *widths,
            page_width=self.page_features.width,
            group_feature_count=self._group_feature_count,
            use_similarity=settings.sees_likeness and self.response is None and has_numbers,
        )

    def _create_example_batch(self) -> Batch:
        """Returns one page with one candidate."""
        columns = {
            feature.name: np.full(
                (1, 1) if feature.scope == "item" else (1,), "x" if feature.is_text else 0
            )
            for feature in self.schema.features
        }
        return self.lookup(columns, [1])
