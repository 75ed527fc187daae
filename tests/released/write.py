"""Write the files in `0.1.0/` or `0.2.0/` with that release's own code, from synthetic data.

Run it in an empty folder, with the release installed and its checkout on PYTHONPATH, and name this
folder as the argument. 0.1.0 comes first: it also writes the scan that both releases' files are of.
"""

import json
import shutil
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from napari_pe.imaging.itk import write_volume
from napari_pe.imaging.read import SYNTHETIC_MARK
from napari_pe.segmentation.training.recipe import Recipe
from scipy.io import savemat

import napari_pe
from tests.files import MADE_UP, cropped, write_dicom

RELEASE = version("napari-pe")
ROOT = Path(sys.argv[1])
OUT = ROOT / RELEASE
TINY = {"encoder": "resnet18", "widths": [8, 8], "without": [f"layer{i}" for i in (1, 2, 3, 4)]}
SMALL = {
    "encoding": {"pixel_mm": 3, "channels": [{"offset_mm": 0, "level": 100, "width": 700}]},
    "thresholds": {"seed": 0, "extend": -1},
    "backbones": {"Tiny": {"architecture": TINY, "imagenet": False}},
    "optimisers": {
        "Adam": {"kind": "adam", "rate": 0.02, "weight_decay": 0},
        "SGDM": {"kind": "sgdm", "rate": 0.2, "weight_decay": 0},
    },
    "warm_up": {"steps": 0, "phantom_share": 1, "mining_rounds": 0},
    "training": {"steps": 80, "phantom_share": 0, "mining_rounds": 1},
    "patch_pixels": 32,
    "batch": 6,
    "mining_slices": 4,
    "phantom_seeds": [],
} | ({} if RELEASE == "0.1.0" else {"triage": None})


def read_scan():
    """Return the scan, with a path that is no machine's and the header of a made-up patient."""
    if RELEASE == "0.1.0":
        scan, truth = cropped(napari_pe.make_phantom(0, spacing=(3, 2, 2)), slice(40, 48))
        write_volume(ROOT / "scan.nii.gz", scan.hu, scan.geometry, SYNTHETIC_MARK)
        write_volume(ROOT / "truth.nii.gz", truth.astype("uint8"), scan.geometry)
    scan = replace(napari_pe.read_scan(ROOT / "scan.nii.gz"), path=Path("scan.nii.gz"))
    if RELEASE == "0.1.0":
        return scan
    dicom = write_dicom(Path("dicom"), scan, edit=lambda file, _: setattr(file, "PatientID", "P-7"))
    return replace(scan, headers=napari_pe.read_scan(dicom).headers)


def write_review(study):
    from napari_pe.review.store import Store
    from napari_pe.workflows.reviewing import keep_votes

    from napari_pe.consensus.mask import Mask
    from napari_pe.review.record import Caliper
    from napari_pe.review.review import Review

    store = Store(OUT / "reviews")
    study.choose_k(3)
    keep_votes(study, store)
    store.save_view(study, shown=True)
    review = Review(study, store, "Reader A")
    largest = max(review.lesions.rows, key=lambda row: row.volume_mm3)
    review.judge(largest, "accepted")
    review.set_level(largest, "central")
    painted = study.scan.hu < -9999
    painted[1:3, 60:63, 40:43] = True
    review.paint(Mask.from_dense(painted))
    for kind, pixels in (("RV", 24), ("LV", 20), ("distance", 5)):
        start, end = study.scan.geometry.to_patient([(4, 50, 70), (4, 50, 70 + pixels)]).tolist()
        review.measure(Caliper(kind=kind, start=start, end=end))
    review.set_findings({"exam": "positive", "central_pe": "yes", "chronic_pe": None}, checked=True)
    review.write_note("Saddle embolus.")
    review.conclude("positive")
    review.sign()
    rows = [
        {
            "number": row.number,
            "verdict": row.verdict,
            "side": row.side,
            "level": row.level,
            "volume_mm3": row.volume_mm3,
            "votes": int(row.votes),
        }
        for row in review.lesions.rows
    ]
    (OUT / "lesions-as-signed.json").write_text(json.dumps(rows, indent=2) + "\n")
    for lock in store.root.glob("*/.lock"):
        lock.unlink()


def write_models(scan):
    cohort = Path("cohort")
    (cohort / "GroundTruth").mkdir(parents=True)
    for seed in (1, 2):
        case, truth = cropped(napari_pe.make_phantom(seed, spacing=(4, 3, 3)), slice(30, 36))
        write_dicom(cohort / "CT_scans" / f"P{seed}", case)
        savemat(cohort / "GroundTruth" / f"P{seed}.mat", {"Mask": truth.transpose(1, 2, 0)})
    recipe = Recipe(**Recipe.named("starter").model_dump() | SMALL)
    recipe.save(OUT / "recipe.json")
    model = napari_pe.train(cohort, OUT / "model", recipe=recipe, work="work", device="cpu")
    shutil.copytree("work/pack", OUT / "pack")
    answer = napari_pe.predict(scan, model=model, k=1, device="cpu").mask
    write_volume(OUT / "model-mask.nii.gz", answer.astype("uint8"), scan.geometry)
    table = pd.read_csv(MADE_UP, dtype=str, keep_default_na=False)[:200]
    tuning = napari_pe.Tuning(evaluations=1)
    tabular = napari_pe.train_tabular(table, "PE", OUT / "tabular-model", tuning=tuning)
    napari_pe.score_table(table[:5], model=tabular, shap=False).to_csv(
        OUT / "scores.csv", index=False
    )


if __name__ == "__main__":
    scan = read_scan()
    prediction = napari_pe.predict(scan, truth=ROOT / "truth.nii.gz", device="cpu")
    prediction.save(OUT / "results")
    if RELEASE != "0.1.0":
        write_review(prediction.study)
    write_models(scan)
