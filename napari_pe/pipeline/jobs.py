"""One study of a cohort, wherever it runs. It returns its files, and writes none to the output."""

import hashlib
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from napari_pe.base.errors import FileError
from napari_pe.base.software import VERSION
from napari_pe.consensus.votes import Votes
from napari_pe.export.dicom_sources import check_dicom
from napari_pe.io.studies import StudyFiles, masks_in
from napari_pe.pipeline.opening import OpenedStudy, open_study, open_truth
from napari_pe.pipeline.prediction import Prediction
from napari_pe.pipeline.predictor import Predictor
from napari_pe.pipeline.voters import mask_of
from napari_pe.review.model_info import UNKNOWN_DATA, ModelInfo, search_identity
from napari_pe.review.study import Study
from napari_pe.segmentation.model import STARTER, Model
from napari_pe.segmentation.search import Progress
from napari_pe.storage.results import Result, ResultFolder
from napari_pe.storage.searches import search_of

ResultFiles = dict[str, bytes]
"""The content of each of a result's files, by its name."""
OnProgress = Callable[[Progress], None] | None
# Run in this process: Dask workers are daemons and cannot start child processes.
_in_this_process = ThreadPoolExecutor(1)


class CohortJob(Protocol):
    """The work that gives one study's result. It can be sent to another machine."""

    @property
    def study(self) -> StudyFiles:
        """The study that it works on."""

    def key(self) -> str:
        """Return a hash of all that the result depends on, without reading the scan."""

    def run(self, key: str, progress: OnProgress = None, *, remote: bool = False) -> ResultFiles:
        """Compute the result, and record `key` in it. `remote` says that this is a Dask worker."""


@dataclass(frozen=True)
class PredictionJob:
    """Runs a model on a study."""

    study: StudyFiles
    predictor: Predictor
    dicom_seg: bool
    shipped: bool
    """Whether the model is the starter, which each machine has in a place of its own."""

    @classmethod
    def of(
        cls, study: StudyFiles, predictor: Predictor, *, dicom_seg: bool = False
    ) -> "PredictionJob":
        """Make the job, on the machine that chose the model."""
        return cls(study, predictor, dicom_seg, predictor.model.folder == STARTER)

    def key(self) -> str:
        """Return a hash of the study's files, the model, the voters and the options."""
        asked = self.predictor
        model = search_identity(asked.model.identity, unscreened=asked.everywhere)
        search = model, asked.device == "reference", asked.members, asked.anyway
        voters = [voter.stamp(self.study) for voter in asked.voters]
        vote = asked.k, asked.speck_mm3, asked.threshold_step, voters, self.dicom_seg
        return _key(self.study, search, vote)

    def run(
        self,
        key: str,
        progress: OnProgress = None,
        *,
        remote: bool = False,
        searched: ResultFolder | None = None,
    ) -> ResultFiles:
        """`searched` is a saved result of the same search."""
        if remote:
            model = self.predictor.model
            model = _model_here(STARTER if self.shipped else model.folder, model.identity)
            predictor = replace(self.predictor, model=model)
            prediction = predictor.predict(
                self._read, None, _in_this_process.submit, self.study, searched
            )
        else:
            prediction = self.predictor.predict(
                self._read, progress, files=self.study, searched=searched
            )
        refused = [voter for voter in self.predictor.voters if voter.name in prediction.refused]
        if any(remote or voter.is_network for voter in refused):
            # It may have lacked memory, a library or a shared disk, so the next run tries again.
            key += "-partial"
        return _files(prediction, self.study, key, dicom_seg=self.dicom_seg)

    def _read(self) -> OpenedStudy:
        opened = open_study(self.study)
        if self.dicom_seg:
            check_dicom(opened.scan)
        return opened


@dataclass(frozen=True)
class MaskImportJob:
    """Takes a study's mask in another tool's folder as the answer of a model with one member."""

    study: StudyFiles
    masks: Path

    def key(self) -> str:
        """Return a hash of the study's files and of its mask's."""
        masks = masks_in(self.masks, self.study)
        stamps = [StudyFiles(mask).stamp(in_place=True) for mask in masks]
        return _key(self.study, stamps, self.masks.name)

    def run(self, key: str, progress: OnProgress = None, *, remote: bool = False) -> ResultFiles:
        """Read the scan and its mask, and return their result."""
        opened = open_study(self.study)
        tool = ModelInfo(
            name=self.masks.name,
            identity=search_of(key),
            trained_on=UNKNOWN_DATA,
            knows_scan=False,
            members=("Mask",),
            k_star=1,
        )
        mask = open_truth(mask_of(self.masks, self.study, opened.scan.identity), opened.scan)
        study = Study(opened.scan, tool, truth=opened.truth, speck_mm3=0)
        study.use_model(tool, Votes.from_masks({"Mask": mask}))
        return _files(Prediction(study, "none"), self.study, key, dicom_seg=False)


def _key(study: StudyFiles, search: object, rest: object) -> str:
    """Join a hash of all that the masks depend on to one of all else. See `storage.searches`."""
    software = VERSION, Result.model_fields["format_version"].default
    scan = software, str(study.path), study.stamp(in_place=True), search
    labels = str(study.truth), study.patient, study.label_stamp(in_place=True), rest
    return "-".join(hashlib.sha256(repr(part).encode()).hexdigest()[:32] for part in (scan, labels))


@lru_cache(1)
def _model_here(folder: Path, identity: str) -> Model:
    model = Model.load(folder)
    if model.identity != identity:
        raise FileError(folder, "on this worker it is another model.")
    return model


def _files(prediction: Prediction, study: StudyFiles, key: str, *, dicom_seg: bool) -> ResultFiles:
    with tempfile.TemporaryDirectory(prefix="napari-pe-") as scratch:
        prediction.write(Path(scratch), dicom_seg=dicom_seg, key=key, mask=study.truth)
        return files_in(Path(scratch))


def files_in(folder: Path) -> ResultFiles:
    """Read a result from a scratch folder, which holds nothing else."""
    return {path.name: path.read_bytes() for path in folder.iterdir()}
