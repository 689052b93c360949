"""The third stage of `train`, and all of `evaluate`: the lift, and the version comparison."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tile_tf.artifacts.model_directory import METRICS_FILE
from tile_tf.datasets import request_dataset
from tile_tf.errors import InputError
from tile_tf.evaluation.baseline_check import check_against_baselines
from tile_tf.evaluation.model_comparison import ModelComparison, compare_models
from tile_tf.evaluation.model_description import describe_model
from tile_tf.evaluation.policy_evaluation import (
    EvaluationResult,
    compute_log_losses,
    evaluate_policy,
)
from tile_tf.models.keras_file import load_version
from tile_tf.models.tile_network import TileNetwork
from tile_tf.pipeline.fit import FittedModel
from tile_tf.pipeline.prepare import EvaluationJob, TrainingJob
from tile_tf.pipeline.previous_version import PreviousVersion
from tile_tf.reporting.behaviour_summary import summarize_alternatives, summarize_behaviour
from tile_tf.reporting.html.page import write_report
from tile_tf.reporting.learned_summary import summarize_learned
from tile_tf.reporting.metrics_file import (
    summarize_baseline_check,
    summarize_comparison,
    summarize_evaluation,
)
from tile_tf.serving.layout_model import LayoutModel
from tile_tf.settings import EvaluationSettings
from tile_tf.trainers.stages import sample_for_summary

_BASELINE_CHECK_TILES = 3_000


@dataclass(frozen=True)
class ModelEvaluation:
    """The evaluation of a new model.

    Attributes:
        metrics: The content of `metrics.json`.
        objection: Why the model must not be published, as a sentence, or None.
    """

    result: EvaluationResult
    metrics: dict[str, Any]
    objection: str | None


def evaluate_model(
    job: TrainingJob, model: FittedModel, previous_network: TileNetwork | None
) -> ModelEvaluation:
    """Evaluates a new model on the held-out pages, and compares it with the previous version."""
    result = evaluate_policy(model.network, job.held_out, job.settings.evaluation)
    comparison, comparison_summary = None, None
    if (previous := job.previous) and previous_network:
        comparison = _compare(job, model, result, previous, previous_network)
        comparison_summary = summarize_comparison(
            comparison,
            previous.path.name,
            previous.dropped_features,
            bool(previous.missing_features),
        )
    sample = sample_for_summary(job.held_out)
    constant_losses = compute_log_losses(sample, model.response.exposure.click_rate)
    candidate_count = model.settings.policy.candidates_per_tile * len(sample.template)
    batch_size = sample.template.count_pages(_BASELINE_CHECK_TILES)
    (requests,) = next(iter(request_dataset(sample, batch_size, candidate_count)))
    check = check_against_baselines(model.network, requests)
    structure = model.structure
    alternatives = summarize_alternatives(structure.scores, structure.validation_page_count)
    metrics: dict[str, Any] = summarize_evaluation(result) | {
        **_summarize_model(model.network, result, alternatives),
        "baselines": summarize_baseline_check(check),
        "previous": comparison_summary,
        "pages": {"training": len(job.training), "validation": len(job.held_out)},
        "log_loss": {
            "model": model.history["response"]["val_log_loss"][-1],
            "constant": constant_losses.sum() / sample.impressions.sum(),
        },
        "history": model.history,
        "settings": asdict(model.settings) | {"seed": job.seed, "warm_start": job.warm_start},
    }
    objection = None
    if comparison and comparison.is_clearly_worse:
        objection = metrics["previous"]["sentence"]
    elif check.is_clearly_behind:
        objection = metrics["baselines"]["sentence"]
    return ModelEvaluation(result, metrics, objection)


def evaluate_version(
    job: EvaluationJob, report_directory: Path | None, settings: EvaluationSettings | None
) -> dict[str, Any]:
    """Returns the metrics of a stored version, and writes its report if a directory is given."""
    network, stored = load_version(job.version_directory), {}
    if (job.version_directory / METRICS_FILE).exists():
        stored = LayoutModel(job.version_directory).metrics
    result = evaluate_policy(network, job.unseen, settings)
    pages = {"held_out": len(job.unseen), "skipped": job.skipped_page_count}
    metrics = summarize_evaluation(result) | {
        **_summarize_model(network, result, stored.get("behaviour")),
        "pages": pages,
    }
    if report_directory is not None:
        write_report(report_directory, result, metrics, stored.get("history"))
    return metrics


def _summarize_model(
    network: TileNetwork, result: EvaluationResult, alternatives: dict[str, Any] | None
) -> dict[str, Any]:
    description = describe_model(network, result.logs)
    return {
        "behaviour": summarize_behaviour(description, alternatives),
        "learned": summarize_learned(description),
    }


def _compare(
    job: TrainingJob,
    model: FittedModel,
    new: EvaluationResult,
    previous: PreviousVersion,
    network: TileNetwork,
) -> ModelComparison | None:
    is_evaluated = previous.logs.map_pages(lambda logs: new.logs.pages.contains(logs.pages.ids))
    unseen = previous.logs.select(is_evaluated).load()
    unseen = unseen.select(~previous.provenance.may_include(unseen.pages.ids))
    # Both models get the new rules if possible, so that the cost of a rule is not a regression.
    try:
        job.rules.resolve_features(network.schema)
        rules = job.rules
    except InputError:
        rules = network.rules
    return compare_models(new, network, unseen, rules, model.response.behaviour == "position")
