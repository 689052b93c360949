import numpy as np
import pytest
from helpers import create_requests, read_batch

import tile_tf
from tile_tf.evaluation.baseline_check import BaselineCheck, check_against_baselines


@pytest.mark.parametrize(("preset", "is_behind"), [("default", False), ("paper", True)])
def test_check_against_baselines_rejects_an_untrained_lstm(
    logs, random_response, preset, is_behind
):
    settings, response = tile_tf.NetworkSettings.preset(preset), random_response.copy(([], []))
    network = tile_tf.TileNetwork(logs.schema, logs.template, settings, response)
    check = check_against_baselines(network, read_batch(create_requests([15] * 30), logs.schema))
    assert set(check.rewards) == {"row_by_row", "sorted", "greedy", "network"}
    assert check.is_clearly_behind == is_behind


@pytest.mark.parametrize(
    ("deficit", "noise", "expected"), [(0.1, 0.01, True), (0.01, 0.001, False), (0.1, 2, False)]
)
def test_is_clearly_behind_needs_a_material_and_significant_deficit(deficit, noise, expected):
    ones = np.ones(50)
    network = ones - deficit + noise * np.resize([1, -1], 50)
    check = BaselineCheck({"row_by_row": 0.9 * ones, "sorted": ones, "network": network})
    assert check.is_clearly_behind == expected
