"""Records a version's training data, so that evaluation can exclude the pages in it."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from tile_tf.artifacts.manifest import Manifest
from tile_tf.artifacts.migrations import UNRECORDED_HELD_OUT_FRACTION, predates_provenance
from tile_tf.artifacts.model_directory import METRICS_FILE
from tile_tf.data.pages import Logs, compute_digests, hash_to_unit_interval
from tile_tf.data.schema import Roles
from tile_tf.data.shards import Shards
from tile_tf.errors import InputError

RECORD_FILE = "provenance.json"
PAGES_FILE = "trained_pages.npz"


@dataclass(frozen=True)
class Provenance:
    """The column roles of a version, and the training pages of it and its warm-start ancestors.

    Attributes:
        roles: The column roles of the training logs, with the reading of their short pages.
        id_digests: Sorted uint64 hashes of the page ids.
        content_digests: Sorted uint64 hashes of the pairs of page id and first item id.
        has_unrecorded: Whether the version or an ancestor did not record its training pages.
    """

    roles: Roles
    id_digests: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    content_digests: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    has_unrecorded: bool = False

    @classmethod
    def from_logs(cls, training: Shards, parent: "Provenance | None") -> "Provenance":
        """Returns the union of `training` and the pages of `parent`, the warm-start source."""
        first = training.load_first()
        reading = first.short_page_reading
        roles = replace(first.roles, short_pages=reading.cause) if reading else first.roles
        parent = parent or cls(roles)
        id_digests, content_digests = training.map_pages(_compute_page_digests).T
        return cls(
            roles,
            np.union1d(id_digests, parent.id_digests),
            np.union1d(content_digests, parent.content_digests),
            parent.has_unrecorded,
        )

    def find_unseen_pages(self, shards: Shards) -> np.ndarray:
        """Returns bool `[pages]`, true for a page that is certainly not a training page."""
        return ~shards.map_pages(lambda logs: self.may_include(logs.pages.ids))

    def may_include(self, page_ids: np.ndarray) -> np.ndarray:
        """Returns bool `[pages]`, false for an id that is certainly not a training page's."""
        is_recorded = _is_in_sorted(_compute_id_digests(page_ids), self.id_digests)
        if not self.has_unrecorded:
            return is_recorded
        return is_recorded | (hash_to_unit_interval(page_ids) >= UNRECORDED_HELD_OUT_FRACTION)

    def count_repeated_pages(self, shards: Shards) -> int:
        """Returns the number of pages that match a training page in both id and first item."""
        content_digests = shards.map_pages(_compute_page_digests)[:, 1]
        return int(_is_in_sorted(content_digests, self.content_digests).sum())

    def write(self, version: Path) -> None:
        record = {"roles": asdict(self.roles), "has_unrecorded": self.has_unrecorded}
        (version / RECORD_FILE).write_text(json.dumps(record, indent=2))
        np.savez(version / PAGES_FILE, pages=self.id_digests, contents=self.content_digests)

    @classmethod
    def read(cls, version: Path) -> "Provenance":
        """Reads the provenance in the directory `version`.

        Raises:
            InputError: If `train` did not write the version, or its files are damaged.
        """
        try:
            if not (version / METRICS_FILE).exists():
                raise ValueError(f"it has no {METRICS_FILE}, so it was not written by train")
            if predates_provenance(json.loads((version / METRICS_FILE).read_text())):
                schema = Manifest.read(version).schema
                return cls(Roles(schema.page, schema.item), has_unrecorded=True)
            record = json.loads((version / RECORD_FILE).read_text())
            with np.load(version / PAGES_FILE, allow_pickle=False) as archive:
                digests = archive["pages"], archive["contents"]
            return cls(Roles(**record["roles"]), *digests, record["has_unrecorded"])
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(
                f"{version} has no readable record of its training pages: {error}."
            ) from error


def _compute_id_digests(page_ids: np.ndarray) -> np.ndarray:
    """Returns uint64 `[pages]`. Ids are normalized first, so `007`, `7` and `7.0` hash equally."""
    normalized = [page_id.casefold().removesuffix(".0").lstrip("0") for page_id in page_ids]
    return compute_digests(normalized, 8)


def _compute_page_digests(logs: Logs) -> np.ndarray:
    """Returns uint64 `[pages, 2]`: the id digest and the content digest of each page."""
    id_digests = _compute_id_digests(logs.pages.ids)
    first_items = logs.pages.columns[logs.schema.item][logs.pages.starts]
    return np.stack([id_digests, id_digests ^ compute_digests(first_items, 8)], 1)


def _is_in_sorted(values: np.ndarray, sorted_values: np.ndarray) -> np.ndarray:
    """Computes `np.isin` without sorting `sorted_values` again for each shard."""
    return np.searchsorted(sorted_values, values, "right") > np.searchsorted(sorted_values, values)
