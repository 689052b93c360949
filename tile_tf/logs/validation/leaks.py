"""Detects target leakage: features that reveal the click or the tile of an impression."""

import math

import numpy as np
import pandas as pd

from tile_tf.data.pages import Leak
from tile_tf.data.schema import Feature
from tile_tf.data.template import Template, format_coordinates
from tile_tf.errors import format_argument
from tile_tf.logs.validation.aggregates import is_underdispersed
from tile_tf.logs.validation.faults import is_significant_count
from tile_tf.tables.column import Column

MIN_PAGE_COUNT = 20
"""The minimum sample size of the statistical checks."""

# The fraction of a leaking group's rows that may be unclicked, because tracking loses some clicks.
_MAX_UNCLICKED_FRACTION = 0.2
# The minimum fraction of all clicks in a leaking group.
_MIN_CLICK_FRACTION = 0.002
# The fraction of a constant predictor's errors that a leak removes. A ranking score removes fewer.
_MIN_ERROR_REDUCTION = 0.95
# Rows that did not enter the viewport have at most this fraction of the overall click rate, and on
# at least the second fraction of their pages they are whole rows at the end.
_MAX_UNVIEWED_CLICK_RATIO = 0.05
_MIN_TRAILING_PAGE_FRACTION = 0.9
# A value excludes the click if its rows have at most this fraction of their expected clicks. The
# second bound applies if the value also depends on the tile on shuffled pages.
_MAX_EXCLUDED_CLICK_RATIO = 0.02
_MAX_POST_EXPOSURE_CLICK_RATIO = 0.25
# The fraction of the click's variance that an aggregate must reveal to be an error.
_MIN_BLOCKING_VARIANCE_FRACTION = 0.01
_MAX_VALUES_PER_TILE = 8
_MAX_SAMPLED_ROW_COUNT = 20_000


class LeakFinder:
    """Tests feature columns for leakage. All array arguments have the shape `[rows]`."""

    def __init__(
        self,
        template: Template,
        page_indices: np.ndarray,
        item_indices: np.ndarray,
        tile_indices: np.ndarray,
        clicks: np.ndarray,
        is_shuffled: np.ndarray,
    ) -> None:
        self._template = template
        self._tile_indices, self._is_shuffled = tile_indices, is_shuffled
        self._clicked_rows = np.flatnonzero(clicks)
        self._page_count = page_indices.max() + 1
        self._row_by_page = np.empty(self._page_count, int)
        self._row_by_page[page_indices] = np.arange(len(page_indices))
        click_counts = np.bincount(page_indices[self._clicked_rows], minlength=self._page_count)
        self._page_has_click = click_counts > 0
        self._page_click_rates = click_counts / np.bincount(page_indices)
        item_counts = np.bincount(item_indices)
        self._item_fraction = np.count_nonzero(item_counts) / len(item_indices)
        # A sample of whole items, which keeps all rows that an item's aggregate was computed from.
        is_sampled_item = item_counts.cumsum() - item_counts < _MAX_SAMPLED_ROW_COUNT
        self._item_sample_rows = np.flatnonzero(is_sampled_item[item_indices])
        self._item_sample_items = item_indices[self._item_sample_rows]
        self._item_sample_clicks = clicks[self._item_sample_rows]
        page_stride = math.ceil(len(page_indices) / _MAX_SAMPLED_ROW_COUNT)
        self._sampled_rows = np.flatnonzero(page_indices % page_stride == 0)
        self._sampled_pages = page_indices[self._sampled_rows] // page_stride
        self._sampled_items = item_indices[self._sampled_rows]
        self._sampled_tiles = tile_indices[self._sampled_rows]

    def find_leak(self, feature: Feature, column: Column) -> Leak | None:
        """Returns the evidence that `feature`, with the values in `column`, leaks, or None."""
        if feature.scope == "page":
            evidence = self._detect_page_click_leak(feature, column)
        else:
            evidence = (
                self._detect_click_leak(feature, column)
                or self._detect_viewport_leak(feature, column)
                or self._detect_tile_leak(column)
            )
        if evidence:
            return Leak(feature.name, evidence)
        return self._find_aggregate_leak(feature, column) or self._find_funnel_leak(feature, column)

    def _find_aggregate_leak(self, feature: Feature, column: Column) -> Leak | None:
        """Tests whether a number is a click rate that includes the click of its own row."""
        if feature.kind != "number":
            return None
        values, size = column.numbers, len(column.counts)
        if feature.scope == "page":
            groups, rates = column.indices[self._row_by_page], self._page_click_rates
            counts, sums, square_sums = (
                np.bincount(groups, rates**power, size) for power in range(3)
            )
        else:
            counts = column.counts
            sums = square_sums = np.bincount(column.indices[self._clicked_rows], minlength=size)
        if not is_underdispersed(values, counts, sums, square_sums) and (
            feature.scope == "page" or not self._is_underdispersed_by_item(column)
        ):
            return None
        offset = sums.sum() ** 2 / counts.sum()
        fraction = (np.sum(sums**2 / counts.clip(1)) - offset) / (square_sums.sum() - offset)
        if _determines(self._sampled_items, column.indices[self._sampled_rows]):
            fraction = min(fraction, self._item_fraction)
        return Leak(
            feature.name,
            "leaks the click: it matches the click rate of its own rows more closely than any "
            "forecast can, so it seems to be an aggregate that includes them. Compute it only "
            "from events before the page was shown",
            bool(fraction >= _MIN_BLOCKING_VARIANCE_FRACTION),
        )

    def _is_underdispersed_by_item(self, column: Column) -> bool:
        """Groups by item and value, where rounding and smoothing are small against the noise."""
        size = len(column.counts)
        keys = self._item_sample_items * size + column.indices[self._item_sample_rows]
        groups, keys = pd.factorize(keys)
        sums = np.bincount(groups, self._item_sample_clicks)
        return is_underdispersed(column.numbers[keys % size], np.bincount(groups), sums, sums)

    def _find_funnel_leak(self, feature: Feature, column: Column) -> Leak | None:
        """Searches for a value that excludes the click, and is not known before the page is shown.

        A flag such as "sold out" also excludes the click. But it is a property of the item or
        marks a minority of the rows, and does not depend on the tile on shuffled pages.
        """
        if feature.scope == "page":
            return None
        click_counts = np.bincount(column.indices[self._clicked_rows], minlength=len(column.counts))
        expected_counts = column.counts * len(self._clicked_rows) / len(column.indices)
        deficits = expected_counts - click_counts / _MAX_POST_EXPOSURE_CLICK_RATIO
        index = deficits.argmax()
        if deficits[index] < MIN_PAGE_COUNT:
            return None
        is_marked, tiles = column.indices == index, self._tile_indices
        tile_counts = np.bincount(tiles)
        tile_rates = np.bincount(tiles[self._clicked_rows], minlength=len(tile_counts))
        tile_rates = tile_rates / tile_counts.clip(1)
        count, expected = click_counts[index], tile_rates[tiles[is_marked]].sum()
        if (
            count > _MAX_POST_EXPOSURE_CLICK_RATIO * expected
            or not is_significant_count(count, expected)
            or _determines(self._sampled_items, is_marked[self._sampled_rows].astype(int))
        ):
            return None
        is_other = np.isfinite(column.numbers) & (np.arange(len(click_counts)) != index)
        if feature.kind == "number" and is_other.sum() > 1:
            order = np.flatnonzero(is_other)[np.argsort(column.numbers[is_other])]
            rows, clicks = (np.append(0, a[order].cumsum()) for a in (column.counts, click_counts))
            lowest_tenth = np.interp(0.1 * rows[-1], rows, clicks)
            # The lowest value of a score has about the click rate of the next ones.
            expected = min(expected, column.counts[index] * lowest_tenth / (0.1 * rows[-1]))
        if count > _MAX_POST_EXPOSURE_CLICK_RATIO * expected or not (
            is_significant_count(count, expected)
        ):
            return None
        is_necessary = count <= _MAX_EXCLUDED_CLICK_RATIO * expected and is_marked.mean() > 0.5
        if not (is_necessary or self._follows_examination(~is_marked)):
            return None
        return Leak(
            feature.name,
            f"leaks the click: where it is {column.texts[index][:40]!r}, {count:,} of "
            f"{column.counts[index]:,} rows were clicked, against "
            f"{len(self._clicked_rows) / len(tiles):.1%} of all. It seems to be an earlier step of "
            "the same funnel, or a count that includes the row's own click",
        )

    def _follows_examination(self, is_marked: np.ndarray) -> bool:
        """Returns whether, on shuffled pages, `is_marked` is more frequent on the earlier tiles."""
        tiles, is_marked = self._tile_indices[self._is_shuffled], is_marked[self._is_shuffled]
        if not len(tiles) or (is_early := tiles < np.median(tiles)).sum() == 0:
            return False
        count, expected = is_marked[is_early].sum(), is_marked.mean() * is_early.sum()
        return bool(count > 1.1 * expected and is_significant_count(count, expected))

    def _detect_click_leak(self, feature: Feature, column: Column) -> str | None:
        """Searches for a group of values whose rows are nearly all clicked."""
        total_click_count = len(self._clicked_rows)
        click_rate = total_click_count / len(column.indices)
        groups = _ValueGroups(feature, column)
        row_counts = groups.sum_by_group(column.counts)
        click_counts = groups.count_by_group(column.indices[self._clicked_rows])
        purity = click_counts / (row_counts + 3)  # Smoothed, because small groups are often pure.
        # The second term is a Bonferroni bound: group count * click_rate**click_count <= 1e-4.
        min_click_count = max(
            _MIN_CLICK_FRACTION * total_click_count,
            np.log(len(row_counts) * 1e4) / -np.log(click_rate),
        )
        min_purity = 1 - _MAX_UNCLICKED_FRACTION * (1 - click_rate) ** 2
        is_leak = (purity >= min_purity) & (click_counts >= min_click_count)
        if is_leak.any():
            is_leak &= groups.find_sharp_boundaries(row_counts, click_counts, click_rate)
        if not is_leak.any():
            return None
        group = np.argmax(is_leak * click_counts * purity**8)
        return (
            f"leaks the click: where it is {groups.describe_group(group)}, "
            f"{click_counts[group]:,.0f} of {row_counts[group]:,.0f} rows were clicked, against "
            f"{click_rate:.1%} of all"
        )

    def _detect_page_click_leak(self, feature: Feature, column: Column) -> str | None:
        """Tests whether a page feature, such as a click count, reveals that a page has a click."""
        has_click = self._page_has_click
        minority_count = min(has_click.sum(), (~has_click).sum())
        if minority_count < MIN_PAGE_COUNT:
            return None
        groups, text_indices = _ValueGroups(feature, column), column.indices[self._row_by_page]
        page_counts = groups.count_by_group(text_indices)
        clicked_counts = groups.count_by_group(text_indices[has_click])
        # The errors of the prediction that exactly the group's pages have no click.
        error_counts = clicked_counts + (~has_click).sum() - (page_counts - clicked_counts)
        if error_counts.min() <= (1 - _MIN_ERROR_REDUCTION) * minority_count:
            description = groups.describe_group(error_counts.argmin())
            return f"leaks the click: the pages without one are those where it is {description}"
        is_significant = page_counts * -np.log(has_click.mean()) > 20
        is_always_clicked = ((clicked_counts == page_counts) & is_significant)[: groups.BASE_COUNT]
        if is_always_clicked.any():
            description = groups.describe_group(is_always_clicked.argmax())
            return f"leaks the click: every page where it is {description} has one"
        return None

    def _detect_viewport_leak(self, feature: Feature, column: Column) -> str | None:
        """Searches for a value that marks the trailing rows of pages, which have no clicks."""
        click_counts = np.bincount(column.indices[self._clicked_rows], minlength=len(column.counts))
        expected_counts = column.counts * len(self._clicked_rows) / len(column.indices)
        deficits = expected_counts - click_counts / _MAX_UNVIEWED_CLICK_RATIO
        text_index = deficits.argmax()
        if deficits[text_index] < MIN_PAGE_COUNT:
            return None
        is_marked = column.indices[self._sampled_rows] == text_index
        pages, rows = self._sampled_pages, self._template.row_indices[self._sampled_tiles]
        last_unmarked_rows = np.full(pages.max() + 1, -1)
        np.maximum.at(last_unmarked_rows, pages[~is_marked], rows[~is_marked])
        marked_page_count = len(np.unique(pages[is_marked]))
        mixed_page_count = len(np.unique(pages[is_marked & (rows <= last_unmarked_rows[pages])]))
        if (
            marked_page_count < MIN_PAGE_COUNT
            or mixed_page_count > (1 - _MIN_TRAILING_PAGE_FRACTION) * marked_page_count
            or _determines(self._sampled_items, is_marked.astype(int))  # Such as sold-out items.
        ):
            return None
        return (
            f"leaks the scroll depth: it is {column.texts[text_index][:40]!r} on the last rows of "
            f"pages, and {click_counts[text_index]:,} of those {column.counts[text_index]:,} rows "
            "were clicked. If it is 1 where the row entered the viewport, set "
            f"{format_argument('roles.viewed', feature.name)}"
        )

    def _detect_tile_leak(self, column: Column) -> str | None:
        """Tests whether the tile determines the value, or the value determines a coordinate."""
        if self._page_count < MIN_PAGE_COUNT:
            return None
        items, tiles, tile_count = self._sampled_items, self._sampled_tiles, len(self._template)
        text_indices = column.indices[self._sampled_rows]
        is_missing = column.is_missing[text_indices]
        coordinates = self._template.coordinates[tiles].T
        for signal, values in [
            ("where it is missing", is_missing.astype(int)),
            ("its value", np.where(is_missing, -1, text_indices)),
        ]:
            distinct, values = np.unique(values, return_inverse=True)
            if not 1 < len(distinct) <= _MAX_VALUES_PER_TILE * tile_count:
                continue
            # A page that is shown repeatedly with the same scores counts as one observation.
            keys = (items * len(distinct) + values) * tile_count + tiles
            unique_rows = np.unique(keys, return_index=True)[1]
            is_dependent = _determines(tiles, values) or any(
                _determines(values[unique_rows], target[unique_rows])
                for target in (tiles, *coordinates)
            )
            # If the logging policy never moves an item, every item feature depends on the tile.
            if is_dependent and not _determines(items, values):
                row = np.argmax(values == values.max())
                example = column.texts[text_indices[row]][:40]
                tile = format_coordinates(self._template.axes, coordinates[:, row])
                return f"leaks the tile by {signal}, as with {example!r} on {tile}"
        return None


class _ValueGroups:
    """Subsets of a column's distinct texts, which are tested for leakage.

    The `BASE_COUNT` base groups are: missing, not missing, and not the mode. For a number they are
    followed by all lower tails and all upper tails, and otherwise by each single value.
    """

    BASE_COUNT = 3

    def __init__(self, feature: Feature, column: Column) -> None:
        self._column = column
        self._is_numeric = feature.kind == "number"
        self._mode_index = column.counts.argmax()
        self._value_indices = np.flatnonzero(~column.is_missing)
        if self._is_numeric:
            order = np.argsort(column.numbers[self._value_indices])
            self._value_indices = self._value_indices[order]

    def sum_by_group(self, text_counts: np.ndarray) -> np.ndarray:
        """Returns the sums `[groups]` of `text_counts` `[texts]`."""
        counts = text_counts[self._value_indices]
        base_sums = [
            text_counts[self._column.is_missing].sum(),
            counts.sum(),
            text_counts.sum() - text_counts[self._mode_index],
        ]
        other_sums = [counts.cumsum(), counts[::-1].cumsum()] if self._is_numeric else [counts]
        return np.concatenate([base_sums, *other_sums])

    def count_by_group(self, text_indices: np.ndarray) -> np.ndarray:
        """Returns the number `[groups]` of `text_indices` that are in each group."""
        return self.sum_by_group(np.bincount(text_indices, minlength=len(self._column.counts)))

    def find_sharp_boundaries(
        self, row_counts: np.ndarray, click_counts: np.ndarray, click_rate: float
    ) -> np.ndarray:
        """Returns a mask `[groups]` that is false for tails whose adjacent rows are often clicked.

        Such a tail belongs to a predictive score, and is not a leak.
        """
        if not self._is_numeric or not len(self._value_indices):
            return np.ones(len(row_counts), bool)
        masks = [np.ones(self.BASE_COUNT, bool)]
        for tail_rows, tail_clicks in zip(
            np.split(row_counts[self.BASE_COUNT :], 2),
            np.split(click_counts[self.BASE_COUNT :], 2),
            strict=True,
        ):
            adjacent_clicks = np.interp(2 * tail_rows, tail_rows, tail_clicks) - tail_clicks
            masks.append(adjacent_clicks <= max(click_rate, 1 / 3) * tail_rows)
        return np.concatenate(masks)

    def describe_group(self, group: np.intp) -> str:
        """Returns a phrase that completes "where it is ..."."""
        texts = self._column.texts
        if group < self.BASE_COUNT:
            return ["missing", "not missing", f"not {texts[self._mode_index][:40]!r}"][group]
        is_upper_tail, rank = divmod(group - self.BASE_COUNT, len(self._value_indices))
        text = repr(texts[self._value_indices[~rank if is_upper_tail else rank]][:40])
        if not self._is_numeric:
            return text
        return f"{text} or {'more' if is_upper_tail else 'less'}"


def _determines(predictor: np.ndarray, target: np.ndarray) -> bool:
    """Returns whether `target` is nearly a function of `predictor`. Both are integers `[rows]`.

    Each predictor value predicts its most frequent target. One row for each value is the training
    example, and is not counted.
    """
    class_count = target.max() + 1
    pairs, counts = np.unique(predictor.astype(np.int64) * class_count + target, return_counts=True)
    starts = np.flatnonzero(np.diff(pairs // class_count, prepend=-1))
    mode_counts = np.maximum.reduceat(counts, starts)
    test_count = len(predictor) - len(mode_counts)
    error_count = test_count - (mode_counts - 1).sum()
    baseline_accuracy = np.bincount(target).max() / len(target)
    baseline_error_count = test_count * (1 - baseline_accuracy)
    return bool(
        baseline_error_count >= MIN_PAGE_COUNT / 2
        and error_count <= (1 - _MIN_ERROR_REDUCTION) * baseline_error_count
    )
