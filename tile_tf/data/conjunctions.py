"""Conjunctions of conditions on features. Each is a binary input of the attractiveness model."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, get_args

from tile_tf.data.schema import Schema

Operator = Literal["<", ">=", "==", "!="]

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_OPERATOR_WORDS = {"<": "is below", ">=": "is at least", "==": "is", "!=": "is not"}


@dataclass(frozen=True)
class Condition:
    """A comparison of one item feature or page feature with a constant.

    Attributes:
        feature: The name of a number, a date or a category.
        operator: `"<"` and `">="` compare with a threshold, and are false for a missing value.
            `"=="` and `"!="` compare with text. An unseen category value equals nothing.
        value: A threshold, an entry of a category's `Feature.values`, or `""` for missing.
        component: For a date, the index into the result of `split_date`.
    """

    feature: str
    operator: Operator
    value: float | str
    component: int = 0

    def __post_init__(self) -> None:
        is_equality = self.operator in ("==", "!=")
        if self.operator not in get_args(Operator) or isinstance(self.value, str) != is_equality:
            raise ValueError(
                "operator must be '<' or '>=' with a numeric value, or '==' or '!=' with a text "
                f"value. Received: operator={self.operator!r}, value={self.value!r}"
            )

    def describe(self, schema: Schema) -> str:
        """Returns the condition in words, such as `"price is below 20"`."""
        feature = next(feature for feature in schema.features if feature.name == self.feature)
        verb = _OPERATOR_WORDS[self.operator]
        if self.value == "":
            return f"{self.feature} {verb} missing"
        if isinstance(self.value, str):
            # Only the hash of an identifier is stored.
            label = "one particular value" if feature.is_identifier else self.value
            return f"{self.feature} {verb} {label}"
        if feature.kind != "date":
            return f"{self.feature} {verb} {self.value:g}"
        verb = "is before" if self.operator == "<" else "is not before"
        if self.component == 1:
            return f"the weekday of {self.feature} {verb} {_WEEKDAYS[int(self.value)]}"
        time = datetime.fromtimestamp(3600 * self.value, UTC)
        if self.component == 2:
            return f"the time of {self.feature} {verb} {time:%H:%M} UTC"
        return f"{self.feature} {verb} {time:%Y-%m-%d %H:%M} UTC"


@dataclass(frozen=True)
class Conjunction:
    """A binary feature that is 1 where all `conditions` hold, like a leaf of a decision tree."""

    conditions: tuple[Condition, ...]

    def __post_init__(self) -> None:
        if not self.conditions:
            raise ValueError("conditions must have at least one Condition. Received: none")

    @property
    def key(self) -> str:
        """Identifies the conjunction's weights across models."""
        return repr(self.conditions)

    def describe(self, schema: Schema) -> str:
        """Returns the conjunction in words, such as `"price is below 20 and genre is jazz"`."""
        return " and ".join(condition.describe(schema) for condition in self.conditions)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Conjunction":
        return cls(tuple(Condition(**condition) for condition in config["conditions"]))
