"""Initialization of new models from a stored network, whose vocabularies may be smaller."""

import math
from dataclasses import fields, replace

import numpy as np

from tile_tf.click_models.exposure import Exposure
from tile_tf.click_models.layers.variational_weights import match_indices
from tile_tf.click_models.response_model import ResponseModel
from tile_tf.data.rules import Rules
from tile_tf.data.shards import Shards
from tile_tf.errors import InputError
from tile_tf.features.embeddings import EmbeddedFeatures
from tile_tf.models.tile_network import TileNetwork
from tile_tf.settings import Settings

# The fraction of the old evidence that each retraining keeps, so that the model can follow drift.
_EVIDENCE_RETENTION = 0.8
_ARCHITECTURE_SETTINGS = ("hidden_width", "id_width", "max_paired")


class WarmStart:
    """Creates the models for new `training` pages from the network `old`.

    The old posterior becomes part of the new response model's prior, so one week's logs suffice.

    Args:
        repeated_page_count: How many of the training pages `old` was trained on. Its evidence is
            reduced by their fraction, so that they do not count twice.
    """

    def __init__(self, old: TileNetwork, training: Shards, repeated_page_count: int) -> None:
        if old.response is None:
            raise ValueError("old must have a response model.")
        self._network, self._response, self._training = old, old.response, training
        repeated_fraction = repeated_page_count / old.response.exposure.page_count
        self._retention = _EVIDENCE_RETENTION * max(1 - repeated_fraction, 0)

    def merge_settings(self, given: Settings) -> Settings:
        """Returns `given` with the old architecture, or raises `InputError` on a conflict."""
        sizes = {name: getattr(self._response.settings, name) for name in _ARCHITECTURE_SETTINGS}
        merged = replace(
            given, response=replace(given.response, **sizes), network=self._network.settings
        )
        for section in ("response", "network"):
            variants = [getattr(settings, section) for settings in (given, Settings(), merged)]
            for name in (field.name for field in fields(variants[0])):
                requested, default, stored = (getattr(variant, name) for variant in variants)
                if requested not in (default, stored):
                    raise InputError(
                        f"A warm start keeps the architecture, in which [{section}] {name} is "
                        f"{stored}. Received: {requested}."
                    )
        return merged

    def create_response(self, settings: Settings, new: Exposure, seed: int = 0) -> ResponseModel:
        """Returns the initial response model. `new` has the statistics of the training pages."""
        logs, old, retention = self._training, self._response, self._retention
        impressions = np.ceil(retention * np.array(old.exposure.impressions)) + new.impressions
        keeps_randomized_evidence = old.exposure.has_randomized_evidence and retention > 0
        exposure = replace(
            new,
            click_count=new.click_count + math.ceil(retention * old.exposure.click_count),
            impressions=tuple(impressions.astype(int).tolist()),
            has_randomized_evidence=new.has_randomized_evidence or keeps_randomized_evidence,
        )
        response = ResponseModel(
            logs.schema,
            logs.template,
            exposure,
            settings.response,
            seed=seed,
            conjunctions=old.conjunctions,
        )
        response.scalar_weights.assign(old.scalar_weights)
        for name, posterior in response.posteriors.items():
            if name in old.posteriors:
                posterior.continue_from(old.posteriors[name], retention)
        return response

    def create_network(self, response: ResponseModel, rules: Rules | None = None) -> TileNetwork:
        """Returns the initial network. The input weights of new category values are 0."""
        old = self._network
        new = TileNetwork(response.schema, response.template, old.settings, response, rules)
        for weight, old_weight in zip(new.policy_weights, old.policy_weights, strict=True):
            values = old_values = old_weight.numpy()
            if weight.shape != old_weight.shape:
                axis = int(weight.shape[0] == old_weight.shape[0])
                indices, old_indices = match_indices(
                    _get_input_keys(new, weight.shape[axis]),
                    _get_input_keys(old, old_weight.shape[axis]),
                )
                values = np.zeros(weight.shape, np.float32)
                values.swapaxes(0, axis)[indices] = old_values.swapaxes(0, axis)[old_indices]
            weight.assign(values)
        return new


def _get_input_keys(network: TileNetwork, input_count: int) -> list[str]:
    """Identifies the inputs of a layer that reads page features, or item and page features."""

    def get_keys(features: EmbeddedFeatures) -> list[str]:
        return [f"{features.scope} {block}" for block in features.encoder.blocks]

    page_keys = get_keys(network.page_features)
    if input_count == len(page_keys):
        return page_keys
    keys = get_keys(network.item_features) + page_keys
    return keys + ["other"] * (input_count - len(keys))
