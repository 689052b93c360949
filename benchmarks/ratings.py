"""Compares the response model with matrix factorization, on logs that have only ids.

    python benchmarks/ratings.py RATINGS_FILE OUTPUT_DIRECTORY [--candidates rated] [--seeds 3]

The first three tab-separated columns of RATINGS_FILE are a user, an item and a rating from 1 to 5,
as in MovieLens 100K's `u.data`. A header is optional. The ratings are the true attractiveness, and
the clicks are simulated: the logging policy ranks by noisy popularity, and examination depends on
the tile. Both models are fitted on 80% of the pages. The factorization selects its regularization
on the other 20%, which the response model does not use.

Writes `results.csv` with the fraction of the attainable lift in true clicks on new requests, for
layouts that sort the items by examination.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from scipy import optimize, special

import tile_tf
from tile_tf.data.pages import Logs
from tile_tf.datasets import to_batch
from tile_tf.models.baselines import sort_by_examination
from tile_tf.trainers import stages

ROW_COUNT, COLUMN_COUNT, CANDIDATE_COUNT, REQUEST_COUNT = 3, 4, 36, 3000
TILE_COUNT = ROW_COUNT * COLUMN_COUNT
EXAMINATION = np.outer(0.7 ** np.arange(ROW_COUNT), 0.88 ** np.arange(COLUMN_COUNT)).ravel()
ATTRACTIVENESS_BY_RATING = np.array([0.03, 0.01, 0.02, 0.08, 0.3, 0.5])  # Index 0 is unrated.
FACTORIZATION_WIDTHS = (8, 32)
L2_PENALTIES = (16.0, 12.0, 9.0, 7.0, 5.5, 4.0, 3.0, 2.0)


@dataclass(frozen=True)
class Requests:
    """`users` `[pages]`, and their `items` `[pages, candidates]` in the logging policy's order."""

    users: np.ndarray
    items: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        page = np.repeat(np.arange(len(self.users)), self.items.shape[1])
        return pd.DataFrame(
            {"page_id": page, "user_id": self.users[page], "item_id": self.items.ravel()}
        )


class Simulator:
    """Generates requests and clicks from `ratings` `[users, items]`, in which 0 is unrated.

    Args:
        candidates: `"popular"` samples a request's candidates in proportion to their rating
            counts. `"rated"` samples them uniformly from the items that the user rated.
    """

    def __init__(self, ratings: np.ndarray, candidates: str) -> None:
        self.attractiveness = ATTRACTIVENESS_BY_RATING[ratings]
        self._popularity = (ratings > 0).sum(0)
        weights = ratings > 0 if candidates == "rated" else self._popularity[None]
        self._weights = np.broadcast_to(weights, ratings.shape)
        self._users = np.flatnonzero((self._weights > 0).sum(1) >= CANDIDATE_COUNT)

    def generate_requests(self, page_count: int, rng: np.random.Generator) -> Requests:
        users = rng.choice(self._users, page_count)
        items = np.empty((page_count, CANDIDATE_COUNT), int)
        for page, user in enumerate(users):
            weights = self._weights[user]
            items[page] = rng.choice(len(weights), CANDIDATE_COUNT, False, weights / weights.sum())
        scores = np.log(self._popularity[items]) + rng.normal(0, 2, items.shape)
        return Requests(users, np.take_along_axis(items, np.argsort(-scores, 1), 1))

    def generate_logs(self, page_count: int, rng: np.random.Generator) -> pd.DataFrame:
        requests = self.generate_requests(page_count, rng)
        logs = Requests(requests.users, requests.items[:, :TILE_COUNT]).to_frame()
        tile = np.arange(len(logs)) % TILE_COUNT
        clicks = rng.binomial(
            1, self.attractiveness[logs.user_id, logs.item_id] * EXAMINATION[tile]
        )
        return logs.assign(row=tile // COLUMN_COUNT, col=tile % COLUMN_COUNT, click=clicks)

    def compute_lift_fraction(self, requests: Requests, layouts: np.ndarray) -> float:
        """Returns 0 for the logging policy's `layouts` `[pages, tiles]`, and 1 for the optimum."""
        values = self.attractiveness[requests.users[:, None], requests.items]
        clicks, logged_clicks, optimal_clicks = (
            (np.take_along_axis(values, indices, 1) @ EXAMINATION).mean()
            for indices in (layouts, np.arange(TILE_COUNT)[None], sort_items(values, EXAMINATION))
        )
        return float((clicks - logged_clicks) / (optimal_clicks - logged_clicks))


def read_ratings(path: Path) -> np.ndarray:
    """Returns `[users, items]`, with 0 for an unrated item."""
    table = pd.read_csv(path, sep="\t", header=None, usecols=range(3), dtype=str)
    table = table[pd.to_numeric(table[2], errors="coerce").notna()]
    users, items = (pd.factorize(table[column])[0] for column in (0, 1))
    ratings = np.zeros((users.max() + 1, items.max() + 1), int)
    ratings[users, items] = np.ceil(table[2].astype(float))
    return ratings


def sort_items(item_scores: np.ndarray, tile_scores: np.ndarray) -> np.ndarray:
    """Returns the layouts that match items and tiles by descending score."""
    return np.argsort(-item_scores, 1)[:, np.argsort(np.argsort(-tile_scores))]


def fit_factorization(
    logs: pd.DataFrame, is_validation: np.ndarray, shape: tuple[int, ...], width: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fits `sigmoid(user . item + user bias + item bias + tile bias)` with L-BFGS.

    Returns:
        The logits `[users, items]`, the tile biases, and the L2 penalty with the lowest validation
        log loss. The search descends `L2_PENALTIES` until that loss rises.
    """
    rng, (user_count, item_count) = np.random.default_rng(0), shape
    pairs = (logs.user_id * item_count + logs.item_id).to_numpy()
    tiles, clicks = (logs.row * COLUMN_COUNT + logs.col).to_numpy(), logs.click.to_numpy()
    training, validation = (
        (pairs[mask], tiles[mask], clicks[mask]) for mask in (~is_validation, is_validation)
    )

    def unpack_weights(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the user and item factors. Their last two columns multiply to the biases."""
        users, items = np.split(weights[TILE_COUNT:].reshape(-1, width + 1), [user_count])
        return np.insert(users, width + 1, 1, 1), np.insert(items, width, 1, 1)

    def compute_loss(
        weights: np.ndarray, impressions: tuple[np.ndarray, ...], penalty: float
    ) -> tuple[float, np.ndarray]:
        (users, items), (pairs, tiles, clicks) = unpack_weights(weights), impressions
        logits = (users @ items.T).take(pairs) + weights[tiles] / tile_scale
        probabilities = special.expit(logits)
        residuals, penalized = probabilities - clicks, weights[TILE_COUNT:]
        matrix = np.bincount(pairs, residuals, user_count * item_count).reshape(shape)
        gradients = np.delete(matrix @ items, width + 1, 1), np.delete(matrix.T @ users, width, 1)
        loss = -np.log(np.abs(1 - clicks - probabilities)).sum()
        return loss + penalty * (penalized @ penalized) / 2, np.append(
            np.bincount(tiles, residuals) / tile_scale,
            np.vstack(gradients).ravel() + penalty * penalized,
        )

    tile_scale = 10.0  # Preconditions the tile biases, which have the most impressions.
    weights = np.zeros(TILE_COUNT + (user_count + item_count) * (width + 1))
    weights[:TILE_COUNT] = tile_scale * special.logit(clicks.mean())
    best_loss, best_weights, best_penalty = np.inf, weights, np.nan
    for penalty in L2_PENALTIES:
        # The noise reactivates the dimensions that the previous penalty set to 0.
        weights = optimize.minimize(
            compute_loss,
            weights + rng.normal(0, 0.03, len(weights)),
            (training, penalty),
            "L-BFGS-B",
            jac=True,
            options={"maxiter": 50, "maxcor": 5},
        ).x
        if (loss := compute_loss(weights, validation, 0)[0]) > best_loss:
            break
        best_loss, best_weights, best_penalty = loss, weights, penalty
    users, items = unpack_weights(best_weights)
    return users @ items.T, best_weights[:TILE_COUNT], best_penalty


def fit_response_model(
    training: Logs, validation: Logs, settings: tile_tf.ResponseSettings, seed: int
) -> tile_tf.ResponseModel:
    keras.utils.set_random_seed(seed)
    exposure = tile_tf.Exposure.of(training)
    model = tile_tf.ResponseModel(training.schema, training.template, exposure, settings, seed=seed)
    stages.fit_response(
        stages.compile_response(model), training, validation, stages.FitOptions(seed)
    )
    return model


def compute_layouts(model: tile_tf.ResponseModel, requests: Requests) -> np.ndarray:
    batch = to_batch(tile_tf.read_requests(requests.to_frame(), model.schema))
    return sort_by_examination(model.compute_placement_scores(batch), batch.item_mask)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ratings_file", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--candidates", choices=("popular", "rated"), default="popular")
    parser.add_argument("--pages", type=int, default=40_000)
    parser.add_argument("--seeds", type=int, default=1, help="the number of training seeds")
    parser.add_argument("--config", type=Path, help="a settings file, as for `tile-tf train`")
    arguments = parser.parse_args()
    settings = (
        tile_tf.Settings.from_toml(arguments.config) if arguments.config else tile_tf.Settings()
    )

    rng, ratings = np.random.default_rng(0), read_ratings(arguments.ratings_file)
    simulator = Simulator(ratings, arguments.candidates)
    table = simulator.generate_logs(arguments.pages, rng)
    requests = simulator.generate_requests(REQUEST_COUNT, rng)
    logs = tile_tf.read_logs(table, f"{ROW_COUNT}x{COLUMN_COUNT}")
    is_validation = logs.pages.ids.astype(int) % 5 == 0
    training, validation = logs.select(~is_validation), logs.select(is_validation)

    results = []

    def record_result(name: str, layouts: np.ndarray, start_time: float) -> None:
        fraction = simulator.compute_lift_fraction(requests, layouts)
        results.append((name, round(fraction, 3), round(time.process_time() - start_time, 1)))
        print(f"{name}: {fraction:.3f} of the attainable lift", flush=True)

    for width in FACTORIZATION_WIDTHS:
        start_time = time.process_time()
        logits, tile_biases, penalty = fit_factorization(
            table, table.page_id.to_numpy() % 5 == 0, ratings.shape, width
        )
        layouts = sort_items(logits[requests.users[:, None], requests.items], tile_biases)
        record_result(f"factorization, width {width}, L2 penalty {penalty:g}", layouts, start_time)
    for seed in range(arguments.seeds):
        start_time = time.process_time()
        model = fit_response_model(training, validation, settings.response, seed)
        name = f"response model, width {model.settings.id_width}, seed {seed}"
        record_result(name, compute_layouts(model, requests), start_time)
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(results, columns=["model", "lift_fraction", "cpu_seconds"]).to_csv(
        arguments.output_directory / "results.csv", index=False
    )


if __name__ == "__main__":
    main()
