"""Runs a trained network on held-out pages and estimates the lift of its layouts."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tile_tf.data.pages import PAIRS_PER_CALL, Logs
from tile_tf.data.rules import Rules
from tile_tf.data.shards import Shards
from tile_tf.data.template import EMPTY
from tile_tf.errors import InputError
from tile_tf.evaluation.diagnostics import FailedAssumption, FailureCode
from tile_tf.evaluation.lift import Lift, LiftEstimator
from tile_tf.features.batch import Batch
from tile_tf.models.baselines import fill_row_by_row, sort_by_examination
from tile_tf.models.tile_network import TileNetwork
from tile_tf.ops.linearization import compute_marginal_examination
from tile_tf.settings import EvaluationSettings

BASELINES = {"row_by_row": fill_row_by_row, "sorted": sort_by_examination}
NETWORK = "network"

# Gives a standard error of about 1%, and bounds the memory of the reward model.
_MAX_CLICK_COUNT = 20_000


class PolicyOutputs(NamedTuple):
    """The outputs of a network for logged pages. Every array is `[pages, tiles]`.

    Attributes:
        layouts: By method, a permutation of each page's logged items over its filled tiles.
        click_probabilities: The response model's predictions for the logged layouts.
        examination: The response model's examination probabilities, up to a constant factor.
    """

    layouts: dict[str, np.ndarray]
    click_probabilities: np.ndarray
    examination: np.ndarray


@dataclass(frozen=True)
class EvaluationResult:
    """The off-policy evaluation of one network.

    Attributes:
        logs: The evaluated pages, which are a sample of large held-out logs.
        lifts: By method: `row_by_row`, `sorted` and `network`.
        max_page_count: The sample size limit, applied separately to production pages and to
            randomized pages.
    """

    logs: Logs
    outputs: PolicyOutputs
    estimator: LiftEstimator
    lifts: dict[str, Lift]
    max_page_count: int

    @property
    def lift(self) -> Lift:
        """The lift of the network's layouts."""
        return self.lifts[NETWORK]


def evaluate_policy(
    network: TileNetwork, held_out: Logs | Shards, settings: EvaluationSettings | None = None
) -> EvaluationResult:
    """Estimates the lift of `network` and of the `BASELINES` over the logging policy.

    Args:
        held_out: Logs in the schema of `network`, without any page that it was trained on.
    """
    max_tile_count = (settings or EvaluationSettings()).max_tiles
    shards = Shards.from_logs(held_out)
    tile_counts, click_counts, is_production = shards.map_pages(
        lambda logs: np.stack([logs.pages.sizes, logs.clicks.sum(1), logs.production], 1)
    ).T
    size_ratio = max(tile_counts.sum() / max_tile_count, click_counts.sum() / _MAX_CLICK_COUNT)
    max_page_count = math.ceil(len(shards) / size_ratio)
    logs = shards.select(_sample_pages(is_production > 0, max_page_count)).load()
    outputs, estimator = compute_policy_outputs(network, logs), LiftEstimator(logs)
    lift = estimator.lift(outputs.layouts[NETWORK])
    if network.response and network.response.browsing and lift.estimate is not None:
        failure = FailedAssumption(FailureCode.BROWSING_BEHAVIOUR)
        lift = replace(lift, failed_assumption=failure, randomized_page_count=None)
    baseline_lifts = {
        method: estimator.estimate_interval(
            outputs.layouts[method], use_all_impressions=lift.uses_all_impressions
        )
        for method in BASELINES
    }
    lifts = baseline_lifts | {NETWORK: lift}
    return EvaluationResult(logs, outputs, estimator, lifts, max_page_count)


def compute_policy_outputs(
    network: TileNetwork, logs: Logs, rules: Rules | None = None
) -> PolicyOutputs:
    """Rearranges each logged page with `network` and the `BASELINES`, and predicts its clicks.

    Args:
        rules: The constraints for decoding, by default `network.rules`. `max_per` is ignored,
            since it constrains item selection and the items are fixed.

    Raises:
        InputError: If `network` has no response model.
    """
    if network.response is None:
        raise InputError("This network has no response model, so it did not come from train.")
    rules = replace(network.rules if rules is None else rules, max_per={})
    batch_size = max(PAIRS_PER_CALL // len(logs.template) ** 2, 1)
    batch_outputs = []
    for start in range(0, len(logs), batch_size):
        pages = slice(start, start + batch_size)
        batch = network.lookup(logs.pages.padded(pages), logs.pages.sizes[pages])
        batch, filled = _assign_unique_item_keys(batch), logs.filled[pages]
        scores = network.response.compute_placement_scores(batch)
        layouts = {
            method: compute_layouts(scores, batch.item_mask, filled)
            for method, compute_layouts in BASELINES.items()
        }
        decoded = network.decode(batch, open_tiles=tf.constant(filled), rules=rules, scored=False)
        layouts[NETWORK] = _fill_empty_tiles(decoded.layouts.numpy()[:, 0], filled)
        placed = scores.place(logs.layouts[pages, None])
        probabilities = placed.compute_click_probabilities(given_reached=logs.is_truncated)[:, 0]
        examination = tf.exp(compute_marginal_examination(scores, batch.item_mask))
        batch_outputs.append(PolicyOutputs(layouts, probabilities, examination))
    return tf.nest.map_structure(lambda *arrays: np.concatenate(arrays), *batch_outputs)


def compute_log_losses(logs: Logs, predicted: np.ndarray | float) -> np.ndarray:
    """Returns the binary cross-entropy `[pages]`, summed over each page's filled tiles.

    Args:
        predicted: Click probabilities `[pages, tiles]`, or one constant.
    """
    likelihoods = np.where(logs.clicks > 0, predicted, np.subtract(1, predicted))
    return -(np.log(likelihoods.clip(1e-7)) * logs.filled).sum(1, dtype=float)


def _assign_unique_item_keys(batch: Batch) -> Batch:
    """Gives repeated items of a page distinct keys, so that the decoder places every one."""
    item_count = batch.item_keys.shape[1]
    keys = batch.item_keys // item_count * item_count + tf.range(item_count, dtype=tf.int64)
    return batch._replace(item_keys=tf.where(batch.item_mask, keys, batch.item_keys))


def _fill_empty_tiles(layouts: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """Assigns the items that a constraint excluded to the tiles that it left empty, in place."""
    is_unplaced = np.arange(filled.shape[1]) < filled.sum(1, keepdims=True)
    is_unplaced[np.nonzero(layouts != EMPTY)[0], layouts[layouts != EMPTY]] = False
    layouts[filled & (layouts == EMPTY)] = np.nonzero(is_unplaced)[1]
    return layouts


def _sample_pages(is_production: np.ndarray, max_page_count: int) -> np.ndarray:
    """Returns a mask `[pages]` of a deterministic sample, stratified by `is_production`.

    Randomized pages are scarce, so `max_page_count` applies to each stratum separately.
    """
    is_sampled = np.zeros(len(is_production), bool)
    for stratum in (is_production, ~is_production):
        indices = np.random.default_rng(0).permutation(np.flatnonzero(stratum))
        is_sampled[indices[:max_page_count]] = True
    return is_sampled
