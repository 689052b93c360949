"""The `learned` entry of `metrics.json`: the response model's features and neighbour effects."""

import math
from typing import Any

from tile_tf.data.schema import Feature
from tile_tf.evaluation.learned_effects import Condition, LearnedEffect
from tile_tf.evaluation.model_description import ModelDescription
from tile_tf.reporting.formatting import HASH_DIGIT_COUNT

_RELATION_NAMES = {
    "adjacent": "adjacent",
    "diagonal": "diagonally adjacent",
    "same_stack": "further away in the same stack",
    "same_column": "further away in the same column",
    "same_row": "further away in the same row",
    "earlier": "elsewhere earlier on the page",
    "later": "elsewhere later on the page",
}
_DATE_FORMATS = ("a later {}", "a later weekday of {}", "a later hour of {}")
_MAX_RELATIONS_PER_SENTENCE = 3


def summarize_learned(description: ModelDescription) -> dict[str, Any]:
    """Returns the `learned` entry of `metrics.json`."""
    return {
        "features": [
            {"name": feature.name, "scope": feature.scope, "importance": rms_change}
            for feature, rms_change in description.importances
        ],
        "neighbour_effects": [
            _summarize_effect(effect, description.exposure.is_truncated)
            for effect in description.effects
        ],
    }


def _summarize_effect(effect: LearnedEffect, is_causal: bool) -> dict[str, Any]:
    item, neighbour, log_effects = effect
    changes = {relation: math.expm1(value) for relation, value in log_effects.items()}
    item_feature: str | None
    if isinstance(neighbour, Feature):
        kind, item_feature, neighbour_feature = "shared", neighbour.name, neighbour.name
        cause = f"the same {neighbour.name}"
    else:
        kind, item_feature = ("pair", item.feature.name) if item else ("spillover", None)
        neighbour_feature, cause = neighbour.feature.name, _format_condition(neighbour)
    if is_causal:
        cause += ", unless it is in a later row,"
    subject = f"an item with {_format_condition(item)}" if item else "an item"
    sizes = [f"{change:+.0%} if {_RELATION_NAMES[name]}" for name, change in changes.items()]
    return {
        "kind": kind,
        "item_feature": item_feature,
        "neighbour_feature": neighbour_feature,
        "changes": changes,
        "sentence": f"A neighbour with {cause} changes the clicks of {subject} by "
        f"{', '.join(sizes[:_MAX_RELATIONS_PER_SENTENCE])}.",
    }


def _format_condition(condition: Condition) -> str:
    feature, value, component = condition
    if value is None:
        text = _DATE_FORMATS[component] if feature.kind == "date" else "a higher {}"
        return text.format(feature.name)
    if not value:
        return f"no {feature.name}"
    return f'{feature.name} "{value[:HASH_DIGIT_COUNT] if feature.is_identifier else value}"'
