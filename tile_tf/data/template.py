"""The tiles of a page."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from tile_tf.errors import InputError

MAX_TILES = 400
MAX_CELLS = 4_096
"""The maximum size of the tiles' bounding box, which the SavedModel returns for each page."""
MAX_TILE_FEATURES = 20
MAX_TILE_CATEGORIES = 48
AXES = ("layer", "row", "col")
"""The names of a tile's coordinates. A 2-D template has the last two."""
EMPTY = -1
"""The index of an unfilled tile in a layout, and of a padding slot in a batch."""


@dataclass(frozen=True)
class Template:
    """The coordinates and the features of a page's tiles.

    A layout is an integer array `[..., tiles]`: the candidate index on each tile, or `EMPTY`.

    Attributes:
        tiles: The integer coordinates of each tile, counted from 0, in reading order:
            `(row, col)` or `(layer, row, col)`. A cell that is not listed is a hole.
        features: Tile features by name, such as a size: one number or one string for each tile.
    """

    tiles: tuple[tuple[int, ...], ...]
    features: Mapping[str, Collection[Any]] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        check_tile_count(len(self.tiles))
        if len({len(tile) for tile in self.tiles}) != 1 or min(map(min, self.tiles)) < 0:
            raise InputError("Tiles need the same number of coordinates, counted from 0.")
        if len(set(self.tiles)) != len(self.tiles):
            raise InputError("Two tiles have the same coordinates.")
        if math.prod(self.shape) > MAX_CELLS:
            raise InputError(
                f"The tiles span a box of {'x'.join(map(str, self.shape))} cells, and the limit "
                f"is {MAX_CELLS:,}. Count coordinates in tiles from 0, not in pixels or lengths."
            )
        if len(self.features) > MAX_TILE_FEATURES:
            raise InputError(
                f"Tiles have at most {MAX_TILE_FEATURES} features. Received: {len(self.features)}."
            )
        features = {
            name: _validate_feature(name, self.features[name], len(self))
            for name in sorted(self.features)
        }
        object.__setattr__(self, "features", features)

    @classmethod
    def grid(cls, rows: int, cols: int) -> "Template":
        """Returns a rectangular template without holes."""
        check_tile_count(max(rows, 0) * cols)
        return cls(tuple((row, col) for row in range(rows) for col in range(cols)))

    @classmethod
    def from_spec(cls, tiles: "Template | str") -> "Template":
        """Returns a template unchanged, and parses a grid such as `"5x6"`."""
        return tiles if isinstance(tiles, Template) else cls.parse(str(tiles))

    @classmethod
    def parse(cls, grid: str) -> "Template":
        """Parses a grid written as rows x columns, such as `"5x6"`."""
        match = re.fullmatch(r"\s*(\d{1,9})\s*[x\u00d7]\s*(\d{1,9})\s*", grid, re.IGNORECASE)
        if not match:
            raise InputError(f"The grid must be rows x columns, such as 5x6. Received: {grid!r}.")
        return cls.grid(int(match[1]), int(match[2]))

    def __len__(self) -> int:
        return len(self.tiles)

    def count_pages(self, tile_count: int) -> int:
        """Returns the smallest number of pages that have `tile_count` tiles in total."""
        return math.ceil(tile_count / len(self))

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the coordinates, as columns of logs and of layouts."""
        return get_axis_names(len(self.shape))

    @cached_property
    def coordinates(self) -> np.ndarray:
        """The integer coordinates `[tiles, axes]`."""
        return np.array(self.tiles)

    @cached_property
    def row_indices(self) -> np.ndarray:
        """The index `[tiles]` of each tile's row among the rows that have tiles, in reading order.

        In 3-D, each pair of layer and row is a row.
        """
        return np.unique(self.coordinates[:, :-1], axis=0, return_inverse=True)[1].ravel()

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of the bounding box of the tiles, from the origin."""
        return tuple(int(size) for size in self.coordinates.max(0) + 1)

    @cached_property
    def box(self) -> np.ndarray:
        """An array of `shape` with the tile index in each cell, or `EMPTY` for a hole."""
        box = np.full(self.shape, EMPTY)
        box[tuple(self.coordinates.T)] = np.arange(len(self))
        return box

    @cached_property
    def adjacent(self) -> np.ndarray:
        """A mask `[tiles, other tiles]` of the pairs at an L1 distance of 1."""
        return np.abs(self.coordinates - self.coordinates[:, None]).sum(-1) == 1

    def get_config(self) -> dict[str, Any]:
        config: dict[str, Any] = {"tiles": [list(tile) for tile in self.tiles]}
        if self.features:  # Stored as pairs, because Keras serialization reserves some dict keys.
            config["features"] = [[name, list(values)] for name, values in self.features.items()]
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Template":
        return cls(tuple(map(tuple, config["tiles"])), dict(config.get("features", ())))


def get_axis_names(axis_count: int) -> tuple[str, ...]:
    if axis_count not in (2, 3):
        raise InputError(f"Tables describe tiles with 2 or 3 coordinates. Received: {axis_count}.")
    return AXES[-axis_count:]


def format_coordinates(axis_names: Iterable[str], coordinates: Iterable[int]) -> str:
    """Formats one tile for a message, as in `"row 1, col 2"`."""
    return ", ".join(f"{axis} {index}" for axis, index in zip(axis_names, coordinates, strict=True))


def check_tile_count(tile_count: int) -> None:
    if not 1 <= tile_count <= MAX_TILES:
        raise InputError(f"A page has 1 to {MAX_TILES} tiles. Received: {tile_count}.")


def _validate_feature(name: str, values: Collection[Any], tile_count: int) -> tuple[Any, ...]:
    """Returns the values of one tile feature as built-in floats or strings."""
    if len(values) != tile_count:
        raise InputError(f"Tile feature {name!r} has {len(values)} values for {tile_count} tiles.")
    if all(isinstance(value, str) for value in values):
        if len(set(values)) > MAX_TILE_CATEGORIES:
            raise InputError(
                f"Tile feature {name!r} has {len(set(values))} distinct values, and the limit is "
                f"{MAX_TILE_CATEGORIES}. If it only names the tiles, remove it."
            )
        return tuple(map(str, values))
    for value in values:
        if not isinstance(value, Real | np.bool_) or not math.isfinite(value):
            raise InputError(
                f"Tile feature {name!r} must be all finite numbers or all text. "
                f"Received: {value!r}."
            )
    return tuple(map(float, values))
