"""Measures layout quality on synthetic shops, with default settings.

    python benchmarks/shops.py OUT_DIR [SHOP ...]

Prints each method's fraction of the attainable lift in true expected clicks or revenue. 0 is the
logging policy, and 1 is the best result of a search on the true click probabilities.

Models in OUT_DIR/models are reused, and so are the logs, the LightGBM results and the search
results in OUT_DIR/cache. Processes that measure different shops can share OUT_DIR.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import lightgbm_baseline
import numpy as np
import pandas as pd
from baselines import compute_baseline_layouts

import tile_tf
from tile_tf.simulation.behaviours import (
    Carousels,
    Leaving,
    Mixture,
    ScaledClickRate,
    Scrolling,
    SingleChoice,
)
from tile_tf.simulation.shop import Shop, UnviewedRows, Visits

LOGGED_PAGE_COUNT = 20_000
TEST_PAGE_COUNT = 200
MAX_CANDIDATE_COUNT = 300
ANNEALING_TEMPERATURES = (1e-2, 1e-4)  # First and last, as fractions of the page's reward.

Result = TypeVar("Result")


@dataclass(frozen=True)
class Case:
    """A shop, the format of its logs, and whether the reward is revenue instead of clicks."""

    shop: Shop
    unviewed: UnviewedRows = "keep"
    is_revenue: bool = False

    @property
    def value_column(self) -> str | None:
        return "price" if self.is_revenue else None

    @property
    def roles(self) -> tile_tf.Roles:
        viewed = {"viewed": "viewed"} if self.unviewed == "flag" else {}
        return tile_tf.Roles(value=self.value_column, **viewed)

    @property
    def annealing_step_count(self) -> int:
        """Positive interactions create local optima, which need slower cooling."""
        effects = self.shop.same_genre, self.shop.next_genre, self.shop.expensive_neighbour
        return 40_000 if max(effects) > 0 else 10_000

    def compute_rewards(self, visits: Visits, layouts: np.ndarray) -> np.ndarray:
        """Returns the true expected rewards `[pages]`."""
        click_values = self.shop.get_prices(visits, layouts) if self.is_revenue else 1
        return (self.shop.compute_click_probabilities(visits, layouts) * click_values).sum(1)


BROWSING_MIXTURE = Mixture((Scrolling(Leaving()), Carousels(), SingleChoice()), (0.4, 0.3, 0.3))
CLICK_RATE_MIXTURE = Mixture(
    (ScaledClickRate(0.3), ScaledClickRate(1, Scrolling()), ScaledClickRate(3)), (0.5, 0.3, 0.2)
)
CASES = {
    "competing": Case(Shop()),
    "contrast": Case(Shop(3, 6, same_genre=0.25, expensive_neighbour=0.2, seed=1)),
    "rows": Case(
        Shop(
            8,
            3,
            same_genre=0,
            same_label_in_row=-0.6,
            next_genre=0.3,
            discount_at_edge=0.5,
            is_logging_policy_personalized=False,
            seed=2,
        )
    ),
    "feed": Case(
        Shop(12, 2, uniform_examination=True, behaviour=Scrolling(), seed=3), unviewed="drop"
    ),
    "carousels": Case(Shop(4, 6, attractiveness_bias=-1.2, behaviour=Carousels(), seed=4)),
    "scrolled_choice": Case(
        Shop(6, 3, behaviour=Scrolling(SingleChoice()), seed=5), unviewed="flag"
    ),
    "choice_revenue": Case(
        Shop(3, 4, attractiveness_bias=-1.0, behaviour=SingleChoice(), seed=6), is_revenue=True
    ),
    "leaving_revenue": Case(
        Shop(5, 4, attractiveness_bias=-1.2, behaviour=Leaving(0.8), seed=7), is_revenue=True
    ),
    "mixed_browsing": Case(Shop(5, 4, behaviour=BROWSING_MIXTURE, seed=8)),
    "mixed_click_rates": Case(Shop(6, 3, behaviour=CLICK_RATE_MIXTURE, seed=9)),
    "saturating": Case(
        Shop(
            3,
            4,
            same_genre=-1.0,
            next_genre=0.8,
            uniform_examination=True,
            attractiveness_bias=0.6,
            saturating_effects=True,
            seed=10,
        )
    ),
    "thresholds": Case(
        Shop(same_genre=0, threshold_effect=1.0, is_logging_policy_personalized=False, seed=11)
    ),
}


def load_or_compute(path: Path, compute: Callable[[], Result]) -> Result:
    """Returns the result that is cached at `path`, and computes it first if it is missing."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        staging_path = path.with_suffix(".tmp")
        pd.to_pickle(compute(), staging_path)
        staging_path.replace(path)
    return pd.read_pickle(path)


def anneal_layouts(case: Case, visits: Visits) -> np.ndarray:
    """Returns the best true rewards `[pages]` that simulated annealing finds."""
    rng = np.random.default_rng(0)
    page_count, candidate_count = visits.attractiveness.shape
    page, tile_count = np.arange(page_count), len(case.shop.template)
    prices = visits.table.price.to_numpy().reshape(page_count, candidate_count)
    order = np.argsort(-visits.attractiveness * (prices if case.is_revenue else 1), 1)
    best = reward = case.compute_rewards(visits, order[:, :tile_count])

    def swap_candidates(pages: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
        order[pages, first], order[pages, second] = order[pages, second], order[pages, first]

    for temperature in np.geomspace(*ANNEALING_TEMPERATURES, case.annealing_step_count):
        tile = rng.integers(tile_count, size=page_count)
        # Log-uniform indices favour the candidates that start with the higher values.
        log_offset = rng.uniform(0, np.log1p(candidate_count / tile_count), page_count)
        other = (tile_count * np.expm1(log_offset)).astype(int)
        swap_candidates(page, tile, other)
        proposed = case.compute_rewards(visits, order[:, :tile_count])
        rejected = proposed - reward <= temperature * reward * np.log(rng.random(page_count))
        swap_candidates(page[rejected], tile[rejected], other[rejected])
        reward = np.where(rejected, reward, proposed)
        best = np.maximum(best, reward)
    return best


def measure_shop(name: str, output_directory: Path) -> None:
    case, shop = CASES[name], CASES[name].shop
    cache_directory = output_directory / "cache" / name
    model_directory = output_directory / "models" / name
    logs = load_or_compute(
        cache_directory / "logs.pkl", partial(shop.logs, LOGGED_PAGE_COUNT, unviewed=case.unviewed)
    )
    booster = load_or_compute(
        cache_directory / "lightgbm.pkl", partial(lightgbm_baseline.train_model, logs)
    )
    if not (model_directory / "1").exists():
        tile_tf.train(logs, shop.template, out=model_directory, roles=case.roles, progress=False)
    model = tile_tf.LayoutModel(model_directory)
    behaviour_name = model.metrics["behaviour"]["name"]
    for candidate_count in (2 * len(shop.template), MAX_CANDIDATE_COUNT):
        visits = shop.visits(TEST_PAGE_COUNT, candidate_count)
        tables = {"network": model.layout(visits.table)}
        tables |= compute_baseline_layouts(model, visits.table)
        tables["LightGBM"] = load_or_compute(
            cache_directory / f"lightgbm-{candidate_count}.pkl",
            partial(
                lightgbm_baseline.compute_placements,
                booster,
                visits.table,
                shop.template.shape,
                value_column=case.value_column,
            ),
        )
        rewards = {
            method: case.compute_rewards(visits, shop.read_layouts(visits, table))
            for method, table in tables.items()
        }
        annealed = load_or_compute(
            cache_directory / f"annealed-{candidate_count}.pkl",
            partial(anneal_layouts, case, visits),
        )
        optimum = np.max([annealed, *rewards.values()], 0).mean()
        logged = case.compute_rewards(visits, shop.compute_logged_layouts(visits)).mean()
        scores = [
            f"{method} {(reward.mean() - logged) / (optimum - logged):.3f}"
            for method, reward in rewards.items()
        ]
        print(
            f"{name}, found {behaviour_name}, {candidate_count} candidates,",
            f"attainable {optimum / logged - 1:+.0%}:",
            *scores,
            flush=True,
        )


if __name__ == "__main__":
    shop_names = sys.argv[2:] or list(CASES)
    if unknown_names := sorted(set(shop_names) - set(CASES)):
        sys.exit(f"SHOP must be one of {', '.join(CASES)}. Received: {', '.join(unknown_names)}.")
    for shop_name in shop_names:
        measure_shop(shop_name, Path(sys.argv[1]))
