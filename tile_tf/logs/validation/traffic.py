"""Detects bots, and traffic whose clicks were not tracked."""

import numpy as np
import pandas as pd

from tile_tf.data.pages import Logs
from tile_tf.data.schema import Feature
from tile_tf.logs.validation.faults import MIN_LOG_EVIDENCE, Fault, is_significant_count
from tile_tf.logs.validation.leaks import MIN_PAGE_COUNT

_MIN_TRAFFIC_FRACTION = 0.02  # Of the pages or of the clicks.
_MIN_BLOCKING_CLICK_FRACTION = 0.1
_MIN_PAGE_SIZE = 4
# Pages whose clicked fraction is above the second bound are a separate mode if they outnumber the
# pages between both bounds. That band includes at least one click count.
_CLICKED_FRACTION_BANDS = ((0.75, 0.9), (0.35, 0.5))
# Clicks ignore the position if at most this fraction of them is in the first half of their pages.
_MAX_FLAT_HEAD_FRACTION = 0.55
_MAX_UNTRACKED_CLICK_RATIO = 0.01
_MIN_BOT_CLICK_RATIO = 3
_MIN_BOT_VOLUME_RATIO = 10  # Relative to the median page count of an identifier's values.
_MIN_SAME_TILE_FRACTION = 0.95


def check_saturated_pages(logs: Logs) -> Fault | None:
    """Tests for a separate mode of pages on which most tiles are clicked, in any position."""
    click_counts, sizes = logs.clicks.sum(1), logs.pages.sizes
    fractions = np.where(sizes >= _MIN_PAGE_SIZE, click_counts / sizes, np.nan)
    for low, high in _CLICKED_FRACTION_BANDS:
        is_saturated = fractions >= high
        is_below_band = click_counts < np.minimum(low * sizes, np.ceil(high * sizes) - 1)
        is_below_band &= sizes >= _MIN_PAGE_SIZE
        count, band_count = is_saturated.sum(), np.sum((fractions < high) & ~is_below_band)
        click_fraction = click_counts[is_saturated].sum() / click_counts.sum().clip(1)
        if (
            click_fraction >= _MIN_TRAFFIC_FRACTION
            and count > 2 * band_count
            and is_significant_count(count, band_count + 1)
            and is_below_band.sum() > count / 4
            and np.nanmean(fractions[~is_saturated]) < high / _MIN_BOT_CLICK_RATIO
            and _compute_head_fraction(logs, is_saturated) <= _MAX_FLAT_HEAD_FRACTION
        ):
            is_blocking = high > 0.5 and click_fraction >= _MIN_BLOCKING_CLICK_FRACTION
            return Fault(
                f"On {count:,} pages at least {high:.0%} of the tiles are clicked, unlike on the "
                f"rest. They have {click_fraction:.0%} of all clicks, which flattens the "
                "examination probabilities. They seem to come from bots, or from a join of the "
                "clicks on the page alone. Remove the bots' pages, or join on the page and the "
                "item id.",
                "click" if is_blocking else None,
            )
    return None


def check_traffic_segments(logs: Logs) -> Fault | None:
    """Tests the values of each page category and id for missing clicks and for automated ones."""
    click_counts = logs.clicks.sum(1)
    for feature in logs.schema.select("page", "category", "id"):
        if feature in [logs.schema.find(name) for name in logs.roles.vouch]:
            continue
        groups, labels = pd.factorize(logs.pages.columns[feature.name])
        fault = _check_unclicked_segments(feature, groups, labels, click_counts)
        if fault is None and feature.is_identifier:
            fault = _check_automated_clicks(logs, feature, groups, click_counts)
        if fault:
            return fault
    return None


def check_tracking_outage(logs: Logs) -> Fault | None:
    """Tests the longest run of pages without a click, in the order of `roles.time`."""
    if logs.times is None:
        return None
    clicked = np.flatnonzero(logs.clicks.sum(1)[np.argsort(logs.times, kind="stable")])
    run_lengths = np.diff(clicked, prepend=-1, append=len(logs)) - 1
    length = run_lengths.max()
    # The null hypothesis allows periods with a quarter of the usual click rate.
    expected = length * len(clicked) / max(len(logs) - length, 1) / 4
    if length < _MIN_TRAFFIC_FRACTION * len(logs) or expected < MIN_LOG_EVIDENCE:
        return None
    period = "the latest" if run_lengths.argmax() == len(clicked) else "a run of"
    return Fault(
        f"In the order of {logs.roles.time!r}, {period} {length:,} pages have no click. Click "
        "events seem to be missing for that period, as after a tracking outage, a late export or "
        "a crawl. Export the clicks of the whole period, or remove those pages."
    )


def _check_unclicked_segments(
    feature: Feature, groups: np.ndarray, labels: np.ndarray, click_counts: np.ndarray
) -> Fault | None:
    page_counts, clicked_counts = np.bincount(groups), np.bincount(groups, click_counts > 0)
    other_rates = (clicked_counts.sum() - clicked_counts) / (len(groups) - page_counts).clip(1)
    expected = page_counts * other_rates
    # The null hypothesis allows segments with a quarter of the usual click rate.
    is_unclicked = is_significant_count(clicked_counts, expected / 4)
    is_unclicked &= clicked_counts <= _MAX_UNTRACKED_CLICK_RATIO * expected
    page_count = page_counts[is_unclicked].sum()
    if page_count < _MIN_TRAFFIC_FRACTION * len(groups):
        return None
    subject = f"has one of {is_unclicked.sum():,} values"
    if not feature.is_identifier:
        subject = "is " + " or ".join(repr(label[:40]) for label in labels[is_unclicked][:5])
    return Fault(
        f"The {page_count:,} pages where column {feature.name!r} {subject} have "
        f"{click_counts[is_unclicked[groups]].sum():,.0f} clicks, where the others suggest over "
        f"{expected[is_unclicked].sum():,.0f}. They seem to come from bots, or their click events "
        "were lost in a join. Remove those pages, or repair their tracking."
    )


def _check_automated_clicks(
    logs: Logs, feature: Feature, groups: np.ndarray, click_counts: np.ndarray
) -> Fault | None:
    """Searches for frequent ids that always click one tile, or click often and on any tile."""
    page_counts, totals = np.bincount(groups), np.bincount(groups, click_counts)
    min_page_count = max(MIN_PAGE_COUNT, _MIN_BOT_VOLUME_RATIO * np.median(page_counts))
    is_frequent = page_counts >= min_page_count
    if not is_frequent.any():
        return None
    is_usual = ~is_frequent[groups]
    expected = page_counts * click_counts[is_usual].mean()
    pages, tiles = np.nonzero(logs.clicks)
    tile_fractions = np.bincount(tiles[is_usual[pages]], minlength=len(logs.template)) + 1.0
    tile_fractions /= tile_fractions.sum()
    has_position_bias = _compute_head_fraction(logs, is_usual) > _MAX_FLAT_HEAD_FRACTION
    items, is_bot = logs.pages.columns[logs.schema.item], np.zeros(len(totals), bool)
    for group in np.flatnonzero(is_frequent & (totals >= MIN_PAGE_COUNT)):
        is_member = groups[pages] == group
        tile = np.bincount(tiles[is_member]).argmax()
        clicked = pages[is_member & (tiles == tile)]
        if len(clicked) >= _MIN_SAME_TILE_FRACTION * totals[group]:
            # Clicks on one item, as for a navigational query, count once.
            item_count = len(set(items[logs.pages.starts[clicked] + logs.layouts[clicked, tile]]))
            is_bot[group] = -item_count * np.log(2 * tile_fractions[tile]) > MIN_LOG_EVIDENCE
        elif has_position_bias and totals[group] >= _MIN_BOT_CLICK_RATIO * expected[group]:
            is_bot[group] = is_significant_count(totals[group], expected[group]) and (
                _compute_head_fraction(logs, groups == group) <= _MAX_FLAT_HEAD_FRACTION
            )
    click_fraction = totals[is_bot].sum() / totals.sum().clip(1)
    if click_fraction < _MIN_TRAFFIC_FRACTION:
        return None
    return Fault(
        f"{is_bot.sum():,} values of column {feature.name!r} look like bots: they have "
        f"{page_counts[is_bot].sum():,} pages and {click_fraction:.0%} of all clicks, and either "
        "always click the same tile, or click very often and in any position. This distorts the "
        "examination probabilities. Remove the pages of the most active values."
    )


def _compute_head_fraction(logs: Logs, mask: np.ndarray) -> float:
    """Returns the fraction of the clicks of the pages in `mask` that are in their first half."""
    ranks, clicks = logs.filled[mask].cumsum(1), logs.clicks[mask]
    weights = (logs.pages.sizes[mask, None] / 2 - ranks + 1).clip(0, 1)
    return float((clicks * weights).sum() / max(clicks.sum(), 1))
