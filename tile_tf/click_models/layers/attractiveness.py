"""Attractiveness: the click probability of an item that is examined."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tile_tf.click_models.layers.scorer import EncodedFeatures, Scorer
from tile_tf.click_models.layers.variational_weights import (
    Seed,
    VariationalWeights,
    WeightSpec,
    create_single_block,
    split_seed,
)
from tile_tf.data.conjunctions import Conjunction
from tile_tf.data.schema import Schema
from tile_tf.features.batch import Batch
from tile_tf.features.conjunction_encoder import ConjunctionEncoder
from tile_tf.features.encoder import EncodedColumns
from tile_tf.framework.base import Layer, register_serializable
from tile_tf.ops.masking import compute_masked_mean, select_top_k
from tile_tf.settings import ResponseSettings


class AttractivenessScores(NamedTuple):
    """The attractiveness `logit` and the `logging_policy` model's score, each `[pages, items]`."""

    logit: tf.Tensor
    logging_policy: tf.Tensor


@register_serializable
class AttractivenessModel(Layer):
    """Computes the logit of a click on an examined item.

        logit = click score + a * policy score + b * mean(policy score) + c * log(fill rate)

    Clicks are sparse, but every logged page also shows how the logging policy ordered its items.
    The policy score is fitted to that order. The clicks fit its coefficients and the click score.

    Both scores include the within-page z-scores of the item's numbers. These, the mean and the fill
    rate are over the `tile_count` best candidates, so that a large request resembles a logged page.
    Both also have a weight for each of the `conjunctions`.

    Args:
        sort_keys: The indices of the numbers whose z-score would stand in for examination.
        is_page_relative: Whether to use the z-scores, the mean and the fill rate. In truncated logs
            they would reveal the scroll depth.
    """

    def __init__(
        self,
        schema: Schema,
        tile_count: int,
        settings: ResponseSettings,
        conjunctions: tuple[Conjunction, ...] = (),
        sort_keys: tuple[int, ...] = (),
        is_page_relative: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.schema, self.tile_count, self.settings = schema, tile_count, settings
        self.conjunctions, self.sort_keys = tuple(conjunctions), tuple(sort_keys)
        self.conjunction_encoder = (
            ConjunctionEncoder(schema, conjunctions) if conjunctions else None
        )
        self.is_page_relative = is_page_relative
        self._score_columns = EncodedColumns.from_schema(schema, "item").score_columns
        self.click_scorer = Scorer(schema, settings)
        self.logging_policy_scorer = Scorer(schema, settings)
        numbers, scalar = np.arange(len(self._score_columns)), create_single_block()
        specs = [
            WeightSpec("policy_coefficients", np.arange(2), scalar, 0.5),
            WeightSpec("fill_rate", scalar, scalar, 0.3),
            WeightSpec("click_z_scores", numbers, scalar, 0.05),
            WeightSpec("policy_z_scores", numbers, scalar, 0.05),
        ]
        if conjunctions:
            # With one block, `continue_from` keeps the prior scale when conjunctions are added.
            rows, keys = create_single_block(len(conjunctions)), tuple(c.key for c in conjunctions)
            specs += [
                WeightSpec("click_conjunctions", rows, scalar, 0.3, row_keys=keys),
                WeightSpec("policy_conjunctions", rows, scalar, 0.1, row_keys=keys),
            ]
        self.posterior = VariationalWeights(specs)
        self.built = True

    def call(
        self, encoded: EncodedFeatures, batch: Batch, seed: Seed = None
    ) -> AttractivenessScores:
        weights = self.posterior(seed=seed)
        coefficient, mean_coefficient = tf.unstack(weights["policy_coefficients"][:, 0])
        logit = self.click_scorer(encoded, batch, seed=split_seed(seed, 1))
        policy_score = self.logging_policy_scorer(encoded, batch, seed=split_seed(seed, 2))
        if self.conjunction_encoder:
            indicators = self.conjunction_encoder(batch)
            logit += tf.tensordot(weights["click_conjunctions"][:, 0], indicators, 1)
            policy_score += tf.tensordot(weights["policy_conjunctions"][:, 0], indicators, 1)
        if not self.is_page_relative:
            logit += coefficient * tf.stop_gradient(policy_score)
            return AttractivenessScores(logit, policy_score)

        is_top = select_top_k(logit + coefficient * policy_score, batch.item_mask, self.tile_count)
        z_scores = self._compute_z_scores(encoded, batch, is_top)
        logit += tf.reduce_sum(z_scores * weights["click_z_scores"][:, 0], -1)
        policy_score += tf.reduce_sum(z_scores * weights["policy_z_scores"][:, 0], -1)

        # The order within a page does not identify the page's mean, which has its own coefficient.
        fixed_score = tf.stop_gradient(policy_score)
        mean_score = compute_masked_mean(fixed_score[..., None], is_top)[..., 0]
        logit += coefficient * fixed_score + mean_coefficient * mean_score

        # Short pages get more clicks per item, which would otherwise be attributed to examination.
        fill_rate = tf.reduce_sum(tf.cast(is_top, tf.float32), 1, keepdims=True) / self.tile_count
        fill_rate = tf.clip_by_value(fill_rate, 1 / self.tile_count, 1.0)
        logit += weights["fill_rate"][0] * tf.math.log(fill_rate)
        return AttractivenessScores(logit, policy_score)

    def _compute_z_scores(
        self, encoded: EncodedFeatures, batch: Batch, is_top: tf.Tensor
    ) -> tf.Tensor:
        """Returns `[pages, items, numbers]`, standardized over the top items' known values."""
        numbers = tf.gather(encoded.items, self._score_columns, axis=-1)
        has_z_score = ~np.isin(np.arange(len(self._score_columns)), list(self.sort_keys))
        is_known = ~tf.math.is_nan(batch.item_numbers) & has_z_score
        is_reference = is_known & is_top[..., None]
        has_reference = tf.reduce_any(is_reference, 1, keepdims=True)
        centred = numbers - compute_masked_mean(numbers, is_reference)
        centred = tf.where(is_known & has_reference, centred, 0.0)
        variance = compute_masked_mean(tf.square(centred), is_reference)
        return tf.clip_by_value(centred * tf.math.rsqrt(variance + 0.01), -4.0, 4.0)
