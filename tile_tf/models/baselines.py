"""Layouts from a click model's `PlacementScores`, without a trained policy.

Each function takes the scores and an `item_mask` `[pages, items]`, and returns layouts
`[pages, tiles]`.
"""

import numpy as np
import tensorflow as tf

from tile_tf.data.template import EMPTY
from tile_tf.ops.linearization import compute_marginal_examination, linearize
from tile_tf.ops.placement_scores import PlacementScores, sort_onto_tiles


def fill_row_by_row(
    scores: PlacementScores, item_mask: tf.Tensor, open_tiles: np.ndarray | bool = True
) -> np.ndarray:
    """Places the items by descending expected value, in reading order."""
    shape = scores.examination.shape
    reading_order = np.broadcast_to(-np.arange(shape[1]), shape)
    return _sort_items(scores.log_expected_value, reading_order, item_mask, open_tiles)


def sort_by_examination(
    scores: PlacementScores, item_mask: tf.Tensor, open_tiles: np.ndarray | bool = True
) -> np.ndarray:
    """Matches items by descending expected value with tiles by descending marginal examination.

    This is optimal for a position-based model without interactions and item-tile affinity.
    """
    examination = compute_marginal_examination(scores, item_mask)
    return _sort_items(scores.log_expected_value, examination, item_mask, open_tiles)


def select_greedily(scores: PlacementScores, item_mask: tf.Tensor) -> np.ndarray:
    """Repeatedly places the item on the tile that adds the most expected reward.

    The gain is the item's own reward given the placed items, plus its effect on their rewards. For
    a position-based model it is exact while no effect saturates. For other behaviours it is that
    of the scores' `Linearization`.
    """
    scores = linearize(scores, item_mask)
    click_values = scores.get_linearization().click_values
    click_values = tf.ones_like(scores.base_log_prob) if click_values is None else click_values
    scores, click_values, item_mask = tf.nest.map_structure(
        lambda part: part if part is None else np.asarray(part), (scores, click_values, item_mask)
    )
    return np.stack(
        [_fill_page(scores, page, click_values[page], mask) for page, mask in enumerate(item_mask)]
    )


def _sort_items(
    item_scores: tf.Tensor,
    tile_scores: tf.Tensor,
    item_mask: tf.Tensor,
    open_tiles: np.ndarray | bool,
) -> np.ndarray:
    tile_scores = tf.where(open_tiles, tf.cast(tile_scores, tf.float32), -np.inf)
    ranks, layouts = sort_onto_tiles(item_scores, tile_scores, item_mask)
    has_item = ranks < np.sum(item_mask, 1, keepdims=True)
    return np.where(has_item & open_tiles, layouts, EMPTY)


def _fill_page(
    scores: PlacementScores, page: int, click_values: np.ndarray, item_mask: np.ndarray
) -> np.ndarray:
    groups, target, source = (part[page] for part in scores.factors)
    kernel = np.concatenate(scores.kernels, -1)
    log_weights = scores.base_log_prob[page].copy()  # [tiles, items], given the placed items.
    slopes = 1 - np.exp(scores.attractiveness[page]) * (scores.saturation or 0)
    action_mask = np.tile(item_mask, (len(log_weights), 1))
    layout = np.full(len(log_weights), EMPTY)
    # [placed tiles, tiles, items]: the relative change of a placed item's reward under each action.
    changes = np.zeros((len(layout), *log_weights.shape), np.float32)
    while action_mask.any():
        rewards = np.exp(log_weights) * click_values
        placed_rewards = rewards[np.arange(len(layout)), layout] * (layout != EMPTY)
        gains = np.where(action_mask, rewards + np.tensordot(placed_rewards, changes, 1), -np.inf)
        tile, item = np.unravel_index(gains.argmax(), gains.shape)
        layout[tile], action_mask[tile], action_mask[:, item] = item, False, False
        matches = (groups == groups[item]) & (groups != EMPTY)
        log_weights += slopes * (kernel[:, tile] @ np.hstack([matches, target * source[item]]).T)
        effects = kernel[tile] @ np.hstack([matches, target[item] * source]).T
        changes[tile] = np.expm1(slopes[item] * effects)
    return layout
