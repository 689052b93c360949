import numpy as np
import tensorflow as tf

from tile_tf.ops.placement_scores import (
    InteractionFactors,
    InteractionKernels,
    PlacementScores,
    saturate,
)


def test_click_probabilities_match_manual_computation():
    scores = PlacementScores(
        attractiveness=tf.zeros([1, 3]),
        examination=None,
        base_log_prob=tf.math.log([[[0.1, 0.2, 0.3], [0.01, 0.02, 0.03]]]),
        factors=InteractionFactors(
            groups=tf.constant([[[7], [7], [-1]]]),
            target=tf.constant([[[1.0], [0.0], [2.0]]]),
            source=tf.constant([[[0.1], [0.0], [-0.3]]]),
        ),
        kernels=InteractionKernels(
            groups=tf.constant([[[0.0], [-0.5]], [[-1.0], [0.0]]]),
            channels=tf.constant([[[0.0], [1.0]], [[2.0], [0.0]]]),
        ),
    )
    expected = [
        [0.1 * np.exp(-0.5), 0.02 * np.exp(-1)],
        [0.1 * np.exp(-0.3), 0.03 * np.exp(2 * 2 * 0.1)],
        [0, 0.01],
    ]
    clicks = scores.compute_click_probabilities(tf.constant([[[0, 1], [0, 2], [-1, 0]]]))
    np.testing.assert_allclose(clicks[0], expected, rtol=1e-5)


def test_saturate_interpolates_between_a_factor_and_a_logit():
    effects, attractiveness = np.float32([-2, 0.5, 3]), np.float32([0.3, 0.6, 0.9])
    inside = 1 / (1 + (1 / attractiveness - 1) * np.exp(-effects))
    for saturation, expected in [(0.0, attractiveness * np.exp(effects)), (1.0, inside)]:
        change = saturate(effects, np.log(attractiveness), tf.constant(saturation))
        np.testing.assert_allclose(attractiveness * np.exp(change), expected, rtol=1e-5)
