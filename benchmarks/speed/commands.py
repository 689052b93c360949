"""Times CLI commands, each in a new process, on the synthetic shop with 5x6 tiles."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tile_tf

LOGGED_PAGE_COUNT = REQUEST_COUNT = 20_000
CANDIDATE_COUNT = 60
RUN_COUNT = 3


def run_command(command: list[object]) -> tuple[float, float]:
    """Returns the elapsed seconds and the peak memory in GB."""
    start = time.perf_counter()
    devnull = subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=devnull, stderr=devnull)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed with wait status {status}.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def write_data(logs: Path, requests: Path, sample: Path) -> None:
    shop = tile_tf.Shop(5, 6)
    shop.logs(LOGGED_PAGE_COUNT).drop(columns="released").to_csv(logs, index=False)
    table = shop.visits(REQUEST_COUNT, CANDIDATE_COUNT).table.drop(columns="released")
    table.to_csv(requests, index=False)
    table[: 10 * CANDIDATE_COUNT].to_csv(sample, index=False)


def time_commands(directory: Path) -> list[dict]:
    logs, requests = directory / "logs.csv", directory / "requests.csv"
    sample, output = directory / "sample.csv", directory / "layouts.csv"
    model, trees = directory / "model", directory / "trees.txt"
    with ProcessPoolExecutor(1) as pool:  # Children would inherit this step's peak memory.
        pool.submit(write_data, logs, requests, sample).result()
    shutil.rmtree(model, ignore_errors=True)

    cli = ["-m", "tile_tf"]
    peer = [Path(__file__).parents[1] / "lightgbm_baseline.py"]
    commands = {
        "train": ([*cli, "train", logs, "--grid", "5x6", "--out", model], 1),
        "LightGBM: train": ([*peer, "train", logs, trees], 1),
        "layout": ([*cli, "layout", model, requests, "--out", output], RUN_COUNT),
        "LightGBM: layout, scored once": (
            [*peer, "layout", trees, requests, output, "once"],
            RUN_COUNT,
        ),
        "LightGBM: on each tile": ([*peer, "layout", trees, requests, output, "each_tile"], 1),
        "layout, 10 requests": ([*cli, "layout", model, sample, "--out", output], RUN_COUNT),
        "evaluate": ([*cli, "evaluate", model, logs, "--out", directory / "report"], 1),
        "inspect": ([*cli, "inspect", logs, "--grid", "5x6"], RUN_COUNT),
    }
    results = {name: [] for name in commands}
    for run_index in range(RUN_COUNT):
        for name, (command, run_count) in commands.items():
            if run_index < run_count:
                results[name].append(run_command(command))
    return [
        {
            "case": "commands",
            "task": name,
            "calls": len(measurements),
            "s": statistics.median(seconds for seconds, _ in measurements),
            "slowest s": max(seconds for seconds, _ in measurements),
            "GB": max(gigabytes for _, gigabytes in measurements),
        }
        for name, measurements in results.items()
    ]
