"""Finds pages that were logged several times under different ids."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from tile_tf.data.schema import normalize_name
from tile_tf.tables.table import Table

_MIN_UNANIMOUS_FRACTION = 0.8


def hash_rows(table: Table, names: Iterable[str]) -> np.ndarray:
    """Returns a uint64 hash `[rows]` of the columns `names`, whatever their order."""
    hashes = np.zeros(len(table), np.uint64)
    for name in sorted(names, key=normalize_name):
        column = table[name]
        label_hashes = pd.util.hash_array(column.labels, categorize=False)
        hashes = pd.util.hash_array(hashes + label_hashes[column.indices])
    return hashes


def find_copied_pages(pages: pd.DataFrame, has_click: pd.Series) -> np.ndarray:
    """Returns a mask `[pages]` of the copies, without the first page of each group.

    A deterministic logging policy also shows equal pages, and dropping those would bias its arm.
    They differ from copies in that their clicks vary. So equal pages are copies only if, in nearly
    all groups with the same context and a click, the outcomes are equal too.

    Args:
        pages: `ExperimentLogs.pages`.
    """
    repeated = pages.assign(has_click=has_click)[pages.duplicated(["arm", "context"], keep=False)]
    groups = repeated.groupby(["arm", "context"])
    is_unanimous = groups.content.nunique()[groups.has_click.any()] == 1
    if not len(is_unanimous) or is_unanimous.mean() < _MIN_UNANIMOUS_FRACTION:
        return np.zeros(len(pages), bool)
    return pages.duplicated(["arm", "content"]).to_numpy()
