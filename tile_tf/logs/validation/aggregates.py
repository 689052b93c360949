"""Detects a rate that was aggregated over rows that include the row's own outcome."""

import numpy as np

from tile_tf.logs.validation.faults import MIN_LOG_EVIDENCE

# The maximum variance of the groups' means around the fit, relative to independent outcomes.
_MAX_DISPERSION = 0.5
# The minimum ratio of the explained to the residual variance between groups.
_MIN_EXPLAINED_RATIO = 4


def is_underdispersed(
    values: np.ndarray, counts: np.ndarray, sums: np.ndarray, square_sums: np.ndarray
) -> bool:
    """Returns whether a line in `values` fits the groups' mean outcomes better than chance allows.

    Even the true click probability leaves sampling noise in each group's mean. A rate that was
    computed from the same outcomes leaves none. This is the lower tail of a chi-squared test.

    Args:
        values: `[groups]`, the feature value that the members of a group share.
        counts: `[groups]`, the number of members.
        sums: `[groups]`, the sum of their outcomes.
        square_sums: `[groups]`, the sum of their squared outcomes.
    """
    mask = np.isfinite(values) & (counts > 1)
    values, counts, sums, square_sums = (a[mask] for a in (values, counts, sums, square_sums))
    means = sums / counts
    variances = (square_sums - sums * means) / (counts - 1)
    if variances.sum() < 1e-9 or values.min() == values.max():
        return False
    values = values / np.abs(values).max()
    values, means = (a - np.average(a, weights=counts) for a in (values, means))
    fitted = values * (counts @ (values * means)) / (counts @ values**2)
    residual_sum = counts @ (means - fitted) ** 2
    # Satterthwaite's degrees of freedom, less the two of the line.
    group_count = variances.sum() ** 2 / np.sum(variances**2)
    if group_count <= 3 or counts @ fitted**2 < _MIN_EXPLAINED_RATIO * residual_sum:
        return False
    # The floor limits the evidence from an exact fit of a few discrete counts.
    dispersion = max(residual_sum / variances.sum() * group_count / (group_count - 2), 1e-3)
    log_evidence = (group_count - 2) / 2 * (dispersion - 1 - np.log(dispersion))
    return bool(dispersion <= _MAX_DISPERSION and log_evidence > MIN_LOG_EVIDENCE)
