from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from tile_tf.click_models.behaviours import PARAMETER_COUNT, create_browsing
from tile_tf.data.pages import Logs
from tile_tf.data.template import EMPTY, Template
from tile_tf.evaluation.behaviour_statistics import (
    compute_behaviour_statistics,
    compute_observed_scroll_curve,
)
from tile_tf.ops.placed_items import PlacedItems

TEMPLATE = Template.grid(4, 2)


def create_logs(filled, template=TEMPLATE, **kwargs):
    layouts = np.where(filled, np.arange(len(template)), EMPTY)
    return Logs(template, None, layouts, np.zeros(filled.shape), np.zeros(len(filled)), **kwargs)


def create_placed(behaviour, attractiveness, template=TEMPLATE):
    offsets = tf.zeros([1, PARAMETER_COUNT])
    row_offsets = tf.zeros([1, 1, template.shape[0]])
    browsing = create_browsing((behaviour,), False, template, 0.1, offsets, row_offsets)
    log_probs = tf.math.log(tf.constant(attractiveness[:, None], tf.float32))
    return PlacedItems(log_probs, log_probs, tf.ones_like(log_probs, bool), browsing)


def test_scroll_curve_matches_sampled_depths_in_full_and_truncated_logs():
    # The attractiveness of a page's rows is correlated, so the pages that reach a row are biased.
    attractiveness = np.random.uniform(0.02, 0.5, (20_000, 1)) * np.ones(len(TEMPLATE))
    placed = create_placed("cascade", attractiveness)
    placed = placed._replace(
        browsing=placed.browsing._replace(mean_coefficient=1.5, continuation_bias=tf.fill(4, 3.0))
    )
    probabilities = tf.exp(placed.log_weights)
    is_reached = placed.browsing.sample_clicks(probabilities, probabilities, tf.constant([1, 2]))[1]
    viewed = is_reached.numpy()[:, 0]
    expected = viewed.mean(0)[::2]
    assert 0.1 < expected[-1] < 0.3
    full = create_logs(np.ones_like(viewed), viewed=viewed)
    truncated = create_logs(viewed, viewed=viewed, is_truncated=True)
    for terms, logs in [(placed, full), (placed._replace(is_filled=is_reached), truncated)]:
        curve = compute_behaviour_statistics(terms, logs).scroll_curve
        np.testing.assert_allclose(curve, expected, atol=0.012)
        np.testing.assert_allclose(compute_observed_scroll_curve(logs), expected)


def test_compute_behaviour_statistics_gives_continuation_at_content_quantiles():
    attractiveness = np.repeat([[0.1], [0.4]], len(TEMPLATE), 1)
    placed = create_placed("cascade", attractiveness)
    browsing = placed.browsing._replace(best_coefficient=1.0, continuation_bias=tf.zeros(4))
    logs = create_logs(attractiveness > 0)
    statistics = compute_behaviour_statistics(placed._replace(browsing=browsing), logs)
    assert statistics.weak_row_continuation == pytest.approx(0.1 / 1.1, rel=1e-3)
    assert statistics.strong_row_continuation == pytest.approx(0.4 / 1.4, rel=1e-3)
    assert statistics.exit_probability == pytest.approx(1 / (1 + np.e))


@pytest.mark.parametrize(
    ("grid", "name"), [("1x3", "exit_probability"), ("3x1", "row_choice_probability")]
)
def test_compute_behaviour_statistics_omits_parameter_without_meaning(grid, name):
    template = Template.parse(grid)
    placed = create_placed("carousel", np.full((2, 3), 0.2), template)
    statistics = compute_behaviour_statistics(placed, create_logs(np.ones((2, 3), bool), template))
    assert getattr(statistics, name) == 0 < statistics.skip_probability


def test_compute_observed_scroll_curve_skips_rows_that_pages_lack():
    filled, viewed = (np.arange(8) < np.array(sizes)[:, None] for sizes in ([2, 6, 6], [2, 2, 5]))
    logs = create_logs(filled, viewed=viewed)
    np.testing.assert_allclose(compute_observed_scroll_curve(logs), [1, 0.5, 0.5, np.nan])
    assert compute_observed_scroll_curve(replace(logs, viewed=None)) is None
