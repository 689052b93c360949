"""The evaluation and comparison entries of `metrics.json`. Their keys are a public format."""

from collections.abc import Sequence
from typing import Any

from tile_tf.evaluation.baseline_check import BaselineCheck
from tile_tf.evaluation.estimators import Estimate
from tile_tf.evaluation.lift import Lift
from tile_tf.evaluation.model_comparison import Degradation, ModelComparison
from tile_tf.evaluation.policy_evaluation import NETWORK, EvaluationResult
from tile_tf.evaluation.regression.design_matrix import NEIGHBOUR_TERMS
from tile_tf.reporting.formatting import BASELINE_NAMES, format_interval, format_percent
from tile_tf.reporting.verdict import format_advice, format_reason, format_verdict


def summarize_evaluation(result: EvaluationResult) -> dict[str, Any]:
    """Returns the `lift` and `comparisons` entries of `metrics.json`."""
    logs, lift, reward_model = result.logs, result.lift, result.estimator.reward_model
    return {
        "lift": {
            **_summarize_interval(lift),
            "verdict": lift.verdict,
            "sentence": format_verdict(lift, logs.reward_name),
            "advice": format_advice(lift, result.max_page_count),
            "outcome": logs.reward_name,
            "estimator": lift.estimator,
            "doubt": lift.failed_assumption and format_reason(lift.failed_assumption),
            "neighbours_matter": reward_model and reward_model.has_terms(*NEIGHBOUR_TERMS),
            "ab_pages_per_arm": lift.ab_page_count,
            "shuffled_pages_needed": lift.randomized_page_count,
            "production_pages": int(logs.production.sum()),
            "shuffled_pages": int((~logs.production).sum()),
            "estimators": {
                name: _summarize_interval(estimate) for name, estimate in lift.estimators.items()
            },
        },
        "comparisons": {
            "production": {"estimate": 0.0, "low": 0.0, "high": 0.0},
            **{method: _summarize_interval(value) for method, value in result.lifts.items()},
        },
    }


def summarize_baseline_check(check: BaselineCheck) -> dict[str, Any]:
    """Returns the `baselines` entry of `metrics.json`."""
    rewards = {method: float(values.mean()) for method, values in check.rewards.items()}
    difference = rewards[NETWORK] / rewards[check.best_baseline] - 1
    sentence = (
        f"Under its own click model, the network's expected reward differs by "
        f"{format_percent(difference)} from that of the best baseline, "
        f"{BASELINE_NAMES[check.best_baseline]}."
    )
    if check.is_clearly_behind:
        sentence += (
            " That is clearly behind. Use the default preset, or raise [policy] max_epochs and "
            "patience."
        )
    return {"rewards": rewards, "clearly_behind": check.is_clearly_behind, "sentence": sentence}


def summarize_comparison(
    comparison: ModelComparison | None,
    version: str,
    dropped_features: Sequence[str],
    has_missing_features: bool,
) -> dict[str, Any]:
    """Returns the `previous` entry of `metrics.json`.

    Args:
        comparison: None if the old model may have been trained on every held-out page.
        version: The name of the old model's version.
        dropped_features: The features that only the old model reads.
        has_missing_features: Whether any of `dropped_features` is absent from the logs.
    """
    if comparison is None:
        sentence = f"Version {version} may have trained on every held-out page: no comparison."
        return {"version": version, "pages": 0, "clearly_worse": False, "sentence": sentence}
    sentence = _format_comparison(comparison, version)
    if dropped_features:
        sentence += f" Only version {version} reads: {', '.join(dropped_features)}."
        if has_missing_features:
            sentence += " The logs lack some, which counted as missing values."
    return {
        "version": version,
        "pages": comparison.page_count,
        "clearly_worse": comparison.is_clearly_worse,
        "sentence": sentence,
        "lift_change": comparison.lift_change and _summarize_interval(comparison.lift_change),
        "log_loss_change": comparison.log_loss_change.value,
    }


def _format_comparison(comparison: ModelComparison, version: str) -> str:
    change = comparison.lift_change
    subject = f"On {comparison.page_count:,} pages that neither trained on, the new model is"
    if comparison.is_clearly_worse:
        reason = (
            f"its lift is lower by {-100 * change.value:.1f} points"
            if change and comparison.degradation is Degradation.LIFT
            else "it predicts clicks much less well"
        )
        return f"{subject} clearly worse than version {version}: {reason}."
    sentence = f"{subject} not clearly worse than version {version}."
    if change:
        sentence += (
            f" Its lift differs by {format_interval(change.value, change.low, change.high)}."
        )
    return sentence


def _summarize_interval(lift: Lift | Estimate) -> dict[str, Any]:
    estimate = lift.estimate if isinstance(lift, Lift) else lift.value
    return {"estimate": estimate, "low": lift.low, "high": lift.high}
