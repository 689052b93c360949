"""Upgrades what earlier releases stored to the current format. All such code is here.

| format | adds |
|---|---|
| 2 | tile features and 3-D templates |
| 3 | rules, and the signatures that take them |
| 4 | `format_version` in Keras configs, renamed keys and weight paths, hashed ids, and |
| | signatures that normalize text and accept JSON-compatible missing values; behaviours, |
| | conjunctions and saturating effects in the response model |

Keras keys weights by attribute and class names. Renaming one therefore needs an entry in
`_WEIGHT_RENAMES`, and renaming a constructor parameter needs one in `_CONFIG_RENAMES`.
"""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from tile_tf.data.vocabulary import compute_vocabulary_keys, is_identifier
from tile_tf.errors import InputError

FORMAT_VERSION = 4
FIRST_FORMAT_WITH_RULES = 3
FIRST_FORMAT_WITH_JSON_MISSING_VALUES = 4
UNRECORDED_HELD_OUT_FRACTION = 0.1
"""Versions without provenance held out the page ids whose hash is below this fraction."""
LOSS_ARGUMENTS = ("loss", "loss_weights", "metrics", "weighted_metrics")

_WEIGHTS_FILE = "model.weights.h5"
_CONFIG_FILE = "config.json"

_CONFIG_RENAMES = {
    "AdditivePointer": {"code_width": "embedding_width"},
    "LSTMPointerCell": {"code_width": "embedding_width"},
    "NeighbourCell": {
        "code_width": "embedding_width",
        "groupings": "group_feature_count",
        "likeness": "use_similarity",
    },
}
_EXPOSURE_RENAMES = {
    "pages": "page_count",
    "clicks": "click_count",
    "has_chance": "has_randomized_evidence",
    "worth": "mean_click_value",
    "worth_spread": "click_value_variance",
    "page_wide": "page_constant_groups",
}
_SCHEMA_RENAMES = {"spreads": "quantiles", "shares": "fractions"}

# An HDF5 group that has all the children in the key is identified as that layer, wherever it is in
# the file. Its children are then moved as the value says.
_WEIGHT_RENAMES: dict[tuple[str, ...], dict[str, str]] = {
    ("appeal", "interactions"): {
        "appeal": "attractiveness",
        "layers/tile_attention": "examination",
        "layers/worth": "click_value",
        "layers/ranker_lead": "layers/logging_policy_bias",
    },
    ("click_scorer", "ranker_scorer"): {"ranker_scorer": "logging_policy_scorer"},
    ("shrunk/vars/2",): {"shrunk": "posterior"},
    ("mix", "query_key_value"): {"mix": "output_projection"},
    ("from_page", "from_tile", "item_head"): {
        "from_page": "page_projection",
        "from_tile": "tile_projection",
        "likeness_head": "similarity_head",
    },
    ("each_tile", "whole_page"): {"each_tile": "tile_dense", "whole_page": "page_dense"},
}


def migrate_config(config: Mapping[str, Any], class_names: Iterable[str]) -> dict[str, Any]:
    """Returns a layer's or model's config in the current format, without `format_version`.

    Args:
        config: From `get_config` of any release.
        class_names: The class that the config is for, and its base classes.

    Raises:
        InputError: If a newer release wrote the config.
    """
    config = dict(config)
    if _check_version(config.pop("format_version", 3), "The model") == FORMAT_VERSION:
        return config
    if "schema" in config:
        config["schema"] = _migrate_schema(config["schema"])
    for class_name in class_names:
        config = _rename_keys(config, _CONFIG_RENAMES.get(class_name, {}))
        if class_name == "ResponseModel":
            config["exposure"] = _rename_keys(config["exposure"], _EXPOSURE_RENAMES)
            config["settings"] = config["settings"] | {"saturation": False}
        elif class_name == "TileNetwork":
            # The architecture of 0.1.0, whose configs do not have these keys.
            config["settings"] = {"sees_likeness": False, "centred_tiles": True} | config[
                "settings"
            ]
        elif class_name == "PolicyGradient":
            config.setdefault("exploration", 0.0)
    return config


def migrate_compile_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Drops the `compile` arguments that releases up to 0.5.0 stored and ignored."""
    return {key: value for key, value in config.items() if key not in LOSS_ARGUMENTS}


def migrate_manifest(content: Mapping[str, Any], version_directory: Path) -> dict[str, Any]:
    """Returns the content of `manifest.json` with current keys. `format_version` is unchanged.

    Raises:
        InputError: If a newer release wrote the manifest.
    """
    if _check_version(content["format_version"], str(version_directory)) == FORMAT_VERSION:
        return dict(content)
    return {"rules": None, **content, "schema": _migrate_schema(content["schema"])}


def predates_provenance(metrics: Mapping[str, Any]) -> bool:
    """Returns whether the release that wrote this `metrics.json` recorded no training pages."""
    return "lift" not in metrics


@contextmanager
def migrate_weights(path: str | os.PathLike[str]) -> Iterator[str | os.PathLike[str]]:
    """Yields a file with the current weight paths: `path` itself, or a temporary copy of it.

    Args:
        path: A `.keras` file or directory, or a `.weights.h5` file. It is never modified. Any
            other path is yielded unchanged, for Keras to read or reject.
    """
    source = Path(path)
    if not _needs_migration(source):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="tile-tf-") as directory:
        weights_path = Path(directory, _WEIGHTS_FILE)
        with _open_weights(source) as original, weights_path.open("wb") as copy:
            shutil.copyfileobj(original, copy)
        with h5py.File(weights_path, "r+") as weights:
            for group, old_path, new_path in _find_weight_moves(weights):
                group.move(old_path, new_path)
        if source.name.endswith(".weights.h5"):
            yield weights_path
            return
        archive_path = Path(directory, "model.keras")
        with zipfile.ZipFile(archive_path, "w") as archive:
            archive.writestr(_CONFIG_FILE, (_get_model_root(source) / _CONFIG_FILE).read_bytes())
            archive.write(weights_path, _WEIGHTS_FILE)
        yield archive_path


def _check_version(format_version: int, label: str) -> int:
    if format_version > FORMAT_VERSION:
        raise InputError(
            f"{label} was saved by a newer tile-tf, in format {format_version}. This one reads "
            f"formats up to {FORMAT_VERSION}. Upgrade to open it."
        )
    return format_version


def _rename_keys(config: Mapping[str, Any], renames: Mapping[str, str]) -> dict[str, Any]:
    return {renames.get(key, key): value for key, value in config.items()}


def _migrate_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    features = [_rename_keys(feature, _SCHEMA_RENAMES) for feature in schema["features"]]
    for feature in features:
        feature["quantiles"] = [_rename_keys(q, _SCHEMA_RENAMES) for q in feature["quantiles"]]
        if feature["kind"] in ("category", "id"):
            feature |= _migrate_vocabulary(feature, is_item_id=feature["name"] == schema["item"])
    return {"value": None, **schema, "features": features}


def _migrate_vocabulary(feature: Mapping[str, Any], is_item_id: bool) -> dict[str, Any]:
    """Converts a vocabulary of plain text to hashes, or to normalized categories."""
    labels = feature["values"]
    are_identifiers = (
        feature["kind"] == "id"
        or is_item_id
        or is_identifier(feature["name"], labels)
        # The model has separate weights for two spellings, which must stay distinct.
        or len(set(compute_vocabulary_keys(labels, are_identifiers=False))) < len(labels)
    )
    keys = compute_vocabulary_keys(labels, are_identifiers)
    return {"is_identifier": are_identifiers, "values": keys.tolist()}


def _get_model_root(path: Path) -> Path | zipfile.Path:
    return path if path.is_dir() else zipfile.Path(path)


def _open_weights(path: Path) -> Any:
    is_weights_file = path.name.endswith(".weights.h5")
    return (path if is_weights_file else _get_model_root(path) / _WEIGHTS_FILE).open("rb")


def _needs_migration(path: Path) -> bool:
    try:
        with _open_weights(path) as file, h5py.File(file, "r") as weights:
            return bool(_find_weight_moves(weights))
    except (OSError, KeyError, zipfile.BadZipFile):
        return False


def _find_weight_moves(group: h5py.Group) -> list[tuple[h5py.Group, str, str]]:
    """Returns `(group, old path, new path)`, with the moves of each child before its parent's."""
    moves = []
    for name in group:
        # Soft and external links are left for Keras to reject.
        is_hard_link = isinstance(group.get(name, getlink=True), h5py.HardLink)
        if name != "vars" and is_hard_link and isinstance(group[name], h5py.Group):
            moves += _find_weight_moves(group[name])
    for children, renames in _WEIGHT_RENAMES.items():
        if all(child in group for child in children):
            moves += [(group, old, new) for old, new in renames.items() if old in group]
    return moves
