"""Reads click logs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from tile_tf.data.pages import Leak, Logs, SourceMetadata
from tile_tf.data.schema import Roles, Schema
from tile_tf.data.schema_alignment import align_logs
from tile_tf.data.template import EMPTY, Template
from tile_tf.errors import InputError
from tile_tf.logs.optional_columns import (
    is_known_before_click,
    read_click_values,
    read_propensities,
    read_times,
    read_viewed,
)
from tile_tf.logs.page_index import PageIndex
from tile_tf.logs.positions import read_tile_indices
from tile_tf.logs.schema_inference import IGNORE_HINT, KINDS_HINT, infer_pages
from tile_tf.logs.short_pages import apply_reading, infer_reading
from tile_tf.logs.validation.leaks import LeakFinder
from tile_tf.tables.rows import Rows, Source
from tile_tf.tables.table import Table
from tile_tf.utils.parallel import map_parallel

_VOUCH_HINT = "Correct `roles.vouch`."


def read_logs(
    source: Source,
    template: Template | str,
    roles: Roles | None = None,
    kinds: Mapping[str, str] | None = None,
    *,
    like: Schema | None = None,
) -> Logs:
    """Reads logs with one row for each impression, and infers their schema.

    The result does not depend on the order of the rows or of the columns.

    Args:
        source: A DataFrame, or files, directories and glob patterns.
        template: A `Template`, such as one from `read_tiles`, or a grid such as `"5x6"`.
        roles: The column for each role.
        kinds: Overrides by column: `"number"`, `"category"`, `"id"` or `"date"`, and/or
            `"page"` or `"item"`, as in `"item number"`.
        like: A model's schema. Only its features are read, and the result has this schema, with
            its vocabularies and quantiles.

    Raises:
        InputError: If a file, a column or a value is invalid.
    """
    template, roles = Template.from_spec(template), roles or Roles()
    logs = parse_logs(Table(source, roles.page), template, roles, kinds, like)
    logs = apply_reading(logs, infer_reading(logs))
    return logs if like is None else align_logs(logs, like)[0]


def parse_logs(
    table: Table,
    template: Template,
    roles: Roles,
    kinds: Mapping[str, str] | None,
    reference_schema: Schema | None,
    require_clicks: bool = True,
) -> Logs:
    """Converts a table with one row for each impression to `Logs`, for `apply_reading`.

    Args:
        kinds: Overrides of the inferred kind and scope, by column.
        reference_schema: If given, it determines the features, and leaks are not checked.
        require_clicks: Whether constant clicks, a total reward of 0 or clicks that contradict
            `roles.viewed` are an error. In one shard of many they are not.
    """
    role_columns = _find_role_columns(table, roles, template.axes)
    page_index = PageIndex(table, role_columns["page"], sort=True)
    declared_columns = {role: name for role, name in role_columns.items() if hasattr(roles, role)}
    tile_indices = read_tile_indices(table, template, role_columns, roles.first_position)
    shape = (len(page_index.ids), len(template))
    slots = page_index.page_indices * len(template) + tile_indices
    row_by_slot = np.full(shape[0] * shape[1], EMPTY)
    row_by_slot[slots] = np.arange(len(slots))
    table.reject_rows(
        role_columns["page"],
        row_by_slot[slots] != np.arange(len(slots)),
        "has two items on one tile. Remove repeated rows, and give each page view a unique id.",
    )
    filled = row_by_slot.reshape(shape) != EMPTY

    def scatter_to_tiles(row_values: np.ndarray, fill_value: float = 0) -> np.ndarray:
        tile_values = np.full(shape, fill_value, np.float32)
        tile_values.ravel()[slots] = row_values
        return tile_values

    clicks = read_flags(table, role_columns["click"])
    if require_clicks:
        _check_clicks_vary(table, role_columns["click"], clicks)
    shuffled = _read_shuffled(table, role_columns.get("randomized"), page_index)

    if reference_schema is None:
        kinds = dict(kinds or {})
        ignored = [*roles.ignore, *_find_tile_feature_columns(table, template, tile_indices)]
    else:
        kinds = _get_schema_kinds(reference_schema, table, role_columns["item"])
        ignored = [name for name in table.names if name not in kinds]

    values = None
    if value_column := role_columns.get("value"):
        is_feature = value_column not in map(table.find_column, ignored) and (
            reference_schema is not None
            or is_known_before_click(table, value_column, clicks, page_index)
        )
        values = scatter_to_tiles(read_click_values(table, value_column, clicks, is_feature))
        if require_clicks and not (values * scatter_to_tiles(clicks)).any():
            raise InputError(
                f"{table.label}: no clicked row has a value above 0 in column {value_column!r}."
            )
        if is_feature:
            del role_columns["value"]
            kinds[value_column] = "item number"

    row_order = row_by_slot[row_by_slot != EMPTY]
    pages = infer_pages(table, page_index, row_order, role_columns, ignored, kinds)
    leaks: tuple[Leak, ...] = ()
    if reference_schema is None:
        item_indices = table[role_columns["item"]].indices
        page_indices = page_index.page_indices
        finder = LeakFinder(
            template, page_indices, item_indices, tile_indices, clicks, shuffled[page_indices]
        )
        leaks = _find_leaks(table, pages.schema, roles, finder)

    propensities = times = viewed = None
    if column := role_columns.get("propensity"):
        propensities = scatter_to_tiles(read_propensities(table, column), np.nan)
    if column := role_columns.get("time"):
        times = read_times(table, column, page_index)
    if column := role_columns.get("viewed"):
        viewed = scatter_to_tiles(read_viewed(table, column, clicks, require_clicks)) > 0
    used_columns = {*declared_columns.values(), *pages.columns}
    unused_columns = tuple(name for name in table.names if name not in used_columns)
    return Logs(
        template,
        replace(pages, schema=replace(pages.schema, value=value_column)),
        layouts=np.where(filled, filled.cumsum(1) - 1, EMPTY).astype(np.int32),
        clicks=scatter_to_tiles(clicks),
        shuffled=shuffled,
        propensities=propensities,
        values=values,
        times=times,
        roles=roles,
        leaks=leaks,
        source=SourceMetadata(table.label, declared_columns, unused_columns),
        viewed=viewed,
    )


def check_columns(
    rows: Rows, template: Template, roles: Roles, kinds: Mapping[str, str] | None
) -> None:
    """Raises `InputError` if `roles` or `kinds` name a column that `rows` do not have."""
    table = Table(rows, roles.page)
    _find_role_columns(table, roles, template.axes)
    for names, hint in [
        (roles.ignore, IGNORE_HINT),
        (roles.vouch, _VOUCH_HINT),
        (kinds or (), KINDS_HINT),
    ]:
        for name in names:
            table.require_column(name, hint)


def _get_schema_kinds(schema: Schema, table: Table, item_column: str) -> dict[str, str]:
    """Returns the overrides under which `table` is read with the kinds and scopes of `schema`."""
    kinds = {}
    for feature in schema.features:
        name = item_column if feature.name == schema.item else feature.name
        column = table.require_column(name, "The model was trained with it.")
        kinds[column] = f"{feature.scope} {'id' if feature.is_identifier else feature.kind}"
    return kinds


def _find_role_columns(table: Table, roles: Roles, axes: tuple[str, ...]) -> dict[str, str]:
    """Returns the table's column for each role. Redundant tile columns get placeholder roles."""
    if roles.layer and "layer" not in axes:
        raise InputError("`roles.layer` needs a 3-D template: give `tiles` a layer column.")
    tile_roles = ["position"] if roles.position else axes
    ignored = set(map(table.find_column, roles.ignore))
    role_columns = {}
    for role in ["page", "item", *tile_roles, "click", "randomized", "propensity"]:
        if name := getattr(roles, role) or (role if role in axes else None):
            alternative = ", or use `roles.position`" if role in axes else ""
            hint = f"Name the {role} column with `roles.{role}`{alternative}."
            role_columns[role] = table.require_column(name, hint)
        elif (column := table.find_column(role)) and column not in ignored:
            role_columns[role] = column
    # These have no default: a column of that name is a feature.
    for role in ("value", "time", "viewed"):
        if name := getattr(roles, role):
            role_columns[role] = table.require_column(name, f"Correct `roles.{role}`.")
    role_by_column: dict[str, str] = {}
    for role, name in role_columns.items():
        if (first_role := role_by_column.setdefault(name, role)) != role:
            raise InputError(f"Column {name!r} cannot be both the {first_role} and the {role}.")
    # A second encoding of the tile must not become a feature.
    for role in {*axes, "position"} - set(role_columns):
        if column := table.find_column(role):
            role_columns[f"unused {role}"] = column
    if roles.position and roles.layer and (column := table.find_column(roles.layer)):
        role_columns["unused named layer"] = column
    return role_columns


def _find_tile_feature_columns(
    table: Table, template: Template, tile_indices: np.ndarray
) -> list[str]:
    """Returns the columns that duplicate a tile feature, which requests cannot provide."""
    return [
        name
        for name in map(table.find_column, template.features)
        if name and pd.Series(table.get_labels(name)).groupby(tile_indices).nunique().max() == 1
    ]


def _find_leaks(table: Table, schema: Schema, roles: Roles, finder: LeakFinder) -> tuple[Leak, ...]:
    allowlist = {schema.item, *(table.require_column(name, _VOUCH_HINT) for name in roles.vouch)}
    features = [feature for feature in schema.features if feature.name not in allowlist]
    columns = [table[feature.name] for feature in features]
    return tuple(filter(None, map_parallel(finder.find_leak, features, columns)))


def _check_clicks_vary(table: Table, column: str, clicks: np.ndarray) -> None:
    if clicks.all() or not clicks.any():
        quantifier = "every" if clicks.any() else "no"
        raise InputError(
            f"{table.label}: {quantifier} row has a click in column {column!r}, which is always "
            f"{table.get_texts(column)[0]!r}. Check `roles.click`, and log every item that was "
            "shown."
        )


def _read_shuffled(table: Table, column: str | None, page_index: PageIndex) -> np.ndarray:
    if not column:
        return np.zeros(len(page_index.ids), bool)
    flags = read_flags(table, column)
    table.reject_rows(
        column, page_index.find_varying_rows(flags), "differs from the rest of its page."
    )
    return page_index.get_first_values(flags)


def read_flags(table: Table, column: str) -> np.ndarray:
    """Returns a column of 0 and 1, or of booleans, as bool `[rows]`."""
    values = table[column].numbers
    problem = "is neither 0 nor 1. Write 1 or true for yes, and 0 or false for no."
    table.reject_texts(column, ~np.isin(values, (0, 1)), problem)
    return (values == 1).take(table[column].indices)
