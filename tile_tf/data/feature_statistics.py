"""Quantiles and vocabularies of feature columns, which the feature encoder uses."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tile_tf.data.schema import (
    MISSING_DATE,
    Feature,
    Kind,
    QuantileSummary,
    Schema,
    Scope,
    split_date,
)
from tile_tf.data.vocabulary import compute_vocabulary_keys, is_identifier

KNOT_COUNT = 21
# The logging policy selects items, so many candidates of a request are in the tails of the logs.
_TAIL_STRETCH = 2.0
MAX_VOCABULARY_SIZES = {"category": 256, "id": 100_000}
MIN_ID_COUNT = 3
_MAX_TRACKED_VALUE_COUNT = 5 * MAX_VOCABULARY_SIZES["id"]
# Requests are later than the logs, so the latest dates must not get extreme normal scores.
_DATE_MAX_Z_SCORE = 1.25


def summarize_feature(
    name: str,
    kind: Kind,
    scope: Scope,
    values: np.ndarray,
    labels: np.ndarray | None = None,
    *,
    is_item_id: bool = False,
) -> Feature:
    """Returns the feature with the quantiles or the vocabulary of `values`.

    For a category or an id, `values` holds strings, or indices into `labels` if that is given.
    """
    if kind == "number":
        return Feature(name, kind, scope, quantiles=(_compute_quantiles(values),))
    if kind == "date":
        hours, *cycles = (
            np.where(values == MISSING_DATE, np.nan, component) for component in split_date(values)
        )
        quantiles = (_compute_quantiles(hours, _DATE_MAX_Z_SCORE), *map(_compute_quantiles, cycles))
        return Feature(name, kind, scope, quantiles=quantiles)
    if labels is None:
        values, labels = pd.factorize(values)
    counts = np.bincount(values, minlength=len(labels))
    has_identifiers = kind == "id" or is_item_id or is_identifier(name, labels)
    feature = Feature(name, kind, scope, is_identifier=has_identifiers)
    return _attach_vocabulary(feature, labels, counts)


class VocabularyCounter:
    """Counts the values of a schema's categories and ids over many shards, in bounded memory.

    Only the most frequent values are kept after each shard. Shards are random samples, so the
    dropped values are rare.

    Attributes:
        names: The features that are counted.
    """

    def __init__(self, schema: Schema) -> None:
        self.names = [feature.name for feature in schema.features if feature.is_text]
        self._schema = schema
        self._count_tables: dict[str, pa.Table] = {}
        self._row_counts = dict.fromkeys(self.names, 0)

    def update(self, columns: Mapping[str, Any]) -> None:
        """Adds the counts of one shard. `columns` maps each of `names` to an array of strings."""
        for name in self.names:
            encoded = pa.array(columns[name]).dictionary_encode()
            counts = np.bincount(encoded.indices, minlength=len(encoded.dictionary))
            table = pa.table({"text": encoded.dictionary, "count": counts})
            if name in self._count_tables:
                merged = pa.concat_tables([self._count_tables[name], table])
                summed = merged.group_by("text", use_threads=False).aggregate([("count", "sum")])
                table = summed.rename_columns({"count_sum": "count"})
            by_frequency = np.argsort(-table["count"].to_numpy(), kind="stable")
            self._count_tables[name] = table.take(by_frequency[:_MAX_TRACKED_VALUE_COUNT])
            self._row_counts[name] += len(encoded)

    def build_schema(self) -> Schema:
        """Returns the schema with vocabularies built from the counts so far."""
        features = {feature.name: feature for feature in self._schema.features}
        for name, table in self._count_tables.items():
            labels, counts = table["text"].to_numpy(), table["count"].to_numpy()
            row_count = self._row_counts[name]
            features[name] = _attach_vocabulary(features[name], labels, counts, row_count)
        return replace(self._schema, features=tuple(features.values()))


def _attach_vocabulary(
    feature: Feature, labels: np.ndarray, counts: np.ndarray, row_count: int | None = None
) -> Feature:
    """Returns `feature` with its most frequent `labels`, ordered by count and then by label."""
    kind, row_count = feature.kind, row_count or counts.sum()
    if not feature.is_identifier:  # Different spellings of a category are counted together.
        labels, indices = np.unique(compute_vocabulary_keys(labels, False), return_inverse=True)
        counts = np.bincount(indices, counts)
    kept = np.flatnonzero(counts >= (MIN_ID_COUNT if kind == "id" else 1))
    kept = kept[np.lexsort([labels[kept], -counts[kept]])][: MAX_VOCABULARY_SIZES[kind]]
    fractions = () if kind == "id" else tuple((counts[kept] / row_count).tolist())
    keys = compute_vocabulary_keys(labels[kept], feature.is_identifier)
    return replace(feature, values=tuple(keys), fractions=fractions)


def _compute_quantiles(values: np.ndarray, max_z_score: float = 3.0) -> QuantileSummary:
    """Returns the quantiles at levels `Phi(z)`, for equally spaced `|z| <= max_z_score`."""
    finite = np.sort(values[np.isfinite(values)])
    missing_fraction = float(np.isnan(values).mean())
    if not len(finite):
        return QuantileSummary((0.0,), (1.0,), missing_fraction)
    levels = [NormalDist().cdf(z) for z in np.linspace(-max_z_score, max_z_score, KNOT_COUNT)]
    ranks = np.rint(np.multiply(levels, len(finite) - 1)).astype(int)
    knots = np.unique(finite[ranks]).astype(float)
    bin_ends = np.searchsorted(finite, (knots[:-1] + knots[1:]) / 2)
    fractions = np.diff(bin_ends, prepend=0, append=len(finite)) / len(finite)
    return QuantileSummary(
        tuple(knots.tolist()), tuple(fractions.tolist()), missing_fraction, _TAIL_STRETCH
    )
