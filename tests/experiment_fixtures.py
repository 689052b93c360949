"""Synthetic logs of A/B tests."""

import numpy as np
import pandas as pd

TILE_COUNT = 3


def create_experiment_logs(
    user_count=1200, click_factors=(1, 1), page_factors=None, fractions=None, seed=0
):
    """Returns logs with the arms `old`, `new` and `third`. Every seed has the same users."""
    rng = np.random.default_rng(0)
    arms = rng.choice(len(click_factors), user_count, p=fractions)
    activities, rates = rng.lognormal(1, 0.5, user_count), rng.beta(4, 16, user_count)
    activities *= np.take(page_factors or np.ones(3), arms)
    rng = np.random.default_rng([1, seed])
    page_users = np.repeat(np.arange(user_count), 1 + rng.poisson(activities))
    users = np.repeat(page_users, TILE_COUNT)
    clicks = rng.random(len(users)) < (rates * np.take(click_factors, arms))[users]
    return pd.DataFrame(
        {
            "page_id": seed * 10**6 + np.arange(len(users)) // TILE_COUNT,
            "item_id": rng.integers(500, size=len(users)),
            "position": np.arange(len(users)) % TILE_COUNT,
            "user_id": users,
            "arm": np.take(["old", "new", "third"], arms[users]),
            "screen": np.where(users % 2, "phone", "desktop"),
            "price": rng.integers(5, 50, len(users)),
            "amount": clicks * (rng.random(len(users)) < 0.4) * rng.integers(5, 50, len(users)),
            "click": clicks.astype(int),
        }
    )
