"""Detects columns that mix seconds, milliseconds, microseconds or nanoseconds."""

import math

import numpy as np

from tile_tf.data.pages import Logs
from tile_tf.logs.validation.faults import Fault

_MAX_SAMPLED_VALUE_COUNT = 5_000
_MIN_CLUSTER_FRACTION = 0.005
_MIN_DISTINCT_COUNT = 5  # A placeholder such as 9999 is not a unit.
# In decades: the empty range between two units, and the tolerance of the ratio of their medians.
_MIN_LOG_GAP = 1.0
_LOG_RATIO_TOLERANCE = 0.15


def check_time_units(logs: Logs) -> Fault | None:
    """Tests `roles.time`, whose order selects the held-out pages."""
    if logs.times is None or not (evidence := _describe_mixed_units(logs.times)):
        return None
    return Fault(
        f"Column {logs.roles.time!r} {evidence}, so the held-out pages would not be the latest. "
        "Convert all times to one unit.",
        "time",
    )


def check_feature_units(logs: Logs) -> Fault | None:
    """Tests the numbers and the dates that are not in `roles.vouch`."""
    allowlist = [logs.schema.find(name) for name in logs.roles.vouch]
    findings = [
        f"Column {feature.name!r} {evidence}."
        for feature in logs.schema.features
        if not feature.is_text and feature not in allowlist
        if (evidence := _describe_mixed_units(logs.pages.columns[feature.name]))
    ]
    if not findings:
        return None
    return Fault(f"{' '.join(findings)} Convert each to one unit, in logs and in requests.")


def _describe_mixed_units(values: np.ndarray) -> str | None:
    """Searches for two clusters of positive values whose ratio is a power of 1,000."""
    values = values[:: math.ceil(len(values) / _MAX_SAMPLED_VALUE_COUNT)].astype(float)
    magnitudes = np.log10(np.sort(values[(values > 0) & np.isfinite(values)]))
    clusters = np.split(magnitudes, np.flatnonzero(np.diff(magnitudes) >= _MIN_LOG_GAP) + 1)
    clusters = [
        cluster
        for cluster in clusters
        if len(cluster) >= _MIN_CLUSTER_FRACTION * len(magnitudes)
        and len(np.unique(cluster)) >= _MIN_DISTINCT_COUNT
    ]
    if len(clusters) < 2:
        return None
    log_ratio = np.median(clusters[-1]) - np.median(clusters[0])
    exponent = 3 * round(log_ratio / 3)
    if abs(log_ratio - exponent) > _LOG_RATIO_TOLERANCE:
        return None
    return (
        f"seems to have mixed units, such as seconds and milliseconds: "
        f"{len(clusters[-1]) / len(magnitudes):.0%} of its values are about {10**exponent:,} "
        "times the lowest ones"
    )
