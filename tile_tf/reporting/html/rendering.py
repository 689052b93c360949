"""Renders and writes reports. Autoescaping prevents HTML injection from the logs."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib.ticker import MaxNLocator

from tile_tf.artifacts.model_directory import METRICS_FILE, REPORT_FILE
from tile_tf.reporting.formatting import format_percent
from tile_tf.utils.files import write_atomically

_MAX_PLOTTED_LIFT = 3.0


class Axis(NamedTuple):
    """The horizontal axis of a table's interval bars."""

    ticks: list[float]

    @classmethod
    def from_intervals(cls, intervals: list[dict[str, float]]) -> "Axis":
        """Returns an axis that covers 0 and `intervals`, clipped to `[-1, _MAX_PLOTTED_LIFT]`."""
        values = [
            min(max(value, -1), _MAX_PLOTTED_LIFT)
            for interval in intervals
            for value in interval.values()
        ]
        locator = MaxNLocator(5, steps=[1, 2, 5, 10])
        return cls(list(locator.tick_values(min([-0.02, *values]), max([0.02, *values]))))

    def format_offset(self, lift: float) -> str:
        """Returns the offset of `lift` from the left end of the axis, as a CSS percentage."""
        fraction = (lift - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return f"{min(max(fraction, 0), 1):.2%}"


def render_template(name: str, **variables: object) -> str:
    """Renders the Jinja template `name` of this package."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": format_percent, "count": "{:,}".format, "exp": math.exp}
    return environment.get_template(name).render(create_axis=Axis.from_intervals, **variables)


def write_report_files(directory: Path, html: str, metrics: dict[str, Any]) -> None:
    """Writes `report.html` and `metrics.json` to `directory`, each atomically."""
    metrics_json = json.dumps(metrics, indent=2)
    write_atomically(directory / REPORT_FILE, lambda path: path.write_text(html, encoding="utf-8"))
    write_atomically(directory / METRICS_FILE, lambda path: path.write_text(metrics_json))
