"""Infers why pages end early: users stopped scrolling, or the pages had few candidates.

A page's depth is the index of its last filled row. A page is short if its depth is below the
maximum depth, which is taken without outliers, because the template may exceed every page.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tile_tf.data.pages import Logs, ShortPageReading
from tile_tf.data.propensities import Z_THRESHOLD, mark_exploration
from tile_tf.data.schema import Feature
from tile_tf.logs.validation.leaks import MIN_PAGE_COUNT

_OUTLIER_FRACTION = 0.01
# Below the first fraction of short pages, the reading is "complete" without a test. Below the
# second, it is "complete" unless there is evidence of scrolling.
_MIN_SHORT_FRACTION = 0.05
_MIN_AMBIGUOUS_FRACTION = 0.1
# A tile that is filled on a smaller fraction of the pages that pass its row is a hole.
_MAX_HOLE_FILL_RATE = 0.05
# Below this fill rate of their passed rows, short pages are sparse layouts.
_MIN_FILL_RATE = 0.7
# The maximum estimated fraction of the short pages that a reading may misinterpret.
_MAX_MINORITY_FRACTION = 0.25
# The fraction of the variance of the page size that a feature explains if it determines the size.
_MIN_EXPLAINED_VARIANCE = 0.9
_MIN_REPEATED_VALUE_FRACTION = 0.1
# A depth is a fixed page size if the next depth has less than this fraction of its page count.
_MAX_NEXT_DEPTH_RATIO = 0.02
_MAX_FIXED_SIZE_COUNT = 3
_MIN_LAST_ROW_ODDS_RATIO = 1.5


def infer_reading(logs: Logs) -> ShortPageReading | None:
    """Returns the reading of the short pages, or None if there are none and none is requested."""
    last_tiles = logs.filled.shape[1] - logs.filled[:, ::-1].argmax(1)
    has_short_pages = last_tiles.min() < last_tiles.max()
    if logs.roles.short_pages:
        evidence = "`roles.short_pages` is set" if has_short_pages else ""
        return ShortPageReading(logs.roles.short_pages, evidence)
    return _DepthAnalysis(logs).infer_reading() if has_short_pages else None


def apply_reading(logs: Logs, reading: ShortPageReading | None) -> Logs:
    """Returns `logs` with `reading`, and with the attributes that depend on it."""
    is_truncated = reading is not None and reading.cause == "scroll"
    viewed = logs.viewed if logs.roles.viewed else logs.filled if is_truncated else None
    logs = replace(logs, viewed=viewed, is_truncated=is_truncated, short_page_reading=reading)
    return mark_exploration(logs)


class _Alignment(NamedTuple):
    """Whether short pages end after a full row, and the probability of that under each cause."""

    is_aligned: np.ndarray
    chance_rates: np.ndarray
    scroll_rates: np.ndarray

    def estimate_scrolled_fraction(self) -> float:
        """Returns the mixture weight of scrolling, or 0 if it is not significant."""
        excess = self.is_aligned.sum() - self.chance_rates.sum()
        standard_error = np.sqrt(np.sum(self.chance_rates * (1 - self.chance_rates)))
        if excess <= Z_THRESHOLD * standard_error:
            return 0.0
        return float(excess / max(excess, np.sum(self.scroll_rates - self.chance_rates)))


class _DepthAnalysis:
    """Tests the depths of pages for evidence of scrolling."""

    def __init__(self, logs: Logs) -> None:
        self._logs = logs
        self._depths = logs.last_row_indices
        self._max_depth = int(np.quantile(self._depths, 1 - _OUTLIER_FRACTION, method="lower"))
        self._is_short = self._depths < self._max_depth

    def infer_reading(self) -> ShortPageReading:
        short_count, short_fraction = self._is_short.sum(), self._is_short.mean()
        if short_count < MIN_PAGE_COUNT or short_fraction < _MIN_SHORT_FRACTION:
            return ShortPageReading("complete", "too few pages lack whole rows to show scrolling")
        reading = self._classify_short_pages()
        return ShortPageReading(
            reading.cause,
            f"{short_fraction:.0%} of the pages end early, {reading.evidence}",
            bool(reading.is_ambiguous and short_fraction >= _MIN_AMBIGUOUS_FRACTION),
        )

    def _classify_short_pages(self) -> ShortPageReading:
        if self._has_unviewed_last_rows():
            return ShortPageReading("complete", "and the logs include rows that were not viewed")
        if self._compute_fill_rate() < _MIN_FILL_RATE:
            return ShortPageReading("complete", "with gaps in their other rows")
        alignment = self._find_aligned_pages()
        is_aligned = alignment.is_aligned
        has_wide_rows = len(is_aligned) >= MIN_PAGE_COUNT
        scrolled_fraction = alignment.estimate_scrolled_fraction() if has_wide_rows else 1.0
        mid_row_evidence = f"{np.sum(~is_aligned) / max(len(is_aligned), 1):.0%} of them mid-row"
        if scrolled_fraction <= _MAX_MINORITY_FRACTION:
            return ShortPageReading("complete", mid_row_evidence)

        has_exit_clicks = self._has_last_row_click_excess()
        if feature := self._find_determining_feature():
            evidence = f"at a length that column {feature.name!r} determines"
            has_many_depths = len(np.unique(self._depths)) > _MAX_FIXED_SIZE_COUNT
            is_like_scrolling = has_exit_clicks or (has_wide_rows and has_many_depths)
            if feature.kind == "number" and is_like_scrolling:
                evidence += " (if it is the scroll depth, add it to `roles.ignore`)"
                return ShortPageReading("complete", evidence, is_ambiguous=True)
            return ShortPageReading("complete", evidence)
        if scrolled_fraction < 1 - _MAX_MINORITY_FRACTION:
            evidence = f"{mid_row_evidence}, which suggests both scrolling and few candidates"
        elif has_wide_rows and not self._has_fixed_sizes():
            return ShortPageReading("scroll", f"{is_aligned.mean():.0%} of them after a full row")
        elif has_exit_clicks:
            return ShortPageReading("scroll", "and their clicks concentrate on the last row")
        else:
            evidence = "and neither the features nor the clicks explain their length"
        return ShortPageReading("complete", evidence, is_ambiguous=True)

    def _sum_by_row(self, values: np.ndarray) -> np.ndarray:
        """Returns the sums `[pages, rows]` of `values` `[pages, tiles]`."""
        row_indices = self._logs.template.row_indices
        return values @ np.eye(row_indices.max() + 1, dtype=np.float32)[row_indices]

    def _has_unviewed_last_rows(self) -> bool:
        if not self._logs.roles.viewed or self._logs.viewed is None:
            return False
        viewed_counts = self._sum_by_row(self._logs.viewed)[
            np.arange(len(self._logs)), self._depths
        ]
        return bool(np.mean(viewed_counts == 0) >= _MIN_SHORT_FRACTION)

    def _compute_fill_rate(self) -> float:
        """Returns the fill rate of the tiles above the last row of short pages, without holes."""
        filled = self._logs.filled
        is_passed = self._logs.template.row_indices < self._depths[:, None]
        is_hole = (filled & is_passed).sum(0) < _MAX_HOLE_FILL_RATE * is_passed.sum(0)
        mask = is_passed & ~is_hole & self._is_short[:, None]
        return float(filled[mask].mean()) if mask.any() else 1.0

    def _find_aligned_pages(self) -> _Alignment:
        """Tests the last row of each short page, unless the row has only one item.

        A row's width is its median item count on the pages that pass it.
        """
        counts, depths = self._sum_by_row(self._logs.filled), self._depths
        passed_counts = [counts[depths > row, row] for row in range(self._max_depth)]
        widths = np.array([np.median(row_counts) for row_counts in passed_counts])
        full_rates = np.array([np.mean(c >= w) for c, w in zip(passed_counts, widths, strict=True)])
        pages = np.flatnonzero(self._is_short)
        pages = pages[widths[depths[pages]] > 1]
        rows = depths[pages]
        return _Alignment(counts[pages, rows] >= widths[rows], 1 / widths[rows], full_rates[rows])

    def _has_fixed_sizes(self) -> bool:
        """Returns whether most short pages end at isolated depths, as with two page sizes."""
        counts = np.bincount(self._depths)[: self._max_depth + 1]
        is_isolated = counts[1:] < _MAX_NEXT_DEPTH_RATIO * counts[:-1]
        return bool(is_isolated[self._depths[self._is_short]].mean() > 0.5)

    def _has_last_row_click_excess(self) -> bool:
        """Returns whether a page's last row has more clicks than that row has on deeper pages.

        This is a Mantel-Haenszel test with one stratum for each row. It compares the row's fraction
        of the clicks down to that row, so a page's overall click rate has no effect.
        """
        clicks = self._sum_by_row(self._logs.clicks)
        by_depth = pd.DataFrame(clicks).groupby(self._depths).sum()
        ending = by_depth.reindex(range(clicks.shape[1]), fill_value=0).to_numpy(float)
        deeper = ending.sum(0) - ending.cumsum(0)
        rows = slice(self._max_depth)
        last, above_last = np.diag(ending)[rows], np.tril(ending, -1).sum(1)[rows]
        passed, above_passed = np.diag(deeper)[rows], np.tril(deeper, -1).sum(1)[rows]
        totals = (last + above_last + passed + above_passed).clip(2)
        concordant, discordant = last * above_passed / totals, above_last * passed / totals
        margins = (last + above_last) * (passed + above_passed)
        margins *= (last + passed) * (above_last + above_passed)
        standard_error = np.sqrt(np.sum(margins / (totals**2 * (totals - 1))))
        return bool(
            concordant.sum() >= _MIN_LAST_ROW_ODDS_RATIO * discordant.sum()
            and concordant.sum() - discordant.sum() > Z_THRESHOLD * standard_error
        )

    def _find_determining_feature(self) -> Feature | None:
        """Returns a page feature, or the id of the first item, that determines the page size."""
        pages = self._logs.pages
        features = [f for f in pages.schema.features if f.scope == "page"]
        features += [f for f in pages.schema.features if f.name == pages.schema.item]
        for feature in features:
            values = pages.columns[feature.name]
            values = values if feature.scope == "page" else values[pages.starts]
            groups = pd.factorize(values, use_na_sentinel=False)[0]
            means = np.bincount(groups, pages.sizes) / np.bincount(groups)
            degrees_of_freedom = len(pages) - len(means)
            if degrees_of_freedom < max(MIN_PAGE_COUNT, _MIN_REPEATED_VALUE_FRACTION * len(pages)):
                continue
            residual_variance = np.square(pages.sizes - means[groups]).sum() / degrees_of_freedom
            if residual_variance < (1 - _MIN_EXPLAINED_VARIANCE) * pages.sizes.var():
                return feature
        return None
