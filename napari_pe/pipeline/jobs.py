"""One study of a cohort, wherever it runs. It returns its files, and writes none to the output."""

import hashlib
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from napari_pe.base.errors import InputError
from napari_pe.base.software import VERSION
from napari_pe.consensus.votes import Votes
from napari_pe.export.dicom_sources import check_dicom
from napari_pe.io.studies import StudyFiles, find_truth
from napari_pe.pipeline.opening import OpenedStudy, open_study, open_truth
from napari_pe.pipeline.prediction import Prediction
from napari_pe.pipeline.predictor import Predictor
from napari_pe.review.study import ModelInfo, Study
from napari_pe.segmentation.model import STARTER, Model
from napari_pe.segmentation.search import Progress

Files = dict[str, bytes]
Watch = Callable[[Progress], None] | None
# A cluster's worker may not start processes, and is one already.
_in_this_process = ThreadPoolExecutor(1)


class CohortJob(Protocol):
    @property
    def source(self) -> StudyFiles: ...

    def key(self) -> str:
        """Return a hash of all that the result depends on, without reading the scan."""

    def run(self, key: str, watch: Watch = None, *, remote: bool = False) -> Files: ...


@dataclass(frozen=True)
class PredictionJob:
    source: StudyFiles
    predictor: Predictor
    dicom_seg: bool
    shipped: bool
    """Whether the model is the starter, which each machine has in a place of its own."""

    def key(self) -> str:
        predictor = self.predictor
        options = (
            predictor.members,
            predictor.k,
            predictor.speck_mm3,
            predictor.anyway,
            self.dicom_seg,
        )
        return _key(self.source, predictor.model.identity, predictor.device == "reference", options)

    def run(self, key: str, watch: Watch = None, *, remote: bool = False) -> Files:
        predictor = self.predictor
        if not remote:
            return _files(predictor.predict(self._read, watch), key, dicom_seg=self.dicom_seg)
        model = _model_here(
            STARTER if self.shipped else predictor.model.folder, predictor.model.identity
        )
        prediction = replace(predictor, model=model).predict(
            self._read, None, _in_this_process.submit
        )
        return _files(prediction, key, dicom_seg=self.dicom_seg)

    def _read(self) -> OpenedStudy:
        opened = open_study(self.source)
        if self.dicom_seg:
            check_dicom(opened.scan)
        return opened


@dataclass(frozen=True)
class MaskImportJob:
    """Takes another tool's mask as the answer of a model with one member."""

    source: StudyFiles
    mask: Callable[[], Path]
    tool: str

    def key(self) -> str:
        return _key(self.source, StudyFiles(self.mask()).stamp(), self.tool)

    def run(self, key: str, watch: Watch = None, *, remote: bool = False) -> Files:
        opened = open_study(self.source)
        origin = ModelInfo(
            name=self.tool,
            identity=key,
            trained_on="unknown data",
            knows_scan=False,
            members=("Mask",),
            k_star=1,
        )
        study = Study(opened.scan, origin, truth=opened.truth, speck_mm3=0)
        study.use_model(origin, Votes.from_masks({"Mask": open_truth(self.mask(), opened.scan)}))
        return _files(Prediction(study, "none"), key, dicom_seg=False)


def _key(source: StudyFiles, *rest: object) -> str:
    truth = source.truth or find_truth(source.path)
    stamps = source.stamp(), truth and StudyFiles(truth).stamp()
    return hashlib.sha256(repr((VERSION, str(source.path), stamps, rest)).encode()).hexdigest()[:32]


@lru_cache(1)
def _model_here(folder: Path, identity: str) -> Model:
    model = Model.load(folder)
    if model.identity != identity:
        raise InputError(f"{folder}: on this worker it is another model.")
    return model


def _files(prediction: Prediction, key: str, *, dicom_seg: bool) -> Files:
    with tempfile.TemporaryDirectory(prefix="napari-pe-") as scratch:
        prediction.write(Path(scratch), dicom_seg=dicom_seg, key=key)
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir()}
