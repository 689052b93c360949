"""Simulates A/B tests with heavy repeat users, which are read daily for four weeks.

python benchmarks/abtest.py [TEST_COUNT]

It prints the fraction of tests that ever show a difference, or a sample ratio mismatch. The naive
column is a z-test on independent pages at the 5% level, also read daily.
"""

import sys
from dataclasses import dataclass

import numpy as np
from tabulate import tabulate

from tile_tf.evaluation.experiments.comparison import compare_arms
from tile_tf.evaluation.experiments.sequential import detect_sample_ratio_mismatch

DAY_COUNT = 28
PRE_PERIOD_DAY_COUNT = 14
USER_COUNT = 4_000
TILE_COUNT = 12


@dataclass(frozen=True)
class Scenario:
    """A population and an analysis.

    Attributes:
        has_value: Whether the outcome is revenue: a tenth of the clicks buy, for a log-normal sum.
        click_factor: The treatment's factor on clicks per page.
        page_factor: Its factor on pages. Below 1, both factors apply after a user's first page.
    """

    treated_fraction: float = 0.5
    has_value: bool = False
    uses_cuped: bool = False
    is_per_page: bool = False
    click_factor: float = 1.0
    page_factor: float = 1.0


NULL_SCENARIOS = {
    "A/A": Scenario(),
    "A/A, pre-period": Scenario(uses_cuped=True),
    "A/A, per page": Scenario(is_per_page=True),
    "A/A, revenue, 90/10": Scenario(treated_fraction=0.1, has_value=True),
}
EFFECT_SCENARIOS = {
    "+15%": Scenario(click_factor=1.15),
    "+15%, pre-period": Scenario(click_factor=1.15, uses_cuped=True),
    "+15%, per page": Scenario(click_factor=1.15, is_per_page=True),
    "+25% a page, -20% pages": Scenario(click_factor=1.25, page_factor=0.8, uses_cuped=True),
}


def simulate_test(scenario: Scenario, rng: np.random.Generator) -> np.ndarray:
    """Returns whether the test ever shows a difference, a naive one, and a mismatch."""
    is_treated = rng.random(USER_COUNT) < scenario.treated_fraction
    # The most active 1% of the users have about a fifth of the pages.
    activities = rng.lognormal(-2.3, 1.5, USER_COUNT)
    click_rates = rng.beta(2, 38, USER_COUNT)
    earlier_pages = rng.poisson(PRE_PERIOD_DAY_COUNT * activities * rng.gamma(4, 0.25, USER_COUNT))
    earlier_clicks = rng.binomial(TILE_COUNT * earlier_pages, click_rates)
    covariates = np.column_stack([earlier_clicks, earlier_pages, earlier_pages > 0]).astype(float)

    users = np.repeat(np.arange(USER_COUNT), rng.poisson(DAY_COUNT * activities))
    days = rng.integers(DAY_COUNT, size=len(users))
    is_affected = is_treated[users]
    if scenario.page_factor < 1:  # The arm cannot change whether a user's first page occurs.
        days = days[np.lexsort((days, users))]
        is_affected &= np.diff(users, prepend=-1) == 0
        is_kept = ~is_affected | (rng.random(len(users)) < scenario.page_factor)
        users, days, is_affected = users[is_kept], days[is_kept], is_affected[is_kept]
    rates = click_rates[users] * np.where(is_affected, scenario.click_factor, 1)
    rewards = rng.binomial(TILE_COUNT, rates).astype(float)
    if scenario.has_value:
        rewards = rng.binomial(rewards.astype(int), 0.1) * rng.lognormal(3, 1, len(users))

    def accumulate_days(groups: np.ndarray, count: int, values: np.ndarray | None) -> np.ndarray:
        totals = np.bincount(days * count + groups, values, DAY_COUNT * count)
        return totals.reshape(DAY_COUNT, count).cumsum(0)

    page_counts, totals = (accumulate_days(users, USER_COUNT, x) for x in (None, rewards))
    fractions = np.array([1 - scenario.treated_fraction, scenario.treated_fraction])
    has_difference = has_mismatch = False
    for day in range(DAY_COUNT):
        seen = np.flatnonzero(page_counts[day])
        has_mismatch |= detect_sample_ratio_mismatch(np.bincount(is_treated[seen]), fractions)
        comparison = compare_arms(
            totals[day, seen],
            is_treated[seen],
            denominators=page_counts[day, seen] if scenario.is_per_page else None,
            covariates=covariates[seen] if scenario.uses_cuped else None,
        )
        has_difference |= comparison.sign != 0

    counts, sums, squares = (accumulate_days(is_treated[users], 2, rewards**k) for k in range(3))
    means = sums / counts
    errors = np.sqrt(((squares / counts - means**2) / counts).sum(1))
    has_naive_difference = (np.abs(means[:, 1] - means[:, 0]) > 1.96 * errors).any()
    return np.array([has_difference, has_naive_difference, has_mismatch])


def main(test_count: int = 1000) -> None:
    rows = []
    for seed, (name, scenario) in enumerate((NULL_SCENARIOS | EFFECT_SCENARIOS).items()):
        rng = np.random.default_rng(seed)
        count = test_count if name in NULL_SCENARIOS else test_count // 5
        rows.append(
            [name, count, *np.mean([simulate_test(scenario, rng) for _ in range(count)], 0)]
        )
    print(
        tabulate(rows, ["", "tests", "difference", "naive", "mismatch"], "github", floatfmt=".1%")
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
