import numpy as np
import pytest

from tile_tf.evaluation.experiments.sequential import (
    compute_critical_value,
    compute_required_unit_count,
    detect_sample_ratio_mismatch,
)


def test_compute_critical_value_bounds_a_random_walk_at_all_times():
    steps = np.arange(1, 501)
    z_scores = np.random.default_rng(0).normal(size=(2000, 500)).cumsum(1) / np.sqrt(steps)
    bounds = [compute_critical_value(200 * step) for step in steps]
    assert 0.01 < (np.abs(z_scores) > bounds).any(1).mean() <= 0.05


@pytest.mark.parametrize(
    ("counts", "fractions", "expected"),
    [
        ([5050, 4950], [0.5, 0.5], False),
        ([5200, 4800], [0.5, 0.5], True),
        ([9000, 1000], [0.9, 0.1], False),
        ([9150, 850], [0.9, 0.1], True),
        ([3000, 3000, 2600], [1 / 3] * 3, True),
        ([3, 0], [0.5, 0.5], False),
    ],
)
def test_detect_sample_ratio_mismatch_follows_the_planned_split(counts, fractions, expected):
    assert detect_sample_ratio_mismatch(np.array(counts), np.array(fractions)) is expected


@pytest.mark.parametrize("lift", [0.001, 0.05, 0.5])
def test_compute_required_unit_count_gives_80_percent_power(lift):
    count = compute_required_unit_count(2000, 0.06, lift)
    z_score = np.log1p(lift) / (0.06 * np.sqrt(2000 / count))
    assert z_score - compute_critical_value(count) == pytest.approx(0.8416, abs=0.01)
