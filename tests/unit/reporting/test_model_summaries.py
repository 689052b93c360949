import json

import numpy as np
import pytest

from tile_tf.click_models.exposure import Exposure
from tile_tf.data.schema import Feature
from tile_tf.evaluation.behaviour_statistics import BehaviourStatistics
from tile_tf.evaluation.learned_effects import Condition, LearnedEffect
from tile_tf.evaluation.model_description import ModelDescription
from tile_tf.reporting.behaviour_summary import summarize_alternatives, summarize_behaviour
from tile_tf.reporting.learned_summary import summarize_learned

COMPARISON = summarize_alternatives([("position", -2.1, 0.01), ("scroll", -2.0, 0.0)], 1500)


def create_description(curve=(1, 1, 1), exposure=None, effects=(), **probabilities):
    statistics = BehaviourStatistics(np.array(curve, float), **probabilities)
    exposure = Exposure(100, 50, (100,), **exposure or {})
    return ModelDescription("scroll", exposure, statistics, None, [], list(effects))


@pytest.mark.parametrize(
    ("arguments", "expected", "unexpected"),
    [
        ({"exit_probability": 0.02}, "a click does not end the visit", "scroll"),
        ({"curve": (1, 0.6, 0.3)}, "30% of visits reach the last of the 3 rows", "Attractive"),
        ({"curve": (1, 0.6, 0.3)}, "inferred from clicks", "the logged scroll"),
        ({"exposure": {"has_depth": True}}, "the logged scroll depth", "inferred"),
        (
            {"curve": (1, 0.5, 0.2), "weak_row_continuation": 0.2, "strong_row_continuation": 0.8},
            "keep users scrolling: without a click, 80% continue after a strong row, and 20%",
            "stop",
        ),
        ({"exit_probability": 0.4}, "end the visit after 40% of their clicks", "skip"),
        (
            {"skip_probability": 0.2, "row_choice_probability": 0.9},
            "skip 20% of the rows and pick at most one item in 90%",
            "end the visit",
        ),
        (
            {"scanner_fraction": 0.01, "chooser_fraction": 0.99, "exit_probability": 0.4},
            "click at most one, so items take clicks from each other",
            "40%",
        ),
        (
            {"scanner_fraction": 0.3, "chooser_fraction": 0.6, "idle_fraction": 0.1},
            "In 10% of visits, nothing is clicked",
            "take clicks",
        ),
    ],
)
def test_summarize_behaviour_mentions_only_material_effects(arguments, expected, unexpected):
    sentence = summarize_behaviour(create_description(**arguments), COMPARISON)["sentence"]
    assert expected in sentence and unexpected not in sentence
    assert sentence.endswith("2 behaviours on 1,500 validation pages.")


@pytest.mark.parametrize(
    ("comparison", "is_always_clicked", "reason"),
    [
        (None, False, "no record of a comparison"),
        (summarize_alternatives([], 0), False, "too few clicks"),
        (summarize_alternatives([], 0), True, "every training page has a click"),
    ],
)
def test_summarize_behaviour_explains_missing_comparison(comparison, is_always_clicked, reason):
    description = create_description(exposure={"is_always_clicked": is_always_clicked})
    summary = summarize_behaviour(description, comparison)
    assert reason in summary["sentence"]
    assert (summary["alternatives"], summary["validation_pages"]) == ([], 0)


def test_summarize_behaviour_writes_null_for_row_without_data():
    summary = summarize_behaviour(create_description((1, 0.5, np.nan)), COMPARISON)
    assert json.dumps(summary["scroll_curve"]) == '{"model": [1.0, 0.5, null], "observed": null}'
    assert "50% of visits reach row 2 of 3" in summary["sentence"]


def test_summarize_learned_describes_each_kind_of_effect():
    brand, price = Feature("brand", "category", "item"), Feature("price", "number", "item")
    log_effects = {"adjacent": np.log(0.6), "same_row": np.log(1.1)}
    effects = [
        LearnedEffect(None, brand, log_effects),
        LearnedEffect(None, Condition(price), log_effects),
        LearnedEffect(Condition(brand, "acme"), Condition(brand, ""), log_effects),
    ]
    shared, spillover, pair = summarize_learned(create_description(effects=effects))[
        "neighbour_effects"
    ]
    assert [e["kind"] for e in (shared, spillover, pair)] == ["shared", "spillover", "pair"]
    assert shared["sentence"] == (
        "A neighbour with the same brand changes the clicks of an item by -40% if adjacent, "
        "+10% if further away in the same row."
    )
    assert "with a higher price" in spillover["sentence"]
    assert 'no brand changes the clicks of an item with brand "acme"' in pair["sentence"]
