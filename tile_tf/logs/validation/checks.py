"""Data quality checks, which `inspect` reports and `train` runs first."""

import math
import warnings

import numpy as np
import pandas as pd

from tile_tf.data.pages import Leak, Logs, Pages
from tile_tf.data.propensities import PropensityWeights, compute_rank_scores, detect_order_bias
from tile_tf.data.schema import MISSING_DATE, Feature, normalize_name
from tile_tf.data.vocabulary import compute_vocabulary_keys
from tile_tf.errors import InputError, InputWarning, format_argument
from tile_tf.logs.validation.click_positions import check_click_positions
from tile_tf.logs.validation.duplicates import check_duplicate_pages
from tile_tf.logs.validation.leaks import MIN_PAGE_COUNT
from tile_tf.logs.validation.missing_impressions import (
    check_missing_impressions,
    check_unclicked_pages,
)
from tile_tf.logs.validation.traffic import (
    check_saturated_pages,
    check_tracking_outage,
    check_traffic_segments,
)
from tile_tf.logs.validation.units import check_feature_units, check_time_units

_RARE_TILE_FRACTION = 0.05  # Relative to the impression count of the most frequently filled tile.
_MAX_LISTED_TILE_COUNT = 12
_MAX_SAMPLED_TILE_COUNT = 30_000
_BIN_COUNT = 8
_DATE_MARGIN_HOURS = 20 * 365 * 24
_FAULT_CHECKS = (
    check_missing_impressions,
    check_click_positions,
    check_unclicked_pages,
    check_duplicate_pages,
    check_saturated_pages,
    check_traffic_segments,
    check_tracking_outage,
    check_time_units,
    check_feature_units,
)


def validate_logs(logs: Logs) -> None:
    """Warns about likely logging faults.

    Raises:
        InputError: For a fault that would harm a model, a leak, or ambiguous short pages.
    """
    messages = [_check_tile_coverage(logs), _check_shuffled_pages(logs)]
    errors, vouched = [], set(map(normalize_name, logs.roles.vouch))
    for fault in filter(None, (check(logs) for check in _FAULT_CHECKS)):
        column = fault.blocking_role and getattr(logs.roles, fault.blocking_role)
        if column and normalize_name(column) not in vouched:
            argument = format_argument("roles.vouch", [*logs.roles.vouch, column])
            errors.append(f"{fault.message} If the logs are correct, set {argument}.")
        else:
            messages.append(fault.message)
    if leaks := [leak for leak in logs.leaks if not leak.is_blocking]:
        messages.append(_describe_leaks(leaks))
    if leaks := [leak for leak in logs.leaks if leak.is_blocking]:
        errors.append(_describe_leaks(leaks))
    for message in filter(None, messages):
        warnings.warn(message, InputWarning, stacklevel=2)
    if errors:
        raise InputError(f"{logs.source.label}: {' '.join(errors)}")
    if ambiguity := describe_ambiguous_reading(logs):
        raise InputError(ambiguity)


def _describe_leaks(leaks: list[Leak]) -> str:
    argument = format_argument("roles.ignore", [leak.column for leak in leaks])
    causes = " ".join(f"Column {leak.column!r} {leak.evidence}." for leak in leaks)
    return (
        f"{causes} A model cannot use what is known only after the page is shown. Set {argument}, "
        "or use `roles.vouch` for a column that is known before."
    )


def describe_ambiguous_reading(logs: Logs) -> str | None:
    """Returns a message that asks for `roles.short_pages`, if the logs need it."""
    reading = logs.short_page_reading
    if reading is None or not reading.is_ambiguous:
        return None
    return (
        f"{logs.source.label}: {reading.evidence}. Set "
        f"{format_argument('roles.short_pages', 'scroll')} if only the rows that the user reached "
        f"are logged, or {format_argument('roles.short_pages', 'complete')} if these pages had no "
        "more items."
    )


def warn_about_drift(pages: Pages) -> None:
    """Warns about each feature whose values are mostly outside its training distribution."""
    for feature in pages.schema.features:
        if drift := _describe_drift(feature, pages.columns[feature.name]):
            warnings.warn(
                f"Column {feature.name!r} is mostly {drift}. Check that it is exported as it was "
                "for training, or train again.",
                InputWarning,
                stacklevel=2,
            )


def _describe_drift(feature: Feature, values: np.ndarray) -> str | None:
    if feature.is_text:
        indices, labels = pd.factorize(values)
        keys = compute_vocabulary_keys(labels, feature.is_identifier)
        is_unseen = ~pd.Index(keys, object).isin(feature.values)[indices]
        if feature.values and is_unseen.mean() > 0.5:
            return f"values that the model does not know, such as {values[is_unseen][0][:80]!r}"
        return None
    summary = feature.quantiles[0]
    low, high = np.array(summary.knots)[[0, -1]]
    if feature.kind == "date":  # Requests are always later than the logs, so the range is widened.
        values = np.where(values == MISSING_DATE, np.nan, values / 3600)
        low, high = low - _DATE_MARGIN_HOURS, high + _DATE_MARGIN_HOURS
    if summary.missing < 0.1 and np.isnan(values).mean() > 0.5 and len(values) > 1:
        return "missing, which it rarely was in the logs"
    is_outside = (values < low) | (values > high)
    if is_outside.sum() <= (~np.isnan(values)).sum() / 2:
        return None
    if feature.kind == "date":
        return "dates that are decades from those of the logs"
    return f"outside the logs' range of {low:g} to {high:g}, as with {values[is_outside][0]:g}"


def _check_tile_coverage(logs: Logs) -> str | None:
    impressions, template = logs.impressions, logs.template
    reached_counts = np.minimum(impressions.max(), (~logs.truncated).sum(0))
    findings = []
    for frequency, tile_mask in [
        ("never", impressions == 0),
        ("rarely", (impressions > 0) & (impressions < _RARE_TILE_FRACTION * reached_counts)),
    ]:
        if tile_mask.any():
            names = [":".join(map(str, tile)) for tile in template.coordinates[tile_mask]]
            if len(names) > _MAX_LISTED_TILE_COUNT:
                names = [*names[:_MAX_LISTED_TILE_COUNT], "..."]
            findings.append(f"{frequency} filled: {' '.join(names)}")
    if not findings:
        return None
    return (
        f"Some tiles ({':'.join(template.axes)}) are {', and some '.join(findings)}. Their "
        "examination probability is extrapolated. Check that tiles count from 0. If these tiles "
        "show adverts, block them in requests."
    )


def _check_shuffled_pages(logs: Logs) -> str | None:
    """Tests whether item features predict the order of the pages that are flagged as shuffled."""
    if logs.shuffled.sum() < MIN_PAGE_COUNT:
        return None
    if (~logs.shuffled).sum() >= MIN_PAGE_COUNT:
        is_training = ~logs.shuffled
    else:
        is_training = np.arange(len(logs)) % 2 == 0
    is_test = logs.shuffled & ~is_training
    max_page_count = logs.template.count_pages(_MAX_SAMPLED_TILE_COUNT)
    is_sampled = is_training & (is_training.cumsum() <= max_page_count)
    is_sampled |= is_test & (is_test.cumsum() <= max_page_count)
    logs, is_training = logs.select(is_sampled), is_training[is_sampled]
    weights = PropensityWeights.from_logs(logs).weights * ~is_training[:, None]
    if not detect_order_bias(logs, weights, _predict_rank_scores(logs, is_training)):
        return None
    return (
        "The pages flagged as shuffled do not look shuffled: their items' features predict their "
        "order, which biases the examination probabilities. Check the flag, and that no pages "
        "were filtered out."
    )


def _predict_rank_scores(logs: Logs, is_training: np.ndarray) -> np.ndarray:
    """Returns `[pages, items]`: the sum of the item features' smoothed target encodings.

    The target is `compute_rank_scores`, on the pages where `is_training` is true.
    """
    item_mask = logs.pages.item_mask
    is_training_row = np.repeat(is_training, logs.pages.sizes)
    targets = compute_rank_scores(logs)[item_mask] * is_training_row
    predictions = np.zeros(item_mask.shape)
    leaking_columns = {leak.column for leak in logs.leaks}
    for feature in logs.schema.select("item", "number", "category", "id"):
        if feature.name in leaking_columns:
            continue
        values = logs.pages.columns[feature.name]
        if not feature.is_text:
            knots = feature.quantiles[0].knots
            values = np.searchsorted(knots[:: math.ceil(len(knots) / _BIN_COUNT)], values)
        bins = pd.factorize(values)[0]
        means = np.bincount(bins, targets) / (np.bincount(bins, is_training_row) + 2)
        predictions[item_mask] += means[bins]
    return predictions
