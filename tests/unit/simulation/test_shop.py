from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tile_tf.data.template import EMPTY
from tile_tf.errors import InputError
from tile_tf.simulation.behaviours import (
    Carousels,
    Leaving,
    PositionBased,
    Scrolling,
    SingleChoice,
)
from tile_tf.simulation.shop import Shop

FEED = Shop(4, 2, records=60, behaviour=Scrolling())


def compute_logit(probabilities):
    return np.log(probabilities / (1 - probabilities))


def test_logs_default_behaviour_matches_recorded_clicks():
    clicks = Shop(2, 3, records=60).logs(50, shuffled=0.3).click
    assert np.flatnonzero(clicks).tolist() == [
        39,
        54,
        75,
        90,
        133,
        136,
        149,
        168,
        174,
        192,
        210,
        212,
        226,
        259,
        281,
        296,
    ]


def test_logs_unviewed_rows_are_kept_dropped_or_flagged():
    kept, dropped, flagged = (
        FEED.logs(100, shuffled=0.2, unviewed=unviewed) for unviewed in ("keep", "drop", "flag")
    )
    pd.testing.assert_frame_equal(flagged.drop(columns="viewed"), kept)
    pd.testing.assert_frame_equal(kept[flagged.viewed == 1].reset_index(drop=True), dropped)
    assert dropped.click.sum() == kept.click.sum() > 0
    pages = dropped.groupby("page_id")
    assert len(pages) == 100
    assert set(pages.size()) == {2, 4, 6, 8}
    assert (pages.cumcount() == 2 * dropped.row + dropped.col).all()


def test_logs_rejects_invalid_unviewed():
    with pytest.raises(InputError, match=r"`unviewed` must .* Received: 'hide'"):
        FEED.logs(1, unviewed="hide")


def test_logs_match_expected_clicks_and_revenue():
    shop, page_count = replace(FEED, behaviour=Scrolling(Leaving()), attractiveness_bias=0), 4000
    logs, visits = shop.logs(page_count), shop.generate_logged_visits(page_count)
    layouts = shop.compute_logged_layouts(visits)
    expected_rates = shop.compute_click_probabilities(visits, layouts).mean(0)
    np.testing.assert_allclose(logs.groupby(["row", "col"]).click.mean(), expected_rates, atol=0.02)
    revenue = (logs.click * logs.price).sum() / page_count
    assert revenue == pytest.approx(shop.compute_expected_revenue(visits, layouts), rel=0.04)


@pytest.mark.parametrize(
    "behaviour", [PositionBased(), Scrolling(), Leaving(), Carousels(), SingleChoice()]
)
def test_compute_click_probabilities_applies_neighbour_effects_and_skips_empty_tiles(behaviour):
    shop = replace(FEED, behaviour=behaviour, same_genre=0)
    visits = shop.visits(50, 7)
    layouts = shop.compute_logged_layouts(visits)
    competing, independent, complementary = (
        replace(shop, same_genre=effect).compute_click_probabilities(visits, layouts)
        for effect in (-1, 0, 1)
    )
    assert competing.sum() < independent.sum() < complementary.sum()
    assert ((complementary == 0) == (layouts == EMPTY)).all()


def test_compute_click_probabilities_saturating_effects_shift_logit():
    shop = Shop(1, 2, records=60, same_genre=3, uniform_examination=True, saturating_effects=True)
    visits = shop.visits(50, 2)
    probabilities = shop.compute_click_probabilities(visits, np.tile([0, 1], (50, 1)))
    shift = compute_logit(probabilities / shop.examination[0]) - compute_logit(
        visits.attractiveness
    )
    genres = visits.table.genre.to_numpy().reshape(50, 2)
    is_same_genre = genres == genres[:, ::-1]
    assert is_same_genre.any()
    np.testing.assert_allclose(shift, 3 * is_same_genre, atol=1e-9)


def test_visits_threshold_effect_adds_discrete_logit_terms():
    smooth, stepped = (replace(FEED, threshold_effect=effect).visits(50, 20) for effect in (0, 2))
    pd.testing.assert_frame_equal(smooth.table, stepped.table)
    shift = compute_logit(stepped.attractiveness) - compute_logit(smooth.attractiveness)
    assert np.unique(shift.round(6)).tolist() == [-3, -1, 1, 3]
