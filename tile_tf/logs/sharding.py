"""Reads click logs of any size."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tile_tf.data.pages import Logs
from tile_tf.data.schema import Roles, Schema
from tile_tf.data.schema_alignment import align_shards
from tile_tf.data.shards import Shards
from tile_tf.data.template import Template
from tile_tf.errors import InputError, deduplicate_warnings
from tile_tf.logs.click_logs import check_columns, parse_logs, read_logs
from tile_tf.logs.schema_verification import SchemaVerifier
from tile_tf.logs.shard_cache import commit_shards, find_cached_shards, write_shards
from tile_tf.logs.short_pages import apply_reading, infer_reading
from tile_tf.tables import partition
from tile_tf.tables.rows import Source, list_source_files, read_batches
from tile_tf.tables.table import Table
from tile_tf.utils.files import compute_file_digest
from tile_tf.utils.fingerprint import compute_fingerprint

_PREVIEW_CELL_COUNT = 100_000


def read_shards(
    source: Source,
    template: Template | str,
    roles: Roles | None = None,
    kinds: Mapping[str, str] | None = None,
    *,
    cache: str | os.PathLike[str],
    like: Schema | None = None,
) -> Shards:
    """Reads logs with one row for each impression in bounded memory, and infers their schema.

    A DataFrame, or a small uncompressed CSV or JSON Lines source, is one shard and is not cached.

    Args:
        source: A DataFrame, or files, directories and glob patterns.
        template: A `Template`, such as one from `read_tiles`, or a grid such as `"5x6"`.
        roles: The column for each role.
        kinds: Overrides of the inferred kind and scope by column, such as `"item number"`.
        cache: A directory for the shards, for one process at a time. A call with the same file
            contents and arguments reuses them.
        like: A model's schema. Only its features are read, and the result has this schema, with
            its vocabularies and quantiles.

    Raises:
        InputError: If a file, a column or a value is invalid.
    """
    template, roles, kinds = Template.from_spec(template), roles or Roles(), dict(kinds or {})
    if partition.fits_in_memory(source):
        return Shards.from_logs(read_logs(source, template, roles, kinds, like=like))
    # Wrong column names are reported before the whole source is hashed and partitioned.
    for rows in read_batches(source, roles.page, _PREVIEW_CELL_COUNT):
        if rows.find_nonempty().any():
            check_columns(rows, template, roles, kinds)
            break
    paths = list_source_files(source)
    file_stats = _stat_files(paths)
    key = compute_fingerprint(
        [(str(path), compute_file_digest(path)) for path in paths],
        [template.get_config(), asdict(roles), kinds, like and like.get_config()],
        partition.SHARD_CELL_COUNT,
    )
    directory = Path(cache, key)
    shards = find_cached_shards(directory)
    while shards is None:
        parser = _ShardParser(template, roles, kinds, like)
        tables = _read_tables(paths, file_stats, roles.page, directory)
        index = write_shards(directory, parser.parse_tables(tables))
        if not parser.corrected_kinds:
            shards = commit_shards(directory, index)
        kinds |= parser.corrected_kinds
    return shards if like is None else align_shards(shards, like)[0]


@dataclass
class _ShardParser:
    """Parses all shards with the schema and the short-page reading of the first one.

    Attributes:
        corrected_kinds: Overrides that later shards require. If there are any after parsing, the
            output is incomplete, and the source must be parsed again with them.
    """

    template: Template
    roles: Roles
    kinds: Mapping[str, str]
    reference_schema: Schema | None
    corrected_kinds: dict[str, str] = field(default_factory=dict, init=False)

    def parse_tables(self, tables: Iterator[Table]) -> Iterator[Logs]:
        table, seen_warnings = next(tables), set[str]()
        with deduplicate_warnings(seen_warnings):
            logs = parse_logs(table, self.template, self.roles, self.kinds, self.reference_schema)
        schema, reading = logs.schema, infer_reading(logs)
        overridden = table.names if self.reference_schema else list(self.kinds)
        verifier = SchemaVerifier(logs, table, overridden)
        yield apply_reading(logs, reading)
        for table in tables:
            with deduplicate_warnings(seen_warnings):
                verifier.check_shard(table)
                if verifier.corrected_kinds:  # The remaining shards may require more corrections.
                    continue
                logs = parse_logs(
                    table, self.template, self.roles, None, schema, require_clicks=False
                )
            yield apply_reading(logs, reading)
        self.corrected_kinds = verifier.corrected_kinds


def _read_tables(
    paths: list[Path], expected_stats: list[tuple[int, int]], page_column: str, directory: Path
) -> Iterator[Table]:
    """Yields one table for each shard, after checking that the files still match the cache key."""
    for shard_index, rows in enumerate(partition.partition_rows(paths, page_column, directory)):
        table = Table(rows, page_column)
        # Partitioning has read all files by the time that it yields the first shard.
        if shard_index == 0 and _stat_files(paths) != expected_stats:
            raise InputError(f"{table.label} changed while it was read.")
        yield table


def _stat_files(paths: list[Path]) -> list[tuple[int, int]]:
    return [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, paths)]
