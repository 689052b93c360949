"""The `behaviour` entry of `metrics.json`, which states in plain words how users browse."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tile_tf.evaluation.behaviour_statistics import BehaviourStatistics
from tile_tf.evaluation.model_description import ModelDescription

# A probability, or a difference of two, is mentioned only if it is at least this.
_MIN_PROBABILITY = 0.05


def summarize_alternatives(
    scores: Sequence[tuple[str, float, float]], page_count: int
) -> dict[str, Any]:
    """Returns the `alternatives` and `validation_pages` of the entry, from `BehaviourScore`s."""
    keys = ("name", "log_likelihood", "standard_error")
    alternatives = [dict(zip(keys, score, strict=True)) for score in scores]
    return {"alternatives": alternatives, "validation_pages": page_count}


def summarize_behaviour(
    description: ModelDescription, comparison: dict[str, Any] | None
) -> dict[str, Any]:
    """Returns the `behaviour` entry of `metrics.json`.

    Args:
        comparison: The result of `summarize_alternatives`, or a stored version's `behaviour` entry.
            None for a version that has no such entry.
    """
    statistics, observed = description.statistics, description.observed_scroll_curve
    sentences = [
        *_format_scrolling(statistics, description.exposure.has_depth),
        *_format_clicking(statistics),
        _format_comparison(comparison, description.exposure.is_always_clicked),
    ]
    comparison = comparison or summarize_alternatives([], 0)
    return {
        "name": description.behaviour,
        "sentence": " ".join(sentences),
        "alternatives": comparison["alternatives"],
        "validation_pages": comparison["validation_pages"],
        "scroll_curve": {
            "model": _convert_curve(statistics.scroll_curve),
            "observed": None if observed is None else _convert_curve(observed),
        },
    }


def _format_scrolling(statistics: BehaviourStatistics, has_depth: bool) -> list[str]:
    curve = statistics.scroll_curve
    last_row = np.flatnonzero(np.isfinite(curve))[-1]
    if not last_row or (not has_depth and curve[last_row] > 1 - _MIN_PROBABILITY):
        return []
    row = f"the last of the {len(curve)} rows"
    if last_row < len(curve) - 1:
        row = f"row {last_row + 1} of {len(curve)}"
    source = "learned from the logged scroll depth"
    if not has_depth:
        source = "a rough figure, inferred from clicks because the scroll depth was not logged"
    sentences = [
        f"Users scroll down, and {_format_probability(curve[last_row])} of visits reach {row} "
        f"({source})."
    ]
    weak, strong = statistics.weak_row_continuation, statistics.strong_row_continuation
    if abs(strong - weak) >= _MIN_PROBABILITY:
        effect = "keep users scrolling" if strong > weak else "make users stop scrolling"
        sentences.append(
            f"Attractive rows {effect}: without a click, {_format_probability(strong)} continue "
            f"after a strong row, and {_format_probability(weak)} after a weak one."
        )
    return sentences


def _format_clicking(statistics: BehaviourStatistics) -> list[str]:
    sentences = []
    has_scanners = statistics.scanner_fraction >= _MIN_PROBABILITY
    has_choosers = statistics.chooser_fraction >= _MIN_PROBABILITY
    choice = "compare the items that they see and click at most one"
    if has_choosers and has_scanners:
        sentences.append(
            f"In {_format_probability(statistics.chooser_fraction)} of visits users {choice}, and "
            f"in {_format_probability(statistics.scanner_fraction)} they go row by row."
        )
    elif has_choosers:
        sentences.append(f"Users {choice}, so items take clicks from each other.")
    if has_scanners:
        subject = "In the latter, users" if has_choosers else "Users"
        sentences.append(f"{subject} {_format_scanning(statistics)}.")
    if statistics.idle_fraction >= _MIN_PROBABILITY:
        idle = _format_probability(statistics.idle_fraction)
        sentences.append(f"In {idle} of visits, nothing is clicked whatever is shown.")
    return sentences


def _format_scanning(statistics: BehaviourStatistics) -> str:
    """Returns what scanners do, as a predicate in the plural."""
    clauses = [
        text.format(_format_probability(probability))
        for probability, text in [
            (statistics.skip_probability, "skip {} of the rows"),
            (
                statistics.row_choice_probability,
                "pick at most one item in {} of the rows they view",
            ),
            (statistics.exit_probability, "end the visit after {} of their clicks"),
        ]
        if probability >= _MIN_PROBABILITY
    ]
    if not clauses:
        return "decide on each item that they see separately, and a click does not end the visit"
    return " and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))


def _format_comparison(comparison: dict[str, Any] | None, is_always_clicked: bool) -> str:
    if comparison and comparison["alternatives"]:
        return (
            f"This is the result of comparing {len(comparison['alternatives'])} behaviours on "
            f"{comparison['validation_pages']:,} validation pages."
        )
    if comparison is None:
        reason = "this version has no record of a comparison. Training again makes one"
    elif is_always_clicked:
        reason = (
            "every training page has a click. Pages without one were probably removed, which "
            "imitates competition between items, so log them too"
        )
    else:
        reason = "the training pages have too few clicks to compare behaviours"
    return f"This behaviour is assumed, not tested, because {reason}."


def _format_probability(probability: float) -> str:
    return "under 1%" if probability < 0.005 else f"{probability:.0%}"


def _convert_curve(curve: np.ndarray) -> list[float | None]:
    return [None if np.isnan(value) else min(value, 1.0) for value in curve.tolist()]
