"""Device discovery and the warnings at start, with a mock file system and mock strategies."""

import json
import runpy
import warnings
from pathlib import Path
from unittest import mock

import pytest
import tensorflow as tf

import tile_tf
from tile_tf.distribute import devices
from tile_tf.errors import InputWarning
from tile_tf.trainers import paper
from tile_tf.trainers.paper.workers import open_worker_pool

find_uncached_strategy = tile_tf.find_strategy.__wrapped__
DRIVER_FILES = {"dev/nvidia0": ""}


def describe_pci_device(vendor, pci_class):
    directory = "sys/bus/pci/devices/0000:01:00.0"
    return {f"{directory}/vendor": f"{vendor}\n", f"{directory}/class": f"{pci_class}\n"}


@pytest.fixture(autouse=True)
def create_system_files(monkeypatch, tmp_path):
    """Mocks a machine on which TensorFlow finds no GPU."""
    monkeypatch.setattr(devices, "_FILE_SYSTEM_ROOT", tmp_path)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def create_files(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)

    return create_files


@pytest.mark.parametrize(
    ("files", "visible_devices", "expected"),
    [
        (DRIVER_FILES, None, "gpu extra, which has the CUDA libraries"),
        (DRIVER_FILES, "0,1", "gpu extra"),
        (DRIVER_FILES, "GPU-8932f937", "gpu extra"),
        ({"usr/lib/wsl/lib/libcuda.so.1": ""}, None, "gpu extra"),
        (describe_pci_device("0x10de", "0x030200"), None, "Install the NVIDIA driver"),
    ],
)
def test_find_strategy_warns_about_unusable_gpu(
    create_system_files, monkeypatch, files, visible_devices, expected
):
    create_system_files(files)
    if visible_devices:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    with pytest.warns(InputWarning, match=f"runs on the CPU.*{expected}"):
        find_uncached_strategy()


@pytest.mark.parametrize(
    ("files", "visible_devices", "gpus"),
    [
        ({}, "0", []),
        (describe_pci_device("0x8086", "0x030000"), "0", []),  # An Intel GPU.
        (describe_pci_device("0x10de", "0x060400"), "0", []),  # An NVIDIA PCI bridge.
        (DRIVER_FILES, "", []),
        (DRIVER_FILES, "-1", []),
        (DRIVER_FILES, "0", ["GPU:0"]),
    ],
)
def test_warn_about_unusable_gpu_is_silent_for_absent_hidden_or_usable_gpu(
    create_system_files, monkeypatch, files, visible_devices, gpus
):
    create_system_files(files)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: gpus)
    with warnings.catch_warnings(action="error"):
        devices.warn_about_unusable_gpu()


def test_open_worker_pool_warns_about_unusable_gpu(create_system_files):
    create_system_files(DRIVER_FILES)
    with pytest.warns(InputWarning, match="gpu extra"), open_worker_pool(None, None, None, 1):
        pass


def test_find_strategy_warns_about_port_before_listening(monkeypatch):
    cluster = {"chief": ["127.0.0.1:2222"], "worker": ["127.0.0.1:2223"]}
    config = {"cluster": cluster, "task": {"type": "worker", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    with (
        mock.patch.object(tf.distribute, "MultiWorkerMirroredStrategy") as create_strategy,
        warnings.catch_warnings(action="error", category=InputWarning),
        pytest.raises(InputWarning, match=r"port 2223 of every network interface.*run code"),
    ):
        find_uncached_strategy()
    create_strategy.assert_not_called()


@pytest.mark.parametrize(
    ("replica_count", "expected"),
    [(1, "GPU:0"), (2, "GPU:0, GPU:1"), (4, "GPU:0, GPU:1 (4 replicas on all workers)")],
)
def test_print_devices_names_used_gpus(monkeypatch, capsys, replica_count, expected):
    paths = [f"/job:worker/replica:0/task:0/device:GPU:{index}" for index in range(2)]
    gpus = [tf.config.LogicalDevice(path, "GPU") for path in paths]
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda _: gpus)
    strategy = mock.Mock(num_replicas_in_sync=replica_count)
    strategy.extended.worker_devices = paths
    devices.print_devices(strategy, visible=True)
    assert capsys.readouterr() == ("", f"Devices: {expected}\n")


@pytest.mark.parametrize("progress", [True, False])
def test_train_prints_devices_only_with_progress(logs, tmp_path, capsys, progress):
    with (
        mock.patch("tile_tf.pipeline.fit.ResponseStage", side_effect=NotImplementedError),
        pytest.raises(NotImplementedError),
    ):
        tile_tf.train(logs, out=tmp_path / "model", progress=progress)
    assert ("Devices: " in capsys.readouterr().err) == progress


@pytest.mark.parametrize("progress", [True, False])
def test_tune_prints_devices_before_search(logs, tmp_path, capsys, progress):
    with (
        mock.patch("tile_tf.pipeline.tune.ResponseStage", side_effect=NotImplementedError),
        pytest.raises(NotImplementedError),
    ):
        tile_tf.tune(logs, out=tmp_path / "model", trials=3, progress=progress)
    assert ("Devices: " in capsys.readouterr().err) == progress


@pytest.mark.parametrize("progress", [True, False])
def test_paper_run_prints_devices_only_with_progress(tmp_path, capsys, progress):
    with (
        mock.patch.object(paper.experiment.ExperimentData, "open", side_effect=NotImplementedError),
        pytest.raises(NotImplementedError),
    ):
        paper.run(tmp_path / "paper", paper.QUICK, progress=progress)
    assert ("Devices: " in capsys.readouterr().err) == progress


def test_setup_gpu_extra_requires_cuda_libraries(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[3])
    with mock.patch("setuptools.setup") as setup:
        runpy.run_path("setup.py")
    (requirement,) = setup.call_args.kwargs["extras_require"]["gpu"]
    assert requirement.startswith("tensorflow[and-cuda]")
