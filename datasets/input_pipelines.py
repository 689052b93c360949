"""Converts logs to the datasets on which the click model and the policy are trained."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tile_tf.data.pages import Logs, Pages
from tile_tf.data.propensities import PropensityWeights
from tile_tf.data.shards import Shards
from tile_tf.data.template import EMPTY
from tile_tf.datasets.batching import batch_shards, batch_tensors
from tile_tf.features.batch import Batch, Feedback
from tile_tf.features.lookup import FeatureLookup


def to_batch(pages: Pages, indices: np.ndarray | slice = slice(None)) -> Batch:
    """Returns the pages at `indices`, by default all pages, as one `Batch`."""
    return FeatureLookup(pages.schema)(pages.padded(indices), pages.sizes[indices])


def logged_dataset(
    logs: Logs | Shards, batch_size: int, *, seed: int | None = None, start: int = 0
) -> tf.data.Dataset:
    """Returns `(Batch, Feedback)` pairs in which item `t` is the item shown on tile `t`.

    Args:
        seed: With a seed the dataset is shuffled and infinite. With None it is one pass in order.
        start: The number of leading batches to skip. They are not computed.
    """
    lookup = FeatureLookup(logs.schema)

    def encode_shard(shard: Logs) -> tuple[Batch, Feedback]:
        batch = lookup(shard.pages.padded(), shard.pages.sizes)
        return batch.take_items(tf.constant(shard.layouts)), Feedback(
            tf.constant(shard.clicks),
            tf.constant(shard.production, tf.float32),
            tf.constant(PropensityWeights.from_logs(shard).weights, tf.float32),
            () if shard.values is None else tf.constant(shard.values),
            () if shard.viewed is None else tf.constant(_find_last_rows(shard, shard.viewed)),
        )

    return batch_shards(logs, encode_shard, _gather_pages, batch_size, seed, start)


def tensor_dataset(tensors: Any, batch_size: int, *, seed: int | None = None) -> tf.data.Dataset:
    """Returns batches of a nest of `[pages, ...]` tensors.

    Args:
        seed: With a seed the dataset is shuffled and infinite. With None it is one pass in order.
    """
    return batch_tensors(tensors, _gather_pages, batch_size, seed)


def request_dataset(
    logs: Logs | Shards,
    batch_size: int,
    candidates: int,
    *,
    seed: int | None = None,
    start: int = 0,
) -> tf.data.Dataset:
    """Returns `(Batch,)` tuples of requests, on which a policy learns selection and arrangement.

    Logs contain only the items that were shown. Each request therefore has the items of one logged
    page, and a random number of items that are sampled from other pages.

    Args:
        candidates: The maximum number of candidates in a request, and the size of the item axis.
        seed: With a seed the dataset is shuffled and infinite. With None it is one deterministic
            pass in order.
        start: The number of leading batches to skip. They are not computed.
    """
    lookup = FeatureLookup(logs.schema)
    positions = np.arange(len(logs.template), dtype=np.int32)

    def encode_shard(shard: Logs) -> tuple[Batch, tf.Tensor]:
        sizes = shard.pages.sizes
        if candidates < sizes.max():
            raise ValueError(f"candidates must be at least {sizes.max()}. Received: {candidates}")
        indices = np.where(positions < sizes[:, None], positions, EMPTY)
        return lookup(shard.pages.padded(), sizes).take_items(indices), tf.constant(sizes, tf.int32)

    # A truncated page had a candidate for every tile.
    is_truncated = Shards.from_logs(logs).load_first().is_truncated
    min_size = min(len(positions), candidates) if is_truncated else 0
    sample_requests = partial(_sample_requests, min_size, candidates)
    return batch_shards(logs, encode_shard, sample_requests, batch_size, seed, start)


def _find_last_rows(logs: Logs, viewed: np.ndarray) -> np.ndarray:
    """Returns `Feedback.last_rows`. A user who saw the last item might have scrolled further."""
    rows = logs.template.row_indices
    last_viewed, last_filled = (
        (rows * mask).max(1, keepdims=True) for mask in (viewed, logs.filled)
    )
    is_censored = (last_viewed == last_filled) & (not logs.is_truncated)
    candidates = np.arange(rows[-1] + 1)
    return np.where(is_censored, candidates >= last_viewed, candidates == last_viewed)


def _gather_pages(tensors: Any, indices: tf.Tensor, _: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda values: tf.gather(values, indices), tensors)


def _sample_requests(
    min_size: int,
    candidate_count: int,
    tensors: tuple[Batch, tf.Tensor],
    indices: tf.Tensor,
    seed: tf.Tensor,
) -> tuple[Batch]:
    """Returns the pages at `indices`, extended with random items to at most `candidate_count`."""
    pages, sizes = tensors
    position = tf.range(candidate_count)
    page_count, item_count = tf.shape(sizes)[0], pages.item_keys.shape[1]
    random_integers = tf.random.stateless_uniform(
        [3, tf.shape(indices)[0], candidate_count], seed, 0, 2**30, tf.int32
    )
    logged_size = tf.gather(sizes, indices)[:, None]
    is_logged = position < logged_size
    source_page = tf.where(is_logged, indices[:, None], random_integers[0] % page_count)
    source_item = tf.where(is_logged, position, random_integers[1] % tf.gather(sizes, source_page))
    min_sizes = tf.maximum(logged_size, min_size)
    request_size = min_sizes + random_integers[2, :, :1] % (candidate_count + 1 - min_sizes)

    def gather_field(name: str, values: tf.Tensor) -> tf.Tensor:
        if not name.startswith("item_"):
            return tf.gather(values, indices)
        # `gather_nd` fails on a feature axis of size 0, so the page and item axes are flattened.
        flattened = tf.reshape(values, [page_count * item_count, *values.shape[2:]])
        return tf.gather(flattened, source_page * item_count + source_item)

    batch = Batch(*map(gather_field, Batch._fields, pages))
    keys = tf.where(position < request_size, batch.item_keys, tf.cast(EMPTY, tf.int64))
    return (batch._replace(item_keys=tf.ensure_shape(keys, [indices.shape[0], candidate_count])),)
