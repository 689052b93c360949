"""The pairwise effects of a response model, by feature and by spatial relation."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tile_tf.click_models.response_model import ResponseModel
from tile_tf.data.schema import Feature
from tile_tf.data.template import Template
from tile_tf.ops.placement_scores import PlacementScores, saturate

MIN_EFFECT = 0.03
"""The smallest absolute log effect of one neighbour that is reported."""

_MAX_EFFECT_COUNT = 8
_MAX_EFFECTS_PER_FEATURE_PAIR = 3
_MIN_VALUE_FRACTION = 0.01


class Condition(NamedTuple):
    """An item with the category `value`, or with a number one standard deviation above the mean.

    Attributes:
        component: For a date, the index in `split_date`.
    """

    feature: Feature
    value: str | None = None
    component: int = 0


class LearnedEffect(NamedTuple):
    """The effect of one `neighbour` on the click weight of an `item` of typical attractiveness.

    Attributes:
        item: None for any item. A feature pair's effect is in addition to that on any item.
        neighbour: A `Feature` if both items have the same value of it. The effect of a `Condition`
            is relative to that of an average neighbour.
        log_effects: By the keys of `compute_relations`, in descending order of absolute value.
    """

    item: Condition | None
    neighbour: Condition | Feature
    log_effects: dict[str, float]


def compute_relations(template: Template, is_causal: bool = False) -> dict[str, np.ndarray]:
    """Partitions the pairs of distinct tiles into non-empty masks `[tiles, other tiles]`.

    Args:
        is_causal: Whether to omit the pairs whose other tile is in a later row.
    """
    offsets = np.abs(template.coordinates - template.coordinates[:, None])
    is_collinear, is_earlier = (offsets > 0).sum(-1) == 1, np.tri(len(template), k=-1, dtype=bool)
    lines = ["same_stack", "same_column", "same_row"][-offsets.shape[-1] :]
    conditions = {
        "adjacent": template.adjacent,
        "diagonal": offsets.max(-1) == 1,
        **{name: is_collinear & (offsets[..., axis] > 0) for axis, name in enumerate(lines)},
        "earlier": is_earlier,
        "later": is_earlier.T,
    }
    indices = np.select(list(conditions.values()), list(range(len(conditions))), -1)
    if is_causal:
        indices[template.row_indices[:, None] < template.row_indices] = -1
    return {name: indices == i for i, name in enumerate(conditions) if (indices == i).any()}


def compute_learned_effects(
    response: ResponseModel, scores: PlacementScores, item_mask: tf.Tensor
) -> list[LearnedEffect]:
    """Returns the largest effects that survived pruning, in descending order of size.

    Args:
        scores: Of `response` for some logged pages, which give the typical attractiveness.
    """
    if not (relations := compute_relations(response.template, response.interactions.is_causal)):
        return []
    averaging = np.stack([mask / mask.sum() for mask in relations.values()])
    group_kernels, channel_kernels = (np.tensordot(averaging, k, 2) for k in scores.kernels)
    kept_groups, kept_channels = response.kept or (range(group_kernels.shape[1]), slice(None))
    candidates: list[tuple[Condition | None, Condition | Feature, np.ndarray]] = [
        (None, response.schema.group_features[group], effects)
        for group, effects in zip(kept_groups, group_kernels.T, strict=True)
    ]
    if channel_kernels.size:
        candidates += _compute_channel_effects(response, kept_channels, channel_kernels)

    attractiveness = np.median(scores.attractiveness[item_mask])
    counts: Counter = Counter()
    selected: list[LearnedEffect] = []
    for item, neighbour, effects in sorted(candidates, key=lambda entry: -np.abs(entry[2]).max()):
        key = item and item.feature.name, getattr(neighbour, "feature", neighbour).name  # type: ignore[union-attr]
        counts[key] += 1
        if counts[key] > _MAX_EFFECTS_PER_FEATURE_PAIR or len(selected) == _MAX_EFFECT_COUNT:
            continue
        saturated = saturate(tf.constant(effects, tf.float32), attractiveness, scores.saturation)
        pairs = sorted(zip(relations, saturated.numpy().tolist(), strict=True), key=_get_sort_key)
        if log_effects := {name: effect for name, effect in pairs if abs(effect) >= MIN_EFFECT}:
            selected.append(LearnedEffect(item, neighbour, log_effects))
    return selected


def _get_sort_key(pair: tuple[str, float]) -> float:
    return -abs(pair[1])


def _compute_channel_effects(
    response: ResponseModel, channels: list[int] | slice, kernels: np.ndarray
) -> Iterator[tuple[Condition | None, Condition, np.ndarray]]:
    """Yields the spillover and feature-pair effects `[relations]` of at least `MIN_EFFECT`.

    Args:
        kernels: `[relations, channels]`.
    """
    conditions, encodings = _encode_conditions(response)
    # The encoding of the average item is 0. Its target factors are those of the spillover.
    items = tf.constant(np.vstack([np.zeros(response.item_encoder.width), *encodings]), tf.float32)
    factors, _ = response.interactions(items[None], tf.zeros([1, len(items), 0], tf.int32))
    targets, sources = (part.numpy()[0][:, channels] for part in (factors.target, factors.source))
    targets[1:] -= targets[0]
    for item, target in zip([None, *conditions], targets, strict=True):
        if target.any():
            effects = sources[1:] @ (target * kernels).T
            for index in np.flatnonzero(np.abs(effects).max(1) >= MIN_EFFECT):
                yield item, conditions[index], effects[index]


def _encode_conditions(response: ResponseModel) -> tuple[list[Condition], list[np.ndarray]]:
    """Returns the conditions on item features, and the `FeatureEncoder` output for each."""
    encoder, schema = response.item_encoder, response.schema
    conditions = [
        Condition(feature, component=component)
        for feature in schema.select("item", "number", "date")
        for component in range(len(feature.quantiles))
    ]
    encodings = [np.eye(1, encoder.width, column)[0] for column in encoder.score_columns]
    start = encoder.width - len(encoder.category_fractions)
    for feature in schema.select("item", "category"):
        fractions = np.array(feature.fractions)
        # The effect of the more common of two values only mirrors that of the other.
        indices = [int(fractions.argmin())] if len(fractions) == 2 else range(len(fractions))
        for index in indices:
            if fractions[index] >= _MIN_VALUE_FRACTION:
                centred = np.eye(1, len(fractions), index)[0] - fractions
                conditions.append(Condition(feature, feature.values[index]))
                encodings.append(np.pad(centred, (start, encoder.width - start - len(centred))))
        start += len(fractions)
    return conditions, encodings
