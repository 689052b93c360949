"""Recognizes the logs of an A/B test by a column that names its arms."""

import re

import numpy as np

from tile_tf.data.pages import SourceMetadata
from tile_tf.errors import InputError, format_argument
from tile_tf.logs.page_index import PageIndex
from tile_tf.tables.rows import Source, read_batches
from tile_tf.tables.table import Table

_BATCH_CELL_COUNT = 2_000_000
_MAX_ARM_COUNT = 8
# These match names and values in lowercase, without separators.
_ARM_NAME = re.compile(
    r"(ab(test)?|exp(eriment)?|test|treatment)(arm|variant|variation|group|bucket|cell)(id|name)?"
    r"|arm(id|name)?|variant|variation|ab(test)?|(is)?treat(ment|ed)"
)
_GROUP_NAME = re.compile(r".*(group|bucket|cohort|experiment|variant|arm|split|test)(id|name)?")
_CONTROL_VALUE = re.compile(r"(control|ctrl|holdout|holdback|baseline)(group)?[a-d\d]?")
_TREATMENT_VALUE = re.compile(r"(treatment|treated|test|variant|challenger).*")
_EXPLORATION_VALUE = re.compile(r".*(explor|shuffl|random).*")


def reject_experiment_logs(source: Source, metadata: SourceMetadata) -> None:
    """Raises `InputError` if a page-level column without a use names the arms of an A/B test.

    Randomized pages are left out, since a column that only marks exploration names no arms.

    Args:
        metadata: From reading `source` with a model's schema.
    """
    values_by_column: dict[str, set[str]] = {name: set() for name in metadata.unused_columns}
    if not values_by_column:
        return
    page_column = metadata.roles["page"]
    for rows in read_batches(source, page_column, _BATCH_CELL_COUNT):
        if not rows.find_nonempty().any():
            continue
        table = Table(rows, page_column)
        page_index = PageIndex(table, page_column, sort=False)
        is_production = np.ones(len(table), bool)
        if randomized := metadata.roles.get("randomized"):
            is_production = table.parse_numbers(randomized) == 0
        for name, values in list(values_by_column.items()):
            column = table[name]
            values |= set(column.labels[np.unique(column.indices[is_production])]) - {""}
            if len(values) > _MAX_ARM_COUNT or page_index.find_varying_rows(column.indices).any():
                del values_by_column[name]
        if not values_by_column:
            return
    for name, values in values_by_column.items():
        if _are_arms(name, values):
            raise InputError(
                f"{metadata.label} looks like an A/B test: column {name!r} has the arms "
                f"{', '.join(map(repr, sorted(values)))}, which evaluate would pool. To compare "
                f"them, run tile-tf abtest with {format_argument('arm', name)} and `control`. To "
                "evaluate a model anyway, give the pages of one arm, or set `pool_arms=True`."
            )


def _are_arms(name: str, values: set[str]) -> bool:
    name = _remove_separators(name)
    arms = {arm for arm in map(_remove_separators, values) if not _EXPLORATION_VALUE.fullmatch(arm)}
    if len(arms) < 2:
        return False
    has_control = any(map(_CONTROL_VALUE.fullmatch, arms))
    return bool(
        _ARM_NAME.fullmatch(name)
        or (_GROUP_NAME.fullmatch(name) and (has_control or arms == {"a", "b"}))
        or (has_control and (len(arms) == 2 or any(map(_TREATMENT_VALUE.fullmatch, arms))))
    )


def _remove_separators(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())
