"""Training on two logical CPUs and on two workers, against a single device."""

import json
import re
import subprocess
import sys
from functools import partial

import cluster
import numpy as np
import pytest
import replicas
import tensorflow as tf
from helpers import SHOP

import tile_tf

SHORT_TRAINING = "[response]\nsteps = 100\n[policy]\nsteps_per_epoch = 2\nmax_epochs = 1"
PRINT_SOCKETS = """
import pathlib, tile_tf
from tile_tf.distribute.cluster import is_equal_on_all_workers
strategy = tile_tf.find_strategy()
print(*(path.read_text() for path in pathlib.Path("/proc/net").glob("tcp*")))
is_equal_on_all_workers(strategy, "")  # Neither worker exits before both have printed.
"""


@pytest.fixture(autouse=True)
def disable_llvm_optimization(monkeypatch):
    """Shortens XLA compilation in the subprocesses, which take too few steps to amortize it."""
    flags = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
    monkeypatch.setenv("XLA_FLAGS", flags)


@pytest.fixture(scope="module")
def network_namespace():
    if error := cluster.find_namespace_error():
        pytest.skip(f"Workers bind every interface, so they need a network namespace: {error}")


@pytest.fixture(scope="module")
def single_device_results():
    return replicas.run_training_steps(tf.distribute.get_strategy())[0]


def assert_results_match(output, single_device_results):
    """Checks the output of `replicas.py`, which uses every workaround in `ReplicatedModel`."""
    results = json.loads(output)
    assert results["replica_count"] == 2
    assert results["nonzero_seed_fraction"] == 0.5
    for name, expected in single_device_results.items():
        assert np.abs(expected).max() > 1e-3
        np.testing.assert_allclose(results[name], expected, atol=1e-5, rtol=1e-6, err_msg=name)


@pytest.mark.slow
def test_fit_on_two_devices_matches_single_device(single_device_results):
    output = subprocess.check_output([sys.executable, replicas.__file__])
    assert_results_match(output, single_device_results)


@pytest.mark.slow
def test_fit_on_two_workers_matches_single_device(network_namespace, single_device_results):
    for worker in cluster.run_workers(sys.executable, replicas.__file__):
        assert worker.returncode == 0, worker.stderr[-2000:]
        assert_results_match(worker.stdout, single_device_results)


@pytest.mark.slow
def test_find_strategy_warning_matches_listening_socket(network_namespace):
    """If a TensorFlow release binds the address in `TF_CONFIG`, remove the warning."""
    for rank, worker in enumerate(cluster.run_workers(sys.executable, "-c", PRINT_SOCKETS)):
        assert worker.returncode == 0, worker.stderr[-2000:]
        port = 2222 + rank
        assert f"listens on port {port} of every network interface" in worker.stderr
        assert re.search(rf" 0+:{port:04X} 0+:0000 0A ", worker.stdout)  # 0A is TCP_LISTEN.


@pytest.mark.slow
def test_train_command_resumes_after_worker_loss(network_namespace, tmp_path):
    """The workers have separate output directories, so the chief must broadcast its checkpoint."""
    table = SHOP.logs(600)[["page_id", "item_id", "row", "col", "click"]]
    table.to_csv(tmp_path / "logs.csv", index=False)
    (tmp_path / "config.toml").write_text(SHORT_TRAINING)
    arguments = "-m tile_tf train logs.csv --grid 2x3 --config config.toml --out model{rank}"
    run_train = partial(cluster.run_workers, sys.executable, *arguments.split(), directory=tmp_path)
    checkpoint_pattern = "model0/.work/run-*/response.npz"
    chief, _ = run_train(kill_pattern=checkpoint_pattern)
    assert chief.returncode != 0 and not (tmp_path / "model0/1").exists()
    if chief.returncode == 1:  # Otherwise TensorFlow detected the loss first, and aborted.
        assert "Another worker stopped" in chief.stderr and "Traceback" not in chief.stderr

    # A sentinel in the history distinguishes resuming from restarting.
    (checkpoint_path,) = tmp_path.glob(checkpoint_pattern)
    entries = dict(np.load(checkpoint_path))
    metadata = json.loads(entries["notes"].item())
    metadata["history"]["log_loss"][0] = 0.123
    np.savez(checkpoint_path, **entries | {"notes": json.dumps(metadata)})
    for worker in run_train():
        assert worker.returncode == 0, worker.stderr[-2000:]
    history = tile_tf.LayoutModel(tmp_path / "model0").metrics["history"]["response"]
    assert history["log_loss"][0] == 0.123 and len(history["log_loss"]) == 5
    assert not any((tmp_path / "model1").iterdir())
