"""keras-tuner `HyperModel`s for the click model and the policy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import keras
import keras_tuner

from tile_tf.click_models.exposure import Exposure
from tile_tf.click_models.layers.scorer import resolve_id_width
from tile_tf.click_models.response_model import ResponseModel
from tile_tf.data.pages import Logs
from tile_tf.data.rules import Rules
from tile_tf.data.shards import Shards
from tile_tf.models.tile_network import TileNetwork
from tile_tf.settings import Settings
from tile_tf.trainers import stages
from tile_tf.trainers.policy_gradient import PolicyGradient, Reward
from tile_tf.trainers.structure_search import Structure

_Section = TypeVar("_Section")
SearchSpace = Mapping[str, Sequence[Any]]


class _HyperModel(keras_tuner.HyperModel):
    """A hypermodel whose hyperparameters are fields of `Settings`, with defaults in `settings`."""

    objective: keras_tuner.Objective

    def __init__(self, training: Logs | Shards, settings: Settings | None, seed: int) -> None:
        super().__init__()
        self.schema, self.template = training.schema, training.template
        self.base_settings, self.seed = settings or Settings(), seed

    def settings(self, hp: keras_tuner.HyperParameters) -> Settings:
        """Returns the settings of a trial. Override it to change the search space."""
        raise NotImplementedError

    def declare_hyperparameters(self, hp: keras_tuner.HyperParameters) -> None:
        self.settings(hp)

    def _report_score(
        self, model: keras.Model, score: float, callbacks: Sequence[keras.callbacks.Callback]
    ) -> dict[str, float]:
        """Reports the trial as a single epoch, so that the tuner saves the scored weights."""
        logs = {self.objective.name: score}
        if not math.isfinite(score):
            raise keras_tuner.errors.FailedTrialError(
                f"Training diverged: {self.objective.name}={score}."
            )
        callback_list = keras.callbacks.CallbackList(list(callbacks), model=model)
        callback_list.on_train_begin()
        callback_list.on_epoch_end(0, logs)
        callback_list.on_train_end(logs)
        return logs


class ResponseHyperModel(_HyperModel):
    """Searches for the `ResponseModel` with the lowest validation log loss.

    Pass it and its `objective` to a tuner, and call `search(training, validation)` with logs.

    Args:
        training: The training logs that are passed to `search`.
        settings: The defaults of the hyperparameters, and the values of all other settings.
        seed: Seeds the initial weights and the page order of every trial.
        structure: The behaviour and the conjunctions of every trial.
    """

    objective = keras_tuner.Objective("val_log_loss", "min")

    def __init__(
        self,
        training: Logs | Shards,
        settings: Settings | None = None,
        seed: int = 0,
        structure: Structure | None = None,
    ) -> None:
        super().__init__(training, settings, seed)
        self.exposure, self.structure = Exposure.of(training), structure or Structure()

    def settings(self, hp: keras_tuner.HyperParameters) -> Settings:
        defaults = resolve_id_width(
            self.base_settings.response, self.schema, self.exposure.click_count
        )
        space: SearchSpace = {
            "learning_rate": (0.01, 0.02, 0.04, 0.08),
            "id_width": (4, 8, 16, 32),
            "hidden_width": (8, 16, 64),
            "max_paired": (32, 128),
            "learn_from_ranker": (False, True),
            # Searched last, because more steps would slow every later trial.
            "steps": (defaults.steps, 2 * defaults.steps, 4 * defaults.steps),
        }
        return replace(self.base_settings, response=_apply_hyperparameters(hp, defaults, space))

    def build(self, hp: keras_tuner.HyperParameters) -> ResponseModel:
        keras.utils.set_random_seed(self.seed)
        settings = self.settings(hp).response
        return stages.compile_response(
            self.structure.create_response(
                self.schema, self.template, self.exposure, settings, self.seed
            )
        )

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: ResponseModel,
        training: Logs | Shards,
        validation: Logs | Shards,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        **kwargs: Any,
    ) -> dict[str, float]:
        _check_fit_arguments(kwargs)
        history = stages.fit_response(model, training, validation, stages.FitOptions(self.seed))
        return self._report_score(model, history["val_log_loss"][-1], callbacks)


class PolicyHyperModel(_HyperModel):
    """Searches for the `TileNetwork` with the highest validation value of one fixed reward.

    Pass it and its `objective` to a tuner, and call `search(training, validation)` with logs. Each
    model is a `PolicyGradient`, whose `network` is the policy.

    Args:
        training: The training logs that are passed to `search`.
        response: A fitted click model. It guides every network, and supplies the default reward.
        reward: Maps a `Batch` and layouts `[pages, rollouts, tiles]` to `[pages, rollouts]`.
        settings: The defaults of the hyperparameters, and the values of all other settings.
        rules: The constraints of every network.
        seed: Seeds the initial weights, the page order and the rollouts of every trial.
    """

    objective = keras_tuner.Objective("val_reward", "max")

    def __init__(
        self,
        training: Logs | Shards,
        response: ResponseModel | None = None,
        reward: Reward | None = None,
        settings: Settings | None = None,
        rules: Rules | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(training, settings, seed)
        self.response, self.reward, self.rules = response, reward, rules

    def settings(self, hp: keras_tuner.HyperParameters) -> Settings:
        # `candidates_per_tile` is not searched, because it changes the attainable reward.
        policy_space: SearchSpace = {"learning_rate": (0.001, 0.003, 0.01), "rollouts": (4, 8, 16)}
        network_space: SearchSpace = {
            "encoder_width": (16, 32, 64),
            "decoder_width": (8, 16, 32),
            "feed_forward": (False, True),
        }
        return replace(
            self.base_settings,
            policy=_apply_hyperparameters(hp, self.base_settings.policy, policy_space),
            network=_apply_hyperparameters(hp, self.base_settings.network, network_space),
        )

    def build(self, hp: keras_tuner.HyperParameters) -> PolicyGradient:
        keras.utils.set_random_seed(self.seed)
        settings = self.settings(hp)
        # The copy's weights are created on the devices of the tuner's distribution strategy.
        response = self.response and self.response.copy(self.response.kept)
        network = TileNetwork(self.schema, self.template, settings.network, response, self.rules)
        trainer = PolicyGradient(network, self.reward, settings.policy.rollouts, self.seed)
        return stages.compile_policy(trainer, settings.policy)

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: PolicyGradient,
        training: Logs | Shards,
        validation: Logs | Shards,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        **kwargs: Any,
    ) -> dict[str, float]:
        _check_fit_arguments(kwargs)
        settings, options = self.settings(hp).policy, stages.FitOptions(self.seed)
        history = stages.fit_policy(model, training, validation, settings, options)
        return self._report_score(model, stages.find_best_epoch(history)[1], callbacks)


def _apply_hyperparameters(
    hp: keras_tuner.HyperParameters, defaults: _Section, space: SearchSpace
) -> _Section:
    """Returns `defaults` with each field that `space` names set to its value in `hp`."""
    values = {}
    for name, choices in space.items():
        default = type(choices[0])(getattr(defaults, name))
        if isinstance(default, bool):
            values[name] = hp.Boolean(name, default)
        else:
            values[name] = hp.Choice(name, sorted({*choices, default}), default=default)
    return replace(defaults, **values)  # type: ignore[type-var]


def _check_fit_arguments(arguments: Mapping[str, Any]) -> None:
    if unsupported := sorted(set(arguments) - {"verbose"}):
        raise keras_tuner.errors.FatalTypeError(
            f"A trial's length comes from its settings, so {unsupported[0]} cannot apply. Use "
            "RandomSearch, GridSearch or BayesianOptimization."
        )
