"""Reading a labelled cohort into a pack, one scan at a time."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from napari_pe.base.archives import is_zip, unpack
from napari_pe.base.errors import InputError
from napari_pe.base.files import replacing
from napari_pe.base.workers import Reporter
from napari_pe.imaging.fingerprint import resemble
from napari_pe.io.dicom.tags import read_tags
from napari_pe.io.read import read_scan
from napari_pe.io.studies import StudyFiles
from napari_pe.io.vessel_maps import read_vessel_map, read_vessel_map_onto, vessel_maps_in
from napari_pe.pipeline.listing import labelled_studies
from napari_pe.pipeline.opening import OpenedStudy, open_study
from napari_pe.review.marks import Marks
from napari_pe.review.record import ReviewRecord
from napari_pe.storage.reviews import Store
from napari_pe.training.pack import VESSEL_MAPS, Case


@dataclass(frozen=True)
class _Labelled:
    source: StudyFiles
    stamp: str
    open: Callable[[], OpenedStudy]


def pack_cohort(
    cohort: Path | None,
    clot_free: Sequence[str | Path],
    pack: Path,
    report: Reporter,
    beside: Sequence[Case] = (),
    *,
    crop: bool,
) -> list[Case]:
    """Pack a cohort and folders of clot-free scans, to be trained on `beside` other cases.

    A scan that is packed already, from the same files, is not read again.
    """
    pack.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=pack.parent) as scratch:
        if cohort and is_zip(cohort):
            unpack(cohort, cohort := Path(scratch))
        studies = _reviewed(cohort) if cohort else []
        if clot_free or not studies:
            files = labelled_studies(None if studies else cohort, clot_free=clot_free)
            studies += [
                _Labelled(f, f.stamp() + f.label_stamp(), partial(open_study, f)) for f in files
            ]
        names = Counter(study.source.name.casefold() for study in studies)
        names.update([VESSEL_MAPS, *(case.folder.name.casefold() for case in beside)])
        cases: list[Case] = []
        for done, study in enumerate(studies, 1):
            name = study.source.name + f"-{done}" * (names[study.source.name.casefold()] > 1)
            case = _packed(study, pack / name, crop=crop)
            for other in (*beside, *cases):
                if resemble(case.about.fingerprint, other.about.fingerprint):
                    raise InputError(
                        f"{name}: the same scan as {other.about.name}, so it could not be left out."
                    )
            cases.append(case)
            report("Reading scans", done, len(studies))
    return cases


def pack_vessel_maps(folder: str | Path, pack: Path, report: Reporter) -> list[Path]:
    """Pack a folder's label maps, and return their files in the pack."""
    paths, packed = vessel_maps_in(folder), []
    for done, path in enumerate(paths, 1):
        packed.append(pack / VESSEL_MAPS / f"{StudyFiles(path).name}.npz")
        if not packed[-1].exists():
            labels, grid = read_vessel_map(path)
            with replacing(packed[-1]) as scratch:
                np.savez_compressed(scratch, labels=labels, spacing=grid.spacing)
        report("Reading vessel maps", done, len(paths))
    return packed


def _packed(study: _Labelled, folder: Path, *, crop: bool) -> Case:
    stamp = f"{study.stamp} {study.source.patient} {crop}"
    stamp = hashlib.sha256(stamp.encode()).hexdigest()[:32]
    if (case := Case(folder)).exists and case.about.stamp == stamp:
        return case
    opened = study.open()
    assert opened.truth is not None
    patient = study.source.patient or read_tags(opened.scan).patient_key
    own = study.source.anatomy
    labels = read_vessel_map_onto(own, opened.scan) if own else None
    return Case.of(
        opened.scan, opened.truth, folder, crop=crop, labels=labels, patient=patient, stamp=stamp
    )


def _reviewed(folder: Path) -> list[_Labelled]:
    """Return the signed reviews that leave no doubt. Their accepted voxels are the truth.

    Of several readers' the newest is taken, and none if their conclusions differ.
    """
    store, studies = Store(folder), []
    kept = store.identities()
    for identity in kept:
        signed = {r.signed.time: r for r in store.reviews(identity) if r.signed}
        if len({record.conclusion for record in signed.values()}) != 1:
            continue
        record = signed[max(signed)]
        marks = Marks.from_runs(record.shape, record.marks)
        clear = "positive" if marks.having("accepted") else "negative"
        view = store.view(identity, record.reader)
        if view.path and record.conclusion == clear and not marks.having("unsure"):
            source = StudyFiles(Path(view.path), series=view.series)
            studies.append(
                _Labelled(source, record.checksum, partial(_open_reviewed, source, record))
            )
    if kept and not studies:
        raise InputError(
            f"{folder}: no review is signed, with a clear conclusion and no unsure lesion."
        )
    return studies


def _open_reviewed(source: StudyFiles, record: ReviewRecord) -> OpenedStudy:
    scan = read_scan(source.path, source.series)
    if scan.identity != record.identity:
        raise InputError(f"{source.path}: not the scan that was reviewed. Open that one again.")
    return OpenedStudy(scan, Marks.from_runs(record.shape, record.marks).having("accepted"))
