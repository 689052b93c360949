"""Finds the parts of a click model that gradients cannot: its behaviour and its conjunctions."""

from dataclasses import dataclass

import numpy as np

from tile_tf.click_models.behaviours import Behaviour
from tile_tf.click_models.exposure import Exposure
from tile_tf.click_models.response_model import ResponseModel
from tile_tf.data.conjunctions import Conjunction
from tile_tf.data.pages import Logs
from tile_tf.data.schema import Schema
from tile_tf.data.shards import Shards
from tile_tf.data.template import Template
from tile_tf.settings import ResponseSettings
from tile_tf.trainers.behaviour_search import BehaviourScore, compare_behaviours, select_behaviour
from tile_tf.trainers.conjunction_search import find_conjunctions

_VALIDATION_STRIDE = 7
_MAX_SAMPLE_TILES = 300_000
_MIN_VALIDATION_CLICK_COUNT = 25


@dataclass(frozen=True)
class Structure:
    """The result of the search.

    Attributes:
        behaviour: None for the default of `ResponseModel`.
        scores: Of each behaviour. Empty if the logs do not allow a comparison.
        validation_page_count: The number of pages that were scored.
    """

    behaviour: Behaviour | None = None
    conjunctions: tuple[Conjunction, ...] = ()
    scores: tuple[BehaviourScore, ...] = ()
    validation_page_count: int = 0

    @classmethod
    def from_model(cls, model: ResponseModel) -> "Structure":
        return cls(model.behaviour, model.conjunctions)

    def create_response(
        self,
        schema: Schema,
        template: Template,
        exposure: Exposure,
        settings: ResponseSettings,
        seed: int,
    ) -> ResponseModel:
        """Returns an untrained model with this structure."""
        return ResponseModel(
            schema,
            template,
            exposure,
            settings,
            seed=seed,
            behaviour=self.behaviour,
            conjunctions=self.conjunctions,
        )

    def matches(self, model: ResponseModel) -> bool:
        return (self.behaviour, self.conjunctions) == (model.behaviour, model.conjunctions)


def split_for_search(logs: Shards) -> tuple[Shards, Logs] | None:
    """Returns the pilot's training and validation pages, or None if there are too few clicks."""
    is_validation = np.arange(len(logs)) % _VALIDATION_STRIDE == _VALIDATION_STRIDE - 1
    if not is_validation.any():
        return None
    validation = logs.select(is_validation).sample(logs.template.count_pages(_MAX_SAMPLE_TILES))
    if validation.clicks.sum() < _MIN_VALIDATION_CLICK_COUNT:
        return None
    return logs.select(~is_validation), validation


def search_structure(pilot: ResponseModel, training: Shards, validation: Logs) -> Structure:
    """Returns the structure that explains `validation`. That of `pilot` stays unless rejected."""
    conjunctions = find_conjunctions(pilot, training, validation)
    if pilot.exposure.is_always_clicked:
        # Pages without a click were probably removed, which imitates competition between items.
        return Structure(pilot.behaviour, conjunctions)
    sample = training.sample(training.template.count_pages(_MAX_SAMPLE_TILES))
    scores = compare_behaviours(pilot, sample, validation)
    behaviour = select_behaviour(scores, len(validation), preferred=pilot.behaviour)
    return Structure(behaviour, conjunctions, tuple(scores), len(validation))
