"""A sample of impressions with binned features, for the histogram search for conjunctions."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from tile_tf.click_models.response_model import ResponseModel
from tile_tf.data.conjunctions import Condition, Operator
from tile_tf.data.pages import Logs
from tile_tf.data.schema import Schema
from tile_tf.data.shards import Shards
from tile_tf.datasets import logged_dataset
from tile_tf.features.conjunction_encoder import (
    InputColumn,
    Interval,
    list_input_columns,
    stack_inputs,
)

_MAX_TILE_COUNT = 400_000
_BATCH_TILE_COUNT = 60_000
_MAX_CELL_COUNT = 4_000_000  # Rows times input columns.
_NON_CLICKS_PER_CLICK = 4
_QUANTILE_COUNT = 100
_MIN_PROBABILITY = 1e-6


class Impressions(NamedTuple):
    """A case-control sample of impressions. Every field has one entry for each.

    Attributes:
        inputs: `[rows, columns]`, from `stack_inputs`.
        offsets: The logit of the model's click probability, corrected for the sampling.
        tile_logits: The logit of the model's mean click probability on the tile.
    """

    inputs: np.ndarray
    clicks: np.ndarray
    offsets: np.ndarray
    tile_logits: np.ndarray
    page_indices: np.ndarray


def sample_impressions(model: ResponseModel, logs: Logs | Shards) -> Impressions:
    """Returns the clicks of a sample of pages, and a few impressions without a click for each.

    Tiles to which `model` gives a click probability of 0 are skipped.
    """
    template, rng = logs.template, np.random.default_rng(0)
    click_rate = model.exposure.click_rate
    sampling_rate = min(1.0, _NON_CLICKS_PER_CLICK * click_rate / (1 - click_rate))
    max_row_count = _MAX_CELL_COUNT / len(list_input_columns(logs.schema))
    tile_count = max_row_count / (click_rate + (1 - click_rate) * sampling_rate)
    page_count = template.count_pages(int(min(tile_count, _MAX_TILE_COUNT)))
    if len(logs) > page_count:
        logs = logs.sample(page_count)
    parts, first_page = [], 0
    for shown, feedback in logged_dataset(logs, template.count_pages(_BATCH_TILE_COUNT)):
        probabilities, clicks = np.asarray(model(shown)), np.asarray(feedback.clicks, np.float32)
        is_sampled = (probabilities > 0) & (
            (clicks > 0) | (rng.random(clicks.shape) < sampling_rate)
        )
        pages, tiles = np.nonzero(is_sampled)
        tile_means = probabilities.sum(0) / np.maximum(np.count_nonzero(probabilities, 0), 1)
        parts.append(
            Impressions(
                np.asarray(stack_inputs(shown, logs.schema))[is_sampled],
                clicks[is_sampled],
                _compute_logits(probabilities[is_sampled]) - np.float32(np.log(sampling_rate)),
                _compute_logits(tile_means)[tiles],
                first_page + pages,
            )
        )
        first_page += len(clicks)
    return Impressions(*map(np.concatenate, zip(*parts, strict=True)))


class ConditionTable:
    """All conditions that the search considers, and bins on each of which they are constant.

    Args:
        inputs: `[rows, columns]`, from which the thresholds are taken.

    Attributes:
        edges: For each column, the lower edge of each bin. The last bin is for missing values.
        columns: The column of each of the `conditions`.
        truth_tables: For each condition, a mask over the bins of its column.
        membership: `[conditions, bins of all columns]`, the `truth_tables` as a sparse matrix.
    """

    def __init__(self, schema: Schema, inputs: np.ndarray) -> None:
        self.conditions: list[Condition] = []
        self.edges: list[np.ndarray] = []
        self.columns: list[int] = []
        self.truth_tables: list[np.ndarray] = []
        blocks = []
        for index, column in enumerate(list_input_columns(schema)):
            edges, conditions = _list_conditions(column, inputs[:, index])
            intervals = [Interval.from_condition(entry, column.feature) for entry in conditions]
            tables = [interval.evaluate(edges) for interval in intervals]
            self.conditions += conditions
            self.edges.append(edges)
            self.columns += [index] * len(conditions)
            self.truth_tables += tables
            blocks.append(sparse.csr_array(np.reshape(tables, [-1, len(edges)]), dtype=np.float32))
        self.membership = sparse.block_diag(blocks, "csr")

    @staticmethod
    def get_complement(index: int) -> int:
        """Returns the index of the condition with the opposite operator. They come in pairs."""
        return index ^ 1


class BinnedImpressions:
    """Evaluates the conditions of `table` on `impressions`.

    Attributes:
        covariates: `[covariates, rows]`: 1, `offsets` and `tile_logits`.
    """

    def __init__(self, impressions: Impressions, table: ConditionTable) -> None:
        self.clicks, self.offsets = impressions.clicks, impressions.offsets
        self.page_indices, self._table = impressions.page_indices, table
        # NaN sorts last, so it falls into the last bin.
        pairs = zip(table.edges, impressions.inputs.T, strict=True)
        self._bins = np.array([np.searchsorted(e, v, "right") - 1 for e, v in pairs], np.int32)
        bin_counts = np.array([len(edges) for edges in table.edges], np.int32)
        indices = (self._bins.T + np.cumsum(bin_counts, dtype=np.int32) - bin_counts).ravel()
        row_starts = np.arange(0, len(indices) + 1, len(bin_counts), dtype=np.int32)
        self._one_hot = sparse.csr_array(
            (np.ones(len(indices), np.float32), indices, row_starts),
            (len(self.clicks), bin_counts.sum()),
        )
        self.covariates = np.stack(
            [np.ones_like(self.offsets), self.offsets, impressions.tile_logits]
        )

    def evaluate(self, conditions: tuple[int, ...]) -> np.ndarray:
        """Returns a mask `[rows]` of where the conditions with these indices all hold."""
        holds = np.ones(len(self.clicks), bool)
        for index in conditions:
            holds &= self._table.truth_tables[index].take(self._bins[self._table.columns[index]])
        return holds

    def sum_by_condition(self, values: np.ndarray, given: tuple[int, ...]) -> np.ndarray:
        """Sums `values` `[rows, k]` where `given` and each condition hold: `[conditions, k]`."""
        one_hot = self._one_hot
        if given:
            rows = np.flatnonzero(self.evaluate(given))
            one_hot, values = one_hot[rows], values.take(rows, 0)
        return self._table.membership @ (one_hot.T @ values)


def _compute_logits(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)).astype(np.float32)


def _list_conditions(column: InputColumn, values: np.ndarray) -> tuple[np.ndarray, list[Condition]]:
    """Returns the lower edges of the bins of `column`, and the conditions on it."""
    feature, component = column
    labels, edges = feature.values, np.arange(1.0, len(feature.values) + 1)
    thresholds: list[float] = []
    if not feature.is_text:
        known = np.sort(values[np.isfinite(values)])
        labels = ("",) if 0 < len(known) < len(values) else ()
        # The maximum is included, so that a rare flag has a threshold.
        ranks = np.linspace(0, len(known) - 1, _QUANTILE_COUNT + 1).astype(int)
        edges = np.unique(known[ranks])[1:] if len(known) else known
        thresholds = edges.tolist()
    comparisons: list[tuple[Operator, float | str]] = []
    for threshold in thresholds:
        comparisons += [("<", threshold), (">=", threshold)]
    for label in labels:
        comparisons += [("==", label), ("!=", label)]
    conditions = [Condition(feature.name, *comparison, component) for comparison in comparisons]
    return np.array([-np.inf, *edges, np.nan], np.float32), conditions
