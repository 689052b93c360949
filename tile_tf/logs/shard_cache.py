"""Caches shards of logs in a directory: one Arrow file for each shard, and a JSON index.

The index is written last and has a digest of each file, so an incomplete or corrupt cache is
never used.
"""

import json
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import feather

from tile_tf.data.feature_statistics import VocabularyCounter
from tile_tf.data.pages import Leak, Logs, Pages, ShortPageReading, SourceMetadata
from tile_tf.data.schema import Roles, Schema
from tile_tf.data.shards import Shards
from tile_tf.data.template import Template
from tile_tf.errors import InputError, InputWarning, translate_disk_errors
from tile_tf.utils.files import compute_file_digest, write_atomically

_INDEX_FILE = "index.json"
_PER_TILE_ARRAYS = ("layouts", "clicks", "propensities", "values", "viewed")


def open_cached_shards(directory: Path, shards: Iterable[Logs]) -> Shards:
    """Opens the cache in `directory`. If there is no valid one, `shards` are cached first.

    The name of `directory` must identify the source.
    """
    if (cached := find_cached_shards(directory)) is not None:
        return cached
    return commit_shards(directory, write_shards(directory, shards))


def find_cached_shards(directory: Path) -> Shards | None:
    """Opens the cache in `directory` and repeats its warnings, or returns None if it is invalid."""
    try:
        return _open_cache(directory)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def write_shards(directory: Path, shards: Iterable[Logs]) -> dict[str, Any]:
    """Replaces the content of `directory` with `shards`, and returns the index to commit.

    The first shard determines the schema, but vocabularies are counted over all shards. Each
    `InputWarning` from iterating over `shards` is recorded in the index instead of being shown.
    """
    shutil.rmtree(directory, ignore_errors=True)
    index: dict[str, Any] = {"sizes": [], "digests": []}
    with _delete_on_failure(directory), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        directory.mkdir(parents=True)
        for shard_index, logs in enumerate(shards):
            if shard_index == 0:
                counter = VocabularyCounter(logs.schema)
                index |= {"template": logs.template.get_config(), "leaks": logs.leaks}
                index |= {"roles": asdict(logs.roles), "source": asdict(logs.source)}
                index |= {"is_truncated": logs.is_truncated, "reading": logs.short_page_reading}
            table, path = _convert_to_arrow(logs), _get_shard_path(directory, shard_index)
            counter.update({name: table[f"feature {name}"][0].values for name in counter.names})
            feather.write_feather(table, path, "lz4")
            index["sizes"].append(len(logs))
            index["digests"].append(compute_file_digest(path))
        index["schema"] = counter.build_schema().get_config()
    index["warnings"] = [
        str(warning.message) for warning in caught if issubclass(warning.category, InputWarning)
    ]
    return index


def commit_shards(directory: Path, index: dict[str, Any]) -> Shards:
    """Writes the `index` from `write_shards`, which makes the cache valid, and opens the cache."""
    with _delete_on_failure(directory):
        write_atomically(directory / _INDEX_FILE, lambda path: path.write_text(json.dumps(index)))
    return _open_cache(directory)


@contextmanager
def _delete_on_failure(directory: Path) -> Iterator[None]:
    try:
        with translate_disk_errors(directory):
            yield
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise


def _open_cache(directory: Path) -> Shards:
    index = json.loads((directory / _INDEX_FILE).read_text())
    paths = [_get_shard_path(directory, shard_index) for shard_index in range(len(index["sizes"]))]
    if list(map(compute_file_digest, paths)) != index["digests"]:
        raise ValueError(f"A shard in {directory} does not match its digest.")
    schema, template = Schema.from_config(index["schema"]), Template.from_config(index["template"])
    source = SourceMetadata(**index["source"])
    common_fields = {
        "template": template,
        "roles": Roles(**index["roles"]),
        "leaks": tuple(map(Leak._make, index["leaks"])),
        "source": replace(source, unused_columns=tuple(source.unused_columns)),
        "is_truncated": index["is_truncated"],
        "short_page_reading": index["reading"] and ShortPageReading(*index["reading"]),
    }
    loaders = tuple(partial(_load_shard, path, schema, common_fields) for path in paths)
    for message in index["warnings"]:
        warnings.warn(message, InputWarning, stacklevel=2)
    return Shards(schema, template, loaders, tuple(index["sizes"]))


def _get_shard_path(directory: Path, shard_index: int) -> Path:
    return directory / f"{shard_index}.arrow"


def _convert_to_arrow(logs: Logs) -> pa.Table:
    """Returns a table with one row, in which each array of `logs` is a flattened list."""

    def convert_to_list(values: np.ndarray) -> pa.Array:
        is_text = values.dtype == object
        flat = pa.array(values, pa.string()).dictionary_encode() if is_text else values.ravel()
        return pa.ListArray.from_arrays([0, len(flat)], flat)

    arrays = logs.arrays | {"ids": logs.pages.ids, "sizes": logs.pages.sizes}
    arrays |= {f"feature {name}": values for name, values in logs.pages.columns.items()}
    return pa.table({name: convert_to_list(values) for name, values in arrays.items()})


def _load_shard(path: Path, schema: Schema, common_fields: dict[str, Any]) -> Logs:
    try:
        table = feather.read_table(path)
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{path} was changed while it was in use. Run again.") from error
    arrays = {name: table[name][0].values.to_numpy(False) for name in table.column_names}
    columns = {feature.name: arrays.pop(f"feature {feature.name}") for feature in schema.features}
    pages = Pages(schema, arrays.pop("ids"), arrays.pop("sizes"), columns)
    for name in arrays.keys() & _PER_TILE_ARRAYS:
        arrays[name] = arrays[name].reshape(len(pages), -1)
    return Logs(pages=pages, **arrays, **common_fields)
