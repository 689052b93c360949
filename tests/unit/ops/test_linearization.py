import itertools

import numpy as np
import pytest
import tensorflow as tf

from tile_tf.click_models.behaviours import create_browsing
from tile_tf.data.template import Template
from tile_tf.layers import EncoderOutput, NeighbourCell, decode
from tile_tf.models.baselines import sort_by_examination
from tile_tf.ops.linearization import linearize
from tile_tf.ops.placement_scores import (
    InteractionFactors,
    InteractionKernels,
    PlacementScores,
)

PAGE_COUNT, ITEM_COUNT, TEMPLATE = 12, 7, Template.grid(3, 2)
# The behaviour, the offsets of its parameters, and whether clicks have values.
CASES = {
    "one_choice_with_prices": ("choice", [0, 0, 0, 0, 0, 0, 0, 9, -2, -9], True),
    "leaving_with_prices": ("cascade", [1, 0, 0, 4, 0, 0, 0, 0, 0, -9], True),
    "weak_rows_end_visits": ("scroll", [-1, 3, 0, 0, 0, 0, 0, 0, 0, -9], False),
    "carousels_with_prices": ("carousel", [1, 0, 0, -9, 0, 9, -1.5, 0, 0, -9], True),
}


def create_scores(behaviour, offsets, has_values):
    rng = np.random.default_rng(0)
    attractiveness = np.float32(rng.normal(-1.6, 0.8, (PAGE_COUNT, ITEM_COUNT))).clip(max=-0.3)
    examination = np.log(np.tile(np.float32([0.9, 0.6]), (PAGE_COUNT, 3)))
    values = np.float32(rng.normal(3, 0.8, attractiveness.shape)) if has_values else None
    no_factors, no_kernels = np.zeros((PAGE_COUNT, ITEM_COUNT, 0), np.float32), tf.zeros([6, 6, 0])
    offsets = tf.constant([offsets], tf.float32)
    return PlacementScores(
        tf.constant(attractiveness),
        tf.constant(examination),
        tf.constant(attractiveness[:, None] + examination[..., None]),
        InteractionFactors(np.int32(no_factors), no_factors, no_factors),
        InteractionKernels(no_kernels, no_kernels),
        values,
        browsing=create_browsing((behaviour,), False, TEMPLATE, 0.1, offsets, tf.zeros([1, 1, 3])),
    )


def decode_untrained(scores, item_mask):
    items, tiles = tf.zeros([PAGE_COUNT, ITEM_COUNT, 1]), tf.zeros([1, len(TEMPLATE), 1])
    no_groups, scores = scores.factors.groups, linearize(scores, item_mask)
    output = EncoderOutput(items, items, tiles, tiles, items[:, 0], item_mask, no_groups, scores)
    return decode(NeighbourCell(TEMPLATE, 1, 1, 1, 0), output, scored=False).layouts


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_untrained_cell_closes_a_third_of_the_gap_from_sorting_to_brute_force(case):
    scores, item_mask = create_scores(*case), tf.ones([PAGE_COUNT, ITEM_COUNT], tf.bool)

    def compute_best_reward(layouts):
        return scores.compute_rewards(np.int32(layouts)).numpy().sum(-1).max(1).mean()

    all_layouts = list(itertools.permutations(range(ITEM_COUNT), len(TEMPLATE)))
    optimum = compute_best_reward(np.tile(all_layouts, (PAGE_COUNT, 1, 1)))
    gap = optimum - compute_best_reward(sort_by_examination(scores, item_mask)[:, None])
    assert gap > 0.02 * optimum
    assert optimum - compute_best_reward(decode_untrained(scores, item_mask)) < 2 / 3 * gap


def test_linearize_is_finite_for_pages_with_one_or_no_item():
    item_mask = np.arange(ITEM_COUNT) < np.arange(PAGE_COUNT)[:, None] % 2
    scores = linearize(create_scores(*CASES["leaving_with_prices"]), tf.constant(item_mask))
    assert all(np.isfinite(part).all() for part in scores.linearization)
