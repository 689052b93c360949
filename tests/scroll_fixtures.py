"""Logs whose pages end early, for each cause."""

import numpy as np
import pandas as pd


def create_full_table(row_count, column_count, page_count=600, seed=0):
    """Returns full pages in random order, on which `quality` is the click probability."""
    rng = np.random.default_rng(seed)
    pages, tiles = np.divmod(
        np.arange(page_count * row_count * column_count), row_count * column_count
    )
    quality = rng.uniform(0, 0.3, len(pages)).round(3)
    return pd.DataFrame(
        {
            "page_id": pages,
            "item_id": rng.integers(200, size=len(pages)),
            "query": [f"q{index}" for index in rng.integers(40, size=page_count)[pages]],
            "quality": quality,
            "row": tiles // column_count,
            "col": tiles % column_count,
            "click": (rng.random(len(pages)) < quality).astype(int),
        }
    )


def draw_page_values(table, values, seed=1):
    """Returns one of `values` for each row of `table`, constant within a page."""
    return np.random.default_rng(seed).choice(values, table.page_id.max() + 1)[table.page_id]


def simulate_viewed(table, exit_probability=0.25):
    """Returns whether each row is reached, if users leave after a row with `exit_probability`."""
    noise = np.random.default_rng(2).random((table.page_id.max() + 1, table.row.max() + 1))
    exits = noise[table.page_id, table.row] < exit_probability
    exit_rows = table.row.where(exits, table.row.max())
    return table.row <= exit_rows.groupby(table.page_id).transform("min")


def truncate(table, exit_probability=0.25):
    return table[simulate_viewed(table, exit_probability)]


def limit_sizes(table, sizes):
    """Keeps the first `sizes` items of each page, in reading order."""
    return table[table.groupby("page_id").cumcount() < sizes]
