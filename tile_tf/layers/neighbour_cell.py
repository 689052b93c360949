"""The cell of the default preset."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tile_tf.data.geometry import compute_kernel_basis
from tile_tf.data.template import Template
from tile_tf.framework.base import register_serializable
from tile_tf.layers.cell import PlanningCell
from tile_tf.layers.marginal_gains import (
    MARGINAL_GAIN_WEIGHTS,
    PairwiseGainFeatures,
    StaticGainFeatures,
)
from tile_tf.layers.row_gains import RowGainFeatures
from tile_tf.layers.similarity import SIMILARITY_WIDTH, SimilarityState, normalize_points
from tile_tf.layers.state import EncoderOutput, Move, PageState
from tile_tf.layers.step_aggregation import StepAggregator, transpose_items
from tile_tf.layers.tile_permutation import TilePermutation
from tile_tf.ops.groups import GroupBins, prepend_padding_row
from tile_tf.ops.linalg import matmul
from tile_tf.ops.masking import compute_masked_mean

# Initially, a gain of 5% of the tile's reward adds 1 to an item's logit.
_GAIN_LOGIT_SCALE = 20.0
# Initially, each step down in examination rank subtracts this from a tile's logit.
_RANK_LOGIT_SCALE = 2.0
# Makes a single group weight move its logit as fast as a dense layer does.
_GROUP_KERNEL_SCALE = 10.0


class _Constants(NamedTuple):
    tile_logits: tf.Tensor  # [pages, 1, tiles]
    base_logits: tf.Tensor  # [pages, 1 or rollouts, tiles, items], before any item is placed.
    keys: tf.Tensor  # [pages, 1, width, items]
    context_vectors: tf.Tensor  # [pages, 1 + items, width]
    context_kernel: tf.Tensor  # [tiles, other tiles, width]
    item_groups: tf.Tensor  # [pages, items, group features]
    group_kernel: tf.Tensor  # [tiles, other tiles, group features]
    gain_weights: tf.Tensor  # [pages, tiles, gains]
    static_gains: StaticGainFeatures | None
    points: tf.Tensor | None  # [pages, items, numbers]
    similarity_weights: tf.Tensor | None  # [pages, 1 or rollouts, tiles, similarities]
    # `plan` sets these.
    group_bins: GroupBins | None = None
    pairwise_gains: PairwiseGainFeatures | None = None
    row_gains: RowGainFeatures | None = None


@register_serializable
class NeighbourCell(PlanningCell):
    """Selects a tile, and then an item given the items that are placed around that tile.

        logit(i | t) = (query[t] + sum_s kernel[t, s] * context[item on s]) . key[i]
                       + sum_s group_kernel[t, s] . [i shares a value with the item on s]
                       + similarity_weights[t] . similarities[i] + gain_weights[t] . gains[t, i]

    The kernels are learned functions of the offset between tiles, so any reward can teach which
    items belong side by side.

    The gains, described in `marginal_gains`, need `EncoderOutput.placement_scores`. Their weights
    start at the marginal gain, and tiles start in order of examination, so the untrained cell is
    a greedy policy.

    Args:
        width: The dimension of the queries, keys and context vectors.
        embedding_width: The dimension of the encoders' outputs.
        page_width: The dimension of `EncoderOutput.page_inputs`.
        group_feature_count: The last dimension of `EncoderOutput.item_groups`.
        use_similarity: Whether to use the similarity of `EncoderOutput.normal_scores`.
    """

    def __init__(
        self,
        template: Template,
        width: int,
        embedding_width: int,
        page_width: int,
        group_feature_count: int,
        use_similarity: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.template, self.width = template, width
        self.embedding_width, self.page_width = embedding_width, page_width
        self.group_feature_count, self.use_similarity = group_feature_count, use_similarity
        self._basis = compute_kernel_basis(template).values
        self.tile_projection = keras.layers.Dense(embedding_width)
        self.page_projection = keras.layers.Dense(embedding_width, use_bias=False)
        self.tile_head = keras.layers.Dense(
            1 + width + len(MARGINAL_GAIN_WEIGHTS), kernel_initializer="zeros"
        )
        self.item_head = keras.layers.Dense(2 * width)
        if use_similarity:
            self.similarity_head = keras.layers.Dense(SIMILARITY_WIDTH, kernel_initializer="zeros")
        self.build(None)

    def build(self, input_shape: None) -> None:
        embedding_shape = (None, None, self.embedding_width)
        for layer in (self.tile_projection, self.tile_head, self.item_head):
            layer.build(embedding_shape)
        if self.use_similarity:
            self.similarity_head.build(embedding_shape)
        self.page_projection.build((None, self.page_width))
        basis_size = self._basis.shape[-1]
        self.context_coefficients = self.add_weight(
            (basis_size, self.width), "zeros", name="context_coefficients"
        )
        self.group_coefficients = self.add_weight(
            (basis_size, self.group_feature_count), "zeros", name="group_coefficients"
        )
        self.rank_kernel = self.add_weight((2, self.embedding_width), name="rank_kernel")

    def get_constants(self, encoder_output: EncoderOutput) -> _Constants:
        item_mask, scores = encoder_output.item_mask, encoder_output.placement_scores
        page = matmul(encoder_output.page_inputs, self.page_projection.kernel)
        hidden = self.tile_projection(encoder_output.tile_embeddings) + page[:, None]
        static_gains, rank_logits = None, 0.0
        if scores is not None:
            static_gains = StaticGainFeatures.from_scores(scores, item_mask)
            ranks = tf.cast(static_gains.tile_ranks, tf.float32)
            tile_weights = scores.get_linearization().tile_weights
            tile_weights -= tf.reduce_max(tile_weights, 1, keepdims=True)
            rank_features = tf.stack([ranks / len(self.template), tile_weights], -1)
            hidden += matmul(rank_features, self.rank_kernel)
            rank_logits = -_RANK_LOGIT_SCALE * ranks
        hidden = tf.nn.relu(hidden)
        tile_logits, queries, gain_weights = tf.split(
            self.tile_head(hidden), [1, self.width, len(MARGINAL_GAIN_WEIGHTS)], -1
        )
        points = similarity_weights = None
        if self.use_similarity:
            points = normalize_points(encoder_output.normal_scores, item_mask)
            similarity_weights = self.similarity_head(hidden)[:, None]

        embeddings = encoder_output.item_embeddings
        embeddings -= compute_masked_mean(embeddings, item_mask)
        keys, residuals = tf.split(self.item_head(embeddings), 2, -1)
        # Context vectors start near the keys, so the kernel initially weighs the items' similarity.
        context_vectors = prepend_padding_row(keys + 0.3 * residuals)
        keys *= self.width**-0.5
        group_kernel = tf.einsum("tsb,bg->tsg", self._basis, self.group_coefficients)
        return _Constants(
            tile_logits=(tile_logits[..., 0] + rank_logits)[:, None],
            base_logits=tf.matmul(queries, keys, transpose_b=True)[:, None],
            keys=transpose_items(keys),
            context_vectors=context_vectors,
            context_kernel=tf.einsum("tsb,bw->tsw", self._basis, self.context_coefficients),
            item_groups=encoder_output.item_groups,
            group_kernel=_GROUP_KERNEL_SCALE * group_kernel,
            gain_weights=_GAIN_LOGIT_SCALE * (gain_weights + tf.constant(MARGINAL_GAIN_WEIGHTS)),
            static_gains=static_gains,
            points=points,
            similarity_weights=similarity_weights,
        )

    def initial_memory(self, constants: _Constants, pages: tf.Tensor, rollouts: int) -> Any:
        return (
            SimilarityState.create_empty(constants.points, rollouts) if self.use_similarity else ()
        )

    def tile_logits(self, constants: _Constants, state: PageState) -> tf.Tensor:
        return constants.tile_logits

    def plan(self, constants: _Constants, permutation: TilePermutation) -> _Constants:
        rollouts = permutation.steps.shape[1]
        multiples = [1, rollouts, 1, 1]
        if self.group_feature_count:
            bins = GroupBins.from_hashes(constants.item_groups, rollouts)
            constants = constants._replace(group_bins=bins)
        if self.use_similarity:
            weights = tf.tile(constants.similarity_weights, multiples)
            constants = constants._replace(similarity_weights=weights)
        if constants.static_gains is None:
            return constants._replace(base_logits=tf.tile(constants.base_logits, multiples))
        gains, pairwise, row_gains = constants.static_gains.apply_weights(
            constants.gain_weights, permutation
        )
        return constants._replace(
            base_logits=constants.base_logits + gains,
            static_gains=None,
            pairwise_gains=pairwise,
            row_gains=row_gains,
        )

    def logits_at(
        self, constants: _Constants, layouts: tf.Tensor, aggregator: StepAggregator, memory: Any
    ) -> tf.Tensor:
        slots = layouts + 1
        context = tf.gather(constants.context_vectors, slots, batch_dims=1)
        logits = aggregator.select_tiles(constants.base_logits)
        logits += aggregator.sum_pairwise_effects(constants.context_kernel, context, constants.keys)
        if self.use_similarity:
            logits += memory.compute_logits(aggregator.select_tiles(constants.similarity_weights))
        if constants.group_bins is not None:
            kernel = constants.group_kernel[..., None]
            logits += aggregator.sum_group_effects(kernel, None, constants.group_bins, slots)[
                ..., 0
            ]
        if constants.pairwise_gains is not None:
            logits += constants.pairwise_gains.compute_logits(slots, aggregator)
        if constants.row_gains is not None:
            logits += constants.row_gains.compute_logits(layouts, aggregator)
        return logits

    def remember(self, constants: _Constants, state: PageState, move: Move) -> Any:
        return state.memory.add_item(constants.points, move.item) if self.use_similarity else ()
