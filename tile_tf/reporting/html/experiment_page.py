"""The report of `abtest`."""

from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tile_tf.reporting.formatting import format_comparison
from tile_tf.reporting.html.rendering import Axis, render_template, write_report_files


def write_experiment_report(directory: Path, metrics: dict[str, Any]) -> None:
    """Writes `report.html` and `metrics.json`, from the result of `summarize_experiment`."""
    html = render_template(
        "experiment.html",
        **metrics,
        format_comparison=format_comparison,
        create_row_axis=_create_row_axis,
        today=date.today(),
        version=version("tile-tf"),
    )
    write_report_files(directory, html, metrics)


def _create_row_axis(rows: list[dict[str, Any]]) -> Axis:
    return Axis.from_intervals(
        [{key: row[key] for key in ("low", "high")} for row in rows if row["estimate"] is not None]
    )
