"""The named browsing behaviours, each a limit of `Browsing` in which some parameters are fixed."""

from typing import Literal, NamedTuple

import numpy as np
import tensorflow as tf

from tile_tf.data.template import Template
from tile_tf.ops.browsing import Browsing

Behaviour = Literal["position", "scroll", "choice", "cascade", "carousel", "mixed"]

_NEVER = -16.0  # A logit whose probability is negligible.


class _Parameter(NamedTuple):
    """A scalar that is `initial + offset` in `behaviours`, and `fixed` in the other ones."""

    initial: float
    fixed: float
    behaviours: tuple[Behaviour, ...]


BEHAVIOURS: tuple[Behaviour, ...] = ("position", "scroll", "choice", "cascade", "carousel", "mixed")
"""All behaviours, by ascending complexity."""

_SCROLLING: tuple[Behaviour, ...] = ("scroll", "cascade", "carousel", "mixed")
_PARAMETERS = {
    "continuation": _Parameter(1.5, -_NEVER, _SCROLLING),
    "best": _Parameter(0.0, 0.0, _SCROLLING),
    "mean": _Parameter(0.0, 0.0, _SCROLLING),
    "exit": _Parameter(-1.0, _NEVER, ("cascade", "carousel", "mixed")),
    "skip": _Parameter(-2.0, _NEVER, ("carousel", "mixed")),
    "row_choice": _Parameter(1.0, _NEVER, ("carousel", "mixed")),
    "log_row_outside": _Parameter(-0.5, 0.0, ("carousel", "mixed")),
    "chooser": _Parameter(1.0, _NEVER, ("choice", "mixed")),
    "log_page_outside": _Parameter(0.0, 0.0, ("choice", "mixed")),
    # Without it, any difference between users' click rates would be attributed to scrolling.
    "idle": _Parameter(-3.0, _NEVER, BEHAVIOURS),
}
PARAMETER_COUNT = len(_PARAMETERS)


def list_behaviours(has_depth: bool) -> tuple[Behaviour, ...]:
    """Returns the behaviours that can explain logs with or without an observed scroll depth."""
    return BEHAVIOURS[1:] if has_depth else BEHAVIOURS


def create_browsing(
    behaviours: tuple[Behaviour, ...],
    has_depth: bool,
    template: Template,
    click_rate: float,
    offsets: tf.Tensor,
    row_offsets: tf.Tensor,
) -> Browsing:
    """Returns the parameters of `behaviours`, which are stacked along the rollout axis.

    Args:
        has_depth: Whether the scroll depth is observed. All behaviours then scroll.
        click_rate: The mean of the logs. The content of a row is measured relative to it.
        offsets: `[behaviours, PARAMETER_COUNT]`, from the initial values.
        row_offsets: `[pages or 1, behaviours, rows]`, of the continuation logit.
    """
    is_free = np.array(
        [
            [
                behaviour in parameter.behaviours
                or (has_depth and parameter.behaviours is _SCROLLING)
                for parameter in _PARAMETERS.values()
            ]
            for behaviour in behaviours
        ]
    )
    initial, fixed = np.array([parameter[:2] for parameter in _PARAMETERS.values()], np.float32).T
    columns = tf.split(tf.where(is_free, initial + offsets, fixed), PARAMETER_COUNT, -1)
    values = dict(zip(_PARAMETERS, columns, strict=True))
    typical_content = float(np.log(min(3 * click_rate, 1)))
    bias = values["continuation"] - (values["best"] + values["mean"]) * typical_content
    return Browsing(
        rows=tf.one_hot(template.row_indices, template.row_indices[-1] + 1),
        continuation_bias=bias + tf.where(is_free[:, :1], row_offsets, 0.0),
        best_coefficient=values["best"],
        mean_coefficient=values["mean"],
        exit_logit=values["exit"],
        skip_logit=values["skip"],
        row_choice_logit=values["row_choice"],
        row_outside=tf.exp(values["log_row_outside"]),
        page_outside=tf.exp(values["log_page_outside"]),
        kind_logits=tf.concat(
            [
                tf.math.log_sigmoid(-values["chooser"]),
                tf.math.log_sigmoid(values["chooser"]),
                values["idle"],
            ],
            -1,
        ),
    )
