"""Weights with a Gaussian posterior and learned prior scales."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from tile_tf.framework.base import Layer, register_serializable

# Standard deviations of the hyperpriors: of a block's log scale around that of its matrix, and of
# a matrix's log scale around its initial value.
_BLOCK_LOG_SCALE_STDDEV = 1.0
_MATRIX_LOG_SCALE_STDDEV = 3.0
_SEED_BRANCH_COUNT = 8

Seed: TypeAlias = tf.Tensor | None
"""int64 `[2]`, a stateless seed for sampling the weights, or None for the posterior mean."""


def split_seed(seed: Seed, index: int) -> Seed:
    """Returns an independent seed for the sublayer with this `index`, from 1 to 7."""
    return None if seed is None else seed * [_SEED_BRANCH_COUNT, 1] + [index, 0]


@dataclass(frozen=True)
class WeightSpec:
    """Describes one matrix of `VariationalWeights`.

    Attributes:
        row_blocks: The block of each row. Weights in one row block and column block share a scale.
        column_blocks: The block of each column.
        scale: The initial prior standard deviation.
        is_random: Whether the initial means are random, as they must be in one factor of a product.
        row_keys: Identify the rows for `continue_from`, if their order can differ between models.
        column_keys: Identify the columns for `continue_from`.
        frozen_scale: The initial prior scale, which stays fixed while scales are frozen. Without
            it, two factors that start at 0 lose their scales before they fit the signal.
        max_scale: Training does not increase the prior scale beyond this value.
        jitter: Without `is_random`, the stddev of the initial means relative to the prior scale.
    """

    name: str
    row_blocks: np.ndarray
    column_blocks: np.ndarray
    scale: float
    is_random: bool = False
    row_keys: tuple[Any, ...] = ()
    column_keys: tuple[Any, ...] = ()
    frozen_scale: float | None = None
    max_scale: float | None = None
    jitter: float = 0.0

    def __post_init__(self) -> None:
        for name in ("row_blocks", "column_blocks"):
            object.__setattr__(self, name, np.asarray(getattr(self, name), int))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_blocks), len(self.column_blocks)

    @property
    def block_shape(self) -> tuple[int, int]:
        return int(self.row_blocks.max(initial=0)) + 1, int(self.column_blocks.max(initial=0)) + 1


def create_single_block(size: int = 1) -> np.ndarray:
    """Returns the blocks of `size` rows or columns that all share one scale."""
    return np.zeros(size, int)


class _PreviousPosterior(NamedTuple):
    """The Gaussian likelihood of earlier data for each weight, in units of its old scale."""

    precision: np.ndarray
    precision_weighted_mean: np.ndarray
    log_scale: np.ndarray


class _FlatIndices(NamedTuple):
    """Locates one matrix in the flat variables.

    Attributes:
        weights: `[rows, columns]`, indices into `mean` and `log_stddev`.
        scales: Indices into `log_scales`: that of the matrix, and then one for each block.
    """

    weights: np.ndarray
    scales: np.ndarray


@register_serializable
class VariationalWeights(Layer):
    """Matrices fitted by variational Bayes with automatic relevance determination.

        weight = scale * (mean + stddev * noise),  noise ~ N(0, 1),  prior: weight ~ N(0, scale^2)

    Each block of a matrix has its own learned `scale`. A block that the data does not support
    shrinks to zero, so capacity follows the amount of data and no regularization strength is tuned.

    Args:
        specs: The matrices. They are stored in one flat vector in this order, which compiles much
            faster than a variable for each. Changing the order changes the stored format.
    """

    def __init__(self, specs: Sequence[WeightSpec], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.specs = list(specs)
        self._sizes = [math.prod(spec.shape) for spec in specs]
        self._block_counts = [math.prod(spec.block_shape) for spec in specs]
        self._previous: _PreviousPosterior | None = None
        self.build(None)

    def build(self, input_shape: None) -> None:
        is_random = np.repeat([spec.is_random for spec in self.specs], self._sizes)
        jitter = np.repeat([spec.jitter for spec in self.specs], self._sizes)
        initial_stddevs = np.where(is_random, 1, jitter).astype(np.float32)
        self.mean = self.add_weight(
            shape=is_random.shape,
            initializer=lambda shape, dtype: keras.random.normal(shape) * initial_stddevs,
            name="mean",
        )
        self.log_stddev = self.add_weight(
            shape=is_random.shape,
            initializer=lambda shape, dtype: np.where(is_random, -3.0, -1.0),
            name="log_stddev",
        )
        initial_scales = np.zeros(len(self.specs) + sum(self._block_counts))
        self._can_freeze = np.zeros(len(initial_scales), bool)
        self._max_log_scales = np.full(len(initial_scales), np.inf, np.float32)
        for spec, (_, scales) in zip(self.specs, self._compute_indices(), strict=True):
            if spec.frozen_scale:
                initial_scales[scales[0]] = math.log(spec.frozen_scale / spec.scale)
                self._can_freeze[scales] = True
            if spec.max_scale:
                self._max_log_scales[scales[0]] = math.log(spec.max_scale / spec.scale)
                self._max_log_scales[scales[1:]] = 0
        self.log_scales = self.add_weight(
            shape=initial_scales.shape,
            initializer=lambda shape, dtype: initial_scales,
            name="log_scales",
        )

    def call(self, seed: Seed = None) -> dict[str, tf.Tensor]:
        """Returns the matrices by name: a posterior sample, or the mean if `seed` is None."""
        weights = tf.convert_to_tensor(self.mean)
        if seed is not None:
            weights += tf.exp(self.log_stddev) * tf.random.stateless_normal(self.mean.shape, seed)
        return self._scale_matrices(weights)

    def compute_variances(self) -> dict[str, tf.Tensor]:
        """Returns the posterior variance of each weight, by the name of its matrix."""
        stddevs = self._scale_matrices(tf.exp(self.log_stddev))
        return {name: tf.square(stddev) for name, stddev in stddevs.items()}

    def _scale_matrices(self, weights: tf.Tensor) -> dict[str, tf.Tensor]:
        """Splits the flat `weights` into matrices, and multiplies them by their prior scales."""
        matrix_scales, *block_scales = tf.split(
            self.log_scales, [len(self.specs), *self._block_counts]
        )
        matrices = {}
        flat_weights = tf.split(weights, list(self._sizes))
        for index, spec in enumerate(self.specs):
            rows, columns = spec.block_shape
            scales = tf.exp(matrix_scales[index] + tf.reshape(block_scales[index], [rows, columns]))
            scales = tf.one_hot(spec.row_blocks, rows) @ scales
            scales @= tf.one_hot(spec.column_blocks, columns, axis=0)
            matrices[spec.name] = spec.scale * scales * tf.reshape(flat_weights[index], spec.shape)
        return matrices

    def mask_scale_gradient(self, gradient: tf.Tensor, is_frozen: tf.Tensor) -> tf.Tensor:
        """Zeroes the `gradient` of the `log_scales` that are frozen or would exceed `max_scale`."""
        exceeds_max = (self.log_scales >= self._max_log_scales) & (gradient < 0)
        return tf.where((self._can_freeze & is_frozen) | exceeds_max, 0.0, gradient)

    def compute_kl_divergence(self) -> tf.Tensor:
        """Returns KL(posterior || prior) plus the hyperprior terms, in nats.

        Add it once to the negative log likelihood of all the data to get the negative ELBO.
        """
        variance = tf.exp(2 * self.log_stddev)
        divergence = (variance + tf.square(self.mean) - 1) / 2 - self.log_stddev
        if (previous := self._previous) is not None:
            scale_ratio = tf.exp(self._gather_log_scales() - previous.log_scale)
            second_moment = tf.square(scale_ratio) * (variance + tf.square(self.mean))
            divergence += (
                previous.precision * second_moment / 2
                - previous.precision_weighted_mean * scale_ratio * self.mean
            )
        stddevs = np.full(self.log_scales.shape, _BLOCK_LOG_SCALE_STDDEV, np.float32)
        stddevs[: len(self.specs)] = _MATRIX_LOG_SCALE_STDDEV
        return tf.reduce_sum(divergence) + tf.reduce_sum(tf.square(self.log_scales / stddevs)) / 2

    def continue_from(self, old: "VariationalWeights", retention: float) -> None:
        """Initializes from `old`, and adds the fraction `retention` of its evidence to the prior.

        Rows and columns that `old` does not have keep their initial values.
        """
        mean, log_stddev, log_scales = self.get_weights()
        old_mean, old_log_stddev, old_log_scales = old.get_weights()
        retained = np.zeros(len(mean), np.float32)
        old_matrices = {
            spec.name: (spec, indices)
            for spec, indices in zip(old.specs, old._compute_indices(), strict=True)
        }
        for spec, indices in zip(self.specs, self._compute_indices(), strict=True):
            if spec.name not in old_matrices:
                continue
            old_spec, old_indices = old_matrices[spec.name]
            rows, old_rows = match_indices(
                spec.row_keys or spec.row_blocks, old_spec.row_keys or old_spec.row_blocks
            )
            columns, old_columns = match_indices(
                spec.column_keys or spec.column_blocks,
                old_spec.column_keys or old_spec.column_blocks,
            )
            target = indices.weights[np.ix_(rows, columns)]
            source = old_indices.weights[np.ix_(old_rows, old_columns)]
            mean[target], log_stddev[target] = old_mean[source], old_log_stddev[source]
            retained[target] = retention
            if len(indices.scales) == len(old_indices.scales):
                log_scales[indices.scales] = old_log_scales[old_indices.scales]
        self.set_weights([mean, log_stddev, log_scales])

        precision = np.exp(-2 * log_stddev)
        weighted_mean = precision * mean
        # The stddev of a weight that learned nothing is noisy, which must not count as evidence.
        data_precision = np.maximum(precision - 1, np.minimum(weighted_mean**2, 1))
        self._previous = _PreviousPosterior(
            retained * data_precision, retained * weighted_mean, self._gather_log_scales().numpy()
        )

    def _gather_log_scales(self) -> tf.Tensor:
        """Returns the log scale of each weight, relative to `WeightSpec.scale`."""
        block_indices = []
        for spec, (_, scales) in zip(self.specs, self._compute_indices(), strict=True):
            blocks = spec.row_blocks[:, None] * spec.block_shape[1] + spec.column_blocks
            block_indices.append(scales[1:][blocks.ravel()])
        matrix_indices = np.repeat(np.arange(len(self.specs)), self._sizes)
        indices = np.stack([matrix_indices, np.concatenate(block_indices)])
        return tf.reduce_sum(tf.gather(self.log_scales, indices), 0)

    def _compute_indices(self) -> list[_FlatIndices]:
        indices, weight_offset, scale_offset = [], 0, len(self.specs)
        for index, spec in enumerate(self.specs):
            size, block_count = self._sizes[index], self._block_counts[index]
            weights = weight_offset + np.arange(size).reshape(spec.shape)
            scales = np.append(index, scale_offset + np.arange(block_count))
            indices.append(_FlatIndices(weights, scales))
            weight_offset, scale_offset = weight_offset + size, scale_offset + block_count
        return indices


def match_indices(keys: Any, other_keys: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices into both sequences of their equal keys.

    The nth occurrence of a repeated key matches its nth occurrence in the other sequence.
    """

    def number_occurrences(keys: Any) -> pd.MultiIndex:
        series = pd.Series(keys)
        return pd.MultiIndex.from_arrays([series, series.groupby(series).cumcount()])

    matches = number_occurrences(other_keys).get_indexer(number_occurrences(keys))
    return np.flatnonzero(matches >= 0), matches[matches >= 0]
