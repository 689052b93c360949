"""Totals and metadata of logs that have been read."""

from dataclasses import dataclass

import numpy as np

from tile_tf.data.pages import Logs, ShortPageReading, SourceMetadata
from tile_tf.data.rules import Rules
from tile_tf.data.schema import Schema
from tile_tf.data.shards import Shards
from tile_tf.data.template import Template


@dataclass(frozen=True)
class LogSummary:
    """How logs were interpreted.

    Attributes:
        impressions: `[tiles]`, how often each tile was filled.
        clicks: `[tiles]`, how often each tile was clicked.
        rules: The rules that the model will be trained with.
        viewed_count: The number of impressions that entered the viewport, if `Roles.viewed` is set.
        short_page_reading: Why pages end early, if some do.
    """

    schema: Schema
    template: Template
    source: SourceMetadata
    page_count: int
    shuffled_page_count: int
    impressions: np.ndarray
    clicks: np.ndarray
    rules: Rules
    viewed_count: int | None = None
    short_page_reading: ShortPageReading | None = None

    @classmethod
    def from_shards(cls, shards: Shards, rules: Rules | None = None) -> "LogSummary":
        first = shards.load_first()
        parts = [
            (s.shuffled.sum(), s.impressions, s.clicks.sum(0, int), _count_viewed(s))
            for s in shards
        ]
        shuffled, impressions, clicks, viewed = zip(*parts, strict=True)
        return cls(
            shards.schema,
            shards.template,
            first.source,
            len(shards),
            int(sum(shuffled)),
            np.sum(impressions, 0),
            np.sum(clicks, 0),
            rules or Rules(),
            sum(viewed) if first.roles.viewed else None,
            first.short_page_reading,
        )


def _count_viewed(logs: Logs) -> int:
    return 0 if logs.viewed is None else int(logs.viewed.sum())
