"""The report's charts, as SVG data URIs. They contain no text from the logs."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tile_tf.data.pages import Logs
from tile_tf.evaluation.estimators import Z_95

_BIN_COUNT = 10
_BLUE, _GREY = "#1c5d99", "#868e96"


def plot_calibration(logs: Logs, click_probabilities: np.ndarray) -> str:
    """Plots observed against predicted click rates, in bins of equal impression count.

    Args:
        click_probabilities: `[pages, tiles]`, the predictions for the logged layouts.
    """
    probabilities, clicks = click_probabilities[logs.filled], logs.clicks[logs.filled]
    bins = np.array_split(np.argsort(probabilities), min(_BIN_COUNT, len(clicks)))
    predicted, observed, counts = np.array(
        [(probabilities[indices].mean(), clicks[indices].mean(), len(indices)) for indices in bins]
    ).T
    figure = Figure((4.6, 3.4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "Predicted", "ylabel": "Observed click rate"})
    axes.axline((0, 0), slope=1, color=_GREY, linestyle="--", linewidth=1)
    half_widths = Z_95 * np.sqrt(np.maximum(observed * (1 - observed), 1 / counts) / counts)
    axes.errorbar(predicted, observed, half_widths, fmt="o", color=_BLUE, markersize=4)
    axes.set(xlim=(0, None), ylim=(0, None))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _encode_data_uri(figure)


def plot_scroll_curve(curves: dict[str, list[float | None] | None]) -> str:
    """Plots the `behaviour.scroll_curve` entry of `metrics.json`."""
    figure = Figure((4.2, 3), layout="constrained")
    labels = {"xlabel": "Row (1 is the top)", "ylabel": "Visits that reach the row"}
    axes = figure.subplots(subplot_kw=labels)
    for name, style, colour in [("model", ".-", _BLUE), ("observed", "x--", _GREY)]:
        if curve := curves[name]:
            rows = np.arange(len(curve)) + 1
            axes.plot(rows, np.array(curve, float), style, color=colour, label=name.capitalize())
    axes.set(ylim=(0, 1.05))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    return _encode_data_uri(figure)


def plot_training_curves(history: dict[str, Any]) -> str:
    """Plots the log loss and the reward by epoch, from the `history` entry of `metrics.json`."""
    response, policy = history["response"], history["policy"]
    figure = Figure((9.2, 3), layout="constrained")
    loss_axes, reward_axes = figure.subplots(1, 2, subplot_kw={"xlabel": "Epoch"})
    epochs = np.arange(len(response["log_loss"])) + 1
    loss_axes.plot(epochs, response["log_loss"], "o-", color=_GREY, label="Training pages")
    loss_axes.plot(epochs, response["val_log_loss"], "o-", color=_BLUE, label="Held-out pages")
    loss_axes.set(title="Response model", ylabel="Log loss (lower is better)")
    loss_axes.legend(frameon=False)
    reward_axes.plot(policy["start_val_reward"] + policy["val_reward"], "o-", color=_BLUE)
    reward_axes.set(title="Tile Network", ylabel="Predicted reward per page")
    for axes in (loss_axes, reward_axes):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.ticklabel_format(axis="y", useOffset=False)
    return _encode_data_uri(figure)


def _encode_data_uri(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
