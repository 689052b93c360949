"""The newest version in the model directory, which a new model is compared with or starts from."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tile_tf.artifacts.manifest import Manifest
from tile_tf.artifacts.model_directory import list_versions
from tile_tf.artifacts.provenance import Provenance
from tile_tf.data.rules import Rules
from tile_tf.data.schema import Feature, Schema, normalize_name
from tile_tf.data.schema_alignment import align_shards, extend_vocabularies
from tile_tf.data.shards import Shards
from tile_tf.errors import InputError, InputWarning, format_argument
from tile_tf.logs.short_pages import apply_reading
from tile_tf.pipeline.input_stability import PublishedInputs

LogReader = Callable[[Schema], Shards]
"""Reads the same logs again, with the features of the given schema."""


@dataclass(frozen=True)
class PreviousVersion:
    """A published version, and the new logs as its model reads them.

    Attributes:
        logs: The new logs, aligned with the version's schema.
        dropped_features: The names of the version's features that the new model does not have.
        missing_features: The version's features that the logs cannot supply.
    """

    path: Path
    provenance: Provenance
    logs: Shards
    dropped_features: list[str]
    missing_features: list[Feature]

    @classmethod
    def read(cls, path: Path, logs: Shards, reader: LogReader | None) -> "PreviousVersion":
        manifest = Manifest.read(path)
        if (stored := manifest.template) != logs.template:
            raise InputError(
                f"The template of {path} ({len(stored)} tiles, shape {stored.shape}) differs from "
                f"that of the logs ({len(logs.template)} tiles, shape {logs.template.shape})."
            )
        aligned, missing = align_shards(logs, manifest.schema)
        dropped = [feature.name for feature in missing if not logs.schema.find(feature.name)]
        if missing and reader:
            with suppress(InputError):  # The features then stay missing, which the caller reports.
                aligned, missing = align_shards(reader(manifest.schema), manifest.schema)
                # Inference from the version's features could give another reading.
                reading = logs.load_first().short_page_reading
                aligned = aligned.map(partial(apply_reading, reading=reading))
        return cls(path, Provenance.read(path), aligned, dropped, missing)

    def extend_schema(self, logs: Shards) -> Shards:
        """Returns the new logs with this version's statistics, plus their new ids and categories.

        Raises:
            InputError: If `logs` have another click value than this version was trained for.
        """
        value = self.logs.schema.value
        if normalize_name(value or "") != normalize_name(logs.schema.value or ""):
            objective = format_argument("roles.value", value) if value else "clicks"
            raise InputError(
                f"{self.path} was trained for {objective}. Train without `warm_start` to change "
                "that."
            )
        return extend_vocabularies(self.logs)


def find_previous_version(
    model_directory: Path, logs: Shards, warm_start: bool, reader: LogReader | None
) -> PreviousVersion | None:
    """Returns the newest version, or None if the new model cannot be compared with it."""
    if not (versions := list_versions(model_directory)):
        if warm_start:
            _warn(f"{model_directory} has no version to continue from, so training starts anew.")
        return None
    try:
        return PreviousVersion.read(versions[0], logs, reader)
    except InputError as error:
        if warm_start:
            raise InputError(f"{error} Train without `warm_start`.") from error
        _warn(f"{error} The new model is not compared with it.")
        return None


def find_published_inputs(model_directory: Path) -> PublishedInputs | None:
    """Returns the newest version that has a readable manifest, if any."""
    for version in list_versions(model_directory):
        with suppress(InputError):  # `find_previous_version` reports a damaged version.
            return PublishedInputs(version, Manifest.read(version))
    return None


def warn_about_dropped_rules(current: Rules, new: Rules) -> None:
    limited, separated = (set(map(normalize_name, names)) for names in (new.max_per, new.apart))
    dropped = Rules(
        {name: n for name, n in current.max_per.items() if normalize_name(name) not in limited},
        tuple(name for name in current.apart if normalize_name(name) not in separated),
    )
    if dropped:
        _warn(f"The new model drops these rules of the newest version: {dropped}.")


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)
