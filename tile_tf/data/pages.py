"""Pages, their raw features and their click logs, in memory."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tile_tf.data.schema import Roles, Schema, ShortPageCause
from tile_tf.data.template import EMPTY, Template, get_axis_names

MAX_CANDIDATES = 5_000
PAIRS_PER_CALL = 2_000_000
"""The limit on `pages * candidates**2` in one model call, which bounds self-attention memory."""
_PAGE_CONSTANT_FRACTION = 0.75


@dataclass(frozen=True)
class Pages:
    """Pages with their candidates, which are stored contiguously by page.

    Attributes:
        ids: `[pages]`, strings.
        sizes: `[pages]`, the candidate count of each page.
        columns: Raw features by name: `[pages]` for page features, `[sum(sizes)]` for item ones.
    """

    schema: Schema
    ids: np.ndarray
    sizes: np.ndarray
    columns: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def starts(self) -> np.ndarray:
        """The row `[pages]` of each page's first candidate."""
        return np.cumsum(self.sizes) - self.sizes

    @property
    def item_mask(self) -> np.ndarray:
        """A mask `[pages, max(sizes)]` that is false for padding."""
        return np.arange(self.sizes.max()) < self.sizes[:, None]

    def contains(self, ids: np.ndarray) -> np.ndarray:
        """Returns a mask over `ids` that is true for the ids of these pages."""
        return pd.Index(ids, object).isin(self.ids)

    def padded(self, pages: np.ndarray | slice = slice(None)) -> dict[str, np.ndarray]:
        """Returns the features of the selected `pages`, as `[pages]` and `[pages, items]` arrays.

        Padding slots repeat the last candidate of their page.
        """
        rows = self.get_padded_rows(pages)
        return {
            feature.name: self.columns[feature.name][rows if feature.scope == "item" else pages]
            for feature in self.schema.features
        }

    def get_padded_rows(self, pages: np.ndarray | slice) -> np.ndarray:
        """Returns the row index `[pages, items]` from which `padded` fills each slot."""
        sizes = self.sizes[pages, None]
        return self.starts[pages, None] + np.minimum(np.arange(sizes.max()), sizes - 1)

    def find_page_constant_groups(self) -> tuple[int, ...]:
        """Returns the indices of the `schema.group_features` that are nearly constant in a page.

        For such a feature, the count of neighbours with an equal value depends only on the tile,
        so its effect would be confounded with examination.
        """
        starts, sizes = np.repeat(self.starts, self.sizes), np.repeat(self.sizes, self.sizes)
        # Each item is compared with the item that is half a page further, cyclically.
        paired_rows = starts + (np.arange(len(sizes)) - starts + sizes // 2) % sizes
        has_pair = sizes > 1
        columns = [self.columns[feature.name] for feature in self.schema.group_features]
        match_counts = [
            ((values == values[paired_rows]) & (values != ""))[has_pair].sum() for values in columns
        ]
        is_constant = np.greater(match_counts, _PAGE_CONSTANT_FRACTION * has_pair.sum())
        return tuple(np.flatnonzero(is_constant).tolist())

    def placements(self, boxes: np.ndarray) -> pd.DataFrame:
        """Returns one row for each filled tile: the page id, the item id and the coordinates.

        Args:
            boxes: `[pages, *template.shape]`, the candidate index in each cell, or `EMPTY`.
        """
        filled = boxes != EMPTY
        page_indices, *coordinates = np.nonzero(filled)
        item_ids = self.columns[self.schema.item][self.starts[page_indices] + boxes[filled]]
        tile_columns = dict(zip(get_axis_names(len(coordinates)), coordinates, strict=True))
        return pd.DataFrame(
            {self.schema.page: self.ids[page_indices], self.schema.item: item_ids, **tile_columns}
        )


class Leak(NamedTuple):
    """A feature that leaks the click or the tile. `evidence` completes "Column 'name' ...".

    A leak that is too weak to harm a model has `is_blocking=False`, and is only a warning.
    """

    column: str
    evidence: str
    is_blocking: bool = True


class ShortPageReading(NamedTuple):
    """Why pages end early.

    Attributes:
        evidence: A clause that justifies `cause`. It is empty if there is nothing to report.
        is_ambiguous: Whether `cause` is only a default, and a wrong one would bias a model.
    """

    cause: ShortPageCause
    evidence: str = ""
    is_ambiguous: bool = False


@dataclass(frozen=True)
class SourceMetadata:
    """A description of the table that logs were read from.

    Attributes:
        label: The name of the source in messages.
        roles: The table's column for each role.
        unused_columns: The columns that are not features and have no role.
    """

    label: str = "The logs"
    roles: dict[str, str] = field(default_factory=dict)
    unused_columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Logs:
    """Logged pages with their layouts and clicks.

    Attributes:
        layouts: `[pages, tiles]`, the index of the page's item on each tile, or `EMPTY`.
        clicks: `[pages, tiles]`, 0 or 1.
        shuffled: `[pages]`, whether the layout was randomized.
        propensities: `[pages, tiles]`, the probability of the logged item on its tile under the
            logging policy, or NaN if unknown.
        values: `[pages, tiles]`, the click value, if the schema has a `value` column.
        times: `[pages]`, when each page was shown.
        roles: The roles with which the logs were read.
        is_exploratory: `[pages]`, whether the propensities show a departure from the logging
            policy's most likely layout.
        leaks: The features that leak the click or the tile, and are not in `roles.vouch`.
        viewed: Bool `[pages, tiles]`, the filled tiles that entered the viewport, which include
            all clicked tiles. None if the scroll depth is not observed.
        is_truncated: Whether the rows that the user did not reach are absent from the logs.
            `viewed` then equals `filled`, unless it comes from `roles.viewed`.
        short_page_reading: The basis of `is_truncated`, if some pages are short.
    """

    template: Template
    pages: Pages
    layouts: np.ndarray
    clicks: np.ndarray
    shuffled: np.ndarray
    propensities: np.ndarray | None = None
    values: np.ndarray | None = None
    times: np.ndarray | None = None
    roles: Roles = field(default_factory=Roles)
    is_exploratory: np.ndarray | None = None
    leaks: tuple[Leak, ...] = ()
    source: SourceMetadata = field(default_factory=SourceMetadata)
    viewed: np.ndarray | None = None
    is_truncated: bool = False
    short_page_reading: ShortPageReading | None = None

    def __len__(self) -> int:
        return len(self.pages)

    @property
    def schema(self) -> Schema:
        return self.pages.schema

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The array attributes by name. The first axis of each is the page."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @property
    def filled(self) -> np.ndarray:
        """A mask `[pages, tiles]` of the tiles that have an item."""
        return self.layouts != EMPTY

    @property
    def last_row_indices(self) -> np.ndarray:
        """The index `[pages]` of each page's last filled row, as in `Template.row_indices`."""
        return np.where(self.filled, self.template.row_indices.astype(np.int16), 0).max(1)

    @property
    def truncated(self) -> np.ndarray:
        """A mask `[pages, tiles]` of the tiles in rows that were not reached and not logged."""
        if not self.is_truncated:
            return np.zeros(self.layouts.shape, bool)
        return self.template.row_indices > self.last_row_indices[:, None]

    @property
    def production(self) -> np.ndarray:
        """A mask `[pages]` of the baseline pages of a lift: not shuffled and not exploratory."""
        if self.is_exploratory is None:
            return ~self.shuffled
        return ~self.shuffled & ~self.is_exploratory

    @property
    def impressions(self) -> np.ndarray:
        """The impression count `[tiles]` of each tile."""
        return self.filled.sum(0)

    @property
    def rewards(self) -> np.ndarray:
        """The rewards `[pages, tiles]`: `clicks * values`, or `clicks` without values."""
        return self.clicks if self.values is None else self.clicks * self.values

    @property
    def reward_name(self) -> str:
        """The display name of `rewards`: `"clicks"` or the name of the value column."""
        return "clicks" if self.values is None else self.roles.value or "value"

    def split(self, validation_fraction: float = 0.1) -> tuple["Logs", "Logs"]:
        """Returns the training and the validation pages, by `compute_held_out_mask`."""
        held_out = self.compute_held_out_mask(validation_fraction)
        return self.select(~held_out), self.select(held_out)

    def compute_held_out_mask(self, fraction: float) -> np.ndarray:
        """Returns a mask `[pages]` of the latest `fraction` of the pages.

        Without `times`, a page is held out if the hash of its id is below `fraction`.
        """
        return select_latest_fraction(hash_to_unit_interval(self.pages.ids), self.times, fraction)

    def sample(self, page_count: int) -> "Logs":
        """Returns a deterministic sample: up to `page_count` pages with the lowest id hashes."""
        ranks = np.argsort(np.argsort(hash_to_unit_interval(self.pages.ids)))
        return self.select(ranks < page_count)

    def select(self, mask: np.ndarray) -> "Logs":
        """Returns the pages where the boolean `mask` `[pages]` is true."""
        pages = self.pages
        scope_masks = {"page": mask, "item": np.repeat(mask, pages.sizes)}
        columns = {
            feature.name: pages.columns[feature.name][scope_masks[feature.scope]]
            for feature in self.schema.features
        }
        selected = replace(pages, ids=pages.ids[mask], sizes=pages.sizes[mask], columns=columns)
        arrays: dict[str, Any] = {name: values[mask] for name, values in self.arrays.items()}
        return replace(self, pages=selected, **arrays)

    @classmethod
    def concatenate(cls, parts: Sequence["Logs"]) -> "Logs":
        """Returns the pages of all `parts`, which must have the same schema and template."""
        pages = replace(
            parts[0].pages,
            ids=np.concatenate([part.pages.ids for part in parts]),
            sizes=np.concatenate([part.pages.sizes for part in parts]),
            columns=_concatenate_by_name([part.pages.columns for part in parts]),
        )
        arrays = _concatenate_by_name([part.arrays for part in parts])
        return replace(parts[0], pages=pages, **arrays)


def select_latest_fraction(
    hashes: np.ndarray, times: np.ndarray | None, fraction: float
) -> np.ndarray:
    """Returns a mask `[pages]` of the latest `fraction` of the pages.

    `hashes`, in [0, 1), break ties in `times`. Without `times`, the mask is `hashes < fraction`.
    """
    if times is None:
        return hashes < fraction
    return (np.argsort(np.lexsort([hashes, -times])) + 0.5) / len(times) < fraction


def hash_to_unit_interval(ids: np.ndarray) -> np.ndarray:
    """Returns a hash in [0, 1) for each id, which is stable across machines and runs."""
    return compute_digests(ids, 4) / 2**32


def compute_digests(ids: Iterable[str], byte_count: int) -> np.ndarray:
    """Returns the BLAKE2b digest of each id, as an unsigned integer of `byte_count` bytes."""
    digests = (hashlib.blake2b(text.encode(), digest_size=byte_count).digest() for text in ids)
    return np.frombuffer(b"".join(digests), f"<u{byte_count}")


def _concatenate_by_name(parts: Sequence[dict[str, np.ndarray]]) -> dict[str, Any]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
