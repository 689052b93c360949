"""The relative difference of one metric between two arms."""

import math
from dataclasses import dataclass

import numpy as np

from tile_tf.evaluation.experiments.sequential import ALPHA, compute_critical_value

# The normal approximation needs this many units with an outcome in each arm, at the pooled rate.
_MIN_EXPECTED_NONZERO_COUNT = 20


@dataclass(frozen=True)
class Interval:
    """A relative change, with bounds from a confidence sequence.

    Attributes:
        standard_error: Of `log(1 + estimate)`.
    """

    estimate: float
    low: float
    high: float
    standard_error: float

    @property
    def sign(self) -> int:
        """1 for a significant gain, -1 for a significant loss, and otherwise 0."""
        return int(self.low > 0) - int(self.high < 0)


@dataclass(frozen=True)
class Comparison:
    """One metric in the control and in a treatment.

    Attributes:
        control_mean: As observed, without CUPED. So is `treatment_mean`.
        interval: None if too few units have an outcome, or the control's mean is not positive.
    """

    control_mean: float
    treatment_mean: float
    interval: Interval | None

    @property
    def sign(self) -> int:
        return self.interval.sign if self.interval else 0


def compare_arms(
    totals: np.ndarray,
    is_treated: np.ndarray,
    *,
    denominators: np.ndarray | None = None,
    covariates: np.ndarray | None = None,
    alpha: float = ALPHA,
) -> Comparison:
    """Compares `sum(totals) / sum(denominators)` between two arms, neither of them empty.

    Args:
        totals: `[units]`, the outcome of each independent unit.
        is_treated: bool `[units]`, false in the control.
        denominators: `[units]`, such as page counts, for the delta method. By default all 1.
        covariates: `[units, covariates]`, measured before the assignment, for CUPED.
    """
    masks = (~is_treated, is_treated)
    counts = np.array([mask.sum() for mask in masks])
    values = totals.astype(float)
    if denominators is not None:
        for mask in masks:
            values[mask] = _linearize_ratio(totals[mask], denominators[mask])
    means = [float(values[mask].mean()) if totals[mask].any() else 0.0 for mask in masks]
    expected_nonzero_count = np.count_nonzero(totals) * counts.min() / counts.sum()
    if expected_nonzero_count < _MIN_EXPECTED_NONZERO_COUNT or means[0] <= 0 or means[1] < 0:
        return Comparison(means[0], means[1], None)
    critical_value = compute_critical_value(counts.sum(), alpha)
    if means[1] == 0:  # The log ratio is undefined. The bound is that of one unit with an outcome.
        ratio = counts[0] / counts[1] / np.count_nonzero(totals)
        return Comparison(means[0], 0, Interval(-1, -1, ratio * math.exp(critical_value) - 1, 1))
    if covariates is not None:
        adjusted = _subtract_regression(values, covariates)
        if all(adjusted[mask].mean() > 0 for mask in masks):
            values = adjusted
    arm_means = np.array([values[mask].mean() for mask in masks])
    variances = np.array([values[mask].var(ddof=1) for mask in masks]) / arm_means**2
    # A small arm often lacks the heaviest users, and so underestimates both its mean and its
    # variance. The second term is the pooled variance, which guards against that.
    standard_error = math.sqrt(max((variances / counts).sum(), (variances / counts[::-1]).sum()))
    log_ratio = math.log(arm_means[1] / arm_means[0])
    estimate, low, high = (
        math.expm1(min(log_ratio + side * critical_value * standard_error, 100))  # No overflow.
        for side in (0, -1, 1)
    )
    return Comparison(means[0], means[1], Interval(estimate, low, high, standard_error))


def _linearize_ratio(totals: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Returns values `[units]` whose mean is the ratio of sums, with its delta-method variance."""
    ratio = totals.sum() / denominators.sum()
    return ratio + (totals - ratio * denominators) / denominators.mean()


def _subtract_regression(values: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Removes the part of `values` that `covariates` predict, with one fit for both arms."""
    centered = covariates - covariates.mean(0)
    scales = np.sqrt(np.square(centered).mean(0))
    centered /= np.where(scales > 0, scales, 1)
    coefficients = np.linalg.lstsq(centered.T @ centered, centered.T @ values, rcond=1e-10)[0]
    return values - centered @ coefficients
