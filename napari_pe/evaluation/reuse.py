"""Evaluating with the searches that `predict`, or an earlier `evaluate`, has saved."""

import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from napari_pe.base.errors import InputError, PEError
from napari_pe.consensus.mask import Mask
from napari_pe.evaluation.saved import SavedResult
from napari_pe.io.studies import StudyFiles, find_truth
from napari_pe.pipeline.jobs import OnProgress, PredictionJob, ResultFiles, files_in
from napari_pe.pipeline.prediction import against_truth
from napari_pe.storage.results import PROVENANCE, RESULT, TRUTH, ResultFolder, save_truth
from napari_pe.storage.searches import noted_searches, search_of


@dataclass(frozen=True)
class ReusingJob:
    """A prediction job that does only what no saved result has done.

    A result of the same search is copied if it was also voted and scored alike. If not, the scan
    is read and the saved votes stand in for the search.
    """

    job: PredictionJob
    sources: tuple[ResultFolder, ...]
    """The results that may be of its search."""

    @classmethod
    def all_of(cls, jobs: Sequence[PredictionJob], out: Path) -> list["ReusingJob"]:
        """Give each job the results of its search that lie in `out`, or were noted."""
        nearby: dict[str, list[ResultFolder]] = {}
        for result in ResultFolder.all_at(out):
            with suppress(InputError):
                found = nearby.setdefault(search_of(result.provenance().key), [])
                found.append(ResultFolder(result.path.absolute()))

        def sources(job: PredictionJob) -> tuple[ResultFolder, ...]:
            with suppress(PEError, OSError):  # Running the job will name the fault.
                search = search_of(job.key())
                return tuple(dict.fromkeys([*nearby.get(search, ()), *noted_searches(search)]))
            return ()

        return [cls(job, sources(job)) for job in jobs]

    @property
    def study(self) -> StudyFiles:
        """The study that it works on."""
        return self.job.study

    def key(self) -> str:
        """Return the key of the job that it stands in for."""
        return self.job.key()

    def run(self, key: str, progress: OnProgress = None, *, remote: bool = False) -> ResultFiles:
        """Return a saved result, one voted from a saved search, or else a new one."""
        search, searched = search_of(key), None
        with tempfile.TemporaryDirectory(prefix="napari-pe-") as scratch:
            for i, source in enumerate(self.sources):
                if copy := _checked_copy(source, search, Path(scratch, str(i))):
                    if self._adopt(copy, key):
                        return files_in(copy.path)
                    searched = copy
            return self.job.run(key, progress, remote=remote, searched=searched)

    def _adopt(self, copy: ResultFolder, key: str) -> bool:
        """Make a result this job's own, if that needs no scan. Say whether it did."""
        study, result, provenance = self.study, copy.result(), copy.provenance()
        own_truth = find_truth(study.path)
        if provenance.key != key:
            # `predict` finds a truth without being told, and knows nothing of clot-free scans.
            truth = None if study.truth == own_truth else study.truth
            as_predicted = replace(study, truth=truth, clot_free=False)
            jobs = (replace(self.job, study=as_predicted, dicom_seg=seg) for seg in (False, True))
            if not any(job.key() == provenance.key for job in jobs):
                return False
            if study.clot_free and not (study.truth or own_truth):
                _score_as_clot_free(copy)
            elif study.clot_free:
                return False
        if result.truth is None and not study.clot_free:
            return False
        mask = str(study.truth) if study.truth else None
        provenance.model_copy(update={"key": key, "mask": mask}).save(copy.path / PROVENANCE)
        return True


def _checked_copy(source: ResultFolder, search: str, to: Path) -> ResultFolder | None:
    """Copy a result if it is of this search, and undamaged. Another run may be replacing it."""
    with suppress(InputError, OSError):
        if search_of((before := source.provenance()).key) == search and source.is_whole:
            copy = source.copied(to)
            copy.votes()
            if all(map(zipfile.is_zipfile, copy.path.glob("*.npz"))) and copy.is_whole:
                return copy if source.is_whole and source.provenance() == before else None
    return None


def _score_as_clot_free(folder: ResultFolder) -> None:
    result = folder.result()
    save_truth(folder.path / TRUTH, Mask.empty(tuple(result.study["shape"])))
    saved = SavedResult(folder)
    scored = {
        "truth": against_truth(saved.scores, result.k, saved.spacing),
        "failures": saved.failures(),
        "truth_lesions": (),
    }
    result.model_copy(update=scored).save(folder.path / RESULT)
