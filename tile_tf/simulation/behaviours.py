"""User behaviours for `Shop`: how the tiles of a page turn into clicks.

Their functional forms deliberately differ from those of the click models, so that they test the
click models under misspecification. `Scrolling`, `ScaledClickRate` and `Mixture` wrap other
behaviours: `Scrolling(SingleChoice())` is one choice among the rows that the user reached.

All arrays have the shape `[pages, rows, cols]`, unless a docstring gives another.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from tile_tf.errors import InputError


class Impressions(NamedTuple):
    """A behaviour's inputs. Both include the interaction effects, and are 0 on empty tiles.

    Attributes:
        attractiveness: The attractiveness of the item on each tile.
        base_probability: The position-based click probability: examination times attractiveness.
    """

    attractiveness: np.ndarray
    base_probability: np.ndarray


class Outcomes(NamedTuple):
    """One sampled user for each page.

    Attributes:
        clicks: Boolean. Only viewed tiles are clicked.
        viewed: Boolean. True for all tiles from the first row to the last row that was reached.
    """

    clicks: np.ndarray
    viewed: np.ndarray


class Behaviour(Protocol):
    """A distribution over the clicks and the viewed tiles of a page."""

    def compute_click_probabilities(self, impressions: Impressions) -> np.ndarray:
        """Returns the exact marginal click probability of each tile."""

    def sample_outcomes(
        self, impressions: Impressions, noise: np.ndarray, rng: np.random.Generator
    ) -> Outcomes:
        """Samples one user for each page.

        Args:
            noise: Uniform in [0, 1). A tile can be clicked only if its `noise` is below its
                `base_probability`.
            rng: The source of all other draws.
        """


@dataclass(frozen=True)
class PositionBased:
    """The user views the whole page, and clicks each tile independently."""

    def compute_click_probabilities(self, impressions: Impressions) -> np.ndarray:
        return impressions.base_probability

    def sample_outcomes(
        self, impressions: Impressions, noise: np.ndarray, rng: np.random.Generator
    ) -> Outcomes:
        return Outcomes(noise < impressions.base_probability, np.ones(noise.shape, bool))


@dataclass(frozen=True)
class Leaving:
    """The user scans the tiles in reading order, and may leave after each click.

    Attributes:
        exit_probability: The probability that a click ends the visit, even within a row.
    """

    exit_probability: float = 0.7

    def __post_init__(self) -> None:
        _check_probability("exit_probability", self.exit_probability)

    def compute_click_probabilities(self, impressions: Impressions) -> np.ndarray:
        base = impressions.base_probability
        continuation = 1 - self.exit_probability * base.reshape(len(base), -1)
        return base * _compute_survival(continuation).reshape(base.shape)

    def sample_outcomes(
        self, impressions: Impressions, noise: np.ndarray, rng: np.random.Generator
    ) -> Outcomes:
        clicks = noise < impressions.base_probability
        exits = clicks & (rng.random(noise.shape) < self.exit_probability)
        is_reached = _compute_survival(~exits.reshape(len(exits), -1)).reshape(exits.shape)
        return Outcomes(clicks & is_reached, np.broadcast_to(is_reached[..., :1], exits.shape))


@dataclass(frozen=True)
class Carousels:
    """The user skips a row, or scans it from left to right until the first click.

    Attributes:
        skip_probability: The probability of skipping each row. A skipped row counts as viewed.
    """

    skip_probability: float = 0.35

    def __post_init__(self) -> None:
        _check_probability("skip_probability", self.skip_probability)

    def compute_click_probabilities(self, impressions: Impressions) -> np.ndarray:
        base = impressions.base_probability
        return (1 - self.skip_probability) * base * _compute_survival(1 - base)

    def sample_outcomes(
        self, impressions: Impressions, noise: np.ndarray, rng: np.random.Generator
    ) -> Outcomes:
        is_scanned = rng.random((*noise.shape[:2], 1)) >= self.skip_probability
        clicks = is_scanned & (noise < impressions.base_probability)
        return Outcomes(clicks & _compute_survival(~clicks), np.ones(noise.shape, bool))


@dataclass(frozen=True)
class SingleChoice:
    """The user clicks one uniformly drawn tile of a consideration set, unless the set is empty.

    Each tile enters the set independently, with its `base_probability` p. Unlike a multinomial
    logit, this violates the independence of irrelevant alternatives:

        P(click i) = p[i] * integral from 0 to 1 of prod over j != i of (1 - t * p[j]) dt
    """

    def compute_click_probabilities(self, impressions: Impressions) -> np.ndarray:
        base = impressions.base_probability
        integral = np.zeros(base.shape)
        for node, weight in _compute_quadrature(degree=base[0].size - 1):
            factors = 1 - node * base
            integral += weight * factors.prod((1, 2), keepdims=True) / factors
        return base * integral

    def sample_outcomes(
        self, impressions: Impressions, noise: np.ndarray, rng: np.random.Generator
    ) -> Outcomes:
        is_considered = noise < impressions.base_probability
        priority = np.where(is_considered, rng.random(noise.shape), -1)
        clicks = is_considered & (priority == priority.max((1, 2), keepdims=True))
        return Outcomes(clicks, np.ones(noise.shape, bool))


@dataclass(frozen=True)
class Scrolling:
    """The user scrolls to a depth that depends on all rows seen, and can click only those rows.

        surplus[r] = sum over rows up to r of (mean attractiveness - reference_attractiveness)
        P(reach row r + 1 | reach row r) = exp(-hazard * exp(-content_effect * surplus[r]))

    Attributes:
        behaviour: The behaviour on the rows that were reached.
        hazard: The rate of stopping after each row, at a surplus of 0.
        content_effect: Above 0, attractive rows extend the visit. Below 0, they shorten it.
        reference_attractiveness: The mean attractiveness of a row that leaves the rate unchanged.
    """

    behaviour: Behaviour = field(default_factory=PositionBased)
    hazard: float = 0.25
    content_effect: float = 3.0
    reference_attractiveness: float = 0.12

    def __post_init__(self) -> None:
        _check_positive("hazard", self.hazard)

    def compute_reach_probabilities(self, impressions: Impressions) -> np.ndarray:
        """Returns `[pages, rows]`: the probability that the scroll depth includes each row."""
        surplus = (impressions.attractiveness.mean(2) - self.reference_attractiveness).cumsum(1)
        return _compute_survival(np.exp(-self.hazard * np.exp(-self.content_effect * surplus)))

    def compute_click_probabilities(self, impressions: Impressions) -> np.ndarray:
        depth_probabilities = -np.diff(self.compute_reach_probabilities(impressions), append=0)
        probabilities = np.zeros(impressions.base_probability.shape)
        for depth, weight in enumerate(depth_probabilities.T[..., None, None], 1):
            reached = Impressions._make(array[:, :depth] for array in impressions)
            probabilities[:, :depth] += weight * self.behaviour.compute_click_probabilities(reached)
        return probabilities

    def sample_outcomes(
        self, impressions: Impressions, noise: np.ndarray, rng: np.random.Generator
    ) -> Outcomes:
        reach_probabilities = self.compute_reach_probabilities(impressions)[..., None]
        is_reached = rng.random((len(noise), 1, 1)) < reach_probabilities
        reached = Impressions._make(array * is_reached for array in impressions)
        clicks, viewed = self.behaviour.sample_outcomes(reached, noise, rng)
        return Outcomes(clicks, viewed & is_reached)


@dataclass(frozen=True)
class ScaledClickRate:
    """`behaviour`, with each `base_probability` multiplied by `factor` and clipped to 1.

    A `Mixture` of these gives users who differ in their overall click rate.
    """

    factor: float
    behaviour: Behaviour = field(default_factory=PositionBased)

    def __post_init__(self) -> None:
        _check_positive("factor", self.factor)

    def compute_click_probabilities(self, impressions: Impressions) -> np.ndarray:
        return self.behaviour.compute_click_probabilities(self._scale_impressions(impressions))

    def sample_outcomes(
        self, impressions: Impressions, noise: np.ndarray, rng: np.random.Generator
    ) -> Outcomes:
        return self.behaviour.sample_outcomes(self._scale_impressions(impressions), noise, rng)

    def _scale_impressions(self, impressions: Impressions) -> Impressions:
        scaled = np.minimum(self.factor * impressions.base_probability, 1)
        return impressions._replace(base_probability=scaled)


@dataclass(frozen=True)
class Mixture:
    """Each page's user follows one of `behaviours`. No logged column identifies which.

    Attributes:
        weights: The probability of each behaviour. They sum to 1.
    """

    behaviours: tuple[Behaviour, ...]
    weights: tuple[float, ...]

    def __post_init__(self) -> None:
        is_distribution = np.isclose(sum(self.weights), 1) and min(self.weights) >= 0
        if len(self.weights) != len(self.behaviours) or not is_distribution:
            raise InputError(
                f"`weights` must be {len(self.behaviours)} probabilities that sum to 1, one for "
                f"each of `behaviours`. Received: {self.weights}."
            )

    def compute_click_probabilities(self, impressions: Impressions) -> np.ndarray:
        components = [each.compute_click_probabilities(impressions) for each in self.behaviours]
        return np.average(components, 0, self.weights)

    def sample_outcomes(
        self, impressions: Impressions, noise: np.ndarray, rng: np.random.Generator
    ) -> Outcomes:
        weights = np.divide(self.weights, sum(self.weights))
        component_indices = rng.choice(len(weights), len(noise), p=weights)
        components = [each.sample_outcomes(impressions, noise, rng) for each in self.behaviours]
        clicks, viewed = np.stack(components, 1)[:, component_indices, np.arange(len(noise))]
        return Outcomes(clicks, viewed)


def _compute_survival(continuation: np.ndarray) -> np.ndarray:
    """Returns the exclusive cumulative product along the last axis, in the input's dtype."""
    survival = np.ones_like(continuation)
    survival[..., 1:] = continuation[..., :-1].cumprod(-1)
    return survival


@cache
def _compute_quadrature(degree: int) -> tuple[tuple[float, float], ...]:
    """Returns Gauss-Legendre nodes and weights on (0, 1), exact for polynomials of `degree`."""
    nodes, weights = np.polynomial.legendre.leggauss(degree // 2 + 1)
    return tuple(zip((nodes + 1) / 2, weights / 2, strict=True))


def _check_probability(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise InputError(f"`{name}` must be between 0 and 1. Received: {value}.")


def _check_positive(name: str, value: float) -> None:
    if not value > 0:
        raise InputError(f"`{name}` must be above 0. Received: {value}.")
