"""Column roles, and the feature schema that is stored with a model."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

import numpy as np

from tile_tf.errors import InputError

Kind = Literal["number", "category", "id", "date"]
Scope = Literal["page", "item"]
ShortPageCause = Literal["scroll", "complete"]

RULE_COLUMNS = ("pin_layer", "pin_row", "pin_col", "exclude", "blocked", "shuffle_seed")
"""Column names that are reserved for per-request constraints. They are never features."""

MISSING_DATE = np.iinfo(np.int64).min
# JSON has no NaN, and JavaScript cannot write `MISSING_DATE`, so the signatures also accept these.
# The number is so large that JavaScript writes it with an exponent, and not as an integer.
JSON_MISSING_NUMBER = -1e38
JSON_MISSING_DATE = -(2**53 - 1)


@dataclass(frozen=True)
class Roles:
    """The columns that have a role. All other columns are features, and so is the item id.

    Attributes:
        page: The page id.
        item: The item id.
        row: The tile's row, counted from 0.
        col: The tile's column, counted from 0.
        position: The tile's index in reading order. It replaces `layer`, `row` and `col`.
        first_position: The value of `position` for the first tile.
        click: Whether the item was clicked.
        randomized: Whether the page was shuffled. Defaults to `randomized`, if that column exists.
        propensity: The probability of this item on this tile under the logging policy. Defaults
            to `propensity`, if that column exists.
        ignore: Columns that are not features.
        layer: The tile's layer in a 3-D template, counted from 0. Defaults to `layer`. With a 2-D
            template, a column of that name is an ordinary feature.
        value: The click value, whose sum is maximized instead of the click count. It remains a
            feature if it is known before the click, and is predicted if only clicked rows have it.
        time: When the page was shown, as a date or a number. The latest pages are then held out.
        vouch: An allowlist of features that appear to leak the click or the tile, but are known
            before the page is shown. The `click` or the `time` column turns errors about logging
            faults in that column into warnings.
        viewed: Whether the item entered the viewport. It is never a feature.
        short_pages: Why pages end early. `"scroll"`: the rows that the user did not reach are not
            logged. `"complete"`: the page had no more items. By default it is inferred.
    """

    page: str = "page_id"
    item: str = "item_id"
    row: str = "row"
    col: str = "col"
    position: str | None = None
    first_position: int = 0
    click: str = "click"
    randomized: str | None = None
    propensity: str | None = None
    ignore: tuple[str, ...] = ()
    layer: str | None = None
    value: str | None = None
    time: str | None = None
    vouch: tuple[str, ...] = ()
    viewed: str | None = None
    short_pages: ShortPageCause | None = None

    def __post_init__(self) -> None:
        for field in ("ignore", "vouch"):
            names = getattr(self, field)
            object.__setattr__(self, field, (names,) if isinstance(names, str) else tuple(names))
        if self.short_pages not in (None, *get_args(ShortPageCause)):
            raise InputError(
                f"`roles.short_pages` must be 'scroll' or 'complete'. Received: "
                f"{self.short_pages!r}."
            )


@dataclass(frozen=True)
class QuantileSummary:
    """The distribution of a numeric feature in the logs.

    Attributes:
        knots: Increasing quantiles.
        fractions: For each knot, the fraction of the finite values that are nearest to it.
        missing: The fraction of missing values.
        tail_stretch: How much more resolution `FeatureEncoder` gives to the tails. A model that was
            stored without this field was trained with 1.
    """

    knots: tuple[float, ...]
    fractions: tuple[float, ...]
    missing: float
    tail_stretch: float = 1.0


@dataclass(frozen=True)
class Feature:
    """One column that the models read.

    Attributes:
        quantiles: One summary for a number, and one for each `split_date` component for a date.
        values: The vocabulary of a category or an id, from `compute_vocabulary_keys`. A missing
            value is `""`.
        fractions: The relative frequency of each of a category's `values`.
        is_identifier: Whether values keep their letter case, and are stored only as hashes. It is
            true for every id, and for a category such as `user_id` in small logs.
    """

    name: str
    kind: Kind
    scope: Scope
    quantiles: tuple[QuantileSummary, ...] = ()
    values: tuple[str, ...] = ()
    fractions: tuple[float, ...] = ()
    is_identifier: bool = False

    def __post_init__(self) -> None:
        if self.kind == "id":
            object.__setattr__(self, "is_identifier", True)

    @property
    def is_text(self) -> bool:
        return self.kind in ("category", "id")


@dataclass(frozen=True)
class Schema:
    """The names of the page id and item id columns, and the features, including the item id.

    Attributes:
        value: The click value column, if any. It is also a feature if it is known before the
            click.
    """

    page: str
    item: str
    features: tuple[Feature, ...]
    value: str | None = None

    def find(self, name: str | None) -> Feature | None:
        """Returns the feature called `name`, ignoring case and surrounding spaces, or None."""
        if not name:
            return None
        key = normalize_name(name)
        return next((f for f in self.features if normalize_name(f.name) == key), None)

    def select(self, scope: Scope, *kinds: Kind) -> list[Feature]:
        """Returns the features that have `scope` and one of `kinds`, in the order of `kinds`."""
        return [f for kind in kinds for f in self.features if (f.scope, f.kind) == (scope, kind)]

    @property
    def group_features(self) -> list[Feature]:
        """The categorical item features other than the item id, such as a brand."""
        return [f for f in self.select("item", "category", "id") if f.name != self.item]

    def get_config(self) -> dict[str, Any]:
        return asdict(self, dict_factory=_convert_to_lists)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Schema":
        features = []
        for feature in config["features"]:
            quantiles = [
                QuantileSummary(**_convert_to_tuples(entry)) for entry in feature["quantiles"]
            ]
            features.append(Feature(**_convert_to_tuples(feature | {"quantiles": quantiles})))
        return cls(config["page"], config["item"], tuple(features), config.get("value"))


def normalize_name(name: str) -> str:
    """Returns the form in which column names are compared: stripped and case-folded."""
    return name.strip().casefold()


def split_date(seconds: Any) -> tuple[Any, Any, Any]:
    """Returns the hours since 1970, the weekday (Monday is 0) and the hour of the day.

    `seconds` is an array or a tensor of Unix times.
    """
    hours = seconds // 3600
    return hours, (hours // 24 + 3) % 7, hours % 24


def _convert_to_lists(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in pairs}


def _convert_to_tuples(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in config.items()
    }
