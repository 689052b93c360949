"""Statistics of a click model's browsing behaviour on logged pages."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tile_tf.data.pages import Logs
from tile_tf.ops.placed_items import PlacedItems

_CONTENT_QUANTILES = (0.1, 0.9)
_NEGLIGIBLE_LOG_WEIGHT = -50.0
_MIN_REACH = 1e-30  # Below this, float32 ratios of reach probabilities are inaccurate.


class BehaviourStatistics(NamedTuple):
    """The probabilities that describe a `Browsing`. The defaults are a position-based model's.

    Attributes:
        scroll_curve: `[rows]`, the probability of reaching each row, or NaN without data.
        weak_row_continuation: The probability of scrolling past a row without a click, if its mean
            attractiveness is at the 10th percentile of the logged rows.
        strong_row_continuation: The same at the 90th percentile.
        exit_probability: That a scanner's click ends the visit. It is 0 on a page of one row.
        skip_probability: That a scanner skips a row.
        row_choice_probability: That a scanner clicks at most one tile of a row. It is 0 if each
            row has one tile.
    """

    scroll_curve: np.ndarray
    weak_row_continuation: float = 1.0
    strong_row_continuation: float = 1.0
    exit_probability: float = 0.0
    skip_probability: float = 0.0
    row_choice_probability: float = 0.0
    scanner_fraction: float = 1.0
    chooser_fraction: float = 0.0
    idle_fraction: float = 0.0


def compute_behaviour_statistics(placed: PlacedItems, logs: Logs) -> BehaviourStatistics:
    """Takes the model's terms for the layouts of `logs`, as one rollout."""
    has_row, reach = _sum_rows(logs.filled, logs) > 0, _compute_row_reach(placed, logs)
    if logs.is_truncated:
        # The content of unreached rows is unknown, and the model would scroll past them as empty.
        # So the curve is the product of each row's continuation, over the pages that reached it.
        continuation = _average(_compute_continuation(reach), has_row[:, :-1], axis=0)
        scroll_curve = np.cumprod(np.append(1.0, continuation))
    else:
        scroll_curve = _average(reach, has_row, axis=0)
    if (browsing := placed.browsing) is None:
        return BehaviourStatistics(scroll_curve)

    def compute_probability(logit: tf.Tensor) -> float:
        return float(tf.reduce_mean(tf.sigmoid(logit)))

    row_count = has_row.shape[1]
    row_weights = has_row if logs.is_truncated else has_row * reach
    weak, strong = _compute_continuation_by_content(placed, logs, row_weights)
    scanner, chooser, idle = np.reshape(tf.nn.softmax(browsing.kind_logits), (-1, 3)).mean(0)
    return BehaviourStatistics(
        scroll_curve,
        weak_row_continuation=weak,
        strong_row_continuation=strong,
        exit_probability=compute_probability(browsing.exit_logit) * (row_count > 1),
        skip_probability=compute_probability(browsing.skip_logit),
        row_choice_probability=compute_probability(browsing.row_choice_logit)
        * (row_count < len(logs.template)),
        scanner_fraction=float(scanner),
        chooser_fraction=float(chooser),
        idle_fraction=float(idle),
    )


def compute_observed_scroll_curve(logs: Logs) -> np.ndarray | None:
    """Returns `[rows]`, the fraction of visits that reached each row, or None without `viewed`.

    Unless the logs are truncated, a row counts only the pages that have it, and is NaN if none has.
    """
    if logs.viewed is None:
        return None
    rows = logs.template.row_indices
    is_reached = np.arange(rows[-1] + 1) <= (rows * logs.viewed).max(1, keepdims=True)
    return _average(is_reached, (_sum_rows(logs.filled, logs) > 0) | logs.is_truncated, axis=0)


def _compute_continuation_by_content(
    placed: PlacedItems, logs: Logs, row_weights: np.ndarray
) -> list[float]:
    """Returns the mean continuation if each row is rescaled to each of `_CONTENT_QUANTILES`."""
    counts = _sum_rows(logs.filled, logs)
    totals = _sum_rows(np.exp(placed.log_attractiveness[:, 0]) * logs.filled, logs)
    log_means = np.log(totals / counts.clip(1) + _MIN_REACH)
    results = []
    for target in np.quantile(log_means[counts > 0], _CONTENT_QUANTILES):
        shifts = (target - log_means)[:, None, logs.template.row_indices].astype(np.float32)
        unclicked = placed._replace(
            log_weights=tf.fill(placed.log_weights.shape, _NEGLIGIBLE_LOG_WEIGHT),
            log_attractiveness=tf.minimum(placed.log_attractiveness + shifts, 0.0),
        )
        reach = _compute_row_reach(unclicked, logs)
        weights = (row_weights * (reach > _MIN_REACH))[:, :-1]
        results.append(float(np.nan_to_num(_average(_compute_continuation(reach), weights), nan=1)))
    return results


def _compute_row_reach(placed: PlacedItems, logs: Logs) -> np.ndarray:
    first_tiles = np.unique(logs.template.row_indices, return_index=True)[1]
    return placed.compute_reach().numpy()[:, 0, first_tiles].astype(float)


def _compute_continuation(reach: np.ndarray) -> np.ndarray:
    return reach[:, 1:] / reach[:, :-1].clip(_MIN_REACH)


def _sum_rows(values: np.ndarray, logs: Logs) -> np.ndarray:
    rows = logs.template.row_indices
    return values @ np.eye(rows[-1] + 1)[rows]


def _average(values: np.ndarray, weights: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Returns the weighted mean, which is NaN where all `weights` are 0."""
    with np.errstate(invalid="ignore"):
        return (values * weights).sum(axis) / weights.sum(axis)
