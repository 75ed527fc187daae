import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import chdir
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from scipy.io import savemat

from napari_pe import InputError, Model, make_phantom, predict, train
from napari_pe.anatomy.maps import Anatomy
from napari_pe.consensus.mask import Mask
from napari_pe.io.volume_files import write_volume
from napari_pe.segmentation.card import Card
from napari_pe.segmentation.networks import Network
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.synthetic.blending import CLOT, UNSURE, Planted
from napari_pe.training import splits
from napari_pe.training.appearance import inputs_of, vary
from napari_pe.training.centres import Centre
from napari_pe.training.curves import Curves
from napari_pe.training.feed import Feed
from napari_pe.training.fit import Fit
from napari_pe.training.jobs import Cases, Trainer
from napari_pe.training.learner import Learner, clot_loss
from napari_pe.training.pack import About, Case, cases_in, save_found, vessel_maps_of
from napari_pe.training.patches import cut_patch
from napari_pe.training.plan import Plan
from napari_pe.training.planted import load_planted, save_planted
from napari_pe.training.recipe import Recipe
from napari_pe.training.volumes import Volumes
from tests.commands import documented, run
from tests.files import cropped, write_dicom

TINY = {
    "encoder": "resnet18",
    "widths": [8, 8],
    "without": [f"layer{i}" for i in (1, 2, 3, 4)],
    "channel_share": 0.5,
}


def settings(**values):
    return [f"{name.replace('__', '.')}={json.dumps(value)}" for name, value in values.items()]


def options(texts):
    return [word for text in texts for word in ("--set", text)]


SHORT = settings(
    optimisers__Adam__rate=0.02,
    optimisers__SGDM__rate=0.2,
    warm_up={"steps": 10, "phantom_share": 1, "mining_rounds": 0},
    training={"steps": 120, "phantom_share": 0, "mining_rounds": 2},
    loss={},
    augmentation__node_share=0,
    crowded_phantoms=False,
    patch_pixels=32,
    batch=6,
    mining_slices=4,
    phantom_seeds=[],
    planted_clots=0,
    final_factor=1,
    shared_optimiser=None,
    screen=None,
    anatomy=None,
)
SMALL = SHORT + settings(
    encoding={"pixel_mm": 2, "channels": [{"offset_mm": 0, "level": 100, "width": 700}]},
    thresholds={"seed": 0, "extend": -1},
    backbones={"Tiny": {"architecture": TINY, "imagenet": False}},
    screen={
        "architecture": {"block": "basic", "widths": [8, 8]},
        "threshold": -3,
        "margin_pixels": 4,
    },
    phantom_seeds=[5],
)
"""A recipe, cut down to a tiny screen and two tiny members that need no download."""


def write_fumpe(root, seeds):
    (root / "GroundTruth").mkdir(parents=True)
    for seed in seeds:
        scan, truth = cropped(make_phantom(seed, spacing=(3, 2, 2)), slice(38, 50))
        write_dicom(root / "CT_scans" / f"P{seed}", scan)
        savemat(root / "GroundTruth" / f"P{seed}.mat", {"Mask": truth.transpose(1, 2, 0)})


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    root = tmp_path_factory.mktemp("home")
    write_fumpe(root / "FUMPE", (1, 2))
    return root


@pytest.fixture(scope="module")
def model(home):
    with chdir(home):
        run(documented("napari-pe train FUMPE"), *options(SMALL))
    return Model.load(home / "my-model")


def test_a_trained_folder_predicts_an_unseen_scan_and_holds_no_images(model, home, slab):
    for members in (None, ["Screen"]):
        result = predict(slab[0], model=model.folder, members=members, truth=slab[1], k=1).result()
        assert result.truth["fnr"] < 0.7
    assert {path.suffix for path in model.folder.iterdir()} == {".json", ".onnx", ".safetensors"}
    assert os.fsencode(sys.prefix) not in (model.folder / "Tiny.onnx").read_bytes()
    assert [one.steps for one in model.card.networks] == [10 + 120 + 120] * 3
    assert (model.card.screening.tile_pixels, model.card.screening.margin_pixels) == (24, 4)
    assert sorted(row.patient for row in model.card.held_out) == ["P1", "P2"]
    losses = pd.read_csv(home / "my-model-work" / "losses.csv").query(
        "run == 'fold-0' and member == 'Tiny-Adam'"
    )
    assert losses["loss"].iloc[-1] < losses["loss"].iloc[0]
    assert (home / "my-model-work" / "losses.png").is_file()


def test_no_fold_trains_on_the_patient_that_it_scores(model, home):
    folds = sorted((home / "my-model-work").glob("fold-*"))
    assert len(folds) == 2
    for fold in folds:
        scored = {path.name.split(".")[0] for path in fold.glob("*.votes.npz")}
        trained = {patient.name for patient in Card.load(fold / "card.json").patients}
        assert trained == {"P1", "P2"} - scored != set()


def test_a_run_that_is_killed_resumes_from_its_pack_to_the_same_weights(model, home):
    """The readers cannot be imported, as on a machine that has none."""
    final = home / "my-model-work" / "final"
    (final / "Tiny-SGDM.safetensors").unlink()
    script = (
        "import sys; sys.modules['SimpleITK'] = sys.modules['pydicom'] = None; import napari_pe;"
        f"napari_pe.train('my-model-work/pack', 'again', work='my-model-work', settings={SMALL})"
    )
    with psutil.Popen([sys.executable, "-c", script], cwd=home) as process:
        while not (checkpoint := final / "SGDM.losses.checkpoint").exists():
            assert process.poll() is None
            time.sleep(0.01)
        for victim in (*process.children(recursive=True), process):
            victim.kill()
    assert 0 < torch.load(checkpoint)[0] < 120
    kept = (final / "Tiny-Adam.safetensors").stat().st_mtime_ns
    subprocess.run([sys.executable, "-c", script], cwd=home, check=True)
    assert (final / "Tiny-Adam.safetensors").stat().st_mtime_ns == kept
    retrained = (home / "again" / "Tiny-SGDM.safetensors").read_bytes()
    assert retrained == (model.folder / "Tiny-SGDM.safetensors").read_bytes()


def test_fine_tuning_starts_from_the_model_and_holds_out_none_that_it_knew(model, home):
    write_fumpe(home / "our-scans", (2, 3))
    command = documented("napari-pe train our-scans")
    command[command.index("starter")] = str(model.folder)
    with chdir(home):
        run(command, *options([*SHORT, "training.steps=2"]))
    card = Model.load(home / "tuned").card
    assert [patient.name for patient in card.patients] == ["P1", "P2", "P3"]
    assert [row.patient for row in card.held_out] == ["P3"]
    assert len(list((home / "tuned-work").glob("fold-*"))) == 1
    assert card.held_out[0].member_dice["Tiny-Adam"] > 0.1


def test_vessel_maps_and_clot_free_scans_train_an_anatomy_that_no_fold_has_seen(home):
    phantom = make_phantom(7, spacing=(3, 3, 3))
    write_volume(home / "trees" / "one.nii.gz", phantom.anatomy, phantom.scan.geometry)
    write_dicom(home / "C", cropped(make_phantom(8, spacing=(3, 2, 2)), slice(60, 72))[0])
    stage = {"steps": 2, "phantom_share": 0.5, "mining_rounds": 0}
    short = settings(
        anatomy=Recipe.named("starter").anatomy.model_dump()
        | {"widths": [8, 8], "patch_cells": [8, 16, 16], "warm_up": stage, "training": stage}
        | {"from_starter": False},
        encoding__maps=["artery"],
        planted_clots=6,
        shared_optimiser={"kind": "muon", "rate": 0.01, "weight_decay": 0},
        training__steps=4,
        phantom_seeds=[],
        max_folds=2,
        screen=None,
    )
    more = {"clot_free": [home / "C"], "vessel_maps": home / "trees"}
    model = train(home / "FUMPE", home / "full", settings=[*SMALL, *short], **more)
    card, work = model.card, home / "full-work"
    assert (card.anatomy.widths, card.painted_scans) == ((8, 8), 1)
    assert card.trained_on == "3 patients (2 with clot) and 1 synthetic scan"
    (free,) = (row for row in card.held_out if row.patient == "C")
    assert (free.true_ml, free.false_ml) == (0, free.mask_ml)
    assert len(load_planted(work / "planted" / "painted" / "one")) > 3

    cases = cases_in(work / "pack")
    seen = {
        work / f"fold-{i}": [c for c in cases if c not in f]
        for i, f in enumerate(splits.folds(cases, 2))
    }
    trainer = Trainer(Recipe.named("starter").changed([*SMALL, *short]), choose_device("cpu"), 1)
    maps = vessel_maps_of(work / "pack")
    plan = Plan(trainer, work, cases, seen | {work / "final": cases}, vessel_maps=maps)
    for fold, own in seen.items():
        names = {case.folder.name for case in own}
        for task in (*plan.anatomies([fold]), *plan.members([fold])):
            (given,) = (part for part in task.run.args if isinstance(part, Cases))
            assert {case.folder.name for case in given.patients} == names
        found = [
            t.run.args[2].folder.name
            for t in plan.found_anatomies()
            if t.run.args[1].parent == fold
        ]
        assert set(found) - {"one"} == {"P1", "P2", "C"} - names


def test_a_vessel_map_with_other_labels_is_refused_by_name(home, tmp_path):
    phantom = make_phantom(7, spacing=(6, 6, 6))
    write_volume(tmp_path / "maps" / "odd.nii.gz", phantom.anatomy * 2, phantom.scan.geometry)
    with pytest.raises(InputError, match=r"odd.nii.gz: not a vessel map.*2 pulmonary artery"):
        train(home / "FUMPE", tmp_path / "out", vessel_maps=tmp_path / "maps", settings=SMALL)


def test_the_docs_quick_trial_runs(home):
    shutil.copytree(home / "FUMPE", home / "studies")
    tiny = [text for text in SMALL if text.startswith(("encoding", "backbones", "patch"))]
    tiny += settings(planted_clots=3)
    with chdir(home):
        run(documented("napari-pe train studies"), *options(tiny))
    assert [member.steps for member in Model.load(home / "trial").card.members] == [50 + 5 * 50] * 2


def test_training_neither_overwrites_a_model_nor_mixes_runs(model, home):
    with pytest.raises(InputError, match="already exists"):
        train(home / "FUMPE", model.folder)
    with pytest.raises(InputError, match="another recipe or cohort"):
        train(
            home / "FUMPE", home / "other", work=home / "my-model-work", settings=[*SMALL, "seed=1"]
        )
    with pytest.raises(InputError, match=r"no field bacth there.*batch"):
        train(home / "FUMPE", home / "other", settings=["bacth=2"])


@pytest.fixture
def kaggle(tmp_path, monkeypatch):
    """A stand-in for Kaggle on this machine, which kagglehub itself talks to."""
    write_fumpe(tmp_path / "upload" / "FUMPE", (1, 2, 3, 4))
    archive = shutil.make_archive(tmp_path / "fumpe", "zip", tmp_path / "upload")
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            download = "Download" in self.path
            body = (tmp_path / archive).read_bytes() if download else b'{"currentVersionNumber": 1}'
            self.send_response(200)
            self.send_header("Content-Type", "application/zip" if download else "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("kagglesdk.kaggle_http_client.get_endpoint", lambda _: address)
        monkeypatch.setenv("KAGGLEHUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("KAGGLE_CONFIG_DIR", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever).start()
        yield asked
        server.shutdown()


def test_one_command_goes_from_the_download_to_the_papers_tables(kaggle, tmp_path):
    short = settings(
        backbones={"Tiny": {"architecture": TINY | {"full_size": True}, "imagenet": False}},
        encoding__slice_pixels=90,
        patch_pixels=96,
        batch=2,
        training__steps=4,
        training__early_stopping__batches=1,
    )
    with chdir(tmp_path):
        run(documented("napari-pe reproduce"), *options(short))
    assert kaggle[-1]["datasetSlug"] == "pulmonary-embolism-in-ct-images"
    card = Model.load(tmp_path / "paper" / "model").card
    trained, tested = {p.name for p in card.patients}, {row.patient for row in card.held_out}
    assert (len(trained), len(tested), trained & tested) == (2, 2, set())
    studies = pd.read_csv(tmp_path / "paper" / "evaluation" / "studies.csv")
    assert set(studies.query("group == 'unseen'")["study"]) == tested
    assert list(studies["method"].unique()) == ["CIOF", "Majority", "Tiny-Adam", "Tiny-SGDM"]
    assert (studies["seconds"] > 0).all()


def block_case(folder, clot=True, patient=""):
    truth = np.zeros((30, 60, 70), bool)
    truth[10:18, 20:34, 30:50] = clot
    about = About(
        name="a",
        identity=folder.name,
        spacing=(2, 0.7, 0.7),
        searched=((0, 30),) * 3,
        patient=patient,
    )
    return Case.write(folder, about, np.where(truth, 50, 400).astype(np.int16), truth)


def test_the_papers_split_is_18_and_17_and_no_split_divides_a_patient(tmp_path):
    cases = [block_case(tmp_path / str(i), clot=i > 2) for i in range(35)]
    assert list(map(len, splits.set_aside(cases, Recipe.named("paper").test_share, 0))) == [18, 17]
    twice = [block_case(tmp_path / f"twice-{i}", patient=str(i // 2)) for i in range(8)]
    for part in (*splits.set_aside(twice, 0.4, 1), *splits.folds(twice, 3)):
        assert len(part) == 2 * len({case.about.patient for case in part}) > 0


def test_the_warm_up_takes_only_clot_free_patients_and_spares_those_to_be_scored_first(tmp_path):
    cases = [
        block_case(tmp_path / str(i), clot=i < 3, patient=str(i // 2 * (i > 2))) for i in range(16)
    ]
    unscored = splits.never_scored(cases, 0.5, scored_first=cases[4:7])
    assert len(unscored) >= 5
    assert not set(unscored) & {*cases[:3], *cases[4:8]}
    assert not {c.about.patient for c in unscored} & {
        c.about.patient for c in cases if c not in unscored
    }


def test_a_planted_clot_is_in_its_patch_alone_and_what_is_unsure_is_not_learnt(tmp_path):
    case = block_case(tmp_path / "case", clot=False)
    labels = np.zeros(case.hu.shape, np.uint8)
    labels[10:18, 20:34, 30:38], labels[10:18, 20:34, 38:50] = CLOT, UNSURE
    changed = Mask.from_dense(labels)
    made = Planted("blocking", changed, np.full(len(changed), -350, np.int16), labels[labels > 0])
    save_planted(tmp_path / "planted", [made, made], case.hu.shape)
    case = Case(case.folder, planted_in=tmp_path / "planted")
    recipe = Recipe.named("starter").changed(settings(augmentation__node_share=0))
    volumes, voxel = Volumes.for_training_on("cpu"), np.array([14, 27, 36])

    def cut(planted):
        return cut_patch(Centre(case, voxel, planted), recipe, np.random.default_rng(0), volumes)

    (patch, target), (plain, nothing) = cut(case.planted[1]), cut(None)
    middle = patch[3]
    assert middle[target[0] > 0.9].max() < 100 > middle[target[0] < 0].median()
    assert (plain[3].min(), nothing.abs().max()) == (pytest.approx(400), 0)
    logits = torch.where(target > 0.5, 9.0, -9.0)[None]
    either = [clot_loss(recipe.loss, logits + by * (target < 0), target[None]) for by in (0, 18)]
    assert either[0] == either[1]


def test_mixed_precision_learns(tmp_path):
    """Mining runs in full precision, so there is none."""
    recipe = Recipe.named("default").changed(SMALL + settings(training__mining_rounds=0))
    torch.manual_seed(0)
    network, types = Network(recipe.backbones["Tiny"].architecture, 1), set()
    network.head.register_forward_hook(lambda _, __, logits: types.add(logits.dtype))
    learner = Learner(
        network, recipe.optimisers["Adam"], partial(clot_loss, recipe.loss), "always", "cpu"
    )
    feed = Feed(recipe, [block_case(tmp_path / "a")], (), 0, 0, "cpu")
    Fit({"one": learner}, recipe.training, tmp_path / "log", 0, "cpu", 2).run(feed, epoch=5)
    losses = [loss for _, loss in Curves.load(tmp_path / "log").training["one"]]
    assert types == {torch.bfloat16}
    assert losses[-1] < 0.7 * losses[0]


def test_early_stopping_keeps_the_weights_of_the_lowest_validation_loss(tmp_path):
    """The validation losses are scripted, so that no CPU's rounding decides when it stops."""
    stopping = {"share": 0.5, "every_steps": 2, "patience_epochs": 1, "batches": 1}
    recipe = Recipe.named("default").changed(
        SMALL + settings(training__early_stopping=stopping, training__mining_rounds=0)
    )
    network, scripted, weights = (
        Network(recipe.backbones["Tiny"].architecture, 1),
        [5, 4, 2, 3, 3, 1],
        [],
    )

    def loss(logits, targets):
        if network.training:
            return clot_loss(recipe.loss, logits, targets)
        weights.append(network.head.weight.clone())
        return torch.tensor(float(scripted[len(weights) - 1]))

    learner = Learner(network, recipe.optimisers["Adam"], loss, "never", "cpu")
    feed = Feed(recipe, [block_case(tmp_path / "a")], (), 0, 0, "cpu")
    checks = [
        (inputs_of(patches, recipe), targets) for patches, targets in feed.batches(range(1), 1)
    ]
    Fit({"one": learner}, recipe.training, tmp_path / "log", 0, "cpu", 1).run(feed, 4, checks)
    curves = Curves.load(tmp_path / "log")
    assert curves.validation["one"] == [(2, 5), (4, 4), (6, 2), (8, 3), (10, 3)]
    assert curves.kept["one"] == 6
    assert torch.equal(network.head.weight, weights[2])
    assert not torch.equal(weights[2], weights[-1])


@pytest.mark.parametrize("name", ["starter", "default", "paper"])
def test_a_patchs_target_lies_on_its_clot_however_it_is_changed(tmp_path, name):
    case, recipe, rng = block_case(tmp_path), Recipe.named(name), np.random.default_rng(0)
    middle, seen = [channel.offset_mm for channel in recipe.encoding.channels].index(0), 0
    volumes = Volumes.for_training_on("cpu")
    for i in range(20):
        hu, target = cut_patch(Centre(case, np.array([14, 22, 46])), recipe, rng, volumes)
        varied = vary(hu[None], recipe, torch.Generator().manual_seed(i))
        plane = inputs_of(varied, recipe)[0, middle]
        if (target > 0.9).sum() > 20:
            seen += 1
            assert plane[target[0] > 0.9].mean() < plane[target[0] < 0.1].mean() - 0.2
    assert seen > 10


def test_patches_are_cut_on_the_device_alike_from_kept_volumes_and_sent_blocks(tmp_path):
    """PyTorch's `meta` device has no values, so any step that left the device would raise."""
    case = block_case(tmp_path / "case")
    (found := tmp_path / "found").mkdir()
    maps = np.random.default_rng(0).integers(256, size=(4, *case.grid.shape), dtype=np.uint8)
    save_found(Anatomy(case.grid, maps, 400), found)
    case = Case(case.folder, found)
    always = settings(
        augmentation__node_share=1, augmentation__consolidation_share=1, augmentation__blind_share=0
    )
    recipe = Recipe.named("starter").changed(always)

    def cut(device, room):
        volumes, rng = Volumes(torch.device(device), room), np.random.default_rng(0)
        return torch.cat(cut_patch(Centre(case, np.array([14, 22, 46])), recipe, rng, volumes))

    for room in (case.hu.nbytes, 10**9):
        assert torch.equal(cut("cpu", room), cut("cpu", 0))
        assert cut("meta", room).is_meta
