"""The second stage of `train`: fitting the response model, and then the policy."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import keras
import numpy as np

from tile_tf.artifacts.model_directory import KERAS_FILE
from tile_tf.click_models.response_model import ResponseModel
from tile_tf.data.pages import Logs
from tile_tf.data.shards import Shards
from tile_tf.distribute.cluster import (
    find_strategy,
    is_equal_on_all_workers,
    translate_worker_errors,
)
from tile_tf.distribute.devices import print_devices
from tile_tf.distribute.replicated_model import is_replicated
from tile_tf.errors import InputError
from tile_tf.models.tile_network import TileNetwork
from tile_tf.pipeline.prepare import TrainingJob
from tile_tf.pipeline.response_stage import ResponseStage
from tile_tf.settings import Settings
from tile_tf.trainers import stages
from tile_tf.trainers.checkpoints import Checkpoint, History
from tile_tf.trainers.policy_gradient import PolicyGradient
from tile_tf.trainers.structure_search import Structure
from tile_tf.trainers.warm_start import WarmStart
from tile_tf.utils.files import compute_file_digest
from tile_tf.utils.fingerprint import compute_fingerprint

_VALIDATION_STRIDE = 10


@dataclass(frozen=True)
class FittedModel:
    """A trained network, outside any distribution strategy.

    Attributes:
        response: The network's response model.
        structure: What the search found for it.
        history: The training curves of the `"response"` and `"policy"` stages.
        settings: The job's settings, with the resolved `id_width`, and with the previous
            architecture after a warm start.
    """

    network: TileNetwork
    response: ResponseModel
    structure: Structure
    history: dict[str, History]
    settings: Settings


def fit_model(job: TrainingJob, previous: TileNetwork | None, progress: bool) -> FittedModel:
    """Trains on all devices, resuming from the job's checkpoints if there are any.

    Args:
        previous: The network of `job.previous`.
    """
    print_devices(find_strategy(), visible=progress)
    warm_start = None
    if job.warm_start and job.previous and previous:
        repeated_page_count = job.previous.provenance.count_repeated_pages(job.training)
        warm_start = WarmStart(previous, job.training, repeated_page_count)
    settings = warm_start.merge_settings(job.settings) if warm_start else job.settings
    with translate_worker_errors():
        directory = get_checkpoint_directory(job, settings)
        stage = ResponseStage(job, settings, warm_start, directory, progress)
        response, structure, response_history = stage.fit()
        options = stages.FitOptions(job.seed, progress, Checkpoint(directory / "policy.npz"))
        network, policy_history = _fit_network(job, settings, warm_start, response, options)
    history = {"response": response_history, "policy": policy_history}
    settings = replace(settings, response=response.settings)
    return FittedModel(network, response, structure, history, settings)


def get_checkpoint_directory(job: TrainingJob, settings: Settings) -> Path:
    """Returns a directory whose name is a hash of everything that training depends on.

    Raises:
        InputError: If the workers of a cluster disagree on that hash.
    """
    parent = None
    if job.warm_start and job.previous:
        parent = compute_file_digest(job.previous.path / KERAS_FILE)
    key = compute_fingerprint(
        job.training.compute_fingerprint(),
        asdict(settings),
        job.seed,
        job.rules.get_config(),
        parent,
    )
    if not is_equal_on_all_workers(find_strategy(), key):
        raise InputError(
            "The workers differ in their logs, options, settings or newest version. Give each "
            "the same command and the same files."
        )
    return job.workspace.get_checkpoint_directory(key)


def split_for_validation(logs: Shards, max_tiles: int) -> tuple[Shards, Logs]:
    """Returns nine in ten pages, and a sample of the others with at most `max_tiles` tiles."""
    is_validation = np.arange(len(logs)) % _VALIDATION_STRIDE == 0
    validation = logs.select(is_validation).sample(logs.template.count_pages(max_tiles))
    return logs.select(~is_validation | is_validation.all()), validation


def _fit_network(
    job: TrainingJob,
    settings: Settings,
    warm_start: WarmStart | None,
    response: ResponseModel,
    options: stages.FitOptions,
) -> tuple[TileNetwork, History]:
    def create_network(response: ResponseModel) -> TileNetwork:
        if warm_start:
            return warm_start.create_network(response, job.rules)
        return TileNetwork(
            response.schema, response.template, settings.network, response, job.rules
        )

    strategy = find_strategy()
    keras.utils.set_random_seed(job.seed)
    with strategy.scope():
        network = create_network(
            response.copy(response.kept) if is_replicated(strategy) else response
        )
        trainer = PolicyGradient(network, rollouts=settings.policy.rollouts, seed=job.seed)
    stages.compile_policy(trainer, settings.policy)
    # Early stopping uses a part of the training pages, so that the held-out ones decide nothing.
    requests, validation = split_for_validation(job.training, stages.VALIDATION_TILES)
    history = stages.fit_policy(trainer, requests, validation, settings.policy, options)
    if is_replicated(strategy):
        network = create_network(response)
        network.set_weights(trainer.network.get_weights())
    return network, history
