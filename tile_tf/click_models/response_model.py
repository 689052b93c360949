"""The response model: a page-level click model with pairwise interactions."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tile_tf.click_models.behaviours import Behaviour, list_behaviours
from tile_tf.click_models.exposure import Exposure
from tile_tf.click_models.layers.attractiveness import AttractivenessModel
from tile_tf.click_models.layers.browsing import BrowsingModel
from tile_tf.click_models.layers.click_value import ClickValueModel
from tile_tf.click_models.layers.examination import ExaminationModel, LoggingPolicyBias
from tile_tf.click_models.layers.interactions import Interactions
from tile_tf.click_models.layers.scorer import EncodedFeatures, resolve_id_width
from tile_tf.click_models.layers.variational_weights import Seed, VariationalWeights, split_seed
from tile_tf.click_models.losses import (
    compute_logging_policy_loss,
    compute_page_losses,
)
from tile_tf.click_models.pruning import find_significant_interactions
from tile_tf.data.conjunctions import Conjunction
from tile_tf.data.schema import Schema
from tile_tf.data.template import Template
from tile_tf.distribute.replicated_model import MetricUpdate, ReplicatedModel, StepResult, StepSeeds
from tile_tf.features.batch import Batch, Feedback
from tile_tf.features.encoder import FeatureEncoder
from tile_tf.framework.base import register_serializable
from tile_tf.ops.placed_items import PlacedItems, compute_click_loss
from tile_tf.ops.placement_scores import (
    InteractionFactors,
    InteractionKernels,
    PlacementScores,
)
from tile_tf.settings import ResponseSettings

# Prior scales of id embeddings stay frozen for _FREEZE_LEARNING_RATE_SUM / learning_rate steps,
# clipped to _FREEZE_STEP_FRACTIONS of planned_steps.
_FREEZE_LEARNING_RATE_SUM = 16.0
_FREEZE_STEP_FRACTIONS = np.array([0.2, 0.5])
_SATURATION_PRIOR_STDDEV = 3.0


@register_serializable
class ResponseModel(ReplicatedModel):
    """A page-level click model with pairwise interactions, fitted by variational Bayes.

        click weight = attractiveness(item, page) * examination(tile, page) * affinity(item, tile)
                       * exp(sum of the pairwise effects of the other items)

    Under the `position` behaviour, clicks are independent and the weights are their probabilities.
    `Browsing` describes the other behaviours.

    `compile` takes only an optimizer, and `fit` takes a `logged_dataset`. A fitted model gives
    `compute_placement_scores` for any candidates, and `compute_expected_reward` is a `Reward`.

    Args:
        exposure: `Exposure.of(training logs)`.
        kept: The indices of the group features and of the channels whose interactions are used, or
            None for all. `pruned` sets them.
        seed: Seeds the weight samples in training, which are the same on every replica.
        behaviour: One of `BEHAVIOURS`. By default it is `"position"`, or `"scroll"` if the logs
            show the scroll depth. `train` selects it with `compare_behaviours`.
        conjunctions: Additional binary features of attractiveness, from `find_conjunctions`.
    """

    def __init__(
        self,
        schema: Schema,
        template: Template,
        exposure: Exposure,
        settings: ResponseSettings | None = None,
        kept: tuple[list[int], list[int]] | None = None,
        seed: int = 0,
        behaviour: Behaviour | None = None,
        conjunctions: tuple[Conjunction, ...] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if len(exposure.impressions) != len(template) or not any(exposure.impressions):
            raise ValueError(
                f"exposure must count the impressions of {len(template)} tiles, not all 0. "
                f"Received: exposure={exposure}"
            )
        behaviours = list_behaviours(exposure.has_depth)
        self.behaviour = behaviour = behaviour or behaviours[0]
        if behaviour not in behaviours:
            raise ValueError(
                f"behaviour must be one of {behaviours} for these logs. Received: {behaviour!r}"
            )
        self.schema, self.template, self.exposure, self.kept = schema, template, exposure, kept
        settings = resolve_id_width(settings or ResponseSettings(), schema, exposure.click_count)
        self.settings = settings
        self.seed, self.conjunctions = seed, tuple(conjunctions)
        self.item_encoder = FeatureEncoder(schema, "item")
        self.page_encoder = FeatureEncoder(schema, "page")
        self.attractiveness = AttractivenessModel(
            schema,
            len(template),
            settings,
            conjunctions,
            exposure.sort_keys,
            is_page_relative=not exposure.is_truncated,
        )
        self.examination = ExaminationModel(
            schema, template, [n > 0 for n in exposure.impressions], exposure.sort_keys
        )
        self.interactions = Interactions(
            schema,
            template,
            settings.max_paired,
            exposure.page_constant_groups,
            exposure.is_truncated,
        )
        self.logging_policy_bias = (
            LoggingPolicyBias(template) if exposure.has_randomized_evidence else None
        )
        value_moments = exposure.mean_click_value, exposure.click_value_variance
        self.click_value = (
            ClickValueModel(schema, *value_moments, settings) if schema.value else None
        )
        self.browsing = (
            None
            if behaviour == "position"
            else BrowsingModel(schema, template, exposure, behaviour)
        )
        self.loss_mean = keras.metrics.Mean(name="loss")
        self.log_loss = keras.metrics.Mean(name="log_loss")
        self.build(None)

    def build(self, input_shape: None) -> None:
        # The initial click rate is that of the logs, with a mean examination of about one half.
        click_rate = self.exposure.click_rate
        examination = max(0.5, np.sqrt(click_rate))
        initial = [np.log(click_rate / (examination - click_rate)), np.log(examination), 0.0]
        # The intercepts of attractiveness and examination, and the logging policy's log stddev.
        self.scalar_weights = self.add_weight(
            shape=(3,), initializer=lambda shape, dtype: np.array(initial), name="scalar_weights"
        )
        self.saturation_logit = (
            self.add_weight((), "zeros", name="saturation_logit")
            if self.settings.saturation
            else None
        )

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return [self.loss_mean, self.log_loss]

    @property
    def planned_steps(self) -> float:
        """The number of training steps that `settings` ask for on logs of this `exposure`."""
        batch_size = self.template.count_pages(self.settings.batch_tiles)
        steps_per_pass = self.exposure.page_count / batch_size
        return max(self.settings.steps, self.settings.min_passes * steps_per_pass)

    @property
    def posteriors(self) -> dict[str, VariationalWeights]:
        """All variational weights, by the sublayer that owns them."""
        sublayers: dict[str, Any] = {
            "attractiveness": self.attractiveness,
            "click_scorer": self.attractiveness.click_scorer,
            "logging_policy_scorer": self.attractiveness.logging_policy_scorer,
            "examination": self.examination,
            "interactions": self.interactions,
            "logging_policy_bias": self.logging_policy_bias,
            "click_value": self.click_value and self.click_value.scorer,
            "browsing": self.browsing,
        }
        return {name: layer.posterior for name, layer in sublayers.items() if layer}

    def call(self, shown: Batch) -> tf.Tensor:
        """Returns click probabilities `[pages, tiles]`, where item `t` is shown on tile `t`.

        For truncated logs they are conditional on the row being reached, as every logged row was.
        """
        return self._predict_clicks(self.place_shown(shown))

    def place_shown(self, shown: Batch) -> PlacedItems:
        """Returns the terms of logged pages as one rollout, at the posterior mean."""
        return self._place_shown(self.compute_placement_scores(shown), shown)

    def compute_placement_scores(self, batch: Batch) -> PlacementScores:
        """Returns the model's terms for every candidate on every tile, at the posterior mean."""
        return self._compute_scores(batch, None)[0]

    def expected_clicks(self, batch: Batch, layouts: tf.Tensor) -> tf.Tensor:
        """Maps `layouts` `[pages, rollouts, tiles]` to expected clicks `[pages, rollouts]`."""
        return tf.reduce_sum(
            self.compute_placement_scores(batch).compute_click_probabilities(layouts), -1
        )

    def compute_expected_reward(self, batch: Batch, layouts: tf.Tensor) -> tf.Tensor:
        """Maps `layouts` `[pages, rollouts, tiles]` to the expected sum of click values.

        The result is `[pages, rollouts]`. If the schema has no `value`, each click counts as 1.
        """
        return tf.reduce_sum(self.compute_placement_scores(batch).compute_rewards(layouts), -1)

    def compute_step(self, data: tuple[Batch, Feedback], seeds: StepSeeds | None) -> StepResult:
        seed = seeds and tf.cast(tf.stack([self.seed + 1, seeds.iteration]), tf.int64)
        with tf.GradientTape(watch_accessed_variables=seeds is not None) as tape:
            page_losses, log_loss = self._compute_losses(*data, seed)
            loss = tf.reduce_mean(page_losses)
        updates = [MetricUpdate.from_values(page_losses), log_loss]
        if seeds is None:
            return StepResult(updates, [])
        weights = {id(weight): weight.value for weight in self.trained_weights}
        gradients = dict(zip(weights, tape.gradient(loss, list(weights.values())), strict=True))
        freeze_steps = np.clip(
            _FREEZE_LEARNING_RATE_SUM / self.settings.learning_rate,
            *_FREEZE_STEP_FRACTIONS * self.planned_steps,
        )
        is_scale_frozen = seeds.iteration < int(freeze_steps)
        for posterior in self.posteriors.values():
            if (key := id(posterior.log_scales)) in gradients:
                gradients[key] = posterior.mask_scale_gradient(gradients[key], is_scale_frozen)
        return StepResult(updates, list(gradients.values()))

    def make_test_function(self, force: bool = False) -> None:
        # Validation runs a few times, which does not repay its compilation by XLA.
        uses_xla: bool = self.jit_compile  # type: ignore[has-type]
        self.jit_compile = False
        super().make_test_function(force)
        self.jit_compile = uses_xla

    def pruned(self, shown: Batch) -> "ResponseModel":
        """Returns a copy without the interactions that are not significant on the pages `shown`.

        A policy would optimize for each spurious interaction, and each one slows decoding.
        """
        full = self.copy(kept=None)
        scores, click_count = full.compute_placement_scores(shown), self.exposure.click_count
        return self.copy(
            find_significant_interactions(scores, shown.item_mask, full(shown), click_count)
        )

    def copy(self, kept: tuple[list[int], list[int]] | None) -> "ResponseModel":
        """Returns a model with these weights and `kept`, in the current distribution scope."""
        copy = ResponseModel(
            self.schema,
            self.template,
            self.exposure,
            self.settings,
            kept,
            self.seed,
            self.behaviour,
            self.conjunctions,
        )
        copy.set_weights(self.get_weights())
        return copy

    def _compute_scores(self, batch: Batch, seed: Seed) -> tuple[PlacementScores, tf.Tensor]:
        """Returns the placement scores, and the logging-policy model's scores `[pages, items]`."""
        encoded = EncodedFeatures(
            self.item_encoder(batch.item_numbers, batch.item_value_indices),
            self.page_encoder(batch.page_numbers, batch.page_value_indices),
        )
        logit, policy_scores = self.attractiveness(encoded, batch, seed=split_seed(seed, 1))
        attractiveness = tf.math.log_sigmoid(self.scalar_weights[0] + logit)
        examination, affinity = self.examination(encoded, seed=split_seed(seed, 2))
        examination += self.scalar_weights[1]
        base = tf.linalg.matrix_transpose(
            attractiveness[..., None] + examination[:, None] + affinity
        )
        factors, kernels = self.interactions(
            encoded.items, batch.item_groups, seed=split_seed(seed, 3)
        )
        if self.kept is not None:
            groups, channels = (tf.constant(list(indices), tf.int32) for indices in self.kept)
            factors = InteractionFactors(*map(_gather_last, factors, [groups, channels, channels]))
            kernels = InteractionKernels(*map(_gather_last, kernels, [groups, channels]))
        click_value = None
        if self.click_value:
            click_value = self.click_value(encoded, batch, seed=split_seed(seed, 4))
        has_effects = any(kernel.shape[-1] for kernel in kernels)
        saturation = None
        if self.saturation_logit is not None and has_effects:
            saturation = tf.sigmoid(self.saturation_logit)
        browsing = self.browsing and self.browsing(encoded.page, seed=split_seed(seed, 6))
        scores = PlacementScores(
            attractiveness, examination, base, factors, kernels, click_value, saturation, browsing
        )
        return scores, policy_scores

    def _place_shown(self, scores: PlacementScores, shown: Batch) -> PlacedItems:
        tile_count, item_count = len(self.template), shown.item_keys.shape[1]
        if item_count not in (None, tile_count):
            raise ValueError(
                f"The batch must have one item for each of the {tile_count} tiles, as "
                f"logged_dataset gives it. Received: {item_count} items. For other layouts, call "
                "expected_clicks(batch, layouts)."
            )
        return scores.place_in_order(shown.item_mask)

    def _predict_clicks(self, placed: PlacedItems) -> tf.Tensor:
        return placed.compute_click_probabilities(given_reached=self.exposure.is_truncated)[:, 0]

    def _compute_losses(
        self, shown: Batch, feedback: Feedback, seed: Seed
    ) -> tuple[tf.Tensor, MetricUpdate]:
        """Returns the negative ELBO per page, `[pages]`, and the log loss per impression."""
        scores, policy_scores = self._compute_scores(shown, seed)
        mask, placed = tf.cast(shown.item_mask, tf.float32), self._place_shown(scores, shown)
        log_probs = tf.math.log(self._predict_clicks(placed) + 1e-30)
        log_losses = mask * compute_click_loss(feedback.clicks, log_probs)
        bias = self.logging_policy_bias and self.logging_policy_bias(seed=split_seed(seed, 5))
        page_losses = compute_page_losses(placed, feedback, bias)
        prior_losses = [posterior.compute_kl_divergence() for posterior in self.posteriors.values()]
        if self.logging_policy_bias:
            prior_losses.append(self.logging_policy_bias.compute_trend_loss())
        if self.saturation_logit is not None:
            prior_losses.append(tf.square(self.saturation_logit / _SATURATION_PRIOR_STDDEV) / 2)
        if self.click_value and self.click_value.is_predicted:
            value_losses = self.click_value.compute_value_loss(scores.click_value, feedback.values)
            page_losses += tf.reduce_sum(mask * feedback.clicks * value_losses, 1)
        if self.settings.learn_from_ranker:
            page_losses += feedback.is_ranked * compute_logging_policy_loss(
                policy_scores, shown.item_mask, self.scalar_weights[2], self.exposure.is_truncated
            )
        log_loss = MetricUpdate(tf.reduce_sum(log_losses), tf.reduce_sum(mask))
        return page_losses + tf.add_n(prior_losses) / self.exposure.page_count, log_loss


def _gather_last(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(values, indices, axis=2)
