"""How users move through a page: the joint distribution of its clicks.

Each tile has a click weight `p`, which is its click probability under a position-based model. A
visit goes down the rows, and continues after row `r` with probability

    sigmoid(bias[r] + best * log(max attractiveness in r) + mean * log(mean attractiveness in r))

It is of one of three kinds:

- A *scanner* skips each reached row with probability `skip`. Otherwise it clicks each tile
  independently with probability `p` or, with probability `row_choice`, at most one tile, with
  probability `p / (row_outside + sum of p over the row)`. After the row, each of its clicks ends
  the visit with probability `exit`.
- A *chooser* clicks at most one tile of all the rows that it reached, with probability
  `p / (page_outside + sum of p over those rows)`.
- An *idle* visit clicks nothing.
"""

from typing import NamedTuple

import tensorflow as tf

from tile_tf.ops.linalg import matmul
from tile_tf.ops.masking import mask_logits

# Probabilities stay this far from 0 and 1, so that their logarithms are finite.
_EPSILON = 1e-7


class RowSummary(NamedTuple):
    """The sufficient statistics of rows. All but the last are sums over the filled tiles.

    Attributes:
        log_stay: The log probability that no independent click ends the visit.
    """

    weight: tf.Tensor
    log_stay: tf.Tensor
    item_count: tf.Tensor
    attractiveness: tf.Tensor
    best_attractiveness: tf.Tensor


class RowTerms(NamedTuple):
    """What happens in a row that is reached.

    Attributes:
        multiplier: `P(click) / p` for a scanner.
        survival: The probability that a scanner continues to the next row.
        continuation: That probability for the other visits.
        weight: The sum of `p`.
    """

    multiplier: tf.Tensor
    survival: tf.Tensor
    continuation: tf.Tensor
    weight: tf.Tensor


class Browsing(NamedTuple):
    """The parameters in the module's formulas.

    The methods take `weights` (`p`) and `attractiveness`, both `[pages, rollouts, tiles]`, from 0
    to 1, and 0 on an empty tile. An empty row ends no visit. The scalar attributes broadcast to
    `[pages, rollouts, 1]`.

    Attributes:
        rows: `[tiles, rows]`, the one-hot row of each tile.
        continuation_bias: `[pages or 1, rollouts or 1, rows]`.
        kind_logits: `[..., 3]`, of a scanner, a chooser and an idle visit.
    """

    rows: tf.Tensor
    continuation_bias: tf.Tensor
    best_coefficient: tf.Tensor
    mean_coefficient: tf.Tensor
    exit_logit: tf.Tensor
    skip_logit: tf.Tensor
    row_choice_logit: tf.Tensor
    row_outside: tf.Tensor
    page_outside: tf.Tensor
    kind_logits: tf.Tensor

    def compute_multipliers(
        self, weights: tf.Tensor, attractiveness: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns `P(click) / weights` and `P(the tile's row is reached)`, in their shape."""
        terms = self.compute_row_terms(self.summarize_rows(weights, attractiveness))
        scanners, choosers, reach = self.combine_rows(terms)
        return self.spread_rows(scanners * terms.multiplier + choosers), self.spread_rows(reach)

    def summarize_tiles(self, weights: tf.Tensor, attractiveness: tf.Tensor) -> RowSummary:
        """Returns the summary of each tile as if it were a row."""
        log_stay = _log_complement(tf.sigmoid(self.exit_logit) * weights)
        counts = _to_float(attractiveness > 0)
        return RowSummary(weights, log_stay, counts, attractiveness, attractiveness)

    def summarize_rows(self, weights: tf.Tensor, attractiveness: tf.Tensor) -> RowSummary:
        *summed, best = self.summarize_tiles(weights, attractiveness)
        best = tf.reduce_max(best[..., None] * self.rows, -2)
        return RowSummary._make([*map(self.sum_rows, summed), best])

    def compute_row_terms(self, row: RowSummary) -> RowTerms:
        """Returns what happens in rows that are reached. It is elementwise."""
        row_choice, unskipped = tf.sigmoid(self.row_choice_logit), tf.sigmoid(-self.skip_logit)
        choice_multiplier = row_choice / (self.row_outside + row.weight)
        exits = tf.sigmoid(self.exit_logit) * row.weight * choice_multiplier
        exits -= (1 - row_choice) * tf.math.expm1(row.log_stay)
        continuation = tf.where(
            row.item_count > 0, tf.sigmoid(self._compute_continuation_logit(row)), 1.0
        )
        return RowTerms(
            multiplier=unskipped * (choice_multiplier + 1 - row_choice),
            survival=continuation * (1 - unskipped * exits),
            continuation=continuation,
            weight=row.weight,
        )

    def combine_rows(self, terms: RowTerms) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns three tensors `[pages, rollouts, rows]`.

        They are the probability that a visit is a scanner who reaches the row, the choosers' part
        of `P(click) / p`, and the probability that the row is reached.
        """
        scanner, chooser, _ = tf.split(tf.nn.softmax(self.kind_logits), 3, -1)
        log_survival, log_continuation = (
            tf.math.log(part + 1e-20) for part in (terms.survival, terms.continuation)
        )
        scanners = scanner * tf.exp(_sum_earlier(log_survival))
        reach = tf.exp(_sum_earlier(log_continuation))
        depths = reach - tf.pad(reach[..., 1:], [[0, 0], [0, 0], [0, 1]])
        choices = depths / (self.page_outside + tf.cumsum(terms.weight, -1))
        choosers = chooser * tf.cumsum(choices, -1, reverse=True)
        return scanners, choosers, scanners + (1 - scanner) * reach

    def compute_log_likelihood(
        self,
        weights: tf.Tensor,
        attractiveness: tf.Tensor,
        clicks: tf.Tensor,
        last_rows: tf.Tensor | bool = True,
    ) -> tf.Tensor:
        """Returns `[pages, rollouts]`: log P(`clicks`, and the visit ends in one of `last_rows`).

        Args:
            clicks: `[pages, rollouts or 1, tiles]`, 0 or 1.
            last_rows: bool `[pages, rollouts or 1, rows]`. By default the depth is not observed.
        """
        row = self.summarize_rows(weights, attractiveness)
        counts, totals = self.sum_rows(clicks), row.weight
        clicked = self.sum_rows(clicks * tf.math.log(tf.maximum(weights, 1e-30)))
        independent = clicked + self.sum_rows((1 - clicks) * _log_complement(weights))
        row_choice = _compute_log_choice(clicked, counts, totals, self.row_outside)
        unskipped = _mix_log_probs(self.row_choice_logit, row_choice, independent)
        emissions = _mix_log_probs(self.skip_logit, mask_logits(0.0, counts == 0), unskipped)

        log_continuation = self._compute_log_continuation(row)
        log_stay = counts * tf.math.log_sigmoid(-self.exit_logit)
        scanners = tf.cumsum(emissions, -1) + _compute_log_depths(log_continuation + log_stay)
        log_depths, click_count = _compute_log_depths(log_continuation), tf.cumsum(counts, -1)
        choosers = log_depths + _compute_log_choice(
            tf.cumsum(clicked, -1), click_count, tf.cumsum(totals, -1), self.page_outside
        )
        idle = mask_logits(log_depths, click_count == 0)

        is_possible = (click_count == click_count[..., -1:]) & last_rows
        log_kinds = tf.split(tf.nn.log_softmax(self.kind_logits), 3, -1)
        joint = [
            mask_logits(log_kind + log_probs, is_possible)
            for log_kind, log_probs in zip(log_kinds, [scanners, choosers, idle], strict=True)
        ]
        return tf.reduce_logsumexp(tf.concat(joint, -1), -1)

    def sample_clicks(
        self, weights: tf.Tensor, attractiveness: tf.Tensor, seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Simulates one visit for each rollout, from a stateless `seed`.

        Returns:
            The clicks, 0 or 1, and the bool mask of the reached tiles. Both have the shape of
            `weights`.
        """
        row = self.summarize_rows(weights, attractiveness)
        totals = row.weight
        tile_noise = tf.random.stateless_uniform([2, *tf.unstack(tf.shape(weights))], seed)
        row_noise = tf.random.stateless_uniform([5, *tf.unstack(tf.shape(totals))], seed + 1)
        page_noise = row_noise[4, ..., :1]

        def select_tile(weights: tf.Tensor, upper: tf.Tensor, threshold: tf.Tensor) -> tf.Tensor:
            return (upper - weights <= threshold) & (threshold < upper)

        kind_bounds = tf.cumsum(tf.nn.softmax(self.kind_logits), -1)
        is_scanner = page_noise < kind_bounds[..., :1]
        is_chooser = ~is_scanner & (page_noise < kind_bounds[..., 1:2])
        row_starts = _sum_earlier(totals)
        thresholds = self.spread_rows(row_noise[0] * (self.row_outside + totals) + row_starts)
        scanned = tf.where(
            self.spread_rows(_to_float(row_noise[1] < tf.sigmoid(self.row_choice_logit))) > 0,
            select_tile(weights, tf.cumsum(weights, -1), thresholds),
            tile_noise[0] < weights,
        )
        is_unskipped = is_scanner & (row_noise[2] >= tf.sigmoid(self.skip_logit))
        scanned = _to_float(scanned) * self.spread_rows(_to_float(is_unskipped))
        log_stay = self.sum_rows(scanned) * tf.math.log_sigmoid(-self.exit_logit)
        ends = row_noise[3] >= tf.exp(self._compute_log_continuation(row) + log_stay)
        is_reached = self.spread_rows(_sum_earlier(_to_float(ends))) == 0

        seen = weights * _to_float(is_reached)
        threshold = tile_noise[1, ..., :1] * (self.page_outside + tf.reduce_sum(seen, -1, True))
        chosen = is_chooser & select_tile(seen, tf.cumsum(seen, -1), threshold)
        return tf.where(is_reached, scanned + _to_float(chosen), 0.0), is_reached

    def sum_rows(self, values: tf.Tensor) -> tf.Tensor:
        """Sums `[..., tiles]` to `[..., rows]`."""
        return matmul(values, self.rows)

    def spread_rows(self, values: tf.Tensor) -> tf.Tensor:
        """Gives each tile the value of its row."""
        return matmul(values, self.rows, transpose_b=True)

    def _compute_continuation_logit(self, row: RowSummary) -> tf.Tensor:
        mean = row.attractiveness / tf.maximum(row.item_count, 1.0)
        return (
            self.continuation_bias
            + self.best_coefficient * tf.math.log(row.best_attractiveness + _EPSILON)
            + self.mean_coefficient * tf.math.log(mean + _EPSILON)
        )

    def _compute_log_continuation(self, row: RowSummary) -> tf.Tensor:
        logits = self._compute_continuation_logit(row)
        return tf.where(row.item_count > 0, tf.math.log_sigmoid(logits), 0.0)


def _to_float(mask: tf.Tensor) -> tf.Tensor:
    return tf.cast(mask, tf.float32)


def _log_complement(probabilities: tf.Tensor) -> tf.Tensor:
    return tf.math.log1p(-tf.minimum(probabilities, 1 - _EPSILON))


def _sum_earlier(values: tf.Tensor) -> tf.Tensor:
    return tf.cumsum(values, -1, exclusive=True)


def _mix_log_probs(logit: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Returns `log(q * exp(first) + (1 - q) * exp(second))`, where `q = sigmoid(logit)`."""
    return tf.math.log_sigmoid(-logit) + second + tf.nn.softplus(logit + first - second)


def _compute_log_depths(log_continuation: tf.Tensor) -> tf.Tensor:
    """Returns the log probability that each row is the last one that is reached."""
    log_stop = tf.math.log(-tf.math.expm1(tf.minimum(log_continuation, -_EPSILON)))
    is_last = tf.range(log_stop.shape[-1]) == log_stop.shape[-1] - 1
    return _sum_earlier(log_continuation) + tf.where(is_last, 0.0, log_stop)


def _compute_log_choice(
    log_clicked: tf.Tensor, counts: tf.Tensor, totals: tf.Tensor, outside: tf.Tensor
) -> tf.Tensor:
    """Returns the log probability of the clicks under a multinomial logit."""
    log_chosen = tf.where(counts > 0, log_clicked, tf.math.log(outside))
    return mask_logits(log_chosen - tf.math.log(outside + totals), counts <= 1)
