"""One function for each command."""

from argparse import Namespace
from dataclasses import fields, replace
from typing import Any

from tile_tf import api
from tile_tf.artifacts.model_directory import CONFIG_FILE, REPORT_FILE, prepare_directory
from tile_tf.artifacts.outputs import validate_output_file
from tile_tf.cli import display
from tile_tf.data.rules import Rules
from tile_tf.data.schema import Roles
from tile_tf.serving.layout_model import LayoutModel
from tile_tf.settings import PolicySettings, ResponseSettings, Settings
from tile_tf.simulation.shop import Shop
from tile_tf.tables.writing import write_table

_DEMO_PAGE_COUNT = 10_000
_DEMO_SHUFFLED_FRACTION = 0.15
_DEMO_REQUEST_COUNT = 500
_DEMO_SETTINGS = Settings(ResponseSettings(steps=1000), policy=PolicySettings(max_epochs=4))


def run_inspect(args: Namespace) -> None:
    api.inspect(**_get_log_arguments(args), on_read=display.print_inspection)
    display.print_message("\nNo feature seems to leak the click or the tile.")


def run_train(args: Namespace) -> None:
    _print_model(api.train(**_get_training_arguments(args), warm_start=args.warm_start))


def run_tune(args: Namespace) -> None:
    model = api.tune(**_get_training_arguments(args), trials=args.trials)
    display.print_trials(model.trials)
    config_path = model.path / CONFIG_FILE
    display.print_message(f"\nTo train with the best settings again: --config {config_path}")
    _print_model(model)


def run_evaluate(args: Namespace) -> None:
    model = LayoutModel(args.model)
    roles = _get_roles(args, model.roles)
    metrics = api.evaluate(model, args.logs, out=args.out, roles=roles, pool_arms=args.pool_arms)
    pages = metrics["pages"]
    display.print_message(
        f"Read {sum(pages.values()):,} pages, and skipped {pages['skipped']:,} that "
        f"{model.path} may have trained on."
    )
    display.print_verdict(metrics, args.out / REPORT_FILE)


def run_abtest(args: Namespace) -> None:
    roles = ("page", "item", "click", "value", "time", "ignore")
    metrics = api.abtest(
        args.logs,
        arm=args.arm,
        control=args.control,
        out=args.out,
        user=args.user,
        pre_period=args.pre_period,
        split=args.split and dict(args.split),
        per=args.per,
        outcomes=args.outcomes,
        roles=Roles(**{role: getattr(args, role) for role in roles}),
    )
    display.print_abtest(metrics, args.out / REPORT_FILE)


def run_layout(args: Namespace) -> None:
    model = LayoutModel(args.model)
    page_count = model.layout_file(args.requests, args.out, progress=True)
    display.print_message(f"Wrote {page_count:,} pages, laid out by {model.path}, to {args.out}")


def run_demo(args: Namespace) -> None:
    shop = Shop()
    visits = shop.visits(_DEMO_REQUEST_COUNT, candidates=2 * len(shop.template))
    logs_path, requests_path, layouts_path = (
        args.out / f"shop_{name}.csv" for name in ("logs", "requests", "layouts")
    )
    prepare_directory(args.out)
    validate_output_file(logs_path)
    validate_output_file(requests_path, logs_path)
    validate_output_file(layouts_path, [logs_path, requests_path])
    write_table(shop.logs(_DEMO_PAGE_COUNT, _DEMO_SHUFFLED_FRACTION), logs_path)
    write_table(visits.table, requests_path)
    display.print_message(f"Simulated a record shop. Its synthetic click logs are in {logs_path}")
    model = api.train(
        logs_path,
        shop.template,
        out=args.out,
        settings=_DEMO_SETTINGS,
        force=True,
        rules=Rules(),
        new_schema=True,
        on_read=display.print_log_summary,
    )
    _print_model(model)
    if model is None:
        return
    placements = model.layout(requests_path, progress=True)
    write_table(placements, layouts_path)
    first_page = placements[placements.page_id == placements.page_id[0]].merge(visits.table)
    display.print_demo_page(first_page, shop.template)
    layouts = {
        "The shop's ranker, row by row": shop.compute_logged_layouts(visits),
        "True attractiveness, row by row": shop.fill_row_by_row(visits.attractiveness),
        "Tile Network": shop.read_layouts(visits, placements),
    }
    clicks = {
        name: shop.compute_expected_clicks(visits, layout) for name, layout in layouts.items()
    }
    display.print_true_lift(clicks, _DEMO_REQUEST_COUNT)


def run_paper(args: Namespace) -> None:
    from tile_tf.trainers import paper  # No other command needs it.

    source = args.data_dir or "synthetic data"
    display.print_message(f"Running on {source}. If it is stopped, the same command resumes.")
    plan = paper.QUICK if args.quick else paper.Plan()
    report_path = paper.run(args.out, plan, args.data_dir, progress=True)
    display.print_message(f"Wrote {report_path}, with its tables and figure beside it.")


def _get_log_arguments(args: Namespace) -> dict[str, Any]:
    return {
        "logs": args.logs,
        "grid": args.grid,
        "tiles": args.tiles,
        "roles": _get_roles(args, Roles()),
        "kinds": dict(args.kind),
    }


def _get_training_arguments(args: Namespace) -> dict[str, Any]:
    # If a column has two limits, the stricter one is sorted last, and so is kept.
    rules = Rules(dict(sorted(args.max_per, key=lambda rule: -rule[1])), args.apart)
    return _get_log_arguments(args) | {
        "out": args.out,
        "settings": Settings.from_toml(args.config) if args.config else None,
        "seed": args.seed,
        "force": args.force,
        "new_schema": args.new_schema,
        "rules": rules if rules or args.no_rules else None,
        "on_read": display.print_log_summary,
    }


def _get_roles(args: Namespace, defaults: Roles) -> Roles:
    given = {role.name: getattr(args, role.name) for role in fields(Roles)}
    if args.position is None and (args.row or args.col):
        defaults = replace(defaults, position=None)
    return replace(defaults, **{role: name for role, name in given.items() if name is not None})


def _print_model(model: LayoutModel | None) -> None:
    if model is None:
        display.print_message("This worker is done. The chief evaluates and publishes the model.")
        return
    display.print_message(f"Saved {model.path}")
    display.print_examination(model.attention, model.manifest.template)
    display.print_verdict(model.metrics, model.path / REPORT_FILE)
