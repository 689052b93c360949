"""The first stage of `train`, `tune` and `evaluate`: reading, validation and the split.

It runs before TensorFlow is imported, so that invalid input is rejected at once.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from tile_tf.artifacts.manifest import Manifest
from tile_tf.artifacts.outputs import validate_model_directory
from tile_tf.artifacts.provenance import Provenance
from tile_tf.artifacts.workspace import Workspace, create_temporary_cache, open_workspace
from tile_tf.data.pages import Logs, ShortPageReading
from tile_tf.data.rules import Rules
from tile_tf.data.schema import Roles, ShortPageCause
from tile_tf.data.schema_alignment import align_shards
from tile_tf.data.shards import Shards
from tile_tf.errors import InputError, InputWarning
from tile_tf.logs.experiments.detection import reject_experiment_logs
from tile_tf.logs.page_index import find_differences
from tile_tf.logs.short_pages import apply_reading
from tile_tf.logs.validation.checks import (
    describe_ambiguous_reading,
    validate_logs,
    warn_about_drift,
)
from tile_tf.pipeline.previous_version import (
    PreviousVersion,
    find_previous_version,
    find_published_inputs,
    warn_about_dropped_rules,
)
from tile_tf.pipeline.sources import AnyLogs, LogSource
from tile_tf.settings import Settings
from tile_tf.utils.cluster_config import Worker

MAX_TRIALS = 1_000
MAX_SEED = 2**31 - 1


@dataclass(frozen=True)
class TrainingJob:
    """Validated logs, their split, and where the model goes.

    Attributes:
        is_held_out: bool `[pages]`, the pages that are used only for evaluation.
        previous: The version that the new one must not be clearly worse than.
        warm_start: Whether training continues from `previous`.
    """

    logs: Shards
    is_held_out: np.ndarray
    output_directory: Path
    settings: Settings
    seed: int
    previous: PreviousVersion | None
    warm_start: bool
    rules: Rules
    worker: Worker
    workspace: Workspace

    @cached_property
    def training(self) -> Shards:
        return self.logs.select(~self.is_held_out)

    @cached_property
    def held_out(self) -> Shards:
        return self.logs.select(self.is_held_out)


@dataclass(frozen=True)
class EvaluationJob:
    """A version, the pages that it was not trained on, and the number of other pages."""

    version_directory: Path
    unseen: Shards
    skipped_page_count: int


@contextmanager
def open_training_job(
    source: LogSource,
    output_directory: Path,
    settings: Settings,
    seed: int = 0,
    warm_start: bool = False,
    rules: Rules | None = None,
    new_schema: bool = False,
) -> Iterator[TrainingJob]:
    """Reads and validates the logs. If the block is interrupted, the same job can resume.

    Args:
        rules: By default, those of the newest version.
        new_schema: Whether the new version may have other inputs than the newest one.

    Raises:
        InputError: If the logs or an argument are invalid.
    """
    if not 0 <= seed <= MAX_SEED:
        raise InputError(f"`seed` must be from 0 to {MAX_SEED}. Received: {seed}.")
    if warm_start and new_schema:
        raise InputError("`warm_start` keeps the features, so it cannot be used with `new_schema`.")
    validate_model_directory(output_directory, source.logs)
    published = find_published_inputs(output_directory)
    current_rules = published.manifest.rules if published else Rules()
    rules = current_rules if rules is None else rules
    source, worker = replace(source, rules=rules), Worker.from_environment()
    with open_workspace(output_directory) as workspace:
        if not worker.is_single_worker:
            from tile_tf.distribute.cluster import find_strategy

            find_strategy()  # It must precede TensorFlow operations, which read the rerank data.
        logs = source.open(workspace.cache)
        if published and not new_schema:
            reopen = None if source.is_parsed else partial(source.open_with_kinds, workspace.cache)
            logs = published.restrict_logs(logs, source.kinds or {}, reopen, rules)
        _validate(logs.load_first(), rules)
        warn_about_dropped_rules(current_rules, rules)
        is_held_out = _split(logs, settings.evaluation.held_out)
        reader = None if source.is_parsed else partial(source.open, workspace.cache)
        previous = find_previous_version(output_directory, logs, warm_start, reader)
        if warm_start and previous:
            logs = previous.extend_schema(logs)
            rules.resolve_features(logs.schema)
            is_held_out &= previous.provenance.find_unseen_pages(logs)
            if not is_held_out.any():
                raise InputError(
                    f"{previous.path} may have trained on every page that would be held out. "
                    "Give newer logs, in which each page has a new id."
                )
        yield TrainingJob(
            logs=logs,
            is_held_out=is_held_out,
            output_directory=output_directory,
            settings=settings,
            seed=seed,
            previous=previous,
            warm_start=warm_start and previous is not None,
            rules=rules,
            worker=worker,
            workspace=workspace,
        )


@contextmanager
def open_evaluation_job(
    version_directory: Path, logs: AnyLogs, roles: Roles | None, pool_arms: bool = False
) -> Iterator[EvaluationJob]:
    """Reads `logs` with a version's schema. `roles` default to those of its training.

    Raises:
        InputError: If the logs do not fit the model, or it trained on all of them. Also if they
            look like an A/B test, unless `pool_arms`.
    """
    manifest, provenance = Manifest.read(version_directory), Provenance.read(version_directory)
    # No time column is needed, because the pages are not split.
    reading_roles = replace(roles or provenance.roles, time=None)
    source = LogSource(logs, manifest.template, reading_roles, use_test_split=True)
    if source.is_parsed and roles is not None:
        raise InputError("These logs are read already: roles cannot apply.")
    with create_temporary_cache() as cache_directory:
        shards = source.open(cache_directory, manifest.schema)
        if not pool_arms and not isinstance(logs, Logs | Shards):
            reject_experiment_logs(logs, shards.load_first().source)
        shards, missing = align_shards(shards, manifest.schema)
        if missing or shards.template != manifest.template:
            cause = f"the {missing[0].kind} {missing[0].name!r}" if missing else "other tiles"
            raise InputError(
                f"These logs do not fit {version_directory}, which was trained with {cause}. Read "
                "them with its template, and with like=its schema."
            )
        shards = _apply_trained_reading(shards, provenance.roles.short_pages)
        warn_about_drift(shards.load_first().pages)
        is_unseen = provenance.find_unseen_pages(shards)
        if not is_unseen.any():
            raise InputError(
                f"{version_directory} may have trained on all {len(shards):,} of these pages. Give "
                "newer logs, in which each page has a new id."
            )
        yield EvaluationJob(version_directory, shards.select(is_unseen), int((~is_unseen).sum()))


def validate_trials(trials: int) -> None:
    if not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"`trials` must be from 1 to {MAX_TRIALS:,}. Received: {trials}.")
    if not Worker.from_environment().is_single_worker:
        raise InputError(
            "tune runs on one machine. Unset TF_CONFIG, and afterwards give its config.toml to "
            "train on the cluster."
        )


def _apply_trained_reading(shards: Shards, trained_cause: ShortPageCause | None) -> Shards:
    """Replaces an inferred reading of short pages by the version's, if it recorded one."""
    first = shards.load_first()
    if trained_cause and not first.roles.short_pages:
        return shards.map(partial(apply_reading, reading=ShortPageReading(trained_cause)))
    if message := describe_ambiguous_reading(first):
        warnings.warn(f"{message} They are read as complete.", InputWarning, stacklevel=2)
    return shards


def _validate(logs: Logs, rules: Rules) -> None:
    validate_logs(logs)
    pages = logs.pages
    for feature in rules.resolve_features(logs.schema):
        values = pages.columns[feature.name]
        page_values = np.repeat(values[pages.starts], pages.sizes)
        varies_within_pages = find_differences(values, page_values).any()
        varies = find_differences(values, values[:1]).any()
        if varies and not varies_within_pages and pages.sizes.max() > 1:
            raise InputError(
                f"A rule names {feature.name!r}, which describes the page, not its items."
            )


def _split(logs: Shards, held_out_fraction: float) -> np.ndarray:
    """Returns bool `[pages]`, True for the held-out pages."""
    is_held_out = logs.compute_held_out_mask(held_out_fraction)
    has_rewards = any(shard.rewards.any() for shard in logs.select(~is_held_out))
    if not is_held_out.any() or not has_rewards:
        missing = "no click to train on" if is_held_out.any() else "no page to evaluate on"
        raise InputError(
            f"{len(logs)} pages are too few: splitting them with held_out={held_out_fraction} "
            f"leaves {missing}. Give at least a few hundred pages."
        )
    return is_held_out
