"""Write the files in `0.3.0/` with that release's own code, from synthetic data.

Run it in an empty folder, with the release's checkout on PYTHONPATH, and name this folder as the
argument. 0.3.0 notes where scans and results lie by absolute paths. Those are made relative to this
folder at the end, and nothing else is changed.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from onnx import TensorProto, helper, numpy_helper, save_model

import napari_pe
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Geometry
from napari_pe.io.pacs import inbox as node
from napari_pe.io.pacs.servers import PacsSettings, Server
from napari_pe.io.studies import StudyFiles
from napari_pe.io.volume_files import write_volume
from napari_pe.pipeline.predictor import Predictor
from napari_pe.pipeline.receiving import Receiver
from napari_pe.review.record import Caliper, Delivery, KeyImage
from napari_pe.review.review import Review
from napari_pe.review.study import Blinding
from napari_pe.segmentation.voters.card import NetworkCard, NnUNetCard
from napari_pe.storage.reviews import Preferences, Store
from napari_pe.storage.tags import ScanTags
from napari_pe.training.recipe import Recipe
from tests.files import MADE_UP, cropped, write_dicom

CHECKOUT, OUT = Path(napari_pe.__file__).parents[1], Path("0.3.0")
TINY = {
    "encoder": "resnet18",
    "widths": [8, 8],
    "without": [f"layer{i}" for i in (1, 2, 3, 4)],
    "channel_share": 0.5,
}
LESION = (
    *("number", "verdict", "side", "level", "drawn", "in_artery"),
    *("volume_mm3", "diameter_mm", "mean_hu", "votes", "seen_by", "conviction"),
)


def stage(steps, phantom_share=0, mining_rounds=0):
    return {"steps": steps, "phantom_share": phantom_share, "mining_rounds": mining_rounds}


SMALL = {
    "encoding": {
        "pixel_mm": 3,
        "channels": [{"offset_mm": 0, "level": 100, "width": 700}],
        "maps": ["artery"],
    },
    "thresholds": {"seed": 0, "extend": -1},
    "backbones": {"Tiny": {"architecture": TINY, "imagenet": False}},
    "optimisers": {
        "Adam": {"kind": "adam", "rate": 0.02, "weight_decay": 0},
        "SGDM": {"kind": "sgdm", "rate": 0.2, "weight_decay": 0, "sees": {"spin_degrees": 90}},
    },
    "loss": {},
    "anatomy": {
        "widths": [8, 8],
        "patch_cells": [8, 32, 32],
        "batch": 2,
        "optimiser": {"kind": "adam", "rate": 0.01, "weight_decay": 0},
        "warm_up": stage(60, phantom_share=1),
        "training": stage(120),
    },
    "warm_up": stage(0, phantom_share=1),
    "training": stage(250, mining_rounds=1),
    "triage": {"member": "Tiny-Adam", "stage": stage(60) | {"rate_factor": 0.1}},
    "shared_training": 0,
    "shared_optimiser": None,
    "planted_copies": 0,
    "mixed_precision": "never",
    "patch_pixels": 32,
    "batch": 6,
    "mining_slices": 4,
    "phantom_seeds": [],
}


def write_json(name, content):
    (OUT / name).write_text(json.dumps(content, indent=2) + "\n")


def copy(source, target):
    (OUT / target).parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if Path(source).is_dir() else shutil.copyfile)(source, OUT / target)


def write_model():
    """A model with all three kinds of network, its recipe and pack, and some of its work folder."""
    rows = ["scan,mask,anatomy"]
    for seed in (1, 2):
        phantom = napari_pe.make_phantom(seed, spacing=(4, 3, 3))
        scan, truth = cropped(phantom, slices := slice(30, 36))
        volumes = {"": scan.hu, "-clot": truth.astype("uint8"), "-map": phantom.anatomy[slices]}
        for end, volume in volumes.items():
            write_volume(Path(f"cohort/P{seed}{end}.nii.gz"), volume, scan.geometry)
        rows.append(",".join(f"P{seed}{end}.nii.gz" for end in volumes))
    Path("cohort/cohort.csv").write_text("\n".join(rows) + "\n")
    write_volume(Path("trees/one.nii.gz"), phantom.anatomy, phantom.scan.geometry)
    recipe = Recipe(**Recipe.named("starter").model_dump() | SMALL)
    recipe.save(OUT / "recipe.json")
    options = {"recipe": recipe, "vessel_maps": "trees", "work": "work", "device": "cpu"}
    napari_pe.train("cohort/cohort.csv", OUT / "model", credit="Made-up patients.", **options)
    copy("work/pack", "pack")
    for name in ("inputs.json", "final/Adam.losses.json", "found/pack/P1/contrast.json"):
        copy(f"work/{name}", f"work/{name}")


def write_answers():
    """What the model's members, its triage network and its anatomy network mark."""
    options = {"model": OUT / "model", "k": 1, "device": "cpu"}
    members = napari_pe.predict("scan.nii.gz", **options)
    quick = napari_pe.predict("scan.nii.gz", members=["Triage"], **options)
    answers = {"mask": members.mask, "quick-mask": quick.mask, "anatomy": members.anatomy}
    for name, answer in answers.items():
        grid = members.study.scan.geometry
        write_volume(OUT / f"model-{name}.nii.gz", answer.astype("uint8"), grid)


def write_voters():
    """A graph that marks HU of about 50, with its card, and the card of an nnU-Net."""
    constants = {"middle": 0.5, "peak": 4, "steepness": 400}
    nodes = [
        helper.make_node("Sub", ["image", "middle"], ["off"]),
        helper.make_node("Abs", ["off"], ["far"]),
        helper.make_node("Mul", ["far", "steepness"], ["drop"]),
        helper.make_node("Sub", ["peak", "drop"], ["logits"]),
    ]
    image, logits = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 1, "y", "x"])
        for name in ("image", "logits")
    )
    values = [numpy_helper.from_array(np.float32(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "band", [image], [logits], values)
    card = {"dimensions": 2, "axes": "SPL", "activation": "sigmoid", "threshold": 0.9}
    NetworkCard(**card, channels=[{"hu": (0, 140)}]).save(OUT / "voters/band.json")
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    save_model(model, OUT / "voters/band.onnx")
    NnUNetCard(axes="SPL", folds=(0, "all"), mirroring=False).save(OUT / "voters/nnunet/voter.json")


def write_result_and_reviews():
    """The starter's vote with two outside voters, read by three readers."""
    voters = {"Band": OUT / "voters/band.onnx", "Drawn": "truth.nii.gz"}
    options = {"truth": "truth.nii.gz", "voters": voters, "k": 5, "threshold_step": -1}
    prediction = napari_pe.predict("scan.nii.gz", device="cpu", **options)
    assert not prediction.refused
    prediction.save(OUT / "results")
    study, store = prediction.study, Store(OUT / "reviews")
    scan = study.scan
    store.keep_votes(study)
    store.remember(StudyFiles(scan.path).stamp(), scan.identity)
    failed = study.failures.lesions
    ScanTags(store, scan.identity).replace(failed[0], "motion; small vessel", failed)

    review = Review(study, store, "Reader A")
    store.save_view(study, review.reader, shown=True)
    largest = max(review.lesions.rows, key=lambda row: row.volume_mm3)
    review.judge([row for row in review.lesions.rows if row is not largest], "rejected")
    review.judge(largest, "accepted")
    review.set_level(largest, "central")
    painted = np.zeros(scan.hu.shape, bool)
    painted[1:3, 60:63, 40:43] = True
    review.paint(Mask.from_dense(painted))
    for kind, pixels, text in (("RV", 24, ""), ("LV", 20, ""), ("distance", 5, "Node")):
        start, end = scan.geometry.to_patient([(4, 50, 70), (4, 50, 70 + pixels)]).tolist()
        review.measure(Caliper(kind=kind, start=start, end=end, text=text))
    view = {"axis": 0, "centre": (4, 60, 80), "window": (-250, 450), "slab_mm": 6, "field_mm": 120}
    review.add_key_image(KeyImage(**view, caption="The saddle."))
    review.set_findings({"exam": "positive", "central_pe": "yes", "chronic_pe": None}, checked=True)
    review.write_note("Saddle embolus.")
    review.conclude("indeterminate")
    review.set_findings({"exam": "indeterminate"}, checked=True)
    review.sign()
    review.withdraw_signature()
    review.conclude("positive")
    review.set_findings({"exam": "positive"}, checked=True)
    review.write_impression("Acute saddle embolus, with a wide right ventricle.")
    review.sign()
    sent = Delivery(signed=review.record.signed.time, server="Archive", whole=True)
    store.note_delivery(review.record, sent)
    reviews = [as_seen(review)]
    exported = napari_pe.export_review(review, "exports")
    copy(exported / "report.txt", "report-as-signed.txt")

    study.tick(study.model_info.members)
    study.choose_threshold(0)
    study.choose_k(None)
    study.set_blinding(Blinding.FULL)
    review = Review(study, store, "Reader B")
    review.conclude("negative")
    study.set_blinding(Blinding.REFERENCE)
    store.save_view(study, review.reader, shown=True)
    review.judge(review.lesions.rows, "rejected")
    review.sign()
    reviews.append(as_seen(review))

    study.set_blinding(Blinding.NONE)
    study.tick(study.model_info.members[:4])
    study.choose_threshold(1)
    study.choose_k(2)
    review = Review(study, store, "Zoë C")
    store.save_view(study, review.reader, shown=True)
    review.judge(review.lesions.rows[0], "unsure")
    write_json("reviews-as-seen.json", dict([*reviews, as_seen(review)]))
    keys = {"napari-pe.lesion.accept": "Shift+Y", "napari-pe.lesion.reject": "Shift+U"}
    store.save_preferences("Reader B", Preferences(blind=True, keys=keys))


def as_seen(review):
    study = review.study
    return review.reader, {
        "model": study.model_info.identity,
        "voters": study.voters,
        "k": study.k,
        "threshold_step": study.threshold_step,
        "votes": int(study.fusion.vote_map().sum()),
        "lesions": [{name: getattr(row, name) for name in LESION} for row in review.lesions.rows],
    }


def write_evaluation():
    """This also notes its search in the cache."""
    Path("labelled.csv").write_text("scan,mask\nscan.nii.gz,truth.nii.gz\n")
    napari_pe.evaluate("labelled.csv", OUT / "evaluation", triage=True, device="cpu")
    (OUT / "evaluation/report.html").unlink()  # It is large, and no release reads it.


def write_settings():
    web = Server(name="Archive", address="https://pacs.invalid/web", login="password", user="ann")
    old = Server(name="Old", address="dicom://OLD@pacs.invalid:104", own_title="PE", move_port=4006)
    PacsSettings(servers=(web, old), cache_gb=5).store()
    copy(CHECKOUT / "napari_pe/training/recipes", "recipes")
    with (OUT / "interface.json").open("w") as file:
        command = [sys.executable, "-m", "tests.released.interface"]
        subprocess.run(command, cwd=CHECKOUT, stdout=file, check=True)


def small_scan(first):
    scan = napari_pe.read_scan("scan.nii.gz")
    hu = scan.hu[first : first + 3, ::2, ::2]
    return replace(scan, hu=hu, geometry=Geometry.upright(hu.shape, (3, 4, 4), (0, 0, 0)))


def write_received():
    """A node's folder with one whole study, and one whose transfer was cut off."""
    scan, inbox = small_scan(3), node.Inbox((OUT / "received").absolute())
    for uid, slices in (("1.1", 3), ("1.2", 1)):
        named = {"uid": uid, "edit": lambda file, _: setattr(file, "PatientID", "P-7")}
        delivery = node.Delivery()
        for path in sorted(write_dicom(Path(uid), scan, order=range(slices), **named).iterdir()):
            inbox.accept(delivery, (uid, uid, path.stem), path.read_bytes())
        inbox.end(delivery, orderly=slices == len(scan.hu))
    predictor = Predictor.of(OUT / "model", None, 1, "cpu", anyway=True)
    receiver = Receiver(inbox, predictor.predict, Store(), 0, print, sys.exit)
    while receiver.step():
        pass
    shutil.rmtree(inbox.root / "results")  # They are like any other.


def write_tabular():
    """A model of clinical fields, and of measurements that the small model took from scans."""
    table = pd.read_csv(MADE_UP, dtype=str, keep_default_na=False)[:100]
    for row, name in enumerate(table["Study"]):
        scan = small_scan(row % 6)
        write_volume(Path(f"scans/{name}.nii.gz"), scan.hu + row, scan.geometry)
    os.environ["NAPARI_PE_CACHE"] = str(Path("other-cache").absolute())
    napari_pe.predict_cohort("scans", "measured", model=OUT / "model", device="cpu", anyway=True)
    options = {"results": "measured", "tuning": napari_pe.Tuning(evaluations=1)}
    tabular = napari_pe.train_tabular(table, "PE", OUT / "tabular-model", **options)
    scores = napari_pe.score_table(table, model=tabular, results="measured", shap=False)
    scores[:5].to_csv(OUT / "scores.csv", index=False)


def prepare(root):
    for name in ("scan.nii.gz", "truth.nii.gz"):
        shutil.copyfile(root / name, name)
    os.environ["NAPARI_PE_REVIEWS"] = str(Path("other-reviews").absolute())
    os.environ["NAPARI_PE_CACHE"] = str((OUT / "cache").absolute())
    os.environ["NAPARI_PE_SETTINGS"] = str((OUT / "settings").absolute())


def finish(root):
    shutil.copytree(OUT, root / OUT, ignore=shutil.ignore_patterns(".lock"))
    for path in (root / OUT).rglob("*"):
        if path.suffix in (".json", ".csv"):
            path.write_bytes(path.read_bytes().replace(os.fsencode(f"{Path.cwd()}/"), b""))


if __name__ == "__main__":
    prepare(root := Path(sys.argv[1]))
    write_model()
    write_answers()
    write_voters()
    write_result_and_reviews()
    write_evaluation()
    write_settings()
    write_received()
    write_tabular()
    finish(root)
