"""The logs of an A/B test, reduced to one row for each page."""

from dataclasses import dataclass

import pandas as pd

CLICKS = "clicks"
"""The name of the click count among the outcomes."""


@dataclass(frozen=True)
class ExperimentLogs:
    """Three frames with the same index, which has one entry for each page.

    Attributes:
        pages: `id`, `user` and `arm` as text, which is empty if missing. `time`, or NaN. The uint64
            hashes `content`, of all columns but the id and the arm, and `context`, which also
            leaves out the outcomes.
        outcomes: The total of each outcome. The first column is the primary one.
        features: The page features, as numbers or as category labels.
        user_column: The logs' name of the user column, or None.
        has_dates: Whether `time` is in Unix seconds.
        repeated_row_count: The rows that were dropped because they repeat a row of their page.
        copied_page_count: The pages that were dropped because they copy a page with another id.
    """

    pages: pd.DataFrame
    outcomes: pd.DataFrame
    features: pd.DataFrame
    user_column: str | None
    has_dates: bool
    repeated_row_count: int
    copied_page_count: int
