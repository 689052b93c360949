import itertools

import numpy as np
import pytest
import tensorflow as tf

from tile_tf.click_models.behaviours import BEHAVIOURS, PARAMETER_COUNT, create_browsing
from tile_tf.data.template import Template
from tile_tf.ops.placed_items import PlacedItems

TEMPLATE = Template(((0, 0), (0, 1), (0, 2), (1, 1), (3, 0), (3, 2), (4, 0)))
ROW_COUNT = 4
CLICK_VECTORS = np.array(list(itertools.product([0, 1], repeat=len(TEMPLATE))), np.float32)
MASKS = {"full": [1, 1, 1, 1, 1, 1, 1], "empty_rows": [1, 0, 1, 0, 1, 1, 0]}


def create_page(behaviour, mask, rollouts):
    """Returns `rollouts` copies of one page with random parameters. None means independence."""
    rng = np.random.default_rng(0)
    attractiveness = np.log(rng.uniform(0.05, 0.8, len(TEMPLATE)))
    log_weights = attractiveness + rng.normal(-0.3, 0.4, len(TEMPLATE))
    browsing = behaviour and create_browsing(
        (behaviour,),
        False,
        TEMPLATE,
        0.1,
        tf.constant(rng.normal(0, 1, (1, PARAMETER_COUNT)), tf.float32),
        tf.constant(rng.normal(0, 0.5, (1, 1, ROW_COUNT)), tf.float32),
    )
    terms = np.float32(log_weights), np.float32(attractiveness), np.array(mask, bool)
    return PlacedItems(*(tf.tile(term[None, None], [1, rollouts, 1]) for term in terms), browsing)


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
@pytest.mark.parametrize("behaviour", [None, *BEHAVIOURS])
def test_likelihood_marginals_and_samples_agree(behaviour, mask):
    vectors = CLICK_VECTORS[(mask >= CLICK_VECTORS).all(1)]
    page = create_page(behaviour, mask, len(vectors))
    probabilities = np.exp(page.compute_log_likelihood(vectors[None]))[0]
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)
    expected = page.compute_click_probabilities()[0, 0]
    np.testing.assert_allclose(probabilities @ vectors, expected, atol=1e-5)

    sample_count = 40_000
    samples = create_page(behaviour, mask, sample_count).sample_clicks(tf.constant([1, 2]))[0]
    np.testing.assert_allclose(np.mean(samples, 0), expected, atol=0.01)
    bits = 2 ** np.arange(len(TEMPLATE))
    counts = np.bincount((samples.numpy() @ bits).astype(int), minlength=len(CLICK_VECTORS))
    frequencies = counts[(vectors @ bits).astype(int)] / sample_count
    np.testing.assert_allclose(frequencies, probabilities, atol=0.01)


@pytest.mark.parametrize("behaviour", ["scroll", "cascade", "carousel", "mixed"])
def test_likelihood_with_observed_depth_matches_reach(behaviour):
    page = create_page(behaviour, MASKS["full"], len(CLICK_VECTORS))
    depth_probabilities = [
        np.exp(page.compute_log_likelihood(CLICK_VECTORS[None], last_rows[None, None])).sum()
        for last_rows in np.eye(ROW_COUNT, dtype=bool)
    ]
    reach = page.compute_click_probabilities() / page.compute_click_probabilities(
        given_reached=True
    )
    expected = np.cumsum(depth_probabilities[::-1])[::-1][TEMPLATE.row_indices]
    assert expected[0] == pytest.approx(1, abs=1e-5) and expected[-1] < 0.95
    np.testing.assert_allclose(reach[0, 0], expected, atol=1e-5)


def test_choice_limit_is_multinomial_logit():
    page = create_page("choice", MASKS["full"], 1)
    browsing = page.browsing._replace(kind_logits=tf.constant([-30.0, 0, -30]), page_outside=0.5)
    weights = np.array([[[0.1, 0.2, 0.3, 0.4, 0.1, 0.2, 0.2]]], np.float32)
    multipliers, _ = browsing.compute_multipliers(tf.constant(weights), tf.constant(weights))
    np.testing.assert_allclose(multipliers, np.full(weights.shape, 1 / 2), rtol=1e-4)


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
def test_gradient_is_finite_for_impossible_clicks_and_extreme_weights(behaviour):
    page = create_page(behaviour, MASKS["empty_rows"], 2)
    log_weights = tf.constant([[[-90.0] * 7, [20.0] * 7]])
    clicks = tf.constant([[[1.0, 0, 1, 0, 1, 0, 0]]])
    with tf.GradientTape() as tape:
        tape.watch(log_weights)
        page = page._replace(log_weights=log_weights, log_attractiveness=tf.minimum(log_weights, 0))
        likelihood = page.compute_log_likelihood(clicks)
    assert (likelihood.numpy() > -1_000).all()
    assert np.isfinite(tape.gradient(likelihood, log_weights)).all()
