import json
import shutil
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd
import pytest
import tensorflow as tf

import tile_tf
from tile_tf.cli.main import main
from tile_tf.trainers import paper
from tile_tf.trainers.paper import experiment
from tile_tf.trainers.paper.experiment_data import ExperimentData
from tile_tf.trainers.paper.job_runner import JobRunner
from tile_tf.trainers.paper.methods import METHODS
from tile_tf.trainers.paper.workers import open_worker_pool

PLAN = replace(
    paper.QUICK,
    cells=(paper.Cell("diverse", "Col"), paper.Cell("diverse", "Real")),
    pages=400,
    validation_pages=16,
    test_pages=16,
    steps=25,
    visitors=32,
    preference_steps=40,
)
BASELINES = [name for key in ("wide_deep", "deconv", "pointer") for name in METHODS[key].row_names]
POLICY_METHODS = ("deconv", "pointer", "paper", "default")


@contextmanager
def open_pool_with_eager_policies(store, plan, data_directory, process_count):
    """Wraps `open_worker_pool`, but trains the policies eagerly in this process, for one step.

    Compiling them would take most of the run's time, and no test depends on their scores.
    """
    runner = JobRunner(ExperimentData.open(store, plan, data_directory), replace(plan, steps=1))

    def run_jobs(jobs):
        yield from run_in_workers([job for job in jobs if job.method not in POLICY_METHODS])
        tf.config.run_functions_eagerly(True)
        try:
            for job in jobs:
                if job.method in POLICY_METHODS:
                    store.save_result(job.name, runner.run(job))
                    yield job
        finally:
            tf.config.run_functions_eagerly(False)

    with open_worker_pool(store, plan, data_directory, process_count) as run_in_workers:
        yield run_jobs


@pytest.fixture(scope="module")
def finished_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(experiment, "open_worker_pool", open_pool_with_eager_policies)
        return paper.run(tmp_path_factory.mktemp("paper"), PLAN, processes=1).parent


@pytest.mark.slow
def test_run_writes_tables_with_published_values_and_data_source(finished_directory):
    table = pd.read_csv(finished_directory / "table1.csv").set_index(["method", "order", "metric"])
    ndcg = table.xs(("Col", "ndcg"), level=["order", "metric"])
    assert set(ndcg.index) > {*BASELINES, "Random", "Search", "Score and sort"}
    means = ndcg["mean"]
    assert means[["Search", "Col-W&D"]].min() > means[["Row-W&D", "Z-W&D", "Random"]].max()
    assert ndcg.published["Col-Pointer"] == 0.876
    assert set(table.data) == {"synthetic"}
    report = (finished_directory / "report.md").read_text(encoding="utf-8")
    assert "**synthetic**" in report
    assert "too small to test the claims" in report
    assert (finished_directory / "figure3.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_run_resumes_only_missing_jobs_with_identical_scores(finished_directory, tmp_path):
    directory = shutil.copytree(finished_directory, tmp_path / "copy")
    # In the first run, this job reused the compiled model of an earlier job.
    (directory / "jobs" / "score_and_sort" / "diverse_Real_0.json").unlink()
    # A second missing job starts a second process.
    (directory / "jobs" / "Random" / "diverse_Col_0.json").unlink()
    mtimes = {path: path.stat().st_mtime_ns for path in directory.glob("jobs/*/*.json")}
    paper.run(directory, PLAN, processes=2)
    assert mtimes == {path: path.stat().st_mtime_ns for path in mtimes}
    expected = (finished_directory / "scores.csv").read_bytes()
    assert (directory / "scores.csv").read_bytes() == expected


@pytest.mark.slow
def test_run_rejects_different_plan(finished_directory):
    with pytest.raises(tile_tf.InputError, match="differs in: steps"):
        paper.run(finished_directory, replace(PLAN, steps=26))
    assert json.loads((finished_directory / "setup.json").read_text())["steps"] == 25


def test_paper_command_preserves_unrelated_files(tmp_path, capsys):
    content = '{"unrelated": 1}'
    for name in ("report.md", "setup.json"):
        (tmp_path / name).write_text(content)
        for path, cause in ((tmp_path, "is not empty"), (tmp_path / name, "is a file")):
            assert main(["paper", "--quick", "--out", str(path)]) == 2
            assert cause in capsys.readouterr().err
        assert (tmp_path / name).read_text() == content


def test_run_rejects_different_data_files(tmp_path):
    output_directory, data_directory = tmp_path / "out", tmp_path / "files"
    data_directory.mkdir()
    (data_directory / "rec_test_set.sample.txt").write_text("not a page")
    with pytest.raises(tile_tf.InputError, match="line 1"):
        paper.run(output_directory, PLAN, data_directory)
    (output_directory / "world").mkdir()  # Marks the click models as fitted.
    (data_directory / "set1.train.txt.part1").write_text("not a page")
    with pytest.raises(tile_tf.InputError, match="differs in: data"):
        paper.run(output_directory, PLAN, data_directory)


@pytest.mark.slow
def test_run_compiles_every_method_with_xla(tmp_path):
    paper.run(tmp_path, PLAN, processes=2)
    assert pd.read_csv(tmp_path / "scores.csv").ndcg.between(0, 1).all()
