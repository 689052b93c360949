"""The sentences that state a lift's verdict, its failed assumption and the next steps."""

import math

from tile_tf.evaluation.diagnostics import FailedAssumption, FailureCode
from tile_tf.evaluation.lift import Lift
from tile_tf.reporting.formatting import format_interval, format_percent

# Format strings over `FailedAssumption.values`.
_REASONS = {
    FailureCode.NO_PRODUCTION_PAGES: "there is no production page to compare with",
    FailureCode.FEW_PRODUCTION_CLICKS: (
        "the held-out production pages have fewer than {min_click_count} clicks"
    ),
    FailureCode.CONCENTRATED_REWARDS: "a few clicks hold most of the value on the held-out pages",
    FailureCode.NARROW_PROPENSITY_SUPPORT: (
        "the shuffled pages' propensities say that items could hardly move"
    ),
    FailureCode.FEW_RANDOMIZED_CLICKS: "too few held-out pages were shuffled to prove it",
    FailureCode.ORDER_BIAS: (
        "items that should be placed at random still follow the current ranker's order"
    ),
    FailureCode.SHUFFLE_MISCALIBRATION: (
        "shuffling changed clicks by {observed:+.0%}, where the measured effects predict "
        "{predicted:+.0%}"
    ),
    FailureCode.DEPENDENT_CLICKS: (
        "pages rarely get a second click, so a click gained may be one lost elsewhere on the page"
    ),
    FailureCode.BROWSING_BEHAVIOUR: (
        "users scroll, leave or choose between items, and this estimate assumes that they do not"
    ),
}
# Failures with `needs_more_randomization` have no hint: the advice gives a sample size instead.
_HINTS = {
    FailureCode.NO_PRODUCTION_PAGES: "Log production pages too.",
    FailureCode.FEW_PRODUCTION_CLICKS: "Run tile-tf evaluate on more logs.",
    FailureCode.CONCENTRATED_REWARDS: "Run tile-tf evaluate on more logs.",
    FailureCode.NARROW_PROPENSITY_SUPPORT: (
        "Check the propensities. If a rule fixes the items' tiles, use an A/B test."
    ),
    FailureCode.ORDER_BIAS: (
        "Check the shuffling, and the columns that mark it and give the propensities."
    ),
    FailureCode.SHUFFLE_MISCALIBRATION: (
        "Check that the shuffled pages are a random sample of the same traffic and days. If they "
        "are, only an A/B test can settle it."
    ),
    FailureCode.DEPENDENT_CLICKS: (
        "Only an A/B test can settle it. The estimate is likely to be too high."
    ),
    FailureCode.BROWSING_BEHAVIOUR: (
        "Only an A/B test can settle it. The estimate can be far off in either direction."
    ),
}


def format_reason(failure: FailedAssumption) -> str:
    """Returns the cause of `failure` as a lowercase clause without a final period."""
    if failure.code is not FailureCode.NO_RANDOMIZED_PAGES:
        return _REASONS[failure.code].format_map(failure.values)
    page = "page of the held-out, latest period" if failure.values["has_times"] else "held-out page"
    if failure.values["has_propensities"]:
        return f"no {page} was shuffled, and the propensities reach too few tiles"
    return f"no {page} was shuffled"


def format_verdict(lift: Lift, outcome: str) -> str:
    """Returns the verdict on `lift` as one sentence.

    Args:
        outcome: The name of the reward, such as `"clicks"`.
    """
    reason = lift.failed_assumption and format_reason(lift.failed_assumption)
    if lift.estimate is None or lift.high is None:
        return f"No lift can be estimated, because {reason}, so keep the current ranker for now."
    interval = format_interval(lift.estimate, lift.low, lift.high)
    change = f"rearranging the items shown changes {outcome} by"
    if lift.verdict == "proven":
        return f"The gain is proven on held-out pages: {change} {interval}."
    if lift.verdict == "unconfirmed":
        return f"The gain is unconfirmed: {change} an estimated {interval}, but {reason}."
    return f"Keep the current ranker, since no gain is shown: {change} an estimated {interval}."


def format_advice(lift: Lift, max_page_count: float = math.inf) -> list[str]:
    """Returns the recommended next steps, one paragraph each.

    Args:
        max_page_count: The maximum number of randomized pages that an evaluation uses.
    """
    paragraphs = []
    failure = lift.failed_assumption
    if failure and not failure.needs_more_randomization:
        hint = _HINTS[failure.code]
        verdict_omits_reason = lift.verdict == "none" and lift.estimate is not None
        paragraphs.append(
            f"Note that {format_reason(failure)}. {hint}" if verdict_omits_reason else hint
        )
    if page_count := lift.randomized_page_count:
        cause = (
            "Position and quality cannot be told apart here. " if lift.uses_all_impressions else ""
        )
        action = (
            "That is more than an estimate uses, so prefer an A/B test."
            if page_count > max_page_count
            else "Log them beside production pages, and run tile-tf evaluate on the new logs."
        )
        paragraphs.append(
            f"{cause}About {page_count:,} shuffled pages would settle whether there is a gain of "
            f"{format_percent(lift.target_lift)}. {action}"
        )
    if lift.ab_page_count and lift.estimate:
        paragraphs.append(
            f"If the gain is {format_percent(lift.estimate)}, an A/B test needs about "
            f"{lift.ab_page_count:,} pages in each arm to detect it, at 80% power. "
            "Let it run for whole weeks."
        )
    return paragraphs
