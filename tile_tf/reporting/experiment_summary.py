"""The `metrics.json` of an A/B test. Its keys are a public format."""

from datetime import UTC, datetime
from typing import Any

from tile_tf.evaluation.experiments.analysis import ExperimentResult, Reason, TreatmentResult
from tile_tf.evaluation.experiments.comparison import Comparison
from tile_tf.reporting.experiment_verdict import (
    format_advice,
    format_method,
    format_metric,
    format_verdict,
    format_warnings,
)

_VERDICTS = ("none", "unconfirmed", "proven")


def summarize_experiment(result: ExperimentResult) -> dict[str, Any]:
    """Returns the content of `metrics.json`. `lift` is that of the best treatment."""
    lifts = [_summarize_lift(result, treatment) for treatment in result.treatments]
    period = None
    if result.logs.has_dates:
        times = result.logs.pages.time.agg(["min", "max"])
        period = [datetime.fromtimestamp(time, UTC).date().isoformat() for time in times]
    return {
        "lift": max(lifts, key=_rank_lift),
        "sample_ratio_mismatch": result.has_mismatch,
        "control": result.arms[0],
        "unit": result.units.kind,
        "period": period,
        "method": format_method(result),
        "warnings": format_warnings(result),
        "variance_reduction": result.variance_reduction,
        "arms": [
            {"name": arm, "units": int(units), "pages": int(pages), "planned_fraction": fraction}
            for arm, units, pages, fraction in zip(
                result.arms,
                result.unit_counts,
                result.page_counts,
                result.planned_fractions.tolist(),
                strict=True,
            )
        ],
        "treatments": [
            lift | _summarize_details(treatment)
            for lift, treatment in zip(lifts, result.treatments, strict=True)
        ],
    }


def _rank_lift(lift: dict[str, Any]) -> tuple[int, bool, float]:
    estimate = -2 if lift["estimate"] is None else lift["estimate"]
    return _VERDICTS.index(lift["verdict"]), lift["reason"] != Reason.LOSS, estimate


def _summarize_lift(result: ExperimentResult, treatment: TreatmentResult) -> dict[str, Any]:
    verdict = "none"
    if treatment.primary and treatment.primary.sign > 0:
        verdict = "proven" if treatment.reason is Reason.GAIN else "unconfirmed"
    return {
        **_summarize_interval(treatment.primary),
        "verdict": verdict,
        "reason": treatment.reason.value,
        "sentence": format_verdict(result, treatment),
        "advice": format_advice(result, treatment),
        "outcome": result.metric.outcome,
        "per": result.metric.per,
        "arm": treatment.arm,
    }


def _summarize_details(treatment: TreatmentResult) -> dict[str, Any]:
    return {
        "metrics": [
            _summarize_comparison(format_metric(metric), comparison)
            for metric, comparison in treatment.comparisons.items()
        ],
        "segments": {
            feature: [_summarize_comparison(*segment) for segment in segments.items()]
            for feature, segments in treatment.segments.items()
        },
    }


def _summarize_comparison(name: str, comparison: Comparison) -> dict[str, Any]:
    means = {"control": comparison.control_mean, "treatment": comparison.treatment_mean}
    return {"name": name, **means, **_summarize_interval(comparison)}


def _summarize_interval(comparison: Comparison | None) -> dict[str, float | None]:
    if comparison is None or (interval := comparison.interval) is None:
        return {"estimate": None, "low": -1.0, "high": None}
    return {key: float(getattr(interval, key)) for key in ("estimate", "low", "high")}
