"""Evaluation of conjunctions on a `Batch`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tile_tf.data.conjunctions import Condition, Conjunction
from tile_tf.data.schema import Feature, Schema, Scope
from tile_tf.features.batch import Batch
from tile_tf.framework.base import Layer, register_serializable

_SCOPES: tuple[Scope, ...] = ("item", "page")


class InputColumn(NamedTuple):
    """One column of `stack_inputs`. Only a date has several components."""

    feature: Feature
    component: int


class Interval(NamedTuple):
    """A condition as `lower <= value < upper`, or as its negation. The fields may be arrays.

    A missing value is in no interval. An infinite `upper` admits infinity.
    """

    lower: Any
    upper: Any
    is_negated: Any

    @classmethod
    def from_condition(cls, condition: Condition, feature: Feature) -> "Interval":
        """Raises `ValueError` if `condition` does not fit the kind or the values of `feature`."""
        operator, value = condition.operator, condition.value
        if feature.is_text and value in feature.values:
            index = feature.values.index(value) + 1
            return cls(index, index + 1, operator == "!=")
        if not feature.is_text and value == "":
            return cls(-np.inf, np.inf, operator == "==")
        if not feature.is_text and not isinstance(value, str):
            return cls(-np.inf, value, False) if operator == "<" else cls(value, np.inf, False)
        raise ValueError(
            f"A condition's value must be a value of the {feature.kind} {feature.name!r}. "
            f"Received: {condition}"
        )

    def evaluate(self, values: Any) -> Any:
        """Returns where the condition holds, for an array or a tensor of float32 `values`."""
        # No comparison is negated, because Grappler's rewrite of that is wrong for NaN.
        is_below = (values < self.upper) | np.isposinf(self.upper)
        return ((values >= self.lower) & is_below) ^ self.is_negated


def list_input_columns(schema: Schema) -> list[InputColumn]:
    """Returns the columns of `stack_inputs`: the numbers, the dates and the categories."""
    return [
        InputColumn(feature, component)
        for scope in _SCOPES
        for feature in schema.select(scope, "number", "date", "category")
        for component in range(1 if feature.is_text else len(feature.quantiles))
    ]


def stack_inputs(batch: Batch, schema: Schema) -> tf.Tensor:
    """Returns float32 `[pages, items, columns]`: raw numbers, and the indices of categories."""

    def stack_scope(scope: Scope, numbers: tf.Tensor, value_indices: tf.Tensor) -> tf.Tensor:
        categories = value_indices[..., : len(schema.select(scope, "category"))]
        return tf.concat([numbers, tf.cast(categories, tf.float32)], -1)

    items = stack_scope("item", batch.item_numbers, batch.item_value_indices)
    page = stack_scope("page", batch.page_numbers, batch.page_value_indices)
    return tf.concat(
        [items, page[:, None] + tf.zeros_like(batch.item_keys, tf.float32)[..., None]], -1
    )


@register_serializable
class ConjunctionEncoder(Layer):
    """Evaluates one or more `conjunctions` for each item. It has no weights.

    Raises:
        ValueError: If a condition names a feature or a category value that `schema` does not have.
    """

    def __init__(self, schema: Schema, conjunctions: Sequence[Conjunction], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.schema, self.conjunctions = schema, tuple(conjunctions)
        columns = list_input_columns(schema)
        indices = {(f.name, component): index for index, (f, component) in enumerate(columns)}
        shape = max(len(conjunction.conditions) for conjunction in conjunctions), len(conjunctions)
        self._columns = np.zeros(shape, np.int32)
        self._intervals = np.zeros((shape[0], len(Interval._fields), shape[1], 1), np.float32)
        for slot, index in np.ndindex(shape):
            # A shorter conjunction repeats its conditions.
            conditions = conjunctions[index].conditions
            condition = conditions[slot % len(conditions)]
            if (column := indices.get((condition.feature, condition.component))) is None:
                raise ValueError(
                    "A condition's feature must be a number, a date or a category of the schema. "
                    f"Received: {condition}"
                )
            self._columns[slot, index] = column
            interval = Interval.from_condition(condition, columns[column].feature)
            self._intervals[slot, :, index, 0] = interval
        self.built = True

    def call(self, batch: Batch) -> tf.Tensor:
        """Returns float32 `[conjunctions, pages, items]`, 1 where a conjunction holds, else 0."""
        # With the columns on the first axis, the gather copies contiguous memory.
        inputs = tf.transpose(stack_inputs(batch, self.schema), [2, 0, 1])
        holds = tf.constant(True)
        for columns, (lower, upper, is_negated) in zip(self._columns, self._intervals, strict=True):
            interval = Interval(lower[..., None], upper[..., None], is_negated[..., None] > 0)
            holds &= interval.evaluate(tf.gather(inputs, columns))
        return tf.cast(holds, tf.float32)
