"""Opening a scan together with its ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.maps import Anatomy
from napari_pe.base.errors import ActionError, FileError, InputError
from napari_pe.base.files import existing
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.notes import Note, NoteKind
from napari_pe.imaging.scan import Scan
from napari_pe.io.masks import is_mask_format, mask_from_array, read_mask
from napari_pe.io.masks.values import looks_like_mask
from napari_pe.io.read import read_scan
from napari_pe.io.studies import (
    StudyFiles,
    find_truth,
    with_labels,
)
from napari_pe.review.cautions import scan_notes
from napari_pe.review.model_info import ModelInfo
from napari_pe.review.outside import OutsideVote, VoterInfo
from napari_pe.review.study import Study
from napari_pe.storage.results import ResultFolder
from napari_pe.synthetic.phantom import make_phantom

SAMPLE_NAME = "synthetic-phantom-0"
ScanLike = Scan | str | Path
TruthLike = NDArray[Any] | str | Path | None


@dataclass(frozen=True, eq=False)
class SavedVote:
    """A saved result's vote, to show in place of any that is stored with the study's review."""

    origin: ModelInfo
    votes: Votes
    ticked: tuple[str, ...]
    k: int
    speck_mm3: float
    anatomy: Anatomy | None = None
    threshold_step: int = 0
    outside: tuple[VoterInfo, ...] = ()
    """Which members of `votes` are not the model's."""

    def show_in(self, study: Study) -> None:
        """Give a study this vote, with its voters, its K and its threshold."""
        outside = [
            OutsideVote.of(self.votes.among([one.name]), one.kind, one.network)
            for one in self.outside
        ]
        choices = self.ticked, self.k, self.anatomy, self.threshold_step
        study.use_model(self.origin, self.votes, *choices, outside)


@dataclass(frozen=True, eq=False)
class OpenedStudy:
    """A scan that has been read, with its ground truth if it has one."""

    scan: Scan
    truth: Mask | None
    saved_vote: SavedVote | None = None
    truth_file: Path | None = None
    """The file that the truth was read from, if it was."""


def open_study(files: StudyFiles) -> OpenedStudy:
    """Read a study's scan and truth. A clot-free study's truth is empty."""
    if files.labels and (mask := files.truth or find_truth(files.path)) and not files.clot_free:
        scan = read_scan(files.path, files.series)
        truth = Mask.from_dense(read_mask(mask, scan, files.labels))
        return OpenedStudy(scan, truth, truth_file=existing(mask))
    if not files.clot_free:
        return open_scan(files.path, files.truth, series=files.series)
    scan, mask = read_scan(files.path, files.series), files.truth or find_truth(files.path)
    if mask and len(open_truth(mask, scan)):
        raise FileError(mask, "marks clot, but its scan is listed as clot-free.")
    return OpenedStudy(scan, Mask.empty(scan.geometry.shape))


def open_scan(scan: ScanLike, truth: TruthLike = None, *, series: str | None = None) -> OpenedStudy:
    """Read a scan and its truth: the one given, or else its own in a known layout."""
    if not isinstance(scan, Scan):
        scan = read_scan(scan, series)
    if truth is not None:
        file = None if isinstance(truth, np.ndarray) else existing(with_labels(truth)[0])
        return OpenedStudy(scan, open_truth(truth, scan), truth_file=file)
    try:
        own = find_truth(scan.path) if scan.path else None
        return OpenedStudy(scan, None if own is None else open_truth(own, scan), truth_file=own)
    except InputError:  # Nobody asked for this truth, so it must not cost them the scan.
        notes = (*scan.reading_notes, Note(NoteKind.UNUSABLE_TRUTH))
        return OpenedStudy(replace(scan, reading_notes=notes), None)


def open_truth(truth: NDArray[Any] | str | Path, scan: Scan) -> Mask:
    """Return a mask file, or an array like `scan.hu`, as a mask. FILE@2 takes label 2 alone."""
    if isinstance(truth, np.ndarray):
        return Mask.from_dense(mask_from_array(truth, scan))
    path, labels = with_labels(truth)
    return Mask.from_dense(read_mask(path, scan, labels))


def open_dropped(paths: Sequence[Path], series: str | None = None) -> OpenedStudy | Path:
    """Open a scan, or one with its truth, from unlabelled files. Of a lone mask, the path."""
    scans: list[Scan] = []
    masks: list[Path] = []
    seen: set[Path] = set()
    for path in paths:
        if is_mask_format(path):
            masks.append(path)
        elif path not in seen:
            scan = read_scan(path, series)
            seen.update(scan.files)
            if scan.unsuitable and looks_like_mask(scan.hu):
                masks.append(path)
            else:
                scans.append(scan)
        if len(scans) > 1 or len(masks) > 1:
            raise ActionError("Open one scan at a time, with at most one mask.")
    if scans:
        return open_scan(scans[0], masks[0] if masks else None)
    return masks[0]


def open_sample() -> OpenedStudy:
    """Generate the sample: phantom 0, which the starter's recipe does not train on."""
    phantom = make_phantom(0)
    return open_scan(phantom.scan, phantom.truth)


def describe(scan: Scan) -> dict[str, Any]:
    """Return a scan's facts as plain values. Triples are (z, y, x) in the patient frame."""
    return {
        "name": scan.name,
        "identity": scan.identity,
        "shape": list(scan.hu.shape),
        "spacing_mm": [round(mm, 6) for mm in scan.geometry.spacing],
        "hu_min": int(scan.hu.min()),
        "hu_max": int(scan.hu.max()),
        "notes": scan_notes(scan),
    }


def open_result(folder: Path, scan: Scan | None = None) -> OpenedStudy:
    """Open a result's scan, unless that is given, with the result's own votes, K and truth."""
    stored = ResultFolder(folder)
    result, provenance = stored.result(), stored.provenance()
    if scan is None and provenance.path is not None:
        scan = read_scan(provenance.path, provenance.series)
    if scan is None:
        raise FileError(folder, "does not say where its scan is. Run `predict` on the scan's file.")
    if scan.identity != provenance.identity:
        raise FileError(scan.path or folder, "no longer the scan that this is the result of.")
    anatomy = stored.anatomy() if result.anatomy else None
    vote = SavedVote(
        provenance.model_info.anonymous(),
        stored.movable_votes(),
        result.members,
        result.k,
        result.speck_mm3,
        anatomy,
        result.threshold_step,
        provenance.outside,
    )
    return OpenedStudy(scan, stored.truth() if result.truth else None, vote)
