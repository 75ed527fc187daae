"""The whole scan's figures: against K, and slice by slice."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from napari_pe.export.figure import palette
from napari_pe.export.figure.page import LINE_MM, Page, text_width
from napari_pe.imaging.scan import Scan
from napari_pe.review.study import Study

CURVES_MM, STRIP_MM = 42.0, 40.0
"""About how tall each part is, with its labels."""
_BESIDE_MM, _BELOW_MM = 10.0, 8.0
"""The room for an axis' ticks and label."""
_Curve = tuple[str, Sequence[float | None], str, str]
"""A label, a value for each K, a colour and a marker."""
_GUIDE: dict[str, Any] = {"color": "0.35", "lw": 0.6, "ls": (0, (3, 2)), "zorder": 0}


def draw_curves(page: Page, left: float, study: Study) -> str:
    """Add two plots against K, side by side, and return their part of the caption."""
    ks, fusion, scores = range(1, len(study.voters) + 1), study.fusion, study.scores
    plots: dict[str, list[_Curve]]
    if scores and len(scores.truth):
        overlaps, ml = [scores.overlap(k) for k in ks], fusion.voxel_mm3 / 1000
        plots = {
            "Overlap": [
                ("Dice", [o.dice for o in overlaps], palette.DICE, "o"),
                ("IoU", [o.iou for o in overlaps], palette.IOU, "s"),
            ],
            "Volume (mL)": [
                ("False negative", [o.missed * ml for o in overlaps], palette.MISSED, "v"),
                ("False positive", [o.false * ml for o in overlaps], palette.FALSE, "^"),
            ],
        }
        shown = "Dice and IoU with the ground truth, and its false negative and positive volumes"
    else:
        plots = {
            "Volume (mL)": [("", [fusion.volume_ml(k) for k in ks], palette.DICE, "o")],
            "Candidates": [("", [fusion.candidates(k) for k in ks], palette.DICE, "o")],
        }
        shown = "volume and number of connected candidates"
    half, bottom = (page.width - left) / 2, page.top
    for i, (label, curves) in enumerate(plots.items()):
        x, width = left + i * (half + 1) + _BESIDE_MM, half - _BESIDE_MM - 2.5
        in_one_line = sum(text_width(curve[0]) + 7 for curve in curves) < width
        above = LINE_MM * (1 if in_one_line else 2) + 1
        bottom = page.top + CURVES_MM - _BELOW_MM
        axes = page.plot(x, page.top + above, width, bottom - page.top - above)
        _plot_by_k(axes, label, curves, study.k, width)
        if curves[0][0]:
            axes.legend(
                loc="lower left",
                bbox_to_anchor=(0, 1.02),
                ncols=len(curves) if in_one_line else 1,
                frameon=False,
                **dict.fromkeys(("borderpad", "borderaxespad"), 0),
                **{"labelspacing": 0.2, "handlelength": 1.4, "handletextpad": 0.4},
                columnspacing=1,
            )
    page.top = bottom + _BELOW_MM
    return f"The fused mask's {shown}, in the whole scan, against K. The K in use is dashed."


def draw_strip(page: Page, left: float, study: Study, z: int | None) -> str:
    """Add each slice's areas, with a line at slice `z`, and return their part of the caption."""
    scan, fusion = study.scan, study.fusion
    depth, mm2 = len(scan.hu), scan.geometry.spacing[1] * scan.geometry.spacing[2]
    if study.scores:
        hit, missed, false = study.scores.by_slice(study.k) * mm2
        # Both kinds of error start at the axis, or the root would shrink one against the other.
        bars = {palette.HIT: hit + missed, palette.MISSED: missed, palette.FALSE: -false}
        legend = palette.OUTCOMES
        shown = "The ground truth's area on each slice is above the axis, and the false area below"
    else:
        slices = fusion.votes.voxels.slice_numbers()
        bars = {
            palette.ANY_VOTE: np.bincount(slices[fusion.counts > 0], minlength=depth) * mm2,
            palette.MARKED: np.bincount(slices[fusion.levels >= study.k], minlength=depth) * mm2,
        }
        legend = {f"Fused, K = {study.k}": palette.MARKED, "Any vote": palette.ANY_VOTE}
        shown = "The marked area on each slice"
    page.legend(left + _BESIDE_MM, legend)
    width, height = page.width - left - _BESIDE_MM - 3, STRIP_MM - _BELOW_MM - LINE_MM
    axes = page.plot(left + _BESIDE_MM, page.top + 1, width, height)
    for colour, areas in bars.items():
        axes.stairs(_root(areas), np.arange(depth + 1) - 0.5, fill=True, color=colour, lw=0)
    outline = _root(next(iter(bars.values())))  # Yellow and light grey are faint on paper.
    axes.stairs(outline, np.arange(depth + 1) - 0.5, color="black", lw=0.3)
    axes.axhline(0, color="black", lw=0.6)
    _area_axis(axes, np.concatenate(list(bars.values())), height)
    _image_axis(axes, scan, width)
    if z is not None:
        axes.axvline(z, **_GUIDE | {"zorder": 3})
    page.top += 1 + height + _BELOW_MM
    line = "" if z is None else " The dashed line is the image shown."
    return f"{shown}, on a square-root scale.{line}"


def _plot_by_k(axes: Axes, label: str, curves: list[_Curve], k: int, width: float) -> None:
    voters = len(curves[0][1])
    for name, values, colour, marker in curves:
        points = np.array(values, float)
        axes.plot(range(1, voters + 1), points, marker=marker, c=colour, label=name, clip_on=False)
    axes.axvline(k, **_GUIDE)
    top = max(value or 0 for curve in curves for value in curve[1])
    axes.set(xlim=(0.5, voters + 0.5), xlabel=f"K (votes, of {voters})", ylabel=label)
    axes.set_ylim(0, 1 if label == "Overlap" else 1.05 * top or 1)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5], integer=label == "Candidates"))
    every = next(n for n in (1, 2, 5, 10) if n * width / voters > 3.6 or n == 10)
    axes.set_xticks(range(every, voters + 1, every))


def _root(areas: Any) -> Any:
    """Heights go by the square root, so that a tiny clot shows beside a large one."""
    return np.sign(areas) * np.sqrt(np.abs(areas))


def _area_axis(axes: Axes, areas: Any, height: float) -> None:
    low, high = 1.05 * _root(min(areas.min(), 0)), 1.05 * _root(max(areas.max(), 1))
    ticks, apart = [0], (high - low) * 1.25 * LINE_MM / height
    for sign in (1, -1):
        for area in (sign * n * 10**power for power in range(5, -1, -1) for n in (5, 2, 1)):
            if low <= _root(area) <= high and np.abs(_root(area) - _root(ticks)).min() >= apart:
                ticks.append(area)
    axes.set_yticks(_root(np.array(ticks)), [str(abs(area)) for area in ticks])
    axes.set(ylim=(low, high), ylabel="Area (mm²), √ scale")


def _image_axis(axes: Axes, scan: Scan, width: float) -> None:
    """The scanner's numbers may run either way, and need not be evenly spaced."""
    numbers = [scan.image_number(z) for z in range(len(scan.hu))]
    locator = MaxNLocator(int(width / 9), steps=[1, 2, 5], integer=True)
    ticks = [int(n) for n in locator.tick_values(min(numbers), max(numbers)) if n in numbers]
    ticks = ticks or numbers[:1]
    axes.set_xticks([numbers.index(n) for n in ticks], list(map(str, ticks)))
    way = -1 if numbers[0] > numbers[-1] else 1
    axes.set_xlim(*(-0.5, len(numbers) - 0.5)[::way])
    axes.set_xlabel("Image number ({} to {})".format(*("feet", "head")[::way]))
