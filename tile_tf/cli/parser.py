"""The grammar of the command line."""

import argparse
from pathlib import Path
from typing import get_args

from tile_tf.data.schema import Roles, ShortPageCause

_ROLE_HELP = {
    "page": "the page's id",
    "item": "the item's id",
    "row": "the tile's row, from 0",
    "col": "the tile's column, from 0",
    "layer": "the tile's layer, from 0, where --tiles is 3-D (default: layer)",
    "position": "the tile's index in reading order, instead of --layer, --row and --col",
    "click": "1 where the item was clicked",
    "randomized": "1 where the page was shuffled (default: randomized, if there is one)",
    "propensity": "P(this item on this tile) (default: propensity, if there is one)",
    "value": "the value of a click, such as a price or a booking's amount, to count instead of 1",
    "time": "when the page was shown, so that the latest pages are held out",
    "viewed": "1 where the item entered the viewport",
}
_COLUMN_LIST_HELP = {
    "--ignore": "columns that are not features",
    "--vouch": "columns that seem to leak or to have a logging fault, but are correct",
}
_MODEL_HELP = "a model directory, or one version"


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tile-tf", description="Learn from click logs which items a page shows, and where."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    demo = add_command("demo", "simulate a shop's logs, then train on them")
    demo.add_argument(
        "--out",
        type=Path,
        default=Path("out/demo"),
        metavar="DIR",
        help="the model directory, which also gets the CSV files (default: %(default)s)",
    )

    inspect = add_command("inspect", "show how click logs are read, and what looks wrong")
    _add_logs_and_template(inspect)
    _add_kind_option(_add_column_options(inspect))

    train = add_command("train", "train on click logs, and add a version to a model directory")
    _add_training_options(train)
    train.add_argument(
        "--warm-start", action="store_true", help="continue from the newest version in DIR"
    )

    tune = add_command("tune", "search for better settings, and train with the best")
    _add_training_options(tune)
    tune.add_argument(
        "--trials",
        type=int,
        default=12,
        metavar="N",
        help="for the response model and the policy together (default: %(default)s)",
    )

    evaluate = add_command("evaluate", "estimate a model's lift on pages that it did not train on")
    evaluate.add_argument("model", type=Path, metavar="DIR", help=_MODEL_HELP)
    evaluate.add_argument("logs", nargs="+", metavar="LOGS", help="as for train")
    evaluate.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="REPORT_DIR",
        help="gets report.html and metrics.json",
    )
    evaluate.add_argument(
        "--pool-arms", action="store_true", help="accept logs that look like an A/B test"
    )
    _add_column_options(evaluate, defaults_from_model=True)

    _add_abtest_options(add_command("abtest", "compare the arms of an A/B test"))

    layout = add_command("layout", "select and place the candidates of new pages")
    layout.add_argument("model", type=Path, metavar="DIR", help=_MODEL_HELP)
    layout.add_argument("requests", metavar="REQUESTS", help="one row for each candidate")
    layout.add_argument(
        "--out", required=True, type=Path, metavar="FILE", help=".csv, .parquet or .jsonl"
    )

    paper = add_command("paper", "run the paper's experiment, or resume one that was stopped")
    paper.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help="gets the tables and the figure"
    )
    paper.add_argument(
        "--quick", action="store_true", help="a small run of a few minutes, instead of hours"
    )
    paper.add_argument(
        "--data-dir",
        type=Path,
        metavar="RERANK_FILES",
        help="the directory with the real files (default: synthetic pages)",
    )
    return parser


def _add_training_options(parser: argparse.ArgumentParser) -> None:
    _add_logs_and_template(parser)
    parser.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help="the model directory"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    parser.add_argument("--config", type=Path, metavar="FILE.toml", help="sizes and budgets")
    parser.add_argument(
        "--force",
        action="store_true",
        help="publish even a model that is clearly worse than the newest version or a baseline",
    )
    parser.add_argument(
        "--new-schema",
        action="store_true",
        help="let the new version take other inputs than the newest one",
    )
    _add_rule_options(parser)
    _add_kind_option(_add_column_options(parser))


def _add_abtest_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", metavar="LOGS", help="all logs since the test began")
    parser.add_argument("--arm", required=True, metavar="COL", help="the page's arm")
    parser.add_argument("--control", required=True, metavar="NAME", help="the arm to compare with")
    parser.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help="gets report.html and metrics.json"
    )
    parser.add_argument(
        "--pre-period",
        nargs="+",
        action="extend",
        metavar="LOGS",
        help="logs of the same users from before the test, which narrow the intervals",
    )
    parser.add_argument(
        "--split",
        type=_parse_split,
        action="extend",
        metavar="old=90,new=10",
        help="the planned weight of each arm (default: equal)",
    )
    parser.add_argument(
        "--per",
        choices=("user", "page"),
        default="user",
        help="the denominator of the primary metric; page assumes that the arms do not change "
        "how many pages a user sees (default: %(default)s)",
    )
    group = parser.add_argument_group("columns")
    group.add_argument(
        "--user", metavar="COL", help="the randomized unit (default: user_id, if there is one)"
    )
    for role in ("page", "item", "click", "value"):
        default = getattr(Roles, role)
        description = _ROLE_HELP[role] + (f" (default: {default})" if default else "")
        group.add_argument(f"--{role}", default=default, metavar="COL", help=description)
    group.add_argument("--time", metavar="COL", help="when the page was shown")
    for option, description in [
        ("--outcomes", "more numeric columns to report"),
        ("--ignore", "columns that are neither outcomes nor page features"),
    ]:
        group.add_argument(
            option, type=_parse_names, action="extend", default=[], metavar="a,b", help=description
        )


def _add_logs_and_template(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs",
        nargs="+",
        metavar="LOGS",
        help="CSV, Parquet or JSON Lines files, the directory of the rerank data, or "
        "rerank_synthetic[:PAGES]",
    )
    template = parser.add_mutually_exclusive_group()
    template.add_argument("--grid", metavar="5x6", help="rows x columns")
    template.add_argument(
        "--tiles",
        metavar="FILE.csv",
        help="one row for each tile: row, col, a layer if 3-D, and any features, such as size",
    )


def _add_column_options(
    parser: argparse.ArgumentParser, defaults_from_model: bool = False
) -> argparse._ArgumentGroup:
    """Adds an option for each field of `Roles`. One that is not given parses to None."""

    def describe_option(role: str, description: str) -> str:
        if defaults_from_model:
            return description.partition(" (default")[0]
        default = getattr(Roles, role)
        return description if default is None else f"{description} (default: {default})"

    title = "columns (default: as in training)" if defaults_from_model else "columns"
    group = parser.add_argument_group(title)
    for role, description in _ROLE_HELP.items():
        group.add_argument(f"--{role}", metavar="COL", help=describe_option(role, description))
    group.add_argument(
        "--first-position",
        type=int,
        metavar="N",
        help=describe_option("first_position", "the first tile's --position"),
    )
    group.add_argument(
        "--short-pages",
        choices=get_args(ShortPageCause),
        help=describe_option(
            "short_pages",
            "why pages end early: only the rows that the user reached are logged (scroll), or "
            "there were no more items (complete) (default: inferred)",
        ),
    )
    for option, description in _COLUMN_LIST_HELP.items():
        group.add_argument(
            option,
            type=_parse_names,
            action="extend",
            metavar="a,b",
            help=description,
        )
    return group


def _add_kind_option(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--kind",
        type=_parse_kind,
        action="append",
        default=[],
        metavar="COL=KIND",
        help="number, category, id or date, with or without 'page' or 'item' before it",
    )


def _add_rule_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("rules for every page (default: the newest version's)")
    group.add_argument(
        "--max-per",
        type=_parse_limit,
        action="append",
        default=[],
        metavar="COL=N",
        help="at most N items with one value of COL",
    )
    group.add_argument(
        "--apart",
        action="append",
        default=[],
        metavar="COL",
        help="no two tiles that share a side have the same value of COL",
    )
    group.add_argument("--no-rules", action="store_true", help="drop the newest version's rules")


def _parse_names(text: str) -> list[str]:
    return [name for name in text.split(",") if name.strip()]


def _parse_split(text: str) -> list[tuple[str, float]]:
    try:
        pairs = [entry.rsplit("=", 1) for entry in text.split(",")]
        return [(arm, float(weight.removesuffix("%"))) for arm, weight in pairs]
    except ValueError:
        message = f"write ARM=WEIGHT for each arm, such as old=90,new=10, not {text!r}"
        raise argparse.ArgumentTypeError(message) from None


def _parse_limit(text: str) -> tuple[str, int]:
    column, _, limit = text.rpartition("=")
    if not column or not limit.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"write COL=N, such as brand=3, not {text!r}")
    return column, int(limit)


def _parse_kind(text: str) -> tuple[str, str]:
    column, _, kind = text.rpartition("=")
    if not column:
        raise argparse.ArgumentTypeError(f"write COL=KIND, such as size=category, not {text!r}")
    return column, kind
