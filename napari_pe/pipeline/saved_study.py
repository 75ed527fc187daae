"""Turning a result of any release back into a study, to look at."""

import copy
import logging
from pathlib import Path

from napari_pe.base.errors import ActionError, FileError
from napari_pe.base.files import existing
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.scan import Scan
from napari_pe.io.frame import to_frame
from napari_pe.io.read import read_scan
from napari_pe.io.volume_files import read_volume
from napari_pe.pipeline.opening import ScanLike, TruthLike, open_result, open_scan, open_truth
from napari_pe.pipeline.prediction import Prediction
from napari_pe.review.study import Study
from napari_pe.storage.results import PROVENANCE, RESULT, VOTE_MAP, ResultFolder


def saved_study(
    result: Prediction | str | Path, *, scan: ScanLike | None = None, truth: TruthLike = None
) -> tuple[Study, bool]:
    """Return a result's study, and whether it knows each member's own mask, as 0.1.0's do not.

    `scan` is where the result's scan is now. `truth` replaces the result's own.
    """
    if isinstance(result, Prediction):
        if scan is not None:
            raise ActionError("A prediction has its scan already.")
        study, has_members = copy.copy(result.study), True
    else:
        folder = _result_folder(existing(result))
        has_members = (folder.path / PROVENANCE).exists()
        found = _scan_of(folder, scan)
        study = _whole(folder, found) if has_members else _from_vote_map(folder, found, truth)
    if truth is not None:
        study.set_truth(open_truth(truth, study.scan))
    return study, has_members


def _result_folder(path: Path) -> ResultFolder:
    """A folder of results will do if it holds only one."""
    folder = path.parent if path.name == RESULT else path
    if (folder / RESULT).is_file():
        return ResultFolder(folder)
    inside = ResultFolder.all_at(folder)
    if len(inside) > 1:
        raise FileError(path, f"holds {len(inside)} results. Name the folder of one of them.")
    if not inside:
        raise FileError(path, f"not a result, as it has no {RESULT}. `predict` writes one.")
    return inside[0]


def _scan_of(folder: ResultFolder, given: ScanLike | None) -> Scan:
    provenance = folder.provenance()
    if given is None and not (provenance.path and Path(provenance.path).exists()):
        problem = "its scan has moved" if provenance.path else "does not say where its scan is"
        raise FileError(folder.path, f"{problem}. Name the scan with --scan.")
    source = given or provenance.path or ""
    scan = source if isinstance(source, Scan) else read_scan(source, provenance.series)
    if scan.identity != provenance.identity:
        raise FileError(scan.path or scan.name, "not the scan that this is the result of.")
    return scan


def _whole(folder: ResultFolder, scan: Scan) -> Study:
    opened = open_result(folder.path, scan)
    saved = opened.saved_vote
    assert saved is not None
    study = Study(scan, saved.origin, truth=opened.truth, speck_mm3=saved.speck_mm3)
    saved.show_in(study)
    return study


def _from_vote_map(folder: ResultFolder, scan: Scan, truth: TruthLike) -> Study:
    """0.1.0 kept only the number of votes, and no truth.

    A voxel with n votes is given to the first n members. That is the same vote at every K.
    """
    result, model_info = folder.result(), folder.provenance().model_info
    values, grid, _ = read_volume(folder.path / VOTE_MAP)
    counts = to_frame(values, grid)
    if counts.shape != scan.hu.shape or counts.max() > len(result.members):
        raise FileError(folder.path / VOTE_MAP, "these are not the votes of this result.")
    voted = Mask.from_dense(counts)
    own = counts.reshape(-1)[voted.indices]
    votes = Votes.from_masks({m: voted.where(own > i) for i, m in enumerate(result.members)})
    beside = open_scan(scan).truth if result.truth and truth is None else None
    if result.truth and truth is None and beside is None:
        logging.getLogger("napari_pe").warning(
            "This result was scored against a truth that it does not hold. Give it as --truth."
        )
    study = Study(scan, model_info, truth=beside, speck_mm3=result.speck_mm3)
    study.use_model(model_info, votes, k=result.k)
    return study
