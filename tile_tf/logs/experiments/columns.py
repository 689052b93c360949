"""Decides which columns of an A/B test's logs are outcomes, and which are page features."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tile_tf.data.schema import RULE_COLUMNS, Kind, Roles
from tile_tf.data.vocabulary import is_identifier
from tile_tf.errors import InputError, InputWarning
from tile_tf.logs.click_logs import read_flags
from tile_tf.logs.optional_columns import is_known_before_click
from tile_tf.logs.page_index import PageIndex
from tile_tf.logs.schema_inference import IGNORE_HINT
from tile_tf.logs.type_inference import infer_kind
from tile_tf.tables.table import Table

_DEFAULT_USER_COLUMN = "user_id"
_OUTCOME_NAME = re.compile(
    r"(?i)(is_|has_)?(add(ed)?_to_)?"
    r"(cart|purchased?|bought|ordered|booked|booking|conversion|converted|revenue|gmv)s?"
)
_LAYOUT_COLUMNS = ("layer", "row", "col", "position", "randomized", "propensity", "viewed")


@dataclass(frozen=True)
class ExperimentColumns:
    """The table's column for each purpose.

    Attributes:
        has_row_key: Whether an item or tile column tells the rows of a page apart.
        price: A click value that is known before the click, and counts on clicked rows only.
        outcomes: The other outcomes beside the click. With a value, the first is that column.
        page_outcomes: The `outcomes` that repeat the page's total on each of its rows.
        features: The kind of each page feature: a number or a category.
    """

    page: str
    click: str
    arm: str | None
    user: str | None
    time: str | None
    value: str | None
    has_row_key: bool
    price: str | None
    outcomes: list[str]
    page_outcomes: set[str]
    features: dict[str, Kind]


def find_experiment_columns(
    table: Table,
    roles: Roles,
    arm: str,
    user: str | None,
    outcomes: Sequence[str],
    is_pre_period: bool,
) -> ExperimentColumns:
    """Infers the columns from `table`, which holds whole pages.

    Args:
        user: None selects `user_id` if it exists, and `""` selects no column.
        outcomes: Columns that are outcomes, beside the inferred ones.
        is_pre_period: Whether `arm` may be absent, and no features are needed.
    """
    if user is None:
        user = table.find_column(_DEFAULT_USER_COLUMN)
    if is_pre_period and not table.find_column(arm):
        arm = ""
    names = {f"roles.{role}": getattr(roles, role) for role in ("page", "click", "value", "time")}
    columns = {
        parameter: table.require_column(name, f"Name the column with `{parameter}`.")
        for parameter, name in (names | {"arm": arm, "user": user}).items()
        if name
    }
    parameter_by_column: dict[str, str] = {}
    for parameter, name in columns.items():
        if (first := parameter_by_column.setdefault(name, parameter)) != parameter:
            raise InputError(f"Column {name!r} cannot be both `{first}` and `{parameter}`.")
    page_index = PageIndex(table, columns["roles.page"], sort=True)
    clicks = read_flags(table, columns["roles.click"])
    value = columns.get("roles.value")
    is_price = value and (
        not clicks.any() or is_known_before_click(table, value, clicks, page_index)
    )
    declared = [table.require_column(name, "Correct `outcomes`.") for name in outcomes]
    reserved = {
        *columns.values(),
        *(table.require_column(name, IGNORE_HINT) for name in roles.ignore),
        *map(
            table.find_column, (roles.item, _DEFAULT_USER_COLUMN, *_LAYOUT_COLUMNS, *RULE_COLUMNS)
        ),
    }
    outcome_columns = [value] if value and not is_price else []
    outcome_columns += [name for name in dict.fromkeys(declared) if name not in columns.values()]
    features: dict[str, Kind] = {}
    for name in sorted(set(table.names) - reserved - set(declared), key=str.casefold):
        if is_identifier(name, ()):
            continue
        if _is_outcome(table, name, clicks, page_index):
            outcome_columns.append(name)
        elif not is_pre_period and (kind := _infer_page_feature_kind(table, name, page_index)):
            features[name] = kind
    return ExperimentColumns(
        page=columns["roles.page"],
        click=columns["roles.click"],
        arm=columns.get("arm"),
        user=columns.get("user"),
        time=columns.get("roles.time"),
        value=value,
        has_row_key=any(map(table.find_column, (roles.item, "position")))
        or all(map(table.find_column, ("row", "col"))),
        price=value if is_price else None,
        outcomes=outcome_columns,
        page_outcomes={name for name in outcome_columns if _is_page_total(table, name, page_index)},
        features=features,
    )


def _is_outcome(table: Table, name: str, clicks: np.ndarray, page_index: PageIndex) -> bool:
    """Returns whether a column is numeric, and is named as an outcome or follows the clicks."""
    column = table[name]
    if not np.isfinite(column.numbers[~column.is_missing]).all():
        if _OUTCOME_NAME.fullmatch(name):
            table.parse_numbers(name)  # Raises the error that names the value.
        return False
    if _OUTCOME_NAME.fullmatch(name):
        return True
    return bool(clicks.any()) and not is_known_before_click(table, name, clicks, page_index)


def _is_page_total(table: Table, name: str, page_index: PageIndex) -> bool:
    values = np.nan_to_num(table.parse_numbers(name))
    is_repeated = (page_index.get_first_values(values) != 0) & (page_index.sizes > 1)
    return bool(is_repeated.any() and not page_index.find_varying_rows(values).any())


def _infer_page_feature_kind(table: Table, name: str, page_index: PageIndex) -> Kind | None:
    column = table[name]
    if page_index.sizes.max() > 1 and not page_index.is_page_feature(
        column.indices, column.is_missing[column.indices]
    ):
        return None
    try:
        kind = infer_kind(table, name, suggest_override=False)
    except InputError as error:
        warnings.warn(f"{error} The report has no split by it.", InputWarning, stacklevel=2)
        return None
    if kind == "number" or (kind == "category" and not is_identifier(name, column.labels)):
        return kind
    return None
