"""Scoring a cohort's results into the evaluation's tables."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from napari_pe.base.workers import Reporter
from napari_pe.consensus.metrics import HIT_SHARE
from napari_pe.evaluation import tables
from napari_pe.evaluation.failures import (
    TRAIT_COLUMNS,
    CohortFailure,
    failure_table,
    result_failures,
)
from napari_pe.evaluation.other_model import OtherModel
from napari_pe.evaluation.saved import SavedResult
from napari_pe.evaluation.scoring import GROUPS, OTHER_MODEL, Row, StudyScores, score_result
from napari_pe.evaluation.sensitivity import (
    compare_lesions,
    compare_studies,
    comparison_table,
    sensitivity,
)
from napari_pe.imaging.scan import short_identity
from napari_pe.io.dicom.tags import read_patient_id
from napari_pe.io.studies import StudyFiles
from napari_pe.storage.results import Provenance, ResultFolder
from napari_pe.storage.reviews import Store
from napari_pe.storage.tags import ScanTags

_ABOUT = ["study", "patient", "group"]


def cohort_tables(
    results: Mapping[Path, StudyFiles],
    report: Reporter,
    store: Store,
    other: OtherModel | None,
    *,
    identified: bool,
) -> dict[str, pd.DataFrame]:
    """Score each result's folder, and return the evaluation's tables by name.

    One scan of a patient in the training set makes all of that patient's scans trained on. Unless
    `identified`, a study is named by its identity, and a patient by a running number. The tags are
    those in `store`.
    """
    folders = list(map(ResultFolder, results))
    provenances = [folder.provenance() for folder in folders]
    identities = [one.identity for one in provenances]
    patients, studies = _patients(results, provenances), [path.name for path in results]
    if not identified:
        patients, studies = (
            _numbered(patients),
            _told_apart([short_identity(one) for one in identities]),
        )
    seen = {p for p, one in zip(patients, provenances, strict=True) if one.model_info.knows_scan}
    seen_by_other = {
        p for p, i in zip(patients, identities, strict=True) if other and other.knows(i)
    }
    own, paired, outside = _LongTables(), _LongTables(), set[str]()
    by_k: list[Row] = []
    failed: list[CohortFailure] = []
    failed_about: list[Row] = []
    for done, (folder, study, patient) in enumerate(
        zip(folders, studies, patients, strict=True), 1
    ):
        saved = SavedResult(folder)
        group = "synthetic" if saved.result.synthetic else GROUPS[patient in seen]
        about = {"study": study, "patient": patient, "group": group}
        scores = score_result(saved, ScanTags(store, saved.identity))
        own.add(about, scores)
        by_k += [about | row for row in scores.by_k]
        failed += (failures := result_failures(saved, store))
        failed_about += [about] * len(failures)
        outside |= {voter.name for voter in saved.result.outside_voters}
        if other and (theirs := other.score(saved)):
            if group == "unseen" and patient in seen_by_other:
                about = about | {"group": "trained on"}
            pair = dict([next(iter(scores.methods.items())), (OTHER_MODEL, theirs)])
            paired.add(about, replace(scores, methods=pair))
        report("Scoring", done, len(results))
    methods, lesions, covered = own.frames()
    main = methods["method"].iloc[0]
    found = sensitivity(lesions, covered)
    compared = own.compared(outside) + (paired.compared([OTHER_MODEL]) if paired.methods else [])
    lesions.insert(4, "hit", covered[main] >= HIT_SHARE)
    lesions.insert(5, "covered", covered[main])
    for voter in sorted(outside):
        lesions[f"covered by {voter}"] = covered[voter]
    return {
        "overall": tables.overall(methods),
        "clot-free": tables.clot_free(methods),
        "strata": tables.by_stratum(methods),
        "by-k": tables.by_k(pd.DataFrame(by_k)),
        "detection-by-size": tables.by_size(found, [main, *outside]),
        "sensitivity": found,
        "comparison": comparison_table(compared),
        "patient-level": tables.by_patient(methods[methods["method"].isin([main, *outside])]),
        "studies": methods,
        "lesions": lesions,
        "failed-lesions": pd.DataFrame(failed_about, columns=_ABOUT).join(
            failure_table(failed).drop(columns="study")
        ),
    }


class _LongTables:
    """Gathers a row for each study and method, and one for each true lesion."""

    def __init__(self) -> None:
        self.methods: list[Row] = []
        self._lesions: list[Row] = []
        self._covered: dict[str, list[float]] = {}

    def add(self, about: Row, scores: StudyScores) -> None:
        self._lesions += [about | row for row in scores.lesions]
        for name, score in scores.methods.items():
            timed = {"method": name, "seconds": scores.seconds.get(name)}
            self.methods.append(about | timed | score.figures)
            self._covered.setdefault(name, []).extend(score.covered)

    def frames(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """Return the methods' rows, the lesions', and each method's cover of each lesion."""
        columns = [*_ABOUT, "volume_mm3", *TRAIT_COLUMNS, "image"]
        lesions = pd.DataFrame(self._lesions, columns=columns).astype({"image": "Int64"})
        return pd.DataFrame(self.methods), lesions, pd.DataFrame(self._covered, dtype=float)

    def compared(self, in_bins: Collection[str]) -> list[Row]:
        """Set the first method against each other one."""
        methods, lesions, covered = self.frames()
        main, *others = (rows.reset_index() for _, rows in methods.groupby("method", sort=False))
        rows = compare_lesions(lesions, covered, main["method"].iloc[0], in_bins)
        return rows + [row for other in others for row in compare_studies(main, other)]


def _patients(results: Mapping[Path, StudyFiles], runs: Sequence[Provenance]) -> list[str]:
    """Name each study's patient. Studies with one scan have one patient, whatever else says."""
    identities = [run.identity for run in runs]
    named = [
        study.patient or read_patient_id(study.path, study.series, run.own_file)
        for study, run in zip(results.values(), runs, strict=True)
    ]
    by_scan = {scan: name for scan, name in zip(identities[::-1], named[::-1], strict=True) if name}
    for scan, folder in zip(identities, results, strict=True):
        by_scan.setdefault(scan, folder.name)
    renamed = {name: by_scan[scan] for scan, name in zip(identities, named, strict=True) if name}
    return [renamed.get(by_scan[scan], by_scan[scan]) for scan in identities]


def _told_apart(names: Sequence[str]) -> list[str]:
    seen, unique = Counter[str](), []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return unique


def _numbered(patients: Sequence[str]) -> list[str]:
    numbers = {patient: number for number, patient in enumerate(dict.fromkeys(patients), 1)}
    return [f"patient-{numbers[patient]}" for patient in patients]
