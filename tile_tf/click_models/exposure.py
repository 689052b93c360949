"""Training-set statistics that a click model needs before it sees a batch."""

from dataclasses import dataclass

import numpy as np

from tile_tf.data.pages import Logs
from tile_tf.data.propensities import PropensityWeights
from tile_tf.data.shards import Shards
from tile_tf.data.sort_keys import find_sort_keys

# With fewer, randomized pages alone give a worse examination estimate than the biased logs do.
_MIN_RANDOMIZED_CLICK_COUNT = 60
_MIN_CLICKLESS_COUNT = 10


@dataclass(frozen=True)
class Exposure:
    """Statistics of the training logs, which weigh the priors against the data.

    Attributes:
        impressions: How often each tile was filled.
        has_randomized_evidence: Whether the logs have both ranked impressions and enough randomized
            ones to estimate the logging policy's bias.
        mean_click_value: The mean value of a click.
        click_value_variance: The variance of that value, divided by its squared mean.
        page_constant_groups: The indices of the group features that hardly vary within a page. They
            get no pairwise effect.
        has_depth: Whether the logs show how far users scrolled.
        is_truncated: Whether rows that were not reached are absent from the logs.
        is_always_clicked: Whether every page has a click, although chance would give many without.
        sort_keys: From `find_sort_keys`. These item numbers get no within-page z-score.
    """

    page_count: int
    click_count: int
    impressions: tuple[int, ...]
    has_randomized_evidence: bool = False
    mean_click_value: float = 1.0
    click_value_variance: float = 0.0
    page_constant_groups: tuple[int, ...] = ()
    has_depth: bool = False
    is_truncated: bool = False
    is_always_clicked: bool = False
    sort_keys: tuple[int, ...] = ()

    @classmethod
    def of(cls, logs: Logs | Shards) -> "Exposure":
        """Computes the statistics of `logs`, in one pass."""
        impressions, randomized_clicks, has_ranked = np.zeros(len(logs.template), int), 0.0, False
        moments = np.zeros(3)  # The sums of the click values to the powers 0, 1 and 2.
        constant_groups, sort_keys, is_always_clicked = None, None, True
        for shard in Shards.from_logs(logs):
            propensities = PropensityWeights.from_logs(shard)
            randomized_clicks += propensities.count_effective_clicks(shard.clicks)
            has_ranked |= bool((propensities.weights[shard.filled] < 1).any())
            impressions += shard.impressions
            is_always_clicked &= bool(shard.clicks.any(1).all())
            moments += np.vander(shard.rewards[shard.clicks > 0].astype(float), 3, True).sum(0)
            if constant_groups is None:
                constant_groups = shard.pages.find_page_constant_groups()
                sort_keys = find_sort_keys(shard)
        _, mean, mean_square = moments / moments[0] if moments[1] else np.ones(3)
        expected_clickless_count = len(logs) * np.exp(-moments[0] / len(logs))
        return cls(
            len(logs),
            int(moments[0]),
            tuple(impressions.tolist()),
            has_randomized_evidence=has_ranked and randomized_clicks >= _MIN_RANDOMIZED_CLICK_COUNT,
            mean_click_value=float(mean),
            click_value_variance=float(max(mean_square / mean**2 - 1, 0)),
            page_constant_groups=constant_groups or (),
            has_depth=shard.viewed is not None,
            is_truncated=shard.is_truncated,
            is_always_clicked=is_always_clicked
            and bool(expected_clickless_count > _MIN_CLICKLESS_COUNT),
            sort_keys=sort_keys or (),
        )

    @property
    def click_rate(self) -> float:
        """Clicks per impression, with Laplace smoothing."""
        return (self.click_count + 1) / (sum(self.impressions) + 2)
