"""A finished search, and the files that it is saved as."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import InputError
from napari_pe.base.files import VersionedFile
from napari_pe.imaging.frame import to_source
from napari_pe.imaging.itk import write_volume
from napari_pe.imaging.scan import Scan
from napari_pe.review.study import Study
from napari_pe.segmentation.model import Model
from napari_pe.workflows.opening import describe, scan_notes

RESULT = "result.json"


class Result(VersionedFile):
    """`result.json`; docs/formats.md describes the fields."""

    software: str
    study: dict[str, Any]
    model: dict[str, Any]
    device: str
    members: tuple[str, ...]
    k: int
    finding: str
    candidates: int
    volume_ml: float
    volume_ml_by_k: dict[int, float]
    agreement: dict[str, float | None]
    speck_mm3: float
    in_training_set: bool
    truth: dict[str, int | float | None] | None
    notes: tuple[str, ...]


def cautions(scan: Scan, model: Model) -> list[str]:
    """Return what a reader must know before trusting this model's figures on this scan."""
    seen = ["The model was trained on this scan, so it does better here than it will on others."]
    return scan_notes(scan) + (seen if model.trained_on(scan) else [])


@dataclass(frozen=True, eq=False)
class Prediction:
    """Arrays are (z, y, x) in the patient frame, like `study.scan.hu`. Set K through `study`."""

    study: Study
    model: Model
    device: str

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
        study, fusion, card = self.study, self.study.fusion, self.model.card
        return Result(
            software=f"napari-pe {version('napari-pe')}, for research use only",
            study=describe(study.scan),
            model={
                "name": card.name,
                "identity": self.model.identity,
                "trained_on": card.trained_on,
                "k_star": card.k_star,
            },
            device=self.device,
            members=study.voters,
            k=study.k,
            finding=study.finding(),
            candidates=fusion.candidates(study.k),
            volume_ml=self.volume_ml,
            volume_ml_by_k={k: fusion.volume_ml(k) for k in range(1, len(study.voters) + 1)},
            agreement={member: fusion.agreement(member, study.k) for member in study.voters},
            speck_mm3=fusion.speck_mm3,
            in_training_set=self.model.trained_on(study.scan),
            truth=self._against_truth(),
            notes=tuple(cautions(study.scan, self.model)),
        )

    def save(self, out: str | Path) -> Path:
        """Write the mask, the vote map and `result.json` to `out/<study>`; return that folder."""
        if self.study.share_searched < 1:
            raise InputError("The search is not finished, so there is no result to save.")
        scan, result = self.study.scan, self.result()
        folder = _own_folder(Path(out).expanduser(), scan)
        # The record goes first and comes back last: it never describes other files than its own.
        (folder / RESULT).unlink(missing_ok=True)
        for name, labels in (("mask", self.mask.view(np.uint8)), ("votes", self.votes)):
            write_volume(folder / f"{name}.nii.gz", to_source(labels, scan), scan.source)
        result.save(folder / RESULT)
        return folder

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


def _own_folder(out: Path, scan: Scan) -> Path:
    """Return `out/<name>`, or `out/<name>-<identity>` if that holds anything but this study's."""
    plain, unique = out / scan.name, out / f"{scan.name}-{scan.identity[:8]}"
    if unique.exists():
        return unique
    try:
        return (
            plain if Result.load(plain / RESULT).study.get("identity") == scan.identity else unique
        )
    except InputError:
        return unique if plain.is_file() or any(plain.glob("*")) else plain
