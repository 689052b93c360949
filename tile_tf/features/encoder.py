"""Encoding of numbers, dates and categories as standardized vectors."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tile_tf.data.schema import QuantileSummary, Schema, Scope
from tile_tf.framework.base import Layer, register_serializable

_COSINE_COUNT = 4
_NUMBER_WIDTH = _COSINE_COUNT + 2


class EncodedColumns(NamedTuple):
    """Describes the last axis of a `FeatureEncoder`'s output.

    Attributes:
        blocks: int `[width]`. Columns of one block share a prior scale in `VariationalWeights`.
        score_columns: The indices of the numbers' normal scores.
        category_fractions: The logged frequency of each category value. The one-hot columns of
            these values come last.
    """

    blocks: np.ndarray
    score_columns: np.ndarray
    category_fractions: np.ndarray

    @classmethod
    def from_schema(cls, schema: Schema, scope: Scope) -> "EncodedColumns":
        number_count = len(_get_summaries(schema, scope))
        fractions = _get_category_fractions(schema, scope)
        sizes = [1, _COSINE_COUNT, 1] * number_count + [len(values) for values in fractions]
        return cls(
            np.repeat(np.arange(len(sizes)), sizes),
            np.arange(number_count) * _NUMBER_WIDTH,
            np.concatenate([[], *fractions]),
        )

    def get_number_mask(self, number_indices: Sequence[int]) -> np.ndarray:
        """Returns bool `[width]`, True for the columns of the numbers with these indices."""
        return np.isin(np.arange(len(self.blocks)) // _NUMBER_WIDTH, list(number_indices))


class _Segments(NamedTuple):
    """The linear segments between the knots of all numbers. Each number's last one encodes NaN."""

    start: np.ndarray
    length: np.ndarray
    start_value: np.ndarray
    value_change: np.ndarray


@register_serializable
class FeatureEncoder(Layer):
    """Encodes the numbers, dates and categories of one scope. It has no weights.

    With `q` the quantile of a number in the logs, the number becomes its normal score
    `z = Phi^-1(q)`, `cos(k pi Phi(z / tail_stretch)) / k` for k = 2 to 5, and a missing-value flag.
    So outliers and units do not matter. A category becomes a one-hot vector. All columns are
    centred on the logs, so an unseen category, which is all zeros, is the average one. Ids are not
    encoded.

    Attributes:
        width: The size of the output's last axis.
        blocks, score_columns, category_fractions: See `EncodedColumns`.
    """

    def __init__(self, schema: Schema, scope: Scope, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.schema, self.scope = schema, scope
        self.blocks, self.score_columns, self.category_fractions = EncodedColumns.from_schema(
            schema, scope
        )
        self.width = len(self.blocks)
        self._fractions = _get_category_fractions(schema, scope)

        summaries = _get_summaries(schema, scope)
        knot_count = max([2, *(len(summary.knots) for summary in summaries)])
        self._knots = np.zeros((len(summaries), knot_count), np.float32)
        segments = np.zeros((len(summaries), knot_count, 2, _NUMBER_WIDTH), np.float32)
        for index, summary in enumerate(summaries):
            self._knots[index] = np.pad(summary.knots, (0, knot_count - len(summary.knots)), "edge")
            segments[index] = _compute_segments(summary, knot_count)
        lengths = np.diff(self._knots.astype(float), append=np.inf).clip(1e-30, 1e38)
        self._segments = _Segments(
            self._knots.ravel(),
            lengths.astype(np.float32).ravel(),
            *np.moveaxis(segments.reshape(-1, 2, _NUMBER_WIDTH), 1, 0),
        )
        self.built = True

    def call(self, numbers: tf.Tensor, value_indices: tf.Tensor) -> tf.Tensor:
        """Maps a `Batch`'s `[..., numbers]` and `[..., categories + ids]` to `[..., width]`."""
        parts = [self._encode_numbers(numbers) if len(self._knots) else numbers]
        for column, fractions in enumerate(self._fractions):
            index = value_indices[..., column]
            is_known = tf.cast(index[..., None] > 0, tf.float32)
            parts.append(tf.one_hot(index - 1, len(fractions)) - is_known * fractions)
        return tf.concat(parts, -1)

    def _encode_numbers(self, numbers: tf.Tensor) -> tf.Tensor:
        number_count, knot_count = self._knots.shape
        rows = tf.reshape(numbers, [-1, number_count])
        is_missing = tf.math.is_nan(rows)
        values = tf.where(is_missing, 0.0, rows)
        inner_knots = np.pad(self._knots[:, 1:-1], [(0, 0), (0, 1)], constant_values=np.inf)
        # Unlike `tf.searchsorted`, the raw operation accepts an empty batch.
        segment = tf.raw_ops.LowerBound(sorted_inputs=inner_knots, values=tf.transpose(values))
        segment = tf.where(is_missing, knot_count - 1, tf.transpose(segment))
        segment += np.arange(number_count, dtype=np.int32) * knot_count
        start, length, start_value, change = (tf.gather(part, segment) for part in self._segments)
        offset = tf.clip_by_value((values - start) / length, 0.0, 1.0)
        shape = [*tf.unstack(tf.shape(numbers))[:-1], number_count * _NUMBER_WIDTH]
        return tf.reshape(start_value + change * offset[..., None], shape)


def _get_summaries(schema: Schema, scope: Scope) -> list[QuantileSummary]:
    return [summary for f in schema.select(scope, "number", "date") for summary in f.quantiles]


def _get_category_fractions(schema: Schema, scope: Scope) -> list[np.ndarray]:
    return [np.array(feature.fractions, np.float32) for feature in schema.select(scope, "category")]


def _compute_segments(summary: QuantileSummary, knot_count: int) -> np.ndarray:
    """Returns `[knots, 2, width]`: the start value and the change of each segment of a number."""
    basis = np.pad(_compute_basis(summary), [(0, knot_count - len(summary.knots)), (0, 0)], "edge")
    segments = np.zeros((knot_count, 2, _NUMBER_WIDTH))
    segments[:-1, 0, :-1], segments[:-1, 1, :-1] = basis[:-1], np.diff(basis, axis=0)
    if summary.missing:  # If the logs had no missing value, one is encoded as the average.
        segments[:, 0, -1] = (np.arange(knot_count) == knot_count - 1) - summary.missing
    return segments


def _compute_basis(summary: QuantileSummary) -> np.ndarray:
    """Returns `[knots, 1 + cosines]`: the normal score and the cosines, orthogonal on the logs."""
    fractions = np.array(summary.fractions)
    quantiles = np.cumsum(fractions) - fractions / 2
    scores = np.array([NormalDist().inv_cdf(quantile) for quantile in quantiles])
    phases = np.array([NormalDist(0, summary.tail_stretch).cdf(score) for score in scores])
    frequencies = np.arange(2, _COSINE_COUNT + 2)
    basis = [np.ones(len(fractions))]
    for function in [scores, *(np.cos(np.pi * phases * k) for k in frequencies)]:
        for earlier in basis:
            function = function - earlier * (fractions * function * earlier).sum()
        norm = np.sqrt((fractions * function**2).sum())
        # A number with few distinct values has few independent functions.
        basis.append(function / norm if norm > 1e-3 else np.zeros(len(fractions)))
    # Clipping bounds the encoding of rare values. Higher frequencies get a smaller prior scale.
    return np.stack(basis[1:], -1).clip(-4, 4) * np.append(1, 1 / frequencies)
