"""DICOM SEG and RTSTRUCT. Each frame or contour lands where its own position says."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import FileError
from napari_pe.base.software import NAME
from napari_pe.imaging.geometry import Geometry, Slices
from napari_pe.imaging.scan import Scan
from napari_pe.io.dicom.attributes import (
    damage_named,
    group_of,
    numbers_of,
    read_dataset,
    read_header,
    valid_uid,
)
from napari_pe.io.dicom.stack import ROUNDED_STEP_SHARE, SAME_POSITION_MM
from napari_pe.io.frame import from_slices
from napari_pe.io.itk import resample
from napari_pe.io.limits import check_grid, check_size
from napari_pe.io.masks.clot import Labels
from napari_pe.io.masks.placement import check_inside, check_same_scan, lies_on_lattice
from napari_pe.io.masks.values import merged

_BACKGROUND_CODE = "125040"
_NOT_ACCEPTED = re.compile(r"PE \d+: (?!accepted)")
"""How a segment of an exported review is named if its reader did not accept it."""
_ENCLOSES = {"CLOSED_PLANAR": True, "CLOSEDPLANAR_XOR": True} | dict.fromkeys(
    ("POINT", "OPEN_PLANAR", "OPEN_NONPLANAR"), False
)
Voxels = NDArray[np.intp]


def read_dicom_labels(path: Path, scan: Scan, wanted: Collection[int] | None) -> Labels:
    """Return a SEG's segments or an RTSTRUCT's regions, by their numbers, on the scan."""
    with damage_named(path):
        file = read_dataset(path)
        if file.Modality == "RTSTRUCT":
            return _read_contours(path, file, scan, wanted)
        return _read_segments(path, file, scan, wanted)


def _shares_frame_of_reference(path: Path, uid: object, scan: Scan) -> bool:
    """Refuse a mask of another frame of reference. Return False where either has no real UID."""
    own = read_header(scan.headers[0])[0].get("FrameOfReferenceUID") if scan.headers else ""
    known = valid_uid(str(uid)) and valid_uid(str(own))
    if known and uid != own:
        raise FileError(path, "not a mask of this scan. Their frames of reference differ.")
    return known


def _read_segments(path: Path, file: Any, scan: Scan, wanted: Collection[int] | None) -> Labels:
    trusted = _shares_frame_of_reference(path, file.get("FrameOfReferenceUID"), scan)
    shape = (int(file.get("NumberOfFrames") or 1), int(file.Rows), int(file.Columns))
    check_size(path, shape)
    names = {int(item.SegmentNumber): _segment_name(item) for item in file.SegmentSequence}
    if wanted is None and file.get("Manufacturer") == NAME:
        wanted = [number for number, name in names.items() if not _NOT_ACCEPTED.match(name)]
    marks = [mark for mark in _marks(file, shape) if wanted is None or mark[1] in wanted]
    if {number for _, number, _ in marks} - set(names):
        raise FileError(path, "this DICOM SEG marks a segment that it does not describe.")
    planes = [_plane(path, file, frame, shape) for frame in range(shape[0])]
    if on_scan := _on_own_slices(planes, scan, trusted):
        slices, plane_of = on_scan
        for frame, _, pixels in marks:
            check_inside(path, pixels, planes[frame], scan)
        return Labels(from_slices(_stacked(slices, plane_of, marks, planes), slices), names)
    slices, plane_of = _own_grid(path, file, planes)
    if not trusted:
        check_same_scan(path, slices.grid, scan)
    stack = _stacked(slices, plane_of, marks, planes)
    check_inside(path, np.flatnonzero(stack), slices.grid, scan)
    return Labels(resample(stack, slices.grid, scan.geometry), names)


def _segment_name(item: Any) -> str:
    codes = item.get("SegmentedPropertyTypeCodeSequence") or ()
    return " ".join(
        map(str, [item.get("SegmentLabel", ""), *(c.get("CodeMeaning") for c in codes)])
    )


def _marks(file: Any, shape: tuple[int, ...]) -> Iterator[tuple[int, int, Voxels]]:
    """Yield a frame, a segment's number, and the flat indices of that segment's pixels in it."""
    background = _background(file)
    least = int(file.MaximumFractionalValue) / 2 if file.SegmentationType == "FRACTIONAL" else 1
    for frame, pixels in enumerate(file.pixel_array.reshape(shape)):
        if file.SegmentationType == "LABELMAP":
            for number in set(np.unique(pixels).tolist()) - background:
                yield frame, number, np.flatnonzero(pixels == number)
        elif len(marked := np.flatnonzero(pixels >= least)):
            number = int(group_of(file, frame, "SegmentIdentification").ReferencedSegmentNumber)
            if number not in background:
                yield frame, number, marked


def _background(file: Any) -> set[int]:
    coded = {
        int(item.SegmentNumber)
        for item in file.SegmentSequence
        for code in item.get("SegmentedPropertyTypeCodeSequence") or ()
        if code.get("CodeValue") == _BACKGROUND_CODE
    }
    if file.SegmentationType == "LABELMAP":
        coded |= {0, int(file.get("PixelPaddingValue") or 0)}
    return coded


def _plane(path: Path, file: Any, frame: int, shape: tuple[int, ...]) -> Geometry:
    """Return a frame's grid, with a depth of 1 mm along its normal."""
    cosines = numbers_of(file, frame, "PlaneOrientation", "ImageOrientationPatient")
    right, down = np.reshape(cosines, (2, 3))
    row_mm, column_mm = numbers_of(file, frame, "PixelMeasures", "PixelSpacing")
    x, y, z = numbers_of(file, frame, "PlanePosition", "ImagePositionPatient")
    axes = np.column_stack([np.cross(right, down), down * row_mm, right * column_mm])
    plane = Geometry.from_axes((1, *shape[1:]), axes[::-1], (z, y, x))
    check_grid(path, plane)
    return plane


def _slicings(scan: Scan) -> Iterator[Slices]:
    """Yield the scan's own slices, and then its grid's planes along the other two axes."""
    yield scan.slices
    grid = scan.slices.grid
    for order in ([1, 0, 2], [2, 0, 1]) if scan.slices.are_even else ():
        shape = tuple(np.array(grid.shape)[order])
        yield Slices.of(Geometry.from_axes(shape, grid.axes[:, order], grid.origin))


def _slice_at(slices: Slices, points: NDArray[np.float64]) -> int | None:
    """Return the slice in which all of some points lie, if there is one."""
    places = slices.grid.to_indices(points)[:, 0]
    nearest = int(slices.nearest(places[0]))
    return nearest if np.abs(places - slices.places[nearest]).max() <= ROUNDED_STEP_SHARE else None


def _on_own_slices(
    planes: list[Geometry], scan: Scan, trusted: bool
) -> tuple[Slices, list[int]] | None:
    """Return the scan's slices and each frame's among them, if every frame lies in one."""
    for slices in _slicings(scan):
        found = [i for plane in planes if (i := _slice_at(slices, plane.corners())) is not None]
        if len(found) == len(planes):
            own = slices.planes()[found[0]]
            frame = _like(planes[0], own).reoriented()
            if trusted or lies_on_lattice(frame, own.reoriented()).all():
                return slices, found
    return None


def _like(frame: Geometry, plane: Geometry) -> Geometry:
    """Return a frame's grid with the depth of `plane`, and moved along that into it."""
    axes = np.column_stack([plane.axes[:, 0], frame.axes[:, 1:]])
    origin = frame.origin - plane.to_indices(frame.origin)[0] * plane.axes[:, 0]
    return Geometry.from_axes(frame.shape, axes, origin)


def _own_grid(path: Path, file: Any, planes: list[Geometry]) -> tuple[Slices, list[int]]:
    """Stack frames that were drawn on another grid. The spacing tag counts only if few touch."""
    levels = planes[0].to_indices([plane.origin for plane in planes])[:, 0]
    gaps = np.diff(np.sort(levels))
    gaps, measures = gaps[gaps > SAME_POSITION_MM], group_of(file, 0, "PixelMeasures")
    tagged = abs(float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 0))
    steps = [gaps.min()] if len(gaps) else []
    adjacent = len(gaps) > 1 and np.median(gaps) < 1.5 * gaps.min()
    for step in filter(None, [*steps, tagged] if adjacent else [tagged, *steps]):
        places = np.rint((levels - levels.min()) / step)
        if np.abs(places * step + levels.min() - levels).max() <= ROUNDED_STEP_SHARE * step:
            first, count = planes[int(levels.argmin())], int(places.max()) + 1
            check_size(path, (count, *first.shape[1:]))
            axes = first.axes * (np.ptp(levels) / (count - 1) if count > 1 else step, 1, 1)
            grid = Geometry.from_axes((count, *first.shape[1:]), axes, first.origin)
            return Slices.of(grid), places.astype(int).tolist()
    raise FileError(path, "the frames of this DICOM SEG are neither evenly spaced nor the scan's.")


def _stacked(
    slices: Slices,
    plane_of: list[int],
    marks: list[tuple[int, int, Voxels]],
    frames: list[Geometry],
) -> NDArray[Any]:
    """Paint each mark into the slice of its frame."""
    shape, planes = slices.shape, slices.planes()
    parts: dict[int, list[Voxels]] = defaultdict(list)
    for frame, number, pixels in marks:
        plane = planes[plane_of[frame]]
        if not (own := _like(frames[frame], plane)).matches(plane):
            pixels = np.flatnonzero(resample(merged(own.shape, {1: pixels}), own, plane))
        parts[number].append(pixels + plane_of[frame] * shape[1] * shape[2])
    return merged(shape, {number: np.concatenate(own) for number, own in parts.items()})


def _read_contours(path: Path, file: Any, scan: Scan, wanted: Collection[int] | None) -> Labels:
    names = {}
    for region in file.StructureSetROISequence:
        _shares_frame_of_reference(path, region.get("ReferencedFrameOfReferenceUID"), scan)
        names[int(region.ROINumber)] = str(region.get("ROIName", ""))
    contours = [
        (int(region.ReferencedROINumber), np.array(contour.ContourData, float).reshape(-1, 3))
        for region in file.ROIContourSequence
        if wanted is None or int(region.ReferencedROINumber) in wanted
        for contour in region.get("ContourSequence") or ()
        if _ENCLOSES[contour.ContourGeometricType]
    ]
    if {number for number, _ in contours} - set(names):
        raise FileError(path, "this RTSTRUCT has contours of a region that it does not describe.")
    for slices in _slicings(scan):
        found = [_slice_at(slices, points[:, ::-1]) for _, points in contours]
        if None not in found:
            break
    else:
        raise FileError(
            path,
            "not a mask of this scan. The contours of this RTSTRUCT do not lie in its slices. "
            "If they were drawn on a resampled copy, convert them to a label map there.",
        )
    regions: dict[int, Voxels] = defaultdict(lambda: np.zeros(0, np.intp))
    for z, (number, points) in zip(found, contours, strict=True):
        outline = slices.grid.to_indices(points[:, ::-1])[:, 1:]
        if not ((outline >= -1) & (outline <= slices.shape[1:])).all():
            raise FileError(path, "not a mask of this scan. This RTSTRUCT reaches outside of it.")
        inside = np.ravel_multi_index((z or 0, *_filled(outline).T), slices.shape, mode="clip")
        regions[number] = np.setxor1d(regions[number], inside)  # An inner contour is a hole.
    return Labels(from_slices(merged(slices.shape, regions), slices), names)


def _filled(outline: NDArray[np.float64]) -> Voxels:
    """Return the (row, column) of each pixel whose centre lies within a closed outline."""
    from matplotlib.path import Path as Polygon

    (top, left), (bottom, right) = np.ceil(outline.min(axis=0)), np.floor(outline.max(axis=0))
    pixels = np.mgrid[top : bottom + 1, left : right + 1].reshape(2, -1).T
    return np.asarray(pixels[Polygon(outline).contains_points(pixels)], np.intp)
