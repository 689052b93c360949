"""A linear approximation of a page's reward under `Browsing`, with which a decoder can plan.

With attractiveness `a`, click value `v` and examination `e`, the reward is `sum_t m[t] e[t] a[t]
v[t]`, where each multiplier `m[t]` depends on the whole page. Near a reference layout, item `i` on
tile `t` therefore contributes

    a[i] * (direct[t] * v[i] + indirect[t])

where `direct = m * e`, and `indirect` is the derivative of the reward with respect to `a[t]`
through the multipliers. It is negative where a click takes clicks from other tiles, and positive
where an attractive item keeps users scrolling. The reference layout is found by alternating
between these coefficients and the assignment that sorts by them. Neighbour effects are omitted.
"""

from typing import NamedTuple

import tensorflow as tf

from tile_tf.ops.browsing import Browsing, RowTerms
from tile_tf.ops.masking import compute_masked_mean, select_top_k
from tile_tf.ops.placement_scores import (
    Linearization,
    PlacementScores,
    ReferencePage,
    sort_onto_tiles,
)

_ITERATION_COUNT = 12
_STEP_SIZE = 0.3
# The indirect effect can cancel the direct one. This fraction of it keeps tile weights positive.
_MIN_DIRECT_FRACTION = 0.01


class _Coefficients(NamedTuple):
    """`direct` and `indirect` `[pages, tiles]`, and the `mean_value` `[pages, 1]` of a click."""

    direct: tf.Tensor
    indirect: tf.Tensor
    mean_value: tf.Tensor

    def compute_tile_weights(self) -> tf.Tensor:
        direct = self.direct * self.mean_value + 1e-30
        return tf.math.log(tf.maximum(direct + self.indirect, _MIN_DIRECT_FRACTION * direct))

    def compute_item_priorities(self, attractiveness: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        direct, indirect = (tf.reduce_sum(part, 1, keepdims=True) for part in self[:2])
        return attractiveness * (values + tf.math.divide_no_nan(indirect, direct))


class _Iterate(NamedTuple):
    reward: tf.Tensor  # [pages, 1]
    coefficients: _Coefficients
    page: ReferencePage


def linearize(scores: PlacementScores, item_mask: tf.Tensor) -> PlacementScores:
    """Returns `scores` with their `linearization`. Position-based scores are linear already."""
    if (browsing := scores.browsing) is None:
        return scores
    attractiveness, examination = tf.exp(scores.attractiveness), tf.exp(scores.examination)
    values = tf.exp(scores.log_expected_value - scores.attractiveness)
    item_counts = tf.reduce_sum(tf.cast(item_mask, tf.int32), 1, keepdims=True)

    def iterate(index: tf.Tensor, current: _Coefficients, best: _Iterate) -> tuple:
        priorities = current.compute_item_priorities(attractiveness, values)
        ranks, layouts = sort_onto_tiles(priorities, current.compute_tile_weights(), item_mask)
        placed, placed_values = (
            tf.where(ranks < item_counts, tf.gather(part, layouts, batch_dims=1), 0.0)
            for part in (attractiveness, values)
        )
        result = _differentiate_reward(browsing, examination, placed, placed_values)
        is_best = result.reward > best.reward
        best = tf.nest.map_structure(
            lambda new, old: tf.where(
                is_best if len(old.shape) == 2 else is_best[..., None], new, old
            ),
            result._replace(coefficients=current),
            best,
        )
        current = tf.nest.map_structure(
            lambda old, new: old + _STEP_SIZE * (new - old), current, result.coefficients
        )
        return index + 1, current, best

    mean_value, zeros = compute_masked_mean(values[..., None], item_mask)[..., 0], 0 * examination
    initial = _Coefficients(examination, zeros, mean_value)
    empty_page = ReferencePage(zeros, zeros, tf.stack([zeros] * 5, -1))
    _, _, result = tf.while_loop(
        lambda index, *_: index < _ITERATION_COUNT,
        iterate,
        (0, initial, _Iterate(0 * mean_value, initial, empty_page)),
        maximum_iterations=_ITERATION_COUNT,
    )
    _, best, reference = tf.nest.map_structure(tf.stop_gradient, result)
    direct, indirect = (tf.math.divide_no_nan(part, examination)[..., None] for part in best[:2])
    return scores._replace(
        linearization=Linearization(
            best.compute_tile_weights(),
            best.compute_item_priorities(attractiveness, values),
            click_values=direct * values[:, None] + indirect,
        ),
        reference=reference,
    )


def compute_marginal_examination(scores: PlacementScores, item_mask: tf.Tensor) -> tf.Tensor:
    """Returns `[pages, tiles]`, the log examination including the probability of reaching a tile.

    It is that of a page on which every tile has the mean attractiveness of the best candidates.
    """
    if scores.browsing is None:
        return scores.examination
    is_top = select_top_k(scores.attractiveness, item_mask, scores.examination.shape[1])
    mean = compute_masked_mean(tf.exp(scores.attractiveness)[..., None], is_top)
    weights = tf.minimum(mean * tf.exp(scores.examination)[:, None], 1.0)
    multipliers, _ = scores.browsing.compute_multipliers(weights, mean * tf.ones_like(weights))
    return scores.examination + tf.math.log(multipliers[:, 0] + 1e-30)


def _differentiate_reward(
    browsing: Browsing, examination: tf.Tensor, attractiveness: tf.Tensor, values: tf.Tensor
) -> _Iterate:
    """Returns the reward of the placed items, which are `[pages, tiles]`, and its derivatives."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(attractiveness)
        weights = tf.minimum(examination * attractiveness, 1.0)
        summary = browsing.summarize_rows(weights[:, None], attractiveness[:, None])
        # With copies, the derivative with respect to one term holds the other ones constant.
        terms = RowTerms._make(map(tf.identity, browsing.compute_row_terms(summary)))
        scanners, choosers, _ = browsing.combine_rows(terms)
        multipliers = browsing.spread_rows(scanners * terms.multiplier + choosers)[:, 0]
        clicks = multipliers * tf.stop_gradient(weights)
        reward = tf.reduce_sum(clicks * values, 1, keepdims=True)
    indirect, *derivatives = tape.gradient(reward, [attractiveness, *terms[1:]])
    indirect = tf.ensure_shape(indirect, examination.shape)
    mean_value = tf.math.divide_no_nan(reward, tf.reduce_sum(clicks, 1, keepdims=True))
    by_tile = browsing.spread_rows(tf.concat([scanners, choosers, *derivatives], 1))
    return _Iterate(
        reward,
        _Coefficients(multipliers * examination, indirect, mean_value),
        ReferencePage(attractiveness, values, tf.linalg.matrix_transpose(by_tile)),
    )
