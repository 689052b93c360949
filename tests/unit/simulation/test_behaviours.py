import numpy as np
import pytest

from tile_tf.errors import InputError
from tile_tf.simulation.behaviours import (
    Carousels,
    Impressions,
    Leaving,
    Mixture,
    PositionBased,
    ScaledClickRate,
    Scrolling,
    SingleChoice,
)

SAMPLE_COUNT = 40_000
ATTRACTIVENESS = np.array([[[0.3, 0.1, 0.0], [0.05, 0.2, 0.1], [0.6, 1.0, 0.4]]])
IMPRESSIONS = Impressions(ATTRACTIVENESS, ATTRACTIVENESS * [0.7, 1.0, 0.5])
BEHAVIOURS = [
    PositionBased(),
    Leaving(),
    Carousels(),
    SingleChoice(),
    Scrolling(),
    Scrolling(Leaving(), content_effect=-3),
    Scrolling(Carousels()),
    Scrolling(SingleChoice()),
    ScaledClickRate(3, SingleChoice()),
    Mixture((Scrolling(Leaving()), Carousels(), ScaledClickRate(0.2)), (0.5, 0.2, 0.3)),
    Scrolling(Mixture((Scrolling(), SingleChoice()), (0.4, 0.6))),
]


def sample_outcomes(behaviour):
    rng = np.random.default_rng(0)
    impressions = Impressions._make(array.repeat(SAMPLE_COUNT, 0) for array in IMPRESSIONS)
    return behaviour.sample_outcomes(impressions, rng.random((SAMPLE_COUNT, 3, 3)), rng)


def assert_mean_equals(samples, expected):
    standard_error = np.sqrt(expected * (1 - expected) / len(samples))
    np.testing.assert_array_less(np.abs(samples.mean(0) - expected), 4 * standard_error + 1e-12)


@pytest.mark.parametrize("behaviour", BEHAVIOURS, ids=lambda behaviour: type(behaviour).__name__)
def test_sample_outcomes_matches_marginals_and_views_leading_rows(behaviour):
    clicks, viewed = sample_outcomes(behaviour)
    assert_mean_equals(clicks, behaviour.compute_click_probabilities(IMPRESSIONS)[0])
    assert not (clicks & ~viewed).any()
    assert viewed[:, 0].all()
    assert (viewed == viewed[..., :1]).all()
    assert (viewed[:, 1:] <= viewed[:, :-1]).all()


@pytest.mark.parametrize(
    ("behaviour", "expected"),
    [
        (Leaving(0.5), [0.5, 0.4 * 0.75, 0.2 * 0.75 * 0.8, 0]),
        (Carousels(0.5), [0.25, 0.1, 0.1, 0]),
        (
            SingleChoice(),
            [0.5 * (0.7 + 0.08 / 3), 0.4 * (0.65 + 0.1 / 3), 0.2 * (0.55 + 0.2 / 3), 0],
        ),
        (Scrolling(hazard=np.log(2), reference_attractiveness=0.45), [0.5, 0.4, 0.1, 0]),
    ],
)
def test_compute_click_probabilities_matches_closed_form(behaviour, expected):
    base = np.array([[[0.5, 0.4], [0.2, 0.0]]])
    probabilities = behaviour.compute_click_probabilities(Impressions(base, base))
    np.testing.assert_allclose(probabilities.ravel(), expected)


@pytest.mark.parametrize(
    ("behaviour", "max_row_clicks", "max_page_clicks"),
    [
        (SingleChoice(), 1, 1),
        (Scrolling(SingleChoice()), 1, 1),
        (Leaving(1.0), 1, 1),
        (Carousels(), 1, 3),
    ],
)
def test_sample_outcomes_respects_click_limits(behaviour, max_row_clicks, max_page_clicks):
    clicks = sample_outcomes(behaviour).clicks
    assert clicks.sum(2).max() == max_row_clicks
    assert clicks.sum((1, 2)).max() == max_page_clicks


def test_sample_outcomes_leaving_views_up_to_exit_row():
    clicks, viewed = sample_outcomes(Leaving(1.0))
    assert (viewed[..., 0].sum(1) == clicks.any(2).argmax(1) + 1).all()


def test_sample_outcomes_scrolling_matches_reach_probabilities():
    expected = Scrolling().compute_reach_probabilities(IMPRESSIONS)[0]
    assert_mean_equals(sample_outcomes(Scrolling()).viewed[..., 0], expected)


def test_compute_reach_probabilities_first_row_affects_later_continuation():
    attractiveness = np.array([[0.05, 0.1, 0.1], [0.3, 0.1, 0.1]])[..., None]
    reach = Scrolling().compute_reach_probabilities(Impressions(attractiveness, attractiveness))
    after_weak_row, after_strong_row = reach[:, 2] / reach[:, 1]
    assert after_strong_row > after_weak_row + 0.1


@pytest.mark.parametrize(
    ("behaviour_class", "arguments", "name"),
    [
        (Leaving, [1.5], "exit_probability"),
        (Carousels, [-0.1], "skip_probability"),
        (Scrolling, [PositionBased(), -1], "hazard"),
        (ScaledClickRate, [0], "factor"),
        (Mixture, [(Leaving(), Carousels()), (0.5, 0.6)], "weights"),
        (Mixture, [(Leaving(), Carousels()), (1.0,)], "weights"),
    ],
)
def test_constructor_rejects_invalid_arguments(behaviour_class, arguments, name):
    with pytest.raises(InputError, match=f"`{name}` must"):
        behaviour_class(*arguments)
