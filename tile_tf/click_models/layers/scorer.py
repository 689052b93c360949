"""A pointwise score of each item on its page."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tile_tf.click_models.layers.variational_weights import (
    Seed,
    VariationalWeights,
    WeightSpec,
    create_single_block,
    split_seed,
)
from tile_tf.data.schema import Schema, Scope
from tile_tf.features.batch import Batch
from tile_tf.features.encoder import EncodedColumns
from tile_tf.framework.base import Layer, register_serializable
from tile_tf.ops.linalg import matmul
from tile_tf.settings import ResponseSettings

_SCOPES: tuple[Scope, ...] = ("item", "page")
# Large enough for the product of a page embedding and an item embedding to get a gradient.
_FROZEN_EMBEDDING_SCALE = 0.25
_FROZEN_TEMPERED_EMBEDDING_SCALE = 0.4
# Bounds the prior variance of that product, because tempered noise overestimates the prior scales.
_MAX_ID_PRODUCT_VARIANCE = 0.8
_ID_WIDTHS = (4, 8, 16, 32)
_MAX_EMBEDDING_WEIGHTS_PER_CLICK = 4
_MAX_EMBEDDING_WEIGHT_COUNT = 2**18  # Each training step updates every weight.


class EncodedFeatures(NamedTuple):
    """The `FeatureEncoder` outputs: `items` `[pages, items, width]` and `page` `[pages, width]`."""

    items: tf.Tensor
    page: tf.Tensor


def resolve_id_width(
    settings: ResponseSettings, schema: Schema, click_count: int
) -> ResponseSettings:
    """Returns `settings`, with an `id_width` of 0 replaced by the width that the logs support.

    Wide embeddings need both page ids and item ids, and several clicks for each id.
    """
    if settings.id_width:
        return settings
    id_counts = [sum(map(len, _get_id_vocabularies(schema, scope).values())) for scope in _SCOPES]
    weight_count = min(_MAX_EMBEDDING_WEIGHTS_PER_CLICK * click_count, _MAX_EMBEDDING_WEIGHT_COUNT)
    widths = [w for w in _ID_WIDTHS if all(id_counts) and w * sum(id_counts) <= weight_count]
    return replace(settings, id_width=max(widths, default=_ID_WIDTHS[0]))


@register_serializable
class Scorer(Layer):
    """Scores items from their features `x`, their page's features `z`, and id embeddings.

        score = a . x + b . z + z' C x + MLP(x, z) + bias(item ids) + bias(page ids)
                + e(item ids) . (e(page ids) + P z) + e(page ids) . (Q x)

    The page-item crosses `C` are explicit, because an MLP is slow to learn them.
    """

    def __init__(self, schema: Schema, settings: ResponseSettings, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.schema, self.settings = schema, settings
        self._id_width = settings.id_width or _ID_WIDTHS[0]
        blocks = {scope: EncodedColumns.from_schema(schema, scope).blocks for scope in _SCOPES}
        scalar = create_single_block()
        hidden = create_single_block(settings.hidden_width)
        embedding = create_single_block(self._id_width)
        specs = [
            WeightSpec("item", blocks["item"], scalar, 0.1),
            WeightSpec("page", blocks["page"], scalar, 0.05),
            WeightSpec("cross", blocks["page"], blocks["item"], 0.03),
            WeightSpec("hidden_bias", scalar, hidden, 0.5, is_random=True),
            WeightSpec("output", hidden, scalar, 0.05),
        ]
        vocabularies = {scope: _get_id_vocabularies(schema, scope) for scope in _SCOPES}
        self._id_columns = {scope: list(columns) for scope, columns in vocabularies.items()}
        has_id_product = all(vocabularies.values())
        self._is_tempered = has_id_product and self._id_width > _ID_WIDTHS[0]
        frozen_scale = _FROZEN_EMBEDDING_SCALE if has_id_product else None
        max_scale, jitter = None, 0.0
        if self._is_tempered:
            max_scale = (_MAX_ID_PRODUCT_VARIANCE / self._id_width) ** 0.25
            frozen_scale = min(_FROZEN_TEMPERED_EMBEDDING_SCALE, max_scale)
            jitter = 0.1  # `_sample_id_product` has no gradient if all means are 0.
        scale = 1 / np.sqrt(1 + sum(len(np.unique(blocks[scope])) for scope in _SCOPES))
        for scope in _SCOPES:
            specs += [
                WeightSpec(f"{scope}_hidden", blocks[scope], hidden, scale, is_random=True),
                WeightSpec(f"{scope}_projection", blocks[scope], embedding, scale, is_random=True),
            ]
            for column, ids in vocabularies[scope].items():
                rows, prefix = create_single_block(len(ids)), f"{scope}_{column}"
                specs += [
                    WeightSpec(f"{prefix}_bias", rows, scalar, 0.1, row_keys=ids),
                    WeightSpec(
                        f"{prefix}_embedding",
                        rows,
                        embedding,
                        0.03,
                        row_keys=ids,
                        frozen_scale=frozen_scale,
                        max_scale=max_scale,
                        jitter=jitter,
                    ),
                ]
        self.posterior = VariationalWeights(specs)
        self.built = True

    def call(self, encoded: EncodedFeatures, batch: Batch, seed: Seed = None) -> tf.Tensor:
        """Returns the scores, `[pages, items]`."""
        weights = self.posterior(seed=seed)
        items, page = encoded
        item_bias, item_embedding = self._embed_ids(weights, "item", batch.item_value_indices)
        page_bias, page_embedding = self._embed_ids(weights, "page", batch.page_value_indices)
        slopes = (
            weights["item"][:, 0]
            + matmul(page, weights["cross"])
            + matmul(page_embedding, weights["item_projection"], transpose_b=True)
        )
        page_vector = matmul(page, weights["page_projection"])
        if seed is not None and self._is_tempered:
            item_bias += self._sample_id_product(batch, split_seed(seed, 1))
        else:
            page_vector += page_embedding
        hidden = tf.nn.relu(
            matmul(items, weights["item_hidden"])
            + (matmul(page, weights["page_hidden"]) + weights["hidden_bias"])[:, None]
        )
        return (
            tf.reduce_sum(items * slopes[:, None], -1)
            + tf.reduce_sum(item_embedding * page_vector[:, None], -1)
            + matmul(hidden, weights["output"])[..., 0]
            + item_bias
            + matmul(page, weights["page"])
            + page_bias[:, None]
        )

    def _sample_id_product(self, batch: Batch, seed: Seed) -> tf.Tensor:
        """Samples `e(item ids) . e(page ids)`, `[pages, items]`, by local reparameterization.

        A factorized posterior overestimates the product's variance, which prunes dimensions that
        predict held-out clicks. So the variance is taken to first order, which makes an unused
        dimension add no noise, and is tempered by `sqrt(4 / id_width)`.
        """
        (item_mean, page_mean), (item_variance, page_variance) = (
            (
                self._embed_ids(moments, "item", batch.item_value_indices)[1],
                self._embed_ids(moments, "page", batch.page_value_indices)[1][:, None],
            )
            for moments in (self.posterior(), self.posterior.compute_variances())
        )
        variance = item_variance * tf.square(page_mean) + page_variance * tf.square(item_mean)
        temperature = (_ID_WIDTHS[0] / self._id_width) ** 0.5
        stddev = tf.sqrt(temperature * tf.reduce_sum(variance, -1) + 1e-8)
        noise = tf.random.stateless_normal(tf.shape(stddev), seed)
        return tf.reduce_sum(item_mean * page_mean, -1) + stddev * noise

    def _embed_ids(
        self, weights: dict[str, tf.Tensor], scope: Scope, value_indices: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the bias `[...]` and embedding `[..., id_width]`, summed over the scope's ids."""
        total = tf.zeros([*tf.unstack(tf.shape(value_indices))[:-1], 1 + self._id_width])
        for column in self._id_columns[scope]:
            parts = [weights[f"{scope}_{column}_{part}"] for part in ("bias", "embedding")]
            table = tf.pad(tf.concat(parts, 1), [[1, 0], [0, 0]])  # Unseen ids have zeros.
            total += tf.gather(table, value_indices[..., column])
        return total[..., 0], total[..., 1:]


def _get_id_vocabularies(schema: Schema, scope: Scope) -> dict[int, tuple[Any, ...]]:
    """Returns the non-empty id vocabularies, by their column in the value indices of a `Batch`."""
    features = schema.select(scope, "category", "id")
    return {column: f.values for column, f in enumerate(features) if f.kind == "id" and f.values}
