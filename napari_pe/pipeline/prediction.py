"""A finished search, and the files that it is saved as."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import InputError
from napari_pe.base.software import SOFTWARE
from napari_pe.consensus.votes import Votes
from napari_pe.export.dicom_sources import check_dicom
from napari_pe.imaging.scan import Scan
from napari_pe.imaging.suitability import why_unsuitable
from napari_pe.io.dicom.tags import read_tags
from napari_pe.io.frame import to_source
from napari_pe.io.itk import write_volume
from napari_pe.pipeline.opening import describe
from napari_pe.review.cautions import cautions
from napari_pe.review.study import ModelInfo, Study
from napari_pe.segmentation.model import Model
from napari_pe.storage.results import (
    MEMBERS,
    RESULT,
    RUN,
    SEG,
    TRUTH,
    Provenance,
    Result,
    own_folder,
    retire,
)


def model_info_of(model: Model, scan: Scan) -> ModelInfo:
    card = model.card
    return ModelInfo(
        name=card.name,
        identity=model.identity,
        trained_on=card.trained_on,
        knows_scan=model.trained_on(scan),
        members=card.member_names,
        k_star=card.k_star,
        triage=card.selectable[len(card.members) :],
    )


@dataclass(frozen=True, eq=False)
class Prediction:
    """Arrays are (z, y, x) in the patient frame, like `study.scan.hu`. Set K through `study`."""

    study: Study
    device: str
    seconds: dict[str, float] | None = None

    @property
    def mask(self) -> NDArray[np.bool_]:
        return np.asarray(self.study.fusion.fuse(self.study.k))

    @property
    def votes(self) -> NDArray[np.uint8]:
        return self.study.fusion.vote_map()

    @property
    def volume_ml(self) -> float:
        return self.study.fusion.volume_ml(self.study.k)

    def result(self) -> Result:
        study, fusion = self.study, self.study.fusion
        return Result(
            software=SOFTWARE,
            study=describe(study.scan),
            model=study.model_info.model_dump(include={"name", "identity", "trained_on", "k_star"}),
            device=self.device,
            members=study.voters,
            k=study.k,
            finding=study.finding(),
            candidates=fusion.candidates(study.k),
            volume_ml=self.volume_ml,
            volume_ml_by_k={k: fusion.volume_ml(k) for k in range(1, len(study.voters) + 1)},
            agreement={member: fusion.agreement(member, study.k) for member in study.voters},
            speck_mm3=fusion.speck_mm3,
            in_training_set=study.model_info.knows_scan,
            truth=self._against_truth(),
            notes=tuple(cautions(study)),
            unsuitable=why_unsuitable(study.scan),
            failures=tuple(study.failures.lesions) if study.failures else None,
        )

    def save(self, out: str | Path, *, dicom_seg: bool = False) -> Path:
        """Write the mask, the vote map and `result.json` to `out/<study>`; return that folder."""
        scan = self.study.scan
        folder = own_folder(Path(out).expanduser(), scan.name, scan.identity)
        self.write(folder, dicom_seg=dicom_seg)
        return folder

    def write(self, folder: Path, *, dicom_seg: bool = False, key: str = "") -> None:
        study, scan = self.study, self.study.scan
        if study.share_searched < 1:
            raise InputError("The search is not finished, so there is no result to save.")
        result = self.result()
        if dicom_seg:
            check_dicom(scan)
        retire(folder)
        Provenance(
            identity=scan.identity,
            origin=study.model_info,
            path=str(scan.path) if scan.path else None,
            series=scan.series,
            seconds=self.seconds or {},
            patient=read_tags(scan).patient_key,
            key=key,
        ).save(folder / RUN)
        with ThreadPoolExecutor() as pool:
            paths = folder / "mask.nii.gz", folder / "votes.nii.gz"
            labels = (to_source(array, scan) for array in (self.mask.view(np.uint8), self.votes))
            list(pool.map(write_volume, paths, labels, [scan.source] * 2))
        study.finished.save(folder / MEMBERS)
        if study.truth is not None:
            Votes.from_masks({"truth": study.truth}).save(folder / TRUTH)
        if dicom_seg:
            from napari_pe.export.dicom import write_prediction

            write_prediction(folder / SEG, study)
        result.save(folder / RESULT)

    def _against_truth(self) -> dict[str, int | float | None] | None:
        scores, k = self.study.scores, self.study.k
        if scores is None:
            return None
        overlap = scores.overlap(k)
        return {
            "volume_ml": len(scores.truth) * scores.fusion.voxel_mm3 / 1000,
            **{rate: getattr(overlap, rate) for rate in ("dice", "iou", "fnr", "fpr")},
            "clot_slice_dice": scores.clot_slice_dice(k),
            **vars(scores.detection(k)),
        }
