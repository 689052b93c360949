"""The base class of the networks that lay out pages."""

from functools import partial, reduce
from typing import Any

import keras
import tensorflow as tf

from tile_tf.data.rules import Rules
from tile_tf.data.schema import Schema
from tile_tf.data.template import EMPTY, Template
from tile_tf.features.batch import Batch
from tile_tf.framework.base import Model
from tile_tf.layers.cell import PointerCell
from tile_tf.layers.constraints import create_rule_constraint
from tile_tf.layers.decoder import Decoded, decode
from tile_tf.layers.state import Constraint, EncoderOutput, Moves


class Policy(Model):
    """Encodes pages and runs a pointer cell on them. A subclass provides `encode` and `cell`.

    Calling it on a `Batch` gives greedy layouts, int32 `[pages, tiles]`.
    """

    cell: PointerCell

    def __init__(self, schema: Schema, template: Template, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.schema, self.template, self.rules = schema, template, Rules()

    @property
    def policy_weights(self) -> list[keras.Variable]:
        """The weights that a trainer updates."""
        return self.trainable_weights

    def encode(self, batch: Batch) -> EncoderOutput:
        """Runs the encoders. The candidates stay in the order of `batch`."""
        raise NotImplementedError

    def call(self, batch: Batch) -> tf.Tensor:
        return self.decode(batch, scored=False).layouts[:, 0]

    def decode(
        self,
        batch: Batch,
        *,
        rollouts: int = 1,
        seed: tf.Tensor | None = None,
        forced: Moves | None = None,
        step_mask: Constraint | None = None,
        open_tiles: tf.Tensor | None = None,
        rules: Rules | None = None,
        scored: bool = True,
    ) -> Decoded:
        """Lays out each page. Candidate order has no effect, and duplicates are ignored.

        Args:
            batch: The pages and their candidates.
            rollouts: The number of layouts for each page. They share the encoders' output.
            seed: int32 `[2]`, a stateless seed to sample with. If None, decoding is greedy.
            forced: Moves for the first steps. All the moves of an earlier decoding replay it, and
                fewer give a partly filled page to complete. Their tiles must be distinct, and their
                items distinct and not padding.
            step_mask: Restricts the items at each step. A tile that can take none stays empty.
            open_tiles: bool `[pages, tiles]`, the tiles that may be filled. By default, all.
            rules: Replace the policy's own `rules`. Forced moves override them.
            scored: Whether to compute `log_probs`, which takes time and memory.
        """
        order, original_keys = batch.sort_unique_items(), batch.item_keys
        batch, rules = batch.take_items(order), self.rules if rules is None else rules
        encoder_output = self.encode(batch)
        if forced is not None:
            forced = _align_forced(forced, original_keys, batch.item_keys, len(self.template))
        constraints: list[Constraint] = []
        if step_mask is not None:
            constraints.append(partial(_apply_in_original_order, step_mask, order))
        if rules:
            constraints.append(
                create_rule_constraint(rules, self.schema, self.template, batch, rollouts)
            )

        def apply_constraints(layouts: tf.Tensor, tile: tf.Tensor) -> tf.Tensor:
            return reduce(tf.logical_and, (constraint(layouts, tile) for constraint in constraints))

        layouts, (tiles, items), log_probs = decode(
            self.cell,
            encoder_output,
            rollouts=rollouts,
            seed=seed,
            forced=forced,
            constraint=apply_constraints if constraints else None,
            open_tiles=open_tiles,
            in_order=bool(rules),  # Under rules, the number of items that will fit is unknown.
            scored=scored,
        )
        return Decoded(
            _map_items(layouts, order), Moves(tiles, _map_items(items, order)), log_probs
        )


def _align_forced(forced: Moves, keys: tf.Tensor, sorted_keys: tf.Tensor, step_count: int) -> Moves:
    """Pads `forced` to `step_count` steps, and converts its items to sorted slots."""
    padding = [[0, 0], [0, 0], [0, step_count - forced.tiles.shape[-1]]]
    tiles, items = (tf.pad(part, padding, constant_values=EMPTY) for part in forced)
    # Forced steps go first, so that no other step can select their tile or their item.
    steps = tf.math.top_k(tf.cast(tiles != EMPTY, tf.int32), step_count).indices
    tiles, items = (tf.gather(part, steps, batch_dims=2) for part in (tiles, items))
    forced_keys = tf.gather(keys, tf.maximum(items, 0), batch_dims=1)
    is_match = forced_keys[..., None] == sorted_keys[:, None, None]
    slots = tf.argmax(is_match, -1, output_type=tf.int32)
    return Moves(tiles, tf.where(items == EMPTY, EMPTY, slots))


def _apply_in_original_order(
    constraint: Constraint, order: tf.Tensor, layouts: tf.Tensor, tile: tf.Tensor
) -> tf.Tensor:
    action_mask = constraint(_map_items(layouts, order), tile)
    return tf.gather(action_mask, tf.maximum(order, 0), axis=2, batch_dims=1)


def _map_items(items: tf.Tensor, mapping: tf.Tensor) -> tf.Tensor:
    return tf.where(items == EMPTY, EMPTY, tf.gather(mapping, tf.maximum(items, 0), batch_dims=1))
