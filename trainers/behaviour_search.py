"""Selects a browsing behaviour by its likelihood on validation pages.

Fitting a whole click model for each behaviour would multiply the training time. Instead, all of
them take their click weights from one pilot model, and fit only their `Browsing` parameters and a
correction of those weights for each row, tile and kind of term.
"""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tile_tf.click_models.behaviours import (
    PARAMETER_COUNT,
    Behaviour,
    create_browsing,
    list_behaviours,
)
from tile_tf.click_models.losses import add_logging_policy_bias, compute_page_log_likelihood
from tile_tf.click_models.response_model import ResponseModel
from tile_tf.data.pages import Logs
from tile_tf.datasets import logged_dataset
from tile_tf.features.batch import Feedback
from tile_tf.ops.placed_items import PlacedItems

_STEP_COUNT = 400
_LEARNING_RATE = 0.12
_BATCH_TILES = 4_000
_PREDICTION_BATCH_TILES = 60_000
# A more complex behaviour must gain this many standard errors, and this many nats in total.
_MIN_Z_SCORE = 2.0
_MIN_TOTAL_GAIN = 4.0


class BehaviourScore(NamedTuple):
    """The validation score of one behaviour.

    Attributes:
        log_likelihood: The mean over the pages, in nats.
        standard_error: Of the paired difference from the best behaviour.
    """

    behaviour: Behaviour
    log_likelihood: float
    standard_error: float


class _Pages(NamedTuple):
    """The pilot's terms for logged pages, and a correction's `covariates` `[pages, tiles, 3]`."""

    placed: PlacedItems
    covariates: tf.Tensor
    feedback: Feedback


def compare_behaviours(
    pilot: ResponseModel, training: Logs, validation: Logs
) -> list[BehaviourScore]:
    """Fits each behaviour on `training`, and scores it on `validation`.

    Args:
        pilot: A fitted click model that was not trained on `validation`.

    Returns:
        The scores, from the simplest behaviour on.
    """
    candidates = _Candidates(pilot, len(training))
    pages = _prepare_pages(pilot, training)
    batch_size = min(training.template.count_pages(_BATCH_TILES), len(training))
    order = np.resize(
        np.random.default_rng(0).permutation(len(training)), (_STEP_COUNT, batch_size)
    )
    parameters = candidates.fit(pages, tf.constant(order, tf.int32))
    scores = candidates.compute_log_likelihood(parameters, _prepare_pages(pilot, validation))
    scores = scores.numpy().astype(float)
    differences = scores - scores[:, [scores.mean(0).argmax()]]
    errors = differences.std(0) / math.sqrt(len(scores))
    return [
        BehaviourScore(behaviour, float(mean), float(error))
        for behaviour, mean, error in zip(
            candidates.behaviours, scores.mean(0), errors, strict=True
        )
    ]


def select_behaviour(
    scores: list[BehaviourScore], page_count: int, preferred: Behaviour
) -> Behaviour:
    """Returns the simplest behaviour that the `page_count` validation pages do not reject.

    Args:
        preferred: It is tried first.
    """
    best = max(score.log_likelihood for score in scores)
    accepted = [
        behaviour
        for behaviour, log_likelihood, error in scores
        if not best - log_likelihood > max(_MIN_Z_SCORE * error, _MIN_TOTAL_GAIN / page_count)
    ]
    return preferred if preferred in accepted else accepted[0]


class _Candidates:
    """All behaviours as the rollouts of one model, whose parameters are `[behaviours, count]`."""

    def __init__(self, pilot: ResponseModel, page_count: int) -> None:
        self.template, self.exposure, self.page_count = pilot.template, pilot.exposure, page_count
        self.behaviours = list_behaviours(pilot.exposure.has_depth)
        row_count = self.template.row_indices[-1] + 1
        # The size and the prior standard deviation of each part.
        parts = {
            "browsing": (PARAMETER_COUNT, 3.0),
            "continuation": (row_count, 0.5),
            "intercept": (1, 3.0),
            "rows": (row_count, 1.0),
            "tiles": (len(self.template), 0.1),
            "slopes": (3, 0.5),
        }
        self._names = list(parts)
        self._sizes, stddevs = zip(*parts.values(), strict=True)
        self._stddevs = np.repeat(stddevs, self._sizes).astype(np.float32)

    def compute_log_likelihood(self, parameters: tf.Tensor, pages: _Pages) -> tf.Tensor:
        """Returns `[pages, behaviours]`."""
        parts = dict(zip(self._names, tf.split(parameters, self._sizes, 1), strict=True))
        browsing = create_browsing(
            self.behaviours,
            self.exposure.has_depth,
            self.template,
            self.exposure.click_rate,
            parts["browsing"],
            parts["continuation"][None],
        )
        correction = (
            parts["intercept"]
            + tf.matmul(parts["rows"], browsing.rows, transpose_b=True)
            + parts["tiles"]
            + tf.einsum("ptc,bc->pbt", pages.covariates, parts["slopes"])
        )
        placed = pages.placed._replace(
            log_weights=pages.placed.log_weights + correction, browsing=browsing
        )
        return compute_page_log_likelihood(placed, pages.feedback)

    @tf.function(jit_compile=True, autograph=False)
    def fit(self, pages: _Pages, order: tf.Tensor) -> tf.Tensor:
        """Returns the posterior mode, from Adam on the pages `order` `[steps, batch size]`."""

        def run_step(
            step: tf.Tensor, parameters: tf.Tensor, mean: tf.Tensor, square: tf.Tensor
        ) -> tuple:
            batch = tf.nest.map_structure(
                lambda part: part if part is None else tf.gather(part, order[step]), pages
            )
            with tf.GradientTape() as tape:
                tape.watch(parameters)
                loss = -tf.reduce_sum(
                    tf.reduce_mean(self.compute_log_likelihood(parameters, batch), 0)
                )
            gradient = tape.gradient(loss, parameters)
            gradient += parameters / self._stddevs**2 / self.page_count
            mean, square = 0.9 * mean + 0.1 * gradient, 0.95 * square + 0.05 * gradient**2
            rate = _LEARNING_RATE * (1 - tf.cast(step, tf.float32) / _STEP_COUNT) ** 2
            update = rate * np.minimum(self._stddevs, 1) * mean * tf.math.rsqrt(square + 1e-16)
            return step + 1, parameters - update, mean, square

        zeros = tf.zeros([len(self.behaviours), len(self._stddevs)])
        return tf.while_loop(
            lambda step, *_: step < _STEP_COUNT, run_step, (0, zeros, zeros, zeros)
        )[1]


def _prepare_pages(pilot: ResponseModel, logs: Logs) -> _Pages:
    batches, bias = [], pilot.logging_policy_bias and pilot.logging_policy_bias()
    for shown, feedback in logged_dataset(logs, logs.template.count_pages(_PREDICTION_BATCH_TILES)):
        placed = add_logging_policy_bias(pilot.place_shown(shown), feedback, bias)
        batches.append((placed._replace(browsing=None), feedback))
    placed, feedback = tf.nest.map_structure(
        lambda *parts: None if parts[0] is None else tf.concat(parts, 0), *batches
    )
    # A pilot with independent clicks attributes competition and scrolling to page-level terms and
    # to the neighbours, so each behaviour can rescale these.
    is_filled, attractiveness = (
        placed.is_filled.numpy()[:, 0],
        placed.log_attractiveness.numpy()[:, 0],
    )
    attractiveness = np.ma.array(attractiveness, mask=~is_filled)
    others = placed.log_weights.numpy()[:, 0] - attractiveness
    attractiveness -= np.log(min(3 * pilot.exposure.click_rate, 1))
    page_means = attractiveness.mean(1, keepdims=True) + 0 * attractiveness
    covariates = np.ma.stack([attractiveness, page_means, others - others.mean(0)], -1)
    return _Pages(placed, tf.constant(covariates.filled(0), tf.float32), feedback)
