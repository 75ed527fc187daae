"""An evaluation's plots. Their margins are fixed, as finding them would draw each plot thrice."""

import re
import textwrap
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_pe.evaluation.intervals import with_interval
from napari_pe.evaluation.sensitivity import UNKNOWN, UNTAGGED

_TITLES = {
    "volume_mm3": "Volume, mm³",
    "level": "Level",
    "artery_mm": "Artery's width, mm",
    "hu_below_lumen": "HU below the lumen's",
    "probability": "Highest probability",
    "tag": "Tag",
}
_SHORT = {"segmental": "segm.", "subsegmental": "subseg."}
_MOST_BINS = 6
_MOST_ON_LINEAR_AXIS, _LABEL_INCHES = 20, 0.36
_MARKERS = "osD^vP"


def overview(ks: pd.DataFrame, main: pd.DataFrame) -> Figure:
    """Plot IoU against K, the FROC, the patients' ROC and the agreement of volumes."""
    figure = Figure((10, 7))
    margins = {"left": 0.07, "right": 0.98, "bottom": 0.08, "top": 0.95, "hspace": 0.33}
    (iou, froc), (roc, volumes) = figure.subplots(2, 2, gridspec_kw=margins)
    for name, label in (("slice_iou", "slices with clot"), ("volume_iou", "whole scan")):
        iou.plot(ks["k"], ks[name], "o-", label=label)
        iou.fill_between(ks["k"], ks[f"{name}_low"], ks[f"{name}_high"], alpha=0.15)
    iou.set(ylim=(0, 1), xticks=ks["k"])
    iou.legend(loc="lower center")
    _label(iou, "IoU against K", "K", "IoU")
    _froc(froc, ks)
    positive, sizes = main["true_ml"].to_numpy() > 0, main["mask_ml"].to_numpy()
    if positive.all():
        roc.text(0.5, 0.5, "needs studies with and without clot", ha="center")
    else:
        called = sizes >= np.append(np.inf, np.unique(sizes)[::-1])[:, None]
        roc.plot(called[:, ~positive].mean(axis=1), called[:, positive].mean(axis=1), "o-")
    _label(roc, "Patient-level ROC, by the mask's volume", "1 - specificity", "sensitivity")
    error = main["mask_ml"] - main["true_ml"]
    volumes.plot((main["mask_ml"] + main["true_ml"]) / 2, error, "o")
    for deviations, style in ((0, "-"), (-1.96, "--"), (1.96, "--")):
        level = error.mean() + deviations * np.nan_to_num(error.std())
        volumes.axhline(level, color="grey", ls=style)
    _label(volumes, "Clot volume (Bland-Altman)", "mean of mask and truth, mL", "mask - truth, mL")
    return figure


def _froc(axes: Axes, ks: pd.DataFrame) -> None:
    """One noisy voter gives K = 1 thousands of false lesions, so the axis may be logarithmic."""
    places, across = ks[["false_lesions", "sensitivity"]].to_numpy(float), "false lesions a scan"
    axes.plot(*places.T, "o-")
    if (most := places[:, 0].max()) > _MOST_ON_LINEAR_AXIS:
        axes.set_xscale("symlog", linthresh=1)
        axes.xaxis.set_major_formatter("{x:g}")
        across += " (logarithmic above 1)"
    left = -0.2 if most > _MOST_ON_LINEAR_AXIS else -0.05 * (most or 1)
    axes.set(xlim=(left, 1.15 * most or 1), ylim=(-0.1, 1.1))
    _label(axes, "Lesion FROC, by K", across, "share of lesions hit")
    inches = axes.transData.transform(places) / axes.figure.dpi
    runs: list[list[int]] = []  # Successive Ks that lie together share a label.
    for i, place in enumerate(inches):
        if runs and np.hypot(*(place - inches[runs[-1][0]])) < _LABEL_INCHES / 2:
            runs[-1].append(i)
        else:
            runs.append([i])
    for i, run in enumerate(runs):
        name = "-".join(dict.fromkeys(str(ks["k"].iloc[end]) for end in (run[0], run[-1])))
        offset = (0, -13) if i % 2 else (0, 6)
        place = tuple(places[run[len(run) // 2]])
        axes.annotate(name, place, offset, textcoords="offset points", ha="center", size=8)


def sensitivity(table: pd.DataFrame) -> Figure:
    """Plot rows of the sensitivity table: a panel for each measure, a colour for each method."""
    figure = Figure()
    counts = table["hit"].astype(str) + "/" + table["lesions"].astype(str)
    for axes in _panels(figure, table.assign(note=counts), "method", "sensitivity"):
        axes.set(ylim=(-0.05, 1.05), yticks=[0, 0.5, 1])
    figure.supylabel("share of lesions hit", x=0.008, size=10)
    return figure


def differences(table: pd.DataFrame) -> Figure:
    """Plot rows of the comparison table likewise, with a colour for each method set against."""
    figure = Figure()
    counts = table["count"].astype(str).groupby([table["by"], table["bin"]])
    table = table.assign(
        note="n = " + counts.transform(lambda own: ", ".join(own.unique())),
        pair=table["method"] + " less " + table["against"],
    )
    for axes in _panels(figure, table, "pair", "difference"):
        axes.axhline(0, color="grey", lw=1, zorder=0)
        axes.set(ylim=(-1.08, 1.08), yticks=[-1, -0.5, 0, 0.5, 1])
    figure.supylabel("difference in the share of lesions hit", x=0.008, size=10)
    return figure


def _panels(figure: Figure, table: pd.DataFrame, series: str, value: str) -> Iterator[Axes]:
    """Draw a panel for each measure that is known of any lesion, and yield it."""
    known = set(table["by"][~table["bin"].isin([UNKNOWN, UNTAGGED])])
    measures, names = [by for by in _TITLES if by in known], list(table[series].unique())
    rows = -(-len(measures) // 3)
    figure.set_size_inches(10, height := 2.7 * rows + 0.4)
    grid = figure.add_gridspec(
        rows, 3, left=0.075, right=0.99, bottom=0.62 / height, top=1 - 0.65 / height, hspace=0.55
    )
    for place, by in enumerate(measures):
        axes, own = figure.add_subplot(grid[place]), table[table["by"] == by]
        bins = own.drop_duplicates("bin")
        title = _TITLES[by] + f": the first {_MOST_BINS} of {len(bins)}" * (len(bins) > _MOST_BINS)
        at = {name: i for i, name in enumerate(bins["bin"][:_MOST_BINS])}
        for i, name in enumerate(names):
            drawn = own[(own[series] == name) & own["bin"].isin(at)]
            x = drawn["bin"].map(at).to_numpy(float) + 0.6 * ((i + 0.5) / len(names) - 0.5)
            y, low, high = drawn[with_interval(value)].to_numpy(float).T
            axes.vlines(x, low, high, color=f"C{i}")
            axes.plot(x, y, _MARKERS[i % len(_MARKERS)], color=f"C{i}", ms=5)
            unsure = np.isnan(low)
            axes.plot(x[unsure], y[unsure], _MARKERS[i % len(_MARKERS)], color="white", ms=2.5)
        width = 44 // len(at)
        ticks = [f"{_wrapped(b, width)}\n{note}" for b, note in zip(at, bins["note"], strict=False)]
        axes.set_xticks(range(len(at)), ticks, size=8, parse_math=False)
        axes.set_xlim(-0.6, len(at) - 0.4)
        axes.set_title(title, y=1, size=11)
        axes.xaxis.set_label_coords(0.5, 0)
        axes.yaxis.set_label_coords(0, 0.5)
        axes.spines[["top", "right"]].set_visible(False)
        if place == 0:
            legend = figure.legend(
                axes.lines[::2], names, loc="upper center", ncols=4, frameon=False
            )
            for text in legend.get_texts():
                text.set_parse_math(False)  # A user's name for a voter is no formula.
        yield axes


def _wrapped(label: str, width: int) -> str:
    label = _SHORT.get(label) or re.sub(r"^([\d.]+) or more$", r"≥ \1", label)
    return textwrap.fill(label, max(width, 7), max_lines=2, placeholder="…")


def _label(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set_title(title, y=1)
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_label_coords(0.5, -0.12)
    axes.yaxis.set_label_coords(-0.11, 0.5)
