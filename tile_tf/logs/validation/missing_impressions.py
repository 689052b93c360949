"""Detects impressions whose presence in the logs depends on the clicks."""

import numpy as np

from tile_tf.data.pages import Logs
from tile_tf.logs.validation.faults import Fault, find_last_indices, is_significant_count
from tile_tf.logs.validation.leaks import MIN_PAGE_COUNT

# The minimum ratio between an observed and an expected count, in either direction.
_MIN_COUNT_RATIO = 5
# The fractions of all clicks on orphan pages that give a warning and an error.
_MIN_ORPHAN_FRACTION = 0.01
_MIN_BLOCKING_ORPHAN_FRACTION = 0.05
_MIN_TRUNCATED_FRACTION = 0.1  # Of the pages with a click.
_MAX_UNCLICKED_FRACTION = 0.01
_MIN_MULTIPLE_CLICK_FRACTION = 0.05
_MIN_TAIL_HAZARD = 0.8
_JOIN_REMEDY = "Log every item that was shown, and left-join the clicks to those impressions."


def check_missing_impressions(logs: Logs) -> Fault | None:
    """Returns the first of: orphan clicks, truncation at the last click, a mid-row end at it."""
    filled, clicks = logs.filled, logs.clicks > 0
    if (filled == filled[0]).all():
        return None
    row_starts = np.flatnonzero(np.diff(logs.template.row_indices, prepend=-1))
    filled_rows, clicked_rows = (np.logical_or.reduceat(m, row_starts, 1) for m in (filled, clicks))
    return (
        _check_orphan_clicks(filled, clicks)
        or _check_truncation(filled, clicks, "their last click")
        or _check_truncation(filled_rows, clicked_rows, "the row of their last click")
        or _check_mid_row_ends(logs, filled, clicks)
    )


def check_unclicked_pages(logs: Logs) -> Fault | None:
    """Tests whether all or nearly all pages without a click were dropped."""
    click_counts = logs.clicks.sum(1)
    unclicked_count = np.sum(click_counts == 0)
    if len(logs) < MIN_PAGE_COUNT or unclicked_count > _MAX_UNCLICKED_FRACTION * len(logs):
        return None
    if unclicked_count == 0:
        evidence = "Every page has a click"
    elif np.mean(click_counts > 1) >= _MIN_MULTIPLE_CLICK_FRACTION and _has_forced_clicks(logs):
        evidence = (
            f"Every page has a click, except {unclicked_count:,} of {len(logs):,}, which the "
            "click rates do not explain"
        )
    else:
        return None
    return Fault(
        f"{evidence}. If pages without one were left out, as by an inner join, the click rates and "
        "the lift do not describe all traffic. Export the pages without a click too."
    )


def _has_forced_clicks(logs: Logs) -> bool:
    """Returns whether pages without an earlier click nearly always have one in their last quarter.

    In a cascade, that hazard is at most the probability of a click in the first quarter.
    """
    clicks = logs.clicks[:, logs.clicks.any(0)] > 0
    quarter = -(-clicks.shape[1] // 4)
    has_earlier, has_tail = clicks[:, :-quarter].sum(1) > 0, clicks[:, -quarter:].sum(1) > 0
    if has_earlier.all() or not has_earlier.any():
        return False
    null_hazard = max(clicks[:, :quarter].any(1).mean(), has_tail[has_earlier].mean())
    count, expected = np.sum(~has_tail[~has_earlier]), (1 - null_hazard) * np.sum(~has_earlier)
    return bool(
        has_tail[~has_earlier].mean() >= _MIN_TAIL_HAZARD
        and count <= expected / 2
        and is_significant_count(count, expected)
    )


def _check_orphan_clicks(filled: np.ndarray, clicks: np.ndarray) -> Fault | None:
    """Tests for an excess of pages that skip tiles and have only clicked rows."""
    is_all_clicked = (filled == clicks).all(1)
    if is_all_clicked.all():
        return None
    impression_counts = filled[~is_all_clicked].sum(0)
    is_usual = impression_counts > impression_counts.max() / 2
    is_passed = np.arange(filled.shape[1]) < find_last_indices(filled)[:, None]
    has_gap = (is_passed & is_usual & ~filled).any(1)
    rates = (clicks.sum(0) + 1) / (filled.sum(0) + 2)
    expected = np.exp(filled[has_gap] @ np.log(rates)).sum()
    count = np.sum(has_gap & is_all_clicked)
    fraction = clicks[has_gap & is_all_clicked].sum() / clicks.sum()
    # Orphan clicks inflate `rates`, so gaps that occur only on such pages are evidence too.
    is_excess = count >= _MIN_COUNT_RATIO * expected or count >= 0.9 * has_gap.sum() > expected
    if fraction < _MIN_ORPHAN_FRACTION or not (is_excess and is_significant_count(count, expected)):
        return None
    return Fault(
        f"{count:,} pages skip tiles and have only clicked rows, with {fraction:.0%} of all "
        "clicks. These are orphan clicks, whose impression events were lost, and they inflate the "
        f"click rates. {_JOIN_REMEDY} Drop the pages whose impressions are missing.",
        "click" if fraction >= _MIN_BLOCKING_ORPHAN_FRACTION else None,
    )


def _check_truncation(filled: np.ndarray, clicks: np.ndarray, boundary: str) -> Fault | None:
    """Tests whether pages continue after a click only if another click follows.

    A user who leaves after a click also ends the page there. But of the users who continue, some
    do not click again. `filled` and `clicks` are `[pages, tiles]` or `[pages, rows]`.
    """
    ends, last_clicks = find_last_indices(filled), find_last_indices(clicks)
    has_click, indices = last_clicks >= 0, np.arange(filled.shape[1])
    truncated_count = np.sum((last_clicks == ends) & (ends < ends.max()))
    is_inner = filled & (indices < ends[:, None])
    if truncated_count < max(MIN_PAGE_COUNT, _MIN_TRUNCATED_FRACTION * has_click.sum()):
        return None
    follows_click = is_inner & (clicks.cumsum(1) > clicks)
    click_rate = max(clicks[mask].sum() / max(mask.sum(), 1) for mask in (is_inner, follows_click))
    unclicked_tail_probabilities = (1 - click_rate) ** (ends.max() - indices).clip(0)
    expected = (clicks & is_inner).sum(0) @ unclicked_tail_probabilities
    count = int(np.sum(has_click & (last_clicks < ends)))
    if count * _MIN_COUNT_RATIO > expected or not is_significant_count(count, expected):
        return None
    return Fault(
        f"{1 - count / has_click.sum():.0%} of the pages with a click end at {boundary}, although "
        "users often continue after a click. The impressions seem to be truncated at the last "
        f"click, which inflates the examination of the later tiles. {_JOIN_REMEDY}",
        "click",
    )


def _check_mid_row_ends(logs: Logs, filled: np.ndarray, clicks: np.ndarray) -> Fault | None:
    """Tests whether pages that end within a row end on a click, which a viewport cannot cause."""
    ends, row_indices = find_last_indices(filled), logs.template.row_indices
    is_mid_row = np.append(np.diff(row_indices) == 0, False)[ends] & (ends < ends.max())
    is_mid_row &= logs.pages.sizes > 1
    count = clicks[is_mid_row, ends[is_mid_row]].sum()
    expected = clicks[is_mid_row, filled[is_mid_row].argmax(1)].sum() + 1
    if (
        count < max(0.9 * is_mid_row.sum(), _MIN_TRUNCATED_FRACTION * clicks.any(1).sum())
        or count < expected
        or not is_significant_count(count, expected)
    ):
        return None
    return Fault(
        f"{count:,} pages end within a row, on a clicked tile. Their impressions seem to be "
        "truncated at the last click, which inflates the examination of the later tiles. "
        f"{_JOIN_REMEDY}"
    )
