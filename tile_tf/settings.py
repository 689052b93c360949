"""Hyperparameters and their defaults."""

import math
import tomllib
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import tomli_w

from tile_tf.errors import InputError


@dataclass(frozen=True)
class _Section:
    """A table of the config file. Field values are validated by their annotated types."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if setting.type is bool:
                is_valid, expected = isinstance(value, bool), "true or false"
            elif setting.type is int:
                minimum = setting.metadata.get("minimum", 1)
                is_valid = type(value) is int and value >= minimum
                expected = f"a whole number of at least {minimum}"
            else:
                is_valid = isinstance(value, int | float) and 0 < value < math.inf
                expected = "a number above 0"
            if not is_valid:
                raise InputError(f"{setting.name} must be {expected}. Received: {value!r}.")


@dataclass(frozen=True)
class ResponseSettings(_Section):
    """The click model (`ResponseModel`) and its training.

    Attributes:
        hidden_width: Number of ReLU units in the hidden layer whose output is added to the linear
            and bilinear attractiveness terms.
        id_width: Dimension of the id embeddings, and of the bilinear term between item features
            and page features. If 0, it is 4 to 32, depending on the number of clicks for each id,
            and 4 if no page feature is an id.
        max_paired: Maximum number of numeric item inputs, and separately of category values (the
            most frequent), that have pairwise interactions between tiles.
        learn_from_ranker: Whether the loss includes a logging-policy model, so that the logged
            order of non-randomized pages is evidence about attractiveness.
        saturation: Whether a learned fraction of the pairwise effects acts on the logit of
            attractiveness, so that they saturate. Otherwise they multiply the click probability.
        batch_tiles: Batch size in tiles. A batch has `ceil(batch_tiles / tiles per page)` pages.
        steps: Minimum number of training steps. More are run if `min_passes` requires them.
        min_passes: Minimum number of passes over the training pages.
        learning_rate: Peak learning rate of Adam. The rate rises linearly over the first 5% of
            the steps, and then follows a cosine decay to 0.
    """

    hidden_width: int = 16
    id_width: int = field(default=0, metadata={"minimum": 0})
    max_paired: int = 32
    learn_from_ranker: bool = True
    batch_tiles: int = 3840
    steps: int = 2000
    min_passes: int = 3
    learning_rate: float = 0.04
    saturation: bool = True


@dataclass(frozen=True)
class NetworkSettings(_Section):
    """The Tile Network's architecture. `NetworkSettings.preset` returns the two presets.

    Attributes:
        encoder_width: Dimension of the queries, keys and values of self-attention.
        decoder_width: Dimension of the decoder's pointer layers and of its recurrent state.
        id_width: Dimension of the id embeddings. Unused if the network has a response model.
        feed_forward: Whether a dense ReLU layer of `2 * encoder_width` units precedes
            self-attention.
        tile_vectors: Whether each tile has a learned embedding of dimension `encoder_width`, in
            addition to its coordinates and features.
        sees_neighbours: Whether the decoder cell is `NeighbourCell`. Otherwise it is the paper's
            `LSTMPointerCell`.
        sees_likeness: Whether `NeighbourCell` uses the similarity between the numeric features of
            a candidate and those of the placed items. Unused if the network has a response model.
        centred_tiles: Whether tile coordinates are scaled to [-1, 1] instead of [0, 1]. The encoder
            normalizes their length, so with [-1, 1] it cannot tell the centre from the edge.
    """

    encoder_width: int = 32
    decoder_width: int = 16
    id_width: int = 8
    feed_forward: bool = False
    tile_vectors: bool = True
    sees_neighbours: bool = True
    sees_likeness: bool = True
    centred_tiles: bool = False

    @classmethod
    def preset(cls, name: str) -> "NetworkSettings":
        """Returns the preset `"default"` or `"paper"`, which has the paper's architecture."""
        if name == "default":
            return cls()
        if name == "paper":
            return cls(
                encoder_width=128,
                decoder_width=64,
                tile_vectors=False,
                sees_neighbours=False,
                sees_likeness=False,
            )
        raise InputError(f"preset must be 'default' or 'paper'. Received: {name!r}.")


@dataclass(frozen=True)
class PolicySettings(_Section):
    """The policy-gradient training of the Tile Network.

    Attributes:
        batch_tiles: Batch size in tiles, before rollouts. A batch has
            `ceil(batch_tiles / tiles per page)` requests.
        rollouts: Number of layouts sampled for each request. At least 2.
        candidates_per_tile: A training request has up to `candidates_per_tile * tiles per page`
            candidates.
        steps_per_epoch: Number of training steps between two validations.
        max_epochs: Maximum number of epochs.
        patience: Training stops after this many consecutive epochs that together improve the
            validation reward by at most 0.1% of its initial value.
        learning_rate: Peak learning rate of Adam. The rate rises linearly over the first 5% of
            `max_epochs * steps_per_epoch` steps, and then follows a cosine decay to 0.
    """

    batch_tiles: int = 480
    rollouts: int = field(default=8, metadata={"minimum": 2})
    candidates_per_tile: int = 3
    steps_per_epoch: int = 100
    max_epochs: int = 12
    patience: int = 3
    learning_rate: float = 0.003


@dataclass(frozen=True)
class EvaluationSettings(_Section):
    """The off-policy lift estimate.

    Attributes:
        held_out: Fraction of the pages that `train` holds out for evaluation, between 0 and 1
            exclusive. They are the latest pages if the logs have a time column, and are otherwise
            selected by a hash of the page id.
        max_tiles: Approximate limit on the impressions that are evaluated. It applies separately
            to the logging policy's pages and to the randomized or exploratory pages. Each sample
            is also limited to the number of pages that have 20,000 clicks on average.
    """

    held_out: float = 0.2
    max_tiles: int = 600_000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.held_out >= 1:
            raise InputError(f"held_out must be a fraction below 1. Received: {self.held_out!r}.")


@dataclass(frozen=True)
class Settings:
    """All the settings of one training run."""

    response: ResponseSettings = field(default_factory=ResponseSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    policy: PolicySettings = field(default_factory=PolicySettings)
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)

    @classmethod
    def from_toml(cls, path: str | Path) -> "Settings":
        """Reads a TOML file with a table for each field, such as `[response]`.

        A top-level `preset` selects the `NetworkSettings.preset` that `[network]` overrides.

        Raises:
            InputError: If the file is unreadable, or has an unknown key or an invalid value.
        """
        try:
            tables = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            base = cls(network=NetworkSettings.preset(tables.pop("preset", "default")))
            _check_names(base, tables, "the file")
            for name, table in tables.items():
                _check_names(getattr(base, name), table, f"[{name}]")
                base = replace(base, **{name: replace(getattr(base, name), **table)})
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: {error}") from error
        return base

    def to_toml(self) -> str:
        """Returns all settings in the format that `from_toml` reads."""
        return tomli_w.dumps(asdict(self))


def _check_names(settings: Any, table: Any, location: str) -> None:
    valid_names = [setting.name for setting in fields(settings)]
    if not isinstance(table, dict):
        raise InputError(f"{location} must be a table. Received: {table!r}.")
    if unknown := sorted(set(table) - set(valid_names)):
        raise InputError(
            f"{location} has no setting {unknown[0]!r}. It takes {', '.join(valid_names)}."
        )
