"""Permutation importance of the features for a response model's attractiveness."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tile_tf.click_models.response_model import ResponseModel
from tile_tf.data.schema import Feature, Schema
from tile_tf.features.batch import Batch

MAX_FEATURE_COUNT = 20
_MAX_ITEM_COUNT = 4_000
# Limits on `items * encoded width`, for one measurement of all features and for one model call.
_MAX_VALUE_COUNT = 6_000_000
_MAX_VALUES_PER_CALL = 10_000_000
_MIN_PAGE_COUNT = 8
_SCREENING_ITEMS_PER_PAGE = 2


class FeatureImportance(NamedTuple):
    """The `rms_change` of log attractiveness if the values of `feature` are permuted."""

    feature: Feature
    rms_change: float


def compute_feature_importances(response: ResponseModel, batch: Batch) -> list[FeatureImportance]:
    """Returns up to `MAX_FEATURE_COUNT` features, in descending order of importance.

    A larger number of features is first screened on a few items of each page, to bound the time.
    """
    features = list(response.schema.features)
    if len(features) > MAX_FEATURE_COUNT:
        few_items = batch.map_item_tensors(lambda values: values[:, :_SCREENING_ITEMS_PER_PAGE])
        screened = _rank_features(response, few_items, features)[:MAX_FEATURE_COUNT]
        features = [importance.feature for importance in screened]
    return _rank_features(response, batch, features)


def _rank_features(
    response: ResponseModel, batch: Batch, features: Sequence[Feature]
) -> list[FeatureImportance]:
    slot_count = batch.item_keys.shape[1]
    values_per_page = slot_count * (response.item_encoder.width + len(response.template))
    values_per_page += response.page_encoder.width
    page_count = min(
        _MAX_ITEM_COUNT // slot_count, _MAX_VALUE_COUNT // (values_per_page * len(features))
    )
    population = Batch(*map(np.asarray, batch))
    sample = Batch(*(values[: max(page_count, _MIN_PAGE_COUNT)] for values in population))
    variants = [
        sample,
        *(_replace_values(sample, population, response.schema, f) for f in features),
    ]
    call_size = max(_MAX_VALUES_PER_CALL // (values_per_page * len(sample.item_keys)), 1)
    outputs = []
    for start in range(0, len(variants), call_size):
        parts = zip(*variants[start : start + call_size], strict=True)
        stacked = Batch(*(tf.constant(np.concatenate(part)) for part in parts))
        outputs.append(response.compute_placement_scores(stacked).attractiveness)
    log_probs = np.concatenate(outputs).reshape(len(variants), -1, slot_count)[:, sample.item_mask]
    changes = np.sqrt(np.square(log_probs[1:] - log_probs[0]).mean(1)).tolist()
    return sorted(map(FeatureImportance, features, changes), key=lambda entry: -entry.rms_change)


def _replace_values(sample: Batch, population: Batch, schema: Schema, feature: Feature) -> Batch:
    """Returns `sample` with the values of `feature` drawn from `population`. Both hold arrays."""
    name = f"{feature.scope}_{'value_indices' if feature.is_text else 'numbers'}"
    kinds = ("category", "id") if feature.is_text else ("number", "date")
    column_names = [
        other.name
        for other in schema.select(feature.scope, *kinds)  # type: ignore[arg-type]
        for _ in range(len(other.quantiles) or 1)
    ]
    columns = [index for index, column in enumerate(column_names) if column == feature.name]
    values, donors = getattr(sample, name).copy(), getattr(population, name)[..., columns]
    if feature.scope == "item":
        donors = donors[population.item_mask]
    values[..., columns] = np.random.default_rng(0).choice(donors, values.shape[:-1])
    return sample._replace(**{name: values})
