"""Fits the response model of a job: a pilot, a search for its structure, and the final model."""

import math
from pathlib import Path
from typing import NamedTuple

import keras
import msgspec

from tile_tf.click_models.exposure import Exposure
from tile_tf.click_models.response_model import ResponseModel
from tile_tf.distribute.cluster import broadcast_from_chief, find_strategy
from tile_tf.errors import InputError
from tile_tf.pipeline.prepare import TrainingJob
from tile_tf.settings import Settings
from tile_tf.trainers import stages
from tile_tf.trainers.checkpoints import Checkpoint, History, TrainingState
from tile_tf.trainers.structure_search import Structure, search_structure, split_for_search
from tile_tf.trainers.warm_start import WarmStart
from tile_tf.utils.progress import show_progress


class Pilot(NamedTuple):
    """A partly trained `model`, the `state` of its training, and the `structure` found."""

    model: ResponseModel
    state: TrainingState
    structure: Structure


class ResponseStage:
    """Trains on all devices, and resumes from the checkpoints in `directory`."""

    def __init__(
        self,
        job: TrainingJob,
        settings: Settings,
        warm_start: WarmStart | None,
        directory: Path,
        progress: bool,
    ) -> None:
        self._job, self._settings, self._warm_start = job, settings, warm_start
        self._directory, self._progress = directory, progress
        self._exposure = Exposure.of(job.training)
        # The held-out pages only give the validation curve. They affect no weight and no decision.
        self._curve_pages = stages.sample_for_summary(job.held_out)

    def fit_pilot(self) -> Pilot:
        """Trains a pilot without the search's validation pages, and searches for the structure."""
        model = self._create_model(None)
        if (split := split_for_search(self._job.training)) is None:
            return Pilot(model, TrainingState(), Structure.from_model(model))
        training, validation = split
        state = stages.fit_pilot(model, training, self._curve_pages, self._get_options("pilot"))
        _check_convergence(state.history)
        content = b""
        if self._job.worker.is_chief:  # Other machines could round a close decision differently.
            with show_progress("Selecting the structure", 1, visible=self._progress):
                structure = search_structure(model.copy(kept=None), training, validation)
            content = msgspec.json.encode(structure)
        content = broadcast_from_chief(find_strategy(), content)
        return Pilot(model, state, msgspec.json.decode(content, type=Structure))

    def fit(self) -> tuple[ResponseModel, Structure, History]:
        """Returns the pruned model. It continues from the pilot if that has the right structure."""
        model, state, structure = self.fit_pilot()
        if not structure.matches(model):
            model, state = self._create_model(structure), TrainingState()
        logs, options = self._job.training, self._get_options("response")
        history = stages.fit_response(model, logs, self._curve_pages, options, state)
        _check_convergence(history)
        return stages.prune_interactions(model, logs), structure, history

    def _create_model(self, structure: Structure | None) -> ResponseModel:
        logs, settings, seed = self._job.training, self._settings, self._job.seed
        keras.utils.set_random_seed(seed)
        with find_strategy().scope():
            if self._warm_start:
                model = self._warm_start.create_response(settings, self._exposure, seed, structure)
            else:
                model = (structure or Structure()).create_response(
                    logs.schema, logs.template, self._exposure, settings.response, seed
                )
        return stages.compile_response(model)

    def _get_options(self, name: str) -> stages.FitOptions:
        checkpoint = Checkpoint(self._directory / f"{name}.npz")
        return stages.FitOptions(self._job.seed, self._progress, checkpoint)


def _check_convergence(history: History) -> None:
    if not math.isfinite(history["val_log_loss"][-1]):
        raise InputError("Training diverged, so nothing was saved. Lower the learning rate.")
