"""Compares a new model with the previous version, to decide whether it may be published."""

from enum import Enum, auto
from typing import NamedTuple

from tile_tf.data.pages import Logs
from tile_tf.data.rules import Rules
from tile_tf.evaluation.estimators import Estimate
from tile_tf.evaluation.lift import LiftEstimator
from tile_tf.evaluation.policy_evaluation import (
    NETWORK,
    EvaluationResult,
    compute_log_losses,
    compute_policy_outputs,
)
from tile_tf.models.tile_network import TileNetwork

# On large logs any difference is significant, so a degradation also needs a minimum effect size.
_MIN_LIFT_DECREASE = 0.02
_MIN_LOG_LOSS_INCREASE = 0.2  # As a fraction of `ModelComparison.old_log_loss_gain`.
_LOG_LOSS_Z_THRESHOLD = 3.0


class Degradation(Enum):
    """The metric on which the new model is clearly worse."""

    LIFT = auto()
    LOG_LOSS = auto()


class ModelComparison(NamedTuple):
    """Paired differences, new model minus old model, on pages that neither was trained on.

    Attributes:
        lift_change: None if the pages have too few clicks for a lift estimate, or if users do not
            click independently, as that estimate assumes.
        log_loss_change: The mean difference in log loss per page.
        old_log_loss_gain: The log loss per page of a constant click rate minus the old model's.
        is_log_loss_comparable: False if the old model takes truncated pages for complete ones. It
            then predicts clicks from where the user left, which no request can know.
    """

    page_count: int
    lift_change: Estimate | None
    log_loss_change: Estimate
    old_log_loss_gain: float
    is_log_loss_comparable: bool = True

    @property
    def degradation(self) -> Degradation | None:
        """The metric that is significantly and materially worse, if any.

        The lift covers only rearrangement, so the log loss is the proxy for item selection. It is
        ignored if the lift is significantly higher.
        """
        lift, loss = self.lift_change, self.log_loss_change
        if lift and lift.high < 0 and lift.value < -_MIN_LIFT_DECREASE:
            return Degradation.LIFT
        if (lift and lift.low > 0) or not self.is_log_loss_comparable:
            return None
        is_significant = (
            self.page_count > 1 and loss.value > _LOG_LOSS_Z_THRESHOLD * loss.standard_error
        )
        if is_significant and loss.value > _MIN_LOG_LOSS_INCREASE * abs(self.old_log_loss_gain):
            return Degradation.LOG_LOSS
        return None

    @property
    def is_clearly_worse(self) -> bool:
        return self.degradation is not None


def compare_models(
    new: EvaluationResult,
    old: TileNetwork,
    unseen: Logs,
    rules: Rules,
    has_independent_clicks: bool,
) -> ModelComparison | None:
    """Compares two models on the pages that are in both `new.logs` and `unseen`.

    Args:
        new: The evaluation of the new model.
        old: The previous network.
        unseen: Logs in the schema of `old`, without any page that it was trained on.
        rules: The constraints under which `old` decodes.
        has_independent_clicks: Whether the new model found the `position` behaviour.

    Returns:
        The comparison, or None if there is no common page.
    """
    is_common = unseen.pages.contains(new.logs.pages.ids)
    if not is_common.any():
        return None
    logs = new.logs.select(is_common)
    old_logs = unseen.select(logs.pages.contains(unseen.pages.ids))
    old_outputs = compute_policy_outputs(old, old_logs, rules)
    estimator = new.estimator if is_common.all() else LiftEstimator(logs)
    new_lift, old_lift = (
        estimator.estimate_interval(layouts, use_all_impressions=True).estimators.get(
            "doubly_robust"
        )
        for layouts in (new.outputs.layouts[NETWORK][is_common], old_outputs.layouts[NETWORK])
    )
    new_losses = compute_log_losses(logs, new.outputs.click_probabilities[is_common])
    old_losses = compute_log_losses(logs, old_outputs.click_probabilities)
    constant_losses = compute_log_losses(logs, logs.clicks[logs.filled].mean())
    is_old_truncated = old.response is not None and old.response.exposure.is_truncated
    return ModelComparison(
        page_count=len(logs),
        lift_change=new_lift - old_lift
        if new_lift and old_lift and has_independent_clicks
        else None,
        log_loss_change=Estimate.from_samples(new_losses - old_losses),
        old_log_loss_gain=float((constant_losses - old_losses).mean()),
        is_log_loss_comparable=is_old_truncated or not logs.is_truncated,
    )
