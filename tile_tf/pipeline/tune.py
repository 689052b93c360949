"""`tune`: a search over the response model's settings, then the policy's, and then `train`."""

import io
import shutil
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
import tensorflow as tf

from tile_tf.artifacts.model_directory import CONFIG_FILE, TRIALS_FILE
from tile_tf.data.pages import Logs
from tile_tf.data.shards import Shards
from tile_tf.distribute.cluster import find_strategy
from tile_tf.distribute.devices import print_devices
from tile_tf.distribute.replicated_model import is_replicated
from tile_tf.errors import InputError, translate_disk_errors
from tile_tf.framework.compat import StrictTuner
from tile_tf.pipeline.fit import split_for_validation
from tile_tf.pipeline.prepare import TrainingJob
from tile_tf.pipeline.response_stage import ResponseStage
from tile_tf.pipeline.train import run_training
from tile_tf.settings import Settings
from tile_tf.trainers import stages
from tile_tf.trainers.hypermodels import PolicyHyperModel, ResponseHyperModel
from tile_tf.trainers.oracle import CoordinateSearchOracle
from tile_tf.utils.fingerprint import compute_fingerprint
from tile_tf.utils.progress import show_progress

_MAX_VALIDATION_TILES = 600_000
# One in this many trials is for the policy, because the response model limits quality more.
_POLICY_TRIAL_DIVISOR = 3


def run_tuning(job: TrainingJob, trials: int, *, progress: bool, force: bool) -> Path:
    """Publishes a version with the best settings. The search never sees the held-out pages."""
    print_devices(find_strategy(), visible=progress)
    training, validation = split_for_validation(job.training, _MAX_VALIDATION_TILES)
    key = compute_fingerprint(
        "tune", job.training.compute_fingerprint(), asdict(job.settings), job.seed
    )
    directory = job.workspace.get_checkpoint_directory(key)
    policy_trials = trials // _POLICY_TRIAL_DIVISOR

    structure = ResponseStage(job, job.settings, None, directory, progress).fit_pilot().structure
    responses = ResponseHyperModel(training, job.settings, job.seed, structure)
    tuner = ResumableTuner.open(responses, trials - policy_trials, directory / "response")
    tuner.run_search("Trying response models", training, validation, progress)
    settings, tables = tuner.get_best_settings(), [tuner.tabulate_trials("response model")]

    if policy_trials:
        response = stages.prune_interactions(tuner.get_best_models()[0], training)
        policies = PolicyHyperModel(training, response, None, settings, job.rules, job.seed)
        key = compute_fingerprint(asdict(settings), job.rules.get_config())
        tuner = ResumableTuner.open(policies, policy_trials, directory / f"policy-{key}")
        requests = validation.sample(training.template.count_pages(stages.VALIDATION_TILES))
        tuner.run_search("Trying policies", training, requests, progress)
        settings = tuner.get_best_settings()
        tables.append(tuner.tabulate_trials("policy"))

    table = pd.concat(tables)
    table = table[sorted(table, key=lambda name: not name.startswith(("stage", "trial", "val_")))]
    files = {CONFIG_FILE: settings.to_toml(), TRIALS_FILE: table.to_csv(index=False)}
    best_job = replace(job, settings=settings)
    version = run_training(best_job, progress=progress, force=force, extra_files=files)
    assert version is not None  # `validate_trials` allows only a single worker.
    return version


class ResumableTuner(StrictTuner):
    """The tuner of one stage."""

    _advance_progress: Callable[[int], None]

    @classmethod
    def open(
        cls, hypermodel: ResponseHyperModel | PolicyHyperModel, trials: int, directory: Path
    ) -> "ResumableTuner":
        """Returns a tuner with the finished trials in `directory`, unless those are corrupt."""

        def create_tuner() -> "ResumableTuner":
            oracle = CoordinateSearchOracle(hypermodel.objective, trials, seed=hypermodel.seed + 1)
            oracle.max_consecutive_failed_trials = trials + 1
            strategy = find_strategy()
            with translate_disk_errors(directory), redirect_stdout(io.StringIO()):
                return cls(
                    oracle,
                    hypermodel,
                    distribution_strategy=strategy if is_replicated(strategy) else None,
                    directory=directory.parent,
                    project_name=directory.name,
                )

        try:
            return create_tuner()
        except InputError:  # A full disk, which must not delete the finished trials.
            raise
        except (ValueError, RuntimeError, tf.errors.NotFoundError):
            shutil.rmtree(directory, ignore_errors=True)
            return create_tuner()

    def run_search(self, label: str, training: Shards, validation: Logs, progress: bool) -> None:
        with (
            translate_disk_errors(Path(self.project_dir)),
            show_progress(label, self.oracle.max_trials, visible=progress) as advance,
        ):
            self._advance_progress = advance
            advance(len(self.oracle.end_order))
            self.search(training, validation, verbose=0)

    def on_trial_end(self, trial: Any) -> None:
        super().on_trial_end(trial)
        self._advance_progress(1)

    def get_best_settings(self) -> Settings:
        best = self.oracle.get_best_trials()[0]
        if best.status != "COMPLETED":
            raise InputError("Every trial diverged, so nothing was saved. Lower the learning rate.")
        return self.hypermodel.settings(best.hyperparameters)

    def tabulate_trials(self, stage: str) -> pd.DataFrame:
        """Returns one row per trial, the best first. Trial 1 has the given settings."""
        rows = [
            {"stage": stage, "trial": int(trial.trial_id) + 1}
            | {self.oracle.objective.name: trial.score}
            | trial.hyperparameters.values
            for trial in self.oracle.get_best_trials(len(self.oracle.trials))
        ]
        return pd.DataFrame(rows, dtype=object)
