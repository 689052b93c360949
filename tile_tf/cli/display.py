"""The commands' output."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tile_tf.cli.messages import translate_parameters
from tile_tf.data.log_summary import LogSummary
from tile_tf.data.schema import Kind, Scope
from tile_tf.data.template import EMPTY, Template
from tile_tf.errors import escape_line
from tile_tf.reporting.formatting import METHOD_NAMES, format_comparison, format_percent

# Without markup and emoji codes, users' names and values are printed as they are.
_console = Console(markup=False, emoji=False, highlight=False)
_SHORT_PAGE_DESCRIPTIONS = {
    "scroll": "scrolled, with only the reached rows logged (--short-pages scroll)",
    "complete": "complete, with no more items to show (--short-pages complete)",
}


def print_message(message: str) -> None:
    """Prints one line, after any leading newlines. Other control characters are replaced."""
    line = message.lstrip("\n")
    _console.print(message.removesuffix(line) + escape_line(line), soft_wrap=True)


def print_inspection(summary: LogSummary) -> None:
    """Prints the roles of the columns, `print_log_summary`, and the click rate of each tile."""
    roles = [f"{role} = {name}" for role, name in summary.source.roles.items()]
    print_message(f"Columns with a role: {', '.join(roles) or 'fixed by the data'}.")
    if unused := summary.source.unused_columns:
        print_message(f"Left out, as ignored, constant or reserved: {', '.join(unused)}.")
    print_log_summary(summary)
    rates = summary.clicks / summary.impressions.clip(1)
    cells = [
        _shade_cell(f" {rate:5.1%} " if impressions else "  none ", rate / rates.max())
        for rate, impressions in zip(rates, summary.impressions, strict=True)
    ]
    _print_grid("Click rate by tile, which mixes position with quality", cells, summary.template)


def print_log_summary(summary: LogSummary) -> None:
    schema = summary.schema
    shuffled = f" ({summary.shuffled_page_count:,} shuffled)" if summary.shuffled_page_count else ""
    print_message(
        f"Read {summary.page_count:,} pages{shuffled}, with {summary.impressions.sum():,} items "
        f"shown and {summary.clicks.sum():,} clicks. The features are (change them with --kind):"
    )
    table = Table.grid(padding=(0, 2), pad_edge=True)
    for scope in get_args(Scope):
        for kind in get_args(Kind):
            if features := schema.select(scope, kind):
                names = ", ".join(feature.name for feature in features)
                table.add_row(f"{scope} {kind}", escape_line(names))
    _console.print(table)
    if schema.value:
        source = "known before the click" if schema.find(schema.value) else "modelled"
        print_message(f"The value of a click is its {schema.value}, which is {source}.")
    _print_scroll_depth(summary)
    _print_template(summary.template)
    if summary.rules:
        print_message(f"Rules for every page: {summary.rules}.")


def print_verdict(metrics: dict[str, Any], report_path: Path) -> None:
    print_message(f"\n{metrics['behaviour']['sentence']}")
    lift = metrics["lift"]
    if lift["estimate"] is not None:
        print_message(
            f"\nEstimated change in {lift['outcome']} from rearranging the items shown, on "
            f"{lift['production_pages']:,} production pages and {lift['shuffled_pages']:,} shuffled"
        )
        table = Table("", "change", "95% interval", box=box.SIMPLE_HEAD, show_edge=False)
        rows = {name: metrics["comparisons"][method] for method, name in METHOD_NAMES.items()}
        rows["  of which by position alone"] = lift["estimators"]["position_based"]
        for name, row in rows.items():
            interval = f"{format_percent(row['low'])} to {format_percent(row['high'])}"
            table.add_row(name, format_percent(row["estimate"]), interval)
        _console.print(table)
    print_message(f"\n{lift['sentence']}")
    for line in lift["advice"]:
        print_message(line)
    if previous := metrics.get("previous"):
        print_message(previous["sentence"])
    if (baselines := metrics.get("baselines")) and baselines["clearly_behind"]:
        print_message(baselines["sentence"])
    print_message(f"The report is {report_path}")


def print_abtest(metrics: dict[str, Any], report_path: Path) -> None:
    print_message(metrics["method"])
    for treatment in metrics["treatments"]:
        if treatment["metrics"]:
            headers = map(escape_line, ["", metrics["control"], treatment["arm"], "change"])
            table = Table(*headers, "95% interval", box=box.SIMPLE_HEAD, show_edge=False)
            for row in treatment["metrics"]:
                table.add_row(escape_line(row["name"]), *format_comparison(row))
            print_message("")
            _console.print(table)
        if treatment["sentence"] != metrics["lift"]["sentence"]:
            print_message(f"\n{treatment['sentence']}")
    print_message(f"\n{metrics['lift']['sentence']}")
    for line in metrics["lift"]["advice"]:
        print_message(line)
    print_message(f"The report is {report_path}")


def print_examination(table: pd.DataFrame, template: Template) -> None:
    """Prints `LayoutModel.attention` as a grid."""
    cells = [
        _shade_cell(f" {value:.2f} " if impressions else " none ", value)
        for value, impressions in zip(table.attention, table.impressions, strict=True)
    ]
    legend = "" if table.impressions.all() else "; none: never filled in the logs"
    _print_grid(f"Learned examination (1 is the most-seen tile{legend})", cells, template)


def print_trials(trials: pd.DataFrame) -> None:
    """Prints `LayoutModel.trials`, one table for each stage."""
    for stage, rows in trials.groupby("stage", sort=False):
        rows = rows.drop(columns="stage").dropna(axis=1, how="all")
        print_message(f"\nTrials of the {stage}, the best first")
        text = rows.to_string(index=False, float_format="{:.6g}".format, na_rep="failed")
        for line in text.splitlines():
            print_message(line)


def print_demo_page(page: pd.DataFrame, template: Template) -> None:
    cells = [Text(f"{record.genre}\n{record.price:.2f}") for record in page.itertuples()]
    user = page.iloc[0]
    title = f"One page, with genres and prices (listener: {user.listener}, on a {user.screen})"
    _print_grid(title, cells, template)


def print_true_lift(clicks_by_method: Mapping[str, float], page_count: int) -> None:
    """Prints each method's expected clicks per page, and its lift over the first method."""
    print_message(f"\nTrue expected clicks, from the simulation, on {page_count:,} new pages")
    table = Table("", "clicks per page", "lift", box=box.SIMPLE_HEAD, show_edge=False)
    baseline = next(iter(clicks_by_method.values()))
    for index, (name, clicks) in enumerate(clicks_by_method.items()):
        table.add_row(name, f"{clicks:.3f}", f"{clicks / baseline - 1:+.1%}" if index else "")
    _console.print(table)


def _shade_cell(text: str, intensity: float) -> Text:
    background = f"rgb({int(30 + 225 * intensity)},{int(30 + 170 * intensity)},40)"
    return Text(text, f"{'black' if intensity > 0.5 else 'white'} on {background}")


def _print_scroll_depth(summary: LogSummary) -> None:
    if summary.viewed_count is not None:
        print_message(
            f"By column {summary.source.roles['viewed']!r}, "
            f"{summary.viewed_count / summary.impressions.sum():.0%} of the items were viewed."
        )
    reading = summary.short_page_reading
    if reading and reading.evidence and not reading.is_ambiguous:
        print_message(
            f"Short pages are read as {_SHORT_PAGE_DESCRIPTIONS[reading.cause]}: "
            f"{translate_parameters(reading.evidence)}."
        )


def _print_template(template: Template) -> None:
    """Prints how a tiles file was read, and nothing for a plain grid."""
    hole_count = template.box.size - len(template)
    if not hole_count and not template.features and len(template.axes) == 2:
        return
    features = []
    for name, values in template.features.items():
        distinct = sorted(set(values))
        first, last = distinct[0], distinct[-1]
        summary = ", ".join(distinct) if isinstance(first, str) else f"{first:g} to {last:g}"
        features.append(f"{name} ({summary})")
    print_message(
        f"The template is {'x'.join(map(str, template.shape))} ({' x '.join(template.axes)}). "
        f"Tiles: {len(template)}. Holes: {hole_count}. "
        f"Tile features: {', '.join(features) or 'none'}."
    )


def _print_grid(title: str, cells: Sequence[Text], template: Template) -> None:
    print_message(f"\n{title}")
    # Holes keep the width of a cell, so that the layers line up.
    hole = Text(" " * min(len(cell) for cell in cells))
    for layer, rows in enumerate(template.box.reshape(-1, *template.shape[-2:])):
        if (rows == EMPTY).all():
            continue
        if "layer" in template.axes:
            print_message(f"Layer {layer}")
        table = Table(show_header=False, show_lines=True, box=box.SQUARE)
        for row in rows:
            table.add_row(*(hole if tile == EMPTY else cells[tile] for tile in row))
        _console.print(table)
