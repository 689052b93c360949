"""The input tensors of the models."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tile_tf.data.template import EMPTY


class Batch(NamedTuple):
    """Pages with their candidates, as numeric tensors that XLA accepts. See `FeatureLookup`.

    The columns of each tensor are in the order of `Schema.select`.

    Attributes:
        item_keys: int64 `[pages, items]`, hashes of the item ids. `EMPTY` marks padding.
        item_numbers: float32 `[pages, items, numbers]`, NaN where missing.
        item_value_indices: int32 `[pages, items, categories + ids]`, 1 + the value's index in the
            feature's vocabulary, or 0 for an unseen value.
        item_groups: int32 `[pages, items, group features]`, hashes that are equal where two items
            share a value, seen or not. `EMPTY` where it is missing.
        page_numbers: float32 `[pages, numbers]`.
        page_value_indices: int32 `[pages, categories + ids]`.
    """

    item_keys: tf.Tensor
    item_numbers: tf.Tensor
    item_value_indices: tf.Tensor
    item_groups: tf.Tensor
    page_numbers: tf.Tensor
    page_value_indices: tf.Tensor

    @property
    def item_mask(self) -> tf.Tensor:
        """bool `[pages, items]`, False for padding."""
        return self.item_keys != EMPTY

    def map_item_tensors(self, function: Callable[[tf.Tensor], tf.Tensor]) -> "Batch":
        """Returns a batch in which `function` was applied to each tensor that has an item axis."""
        names = ("item_keys", "item_numbers", "item_value_indices", "item_groups")
        return self._replace(**{name: function(getattr(self, name)) for name in names})

    def apply_item_mask(self, item_mask: tf.Tensor) -> "Batch":
        """Returns a batch in which the items where `item_mask` is False are padding."""
        padding = tf.cast(EMPTY, tf.int64)
        return self._replace(item_keys=tf.where(item_mask, self.item_keys, padding))

    def sort_unique_items(self) -> tf.Tensor:
        """Sorts candidates by the hash of their id, so that the input order breaks no tie.

        Returns:
            `[pages, items]`, the original index of each slot. Padding and repeats are `EMPTY`.
        """
        keys, order = tf.math.top_k(self.item_keys, tf.shape(self.item_keys)[1])
        previous = tf.pad(keys[:, :-1], [[0, 0], [1, 0]], constant_values=EMPTY)
        return tf.where((keys == EMPTY) | (keys == previous), EMPTY, order)

    def take_items(self, indices: tf.Tensor) -> "Batch":
        """Returns each page's items at `indices` `[pages, slots]`. `EMPTY` gives padding."""
        valid_indices = tf.maximum(indices, 0)
        batch = self.map_item_tensors(lambda values: tf.gather(values, valid_indices, batch_dims=1))
        return batch.apply_item_mask(indices != EMPTY)


class Feedback(NamedTuple):
    """The outcomes of logged pages.

    Attributes:
        clicks: `[pages, tiles]`, 0 or 1.
        is_ranked: `[pages]`, 1 if the logging policy ordered the page, 0 if it was randomized.
        propensity_weights: `[pages, tiles]`, `PropensityWeights.weights`.
        values: `[pages, tiles]`, the value of each click, if the schema has a `value`.
        last_rows: bool `[pages, rows]`, the rows in which the visit may have ended, if the logs
            show the scroll depth.
    """

    clicks: tf.Tensor
    is_ranked: tf.Tensor
    propensity_weights: tf.Tensor = ()
    values: tf.Tensor = ()
    last_rows: tf.Tensor = ()
