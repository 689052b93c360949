"""Tests and sample sizes that stay valid however often an experiment is read.

They use the asymptotic confidence sequence of Waudby-Smith et al. (arXiv 2103.06476).
"""

import math
from statistics import NormalDist

import numpy as np

ALPHA = 0.05
_SAMPLE_RATIO_ALPHA = 0.01
_POWER_Z = NormalDist().inv_cdf(0.8)
# The sequence is narrowest at this unit count, which must not depend on the data. At 1,000 times
# as many units, it is a quarter wider.
_TUNING_UNIT_COUNT = 5_000
_ITERATION_COUNT = 20


def compute_critical_value(unit_count: float, alpha: float = ALPHA) -> float:
    """Returns the half-width of the two-sided confidence sequence, in standard errors.

    It is `sqrt((1 + 1 / t) * log((1 + t) / alpha^2))`, where `t` is proportional to `unit_count`.
    """
    log_term = -2 * math.log(alpha)
    information = unit_count / _TUNING_UNIT_COUNT * (log_term + math.log1p(log_term))
    return math.sqrt((1 + 1 / information) * (math.log1p(information) + log_term))


def detect_sample_ratio_mismatch(unit_counts: np.ndarray, fractions: np.ndarray) -> bool:
    """Returns whether `unit_counts` `[arms]` contradict the planned `fractions` `[arms]`."""
    total = unit_counts.sum()
    z_scores = (unit_counts - total * fractions) / np.sqrt(total * fractions * (1 - fractions))
    test_count = 1 if len(fractions) == 2 else len(fractions)
    critical_value = compute_critical_value(total, _SAMPLE_RATIO_ALPHA / test_count)
    return bool(np.abs(z_scores).max() > critical_value)


def compute_required_unit_count(
    unit_count: int, standard_error: float, lift: float, alpha: float = ALPHA
) -> float:
    """Returns the unit count at which a true `lift` is detected with 80% power.

    Args:
        standard_error: Of the log ratio, at `unit_count`.
    """
    required = float(unit_count)
    for _ in range(_ITERATION_COUNT):  # A fixed-point iteration, damped by the geometric mean.
        z_score = compute_critical_value(required, alpha) + _POWER_Z
        required = math.sqrt(required * unit_count) * z_score * standard_error / math.log1p(lift)
    return required
