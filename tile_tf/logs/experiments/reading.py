"""Reads the logs of an A/B test shard by shard, and keeps one row for each page."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa

from tile_tf.data.experiment import CLICKS, ExperimentLogs
from tile_tf.data.schema import Roles
from tile_tf.data.vocabulary import compute_vocabulary_keys, normalize_category
from tile_tf.logs.click_logs import read_flags
from tile_tf.logs.experiments.columns import ExperimentColumns, find_experiment_columns
from tile_tf.logs.experiments.copies import find_copied_pages, hash_rows
from tile_tf.logs.optional_columns import read_click_values, read_times
from tile_tf.logs.page_index import PageIndex, check_id_precision
from tile_tf.tables.column import Column
from tile_tf.tables.partition import partition_rows
from tile_tf.tables.rows import Source
from tile_tf.tables.table import Table

_MAX_OUTCOME = 1e15


def read_experiment_logs(
    source: Source,
    roles: Roles,
    arm: str,
    user: str | None,
    outcomes: Sequence[str] = (),
    is_pre_period: bool = False,
) -> ExperimentLogs:
    """Reads logs with one row for each impression. `find_experiment_columns` has the arguments."""
    columns, shards = None, []
    with closing(partition_rows(source, roles.page)) as partitions:
        for rows in partitions:
            table = Table(rows, roles.page)
            columns = columns or find_experiment_columns(
                table, roles, arm, user, outcomes, is_pre_period
            )
            shards.append(_summarize_pages(table, columns))
    pages, totals, features = (
        pd.concat([getattr(shard, name) for shard in shards], ignore_index=True)
        for name in ("pages", "outcomes", "features")
    )
    pages["arm"] = _unify_spellings(pages.arm)
    for name in features.select_dtypes(exclude="number"):
        features[name] = _unify_spellings(features[name])
    is_kept = ~find_copied_pages(pages, totals[CLICKS] > 0)
    return ExperimentLogs(
        pages[is_kept],
        totals[is_kept],
        features[is_kept],
        shards[0].user_column,
        shards[0].has_dates,
        repeated_row_count=sum(shard.repeated_row_count for shard in shards),
        copied_page_count=int((~is_kept).sum()),
    )


def find_arm(name: object, arms: Sequence[str]) -> str | None:
    """Returns the one of `arms` that `name` is a spelling of, or None."""
    column = Column(pa.array([str(name).strip()]), np.zeros(1, int))
    key = normalize_category(_get_arm_labels(column)[0])
    return next((arm for arm in arms if normalize_category(arm) == key), None)


def _get_arm_labels(column: Column) -> np.ndarray:
    """Returns the labels `[texts]`. `none` is an arm, although elsewhere it is a missing value."""
    return np.where(column.matches("(?i:none)"), column.texts, column.labels)


def _unify_spellings(labels: pd.Series) -> pd.Series:
    """Replaces the labels that differ only in letter case or Unicode form by the most frequent."""
    spellings: dict[str, str] = {}
    distinct = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    return labels.map({x: spellings.setdefault(normalize_category(x), x) for x in distinct})


def _summarize_pages(table: Table, columns: ExperimentColumns) -> ExperimentLogs:
    page_index = PageIndex(table, columns.page, sort=True)
    names = {name for name in table.names if name not in (columns.page, columns.arm)}
    content = hash_rows(table, names)
    context = hash_rows(table, names - {columns.click, *columns.outcomes})
    is_kept = np.ones(len(table), bool)
    if columns.has_row_key:
        is_kept = (
            ~pd.DataFrame({"page": page_index.page_indices, "row": content}).duplicated().values
        )

    def sum_by_page(values: np.ndarray) -> np.ndarray:
        totals = np.zeros(len(page_index.ids), values.dtype)
        np.add.at(totals, page_index.page_indices[is_kept], values[is_kept])
        return totals

    pages = pd.DataFrame(
        {"id": page_index.ids, "user": "", "arm": "", "time": np.nan}
        | {"context": sum_by_page(context), "content": sum_by_page(content)}
    )
    if name := columns.arm:
        labels = _get_arm_labels(table[name])
        keys = compute_vocabulary_keys(labels, are_identifiers=False)
        pages["arm"] = labels[_read_page_indices(table, name, keys, page_index)]
    if name := columns.user:
        check_id_precision(table, name)
        labels = table[name].labels
        pages["user"] = labels[_read_page_indices(table, name, labels, page_index)]
    if name := columns.time:
        pages["time"] = read_times(table, name, page_index)
    has_dates = bool(
        name and table[name].has_date_prefix.any() and np.isnan(table[name].numbers).all()
    )

    clicks, totals = read_flags(table, columns.click), {}
    if name := columns.price:
        totals[name] = sum_by_page(clicks * read_click_values(table, name, clicks, is_feature=True))
    for name in columns.outcomes:
        values = table.parse_numbers(name)
        table.reject_rows(name, np.abs(values) > _MAX_OUTCOME, f"is above {_MAX_OUTCOME:g}.")
        aggregate = page_index.get_first_values if name in columns.page_outcomes else sum_by_page
        totals[name] = aggregate(np.nan_to_num(values))
    totals[CLICKS] = sum_by_page(clicks.astype(float))
    order = list(dict.fromkeys([columns.value or CLICKS, CLICKS, *totals]))

    features = pd.DataFrame(index=pages.index)
    for name, kind in columns.features.items():
        values = table[name].numbers if kind == "number" else table[name].labels
        features[name] = values[page_index.get_first_values(table[name].indices)]
    outcomes = pd.DataFrame(totals)[order]
    return ExperimentLogs(
        pages, outcomes, features, columns.user, has_dates, int((~is_kept).sum()), 0
    )


def _read_page_indices(
    table: Table, name: str, keys: np.ndarray, page_index: PageIndex
) -> np.ndarray:
    """Returns each page's text index. All rows of a page must have equal `keys` `[texts]`."""
    indices = table[name].indices
    table.reject_rows(
        name,
        page_index.find_varying_rows(pd.factorize(keys)[0][indices]),
        "differs from the rest of its page. Write one value on all rows of a page, and give each "
        "page view an id that is unique across the arms and the files.",
    )
    return page_index.get_first_values(indices)
