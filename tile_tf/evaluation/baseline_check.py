"""Compares a network with sorting and greedy selection, under its own click model."""

from typing import NamedTuple

import numpy as np

from tile_tf.data.rules import Rules
from tile_tf.evaluation.estimators import Estimate
from tile_tf.evaluation.policy_evaluation import BASELINES, NETWORK
from tile_tf.features.batch import Batch
from tile_tf.models.baselines import select_greedily
from tile_tf.models.tile_network import TileNetwork

# The network is clearly behind if its deficit is significant, and exceeds these fractions of the
# baseline's reward and of the baseline's gain over filling row by row.
_MIN_REWARD_FRACTION = 0.02
_MIN_GAIN_FRACTION = 0.2
# Greedy selection takes `tiles**3 * candidates` operations for each page.
_MAX_GREEDY_OPERATIONS = 2e10


class BaselineCheck(NamedTuple):
    """The expected reward `[pages]` of each method: `row_by_row`, `sorted`, `greedy`, `network`."""

    rewards: dict[str, np.ndarray]

    @property
    def best_baseline(self) -> str:
        return max(sorted(self.rewards.keys() - {NETWORK}), key=lambda m: self.rewards[m].mean())

    @property
    def is_clearly_behind(self) -> bool:
        best = self.rewards[self.best_baseline]
        deficit = Estimate.from_samples(best - self.rewards[NETWORK])
        gain = (best - self.rewards["row_by_row"]).mean()
        tolerance = max(_MIN_REWARD_FRACTION * best.mean(), _MIN_GAIN_FRACTION * gain)
        return bool(deficit.low > 0 and deficit.value > tolerance)


def check_against_baselines(network: TileNetwork, requests: Batch) -> BaselineCheck:
    """Lays out `requests` with each method. No method applies constraints.

    Greedy selection is omitted where the template is too large for it.

    Args:
        network: It must have a response model.
    """
    assert network.response is not None
    requests = requests.take_items(requests.sort_unique_items())
    scores = network.response.compute_placement_scores(requests)
    methods: dict = dict(BASELINES)
    if len(network.template) ** 3 * np.size(requests.item_keys) <= _MAX_GREEDY_OPERATIONS:
        methods["greedy"] = select_greedily
    layouts = {name: method(scores, requests.item_mask) for name, method in methods.items()}
    layouts[NETWORK] = network.decode(requests, rules=Rules(), scored=False).layouts[:, 0]
    stacked = np.stack(list(layouts.values()), 1).astype(np.int32)
    rewards = scores.compute_rewards(stacked).numpy().sum(-1, dtype=float)
    return BaselineCheck(dict(zip(layouts, rewards.T, strict=True)))
