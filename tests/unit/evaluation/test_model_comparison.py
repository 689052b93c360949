import dataclasses

import pytest

import tile_tf
from tile_tf.evaluation.model_comparison import compare_models
from tile_tf.evaluation.policy_evaluation import evaluate_policy


@pytest.fixture(scope="module")
def network(logs):
    response = tile_tf.ResponseModel(logs.schema, logs.template, tile_tf.Exposure.of(logs))
    return tile_tf.TileNetwork(logs.schema, logs.template, response=response.copy(([], [])))


def test_compare_models_ignores_metrics_that_the_behaviour_invalidates(logs, network):
    result = evaluate_policy(network, logs)
    wrong = result.outputs._replace(click_probabilities=1 - result.outputs.click_probabilities)
    result = dataclasses.replace(result, outputs=wrong)
    comparison = compare_models(result, network, logs, tile_tf.Rules(), True)
    assert comparison.lift_change is not None and comparison.is_clearly_worse

    truncated = dataclasses.replace(logs, viewed=logs.filled, is_truncated=True)
    result = dataclasses.replace(result, logs=truncated)
    comparison = compare_models(result, network, truncated, tile_tf.Rules(), False)
    assert comparison.lift_change is None and not comparison.is_clearly_worse
