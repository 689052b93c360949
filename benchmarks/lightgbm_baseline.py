"""The end-to-end baseline: LightGBM with the tile as a feature, followed by a sort.

    lightgbm_baseline.py train LOGS MODEL
    lightgbm_baseline.py layout MODEL REQUESTS OUT each_tile|once

`each_tile` scores every candidate on every tile, which gives a tile order for each page.
`once` is the minimum cost: one score per candidate, and one tile order for all pages. The commands
use a 5x6 grid.
"""

import sys

import lightgbm
import numpy as np
import pandas as pd

COMMAND_GRID_SHAPE = (5, 6)


def select_features(table: pd.DataFrame) -> pd.DataFrame:
    table = table.drop(columns=["page_id", "click", "viewed"], errors="ignore")
    dtypes = dict.fromkeys(table.select_dtypes("str"), "category")
    return table.astype(dtypes | dict.fromkeys(table.select_dtypes("datetime"), "int64"))


def train_model(logs: pd.DataFrame) -> lightgbm.Booster:
    """Fits the click probability, with early stopping on a tenth of the pages."""
    table, is_validation = select_features(logs), pd.factorize(logs.page_id)[0] % 10 == 0
    training = lightgbm.Dataset(table[~is_validation], logs.click[~is_validation])
    validation = training.create_valid(table[is_validation], logs.click[is_validation])
    settings = {"objective": "binary", "learning_rate": 0.05, "min_data_in_leaf": 200}
    settings |= {"cat_smooth": 100, "cat_l2": 100, "verbose": -1}
    early_stopping = lightgbm.early_stopping(30, verbose=False)
    return lightgbm.train(settings, training, 1000, [validation], callbacks=[early_stopping])


def compute_placements(
    model: lightgbm.Booster,
    requests: pd.DataFrame,
    grid_shape: tuple[int, ...],
    each_tile: bool = True,
    value_column: str | None = None,
) -> pd.DataFrame:
    """Sorts the candidates onto the learned examination map, as `page_id, item_id, row, col`.

    Args:
        requests: Consecutive rows for each page, and the same number of candidates on all pages.
        value_column: The column by which each candidate's click probability is multiplied.
    """
    tiles = pd.DataFrame(np.ndindex(grid_shape), columns=["row", "col"])
    table, page_count = select_features(requests), requests.page_id.nunique()

    def predict_on_tiles(rows: pd.DataFrame, tiles: pd.DataFrame) -> np.ndarray:
        tile_inputs = (
            rows.assign(**tile)[model.feature_name()] for tile in tiles.to_dict("records")
        )
        return np.stack([model.predict(inputs) for inputs in tile_inputs], -1)

    probabilities = predict_on_tiles(table, tiles if each_tile else tiles[:1])
    probabilities = probabilities.reshape(page_count, len(table) // page_count, -1)
    if each_tile:
        examination = probabilities.mean(1)
    else:
        examination = predict_on_tiles(table[:1000], tiles).mean(0)[None]
    item_scores = probabilities.mean(2)
    if value_column:
        item_scores *= requests[value_column].to_numpy().reshape(item_scores.shape)
    top_items = np.argsort(-item_scores, 1)[:, : len(tiles)]
    layouts = np.take_along_axis(top_items, np.argsort(np.argsort(-examination, 1), 1), 1)
    rows = (layouts + item_scores.shape[1] * np.arange(page_count)[:, None]).ravel()
    coordinates = {axis: np.tile(values, page_count) for axis, values in tiles.items()}
    return requests[["page_id", "item_id"]].iloc[rows].assign(**coordinates)


def write_model(logs_file: str, model_file: str) -> None:
    train_model(pd.read_csv(logs_file)).save_model(model_file)


def write_layouts(model_file: str, requests_file: str, output_file: str, scoring: str) -> None:
    model, requests = lightgbm.Booster(model_file=model_file), pd.read_csv(requests_file)
    placements = compute_placements(model, requests, COMMAND_GRID_SHAPE, scoring == "each_tile")
    placements.to_csv(output_file, index=False)


if __name__ == "__main__":
    {"train": write_model, "layout": write_layouts}[sys.argv[1]](*sys.argv[2:])
