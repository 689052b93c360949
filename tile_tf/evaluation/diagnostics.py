"""Checks of the lift estimate's assumptions. Each returns a `FailedAssumption` or None."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from tile_tf.data.pages import Logs
from tile_tf.data.propensities import (
    Z_THRESHOLD,
    PropensityWeights,
    compute_effective_sample_size,
    detect_order_bias,
)
from tile_tf.evaluation.estimators import Estimate
from tile_tf.evaluation.regression.reward_model import PoissonRewardModel

MIN_CLICK_COUNT = 20
"""The smallest effective click count for which a normal-approximation interval is used."""

# Minimum number of same-page click pairs, as a fraction of that expected under independence.
_MIN_CLICK_PAIR_FRACTION = 0.5


class FailureCode(Enum):
    """Identifies the assumption that failed. `tile_tf.reporting.verdict` has the messages."""

    NO_PRODUCTION_PAGES = auto()
    FEW_PRODUCTION_CLICKS = auto()
    CONCENTRATED_REWARDS = auto()
    NARROW_PROPENSITY_SUPPORT = auto()
    NO_RANDOMIZED_PAGES = auto()
    FEW_RANDOMIZED_CLICKS = auto()
    ORDER_BIAS = auto()
    SHUFFLE_MISCALIBRATION = auto()
    DEPENDENT_CLICKS = auto()
    BROWSING_BEHAVIOUR = auto()


@dataclass(frozen=True)
class FailedAssumption:
    """The reason why logs cannot prove a gain.

    Attributes:
        values: The measurements and flags that the message for `code` refers to, by name.
    """

    code: FailureCode
    values: Mapping[str, float] = field(default_factory=dict, hash=False)

    @property
    def needs_more_randomization(self) -> bool:
        """Whether logging more randomized pages is sufficient to satisfy the assumption."""
        return self.code in (FailureCode.NO_RANDOMIZED_PAGES, FailureCode.FEW_RANDOMIZED_CLICKS)


def check_production_pages(logs: Logs) -> FailedAssumption | None:
    """Checks that the production pages have enough clicks to serve as the lift's baseline."""
    rewards = logs.rewards[logs.production]
    if not len(rewards):
        return FailedAssumption(FailureCode.NO_PRODUCTION_PAGES)
    if logs.clicks[logs.production].sum() < MIN_CLICK_COUNT:
        return FailedAssumption(
            FailureCode.FEW_PRODUCTION_CLICKS, {"min_click_count": MIN_CLICK_COUNT}
        )
    if compute_effective_sample_size(rewards) < MIN_CLICK_COUNT:
        return FailedAssumption(FailureCode.CONCENTRATED_REWARDS)
    return None


def check_randomization(
    logs: Logs, propensity_weights: PropensityWeights, logging_policy_scores: np.ndarray
) -> FailedAssumption | None:
    """Checks that randomized impressions have enough clicks and do not follow the logging policy.

    Args:
        logging_policy_scores: `[pages, items]`, from `fit_logging_policy`.
    """
    if not propensity_weights.weights.any():
        has_propensities = logs.propensities is not None
        if logs.shuffled.any() and has_propensities:
            return FailedAssumption(FailureCode.NARROW_PROPENSITY_SUPPORT)
        return FailedAssumption(
            FailureCode.NO_RANDOMIZED_PAGES,
            {"has_times": logs.times is not None, "has_propensities": has_propensities},
        )
    if propensity_weights.count_effective_clicks(logs.clicks) < MIN_CLICK_COUNT:
        return FailedAssumption(FailureCode.FEW_RANDOMIZED_CLICKS)
    if detect_order_bias(logs, propensity_weights.weights, logging_policy_scores):
        return FailedAssumption(FailureCode.ORDER_BIAS)
    return None


def check_shuffle_calibration(predicted: Estimate, observed: Estimate) -> FailedAssumption | None:
    """Checks that the `predicted` lift of shuffling is within `Z_THRESHOLD` of the `observed`."""
    difference = predicted - observed
    if abs(difference.value) <= Z_THRESHOLD * difference.standard_error:
        return None
    return FailedAssumption(
        FailureCode.SHUFFLE_MISCALIBRATION,
        {"predicted": predicted.value, "observed": observed.value},
    )


def check_click_independence(reward_model: PoissonRewardModel) -> FailedAssumption | None:
    """Checks that pages receive multiple clicks about as often as independent clicks imply.

    With `n` clicks on a page and click probabilities `p`, independence implies
    `E[n (n - 1)] >= E[n]^2 - E[sum(p^2)]`. If users select a single item instead, a click gained
    on one tile may be lost on another, and the lift is overestimated.
    """
    click_counts = reward_model.design.logs.clicks.sum(1, dtype=float)
    page_count = len(click_counts)
    probabilities = reward_model.predict_clicks(reward_model.covariates)
    mean_square_sum = reward_model.sample.weights @ np.square(probabilities) / page_count
    min_pair_count = _MIN_CLICK_PAIR_FRACTION * (click_counts.mean() ** 2 - mean_square_sum)
    pair_count = Estimate.from_samples(click_counts * (click_counts - 1))
    standard_error = max(
        pair_count.standard_error, np.sqrt(2 * max(min_pair_count, 0) / page_count)
    )
    if min_pair_count - pair_count.value <= Z_THRESHOLD * standard_error:
        return None
    return FailedAssumption(FailureCode.DEPENDENT_CLICKS)
