"""Compares each treatment with the control, and decides what the comparison shows."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from tile_tf.data.experiment import ExperimentLogs
from tile_tf.evaluation.experiments.comparison import Comparison, compare_arms
from tile_tf.evaluation.experiments.segments import split_pages
from tile_tf.evaluation.experiments.sequential import ALPHA, detect_sample_ratio_mismatch
from tile_tf.evaluation.experiments.units import SEVERAL_ARMS, Unit, Units

_MAX_SPLIT_FEATURE_COUNT = 12


class Reason(StrEnum):
    GAIN = "gain"
    LOSS = "loss"
    NOT_ENOUGH_DATA = "not_enough_data"
    SAMPLE_RATIO_MISMATCH = "sample_ratio_mismatch"
    USERS_IN_SEVERAL_ARMS = "users_in_several_arms"
    PAGE_COUNT_CHANGED = "page_count_changed"


class Metric(NamedTuple):
    """An outcome's total for each user or page. The outcome None is the page count."""

    outcome: str | None
    per: Unit


@dataclass(frozen=True)
class TreatmentResult:
    """One treatment against the control. After a sample ratio mismatch, nothing is compared.

    Attributes:
        comparisons: By metric, with the primary one first.
        segments: The primary metric, by page feature and segment.
    """

    arm: str
    reason: Reason
    comparisons: dict[Metric, Comparison]
    segments: dict[str, dict[str, Comparison]]

    @property
    def primary(self) -> Comparison | None:
        return next(iter(self.comparisons.values()), None)


@dataclass(frozen=True)
class ExperimentResult:
    """The analysis of an A/B test. Arrays have the shape `[arms]`, with the control first.

    Attributes:
        alpha: The error rate of each treatment's primary interval.
        variance_reduction: The fraction of the primary variance that CUPED removed, or None.
    """

    logs: ExperimentLogs
    units: Units
    metric: Metric
    arms: list[str]
    planned_fractions: np.ndarray
    unit_counts: np.ndarray
    page_counts: np.ndarray
    has_mismatch: bool
    treatments: list[TreatmentResult]
    alpha: float
    variance_reduction: float | None


def analyze_experiment(
    logs: ExperimentLogs, units: Units, planned_fractions: dict[str, float], per: Unit
) -> ExperimentResult:
    """Analyzes an experiment.

    The primary metric, the other metrics and the segments are three families of intervals. Each
    has the error rate `ALPHA`, by a Bonferroni correction over its members and the treatments.

    Args:
        planned_fractions: By arm, in the order of `units.arm_indices`. The control is first.
        per: The denominator of the primary metric, where the units are users.
    """
    arms, fractions = list(planned_fractions), np.array(list(planned_fractions.values()))
    metric = Metric(logs.outcomes.columns[0], per if units.kind == "user" else "page")
    is_counted = units.arm_indices != SEVERAL_ARMS
    unit_page_counts = units.sum_pages(np.ones(len(logs.pages)))
    unit_counts, page_counts = (
        np.bincount(units.arm_indices[is_counted], weights, len(arms)).astype(int)
        for weights in (None, unit_page_counts[is_counted])
    )
    has_mismatch = bool(unit_counts.any()) and detect_sample_ratio_mismatch(unit_counts, fractions)
    alpha = ALPHA / (len(arms) - 1)
    treatments, variance_ratios = [], []
    for arm_index, arm in enumerate(arms[1:], 1):
        if has_mismatch or not unit_counts[[0, arm_index]].all():
            reason = Reason.SAMPLE_RATIO_MISMATCH if has_mismatch else Reason.NOT_ENOUGH_DATA
            treatments.append(TreatmentResult(arm, reason, {}, {}))
            continue
        contrast = _Contrast(logs, units, arm_index, alpha)
        comparisons = contrast.compare_metrics(metric)
        reason = contrast.find_reason(metric, comparisons)
        treatments.append(
            TreatmentResult(arm, reason, comparisons, contrast.compare_segments(metric))
        )
        adjusted = comparisons[metric].interval
        unadjusted = (
            replace(contrast, units=replace(units, pre_period=None)).compare(metric).interval
        )
        if units.pre_period is not None and adjusted and unadjusted and unadjusted.standard_error:
            variance_ratios.append((adjusted.standard_error / unadjusted.standard_error) ** 2)
    variance_reduction = 1 - float(np.mean(variance_ratios)) if variance_ratios else None
    return ExperimentResult(
        logs,
        units,
        metric,
        arms,
        fractions,
        unit_counts,
        page_counts,
        has_mismatch,
        treatments,
        alpha,
        variance_reduction,
    )


@dataclass(frozen=True)
class _Contrast:
    """The control and the treatment `arm_index`."""

    logs: ExperimentLogs
    units: Units
    arm_index: int
    alpha: float

    def compare(
        self, metric: Metric, family_size: int = 1, page_mask: np.ndarray | None = None
    ) -> Comparison:
        """Compares `metric` on the pages in `page_mask`, among the units that have such a page."""
        weights = np.ones(len(self.logs.pages)) if page_mask is None else page_mask.astype(float)
        totals = page_counts = self.units.sum_pages(weights)
        if metric.outcome is not None:
            totals = self.units.sum_pages(weights * self.logs.outcomes[metric.outcome].to_numpy())
        mask = np.isin(self.units.arm_indices, (0, self.arm_index)) & (page_counts > 0)
        is_treated = self.units.arm_indices[mask] == self.arm_index
        if is_treated.all() or not is_treated.any():
            return Comparison(np.nan, np.nan, None)
        covariates = self.units.get_covariates(metric.outcome)
        return compare_arms(
            totals[mask],
            is_treated,
            denominators=page_counts[mask] if metric.per == "page" else None,
            covariates=None if covariates is None else covariates[mask],
            alpha=self.alpha / family_size,
        )

    def compare_metrics(self, primary: Metric) -> dict[Metric, Comparison]:
        others = [Metric(outcome, primary.per) for outcome in self.logs.outcomes.columns[1:]]
        if self.units.kind == "user":
            other_denominator: Unit = "page" if primary.per == "user" else "user"
            others = [Metric(primary.outcome, other_denominator), Metric(None, "user"), *others]
        return {primary: self.compare(primary)} | {
            metric: self.compare(metric, len(others)) for metric in others
        }

    def compare_segments(self, metric: Metric) -> dict[str, dict[str, Comparison]]:
        """Leaves out segments with too little data, and features with fewer than two others."""
        splits: dict[str, dict[str, np.ndarray]] = {}
        for name, values in self.logs.features.items():
            masks = split_pages(values).items()
            usable = {
                label: mask for label, mask in masks if self.compare(metric, 1, mask).interval
            }
            if len(usable) > 1:
                splits[name] = usable
            if len(splits) == _MAX_SPLIT_FEATURE_COUNT:
                break
        family_size = sum(map(len, splits.values()))
        return {
            name: {label: self.compare(metric, family_size, mask) for label, mask in masks.items()}
            for name, masks in splits.items()
        }

    def find_reason(self, metric: Metric, comparisons: dict[Metric, Comparison]) -> Reason:
        sign = comparisons[metric].sign
        if not sign:
            return Reason.NOT_ENOUGH_DATA
        # Leaving out the users in several arms is biased if they all came from one arm.
        arm_indices = self.units.arm_indices
        for origin in (0, self.arm_index) if (arm_indices == SEVERAL_ARMS).any() else ():
            restored = np.where(arm_indices == SEVERAL_ARMS, origin, arm_indices)
            contrast = replace(self, units=replace(self.units, arm_indices=restored))
            if contrast.compare(metric).sign != sign:
                return Reason.USERS_IN_SEVERAL_ARMS
        if metric.per == "page" and self.units.kind == "user":
            page_count_sign = comparisons[Metric(None, "user")].sign
            per_user_sign = comparisons[Metric(metric.outcome, "user")].sign
            if page_count_sign == -sign and per_user_sign != sign:
                return Reason.PAGE_COUNT_CHANGED
        return Reason.GAIN if sign > 0 else Reason.LOSS
