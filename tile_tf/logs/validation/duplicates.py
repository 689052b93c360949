"""Detects pages that were logged several times under different ids."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tile_tf.data.pages import Logs
from tile_tf.logs.validation.faults import MIN_LOG_EVIDENCE, Fault

_MIN_COPY_FRACTION = 0.01
# The fraction of the click disagreements expected by chance that copies may have.
_MAX_DISAGREEMENT_RATIO = 0.1


def check_duplicate_pages(logs: Logs) -> Fault | None:
    """Tests whether pages with equal items also have equal clicks, far more often than by chance.

    A deterministic logging policy repeats layouts, but their clicks are independent. Where it
    does, copies are found among the pages whose page features and times are equal too.
    """
    pages = np.arange(len(logs))
    groups = np.zeros(len(logs), np.int64)
    for columns in (_iterate_item_columns(logs), _iterate_page_columns(logs)):
        for values in columns:
            indices, labels = pd.factorize(values[pages], use_na_sentinel=False)
            groups = pd.factorize(groups * len(labels) + indices)[0]
            is_repeated = np.bincount(groups)[groups] > 1
            pages, groups = pages[is_repeated], groups[is_repeated]
            if len(pages) < _MIN_COPY_FRACTION * len(logs):
                return None
        if copy_count := _count_copies(logs, pages[np.argsort(groups)], np.sort(groups)):
            return Fault(
                f"{copy_count:,} of {len(logs):,} pages are duplicates: they repeat the items and "
                "the clicks of a page with another id, as after retried events or a join that "
                "multiplies rows. Copies make the model overconfident, and overlap with the "
                "held-out pages. Keep one copy of each page view."
            )
    return None


def _iterate_item_columns(logs: Logs) -> Iterator[np.ndarray]:
    """Yields the page sizes, and then the id `[pages]` of each page's first, second, ... item."""
    pages = logs.pages
    yield pages.sizes
    for index in range(pages.sizes.max()):
        yield pages.columns[logs.schema.item][pages.starts + np.minimum(index, pages.sizes - 1)]


def _iterate_page_columns(logs: Logs) -> Iterator[np.ndarray]:
    yield from (logs.pages.columns[f.name] for f in logs.schema.features if f.scope == "page")
    if logs.times is not None:
        yield logs.times


def _count_copies(logs: Logs, pages: np.ndarray, groups: np.ndarray) -> int:
    """Returns how many `pages` equal their predecessor in `groups`, or 0 if chance explains it."""
    packed = np.ascontiguousarray(np.packbits(logs.clicks[pages] > 0, axis=1))
    patterns = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
    has_click, is_pair = packed.max(1) > 0, groups[1:] == groups[:-1]
    is_equal = is_pair & (patterns[1:] == patterns[:-1])
    # Pairs without any click are equal under both hypotheses.
    is_informative = is_pair & (has_click[1:] | has_click[:-1])
    if not is_informative.any() or is_equal.sum() < _MIN_COPY_FRACTION * len(logs):
        return 0
    frequencies = np.bincount(patterns[has_click]) / len(pages)
    expected = np.sum(frequencies**2) / (1 - np.mean(~has_click) ** 2)
    agreement = is_equal[is_informative].mean()
    if 1 - agreement > _MAX_DISAGREEMENT_RATIO * (1 - expected):
        return 0
    # Groups, not pairs, are the independent unit: one popular page may have a dominant click.
    group_count = len(np.unique(groups[1:][is_informative]))
    is_significant = group_count * np.log(agreement / expected) > MIN_LOG_EVIDENCE
    return int(is_equal.sum()) if is_significant else 0
