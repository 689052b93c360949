"""Search for conjunctions that explain the click residuals of a response model.

The search boosts a logistic regression whose offset is the pilot's logit. Each round adds
conjunctions by histogram search, prunes and revises the set, and refits all coefficients. The
validation pages decide when to stop, and whether to keep the result.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tile_tf.click_models.response_model import ResponseModel
from tile_tf.data.conjunctions import Conjunction
from tile_tf.data.pages import Logs
from tile_tf.data.shards import Shards
from tile_tf.features.conjunction_encoder import list_input_columns
from tile_tf.trainers.binned_impressions import (
    BinnedImpressions,
    ConditionTable,
    sample_impressions,
)

_MAX_CONJUNCTION_COUNT = 96
_MAX_CONDITION_COUNT = 3
_MAX_ROUND_COUNT = 8
_STARTS_PER_ROUND = 16
_MAX_REFINEMENT_STEP_COUNT = 9
_NEWTON_STEP_COUNT = 2
_MAX_STEP = 3.0  # In logits. A full Newton step can diverge where clicks are rare.
_CHUNK_ROW_COUNT = 4_096
# The training log likelihood, in nats, that each condition must add.
_CONDITION_PENALTY = 5.0
# The precision of the Gaussian prior of each coefficient.
_PRIOR_PRECISION = 4.0
# Validation log likelihood, in nats per click. A pilot's optimization noise alone allows a small
# gain, which would not repay a second training.
_MIN_GAIN_TO_CONTINUE = 0.001
_MIN_GAIN_TO_KEEP = 0.005
_MIN_Z_SCORE = 3.0

_ConditionIndices = tuple[int, ...]
"""A conjunction, as sorted indices into `ConditionTable.conditions`."""


class _Candidate(NamedTuple):
    """A conjunction, and its estimated gain in nats after the penalties of its conditions."""

    conditions: _ConditionIndices
    gain: float


def find_conjunctions(
    pilot: ResponseModel, training: Logs | Shards, validation: Logs
) -> tuple[Conjunction, ...]:
    """Returns the conjunctions of `pilot`, followed by new ones that improve its predictions.

    New ones are returned only if together they significantly improve the click likelihood on
    `validation`. The result is deterministic. Sampling bounds the time and the memory.

    Args:
        pilot: A model that was fitted to `training`, possibly for only a part of its steps.
        validation: Pages on which `pilot` was not trained.
    """
    existing = tuple(pilot.conjunctions)
    max_count = _MAX_CONJUNCTION_COUNT - len(existing)
    if max_count <= 0 or not list_input_columns(pilot.schema) or not validation.clicks.any():
        return existing
    sample, validation_sample = (sample_impressions(pilot, logs) for logs in (training, validation))
    if not (sample.clicks.any() and validation_sample.clicks.any()):
        return existing
    table = ConditionTable(pilot.schema, sample.inputs)
    if not table.conditions:
        return existing
    booster = _Booster(BinnedImpressions(sample, table))
    found = _run_rounds(booster, BinnedImpressions(validation_sample, table), max_count)
    new = (Conjunction(tuple(table.conditions[index] for index in indices)) for indices in found)
    return tuple(dict.fromkeys([*existing, *new]))


def _run_rounds(
    booster: "_Booster", validation: BinnedImpressions, max_count: int
) -> list[_ConditionIndices]:
    """Returns the conjunctions of the best round, or none if their gain is not significant."""
    click_count = validation.clicks.sum()
    initial_losses = booster.compute_page_losses(validation)
    best_conjunctions, best_gains = [], np.zeros_like(initial_losses)
    for _ in range(_MAX_ROUND_COUNT):
        booster.add_conjunctions()
        booster.select_conjunctions(max_count)
        booster.revise_conjunctions()
        booster.fit_coefficients()
        gains = initial_losses - booster.compute_page_losses(validation)
        improvement = gains.sum() - best_gains.sum()
        if improvement > 0:
            best_conjunctions, best_gains = list(booster.coefficients), gains
        if improvement < _MIN_GAIN_TO_CONTINUE * click_count:
            break
    # Clicks on one page are dependent, so the standard error is over pages.
    standard_error = np.sqrt(len(best_gains) * best_gains.var())
    min_gain = max(_MIN_Z_SCORE * standard_error, _MIN_GAIN_TO_KEEP * click_count)
    return best_conjunctions if best_gains.sum() > min_gain else []


class _Booster:
    """A logistic regression of the clicks on covariates and on a changing set of conjunctions.

    The covariates recalibrate the pilot. They can also shrink its attractiveness alone, and so
    its smooth approximation of the effects that conjunctions model.

    Attributes:
        coefficients: The coefficient of each conjunction.
    """

    def __init__(self, impressions: BinnedImpressions) -> None:
        self.coefficients: dict[_ConditionIndices, float] = {}
        self._impressions = impressions
        self._covariate_coefficients = np.zeros(len(impressions.covariates), np.float32)
        self._logits = impressions.offsets.copy()
        self._rng = np.random.default_rng(0)
        self.fit_coefficients()

    def compute_page_losses(self, impressions: BinnedImpressions) -> np.ndarray:
        """Returns the log loss of each page of `impressions`."""
        logits = self._compute_logits(impressions)
        losses = np.logaddexp(0, logits) - impressions.clicks * logits
        return np.bincount(impressions.page_indices, losses)

    def fit_coefficients(self) -> None:
        """Updates all coefficients jointly, by Newton's method."""
        for _ in range(_NEWTON_STEP_COUNT):
            values, gradient, hessian = self._compute_newton_system()
            step = np.linalg.solve(hessian, gradient)
            self._set_coefficients(values + step / max(1, np.abs(step).max() / _MAX_STEP))

    def select_conjunctions(self, max_count: int) -> None:
        """Adds the neighbours of each conjunction, and prunes the set by backward elimination.

        A neighbour has one condition negated or dropped. Greedy search often needs several
        conjunctions for an effect that one such neighbour has alone.
        """
        for conditions in list(self.coefficients):
            for index in conditions:
                others = tuple(other for other in conditions if other != index)
                complement = ConditionTable.get_complement(index)
                for neighbour in filter(None, [others, tuple(sorted({*others, complement}))]):
                    self.coefficients.setdefault(neighbour, 0.0)
        values, gradient, hessian = self._compute_newton_system()
        covariance, first = np.linalg.inv(hessian), len(self._covariate_coefficients)
        values += covariance @ gradient
        pool = dict(enumerate(self.coefficients, first))
        while pool:
            gains = {
                row: values[row] ** 2 / covariance[row, row] / 2 - _CONDITION_PENALTY * len(entry)
                for row, entry in pool.items()
            }
            row = min(gains, key=gains.__getitem__)
            if gains[row] > 0 and len(pool) <= max_count:
                break
            # Conditions the Gaussian posterior on a coefficient of 0.
            slopes = covariance[row] / covariance[row, row]
            values -= slopes * values[row]
            covariance -= np.outer(slopes, covariance[row])
            del pool[row]
        self.coefficients = dict.fromkeys(pool.values(), 0.0)
        self._set_coefficients(values[[*range(first), *pool]])

    def add_conjunctions(self) -> None:
        """Grows conjunctions from random first conditions."""
        data = self._impressions
        for _ in range(_STARTS_PER_ROUND):
            derivatives = self._compute_derivatives()
            # The squared gradient favours conditions that leave many rows for the next ones.
            scores = data.sum_by_condition(derivatives, ())[:, 0] ** 2
            conditions: _ConditionIndices = (
                int(np.argmax(scores * self._rng.exponential(size=len(scores)))),
            )
            # Growth ignores the penalty, because the pilot has absorbed the marginal effects.
            while len(conditions) < _MAX_CONDITION_COUNT:
                conditions += (int(self._compute_gains(conditions, derivatives).argmax()),)
            self._insert_conjunction(self._refine_conjunction(conditions, derivatives), derivatives)

    def revise_conjunctions(self) -> None:
        """Removes each conjunction in turn, and inserts its refinement if that is worthwhile."""
        for conditions in list(self.coefficients):
            coefficient = self.coefficients.pop(conditions)
            # The derivatives are extrapolated, so that gains are measured near the current fit.
            derivatives, holds = self._compute_derivatives(), self._impressions.evaluate(conditions)
            derivatives[:, 0] += coefficient * holds * derivatives[:, 1]
            self._logits -= np.float32(coefficient) * holds
            self._insert_conjunction(self._refine_conjunction(conditions, derivatives), derivatives)

    def _refine_conjunction(
        self, conditions: _ConditionIndices, derivatives: np.ndarray
    ) -> _Candidate:
        """Replaces, drops or adds one condition at a time, given the others, until none changes."""
        slots: list[int | None] = [*conditions, *[None] * (_MAX_CONDITION_COUNT - len(conditions))]
        gain, unchanged_count = 0.0, 0
        for _ in range(_MAX_REFINEMENT_STEP_COUNT):
            previous = slots.pop(0)
            others = tuple(index for index in slots if index is not None)
            gains = self._compute_gains(others, derivatives) - _CONDITION_PENALTY
            sums = self._impressions.evaluate(others) @ derivatives
            gain = float(_compute_gain(sums, derivatives))
            slots.append(int(gains.argmax()) if gains.max() > gain else None)
            gain = max(gain, gains.max()) - _CONDITION_PENALTY * len(others)
            unchanged_count = unchanged_count + 1 if slots[-1] == previous else 1
            if unchanged_count == _MAX_CONDITION_COUNT:
                break
        return _Candidate(tuple(sorted(index for index in slots if index is not None)), gain)

    def _insert_conjunction(self, candidate: _Candidate, derivatives: np.ndarray) -> None:
        """Adds `candidate` with a Newton step for its coefficient, if its gain is positive."""
        if candidate.gain <= 0 or not candidate.conditions:
            return
        holds = self._impressions.evaluate(candidate.conditions)
        gradient, hessian = _centre_sums(holds @ derivatives, derivatives)
        step = np.clip(gradient / hessian, -_MAX_STEP, _MAX_STEP)
        total_gradient, total_hessian = np.ones(len(holds), np.float32) @ derivatives
        shift = (total_gradient - step * (holds @ derivatives[:, 1])) / total_hessian
        previous = self.coefficients.get(candidate.conditions, 0.0)
        self.coefficients[candidate.conditions] = previous + float(step)
        self._covariate_coefficients[0] += shift
        self._logits += step * holds + shift

    def _compute_gains(self, others: _ConditionIndices, derivatives: np.ndarray) -> np.ndarray:
        """Returns `[conditions]`, the gain of the conjunction of each condition with `others`."""
        return _compute_gain(self._impressions.sum_by_condition(derivatives, others), derivatives)

    def _compute_newton_system(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns all coefficients, and the log posterior's gradient and negative Hessian."""
        data, derivatives = self._impressions, self._compute_derivatives()
        features = [*data.covariates, *map(data.evaluate, self.coefficients)]
        values = np.append(self._covariate_coefficients, list(self.coefficients.values()))
        gradient, hessian = -_PRIOR_PRECISION * values, _PRIOR_PRECISION * np.eye(len(values))
        for start in range(0, len(derivatives), _CHUNK_ROW_COUNT):
            rows = slice(start, start + _CHUNK_ROW_COUNT)
            design = np.array([feature[rows] for feature in features], np.float32)
            gradient += design @ derivatives[rows, 0]
            design *= np.sqrt(derivatives[rows, 1])
            hessian += design @ design.T
        return values, gradient, hessian

    def _set_coefficients(self, values: np.ndarray) -> None:
        self._covariate_coefficients[:], rest = np.split(
            values, [len(self._covariate_coefficients)]
        )
        self.coefficients = dict(zip(self.coefficients, rest.tolist(), strict=True))
        self._logits = self._compute_logits(self._impressions)

    def _compute_logits(self, impressions: BinnedImpressions) -> np.ndarray:
        logits = impressions.offsets + self._covariate_coefficients @ impressions.covariates
        for conditions, coefficient in self.coefficients.items():
            logits += np.float32(coefficient) * impressions.evaluate(conditions)
        return logits

    def _compute_derivatives(self) -> np.ndarray:
        """Returns `[rows, 2]`: the log likelihood's gradient and negative Hessian in the logit."""
        probabilities = expit(self._logits)
        gradients = self._impressions.clicks - probabilities
        return np.stack([gradients, probabilities * (1 - probabilities)], -1)


def _centre_sums(sums: np.ndarray, derivatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Maps the `sums` `[..., 2]` of `derivatives` over some rows to the gradient and the Hessian
    in those rows' coefficient, with the intercept profiled out."""
    total_gradient, total_hessian = np.ones(len(derivatives), np.float32) @ derivatives
    fraction = np.minimum(sums[..., 1] / total_hessian, 1)
    return sums[..., 0] - fraction * total_gradient, sums[..., 1] * (
        1 - fraction
    ) + _PRIOR_PRECISION


def _compute_gain(sums: np.ndarray, derivatives: np.ndarray) -> np.ndarray:
    """Returns the second-order gain in log likelihood from a coefficient for the summed rows."""
    gradient, hessian = _centre_sums(sums, derivatives)
    return gradient**2 / hessian / 2
