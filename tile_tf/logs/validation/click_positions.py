"""Detects clicks that were joined to the wrong tile."""

import numpy as np
import pandas as pd

from tile_tf.data.pages import Logs
from tile_tf.data.template import EMPTY, format_coordinates
from tile_tf.logs.validation.faults import MIN_LOG_EVIDENCE, Fault, is_significant_count

# A tile is unclicked if its click rate is at most this fraction of a reference tile's.
_MAX_UNCLICKED_RATIO = 0.05
_MAX_CONSTANT_RATIO = 0.005
# The rate ratio between consecutive tiles in the steepest legitimate cascade.
_NULL_RATE_RATIO = 0.1
_MAX_SAMPLED_TILE_COUNT = 200_000
_BIN_COUNT = 8


def check_click_positions(logs: Logs) -> Fault | None:
    """Tests for an offset in the click position, a constant one, and a tile without tracking."""
    impression_counts = (logs.filled if logs.viewed is None else logs.viewed).sum(0)
    tiles = np.flatnonzero(impression_counts)
    if len(tiles) < 2:
        return None
    counts = logs.clicks.sum(0, float)[tiles], impression_counts[tiles]
    offset_fault = _check_offset(logs, tiles, *counts)
    # With two rows, an offset of one row also moves all clicks to a single row.
    if offset_fault and offset_fault.blocking_role and np.count_nonzero(counts[0]) > 1:
        return offset_fault
    return _check_constant_position(logs, tiles, *counts) or offset_fault


def _check_constant_position(
    logs: Logs, tiles: np.ndarray, click_counts: np.ndarray, impression_counts: np.ndarray
) -> Fault | None:
    """Tests whether one tile, row or column has all clicks, without a decay towards the others."""
    rates, axes = click_counts / impression_counts, logs.template.axes
    coordinates = logs.template.coordinates[tiles]
    mode = coordinates[click_counts.argmax()]
    groups = {format_coordinates(axes, mode): (coordinates == mode).all(1)}
    for axis, index, values in zip(axes, mode, coordinates.T, strict=True):
        groups[format_coordinates([axis], [index])] = values == index
    for name, is_member in groups.items():
        if is_member.all():
            continue
        count = click_counts[~is_member].sum()
        reference = rates[is_member].min() * impression_counts[~is_member].max()
        if count <= _MAX_CONSTANT_RATIO * reference and is_significant_count(
            count, _NULL_RATE_RATIO * reference
        ):
            return Fault(
                f"{1 - count / click_counts.sum():.0%} of the clicks are on {name}. The click "
                "events seem to have a constant position, such as a default value, so other "
                "tiles would seem never to be examined. Join the clicks to the impressions on the "
                "page and the item id, and check that every tile sends click events.",
                "click",
            )
    return None


def _check_offset(
    logs: Logs, tiles: np.ndarray, click_counts: np.ndarray, impression_counts: np.ndarray
) -> Fault | None:
    """Tests the first and last tile and row for missing clicks, and then the items for a shift."""
    rates, rows = click_counts / impression_counts, logs.template.row_indices[tiles]
    width = int(np.sum(rows == rows[0]))
    unconfirmed = None
    for offset in dict.fromkeys([width, 1, width + 1, -width, -1]):
        if 2 * abs(offset) > len(tiles):
            continue
        order = np.arange(len(tiles))[:: np.sign(offset)]
        edge, inner = order[: abs(offset)], order[abs(offset) : 2 * abs(offset)]
        count, expected = click_counts[edge].sum(), impression_counts[edge] @ rates[inner]
        if count > _MAX_UNCLICKED_RATIO * expected or not is_significant_count(count, expected):
            continue
        unit = "tile" if abs(offset) == 1 else "row"
        evidence = (
            f"The {'first' if offset > 0 else 'last'} {unit} has {count:,.0f} clicks in "
            f"{impression_counts[edge].sum():,} impressions, where the adjacent {unit} suggests "
            f"{expected:,.0f}"
        )
        bases = (1, 0) if offset > 0 else (0, 1)
        cause = (
            f"Click positions seem to be off by one, as when clicks count from {bases[0]} and "
            f"impressions from {bases[1]}. Use one base for both, or join the clicks on the page "
            "and the item id."
        )
        aligned, shifted = _measure_item_effects(logs, tiles, offset)
        if shifted - aligned > MIN_LOG_EVIDENCE and shifted > 1.5 * aligned:
            direction = "previous" if offset > 0 else "next"
            return Fault(
                f"{evidence}, and clicks depend on the item of the {direction} {unit} more than "
                f"on their own. {cause}",
                "click",
            )
        if offset > 0 and unconfirmed is None:
            if aligned - shifted > MIN_LOG_EVIDENCE:
                cause = "Check that it sends click events."
            unconfirmed = Fault(
                f"{evidence}. {cause} If the {unit} cannot be clicked, leave it out of the logs, "
                "and block it in requests."
            )
    return unconfirmed


def _measure_item_effects(logs: Logs, tiles: np.ndarray, offset: int) -> tuple[float, float]:
    """Returns how well clicks follow their own item, and the item `offset` tiles earlier.

    Each is the largest log likelihood ratio of an item feature against the tiles' click rates,
    approximated by a chi-squared statistic and penalized by its degrees of freedom.
    """
    page_count = logs.template.count_pages(_MAX_SAMPLED_TILE_COUNT)
    logs = logs.select(np.arange(len(logs)) < page_count)
    targets = np.arange(max(offset, 0), len(tiles) + min(offset, 0))
    layouts = [logs.layouts[:, tiles[targets - shift]] for shift in (0, offset)]
    mask = (layouts[0] != EMPTY) & (layouts[1] != EMPTY)
    clicks = logs.clicks[:, tiles[targets]] * mask
    rates = np.broadcast_to(clicks.sum(0) / mask.sum(0).clip(1), mask.shape)[mask]
    residuals, variances = clicks[mask] - rates, rates * (1 - rates)
    effects = np.zeros(2)
    for feature in logs.schema.select("item", "number", "category", "id"):
        values = logs.pages.columns[feature.name]
        if not feature.is_text:
            knots = feature.quantiles[0].knots
            values = np.searchsorted(knots[:: len(knots) // _BIN_COUNT + 1], values)
        bins = pd.factorize(values)[0]
        for index, layout in enumerate(layouts):
            item_bins = bins[(logs.pages.starts[:, None] + layout)[mask]]
            bin_variances = np.bincount(item_bins, variances)
            weights = 1 / (bin_variances + 1)
            excess = weights @ (np.bincount(item_bins, residuals) ** 2 - bin_variances)
            standard_error = np.sqrt(2 * np.sum(weights * bin_variances))
            effects[index] = max(effects[index], excess / 2 - 2 * standard_error)
    return effects[0], effects[1]
