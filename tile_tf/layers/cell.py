"""The pointer cell: one decoding step, shared by all policies and by both decoding loops."""

from typing import Any, NamedTuple

import tensorflow as tf

from tile_tf.data.template import EMPTY
from tile_tf.framework.base import Layer
from tile_tf.layers.rnn_state import pack_state, unpack_state
from tile_tf.layers.state import Constraint, EncoderOutput, Move, Moves, PageState, StepInput
from tile_tf.layers.step_aggregation import SingleStepAggregator, StepAggregator
from tile_tf.layers.tile_permutation import TileConstraints, TilePermutation
from tile_tf.ops.masking import compute_ranks
from tile_tf.ops.sampling import compute_log_prob, select_action, to_one_hot_mask

_DETERMINISTIC_LOGIT_MARGIN = 100.0  # A difference in logits that sampling never reverses.


class DecoderSetup(NamedTuple):
    """Everything that a decoding loop needs before its first step.

    Attributes:
        inputs: The inputs of all steps, along the last axis of each tensor.
        state: The empty page.
        constants: From `get_constants`.
        permutation: The tile order that a `PlanningCell` drew. None for other cells.
    """

    inputs: StepInput
    state: PageState
    constants: Any
    tile_constraints: TileConstraints
    permutation: TilePermutation | None = None


class PointerCell(Layer):
    """An RNN cell that selects a tile, then an item for it, and updates its memory.

    A subclass implements `get_constants`, `initial_memory`, `item_logits` and `remember`, and
    optionally `tile_logits`. This class does the masking, sampling and bookkeeping.

    `decode` runs a cell efficiently. `keras.layers.RNN` runs it too, and gives the same moves:

    ```python
    sequences, initial_state = cell.create_rnn_inputs(network.encode(batch))
    rnn = keras.layers.RNN(cell, return_sequences=True)
    tiles, items, log_probs = tf.unstack(rnn(sequences, initial_state=initial_state), axis=-1)
    ```
    """

    state_size = 1  # Keras requires it. The shapes of the states depend on the item count.
    output_size = 3

    def build(self, input_shape: Any) -> None:
        """Creates the cell's own weights. Sublayers may instead be built on their first call."""

    def get_constants(self, encoder_output: EncoderOutput) -> Any:
        """Returns any nest of tensors that all steps share, such as the pointer's keys."""
        raise NotImplementedError

    def initial_memory(self, constants: Any, pages: tf.Tensor, rollouts: int) -> Any:
        """Returns the memory of an empty page: a nest of tensors `[pages, rollouts, ...]`."""
        raise NotImplementedError

    def tile_logits(self, constants: Any, state: PageState) -> tf.Tensor:
        """Returns `[pages or 1, rollouts or 1, tiles]`. The default is the reading order."""
        indices = tf.range(tf.shape(state.layouts)[-1], dtype=tf.float32)
        return -_DETERMINISTIC_LOGIT_MARGIN * indices[None, None]

    def item_logits(self, constants: Any, state: PageState, tile: tf.Tensor) -> tf.Tensor:
        """Returns `[pages, rollouts, items]` for the `tile` `[pages, rollouts]`, maybe `EMPTY`."""
        raise NotImplementedError

    def remember(self, constants: Any, state: PageState, move: Move) -> Any:
        """Returns the memory after `move`, with the structure and shapes of `state.memory`."""
        raise NotImplementedError

    def prepare(
        self,
        encoder_output: EncoderOutput,
        *,
        rollouts: int = 1,
        seed: tf.Tensor | None = None,
        forced: Moves | None = None,
        open_tiles: tf.Tensor | None = None,
        in_order: bool = False,
    ) -> DecoderSetup:
        """Computes the constants and the initial state. `decode` describes the arguments."""
        if not self.built:
            self.build(None)
        item_mask, scores = encoder_output.item_mask, encoder_output.placement_scores
        page_count, tile_count = tf.shape(item_mask)[0], encoder_output.tile_inputs.shape[1]
        if open_tiles is None:
            open_tiles = tf.ones([page_count, tile_count], tf.bool)
        tile_constraints = TileConstraints(
            open_tiles=tf.ensure_shape(open_tiles, [None, tile_count]),
            item_counts=tf.reduce_sum(tf.cast(item_mask, tf.int32), 1),
            ranks=None
            if scores is None
            else compute_ranks(scores.get_linearization().tile_weights),
            in_order=in_order,
        )
        constants = self.get_constants(encoder_output)
        tile_mask, available_items = (
            tf.tile(mask[:, None], [1, rollouts, 1])
            for mask in (tile_constraints.open_tiles, item_mask)
        )
        memory = self.initial_memory(constants, page_count, rollouts)
        state = PageState(tf.where(tile_mask, EMPTY, EMPTY), tile_mask, available_items, memory)
        inputs = StepInput(*forced or ())
        if seed is not None:
            seeds = tf.random.split(seed, 2 * tile_count, alg="philox")
            inputs = inputs._replace(seed=tf.transpose(tf.reshape(seeds, [-1, 2, 2]), [1, 2, 0]))
        return DecoderSetup(inputs, state, constants, tile_constraints)

    def step(
        self,
        inputs: StepInput,
        state: PageState,
        constants: Any,
        *,
        tile_precedence: tf.Tensor | None = None,
        constraint: Constraint | None = None,
        scored: bool = True,
    ) -> tuple[Move, PageState]:
        """Selects one tile and one item for each rollout.

        Args:
            tile_precedence: From `TileConstraints.compute_precedence`.
            constraint: Restricts the items that may go on the selected tile.
            scored: Whether to compute `Move.log_prob`.

        Returns:
            The selected `Move` and the updated `PageState`.
        """
        tile, log_prob = self._select_tile(inputs, state, constants, tile_precedence, scored)
        is_selected = to_one_hot_mask(tile, state.open_tiles)
        state = state._replace(open_tiles=state.open_tiles & ~is_selected)

        action_mask = state.available_items & tf.expand_dims(tile != EMPTY, -1)
        if constraint is not None:
            action_mask &= constraint(state.layouts, tile)
        logits = self.item_logits(constants, state, tile)
        seed = None if inputs.seed is None else inputs.seed[1]
        item = select_action(logits, action_mask, inputs.item, seed)
        if scored:
            log_prob += compute_log_prob(logits, action_mask, item)

        move = Move(tile, item, log_prob, action_mask)
        next_state = state._replace(
            layouts=tf.where(is_selected, tf.expand_dims(item, -1), state.layouts),
            available_items=state.available_items & ~to_one_hot_mask(item, state.available_items),
            memory=self.remember(constants, state, move),
        )
        tf.nest.map_structure(lambda new, old: new.set_shape(old.shape), next_state, state)
        return move, next_state

    def create_rnn_inputs(
        self,
        encoder_output: EncoderOutput,
        *,
        seed: tf.Tensor | None = None,
        forced: Moves | None = None,
        open_tiles: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, list[Any]]:
        """Returns the arguments for `keras.layers.RNN`, for one rollout. See `decode`.

        Returns:
            `sequences`, float32 `[pages, tiles, 2]`: the tile and the item that each step must
            select, or -1. And `initial_state`, which also carries the constants, such as the keys.
        """
        setup = self.prepare(encoder_output, seed=seed, forced=forced, open_tiles=open_tiles)
        unforced = setup.state.layouts
        tiles, items = (unforced if part is None else part for part in setup.inputs[:2])
        has_item = tf.range(unforced.shape[-1]) < setup.tile_constraints.item_counts[:, None, None]
        sequences = tf.stack([tf.where(has_item, tiles, EMPTY), items], -1)[:, 0]
        context = setup.constants, setup.tile_constraints.compute_precedence()
        return tf.cast(sequences, tf.float32), pack_state([setup.state, setup.inputs.seed, context])

    def get_initial_state(self, batch_size: Any = None) -> Any:
        raise ValueError(
            f"The state of {type(self).__name__} depends on the candidates. Pass the initial_state "
            "from create_rnn_inputs() to keras.layers.RNN."
        )

    def call(self, inputs: tf.Tensor, states: Any) -> tuple[tf.Tensor, list[Any]]:
        """Runs `step` under the contract of `keras.layers.RNN`.

        Args:
            inputs: `[pages, 2]`, one step of the `sequences` from `create_rnn_inputs`.
            states: Its `initial_state`, or the states of the previous step.

        Returns:
            float32 `[pages, 3]`: the tile, the item and the log probability. And the next states.
        """
        state, seeds, (constants, precedence) = unpack_state(states)
        tile, item = tf.unstack(tf.cast(inputs, tf.int32)[:, None], axis=-1)
        step_input = StepInput(tile, item, None if seeds is None else seeds[..., 0])
        move, state = self.step(step_input, state, constants, tile_precedence=precedence)
        outputs = [tf.cast(move.tile, tf.float32), tf.cast(move.item, tf.float32), move.log_prob]
        next_seeds = None if seeds is None else tf.roll(seeds, -1, -1)
        return tf.stack(outputs, -1)[:, 0], [*pack_state([state, next_seeds]), states[2]]

    def _select_tile(
        self,
        inputs: StepInput,
        state: PageState,
        constants: Any,
        precedence: tf.Tensor | None,
        scored: bool,
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        item_counts = tf.reduce_sum(tf.cast(state.available_items, tf.float32), -1, keepdims=True)
        ahead = 0.0 if precedence is None else tf.cast(state.open_tiles, tf.float32) @ precedence
        tile_mask = state.open_tiles & (ahead < item_counts)
        logits = self.tile_logits(constants, state)
        seed = None if inputs.seed is None else inputs.seed[0]
        tile = select_action(logits, tile_mask, inputs.tile, seed)
        return tile, compute_log_prob(logits, tile_mask, tile) if scored else None


class PlanningCell(PointerCell):
    """A cell whose tile logits do not depend on the placed items, so the tile order is presampled.

    `decode` runs its steps without gradients, and then scores all steps at once with `logits_at`.
    No gradient flows through the memory. A subclass implements `plan` and `logits_at` instead of
    `item_logits`.
    """

    def plan(self, constants: Any, permutation: TilePermutation) -> Any:
        """Returns the constants, extended by whatever depends only on the tile order."""
        raise NotImplementedError

    def logits_at(
        self, constants: Any, layouts: tf.Tensor, aggregator: StepAggregator, memory: Any
    ) -> tf.Tensor:
        """Returns the item logits of one step or of all steps, depending on the `aggregator`.

        For one step they are `[pages, rollouts, items]`. For all steps they are
        `[pages, rollouts, tiles, items]`, and `memory` has a tile axis too.
        """
        raise NotImplementedError

    def item_logits(self, constants: Any, state: PageState, tile: tf.Tensor) -> tf.Tensor:
        aggregator = SingleStepAggregator(tf.maximum(tile, 0))
        return self.logits_at(constants, state.layouts, aggregator, state.memory)

    def prepare(self, encoder_output: EncoderOutput, **options: Any) -> DecoderSetup:
        inputs, state, constants, tile_constraints, _ = super().prepare(encoder_output, **options)
        permutation = TilePermutation.sample(
            tf.stop_gradient(self.tile_logits(constants, state)),
            tile_constraints,
            rollouts=state.layouts.shape[1],
            forced=inputs.tile,
            seed=None if inputs.seed is None else inputs.seed[0, :, 0],
        )
        inputs, constants = (
            inputs._replace(tile=permutation.tiles),
            self.plan(constants, permutation),
        )
        return DecoderSetup(inputs, state, constants, tile_constraints, permutation)

    def _select_tile(
        self,
        inputs: StepInput,
        state: PageState,
        constants: Any,
        precedence: tf.Tensor | None,
        scored: bool,
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        if scored:
            return super()._select_tile(inputs, state, constants, precedence, scored)
        return inputs.tile, None
