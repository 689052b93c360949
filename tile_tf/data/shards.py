"""Logs of any size, loaded one shard at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tile_tf.data.pages import Logs, hash_to_unit_interval, select_latest_fraction
from tile_tf.data.schema import Schema
from tile_tf.data.template import Template
from tile_tf.utils.fingerprint import compute_fingerprint

# With this many shards in each partition, one extra shard is an acceptable imbalance.
_MIN_SHARDS_PER_PARTITION = 10

Loader = Callable[[], Logs]


@dataclass(frozen=True)
class Shards:
    """Lazily loaded `Logs`, each with a random sample of the pages. `read_shards` creates them.

    Attributes:
        loaders: For each shard, a function that loads it.
        sizes: The page count of each shard.
    """

    schema: Schema
    template: Template
    loaders: tuple[Loader, ...]
    sizes: tuple[int, ...]

    @classmethod
    def from_logs(cls, logs: "Logs | Shards") -> "Shards":
        """Wraps `Logs` as a single shard, and returns `Shards` unchanged."""
        if isinstance(logs, Shards):
            return logs
        return cls(logs.schema, logs.template, (lambda: logs,), (len(logs),))

    def __len__(self) -> int:
        return sum(self.sizes)

    def __iter__(self) -> Iterator[Logs]:
        return (load() for load in self.loaders)

    def load_first(self) -> Logs:
        return self.loaders[0]()

    def map_pages(self, function: Callable[[Logs], np.ndarray]) -> np.ndarray:
        """Returns the concatenation `[pages, ...]` of `function(shard)` over all shards."""
        return np.concatenate([function(logs) for logs in self])

    def map(self, transform: Callable[[Logs], Logs]) -> "Shards":
        """Applies `transform` lazily. It must keep all pages, and give all shards one schema."""
        first = transform(self.load_first())
        if len(self.loaders) == 1:
            return Shards.from_logs(first)
        loaders = tuple(partial(_load_transformed, load, transform) for load in self.loaders)
        return replace(self, schema=first.schema, loaders=loaders)

    def select(self, mask: np.ndarray) -> "Shards":
        """Returns the pages where the boolean `mask` `[pages]` is true."""
        masks = np.split(mask, np.cumsum(self.sizes)[:-1])
        # An empty selection keeps one shard, with no pages.
        indices = [index for index, shard_mask in enumerate(masks) if shard_mask.any()] or [0]
        loaders = tuple(
            partial(_load_transformed, self.loaders[index], partial(Logs.select, mask=masks[index]))
            for index in indices
        )
        if len(loaders) == 1:
            return Shards.from_logs(loaders[0]())
        sizes = tuple(int(masks[index].sum()) for index in indices)
        return replace(self, loaders=loaders, sizes=sizes)

    def compute_held_out_mask(self, fraction: float) -> np.ndarray:
        """Returns a mask `[pages]` of the latest `fraction` of the pages of all shards.

        Without times, a page is held out if the hash of its id is below `fraction`.
        """
        hashes, times = zip(
            *((hash_to_unit_interval(logs.pages.ids), logs.times) for logs in self), strict=True
        )
        all_times = None if times[0] is None else np.concatenate(times)
        return select_latest_fraction(np.concatenate(hashes), all_times, fraction)

    def split(self, validation_fraction: float = 0.1) -> tuple["Shards", "Shards"]:
        """Returns the training and the validation pages, by `compute_held_out_mask`."""
        held_out = self.compute_held_out_mask(validation_fraction)
        return self.select(~held_out), self.select(held_out)

    def get_partition(self, index: int, partition_count: int) -> "Shards":
        """Returns partition `index` of `partition_count` disjoint partitions.

        Whole shards are assigned round-robin if that is balanced, and single pages otherwise.
        """
        if partition_count == 1:
            return self
        shards_per_partition, remainder = divmod(len(self.loaders), partition_count)
        if remainder == 0 or shards_per_partition >= _MIN_SHARDS_PER_PARTITION:
            assigned = slice(index, None, partition_count)
            return replace(self, loaders=self.loaders[assigned], sizes=self.sizes[assigned])
        return self.select(np.arange(len(self)) % partition_count == index % len(self))

    def sample(self, page_count: int) -> Logs:
        """Returns a deterministic sample of up to `page_count` pages, from the first shards."""
        remaining_counts = page_count - np.cumsum(self.sizes) + self.sizes
        pairs = zip(self.loaders, remaining_counts, strict=True)
        return Logs.concatenate([load().sample(count) for load, count in pairs if count > 0])

    def compute_fingerprint(self) -> str:
        """Returns a hash of the schema, the template and the content of all shards."""
        parts = [
            compute_fingerprint(
                logs.arrays, logs.is_truncated, logs.pages.ids, logs.pages.sizes, logs.pages.columns
            )
            for logs in self
        ]
        return compute_fingerprint(self.schema.get_config(), self.template.get_config(), parts)

    def load(self) -> Logs:
        """Loads all pages into memory."""
        return Logs.concatenate(list(self))


def _load_transformed(load: Loader, transform: Callable[[Logs], Logs]) -> Logs:
    return transform(load())
