"""Examination maps and sample pages, as grids of table cells in the shape of the template."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps, colors

from tile_tf.data.template import EMPTY, Template
from tile_tf.data.vocabulary import hash_identifier
from tile_tf.evaluation.policy_evaluation import NETWORK, EvaluationResult
from tile_tf.reporting.effect_summaries import ExaminationMap
from tile_tf.reporting.formatting import HASH_DIGIT_COUNT

_SAMPLE_PAGE_COUNT = 3
_GROUP_COLOURS = [colors.to_hex(colour) for colour in colormaps["Set3"].colors]  # type: ignore[attr-defined]
_DEFAULT_COLOUR = "#f1f3f5"


class Cell(NamedTuple):
    """The text and the background colour of one tile."""

    lines: Sequence[str]
    colour: str = _DEFAULT_COLOUR


class Grid(NamedTuple):
    """A titled arrangement of cells.

    Attributes:
        layers: The rows of cells by layer index, with None where the template has no tile. A 2-D
            template has one layer.
    """

    title: str
    layers: dict[int, list[list[Cell | None]]]

    @classmethod
    def from_cells(cls, title: str, cells: Sequence[Cell], template: Template) -> "Grid":
        """Arranges `cells`, one for each tile, at the coordinates of `template`."""
        layers = {
            layer: [[None if tile == EMPTY else cells[tile] for tile in row] for row in rows]
            for layer, rows in enumerate(template.box.reshape(-1, *template.shape[-2:]))
            if (rows != EMPTY).any()
        }
        return cls(title, layers)


class SamplePage(NamedTuple):
    """The logged layout and the network's layout of one page, coloured by `colour_feature`."""

    page_id: str
    colour_feature: str | None
    grids: list[Grid]


def create_measured_grid(examination_map: ExaminationMap, template: Template) -> Grid:
    """Returns a grid of each tile's measured examination, its interval and its counts."""
    segment, examination, impression_counts, click_counts = examination_map
    cells = []
    for estimate, low, high, click_count, impression_count in zip(
        *examination, click_counts, impression_counts, strict=True
    ):
        if impression_count:
            interval, counts = f"{low:.2f}\u2013{high:.2f}", f"{click_count:,}/{impression_count:,}"
            cells.append(Cell([f"{estimate:.2f}", interval, counts], _compute_colour(estimate)))
        else:
            cells.append(Cell(["no data"]))
    return Grid.from_cells(f"Measured: {segment}", cells, template)


def create_learned_grid(result: EvaluationResult) -> Grid:
    """Returns a grid of the response model's examination, normalized to a mean of 1."""
    logs, examination = result.logs, result.outputs.examination.mean(0)
    examination = examination / np.average(examination, weights=logs.impressions)
    cells = [Cell([f"{value:.2f}"], _compute_colour(value)) for value in examination]
    return Grid.from_cells("Learned by the model", cells, logs.template)


def create_sample_pages(result: EvaluationResult) -> list[SamplePage]:
    """Returns the fullest production pages. Items with equal values of a feature are coloured."""
    logs, pages = result.logs, result.logs.pages
    feature = _select_colour_feature(result)
    layouts = {"As shown": logs.layouts, "Tile Network": result.outputs.layouts[NETWORK]}
    samples = []
    order = np.argsort(-pages.sizes, kind="stable")
    for page in order[logs.production[order]][:_SAMPLE_PAGE_COUNT]:
        rows = slice(pages.starts[page], pages.starts[page] + pages.sizes[page])
        item_ids = list(map(_mask_identifier, pages.columns[logs.schema.item][rows]))
        values = list(pages.columns[feature][rows]) if feature else [""] * len(item_ids)
        if (group_feature := logs.schema.find(feature)) and group_feature.is_identifier:
            values = list(map(_mask_identifier, values))
        repeated = [value for value, count in Counter(values).most_common() if value and count > 1]
        colours = dict(zip(repeated, _GROUP_COLOURS, strict=False))
        cells = [
            Cell([f"#{index + 1}", item_id, value], colours.get(value, _DEFAULT_COLOUR))
            for index, (item_id, value) in enumerate(zip(item_ids, values, strict=True))
        ]
        cells.append(Cell(["empty"], "#fff"))  # At index `EMPTY`, which is -1.
        grids = [
            Grid.from_cells(title, [cells[item] for item in layout[page]], logs.template)
            for title, layout in layouts.items()
        ]
        samples.append(SamplePage(_mask_identifier(pages.ids[page]), feature, grids))
    return samples


def _mask_identifier(identifier: str) -> str:
    """Returns the start of an id's hash, which is all that a report may show of it."""
    return hash_identifier(identifier)[:HASH_DIGIT_COUNT]


def _select_colour_feature(result: EvaluationResult) -> str | None:
    """Returns a group feature with a selected neighbour effect, or else the first, if any."""
    reward_model = result.estimator.reward_model
    columns = reward_model.get_selected_columns("group") if reward_model else []
    names = [column.neighbour.feature for column in columns if column.neighbour]
    names += [feature.name for feature in result.logs.schema.group_features]
    return names[0] if names else None


def _compute_colour(examination: float) -> str:
    """Maps log examination to a fixed diverging scale: blue at 1/e, white at 1, red at e."""
    log_examination = np.log(np.clip(examination, 1 / np.e, np.e))
    return colors.to_hex(colormaps["RdBu_r"](0.5 + 0.3 * log_examination))
