"""The Python counterparts of the commands. TensorFlow is imported only after validation."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from tile_tf.artifacts.model_directory import prepare_report_directory
from tile_tf.artifacts.outputs import validate_report_directory
from tile_tf.artifacts.workspace import create_temporary_cache
from tile_tf.data.log_summary import LogSummary
from tile_tf.data.rules import Rules
from tile_tf.data.schema import Roles
from tile_tf.data.template import Template
from tile_tf.logs.validation.checks import validate_logs
from tile_tf.pipeline.prepare import open_evaluation_job, open_training_job, validate_trials
from tile_tf.pipeline.sources import AnyLogs, LogSource
from tile_tf.serving.layout_model import LayoutModel
from tile_tf.settings import EvaluationSettings, Settings
from tile_tf.tables.rows import Source

SummaryCallback = Callable[[LogSummary], object]


def inspect(
    logs: AnyLogs,
    grid: str | Template | None = None,
    *,
    tiles: Source | None = None,
    roles: Roles | None = None,
    kinds: Mapping[str, str] | None = None,
    on_read: SummaryCallback | None = None,
) -> LogSummary:
    """Reads and validates logs as `train` does, which describes the arguments.

    Raises:
        InputError: If the logs cannot be read. Also, after `on_read` has been called, if a feature
            leaks the click or the tile, or the logs need `roles.short_pages`.
    """
    source = LogSource.from_arguments(logs, grid, tiles, roles, kinds)
    with create_temporary_cache() as cache_directory:
        shards = source.open(cache_directory)
        summary = LogSummary.from_shards(shards)
        if on_read:
            on_read(summary)
        validate_logs(shards.load_first())
    return summary


def train(
    logs: AnyLogs,
    grid: str | Template | None = None,
    *,
    out: str | os.PathLike[str],
    tiles: Source | None = None,
    roles: Roles | None = None,
    kinds: Mapping[str, str] | None = None,
    settings: Settings | None = None,
    seed: int = 0,
    progress: bool = True,
    warm_start: bool = False,
    force: bool = False,
    rules: Rules | None = None,
    new_schema: bool = False,
    on_read: SummaryCallback | None = None,
) -> LayoutModel | None:
    """Trains a model on click logs, evaluates it, and publishes it as the next version in `out`.

    It uses the devices of `find_strategy`. If it is interrupted, the same call resumes.

    Args:
        logs: A DataFrame, files, the rerank data, or the result of `read_logs` or `read_shards`.
        grid: Rows x columns, such as `"5x6"`. It is passed to `read_logs` with `roles` and `kinds`.
        out: The model directory.
        tiles: Instead of `grid`, a DataFrame or a file for `read_tiles`.
        settings: Model sizes and training budgets.
        seed: The same logs, settings and seed give the same model on one CPU. It also seeds
            the global generators of Python, NumPy and TensorFlow.
        progress: Whether to show progress bars.
        warm_start: Whether to continue from the newest version in `out`.
        force: Whether to publish a model that is clearly worse than that version, or clearly
            behind sorting or greedy selection.
        rules: Constraints on every page. By default, that version's. `Rules()` has none.
        new_schema: Whether the new version may have other inputs or another output shape than that
            version. Without it, new columns are left out, and missing ones are an error.
        on_read: Is called with a summary of the logs, before training starts.

    Returns:
        The new version. Under `TF_CONFIG`, every worker but the chief gets None.

    Raises:
        InputError: If the logs or an argument are invalid. Nothing is then saved.
        NotPublished: If the model is clearly worse than the newest version.
    """
    source = LogSource.from_arguments(logs, grid, tiles, roles, kinds)
    with open_training_job(
        source, Path(out), settings or Settings(), seed, warm_start, rules, new_schema
    ) as job:
        if on_read:
            on_read(LogSummary.from_shards(job.logs, job.rules))
        from tile_tf.pipeline.train import run_training

        version = run_training(job, progress=progress, force=force)
    return LayoutModel(version) if version else None


def tune(
    logs: AnyLogs,
    grid: str | Template | None = None,
    *,
    out: str | os.PathLike[str],
    trials: int,
    tiles: Source | None = None,
    roles: Roles | None = None,
    kinds: Mapping[str, str] | None = None,
    settings: Settings | None = None,
    seed: int = 0,
    progress: bool = True,
    force: bool = False,
    rules: Rules | None = None,
    new_schema: bool = False,
    on_read: SummaryCallback | None = None,
) -> LayoutModel:
    """Searches around `settings`, and then runs `train`, which describes the other arguments.

    The version also gets `config.toml`, and `trials.csv`, which is the model's `trials`.

    Args:
        trials: The number of trials, for the response model and the policy together.
    """
    validate_trials(trials)
    source = LogSource.from_arguments(logs, grid, tiles, roles, kinds)
    with open_training_job(
        source, Path(out), settings or Settings(), seed, rules=rules, new_schema=new_schema
    ) as job:
        if on_read:
            on_read(LogSummary.from_shards(job.logs, job.rules))
        from tile_tf.pipeline.tune import run_tuning

        return LayoutModel(run_tuning(job, trials, progress=progress, force=force))


def evaluate(
    model: str | os.PathLike[str] | LayoutModel,
    logs: AnyLogs,
    *,
    out: str | os.PathLike[str] | None = None,
    roles: Roles | None = None,
    settings: EvaluationSettings | None = None,
    pool_arms: bool = False,
) -> dict[str, Any]:
    """Estimates a model's lift on those pages of the logs that it did not train on.

    Args:
        model: A model directory, whose newest version is used, or one version.
        out: A directory for `report.html` and `metrics.json`.
        roles: By default, those of the model's training. `short_pages` has this default even if
            other roles are given.
        pool_arms: Whether to accept logs that look like an A/B test, which `abtest` analyzes.

    Returns:
        The content of `metrics.json`.

    Raises:
        InputError: If the logs do not fit the model, or it trained on all of them. Also if the
            report would replace or become a part of `logs`, or is inside a model version.
    """
    model = model if isinstance(model, LayoutModel) else LayoutModel(model)
    report_directory = None if out is None else Path(out)
    if report_directory is not None:
        validate_report_directory(report_directory, logs)
    with open_evaluation_job(model.path, logs, roles, pool_arms) as job:
        if report_directory is not None:
            prepare_report_directory(report_directory)
        from tile_tf.pipeline.evaluate import evaluate_version

        return evaluate_version(job, report_directory, settings)


def abtest(
    logs: Source,
    *,
    arm: str,
    control: str | int,
    out: str | os.PathLike[str] | None = None,
    user: str | None = None,
    pre_period: Source | None = None,
    split: Mapping[Any, float] | None = None,
    per: Literal["user", "page"] = "user",
    outcomes: Sequence[str] = (),
    roles: Roles | None = None,
) -> dict[str, Any]:
    """Compares the arms of an A/B test, with intervals that stay valid if it is read daily.

    Args:
        logs: A DataFrame or files, with one row for each impression since the start of the test.
        arm: The column that names each page's arm.
        control: The arm that the others are compared with.
        out: A directory for `report.html` and `metrics.json`.
        user: The column of the randomized unit. By default `user_id`, if it exists. Without one,
            or with `""`, pages are the units.
        pre_period: Logs of the same users from before the test, which reduce the variance (CUPED).
        split: The planned weight of each arm, such as `{"old": 90, "new": 10}`. By default equal.
        per: The denominator of the primary metric. `"page"` has less variance, but is misleading
            if the treatment changes how many pages a user sees.
        outcomes: Numeric columns to report, beside those that are inferred to be outcomes.
        roles: Only `page`, `item`, `click`, `value`, `time` and `ignore` apply.

    Returns:
        The content of `metrics.json`.

    Raises:
        InputError: If the logs or an argument are invalid. Also if the report would replace or
            become a part of an input, or is inside a model version.
    """
    from tile_tf.pipeline.abtest import ExperimentDesign, run_abtest  # It imports Matplotlib.

    outcomes = [outcomes] if isinstance(outcomes, str) else outcomes
    design = ExperimentDesign(arm, control, user, split, per, outcomes, roles or Roles())
    report_directory = None if out is None else Path(out)
    if report_directory is not None:
        validate_report_directory(report_directory, logs)
        validate_report_directory(report_directory, pre_period)
    return run_abtest(logs, pre_period, design, report_directory)
