"""The report of `train` and `evaluate`."""

from pathlib import Path
from typing import Any

from tile_tf.evaluation.learned_effects import MIN_EFFECT
from tile_tf.evaluation.policy_evaluation import EvaluationResult
from tile_tf.reporting.effect_summaries import compute_examination_maps, summarize_neighbour_effects
from tile_tf.reporting.formatting import (
    BASELINE_NAMES,
    BEHAVIOUR_DESCRIPTIONS,
    ESTIMATOR_NAMES,
    METHOD_NAMES,
)
from tile_tf.reporting.html import charts, grids
from tile_tf.reporting.html.rendering import render_template, write_report_files

_MAX_PLOTTED_REACH = 0.99  # A scroll curve that stays above this is omitted.


def write_report(
    directory: Path,
    result: EvaluationResult,
    metrics: dict[str, Any],
    history: dict[str, Any] | None,
) -> None:
    """Writes `report.html` and `metrics.json` to `directory`, each atomically.

    Args:
        metrics: The content of `metrics.json`: the entries of `summarize_evaluation`, `pages`,
            `behaviour`, `learned`, and optionally `baselines` and `previous`.
        history: The training history, or None to omit the training curves.
    """
    write_report_files(directory, _render_report(result, metrics, history), metrics)


def _render_report(
    result: EvaluationResult, metrics: dict[str, Any], history: dict[str, Any] | None
) -> str:
    logs, estimator = result.logs, result.estimator
    uses_all_impressions = result.lift.uses_all_impressions
    examination_maps, neighbour_effects = [], []
    if estimator.reward_model:
        correction = estimator.get_correction(use_all_impressions=uses_all_impressions)
        examination_maps = compute_examination_maps(correction)
        neighbour_effects = summarize_neighbour_effects(estimator.reward_model)
    curves = metrics["behaviour"]["scroll_curve"]
    lowest_reach = min(value for value in curves["model"] if value is not None)
    has_scrolling = lowest_reach < _MAX_PLOTTED_REACH or len(curves["observed"] or ()) > 1
    return render_template(
        "report.html",
        lift=metrics["lift"],
        comparisons=metrics["comparisons"],
        previous=metrics.get("previous"),
        pages=metrics["pages"],
        behaviour=metrics["behaviour"],
        behaviour_descriptions=BEHAVIOUR_DESCRIPTIONS,
        scroll_curve_uri=charts.plot_scroll_curve(curves) if has_scrolling else None,
        learned=metrics["learned"],
        min_effect=MIN_EFFECT,
        baselines=metrics.get("baselines"),
        baseline_names=BASELINE_NAMES,
        logs=logs,
        has_reward_model=estimator.reward_model is not None,
        is_randomized=estimator.is_randomized,
        uses_all_impressions=uses_all_impressions,
        shuffle_calibration=estimator.shuffle_calibration,
        method_names=METHOD_NAMES,
        estimator_names=ESTIMATOR_NAMES,
        measured_grids=[
            grids.create_measured_grid(examination_map, logs.template)
            for examination_map in examination_maps
        ],
        learned_grid=grids.create_learned_grid(result),
        neighbour_effects=neighbour_effects,
        sample_pages=grids.create_sample_pages(result),
        calibration_uri=charts.plot_calibration(logs, result.outputs.click_probabilities),
        predicted_click_count=result.outputs.click_probabilities.sum(),
        training_curves_uri=charts.plot_training_curves(history) if history else None,
    )
