"""The report's pictures: key images, and the planes that the heart and vessels were measured on."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave
from numpy.typing import NDArray

from napari_pe.imaging.scan import Scan
from napari_pe.review.lesions import Candidate
from napari_pe.review.pictures import PLANES, VERDICT_COLOURS, cut, cut_mask, edge_letters, limits
from napari_pe.review.record import Caliper, CaliperKind, KeyImage
from napari_pe.review.review import Review
from napari_pe.review.wording import finding_numbers, site

_AUTOMATIC_IMAGES = 6
_LESION_FIELD_MM, _HEART_FIELD_MM = 110.0, 180.0
_MEASURED_TOGETHER: tuple[tuple[CaliperKind, ...], ...] = (("RV", "LV"), ("trunk", "aorta"))
_SHORT_NAMES = {"trunk": "PA", "aorta": "Ao"}
_INCHES, _DPI = 2.25, 256
_CALIPER_COLOUR = "#00c8ff"
_BACKING = {"boxstyle": "square,pad=0.15", "facecolor": "black", "linewidth": 0, "alpha": 0.8}


@dataclass(frozen=True, eq=False)
class Picture:
    """A square picture in radiological convention, as (row, column, RGB), with its words."""

    rgb: NDArray[np.uint8]
    caption: str
    """What it shows. It may be the reader's own text, or empty."""
    technique: str
    """Its plane, image number and window."""

    @property
    def png(self) -> bytes:
        """The picture as a PNG file."""
        file = io.BytesIO()
        imsave(file, self.rgb, format="png", metadata={"Software": None})  # type: ignore[dict-item]
        return file.getvalue()


def key_images(review: Review) -> list[Picture]:
    """Draw the views that the reader chose, or else the most proximal accepted lesions.

    Only accepted lesions are outlined.
    """
    scan, numbers = review.study.scan, finding_numbers(review.record, review.lesions)
    accepted = {row: number for row, number in numbers.items() if row.verdict == "accepted"}
    views = review.record.key_images or [
        _view_of(row, number, scan) for row, number in list(accepted.items())[:_AUTOMATIC_IMAGES]
    ]
    return [_draw(scan, view, accepted, ()) for view in views]


def caliper_images(review: Review) -> list[Picture]:
    """Draw the ventricles' and the great vessels' calipers. Those on one plane share a picture."""
    scan, pictures = review.study.scan, []
    for kinds in _MEASURED_TOGETHER:
        planes: dict[tuple[int, int], list[Caliper]] = {}
        for caliper in filter(None, map(review.record.caliper, kinds)):
            planes.setdefault(plane_of(caliper, scan), []).append(caliper)
        for (axis, _), calipers in planes.items():
            ends = np.array([end for one in calipers for end in (one.start, one.end)])
            view = KeyImage(
                axis=axis,  # type: ignore[arg-type]
                centre=scan.geometry.nearest(ends.mean(axis=0)),
                window=limits("PE"),
                field_mm=max(_HEART_FIELD_MM, 1.5 * np.ptp(ends, axis=0).max()),
                caption=", ".join(one.label for one in calipers),
            )
            pictures.append(_draw(scan, view, {}, calipers))
    return pictures


def plane_of(caliper: Caliper, scan: Scan) -> tuple[int, int]:
    """Return the axis and the index of the plane that a caliper lies in. Axial wins a tie."""
    start, end = scan.geometry.to_indices([caliper.start, caliper.end])
    axis = int(np.rint(np.abs(end - start)).argmin())
    return axis, scan.geometry.nearest(np.add(caliper.start, caliper.end) / 2)[axis]


def _view_of(row: Candidate, number: int, scan: Scan) -> KeyImage:
    low, high = row.widest.min(axis=0), row.widest.max(axis=0)
    return KeyImage(
        axis=0,
        centre=((low + high) // 2).tolist(),
        window=limits("PE"),
        field_mm=max(_LESION_FIELD_MM, 1.6 * ((high - low) * scan.geometry.spacing).max()),
        caption=f"No. {number}: embolus {site(row)}",
    )


def _draw(
    scan: Scan, view: KeyImage, lesions: Mapping[Candidate, int], calipers: Sequence[Caliper]
) -> Picture:
    """The axes are in mm from the first voxel, so that pixels of any shape come out true."""
    spacing, index = np.array(scan.geometry.spacing), view.centre[view.axis]
    down, across = (axis for axis in range(3) if axis != view.axis)
    reach = round(view.slab_mm / spacing[view.axis]) // 2
    plane, step = cut(scan.hu, view.axis, index, reach), spacing[[across, down]]
    far = (np.array(plane.shape[::-1]) - 0.5) * step
    field = view.field_mm or float((far + step / 2).max())
    middle = np.take(view.centre, [across, down]) * step if view.field_mm else (far - step / 2) / 2

    canvas = FigureCanvasAgg(figure := Figure((_INCHES, _INCHES), _DPI, facecolor="black"))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    black, white = view.window
    extent = (-step[0] / 2, far[0], -step[1] / 2, far[1])
    axes.imshow(
        *(plane, "gray"),
        vmin=black,
        vmax=max(white, black + 1),
        origin="lower",
        extent=extent,
        interpolation="bilinear",
    )
    left, low = middle - field / 2
    axes.set_xlim(left, left + field)
    axes.set_ylim((low, low + field) if down == 0 else (low + field, low))
    for row, number in lesions.items():
        if (np.abs(row.points[:, view.axis] - index) <= reach).any():
            slab = range(index - reach, index + reach + 1)
            section = np.any([cut_mask(row.voxels, None, view.axis, at) for at in slab], axis=0)
            _outline(axes, section, step, number)
    for caliper in calipers:
        ends = scan.geometry.to_indices([caliper.start, caliper.end])[:, [across, down]] * step
        _caliper(axes, ends, caliper, field)
    _frame(axes, edge_letters(down, across), field)
    canvas.draw()  # type: ignore[no-untyped-call]
    rgb = np.array(canvas.buffer_rgba())[..., :3]  # type: ignore[no-untyped-call]

    words = [PLANES[view.axis]]
    if reach:
        words[0] += f" MIP of {(2 * reach + 1) * spacing[view.axis]:.0f} mm"
    if view.axis == 0:
        words.append(f"image {scan.image_number(index)}")
    words.append(f"W {white - black:.0f} L {(white + black) / 2:.0f}")
    return Picture(rgb, view.caption, ", ".join(words))


def _outline(
    axes: Axes, section: NDArray[np.bool_], step: NDArray[np.float64], number: int
) -> None:
    """A thin line on the lesion's edge, which leaves the filling defect to be seen."""
    rows, columns = np.nonzero(section)
    box = np.pad(section[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1], 1)
    x = (np.arange(box.shape[1]) + columns.min() - 1) * step[0]
    y = (np.arange(box.shape[0]) + rows.min() - 1) * step[1]
    colour = VERDICT_COLOURS["accepted"]
    axes.contour(x, y, box.astype(float), [0.5], colors=colour, linewidths=0.45)
    top = rows == (rows.min() if axes.yaxis_inverted() else rows.max())
    at = columns[top][top.sum() // 2] * step[0], rows[top][0] * step[1]
    axes.annotate(
        str(number),
        at,
        (-11 if at[0] > np.mean(axes.get_xlim()) else 11, 11),  # Away from the picture's edge.
        ha="center",
        textcoords="offset points",
        color=colour,
        size=7.5,
        weight="bold",
        bbox=_BACKING,
        arrowprops={"arrowstyle": "-", "color": colour, "lw": 0.5, "shrinkA": 0, "shrinkB": 0},
    )


def _caliper(axes: Axes, ends: NDArray[np.float64], caliper: Caliper, field_mm: float) -> None:
    """Its name lies beside its middle, clear of the line whichever way that runs."""
    axes.plot(*ends.T, "+-", color=_CALIPER_COLOUR, lw=0.9, ms=5, mew=0.9)
    along = ends[1] - ends[0]
    aside = np.array([-along[1], along[0]]) / max(float(np.hypot(*along)), 1e-6)
    axes.annotate(
        _SHORT_NAMES.get(caliper.kind, caliper.kind),
        (ends.mean(axis=0) + aside * field_mm / 14).tolist(),
        color=_CALIPER_COLOUR,
        size=7.5,
        ha="center",
        va="center",
        bbox=_BACKING,
    )


def _frame(axes: Axes, letters: Sequence[str], field_mm: float) -> None:
    """Add the patient's directions at the edges, and a scale."""
    bar_mm = max((mm for mm in (2, 5, 10, 20, 50) if mm < field_mm / 4), default=1)
    end, at = 0.05 + bar_mm / field_mm, axes.transAxes
    for colour, width in (("black", 2.2), ("white", 0.8)):
        axes.plot((0.05, end), (0.04, 0.04), colour, lw=width, transform=at)
    places = ((0.5, 0.955), (0.5, 0.04), (0.04, 0.5), (0.96, 0.5), ((0.05 + end) / 2, 0.085))
    for (x, y), text in zip(places, (*letters, f"{bar_mm} mm"), strict=True):
        size = 7.5 if text in letters else 6
        axes.text(
            x, y, text, c="w", size=size, ha="center", va="center", transform=at, bbox=_BACKING
        )
