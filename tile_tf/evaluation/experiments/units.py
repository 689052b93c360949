"""Groups the pages of an A/B test into its independent units."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from tile_tf.data.experiment import CLICKS, ExperimentLogs

Unit = Literal["user", "page"]

SEVERAL_ARMS = -1
"""The arm index of a user who has pages in more than one arm."""
_PAGE_ASSIGNMENT_Z = 4


@dataclass(frozen=True)
class Units:
    """The units of an experiment.

    Attributes:
        kind: What one unit is.
        is_assigned_by_page: Whether the logs have users, but each page got its own arm.
        page_mask: bool `[pages]`, true for the pages with an arm and a unit.
        unit_indices: `[masked pages]`, the unit of each page.
        arm_indices: `[units]`, the arm of each unit, or `SEVERAL_ARMS`.
        pre_period: For each unit, its user's total of each outcome before the test, or None.
        pre_period_page_counts: `[units]`, that user's page count.
    """

    kind: Unit
    is_assigned_by_page: bool
    page_mask: np.ndarray
    unit_indices: np.ndarray
    arm_indices: np.ndarray
    pre_period: pd.DataFrame | None
    pre_period_page_counts: np.ndarray

    @classmethod
    def from_logs(
        cls, logs: ExperimentLogs, arms: list[str], pre_period: ExperimentLogs | None
    ) -> "Units":
        page_arms = pd.Index(arms).get_indexer(logs.pages.arm)
        page_mask, is_assigned_by_page = page_arms >= 0, False
        is_identified = page_mask & (logs.pages.user != "").to_numpy()
        has_users = logs.pages.user[is_identified].nunique() > 1  # One id is a placeholder.
        if has_users:
            unit_indices, users = pd.factorize(logs.pages.user[is_identified])
            groups = pd.Series(page_arms[is_identified]).groupby(unit_indices)
            arm_indices = np.where(groups.min() == groups.max(), groups.min(), SEVERAL_ARMS)
            is_assigned_by_page = _detect_page_assignment(
                page_arms[is_identified], np.bincount(unit_indices), arm_indices == SEVERAL_ARMS
            )
        kind: Unit = "user" if has_users and not is_assigned_by_page else "page"
        if kind == "user":
            page_mask = is_identified
        else:
            arm_indices, users = page_arms[page_mask], logs.pages.user[page_mask]
            unit_indices = np.arange(len(arm_indices))
        totals, page_counts = None, np.zeros(len(users))
        if pre_period is not None:
            groups = pre_period.outcomes.groupby(pre_period.pages.user.replace("", None))
            totals = groups.sum().reindex(users, fill_value=0)
            page_counts = groups.size().reindex(users, fill_value=0).to_numpy()
        return cls(
            kind, is_assigned_by_page, page_mask, unit_indices, arm_indices, totals, page_counts
        )

    def sum_pages(self, values: np.ndarray) -> np.ndarray:
        """Returns the total `[units]` of `values` `[pages]`."""
        return np.bincount(self.unit_indices, values[self.page_mask], len(self.arm_indices))

    def get_covariates(self, outcome: str | None) -> np.ndarray | None:
        """Returns the CUPED covariates `[units, covariates]` for `outcome`, or None."""
        if self.pre_period is None or not self.pre_period_page_counts.any():
            return None
        totals = self.pre_period.loc[:, self.pre_period.columns.isin([CLICKS, outcome])]
        page_counts = self.pre_period_page_counts
        return np.column_stack([totals, page_counts, page_counts > 0]).astype(float)


def _detect_page_assignment(
    page_arms: np.ndarray, page_counts: np.ndarray, is_mixed: np.ndarray
) -> bool:
    """Returns whether about as many users are in several arms as independent pages would give."""
    fractions = np.bincount(page_arms) / len(page_arms)
    probabilities = (1 - np.power.outer(fractions, page_counts).sum(0)).clip(0)
    expected, variance = probabilities.sum(), (probabilities * (1 - probabilities)).sum()
    return bool(
        is_mixed.sum() > max(expected - _PAGE_ASSIGNMENT_Z * variance**0.5 - 1, expected / 2)
    )
