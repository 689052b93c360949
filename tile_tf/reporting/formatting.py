"""Labels and number formats shared by the CLI and the report. Does not import TensorFlow."""

from collections.abc import Mapping
from typing import Any

import numpy as np

HASH_DIGIT_COUNT = 8
"""How much of an id's hash a report shows."""

METHOD_NAMES = {
    "row_by_row": "The model's scores, row by row",
    "sorted": "Its scores, sorted by examination",
    "network": "Tile Network",
}
BASELINE_NAMES = {
    "row_by_row": "filling row by row",
    "sorted": "sorting by examination",
    "greedy": "greedy selection",
}
BEHAVIOUR_DESCRIPTIONS = {
    "position": "Clicks are independent. Some tiles are looked at more.",
    "scroll": "Users may stop after any row, depending on its items.",
    "choice": "Users compare items, and click at most one a page.",
    "cascade": "As scroll, and a click may end the visit.",
    "carousel": "As cascade, with skipped rows and at most one click a row.",
    "mixed": "Some visits are as in carousel, and others as in choice.",
}
ESTIMATOR_NAMES = {
    "doubly_robust": "Doubly robust, with neighbours",
    "position_based": "Position-based reweighting",
    "ips": "Item-on-tile inverse propensity",
    "snips": "Self-normalised inverse propensity",
}


def format_percent(lift: float, decimal_count: int = 1) -> str:
    """Formats a fraction as a signed percentage: 0.05 gives `+5.0%`."""
    return f"{lift:+z.{decimal_count}%}"


def format_interval(estimate: float, low: float, high: float, decimal_count: int = 1) -> str:
    """Formats an estimate and its interval, as in `+5.0% (95% interval +1.0% to +9.0%)`."""
    percents = (format_percent(value, decimal_count) for value in (estimate, low, high))
    return "{} (95% interval {} to {})".format(*percents)


def select_decimal_count(low: float, high: float) -> int:
    """Returns the decimals for the percentages of an interval: two if it is narrow."""
    return 2 if high - low < 0.02 else 1


def format_amount(value: float) -> str:
    """Formats a number with four significant digits, or all before the point, and no exponent."""
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return np.format_float_positional(value, 4, fractional=False, trim="-")


def format_comparison(row: Mapping[str, Any]) -> list[str]:
    """Formats a metric of an A/B test: the two arms' means, the change and its interval."""
    means = [format_amount(row["control"]), format_amount(row["treatment"])]
    if row["estimate"] is None:
        return [*means, "", "too little data"]
    decimal_count = select_decimal_count(row["low"], row["high"])
    change, low, high = (
        format_percent(row[key], decimal_count) for key in ("estimate", "low", "high")
    )
    return [*means, change, f"{low} to {high}"]
