"""The two training stages: first the click model, and then the policy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tile_tf.click_models.response_model import ResponseModel
from tile_tf.data.pages import Logs
from tile_tf.data.schema import Schema
from tile_tf.data.shards import Shards
from tile_tf.datasets import logged_dataset, request_dataset
from tile_tf.distribute.replicated_model import InputShard, ReplicatedModel, distribute_dataset
from tile_tf.errors import InputError
from tile_tf.settings import PolicySettings
from tile_tf.trainers.checkpoints import Checkpoint, History, TrainingState
from tile_tf.trainers.policy_gradient import PolicyGradient
from tile_tf.utils.progress import show_progress

SUMMARY_TILES = 60_000
"""The tile count of a sample for summary statistics. It bounds their time and memory."""
VALIDATION_TILES = 15_000
"""The tile count of the policy's validation set, and of its validation batch."""

_MIN_RESPONSE_EPOCH_COUNT = 5
_PILOT_EPOCH_COUNT = 2
_MAX_STEPS_PER_EPOCH = 2_000  # Bounds the interval between checkpoints.
_WARM_UP_FRACTION = 0.05
# Gains in validation reward, as fractions of the initial reward.
_MIN_GAIN_TO_KEEP_WEIGHTS = 2e-4  # A smaller gain may be noise.
_MIN_GAIN_TO_CONTINUE = 1e-3  # A smaller gain does not reset the early-stopping patience.


@dataclass(frozen=True)
class FitOptions:
    """Options that both training stages take.

    Attributes:
        seed: Seeds the order of the pages.
        progress: Whether to show a progress bar.
        checkpoint: Restored before training, and saved after each epoch.
        callbacks: Additional callbacks for `fit`.
    """

    seed: int = 0
    progress: bool = False
    checkpoint: Checkpoint | None = None
    callbacks: Sequence[keras.callbacks.Callback] = ()


class _Schedule(NamedTuple):
    epoch_count: int
    steps_per_epoch: int

    @property
    def step_count(self) -> int:
        return self.epoch_count * self.steps_per_epoch


def compile_response(model: ResponseModel) -> ResponseModel:
    """Compiles `model` with Adam and a cosine schedule over its planned steps, and returns it."""
    step_count = _compute_response_schedule(model).step_count
    _compile_model(model, model.settings.learning_rate, step_count)
    return model


def compile_policy(trainer: PolicyGradient, settings: PolicySettings) -> PolicyGradient:
    """Compiles `trainer` with Adam and a cosine schedule over `max_epochs`, and returns it."""
    _compile_model(trainer, settings.learning_rate, settings.max_epochs * settings.steps_per_epoch)
    return trainer


def fit_pilot(
    model: ResponseModel, training: Logs | Shards, validation: Logs | Shards, options: FitOptions
) -> TrainingState:
    """Runs the first epochs of `fit_response`, which can continue from the returned state."""
    return _fit_response_epochs(model, training, validation, options, _PILOT_EPOCH_COUNT)


def fit_response(
    model: ResponseModel,
    training: Logs | Shards,
    validation: Logs | Shards,
    options: FitOptions | None = None,
    initial_state: TrainingState | None = None,
) -> History:
    """Trains a model from `compile_response` for its `planned_steps`, and returns the history.

    There is no early stopping: the priors prevent overfitting, and on small logs noise would
    determine the stopping epoch.

    Args:
        initial_state: From `fit_pilot` on the same model. A saved checkpoint takes precedence.
    """
    epoch_count, options = _compute_response_schedule(model).epoch_count, options or FitOptions()
    return _fit_response_epochs(
        model, training, validation, options, epoch_count, initial_state
    ).history


def fit_policy(
    trainer: PolicyGradient,
    training: Logs | Shards,
    validation: Logs | Shards,
    settings: PolicySettings,
    options: FitOptions | None = None,
) -> History:
    """Trains a trainer from `compile_policy` with early stopping, and returns the history.

    The weights with the best validation reward are restored. They may be the initial weights,
    because a network that a click model guides starts from a good policy.
    """
    _check_schemas(trainer.network.schema, training, validation)
    options, template = options or FitOptions(), training.template
    schedule = _Schedule(settings.max_epochs, settings.steps_per_epoch)
    create_dataset = partial(
        request_dataset, candidates=settings.candidates_per_tile * len(template)
    )
    state = options.checkpoint.restore(trainer) if options.checkpoint else TrainingState()
    initial_step = state.epoch_count * schedule.steps_per_epoch
    validation_data = create_dataset(validation, template.count_pages(VALIDATION_TILES))
    with show_progress(
        "Learning to lay out", schedule.step_count, visible=options.progress
    ) as advance:
        advance(initial_step)
        callback = ResumableEarlyStopping(state, options, advance, settings.patience)
        if not state.epoch_count:
            metrics = trainer.evaluate(validation_data, verbose=0, return_dict=True)
            state.history["start_val_reward"] = [metrics["reward"]]
            state.best_weights = _copy_weights(trainer)
        if state.epoch_count < schedule.epoch_count and not callback.should_stop:
            batch_size = template.count_pages(settings.batch_tiles)
            training_data = _create_training_data(
                trainer, create_dataset, training, batch_size, options.seed, initial_step
            )
            _fit_model(trainer, training_data, validation_data, schedule, callback)
    for weight, values in zip(trainer.trained_weights, state.best_weights, strict=True):
        weight.assign(values)
    return state.history


def find_best_epoch(
    history: History, min_relative_gain: float = _MIN_GAIN_TO_KEEP_WEIGHTS
) -> tuple[int, float]:
    """Returns the best epoch of `fit_policy`, or 0 for the initial weights, and its reward.

    An epoch replaces the best one if `reward > best + min_relative_gain * abs(initial_reward)`.
    """
    best_epoch, (best_reward,) = 0, history["start_val_reward"]
    min_gain = min_relative_gain * abs(best_reward)
    for epoch, reward in enumerate(history.get("val_reward", []), 1):
        if reward > best_reward + min_gain:
            best_epoch, best_reward = epoch, reward
    return best_epoch, best_reward


def sample_for_summary(logs: Logs | Shards) -> Logs:
    """Returns enough pages for an average, in bounded time and memory."""
    return logs.sample(logs.template.count_pages(SUMMARY_TILES))


def prune_interactions(response: ResponseModel, training: Logs | Shards) -> ResponseModel:
    """Returns `response.pruned` on a sample of `SUMMARY_TILES` training tiles."""
    sample = sample_for_summary(training)
    return response.pruned(next(iter(logged_dataset(sample, len(sample))))[0])


class CheckpointCallback(keras.callbacks.Callback):
    """Advances the progress bar, and records the metrics and saves a checkpoint every epoch."""

    def __init__(
        self, state: TrainingState, options: FitOptions, advance: Callable[[int], None]
    ) -> None:
        super().__init__()
        self.state, self.options, self._advance = state, options, advance

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._advance(1)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._update_state(epoch, logs)
        if self.options.checkpoint:
            self.options.checkpoint.save(self.model, self.state)

    def _update_state(self, epoch: int, logs: Any) -> None:
        self.state.epoch_count = epoch + 1
        for name, value in logs.items():
            self.state.history.setdefault(name, []).append(float(value))


class ResumableEarlyStopping(CheckpointCallback):
    """Early stopping whose state is checkpointed. Keras's `EarlyStopping` resets on resuming."""

    def __init__(
        self,
        state: TrainingState,
        options: FitOptions,
        advance: Callable[[int], None],
        patience: int,
    ) -> None:
        super().__init__(state, options, advance)
        self._patience = patience

    @property
    def should_stop(self) -> bool:
        last_improved_epoch, _ = find_best_epoch(self.state.history, _MIN_GAIN_TO_CONTINUE)
        return self.state.epoch_count - last_improved_epoch >= self._patience

    def _update_state(self, epoch: int, logs: Any) -> None:
        super()._update_state(epoch, logs)
        if find_best_epoch(self.state.history)[0] == self.state.epoch_count:
            self.state.best_weights = _copy_weights(self.model)
        self.model.stop_training = self.should_stop


def _fit_response_epochs(
    model: ResponseModel,
    training: Logs | Shards,
    validation: Logs | Shards,
    options: FitOptions,
    epoch_count: int,
    initial_state: TrainingState | None = None,
) -> TrainingState:
    _check_schemas(model.schema, training, validation)
    schedule = _compute_response_schedule(model)._replace(epoch_count=epoch_count)
    state = options.checkpoint.restore(model) if options.checkpoint else TrainingState()
    if initial_state and not state.epoch_count:
        state = initial_state
    initial_step = state.epoch_count * schedule.steps_per_epoch
    batch_size = model.template.count_pages(model.settings.batch_tiles)
    validation_data = logged_dataset(validation, model.template.count_pages(SUMMARY_TILES))
    label = "Fitting a pilot model" if epoch_count == _PILOT_EPOCH_COUNT else "Learning from clicks"
    with show_progress(label, schedule.step_count, visible=options.progress) as advance:
        advance(initial_step)
        if state.epoch_count < schedule.epoch_count:
            training_data = _create_training_data(
                model, logged_dataset, training, batch_size, options.seed, initial_step
            )
            callback = CheckpointCallback(state, options, advance)
            _fit_model(model, training_data, validation_data, schedule, callback)
    return state


def _fit_model(
    model: ReplicatedModel,
    training_data: Any,
    validation_data: tf.data.Dataset,
    schedule: _Schedule,
    callback: CheckpointCallback,
) -> None:
    model.fit(
        training_data,
        validation_data=validation_data,
        initial_epoch=callback.state.epoch_count,
        epochs=schedule.epoch_count,
        steps_per_epoch=schedule.steps_per_epoch,
        callbacks=[callback, *callback.options.callbacks],
        shuffle=False,
        verbose=0,
    )


def _create_training_data(
    model: ReplicatedModel,
    create_dataset: Callable[..., tf.data.Dataset],
    logs: Logs | Shards,
    batch_size: int,
    seed: int,
    initial_step: int,
) -> Any:
    """Returns an infinite dataset from `initial_step` on. Each worker reads one partition."""

    def create_worker_dataset(shard: InputShard) -> tf.data.Dataset:
        return create_dataset(
            Shards.from_logs(logs).get_partition(shard.worker_index, shard.worker_count),
            shard.batch_size,
            seed=seed * shard.worker_count + shard.worker_index,
            start=initial_step * shard.batches_per_step,
        )

    return distribute_dataset(model.distribute_strategy, batch_size, create_worker_dataset)


def _compute_response_schedule(model: ResponseModel) -> _Schedule:
    step_count = model.planned_steps
    epoch_count = max(_MIN_RESPONSE_EPOCH_COUNT, math.ceil(step_count / _MAX_STEPS_PER_EPOCH))
    return _Schedule(epoch_count, math.ceil(step_count / epoch_count))


def _compile_model(model: ReplicatedModel, peak_learning_rate: float, step_count: int) -> None:
    warm_up_step_count = math.ceil(step_count * _WARM_UP_FRACTION)
    learning_rate = keras.optimizers.schedules.CosineDecay(
        0.0,
        max(step_count - warm_up_step_count, 1),
        warmup_target=peak_learning_rate,
        warmup_steps=warm_up_step_count,
    )
    with model.distribute_strategy.scope():
        model.compile(keras.optimizers.Adam(learning_rate, beta_2=0.99))


def _copy_weights(model: ReplicatedModel) -> list[np.ndarray]:
    return [weight.numpy() for weight in model.trained_weights]


def _check_schemas(schema: Schema, *all_logs: Logs | Shards) -> None:
    if any(logs.schema != schema for logs in all_logs):
        raise InputError(
            "The logs have other vocabularies or quantiles than the model. Split one read of the "
            "logs, or read them with like=model.schema."
        )
