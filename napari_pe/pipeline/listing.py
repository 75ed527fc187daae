"""Listing the studies that a command's paths name, without reading any."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_pe.base.errors import FileError, InputError
from napari_pe.io.cohorts import find_studies, log_passed_over
from napari_pe.io.studies import (
    NO_CLOT,
    OnPassedOver,
    PassedOver,
    StudyFiles,
    find_truth,
    with_labels,
)


def studies_at(
    paths: Sequence[str | Path],
    *,
    truth: Path | None = None,
    series: str | None = None,
    passed_over: OnPassedOver = log_passed_over,
) -> list[StudyFiles]:
    """Return the studies at some paths, each of which is a scan, a folder of them or a list."""
    found: list[StudyFiles] = []
    for path in map(Path, paths):
        found += (
            find_studies(path, passed_over) if path.expanduser().exists() else [StudyFiles(path)]
        )
    truth, labels = with_labels(truth) if truth else (None, None)
    truth = truth and truth.expanduser().absolute()
    if truth and len(found) > 1:
        raise InputError("--truth is the mask of one scan, but several scans were given.")
    return [
        replace(s, truth=truth or s.truth, labels=labels or s.labels, series=s.series or series)
        for s in dict.fromkeys(found)
    ]


def labelled_studies(
    cohort: Path | None,
    clot_free: Sequence[str | Path] = (),
    passed_over: OnPassedOver = log_passed_over,
) -> list[StudyFiles]:
    """Return a cohort's studies, each of which has a mask or was declared to have no clot.

    `clot_free` are folders or tables of scans without clot, inside the cohort or beside it.
    """
    negatives = [study for path in clot_free for study in find_studies(path, passed_over)]
    for study in negatives:
        if study.truth or find_truth(study.path):
            raise FileError(study.path, "has a mask, so it belongs in the cohort, not --clot-free.")
    declared, studies = {study.path for study in negatives}, []
    for study in find_studies(cohort, passed_over) if cohort else ():
        if declared.intersection((study.path, *study.path.parents)):
            study = replace(study, clot_free=True)
        studies.append(replace(study, truth=study.truth or find_truth(study.path)))
    listed = {path for study in studies for path in (study.path, *study.path.parents)}
    studies += [
        replace(s, clot_free=True) for s in dict.fromkeys(negatives) if s.path not in listed
    ]
    unlabelled = [study for study in studies if not (study.truth or study.clot_free)]
    test_set = {study for study in unlabelled if study.path.parent.name == "imagesTs"}
    if len(test_set) == len(studies):
        test_set.clear()
    if lacking := [study for study in unlabelled if study not in test_set]:
        raise FileError(
            lacking[0].path,
            "no mask was found for it. Expected the layout of FUMPE, CAD-PE or nnU-Net, NAME-truth "
            "beside each scan, or a table with the columns scan and mask. If it has no clot, say "
            f"so with --clot-free, or with {NO_CLOT} as its mask in a table.",
        )
    for study in filter(test_set.__contains__, studies):
        passed_over(PassedOver(study.path, "it is in nnU-Net's test set, and has no mask."))
    return [study for study in studies if study not in test_set]
