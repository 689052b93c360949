"""All stages of `abtest`: reading, validation, the analysis and the report."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from tile_tf.artifacts.model_directory import prepare_report_directory
from tile_tf.data.experiment import CLICKS, ExperimentLogs
from tile_tf.data.schema import Roles
from tile_tf.errors import InputError, InputWarning
from tile_tf.evaluation.experiments.analysis import analyze_experiment
from tile_tf.evaluation.experiments.units import Unit, Units
from tile_tf.logs.experiments.reading import find_arm, read_experiment_logs
from tile_tf.reporting.experiment_summary import summarize_experiment
from tile_tf.reporting.html.experiment_page import write_experiment_report
from tile_tf.tables.rows import Source

_MAX_ARM_COUNT = 20
_MAX_SHARED_PAGE_FRACTION = 0.5


@dataclass(frozen=True)
class ExperimentDesign:
    """The arguments of `tile_tf.abtest` that describe the experiment."""

    arm: str
    control: str | int
    user: str | None
    split: Mapping[Any, float] | None
    per: Unit
    outcomes: Sequence[str]
    roles: Roles

    def __post_init__(self) -> None:
        if not self.arm:
            raise InputError("`arm` must name the column that holds each page's arm.")
        if self.per not in get_args(Unit):
            raise InputError(f"`per` must be 'user' or 'page'. Received: {self.per!r}.")
        for arm, weight in (self.split or {}).items():
            if not isinstance(weight, Real) or not 0 < weight < math.inf:
                raise InputError(
                    f"`split` must give {arm!r} a weight above 0. Received: {weight!r}."
                )


def run_abtest(
    source: Source,
    pre_period_source: Source | None,
    design: ExperimentDesign,
    report_directory: Path | None,
) -> dict[str, Any]:
    """Returns the metrics of an A/B test, and writes its report if a directory is given."""
    logs = read_experiment_logs(source, design.roles, design.arm, design.user, design.outcomes)
    fractions = _compute_planned_fractions(logs, design)
    pre_period = None
    if pre_period_source is not None:
        pre_period = _read_pre_period(pre_period_source, logs, design)
    if report_directory is not None:
        prepare_report_directory(report_directory)
    units = Units.from_logs(logs, list(fractions), pre_period)
    metrics = summarize_experiment(analyze_experiment(logs, units, fractions, design.per))
    for message in metrics["warnings"]:
        warnings.warn(message, InputWarning, stacklevel=3)
    if report_directory is not None:
        write_experiment_report(report_directory, metrics)
    return metrics


def _compute_planned_fractions(logs: ExperimentLogs, design: ExperimentDesign) -> dict[str, float]:
    """Returns the planned fraction of each arm, with the control first."""
    arms = sorted(set(logs.pages.arm.unique()) - {""})
    listed = ", ".join(repr(arm[:60]) for arm in arms[:_MAX_ARM_COUNT]) or "no value"
    if len(arms) > _MAX_ARM_COUNT:
        raise InputError(
            f"Column {design.arm!r} has {len(arms):,} values, but a test may have at most "
            f"{_MAX_ARM_COUNT} arms. Correct `arm`."
        )
    if len(arms) < 2:
        raise InputError(
            f"Column {design.arm!r} has {listed} throughout. Give the logs of at least two arms, "
            "or correct `arm`."
        )
    if (control := find_arm(design.control, arms)) is None:
        raise InputError(
            f"Column {design.arm!r} has no arm {design.control!r}, only {listed}. "
            "Correct `control`."
        )
    split = design.split or dict.fromkeys(arms, 1)
    weights = {find_arm(arm, arms): weight for arm, weight in split.items()}
    if set(weights) != set(arms):
        raise InputError(
            f"`split` must give a weight to exactly the arms {listed}. Received: "
            f"{', '.join(map(repr, split))}."
        )
    return {arm: weights[arm] / sum(weights.values()) for arm in dict.fromkeys([control, *arms])}


def _read_pre_period(
    source: Source, logs: ExperimentLogs, design: ExperimentDesign
) -> ExperimentLogs:
    """Reads the pre-period, which must not overlap the test: CUPED would subtract the effect."""
    if logs.user_column is None:
        raise InputError("`pre_period` is matched by user. Name the user column with `user`.")
    roles = replace(design.roles, ignore=())
    pre_period = read_experiment_logs(
        source, roles, design.arm, logs.user_column, is_pre_period=True
    )
    keys = ["id", "content"]
    clicked = pd.MultiIndex.from_frame(logs.pages.loc[logs.outcomes[CLICKS] > 0, keys])
    earlier = pd.MultiIndex.from_frame(pre_period.pages.loc[pre_period.outcomes[CLICKS] > 0, keys])
    # Where page ids restart in each export, a few pages may be equal by coincidence.
    shared_id_count = clicked.get_level_values("id").isin(pre_period.pages.id).sum()
    if clicked.isin(earlier).sum() > _MAX_SHARED_PAGE_FRACTION * shared_id_count:
        raise InputError("`pre_period` contains pages of the test. Give only logs from before it.")
    if (late_count := (pre_period.pages.time > logs.pages.time.min()).sum()) > 0:
        raise InputError(
            f"{late_count:,} pages of `pre_period` are later than the test's first page, by column "
            f"{roles.time!r}. Give only logs from before the test."
        )
    return pre_period
