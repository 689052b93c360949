"""The last stage of `train`: writing a version, atomically."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from tile_tf.artifacts import model_directory
from tile_tf.artifacts.provenance import Provenance
from tile_tf.click_models.response_model import ResponseModel
from tile_tf.data.pages import Logs
from tile_tf.datasets import to_batch
from tile_tf.errors import NotPublished, format_argument
from tile_tf.ops.linearization import compute_marginal_examination
from tile_tf.pipeline.evaluate import ModelEvaluation
from tile_tf.pipeline.fit import FittedModel
from tile_tf.pipeline.prepare import TrainingJob
from tile_tf.reporting.html.page import write_report
from tile_tf.serving.export import write_saved_model
from tile_tf.trainers.stages import sample_for_summary


def publish_model(
    job: TrainingJob,
    model: FittedModel,
    evaluation: ModelEvaluation,
    *,
    force: bool,
    extra_files: Mapping[str, str] | None = None,
) -> Path:
    """Adds the next version to the job's directory, and returns its path.

    Args:
        force: Whether to publish a model in spite of `evaluation.objection`.
        extra_files: The text of further files for the version, by file name.

    Raises:
        NotPublished: If there is an objection. The model is then saved as a rejected version.
    """
    parent = job.previous.provenance if job.previous and job.warm_start else None

    def write_version(directory: Path) -> None:
        write_saved_model(model.network, directory)
        model.network.save(directory / model_directory.KERAS_FILE)
        examination = _tabulate_examination(model.response, sample_for_summary(job.training))
        examination.to_csv(directory / model_directory.ATTENTION_FILE, index=False)
        Provenance.from_logs(job.training, parent).write(directory)
        write_report(directory, evaluation.result, evaluation.metrics, model.history)
        for name, text in (extra_files or {}).items():
            (directory / name).write_text(text, encoding="utf-8")

    if force or evaluation.objection is None:
        return model_directory.publish_version(job.output_directory, write_version)
    rejected_directory = job.output_directory / model_directory.REJECTED_DIRECTORY
    path = model_directory.publish_version(rejected_directory, write_version)
    raise NotPublished(
        f"Not published. {evaluation.objection} It is kept, with its report, "
        f"in {path}. {format_argument('force', True)} publishes such a model.",
        path,
    )


def _tabulate_examination(response: ResponseModel, logs: Logs) -> pd.DataFrame:
    """Returns `attention.csv`: each tile's mean examination, relative to the highest."""
    batch = to_batch(logs.pages)
    scores = response.compute_placement_scores(batch)
    examination = np.exp(compute_marginal_examination(scores, batch.item_mask)).mean(0)
    return pd.DataFrame(logs.template.coordinates, columns=logs.template.axes).assign(
        attention=examination / examination.max(), impressions=response.exposure.impressions
    )
