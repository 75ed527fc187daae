"""A model's finished answer for one scan, and saving it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import ActionError
from napari_pe.base.software import SOFTWARE
from napari_pe.consensus.heat import Heat
from napari_pe.consensus.metrics import Scores
from napari_pe.consensus.probabilities import save_probabilities
from napari_pe.export.dicom_sources import check_dicom
from napari_pe.imaging.geometry import Triple
from napari_pe.imaging.scan import Scan
from napari_pe.imaging.suitability import why_unsuitable
from napari_pe.io.dicom.tags import own_file_number
from napari_pe.io.frame import to_slices, to_source
from napari_pe.io.nifti import write_nifti
from napari_pe.io.volume_files import write_volume
from napari_pe.pipeline.opening import describe
from napari_pe.review.cautions import cautions
from napari_pe.review.failures import HuSample, Measurer
from napari_pe.review.figures import anatomy_figures
from napari_pe.review.lesions import Candidate, unreviewed_rows
from napari_pe.review.model_info import ModelInfo
from napari_pe.review.study import Study
from napari_pe.segmentation.model import Model
from napari_pe.storage.results import (
    ANATOMY,
    ANATOMY_MAPS,
    HU,
    MASK,
    MASK_ON_SLICES,
    MEMBERS,
    PROBABILITIES,
    PROVENANCE,
    RESULT,
    SEG,
    TRUTH,
    VOTE_MAP,
    Provenance,
    RankedLesion,
    Result,
    ResultFolder,
    save_truth,
)


def model_info_of(model: Model, scan: Scan, *, everywhere: bool = False) -> ModelInfo:
    """Return what is stored about a model beside its votes on a scan."""
    card = model.card
    return ModelInfo(
        name=card.name,
        identity=model.identity,
        trained_on=card.trained_on,
        knows_scan=model.trained_on(scan),
        members=card.member_names,
        k_star=card.k_star,
        screen=card.selectable[len(card.members) :],
        unscreened=everywhere and card.screening is not None,
    )


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's answer for one scan. Choose K, the threshold and the voters through `study`.

    Arrays are (z, y, x) in the patient frame, like `study.scan.hu`. `seconds` is each network's
    share of the inference time. `refused` says why an outside voter was left out, by its name.
    """

    study: Study
    device: str
    seconds: dict[str, float] | None = None
    refused: dict[str, str] = field(default_factory=dict)

    @property
    def mask(self) -> NDArray[np.bool_]:
        """The fused mask at the current K."""
        return np.asarray(self.study.fusion.fuse(self.study.k))

    @property
    def votes(self) -> NDArray[np.uint8]:
        """How many of the voting members marked each voxel."""
        return self.study.fusion.vote_map()

    def probability(self, member: str | None = None) -> NDArray[np.float32]:
        """Return a member's probabilities, or the voters' mean. They are not calibrated.

        Whatever was far under a member's threshold was not kept, and counts as 0.
        """
        votes = self.study.votes
        if not (maps := votes.probabilities_of([member] if member else self.study.voters)):
            raise ActionError(
                f"No probabilities were kept for {member or 'the voters'}. "
                f"Members that have them: {', '.join(votes.probabilities) or 'none'}."
            )
        heat = Heat(maps)
        return heat.voxels.paint(heat.mean)

    @property
    def anatomy(self) -> NDArray[np.uint8] | None:
        """1 lung, 2 pulmonary artery with its clot, 3 pulmonary vein; if the model finds them."""
        return self.study.anatomy.label_map() if self.study.anatomy else None

    @property
    def volume_ml(self) -> float:
        """The volume of the fused mask."""
        return self.study.fusion.volume_ml(self.study.k)

    def result(self) -> Result:
        """Return the figures that `result.json` holds, at the current K."""
        study, fusion = self.study, self.study.fusion
        rows = unreviewed_rows(study)
        told = {"name", "identity", "trained_on", "k_star", "unscreened"}
        model = study.model_info.model_dump(include=told, exclude_defaults=True)
        left_out = (f"The voter {name} was refused, and did not vote." for name in self.refused)
        scores, failures, measurer = study.scores, study.failures, Measurer.of(study)
        return Result(
            software=SOFTWARE,
            study=describe(study.scan),
            model=model | ({"k_star": None} if study.outside_voters else {}),
            device=self.device,
            members=study.voters,
            outside_voters=study.outside_voters,
            k=study.k,
            k_is_k_star=study.k == study.k_star,
            threshold_step=study.threshold_step,
            everywhere=study.screened is None,
            flagged_share=study.screened.share if study.screened else None,
            finding=study.finding(),
            candidates=fusion.candidates(study.k),
            volume_ml=self.volume_ml,
            volume_ml_by_k={k: fusion.volume_ml(k) for k in range(1, len(study.voters) + 1)},
            agreement={member: fusion.agreement(member, study.k) for member in study.voters},
            speck_mm3=fusion.speck_mm3,
            in_training_set=study.model_info.knows_scan,
            synthetic=study.scan.synthetic,
            truth=against_truth(scores, study.k, measurer.spacing) if scores else None,
            notes=(*cautions(study), *left_out),
            unsuitable=why_unsuitable(study.scan),
            failures=tuple(map(measurer.failure, failures.lesions)) if failures else None,
            truth_lesions=measurer.true_lesions(scores) if scores else None,
            anatomy=anatomy_figures(study, rows),
            triage_score=study.triage_score,
            lesions=tuple(map(_ranked, rows)),
        )

    def save(self, out: str | Path, *, dicom_seg: bool = False) -> Path:
        """Write the volumes and `result.json` to `out/<study>`; return that folder."""
        scan = self.study.scan
        folder = ResultFolder.for_study(Path(out).expanduser(), scan.name, scan.identity).path
        self.write(folder, dicom_seg=dicom_seg)
        return folder

    def write(
        self, folder: Path, *, dicom_seg: bool = False, key: str = "", mask: Path | None = None
    ) -> None:
        """Replace the result in this very folder. A failure leaves the old one whole."""
        study, scan = self.study, self.study.scan
        if study.share_searched < 1:
            raise ActionError("The search is not finished, so there is no result to save.")
        if dicom_seg:
            check_dicom(scan)
        provenance = Provenance(
            identity=scan.identity,
            model_info=study.model_info,
            path=str(scan.path) if scan.path else None,
            series=scan.series,
            own_file=own_file_number(scan),
            seconds=self.seconds or {},
            key=key,
            mask=str(mask) if mask else None,
            outside=tuple(vote.info for vote in study.outside.values()),
            refused=self.refused,
            image_numbers=tuple(map(scan.image_number, range(len(scan.hu))))
            if scan.image_numbers
            else (),
        )
        with ResultFolder(folder).replacing() as scratch, ThreadPoolExecutor() as pool:

            def write_labels(name: str, labels: Callable[[], NDArray[np.uint8]]) -> None:
                write_volume(scratch / name, to_source(labels(), scan), scan.source)

            fused = self.mask.view(np.uint8)
            writes = [
                pool.submit(write_labels, MASK, lambda: fused),
                pool.submit(write_labels, VOTE_MAP, study.fusion.vote_map),
            ]
            if study.anatomy:
                writes.append(pool.submit(write_labels, ANATOMY, study.anatomy.label_map))
                writes.append(pool.submit(study.anatomy.save, scratch / ANATOMY_MAPS))
            if slices := scan.acquired:
                planes = to_slices(fused, scan)
                write_nifti(scratch / MASK_ON_SLICES, planes, slices.grid, placed=slices.are_even)
            self.result().save(scratch / RESULT)
            provenance.save(scratch / PROVENANCE)
            votes, step = study.all_finished, study.threshold_step
            (votes.at_threshold(step) if step else votes).save(scratch / MEMBERS)
            if maps := votes.probabilities:
                writes.append(pool.submit(save_probabilities, scratch / PROBABILITIES, maps))
            marked = study.votes.voxels
            if study.truth is not None:
                save_truth(scratch / TRUTH, study.truth)
                marked = marked.union(study.truth)
            HuSample.of(scan.hu, marked).save(scratch / HU)
            if dicom_seg:
                from napari_pe.export.dicom import write_prediction

                write_prediction(scratch / SEG, study)
            for write in writes:
                write.result()


def against_truth(scores: Scores, k: int, spacing: Triple) -> dict[str, int | float | None]:
    """Return a result's `truth`."""
    whole = scores.whole_scan(k, spacing)
    names = "false_ml", "missed_ml", "dice", "iou", "fnr", "fpr", "clot_slice_dice"
    return {
        "volume_ml": whole.true_ml,
        **{name: getattr(whole, name) for name in names},
        **vars(whole.detection),
    }


def _ranked(row: Candidate) -> RankedLesion:
    shared = {name: getattr(row, name) for name in RankedLesion.model_fields.keys() - {"volume_ml"}}
    return RankedLesion(volume_ml=row.volume_mm3 / 1000, **shared)
