"""Finds the randomized impressions, which separate examination from attractiveness."""

from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tile_tf.data.pages import Logs

MAX_SUPPORT_RATIO = 1.5
"""Above this mean of `1 / (propensity * item count)`, the support exceeds the page's items."""
Z_THRESHOLD = 3.5
"""The z-score above which a test of randomization fails."""

# The minimum fraction of a page's items that have a positive propensity on a tile: averaged over
# the tiles, and on each tile.
_MIN_MEAN_SUPPORT = 0.8
_MIN_TILE_SUPPORT = 0.5
# A logging policy has a greedy mode if this fraction of its pages have their most likely layout.
_MIN_GREEDY_FRACTION = 0.25


class PropensityWeights(NamedTuple):
    """Propensities and inverse propensity weights, each `[pages, tiles]`.

    Attributes:
        propensities: The propensity of each impression, or NaN if it was not randomized.
        weights: Weights under which each item is uniformly distributed over the tiles. They are 1
            on uniformly shuffled pages and 0 where the propensity is NaN. Weights from logged
            propensities are scaled to sum to their effective sample size.
    """

    propensities: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_logs(cls, logs: Logs) -> "PropensityWeights":
        logged = logs.propensities
        if logged is None:
            logged = np.full(logs.layouts.shape, np.nan)
        is_movable, unpinned_count = _find_movable_items(logs, logged)
        ratios = np.where(is_movable, 1 / (logged.astype(float) * unpinned_count.clip(1)), np.nan)
        is_shuffled, has_propensity = is_movable & logs.shuffled[:, None], ~np.isnan(ratios)
        # Under constraints a shuffle is not uniform, and its propensities describe it. Much smaller
        # propensities are marginal over the whole logging policy, so they do not apply to a page
        # that is known to be shuffled.
        shuffled_ratios = ratios[is_shuffled & has_propensity]
        if shuffled_ratios.size and shuffled_ratios.mean() > MAX_SUPPORT_RATIO:
            has_propensity &= ~is_shuffled
        is_uniform = is_shuffled & ~has_propensity
        propensities = np.where(is_uniform, 1 / unpinned_count.clip(1), np.nan)
        weights = is_uniform.astype(float)
        for stratum in (is_shuffled & has_propensity, ~is_shuffled & has_propensity):
            stratum_ratios = np.where(stratum, ratios, 0)
            if stratum.any() and _has_sufficient_support(stratum_ratios, stratum):
                propensities[stratum] = logged[stratum]
                weights += stratum_ratios * stratum_ratios.sum() / np.square(stratum_ratios).sum()
        return cls(propensities, weights.round(5))

    def count_effective_clicks(self, clicks: np.ndarray) -> float:
        """Returns the effective sample size of the weighted `clicks` `[pages, tiles]`."""
        return compute_effective_sample_size(self.weights * clicks)


def compute_effective_sample_size(weights: np.ndarray) -> float:
    """Returns `sum(weights)**2 / sum(weights**2)`, or 0 if all weights are 0."""
    weights = weights.astype(float)
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0


def compute_rank_scores(logs: Logs) -> np.ndarray:
    """Returns the normal scores `[pages, items]` of the logged order, with 0 for padding.

    The item at `rank` in reading order has the score `Phi^-1(1 - (rank + 0.5) / page size)`.
    """
    sizes, size_indices = np.unique(logs.pages.sizes, return_inverse=True)
    scores = np.zeros((len(sizes), sizes.max()))
    for row, size in zip(scores, sizes, strict=True):
        row[:size] = [NormalDist().inv_cdf(1 - (rank + 0.5) / size) for rank in range(size)]
    return scores[size_indices]


def detect_order_bias(logs: Logs, weights: np.ndarray, predicted_scores: np.ndarray) -> bool:
    """Returns whether the logged order is predictable under `weights`, which invalidates them.

    This is a one-sided z-test, over pages, of the weighted covariance of scores and predictions.

    Args:
        weights: `[pages, tiles]`, from `PropensityWeights`.
        predicted_scores: `[pages, items]`, a prediction of `compute_rank_scores` from features.
    """
    if logs.is_truncated and weights.any():
        # Users leave after a weak row, so only the rows that every page has are an unbiased sample.
        common_depth = logs.last_row_indices[weights.any(1)].min()
        weights = weights * (logs.template.row_indices <= common_depth)
    item_weights = np.zeros(predicted_scores.shape)
    item_weights[logs.pages.item_mask] = weights[logs.filled]
    scores, is_randomized = compute_rank_scores(logs), item_weights > 0
    randomized_count = is_randomized.sum(1, keepdims=True).clip(1)
    scores -= (scores * is_randomized).sum(1, keepdims=True) / randomized_count
    covariances = (item_weights * scores * predicted_scores).sum(1)
    return bool(covariances.sum() > Z_THRESHOLD * np.linalg.norm(covariances))


def mark_exploration(logs: Logs) -> Logs:
    """Returns `logs` with `shuffled` and `is_exploratory` inferred from the propensities.

    A page with uniform propensities is shuffled. If enough of the other pages have their most
    likely layout, the remaining ones are exploratory. Otherwise the logging policy is stochastic,
    and no page is exploratory.
    """
    if (propensities := logs.propensities) is None:
        return logs
    is_movable, unpinned_count = _find_movable_items(logs, propensities)
    is_uniform = np.isclose(propensities * unpinned_count, 1, rtol=0.02)
    shuffled = logs.shuffled | (is_movable.any(1) & (is_uniform | ~is_movable).all(1))
    is_non_greedy = (propensities <= 0.5).any(1)
    has_greedy_mode = (~is_non_greedy & ~shuffled).sum() >= _MIN_GREEDY_FRACTION * (~shuffled).sum()
    return replace(logs, shuffled=shuffled, is_exploratory=is_non_greedy & has_greedy_mode)


def _find_movable_items(logs: Logs, propensities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns a mask `[pages, tiles]` of movable items, and the unpinned count `[pages, 1]`.

    A propensity of 1 marks a pinned item. A page's only unpinned item is not movable either. The
    count includes the truncated tiles, whose items took part in a shuffle but are not logged.
    """
    is_unpinned = logs.filled & (propensities != 1)
    unpinned_count = (is_unpinned | logs.truncated).sum(1, keepdims=True)
    return is_unpinned & (unpinned_count > 1), unpinned_count


def _has_sufficient_support(ratios: np.ndarray, mask: np.ndarray) -> bool:
    """Returns whether enough items have a positive propensity on each frequently filled tile.

    The mean of `ratios = 1 / (propensity * item count)` on a tile estimates the fraction of such
    items. A policy that only swaps neighbours has a small one, and weights cannot remove its bias.
    """
    impressions = mask.sum(0)
    is_supported = ratios.sum(0) >= _MIN_TILE_SUPPORT * impressions
    is_frequent = impressions >= 0.1 * impressions.max()
    return bool(ratios.sum() >= _MIN_MEAN_SUPPORT * mask.sum() and is_supported[is_frequent].all())
