"""A cohort's results, scored and summed up."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from napari_pe.base.workers import Reporter
from napari_pe.evaluation import tables
from napari_pe.evaluation.report import HEADINGS, figure_text
from napari_pe.evaluation.scoring import GROUPS, score_result
from napari_pe.io.dicom.tags import read_patient_id
from napari_pe.io.studies import StudyFiles
from napari_pe.pipeline.cohort import Outcome
from napari_pe.storage.results import ResultFolder


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`tables` has each CSV file by its name. Each row's `group` says if the model had seen it."""

    tables: dict[str, pd.DataFrame]
    failed: list[Outcome]
    cautions: list[str]

    def text(self) -> str:
        """Return each group's headline figures, and the cautions."""
        lines = []
        for group in GROUPS:
            overall, volumes, clot_free = (
                self.tables[name][self.tables[name]["group"] == group]
                for name in ("overall", "patient-level", "clot-free")
            )
            if overall.empty:
                continue
            lines.append(f"{HEADINGS[group]} ({overall.iloc[0]['studies']})")
            if with_clot := volumes.iloc[0]["with_clot"]:
                said = partial(figure_text, overall.iloc[0], digits=2)
                lines += [
                    f"  {overall.iloc[0]['method']}: "
                    f"Dice on slices with clot {said('slice_dice')}, "
                    f"share of lesions hit {said('sensitivity')}, "
                    f"false lesions a scan {said('false_lesions')}",
                    f"  With clot ({with_clot}): false mL a scan {said('false_ml')}, "
                    f"missed mL a scan {said('missed_ml')}",
                ]
            if not clot_free.empty:
                said = partial(figure_text, clot_free.iloc[0], digits=2)
                lines.append(
                    f"  Clot-free ({clot_free.iloc[0]['studies']}): false mL a scan "
                    f"{said('false_ml')}, candidates a scan {said('candidates')}, "
                    f"share left clean {said('clean')}"
                )
        return "\n".join([*lines, *self.cautions])


def cohort_tables(
    results: Mapping[Path, StudyFiles], report: Reporter, *, identified: bool
) -> dict[str, pd.DataFrame]:
    """Score each result's folder, and return the evaluation's tables by name.

    One scan of a patient in the training set makes all of that patient's scans trained on. Unless
    `identified`, a study is named by its identity, and a patient by a running number.
    """
    folders = list(map(ResultFolder, results))
    provenances = [folder.provenance() for folder in folders]
    identities = [one.identity for one in provenances]
    patients, studies = _patients(results, identities), [path.name for path in results]
    if not identified:
        patients, studies = _numbered(patients), _told_apart([one[:12] for one in identities])
    seen = {p for p, one in zip(patients, provenances, strict=True) if one.model_info.knows_scan}
    scored = []
    for folder, study, patient in zip(folders, studies, patients, strict=True):
        scored.append(score_result(folder, study, patient, trained_on=patient in seen))
        report("Scoring", len(scored), len(results))
    methods = pd.DataFrame(row for rows in scored for row in rows.methods)
    lesions = pd.DataFrame(
        [row for rows in scored for row in rows.lesions],
        columns=["study", "patient", "group", "volume_mm3", "hit"],
    )
    return {
        "overall": tables.overall(methods),
        "clot-free": tables.clot_free(methods),
        "strata": tables.by_stratum(methods),
        "by-k": tables.by_k(pd.DataFrame(row for rows in scored for row in rows.by_k)),
        "detection-by-size": tables.by_size(lesions),
        "patient-level": tables.by_patient(methods[methods["method"] == methods["method"].iloc[0]]),
        "studies": methods,
        "lesions": lesions,
    }


def _patients(results: Mapping[Path, StudyFiles], identities: Sequence[str]) -> list[str]:
    """Name each study's patient. Studies with one scan have one patient, whatever else says."""
    named = [s.patient or read_patient_id(s.path, s.series) for s in results.values()]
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
