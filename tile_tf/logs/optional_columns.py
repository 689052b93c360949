"""Reads the optional columns of logs: the click value, propensity, time and viewed flag."""

import numpy as np

from tile_tf.data.schema import MISSING_DATE
from tile_tf.errors import InputError
from tile_tf.logs.page_index import PageIndex
from tile_tf.tables.table import Table

_MAX_CLICK_VALUE = 1e15
# The minimum ratio of the rates of positive values, on unclicked to clicked rows, in a column that
# is known before the click. It exceeds 0 because tracking loses some clicks that led to a purchase.
_MIN_UNCLICKED_VALUE_RATIO = 0.25
# Tracking loses some viewport events, so this fraction of the clicks may be on unviewed rows.
_MAX_UNVIEWED_CLICK_FRACTION = 0.1
_MAX_VIEWED_CLICK_RATE = 0.9
_MIN_CONTRADICTION_COUNT = 10


def is_known_before_click(
    table: Table, column: str, clicks: np.ndarray, page_index: PageIndex
) -> bool:
    """Returns whether unclicked rows and pages have positive values too.

    This is true for a price, and false for the amount of a purchase.
    """
    has_value = table.parse_numbers(column) > 0
    page_has_click = np.bincount(page_index.page_indices, clicks)[page_index.page_indices] > 0
    return all(
        has_value[unclicked].sum()
        >= _MIN_UNCLICKED_VALUE_RATIO * has_value[clicks].mean() * unclicked.sum()
        for unclicked in (~clicks, ~page_has_click)
    )


def read_click_values(
    table: Table, column: str, clicks: np.ndarray, is_feature: bool
) -> np.ndarray:
    """Returns the click values `[rows]`.

    A missing value becomes the mean over clicked rows if `is_feature`, as for a price. Otherwise
    it means that nothing was bought, and becomes 0.
    """
    values = table.parse_numbers(column)
    table.reject_rows(
        column,
        (values < 0) | (values > _MAX_CLICK_VALUE),
        f"is not a click value, which must be from 0 to {_MAX_CLICK_VALUE:g}. Write a refund as 0.",
    )
    observed = values[clicks & ~np.isnan(values)]
    return np.nan_to_num(values, nan=observed.mean() if is_feature and len(observed) else 0)


def read_propensities(table: Table, column: str) -> np.ndarray:
    """Returns the propensities `[rows]`, in (0, 1], with NaN for missing values."""
    propensities = table.parse_numbers(column)
    table.reject_rows(
        column,
        (propensities <= 0) | (propensities > 1 + 1e-6),
        "is not the probability of this item on this tile, which is above 0 and at most 1. Leave "
        "it empty where it is unknown, or add the column to `roles.ignore` if it means something "
        "else.",
    )
    return propensities.clip(1e-30, 1)


def read_times(table: Table, column: str, page_index: PageIndex) -> np.ndarray:
    """Returns the earliest time `[pages]` among each page's rows. Only the order is meaningful."""
    if not np.isnan(table[column].numbers[~table[column].is_missing]).any():
        times = table.parse_numbers(column)
    else:
        seconds = table.parse_timestamps(column)
        times = np.where(seconds == MISSING_DATE, np.nan, seconds)
    earliest = np.full(len(page_index.ids), np.nan)
    np.fmin.at(earliest, page_index.page_indices, times)
    is_missing = np.isnan(earliest)[page_index.page_indices]
    table.reject_rows(column, is_missing, "is not a time. Every page needs one.")
    return earliest


def read_viewed(table: Table, column: str, clicks: np.ndarray, validate: bool) -> np.ndarray:
    """Returns whether each row `[rows]` entered the viewport, which every clicked row did.

    In a column without a 0, such as a left join with viewport events gives, a missing value is 0.

    Args:
        validate: Whether to raise `InputError` if `clicks` contradict the column.
    """
    values, is_missing = table[column].numbers, table[column].is_missing
    problem = "is neither 0 nor 1. Write 1 or true where the row entered the viewport."
    table.reject_texts(column, ~np.isin(values, (0, 1)) & ~is_missing, problem)
    if (values == 0).any():
        problem = "is missing, but other rows have 0. Write 0 or 1, or remove the untracked pages."
        table.reject_texts(column, is_missing, problem)
    viewed = (values == 1).take(table[column].indices)
    if validate:
        _check_viewed_against_clicks(table, column, viewed, clicks)
    return viewed | clicks


def _check_viewed_against_clicks(
    table: Table, column: str, viewed: np.ndarray, clicks: np.ndarray
) -> None:
    unviewed_clicks, viewed_clicks = (clicks & ~viewed).sum(), (clicks & viewed).sum()
    if unviewed_clicks > max(_MIN_CONTRADICTION_COUNT, _MAX_UNVIEWED_CLICK_FRACTION * clicks.sum()):
        finding = f"{unviewed_clicks / clicks.sum():.0%} of the clicked rows as not viewed"
    elif viewed_clicks > max(_MIN_CONTRADICTION_COUNT, _MAX_VIEWED_CLICK_RATE * viewed.sum()):
        finding = f"rows as viewed of which {viewed_clicks / viewed.sum():.0%} were clicked"
    else:
        return
    raise InputError(
        f"{table.label}: column {column!r} marks {finding}. `roles.viewed` must name a column that "
        "is 1 on every row that entered the viewport."
    )
