"""Planted clots: the copy that holds one, and a cohort's sensitivity to many."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from napari_pe import Model, plant
from napari_pe.base.errors import ActionError, InputError
from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.evaluation.planted import PlantedEvaluation
from napari_pe.pipeline import planting
from napari_pe.pipeline.planting import Detection, plant_one, runner
from napari_pe.pipeline.prediction import model_info_of
from napari_pe.review.study import Study
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.search import Search
from tests.commands import documented, run
from tests.files import cropped, write
from tests.planted import in_an_artery


def test_searching_around_the_clot_gives_the_votes_of_a_whole_search(with_anatomy, monkeypatch):
    model, scan, anatomy = Model.load(), with_anatomy.scan, with_anatomy.anatomy
    voxel, members, searched = in_an_artery(with_anatomy), model.card.member_names[8:9], []
    monkeypatch.setattr(planting, "anatomy_of", lambda *_: anatomy)
    box = slice(voxel[0] - 16, voxel[0] + 16), *scan.thorax.box[1:]
    with ThreadPoolExecutor(1) as pool:
        plain = runner(pool.submit, Device("cpu", "CPU"))

        def whole(hu):
            search = Search(hu, scan.geometry.spacing, box, model)
            search.anatomy, search.thorax = anatomy, scan.thorax
            return plain(search, members).votes.among(members)

        def noting(search, members):
            searched.append(search.box[0])
            return plain(search, members)

        study = Study(scan, model_info_of(model, scan), truth=with_anatomy.truth)
        study.use_model(study.model_info, whole(scan.hu), members, anatomy=anatomy)
        opened, clot = plant_one(study, model, noting, voxel, 300)
        expected = whole(opened.scan.hu)
    assert box[0].start < searched[0].start < searched[0].stop < box[0].stop
    assert len(clot) * scan.geometry.voxel_mm3 == pytest.approx(300, rel=0.2)
    assert len(opened.truth) == len(with_anatomy.truth) + len(clot)
    assert clot.inside(expected.voxels).mean() > 0.5 > clot.inside(study.votes.voxels).mean()
    for step in (-3, 0):
        ours, theirs = (v.at_threshold(step).voxels for v in (opened.saved_vote.votes, expected))
        assert len(np.setxor1d(ours.indices, theirs.indices)) <= 2  # Batches may round apart.


def test_a_mask_finds_a_clot_by_covering_a_tenth_of_it(with_anatomy):
    clot = max(with_anatomy.truth.split(), key=len)
    shares = {"All": 1, "Half": 0.5, "Sliver": 0.05, "None": 0}
    votes = Votes.from_masks(
        {m: Mask(clot.shape, clot.indices[: int(len(clot) * s)]) for m, s in shares.items()}
    )
    found = Detection.of(clot, Fusion(votes, voxel_mm3=4.5), with_anatomy.anatomy)
    assert (found.found_by, found.highest_k) == (("All", "Half"), 2)
    assert (found.level, found.highest_probability) == ("central", None)


def test_intervals_allow_for_few_clots_and_for_patients_that_differ():
    def overall(found_of_patients):
        rows = [
            {"patient": patient, "found": i < found, "highest_k": int(i < found)}
            for patient, found in enumerate(found_of_patients)
            for i in range(10)
        ]
        about = {"group": "unseen", "kind": "tiny", "level": "lobar", "volume_mm3": 40}
        clots = pd.DataFrame(rows).assign(**about, found_by=[()] * len(rows))
        table = PlantedEvaluation.of(clots, ["A"], "a model", {}).sensitivity
        return table.set_index("value").loc["40 to 100", ["sensitivity", "low", "high"]].tolist()

    assert overall([10, 10, 10]) == pytest.approx([1, 0.025 ** (1 / 30), 1])
    assert overall([5, 5, 5, 5]) == pytest.approx([0.5, 0.338, 0.662], abs=1e-3)
    assert overall([0, 0, 10, 10]) == [0.5, 0, 1]


def test_the_command_plants_in_a_cohort_and_carries_on_past_a_bad_study(sample, tmp_path):
    scan, _ = cropped(sample, slice(60, 104))
    write(tmp_path / "normal-chests" / "Jane Doe.nii", scan.hu, scan)
    (tmp_path / "normal-chests" / "broken.nii").write_bytes(b"no scan")
    with chdir(tmp_path):
        said = run(documented("napari-pe plant"), "--clots", 6, code=1)
    out = tmp_path / "planted"
    clots, table = (pd.read_csv(out / f"{name}.csv") for name in ("clots", "sensitivity"))
    assert "broken.nii" in said
    assert "These clots are made up." in said
    assert 1 < len(clots) <= 6
    assert clots["found"].any()
    by_size = table[table["by"] == "size"]
    assert by_size[["clots", "found"]].sum().tolist() == [len(clots), clots["found"].sum()]
    written = {path.name: path.read_bytes() for path in out.iterdir()}
    assert set(written) == {"clots.csv", "sensitivity.csv", "sensitivity.png", "report.html"}
    assert not any(b"Jane" in content for content in written.values())


def test_what_cannot_be_planted_is_refused(with_anatomy, store, tmp_path):
    study, model = with_anatomy.review(store).study, Model.load()
    with pytest.raises(ActionError, match="No pulmonary artery was found there"):
        plant_one(study, model, None, (0, 0, 0), 100)
    with pytest.raises(ActionError, match="No clot of 1 mm³"):
        plant_one(study, model, None, in_an_artery(with_anatomy), 1)
    with pytest.raises(InputError, match="1 or more"):
        plant(tmp_path, tmp_path, clots=0)
    blind = replace(model, card=model.card.model_copy(update={"anatomy": None}))
    with pytest.raises(InputError, match="this model finds none"):
        plant(tmp_path, tmp_path, model=blind)
