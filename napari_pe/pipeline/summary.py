"""How each study of a cohort ended, and `summary.csv`, which lists that."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from napari_pe.base.errors import InputError
from napari_pe.io.studies import PassedOver, StudyFiles
from napari_pe.storage.results import Result, ResultFolder

SUMMARY = "summary.csv"
_REPLACED = "The scan at this path has been replaced since."
_FIGURES = ("candidates", "volume_ml", "k", "in_training_set", "unsuitable", "triage_score")
_AGAINST_TRUTH = ("dice", "true_lesions", "hit_lesions", "false_lesions", "false_ml", "missed_ml")


@dataclass(frozen=True)
class Outcome:
    """How one study of a cohort ended: with its result's `folder`, or else with an `error`.

    It has both if an outside voter was refused.
    """

    study: StudyFiles
    status: Literal["done", "skipped", "failed", "earlier", "passed over"]
    folder: Path | None = None
    error: str = ""

    @classmethod
    def of(cls, what: PassedOver) -> "Outcome":
        """Return the row of something that was not taken as a study. `error` is the reason."""
        return cls(StudyFiles(what.path), "passed over", error=what.reason)

    @classmethod
    def with_result(
        cls, study: StudyFiles, status: Literal["done", "skipped"], folder: Path
    ) -> "Outcome":
        """Return the row of a study whose result is in `folder`."""
        refusals = ResultFolder(folder).provenance().refused.values()
        return cls(study, status, folder, " ".join(refusals))

    def result(self) -> Result:
        """Read the result of a study that did not fail."""
        assert self.folder is not None
        return ResultFolder(self.folder).result()


def own_summary(out: Path) -> Path:
    """Return where the summary goes, refusing to replace a file that is not ours."""
    path = out / SUMMARY
    if path.exists() and not path.read_bytes().startswith(b"study,status,error,scan,"):
        raise InputError(f"{path}: not written by napari-pe. Move it, or choose another folder.")
    return path


def write_summary(outcomes: list[Outcome], path: Path) -> None:
    """Write a row for each outcome, and for each result that an earlier run left in the folder."""
    import pandas as pd

    from napari_pe.base.tables import write_table

    listed = {outcome.folder for outcome in outcomes}
    current = {
        (o.study.path, o.study.series): o.result().study["identity"] for o in outcomes if o.folder
    }
    earlier = []
    for folder in ResultFolder.whole_in(path.parent):
        if folder.path not in listed:
            run = folder.provenance()
            study = StudyFiles(Path(run.path or ""), Path(run.mask) if run.mask else None)
            stale = current.get((study.path, run.series), run.identity) != run.identity
            earlier.append(Outcome(study, "earlier", folder.path, _REPLACED * stale))
    columns = ["study", "status", "error", "scan", "identity", "model", *_FIGURES, *_AGAINST_TRUTH]
    rows = []
    for outcome in (*outcomes, *earlier):
        row = [
            (outcome.folder or outcome.study).name,
            outcome.status,
            outcome.error,
            outcome.study.path,
        ]
        if outcome.folder:
            result = outcome.result()
            row += [
                result.study["identity"],
                result.model["name"],
                *(getattr(result, f) for f in _FIGURES),
            ]
            row += [(result.truth or {}).get(figure) for figure in _AGAINST_TRUTH]
        rows.append(dict(zip(columns, row, strict=False)) | {"mask": outcome.study.truth})
    write_table(pd.DataFrame(rows, columns=[*columns, "mask"]), path)
