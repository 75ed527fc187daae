"""From a cohort to a model's sensitivity to planted clots."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from napari_pe.base.errors import FileError, InputError, PEError, explain
from napari_pe.base.workers import Reporter, Workers, outcome
from napari_pe.consensus.probabilities import moved_threshold
from napari_pe.evaluation.planted import CLOTS, PlantedEvaluation
from napari_pe.evaluation.report import REPORT
from napari_pe.evaluation.scoring import GROUPS
from napari_pe.imaging.scan import short_identity
from napari_pe.io.dicom.tags import read_patient_id
from napari_pe.pipeline.listing import studies_at
from napari_pe.pipeline.opening import OpenedStudy, open_study
from napari_pe.pipeline.planting import (
    NO_ANATOMY,
    Run,
    anatomy_of,
    plant_many,
    runner,
    suspected_clot,
)
from napari_pe.pipeline.predictor import Predictor
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes import wake
from napari_pe.segmentation.search import searchable_box

_STAGE = "Planting and searching"
_CLOTS_A_COPY = 40
"""A chest has room for about this many that do not touch."""


def plant(
    scans: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    clots: int = _CLOTS_A_COPY,
    model: Model | str | Path | None = None,
    k: int | None = None,
    threshold_step: int = 0,
    everywhere: bool = False,
    seed: int = 0,
    device: str = "auto",
    identified: bool = False,
    report: Reporter = lambda stage, done, total: None,
    on_failure: Callable[[Path, str], None] = lambda path, reason: None,
) -> PlantedEvaluation:
    """Plant up to so many `clots` in each scan, and measure how many of them the vote finds.

    Writes `clots.csv`, `sensitivity.csv`, `sensitivity.png` and `report.html`, which name no scan
    unless `identified`. The copies that hold the clots are never written. A study that fails is
    left out, and the rest carry on.
    """
    asked = Predictor.of(
        model, None, k, device, threshold_step=threshold_step, everywhere=everywhere
    )
    if clots < 1 or seed < 0:
        raise InputError("The number of clots must be 1 or more, and the seed 0 or more.")
    if not asked.model.card.anatomy:
        raise InputError(NO_ANATOMY)
    k, out = k or asked.model.card.k_star, Path(out).expanduser()
    if (out / REPORT).exists() and not (out / CLOTS).exists():
        raise FileError(out, "it holds another command's report. Choose another folder.")
    studies = studies_at([scans] if isinstance(scans, str | Path) else scans)
    out.mkdir(parents=True, exist_ok=True)  # Before the long part, in case it cannot be made.
    rows: list[dict[str, object]] = []
    failed: dict[Path, str] = {}
    with Workers() as workers:
        ready = outcome(workers.submit(wake, device, asked.model, asked.members))
        ready.log_note()
        for done, files in enumerate(studies):
            report(_STAGE, done, len(studies))
            try:
                opened = open_study(files)
                study = short_identity(opened.scan.identity)
                if any(row["study"] == study for row in rows):
                    raise FileError(files.path, "it repeats another study's scan.")
                own = list(_clots_in(opened, asked, runner(workers.submit, ready), clots, seed))
                patient = files.patient or read_patient_id(files.path, files.series)
            except (PEError, OSError) as error:
                failed[files.path] = explain(error)
                on_failure(files.path, failed[files.path])
                continue
            about = {"study": study, "patient": patient or study}
            rows += (about | ({"name": files.name} if identified else {}) | row for row in own)
        report(_STAGE, len(studies), len(studies))
    if not rows:
        raise InputError(f"No clot could be planted. {next(iter(failed.values()), '')}".strip())
    table = pd.DataFrame(rows)
    table["found"], table["patient"] = (
        table["highest_k"] >= k,
        pd.factorize(table["patient"])[0] + 1,
    )
    known = table["patient"].isin(table["patient"][table["group"] == "trained on"])
    table.loc[known, "group"] = "trained on"  # One such scan makes all of a patient's so.
    vote = f"{asked.model.card.name} at K = {k} of {len(asked.members)}"
    vote += moved_threshold(threshold_step) + ", everywhere" * asked.everywhere
    evaluation = PlantedEvaluation.of(table, asked.members, vote, failed)
    evaluation.write(out)
    return evaluation


def _clots_in(
    opened: OpenedStudy, asked: Predictor, run: Run, count: int, seed: int
) -> Iterator[dict[str, object]]:
    """Yield a row for each clot. Where they lie depends on the seed, the scan and its anatomy."""
    scan, box, model = opened.scan, searchable_box(opened.scan), asked.model
    anatomy = anatomy_of(scan, model, run)
    group = "synthetic" if scan.synthetic else GROUPS[model.trained_on(scan)]
    rng, planted = np.random.default_rng([seed, int(scan.identity, 16)]), 0
    avoid = suspected_clot(anatomy, opened.truth)
    in_copy = partial(
        plant_many, scan.hu, anatomy, box, model, run, rng, avoid=avoid, everywhere=asked.everywhere
    )
    for copy, done in enumerate(range(0, count, _CLOTS_A_COPY), 1):
        wanted = min(_CLOTS_A_COPY, count - done)
        for kind, found in in_copy(wanted, thorax=scan.thorax, threshold_step=asked.threshold_step):
            planted += 1
            about = {"group": group, "trunk_hu": round(anatomy.trunk_hu or 0), "copy": copy}
            yield about | {"kind": kind} | asdict(found)
    if not planted:
        raise FileError(scan.name, "no artery is filled well enough to show a clot.")
