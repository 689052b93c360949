"""Opens what `inspect`, `train`, `tune` and `evaluate` accept as logs."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from tile_tf.data.pages import Logs
from tile_tf.data.rules import Rules
from tile_tf.data.schema import Roles, Schema
from tile_tf.data.shards import Shards
from tile_tf.data.template import Template
from tile_tf.errors import InputError, format_argument
from tile_tf.logs.sharding import read_shards
from tile_tf.logs.tiles import read_tiles
from tile_tf.tables.rows import Source

AnyLogs: TypeAlias = Source | Logs | Shards

_SYNTHETIC_NAME = re.compile(r"rerank_synthetic(?::(\d{2,9}))?")
_RERANK_FILE_NAME = re.compile(r"(set1\.train\.txt\.part[12]|rec_\w+_set\.sample\.txt)(\.gz)?")


@dataclass(frozen=True)
class LogSource:
    """Logs, and the arguments to read them with.

    Attributes:
        use_test_split: For the rerank data, whether to read the test split instead of the training
            and validation splits.
    """

    logs: AnyLogs
    template: Template | None = None
    roles: Roles | None = None
    kinds: Mapping[str, str] | None = None
    rules: Rules = field(default_factory=Rules)
    use_test_split: bool = False

    @classmethod
    def from_arguments(
        cls,
        logs: AnyLogs,
        grid: str | Template | None,
        tiles: Source | None,
        roles: Roles | None,
        kinds: Mapping[str, str] | None,
    ) -> "LogSource":
        """Validates the arguments of `tile_tf.train` that describe the logs."""
        if cls(logs).is_parsed and any(x is not None for x in (grid, tiles, roles, kinds)):
            raise InputError(
                "These logs are read already: grid, tiles, roles and kinds cannot apply."
            )
        if grid is not None and tiles is not None:
            raise InputError("Give `grid` or `tiles`, but not both.")
        if tiles is not None:
            grid = read_tiles(tiles, roles)
        return cls(logs, None if grid is None else Template.from_spec(grid), roles, kinds)

    @property
    def is_parsed(self) -> bool:
        return isinstance(self.logs, Logs | Shards)

    def open(self, cache_directory: Path, reference_schema: Schema | None = None) -> Shards:
        """Reads the logs, with the features of `reference_schema` if it is given."""
        if isinstance(self.logs, Logs | Shards):
            return Shards.from_logs(self.logs)
        if (name := _find_rerank_data(self.logs)) is not None:
            return self._open_rerank_data(name, cache_directory)
        if self.template is None:
            raise InputError(
                f"Give the grid, as in {format_argument('grid', '5x6')}, or a table of `tiles`."
            )
        return read_shards(
            self.logs,
            self.template,
            self.roles,
            self.rules.merge_kinds(self.kinds),
            cache=cache_directory,
            like=reference_schema,
        )

    def open_with_kinds(self, cache_directory: Path, kinds: Mapping[str, str]) -> Shards:
        return replace(self, kinds=kinds).open(cache_directory)

    def _open_rerank_data(self, name: str, cache_directory: Path) -> Shards:
        if self.kinds or self.roles not in (None, Roles(), Roles(short_pages="complete")):
            raise InputError("The rerank data has fixed columns, so no column option applies.")
        from tile_tf.datasets import loading, records  # It imports TensorFlow.

        if self.template not in (None, records.TEMPLATE):
            raise InputError("The rerank data is for the grid 5x6.")
        if synthetic := _SYNTHETIC_NAME.fullmatch(name):
            builder = loading.prepare_rerank(None, pages=int(synthetic[1] or 0) or None)
        else:
            builder = loading.prepare_rerank(None, Path(name))
        splits = ["test"] if self.use_test_split else ["train", "validation"]
        return loading.rerank_shards(builder, splits, cache_directory)


def _find_rerank_data(source: Source) -> str | None:
    """Returns the directory of the real rerank files, the synthetic data's name, or None."""
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source)
    if path.is_file() and _RERANK_FILE_NAME.fullmatch(path.name):
        raise InputError(f"{path} is part of the rerank data. Give the directory that holds it.")
    if path.is_dir():
        has_files = any(_RERANK_FILE_NAME.fullmatch(child.name) for child in path.iterdir())
        return str(path.resolve()) if has_files else None
    return str(path) if _SYNTHETIC_NAME.fullmatch(str(path)) and not path.exists() else None
