import itertools

import numpy as np
import pytest
from helpers import TILES, assert_valid, create_requests, read_batch

from tile_tf.models.baselines import fill_row_by_row, select_greedily, sort_by_examination


@pytest.mark.parametrize("method", [fill_row_by_row, sort_by_examination, select_greedily])
def test_baselines_give_valid_layouts(random_response, method):
    sizes = [1, 4, 6, 15]
    batch = read_batch(create_requests(sizes), random_response.schema)
    assert_valid(method(random_response.compute_placement_scores(batch), batch.item_mask), sizes)


def test_select_greedily_matches_brute_force_at_each_step(random_response):
    batch = read_batch(create_requests([8]), random_response.schema)
    scores = random_response.compute_placement_scores(batch)
    # Greedy selection is exact if nothing is clipped or saturates.
    scores = scores._replace(base_log_prob=scores.base_log_prob - 3, saturation=None)
    layout = np.full(TILES, -1)
    for _ in range(TILES):
        moves = itertools.product(np.flatnonzero(layout == -1), set(range(8)) - set(layout))
        options = np.array([np.where(np.arange(TILES) == t, item, layout) for t, item in moves])
        layout = options[np.sum(scores.compute_click_probabilities(options[None])[0], 1).argmax()]
    assert select_greedily(scores, batch.item_mask)[0].tolist() == layout.tolist()
