"""`train` finds the behaviour of simulated users, and plans for it."""

import dataclasses

import numpy as np
import pytest

import tile_tf
from tile_tf.evaluation.baseline_check import BaselineCheck
from tile_tf.simulation.behaviours import Scrolling, SingleChoice

pytestmark = pytest.mark.slow

SETTINGS = tile_tf.Settings(
    tile_tf.ResponseSettings(steps=500, batch_tiles=1500),
    policy=tile_tf.PolicySettings(steps_per_epoch=5, max_epochs=1),
)
SHOP = tile_tf.Shop(3, 2, records=120, same_genre=0, attractiveness_bias=0.0)


def compute_revenue_lift(shop, model):
    visits = shop.visits(300, 12)
    layouts = shop.read_layouts(visits, model.layout(visits.table))
    prices = visits.table.price.to_numpy().reshape(visits.attractiveness.shape)
    row_by_row = shop.fill_row_by_row(visits.attractiveness * prices)
    revenue, baseline = (shop.compute_expected_revenue(visits, x) for x in (layouts, row_by_row))
    return revenue / baseline - 1


def test_train_finds_one_choice_in_a_truncated_feed(tmp_path, monkeypatch):
    shop = dataclasses.replace(SHOP, behaviour=Scrolling(SingleChoice(), content_effect=0))
    options = {"out": tmp_path, "roles": tile_tf.Roles(value="price"), "settings": SETTINGS}
    model = tile_tf.train(shop.logs(6_000, unviewed="drop"), shop.template, **options)
    behaviour = model.metrics["behaviour"]
    assert behaviour["name"] in ("choice", "mixed")
    np.testing.assert_allclose(
        behaviour["scroll_curve"]["model"], np.exp(-0.25 * np.arange(3)), atol=0.03
    )
    assert model.metrics["lift"]["doubt"].startswith("users scroll, leave or choose")
    assert compute_revenue_lift(shop, model) > 0.02

    # A week that is too small for a search keeps the behaviour.
    monkeypatch.setattr(BaselineCheck, "is_clearly_behind", True)
    week = shop.logs(200, unviewed="drop", seed=5)
    with pytest.raises(tile_tf.NotPublished, match="clearly behind") as refusal:
        tile_tf.train(week, shop.template, warm_start=True, **options)
    assert tile_tf.LayoutModel(refusal.value.path).metrics["behaviour"]["name"] == behaviour["name"]
    assert tile_tf.LayoutModel(tmp_path).path == model.path
