"""A click model's unary and pairwise terms for a batch, from which any layout's clicks follow."""

from typing import NamedTuple

import tensorflow as tf

from tile_tf.data.template import EMPTY
from tile_tf.ops.browsing import Browsing
from tile_tf.ops.groups import match_groups
from tile_tf.ops.masking import compute_ranks, mask_logits
from tile_tf.ops.placed_items import PlacedItems


class InteractionFactors(NamedTuple):
    """The per-item factors of pairwise effects.

    Attributes:
        groups: int32 `[..., items, group features]`. Two items interact where these are equal.
        target: `[..., items, channels]`, an item's sensitivity to its neighbours.
        source: `[..., items, channels]`, an item's effect on its neighbours.
    """

    groups: tf.Tensor
    target: tf.Tensor
    source: tf.Tensor

    def gather_placed(self, layouts: tf.Tensor) -> "InteractionFactors":
        """Returns the factors of the item on each tile of `layouts` `[pages, ..., tiles]`."""
        factors = (tf.gather(part, tf.maximum(layouts, 0), batch_dims=1) for part in self)
        return InteractionFactors(*factors).apply_mask(layouts != EMPTY)

    def apply_mask(self, item_mask: tf.Tensor) -> "InteractionFactors":
        """Returns factors in which masked items have no effect and receive none."""
        mask = item_mask[..., None]
        return InteractionFactors(
            tf.where(mask, self.groups, EMPTY),
            tf.where(mask, self.target, 0.0),
            tf.where(mask, self.source, 0.0),
        )


class InteractionKernels(NamedTuple):
    """The weight of a pairwise effect on a tile from another tile.

    Attributes:
        groups: `[tiles, other tiles, group features]`.
        channels: `[tiles, other tiles, channels]`.
    """

    groups: tf.Tensor
    channels: tf.Tensor


class ReferencePage(NamedTuple):
    """A good layout without neighbour effects, and the derivatives of its reward.

    Attributes:
        attractiveness: `[pages, tiles]`, of the item on each tile, or 0.
        values: `[pages, tiles]`, the value of a click on it.
        row_coefficients: `[pages, tiles, 5]`, the derivatives with respect to five terms of the
            tile's row: a scanner's expected value, the sum of click weight * value, and the
            `survival`, `continuation` and `weight` of its `RowTerms`.
    """

    attractiveness: tf.Tensor
    values: tf.Tensor
    row_coefficients: tf.Tensor


class Linearization(NamedTuple):
    """A position-based approximation of the page's reward, from `linearize`.

    Attributes:
        tile_weights: `[pages, tiles]`, the log reward per unit of attractiveness.
        item_priorities: `[pages, items]`, the order in which items deserve the best tiles.
        click_values: `[pages, tiles, items]`, the change of the page's reward per unit of click
            weight, which may be negative. None if it is 1.
    """

    tile_weights: tf.Tensor
    item_priorities: tf.Tensor
    click_values: tf.Tensor | None


class PlacementScores(NamedTuple):
    """The terms of a click model with pairwise interactions, as logarithms.

    With item `i` on tile `t`, and item `j(s)` on each other tile `s`:

        effect = sum_s kernels.groups[t, s] . (factors.groups[i] == factors.groups[j(s)])
               + sum_s kernels.channels[t, s] . (factors.target[i] * factors.source[j(s)])
        log click weight = base_log_prob[t, i] + saturate(effect, attractiveness[i], saturation)

    Without `browsing`, clicks are independent, and the click weight is the click probability.

    Attributes:
        attractiveness: `[pages, items]`, the log click probability of an examined item.
        examination: `[pages, tiles]`, the log examination probability in a row that is reached.
        base_log_prob: `[pages, tiles, items]`: attractiveness + examination + item-tile affinity.
        click_value: `[pages, items]`, the log value of a click, or None if every click counts as 1.
        saturation: The fraction of the effect that acts on the logit of attractiveness, or None
            for 0.
        browsing: How users move through the page, or None for a position-based model.
        linearization: Set by `linearize` if there is `browsing`, as is `reference`.
    """

    attractiveness: tf.Tensor
    examination: tf.Tensor
    base_log_prob: tf.Tensor
    factors: InteractionFactors
    kernels: InteractionKernels
    click_value: tf.Tensor | None = None
    saturation: tf.Tensor | None = None
    browsing: Browsing | None = None
    linearization: Linearization | None = None
    reference: ReferencePage | None = None

    @property
    def log_expected_value(self) -> tf.Tensor:
        """`[pages, items]`, the log of an item's expected reward if it is examined."""
        if self.click_value is None:
            return self.attractiveness
        return self.attractiveness + self.click_value

    def get_linearization(self) -> Linearization:
        """Returns `linearization`, or else the terms of the position-based model."""
        if self.linearization is not None:
            return self.linearization
        values = None
        if self.click_value is not None:
            values = tf.tile(tf.exp(self.click_value)[:, None], [1, self.examination.shape[1], 1])
        return Linearization(self.examination, self.log_expected_value, values)

    def place(self, layouts: tf.Tensor) -> "PlacedItems":
        """Returns the terms of `layouts` `[pages, rollouts, tiles]`."""
        items = tf.maximum(layouts, 0)
        by_tile = tf.linalg.matrix_transpose(items)
        base = tf.linalg.matrix_transpose(tf.gather(self.base_log_prob, by_tile, batch_dims=2))
        effects = compute_neighbour_effects(self.factors.gather_placed(layouts), self.kernels)
        attractiveness = tf.gather(self.attractiveness, items, batch_dims=1)
        log_weights = base + saturate(effects, attractiveness, self.saturation)
        return PlacedItems(log_weights, attractiveness, layouts != EMPTY, self.browsing)

    def place_in_order(self, item_mask: tf.Tensor) -> PlacedItems:
        """Returns `place` for item `t` on tile `t`, without its slow gather operations."""
        base = tf.reduce_sum(self.base_log_prob * tf.eye(self.base_log_prob.shape[1]), -1)
        effects = compute_neighbour_effects(self.factors.apply_mask(item_mask), self.kernels)
        log_weights = base + saturate(effects, self.attractiveness, self.saturation)
        return PlacedItems(
            log_weights[:, None], self.attractiveness[:, None], item_mask[:, None], self.browsing
        )

    def compute_click_probabilities(self, layouts: tf.Tensor) -> tf.Tensor:
        """Returns P(click) for `layouts`, both `[pages, rollouts, tiles]`. An empty tile has 0."""
        return self.place(layouts).compute_click_probabilities()

    def compute_rewards(self, layouts: tf.Tensor) -> tf.Tensor:
        """Returns P(click) * click value for `layouts`, both `[pages, rollouts, tiles]`."""
        clicks = self.compute_click_probabilities(layouts)
        if self.click_value is None:
            return clicks
        return clicks * tf.gather(tf.exp(self.click_value), tf.maximum(layouts, 0), batch_dims=1)


def sort_onto_tiles(
    item_priorities: tf.Tensor, tile_weights: tf.Tensor, item_mask: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the tiles' ranks, and the item of the same rank. Both are `[pages, tiles]`.

    With too few items, the last one is repeated on the remaining tiles.
    """
    priorities, ranks = mask_logits(item_priorities, item_mask), compute_ranks(tile_weights)
    top_count = tf.minimum(tile_weights.shape[1], tf.shape(priorities)[1])
    last = tf.maximum(tf.reduce_sum(tf.cast(item_mask, tf.int32), 1, keepdims=True) - 1, 0)
    top_items = tf.math.top_k(priorities, top_count).indices
    return ranks, tf.gather(top_items, tf.minimum(ranks, last), batch_dims=1)


def saturate(
    effects: tf.Tensor, log_attractiveness: tf.Tensor, saturation: tf.Tensor | None
) -> tf.Tensor:
    """Returns the change in log click weight. A `saturation` of 1 adds `effects` to the logit."""
    if saturation is None:
        return effects
    change = tf.math.expm1(tf.clip_by_value(saturation * effects, -10.0, 10.0))
    return effects - tf.math.log1p(tf.exp(log_attractiveness) * change)


def compute_effects_by_cause(
    placed: InteractionFactors, kernels: InteractionKernels
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the log effect of the other tiles on each tile, from the placed items' factors.

    Returns:
        The group effects `[..., tiles, group features]` and the channel effects
        `[..., tiles, channels]`.
    """
    matches = match_groups(placed.groups, placed.groups) * tf.transpose(kernels.groups, [2, 0, 1])
    incoming = tf.einsum("...sc,tsc->...tc", placed.source, kernels.channels)
    return tf.linalg.matrix_transpose(tf.reduce_sum(matches, -1)), placed.target * incoming


def compute_neighbour_effects(placed: InteractionFactors, kernels: InteractionKernels) -> tf.Tensor:
    """Returns `[..., tiles]`, what the other tiles add to each tile's log click probability."""
    return tf.reduce_sum(tf.concat(compute_effects_by_cause(placed, kernels), -1), -1)
