"""Draws a trial's plots, as SVG files."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ndr_core.arrays import Array
from ndr_core.evaluation import curves
from ndr_core.evaluation.curves import Curve
from ndr_core.evaluation.measuring import Result, measure
from ndr_core.evaluation.trials import Trial
from ndr_core.methods.catalogue import METHODS
from ndr_core.methods.lab import Lab
from ndr_core.methods.retrieval import Retrieval

# The plot of iterations shows these, if no method that was asked for has a filter.
FILTERED = ("sift-a", "sift-r")
# More would make a page that nobody reads. The hardest are shown.
MOST_EDITS = 100
_STYLES: list[dict[str, Any]] = [
    {"marker": marker, "color": colormaps["tab10"](i)} for marker, i in product("os^D", range(10))
]
# Text stays text, even an edit's name with dollar signs in it, and the same figures give the same file.
_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "ndr", "text.parse_math": False}


def draw_plots(lab: Lab, trial: Trial, results: Mapping[str, Result], folder: Path) -> Iterator[Path]:
    """Measures what each plot needs beyond the results, and yields its file."""
    measured = "Micro-AP" if trial.detection else "Mean average precision at 100"
    if recalls := {name: each.detection.recall_by_edit for name, each in results.items() if each.detection}:
        yield draw_recalls(recalls, folder / "recall-by-edit.svg")
    by_scale = {name: curves.against_scale(lab, METHODS[name], trial) for name in results}
    yield draw_curves(by_scale, "Pictures in the collection", measured, folder / "accuracy-by-scale.svg")
    filtered = {name: each for name, each in METHODS.items() if isinstance(each, Retrieval) and each.filter}
    names = [name for name in results if name in filtered] or FILTERED
    by_iterations = {name: curves.against_iterations(lab, filtered[name], trial) for name in names}
    yield draw_curves(by_iterations, "Iterations", measured, folder / "accuracy-by-iterations.svg")
    qoss = results.get("qoss") or measure(lab, METHODS["qoss"], trial)
    yield draw_survivors(qoss.survivors, folder / "qoss-survivors.svg")


@contextmanager
def plot(path: Path, height: float = 4) -> Iterator[Axes]:
    """Axes in the project's style. What is labelled on them goes into a legend."""
    with rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The viewer draws the text, in fonts of its own.
        figure = Figure(figsize=(7.5, height), layout="constrained")
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        yield axes
        columns = 1 + len(axes.get_legend_handles_labels()[1]) // int(4 * height)
        figure.legend(loc="outside right upper", frameon=False, ncols=columns)
        figure.savefig(path, metadata={"Date": None})


def draw_recalls(recalls: Mapping[str, Mapping[str, float]], path: Path) -> Path:
    """Each method's recall by edit, with the hardest edits at the top."""
    edits = sorted(next(iter(recalls.values())), key=lambda edit: -sum(each[edit] for each in recalls.values()))
    edits = edits[-MOST_EDITS:]
    with plot(path, max(3, 1 + 0.2 * len(edits))) as axes:
        # Methods that agree would hide one another.
        for (name, each), style, lift in zip(
            recalls.items(), _STYLES, np.linspace(0.2, -0.2, len(recalls)), strict=False
        ):
            axes.plot([100 * each[edit] for edit in edits], np.arange(len(edits)) + lift, ls="", label=name, **style)
        axes.set_yticks(range(len(edits)), ["".join(filter(str.isprintable, edit[:40])) for edit in edits])
        axes.set(xlim=(-3, 103), ylim=(-1, len(edits)), xlabel="Copies found (%)")
        axes.grid(axis="y", color="#e6e6e6")
    return path


def draw_curves(lines: Mapping[str, Curve], across: str, measured: str, path: Path) -> Path:
    with plot(path) as axes:
        for (name, curve), style in zip(lines.items(), _STYLES, strict=False):
            axes.plot(list(curve), list(curve.values()), label=name, markersize=4, **style)
        axes.set(xlabel=across, ylabel=measured)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return path


def draw_survivors(survivors: Array, path: Path) -> Path:
    with plot(path) as axes:
        for counts, name, style in zip(survivors.T, ("All pictures", "True copies"), _STYLES, strict=False):
            axes.plot(counts, label=name, markersize=4, **style)
        axes.set(xlabel="Iteration of QOSS (0 is the rough filter)", ylabel="Survivors of a query, on average")
        axes.set_yscale("symlog", linthresh=1)
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return path
