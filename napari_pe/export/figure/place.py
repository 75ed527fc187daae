"""Which slice a figure shows, and how much of it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import ActionError
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Shape
from napari_pe.imaging.scan import Scan
from napari_pe.review.lesions import unreviewed_rows
from napari_pe.review.study import Study

_SMALLEST_FIELD_MM, _MARGIN_MM = 50.0, 10.0


@dataclass(frozen=True)
class Place:
    """An axial slice, and why it was chosen, in words for the caption.

    With a `voxel`, the close-ups are of the lesion there. Otherwise they hold all of the slice's.
    """

    z: int
    reason: str = ""
    voxel: Shape | None = None
    arrow: bool = False
    """Whether an arrow points at the voxel."""

    @classmethod
    def at(cls, voxel: Shape, reason: str = "", *, arrow: bool = False) -> "Place":
        """Return the place of the lesion at a voxel."""
        return cls(voxel[0], reason, voxel, arrow)


def choose_place(
    study: Study, *, image: int | None = None, lesion: int | None = None, failure: int | None = None
) -> Place:
    """Return the image, lesion or failure with this number, or else the slice with most clot.

    That default does not look at how well the vote did, so it flatters no model.
    """
    if sum(number is not None for number in (image, lesion, failure)) > 1:
        raise ActionError("Choose one of an image, a lesion and a failure.")
    if image is not None:
        return Place(_slice_numbered(study.scan, image))
    if lesion is not None:
        rows = unreviewed_rows(study)
        _check_number("lesion", lesion, len(rows), study.k)
        return Place.at(rows[lesion - 1].centre, "through a candidate")
    if failure is not None:
        if study.failures is None:
            raise ActionError("Without a ground truth there are no failures. Give one, as --truth.")
        _check_number("failure", failure, len(study.failures.lesions), study.k)
        failed = study.failures.lesions[failure - 1]
        kind = "missed clot" if failed.kind == "missed" else "a false mark"
        reason = f"through {kind} of {failed.volume_mm3:.0f} mm³ at the arrow"
        return Place.at(failed.centre, reason, arrow=True)
    for mask, reason in (
        (study.truth, "the one with the most clot in the ground truth"),
        (study.fusion.fuse(study.k), "the one with the largest fused mask"),
        (_voted(study), "the one with the most voxels that have a vote"),
    ):
        if mask is not None and len(mask):
            return Place(int(np.bincount(mask.slice_numbers()).argmax()), reason)
    return Place(len(study.scan.hu) // 2, "the middle one, as nothing is marked")


def chest_field(scan: Scan) -> tuple[slice, slice]:
    """Return the rows and columns of a square around the lungs, or else of the whole slice."""
    box = scan.thorax.box[1:] if scan.thorax else [slice(0, n) for n in scan.hu.shape[1:]]
    return _square(scan, np.array([[b.start for b in box], [b.stop - 1 for b in box]]), 0)


def close_field(study: Study, place: Place) -> tuple[slice, slice]:
    """Return the rows and columns of a square around a place's lesions."""
    marked = study.fusion.fuse(study.k)
    marked = marked if study.truth is None else marked.union(study.truth)
    for mask in (marked, _voted(study)):
        section = mask.where(mask.slice_numbers() == place.z)
        if place.voxel:
            index = int(np.ravel_multi_index(place.voxel, mask.shape))
            own = (piece.points() for piece in section.split() if index in piece)
            return _square(study.scan, next(own, np.array([place.voxel]))[:, 1:], _MARGIN_MM)
        if len(section):
            return _square(study.scan, section.points()[:, 1:], _MARGIN_MM)
    return chest_field(study.scan)


def _square(scan: Scan, points: NDArray[np.int64], margin_mm: float) -> tuple[slice, slice]:
    """It is moved to lie in the slice. Only if it is larger than that does it reach beyond."""
    step, shape = np.array(scan.geometry.spacing[1:]), np.array(scan.hu.shape[1:])
    low, high = points.min(axis=0), points.max(axis=0) + 1
    side = max(_SMALLEST_FIELD_MM, ((high - low) * step).max() + 2 * margin_mm)
    size = np.rint(min(side, (shape * step).max()) / step).astype(int)
    start = np.where(
        size <= shape, np.clip((low + high - size) // 2, 0, shape - size), (shape - size) // 2
    )
    rows, columns = (slice(at, at + n) for at, n in zip(start.tolist(), size.tolist(), strict=True))
    return rows, columns


def _voted(study: Study) -> Mask:
    return study.fusion.votes.voxels.where(study.fusion.counts > 0)


def _slice_numbered(scan: Scan, image: int) -> int:
    numbers = [scan.image_number(z) for z in range(len(scan.hu))]
    if not (found := [z for z, number in enumerate(numbers) if number == image]):
        raise ActionError(
            f"This scan has no image {image}. They run from {min(numbers)} to {max(numbers)}."
        )
    return found[len(found) // 2]


def _check_number(what: str, number: int, count: int, k: int) -> None:
    if not 1 <= number <= count:
        listed = f"They run from 1 to {count}" if count else "There are none"
        raise ActionError(f"At K = {k} there is no {what} {number}. {listed}.")
