"""A synthetic record shop, for the demo, the tests and the benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import pandas as pd

from tile_tf.data.pages import Logs
from tile_tf.data.template import EMPTY, Template
from tile_tf.errors import InputError
from tile_tf.simulation.behaviours import Behaviour, Impressions, PositionBased

UnviewedRows = Literal["keep", "drop", "flag"]
_PairEffect = Callable[[np.ndarray, np.ndarray], np.ndarray]

GENRES = np.array(
    ["jazz", "rock", "folk", "soul", "techno", "opera", "metal", "reggae", "blues", "pop"]
)
LISTENERS = np.array(["collector", "casual", "dj", "gift buyer", "first visit"])
SCREENS = np.array(["laptop", "phone"])
_REFERENCE_DATE = np.datetime64("2026-06-01")


@dataclass(frozen=True)
class Visits:
    """Simulated requests with their ground truth.

    Attributes:
        table: The model's input, with one row for each page and candidate.
        records: `[pages, candidates]`, row indices into `Shop.catalogue`.
        attractiveness: `[pages, candidates]`, the click probability of an examined record without
            interaction effects.
        logging_policy_score: `[pages, candidates]`, the score by which the logging policy sorts.
        on_phone: Boolean `[pages]`.
    """

    table: pd.DataFrame
    records: np.ndarray
    attractiveness: np.ndarray
    logging_policy_score: np.ndarray
    on_phone: np.ndarray


@dataclass(frozen=True)
class Shop:
    """A click simulator with interactions between records.

    `behaviour` turns base probabilities into clicks. By default, they are the click probabilities:

        min(1, examination(tile, screen) * attractiveness(record, user) * exp(effects))

    Attributes:
        same_genre: The effect of each adjacent record of the same genre. Below 0 they compete.
        same_label_in_row: The effect of each other record of the same label in the row.
        next_genre: The effect of each adjacent record whose genre is the next one in `GENRES`.
        expensive_neighbour: The effect of each adjacent record, as a multiple of
            tanh(log(adjacent price / price)).
        discount_at_edge: The effect on a discounted record in the first or last column.
        logging_policy_noise: The standard deviation of the noise in the logging policy's scores.
        is_logging_policy_personalized: Whether the logging policy uses the user's preferences. If
            not, it favours expensive records.
        unlogged_attractiveness: The standard deviation of a logit term that the logging policy
            observes and no column contains. It confounds position with attractiveness.
        uniform_examination: Whether all tiles have the same examination probability.
        behaviour: How users browse a page. See `tile_tf.simulation.behaviours`.
        attractiveness_bias: The intercept of the attractiveness logit, which sets the click rate.
        saturating_effects: Whether the effects are added to the attractiveness logit, instead of
            multiplying the attractiveness by exp(effects).
        threshold_effect: The size of the logit terms that depend on conjunctions of thresholds on
            `price`, `stars`, `released` and `last_spend`.
    """

    rows: int = 4
    cols: int = 5
    records: int = 800
    label_count: int = 60
    same_genre: float = -0.4
    same_label_in_row: float = 0.0
    next_genre: float = 0.0
    expensive_neighbour: float = 0.0
    discount_at_edge: float = 0.0
    logging_policy_noise: float = 0.8
    is_logging_policy_personalized: bool = True
    seed: int = 0
    unlogged_attractiveness: float = 0.0
    uniform_examination: bool = False
    behaviour: Behaviour = field(default_factory=PositionBased)
    attractiveness_bias: float = -1.9
    saturating_effects: bool = False
    threshold_effect: float = 0.0

    @cached_property
    def template(self) -> Template:
        return Template.grid(self.rows, self.cols)

    @cached_property
    def examination(self) -> np.ndarray:
        """Probabilities `[screens, tiles]`, peaking centrally on laptops and top left on phones."""
        if self.uniform_examination:
            return np.full((len(SCREENS), len(self.template)), 0.6)
        row, col = ((self.template.coordinates + 0.5) / self.template.shape).T
        laptop = 0.2 + np.exp(-((row - 0.4) ** 2 + (col - 0.55) ** 2) / 0.09)
        phone = 0.25 + np.exp(-1.2 * row - 1.8 * col)
        return 0.9 * np.stack([laptop / laptop.max(), phone / phone.max()])

    @cached_property
    def catalogue(self) -> pd.DataFrame:
        """The attributes of each record. `latent_quality` is not logged."""
        rng = np.random.default_rng([self.seed, 0])
        return pd.DataFrame(
            {
                "genre": rng.integers(len(GENRES), size=self.records),
                "label": rng.zipf(1.3, self.records) % self.label_count,
                "price": (8 + rng.lognormal(2.5, 0.8, self.records)).round(2),
                "stars": (1 + 4 * rng.beta(5, 2, self.records)).round(1),
                "is_rated": rng.random(self.records) < 0.85,
                "age_in_days": rng.integers(1, 1500, self.records),
                "latent_quality": rng.normal(0, 0.3, self.records),
            }
        )

    def visits(self, pages: int, candidates: int, seed: int = 1) -> Visits:
        """Returns `pages` requests with `candidates` records each.

        Each `seed` gives different users and page ids.
        """
        rng = np.random.default_rng([self.seed, 1, seed])
        records = np.stack([rng.permutation(self.records)[:candidates] for _ in range(pages)])
        features = {name: values.to_numpy()[records] for name, values in self.catalogue.items()}
        listener = rng.integers(len(LISTENERS), size=(pages, 1))
        on_phone = rng.random((pages, 1)) < 0.4
        last_spend = rng.lognormal(3.1, 0.6, (pages, 1)).round(2)
        discounted = rng.random(records.shape) < 0.2
        genre_affinity = np.random.default_rng([self.seed, 2]).normal(
            0, 0.7, (len(LISTENERS), len(GENRES))
        )
        item_logit = (
            features["latent_quality"]
            + 0.6 * np.where(features["is_rated"], features["stars"] - 3.9, -0.3)
            + 0.7 * np.exp(-features["age_in_days"] / 200)
            + 0.5 * discounted
        )
        if self.unlogged_attractiveness:
            item_logit += rng.normal(0, self.unlogged_attractiveness, records.shape)
        price_penalty = np.logaddexp(0, 1.5 * np.log(features["price"] / last_spend))
        user_logit = genre_affinity[listener, features["genre"]] - price_penalty
        if self.threshold_effect:
            user_logit += self.threshold_effect * _compute_threshold_terms(features, last_spend)
        if self.is_logging_policy_personalized:
            score = item_logit + user_logit
        else:
            score = item_logit + 0.8 * np.log(features["price"])
        columns = {
            "page_id": np.char.mod(f"visit-{seed}-%d", np.arange(pages))[:, None],
            "item_id": np.char.mod("LP%04d", np.arange(self.records))[records],
            "listener": LISTENERS[listener],
            "screen": SCREENS[on_phone.astype(int)],
            "last_spend": last_spend,
            "genre": GENRES[features["genre"]],
            "label": np.char.mod("label-%d", np.arange(self.label_count))[features["label"]],
            "price": features["price"],
            "stars": np.where(features["is_rated"], features["stars"], np.nan),
            "released": _REFERENCE_DATE - features["age_in_days"],
            "discounted": discounted.astype(int),
        }
        table = pd.DataFrame(
            {name: np.broadcast_to(array, records.shape).ravel() for name, array in columns.items()}
        )
        return Visits(
            table,
            records,
            attractiveness=1 / (1 + np.exp(-self.attractiveness_bias - item_logit - user_logit)),
            logging_policy_score=score + rng.normal(0, self.logging_policy_noise, records.shape),
            on_phone=on_phone[:, 0],
        )

    def compute_logged_layouts(self, visits: Visits) -> np.ndarray:
        """Returns the logging policy's layouts `[pages, tiles]`: its top records, row by row."""
        return self.fill_row_by_row(visits.logging_policy_score)

    def fill_row_by_row(self, scores: np.ndarray) -> np.ndarray:
        """Returns layouts `[pages, tiles]` by descending `scores` `[pages, candidates]`."""
        tile_count = len(self.template)
        top = np.argsort(-scores, 1)[:, :tile_count]
        return np.pad(top, [(0, 0), (0, tile_count - top.shape[1])], constant_values=EMPTY)

    def compute_click_probabilities(self, visits: Visits, layouts: np.ndarray) -> np.ndarray:
        """Returns the true marginal click probabilities `[pages, tiles]` of `layouts`."""
        impressions = self._compute_impressions(visits, layouts)
        return self.behaviour.compute_click_probabilities(impressions).reshape(layouts.shape)

    def _compute_impressions(self, visits: Visits, layouts: np.ndarray) -> Impressions:
        attractiveness = np.take_along_axis(visits.attractiveness, layouts, 1) * (layouts != EMPTY)
        factor = np.exp(self._compute_effects(visits, layouts))
        if self.saturating_effects:
            factor /= 1 + attractiveness * (factor - 1)  # Multiplies the odds.
        examination = self.examination[visits.on_phone.astype(int)]
        shape = (len(layouts), self.rows, self.cols)
        return Impressions(
            attractiveness=np.minimum(attractiveness * factor, 1).reshape(shape),
            base_probability=np.minimum(examination * attractiveness * factor, 1).reshape(shape),
        )

    def _compute_effects(self, visits: Visits, layouts: np.ndarray) -> np.ndarray:
        """Returns `[pages, tiles]`: the sum of the interaction and edge effects on each tile."""
        is_filled = layouts != EMPTY
        records = np.take_along_axis(visits.records, layouts, 1)
        row, col = self.template.coordinates.T

        def sum_over_pairs(
            pair_mask: np.ndarray, column: str, compute_effect: _PairEffect
        ) -> np.ndarray:
            """Sums `compute_effect(value, other value)` over the filled tiles in `pair_mask`."""
            tile, other = np.nonzero(pair_mask)
            values = self.catalogue[column].to_numpy()[records]
            pair_effects = compute_effect(values[:, tile], values[:, other]) * is_filled[:, other]
            return pair_effects @ np.eye(len(self.template))[tile]

        adjacent = self.template.adjacent
        identity = np.eye(len(GENRES))
        genre_effects = self.same_genre * identity + self.next_genre * np.roll(identity, 1, 1)
        effects = sum_over_pairs(adjacent, "genre", lambda own, other: genre_effects[own, other])
        if self.same_label_in_row:
            in_row = (row[:, None] == row) & (col[:, None] != col)
            effects += self.same_label_in_row * sum_over_pairs(in_row, "label", np.equal)
        if self.expensive_neighbour:
            effects += self.expensive_neighbour * sum_over_pairs(
                adjacent, "price", lambda own, other: np.tanh(np.log(other / own))
            )
        if self.discount_at_edge:
            discounted = visits.table.discounted.to_numpy().reshape(visits.records.shape)
            at_edge = np.isin(col, (0, self.cols - 1))
            effects += self.discount_at_edge * at_edge * np.take_along_axis(discounted, layouts, 1)
        return effects

    def compute_expected_clicks(self, visits: Visits, layouts: np.ndarray) -> float:
        """Returns the true expected number of clicks per page for `layouts` `[pages, tiles]`."""
        return float(self.compute_click_probabilities(visits, layouts).sum(1).mean())

    def compute_expected_revenue(self, visits: Visits, layouts: np.ndarray) -> float:
        """Returns the true expected sum of the clicked records' prices per page."""
        prices = self.get_prices(visits, layouts)
        return float((self.compute_click_probabilities(visits, layouts) * prices).sum(1).mean())

    def get_prices(self, visits: Visits, layouts: np.ndarray) -> np.ndarray:
        """Returns the price on each tile, `[pages, tiles]`, and 0 on empty tiles."""
        records = np.take_along_axis(visits.records, layouts, 1)
        return self.catalogue.price.to_numpy()[records] * (layouts != EMPTY)

    def generate_logged_visits(self, page_count: int, seed: int = 0) -> Visits:
        """Returns the requests from which `logs(page_count, seed=seed)` is generated."""
        return self.visits(page_count, 2 * len(self.template), seed)

    def logs(
        self, pages: int, shuffled: float = 0.0, seed: int = 0, unviewed: UnviewedRows = "keep"
    ) -> pd.DataFrame:
        """Returns click logs of the logging policy, which has two candidates for each tile.

        Args:
            pages: The number of pages.
            shuffled: The fraction of pages whose items are permuted uniformly. If it is above 0,
                a column `randomized` marks those pages.
            seed: Each seed gives different users, page ids and clicks.
            unviewed: How to log the rows that the user did not reach. `"keep"` logs them without
                clicks, `"drop"` omits them, and `"flag"` keeps them and adds a column `viewed`.
        """
        if unviewed not in get_args(UnviewedRows):
            raise InputError(
                f"`unviewed` must be one of {get_args(UnviewedRows)}. Received: {unviewed!r}."
            )
        tile_count, visits = len(self.template), self.generate_logged_visits(pages, seed)
        layouts = self.compute_logged_layouts(visits)
        rng = np.random.default_rng([self.seed, 3, seed])
        uniform_noise, is_shuffled = rng.random(layouts.shape), rng.random(pages) < shuffled
        layouts[is_shuffled] = rng.permuted(layouts[is_shuffled], axis=1)
        clicks, viewed = self.behaviour.sample_outcomes(
            self._compute_impressions(visits, layouts),
            uniform_noise.reshape(pages, self.rows, self.cols),
            rng,
        )
        shown = visits.table.iloc[(layouts + 2 * tile_count * np.arange(pages)[:, None]).ravel()]
        row, col = np.tile(self.template.coordinates, (pages, 1)).T
        flags = {"randomized": np.repeat(is_shuffled, tile_count).astype(int)} if shuffled else {}
        if unviewed == "flag":
            flags["viewed"] = viewed.ravel().astype(int)
        table = shown.reset_index(drop=True).assign(
            **flags, row=row, col=col, click=clicks.ravel().astype(int)
        )
        return table[viewed.ravel()].reset_index(drop=True) if unviewed == "drop" else table

    def compute_true_lift(
        self, logs: Logs, layouts: np.ndarray, page_count: int, seed: int = 0
    ) -> float:
        """Returns the true relative lift in clicks of `layouts`, on the non-randomized pages.

        Args:
            logs: Pages that were read from `self.logs(page_count, seed=seed)`.
            layouts: `[pages, tiles]`, indices into each page's items in their logged order.
        """
        visits = self.generate_logged_visits(page_count, seed)
        page_ids = visits.table.page_id.to_numpy()[:: visits.records.shape[1]]
        indices = pd.Index(page_ids).get_indexer(logs.pages.ids[logs.production])
        logged = self.compute_logged_layouts(visits)
        rearranged = logged.copy()
        rearranged[indices] = np.take_along_axis(logged[indices], layouts[logs.production], 1)
        rearranged_clicks = self.compute_click_probabilities(visits, rearranged)[indices].sum()
        logged_clicks = self.compute_click_probabilities(visits, logged)[indices].sum()
        return float(rearranged_clicks / logged_clicks - 1)

    def read_layouts(self, visits: Visits, placements: pd.DataFrame) -> np.ndarray:
        """Converts a table of `page_id, item_id, row, col` to layouts `[pages, tiles]`."""
        keys = ["page_id", "item_id"]
        row_indices = pd.MultiIndex.from_frame(visits.table[keys]).get_indexer(
            pd.MultiIndex.from_frame(placements[keys])
        )
        page, candidate = np.divmod(row_indices, visits.records.shape[1])
        layouts = np.full((len(visits.records), len(self.template)), EMPTY)
        layouts[page, self.template.box[placements.row, placements.col]] = candidate
        return layouts


def _compute_threshold_terms(features: dict[str, np.ndarray], last_spend: np.ndarray) -> np.ndarray:
    """Returns `[pages, candidates]`: a sum of three centred, discontinuous interactions."""
    price, age_in_days = features["price"], features["age_in_days"]
    is_top_rated = features["is_rated"] & (features["stars"] >= 4.0)
    is_near_last_spend = (price > 0.7 * last_spend) & (price < 1.3 * last_spend)
    terms = (
        is_top_rated == (price > 20),
        is_near_last_spend & (age_in_days > 500),
        (last_spend > 25) == (age_in_days > 900),
    )
    return np.sum(terms, 0) - len(terms) / 2
