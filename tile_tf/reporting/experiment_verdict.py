"""The sentences that state an A/B test's verdict, its next steps and its data problems."""

from tile_tf.evaluation.experiments.analysis import (
    ExperimentResult,
    Metric,
    Reason,
    TreatmentResult,
)
from tile_tf.evaluation.experiments.sequential import compute_required_unit_count
from tile_tf.evaluation.experiments.units import SEVERAL_ARMS
from tile_tf.reporting.formatting import format_interval, select_decimal_count

_TARGET_LIFTS = (0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0005)
_MIN_GROWTH_FACTOR = 1.5
_SENTENCES = {
    Reason.GAIN: "The gain is proven: {change}.",
    Reason.LOSS: "The test shows a loss: {change}.",
    Reason.NOT_ENOUGH_DATA: "There is not enough data yet to tell a gain from a loss: {change}.",
    Reason.USERS_IN_SEVERAL_ARMS: (
        "The {direction} is unconfirmed: {change}, but the users who were in several arms could "
        "account for it."
    ),
    Reason.PAGE_COUNT_CHANGED: (
        "The {direction} is unconfirmed: {change}, but pages per user moved the other way."
    ),
}
_HINTS = {
    Reason.GAIN: "Before rolling it out, let the test cover whole weeks.",
    Reason.LOSS: "Keep the control.",
    Reason.USERS_IN_SEVERAL_ARMS: (
        "If they are bots or placeholder ids, remove their pages. Otherwise assign the arms by a "
        "hash of the user id, and restart the test."
    ),
    Reason.PAGE_COUNT_CHANGED: "Decide by the total for each user, with --per user.",
    Reason.SAMPLE_RATIO_MISMATCH: (
        "If an unequal split was planned, give it with --split ARM=WEIGHT,ARM=WEIGHT. Otherwise "
        "find what loses or adds traffic in one arm, such as errors, redirects, bot filters or a "
        "split that changed during the test. Fix it, and restart the test."
    ),
}


def format_metric(metric: Metric) -> str:
    return f"{metric.outcome or 'pages'} per {metric.per}"


def format_verdict(result: ExperimentResult, treatment: TreatmentResult) -> str:
    """Returns the verdict on `treatment` as one sentence."""
    if result.has_mismatch:
        counts = ", ".join(
            f"{arm!r} has {count:,} ({count / result.unit_counts.sum():.1%}, planned {planned:.1%})"
            for arm, count, planned in zip(
                result.arms, result.unit_counts, result.planned_fractions, strict=True
            )
        )
        return (
            "No lift is given, because a sample ratio mismatch shows that the arms are not "
            f"comparable. Of the {result.units.kind}s, {counts}."
        )
    if not treatment.primary or not (interval := treatment.primary.interval):
        return (
            f"There is not enough data yet to compare {treatment.arm!r} with {result.arms[0]!r}: "
            f"too few {result.units.kind}s have any {result.metric.outcome}."
        )
    decimal_count = select_decimal_count(interval.low, interval.high)
    change = (
        f"against {result.arms[0]!r}, {treatment.arm!r} changes {format_metric(result.metric)} by "
        + format_interval(interval.estimate, interval.low, interval.high, decimal_count)
    )
    direction = "gain" if interval.sign > 0 else "loss"
    return _SENTENCES[treatment.reason].format(change=change, direction=direction)


def format_advice(result: ExperimentResult, treatment: TreatmentResult) -> list[str]:
    """Returns the next steps, and the other metrics that changed, one paragraph each."""
    paragraphs = [_HINTS.get(treatment.reason) or _format_sample_size(result, treatment)]
    if result.has_mismatch and result.logs.user_column is None:
        paragraphs.append("If the arms were assigned to users, name their column with --user.")
    for sign, direction in [(-1, "Lower"), (1, "Higher")]:
        others = list(treatment.comparisons.items())[1:]
        if names := [format_metric(metric) for metric, other in others if other.sign == sign]:
            paragraphs.append(f"{direction} in {treatment.arm!r}: {', '.join(names)}.")
    can_use_cuped = result.units.kind == "user" and result.units.pre_period is None
    if treatment.reason is Reason.NOT_ENOUGH_DATA and can_use_cuped:
        paragraphs.append("Logs from before the test, given as --pre-period, narrow the interval.")
    return paragraphs


def format_method(result: ExperimentResult) -> str:
    """Returns what was analyzed, and how."""
    sentence = f"Analysed {result.page_counts.sum():,} pages in {len(result.arms)} arms, by page."
    if result.units.kind == "user":
        sentence = (
            f"Analysed {result.unit_counts.sum():,} users (column {result.logs.user_column!r}) "
            f"with {result.page_counts.sum():,} pages in {len(result.arms)} arms, by user."
        )
    if not result.has_mismatch:
        sentence += " The sample ratio fits the planned split."
    if result.variance_reduction is not None:
        sentence += (
            f" The pre-period covers {(result.units.pre_period_page_counts > 0).mean():.0%} of the "
            f"{result.units.kind}s, and removes {max(result.variance_reduction, 0):.0%} of the "
            "variance (CUPED)."
        )
    return sentence


def format_warnings(result: ExperimentResult) -> list[str]:
    """Returns a sentence for each problem in the logs, which says how it was handled."""
    logs, units = result.logs, result.units
    unassigned_count = (logs.pages.arm == "").sum()
    counts = {
        "Rows that repeat a row of their page were counted once": logs.repeated_row_count,
        "Exact copies of pages, under other ids, were counted once": logs.copied_page_count,
        "Pages without an arm were left out": unassigned_count,
        "Pages without a user were left out": (~units.page_mask).sum() - unassigned_count,
        "Users in more than one arm were left out": (units.arm_indices == SEVERAL_ARMS).sum(),
    }
    messages = [f"{problem}: {count:,}." for problem, count in counts.items() if count]
    if units.is_assigned_by_page:
        messages.append(
            "Users are in both arms as often as if each page had been assigned at random, so the "
            "analysis is by page. It cannot see effects on a user's later pages or visits."
        )
    elif units.kind == "page":
        messages.append(
            "No column tells users apart, so the analysis is by page. If the arms were assigned to "
            "users, the intervals are too narrow: name the user column."
        )
    if units.pre_period is not None and not units.pre_period_page_counts.any():
        messages.append("No user of the test is in the pre-period, so it was not used.")
    if result.has_mismatch:
        messages.append(
            "Sample ratio mismatch: the sizes of the arms contradict the planned split."
        )
    return messages


def _format_sample_size(result: ExperimentResult, treatment: TreatmentResult) -> str:
    sentence = "Keep the test running. The intervals stay valid if it is read daily."
    interval = treatment.primary and treatment.primary.interval
    if not interval or not interval.standard_error:
        return sentence
    unit_count = result.unit_counts[[0, result.arms.index(treatment.arm)]].sum()
    for lift in _TARGET_LIFTS:
        if lift > max(interval.high, -interval.low):  # The interval already excludes it.
            continue
        required = compute_required_unit_count(
            unit_count, interval.standard_error, lift, result.alpha
        )
        if required >= _MIN_GROWTH_FACTOR * unit_count:
            total = float(f"{required * result.unit_counts.sum() / unit_count:.2g}")
            return (
                f"{sentence} If the true change is {100 * lift:g}%, about {total:,.0f} "
                f"{result.units.kind}s in all would show it 80% of the time."
            )
    return sentence
