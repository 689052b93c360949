import numpy as np
import pyarrow as pa
import pytest
import tea_tasting

from tile_tf.evaluation.experiments.comparison import compare_arms
from tile_tf.evaluation.experiments.sequential import compute_critical_value

RNG = np.random.default_rng(0)
IS_TREATED = np.arange(4000) % 2 == 1
ACTIVITIES = RNG.lognormal(1, 1, 4000)
PAGE_COUNTS = 1 + RNG.poisson(ACTIVITIES)
CLICKS = RNG.poisson(PAGE_COUNTS * np.where(IS_TREATED, 0.55, 0.5))
EARLIER_CLICKS = RNG.poisson(ACTIVITIES)


@pytest.mark.parametrize(
    ("reference", "options"),
    [
        (tea_tasting.Mean("clicks", use_t=False), {}),
        (
            tea_tasting.Mean("clicks", "earlier", use_t=False),
            {"covariates": EARLIER_CLICKS[:, None]},
        ),
        (tea_tasting.RatioOfMeans("clicks", "pages", use_t=False), {"denominators": PAGE_COUNTS}),
    ],
)
def test_compare_arms_matches_tea_tasting(reference, options):
    columns = {"clicks": CLICKS, "pages": PAGE_COUNTS, "earlier": EARLIER_CLICKS}
    expected = reference.analyze(pa.table(columns | {"arm": IS_TREATED * 1}), 0, 1, "arm")
    interval = compare_arms(CLICKS, IS_TREATED, **options).interval
    assert interval.estimate == pytest.approx(expected.rel_effect_size)
    half_width = np.log1p(expected.rel_effect_size_ci_upper) - np.log1p(expected.rel_effect_size)
    assert interval.standard_error == pytest.approx(half_width / 1.959964)
    assert np.log1p(interval.high) - np.log1p(interval.estimate) == pytest.approx(
        compute_critical_value(4000) * interval.standard_error
    )


def test_compare_arms_without_treatment_outcomes_is_a_loss():
    interval = compare_arms(CLICKS * ~IS_TREATED, IS_TREATED).interval
    assert interval.estimate == -1 and -1 < interval.high < -0.9


@pytest.mark.parametrize("totals", [CLICKS * IS_TREATED, CLICKS * (np.arange(4000) < 30), -CLICKS])
def test_compare_arms_without_usable_outcomes_has_no_interval(totals):
    assert compare_arms(totals, IS_TREATED).interval is None


def test_compare_arms_ignores_constant_and_repeated_covariates():
    covariates = np.column_stack([EARLIER_CLICKS, EARLIER_CLICKS, np.ones(4000)])
    redundant, single = (
        compare_arms(CLICKS, IS_TREATED, covariates=x) for x in (covariates, covariates[:, :1])
    )
    assert redundant.interval.low == pytest.approx(single.interval.low)
