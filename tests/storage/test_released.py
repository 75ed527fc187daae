"""What each release stored opens whole. The scripts in `released/` say how it was made."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from napari_pe import (
    InputError,
    Model,
    TabularModel,
    compare_readers,
    evaluate,
    export_review,
    failures,
    open_review,
    predict,
    read_mask,
    read_scan,
    score_table,
    train,
)
from napari_pe.io.pacs.servers import PacsSettings, find_server
from napari_pe.io.received import ReceivedList, received_studies
from napari_pe.io.volume_files import read_volume
from napari_pe.pipeline.opening import open_result
from napari_pe.segmentation import model as model_module
from napari_pe.segmentation.voters.card import NetworkCard, NnUNetCard
from napari_pe.storage.results import Provenance, Result, ResultFolder
from napari_pe.storage.reviews import Store, View
from napari_pe.storage.searches import noted_searches, search_of
from napari_pe.training.curves import Curves
from napari_pe.training.pack import Case, cases_in, vessel_maps_of
from napari_pe.training.recipe import Recipe
from tests.files import MADE_UP

each_release = pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
first_two_releases = pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
READERS = ["Reader A", "Reader B", "Zoë C"]
RENAMED = {"triage": "screen"}
"""What a stored field may be called since."""


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    """Work in a copy, and with a starter that made none of the stored votes."""
    copy = shutil.copytree(Path(__file__).parents[1] / "released", tmp_path / "released")
    monkeypatch.setattr(model_module, "STARTER", copy / "0.2.0" / "model")
    with chdir(copy):
        yield


def stored(path):
    return json.loads(Path(path).read_text("utf-8"))


def assert_holds(new, old):
    """Every value that was stored is still there, whatever has been added."""
    if isinstance(old, dict):
        for key in old.keys() - {"format_version"}:
            assert_holds(new[key if key in new else RENAMED.get(key, key)], old[key])
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == old


def assert_loads_whole(kind, path):
    assert_holds(kind.load(Path(path)).model_dump(mode="json"), stored(path))


def assert_recipe_holds(path):
    """How clots are planted and networks are shared or distilled may change, but nothing else."""
    new, old = Recipe.named(path).model_dump(mode="json"), stored(path)
    free = {"planted_copies", "planted_share", "shared_training", "triage"} - new.keys()
    if "planted_copies" in free and old.get("planted_copies"):
        assert sum(new["mix"].values()) == pytest.approx(sum(old["mix"].values()))
        del old["mix"]["clot"]
    assert_holds(new, {key: value for key, value in old.items() if key not in free})


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def labels_in(path):
    return read_volume(Path(path))[0]


def test_a_signed_review_has_its_own_votes_lesions_calipers_and_findings():
    review = open_review("scan.nii.gz", reviews="0.2.0/reviews")
    record, study = review.record, review.study
    assert (record.signed.reader, record.conclusion) == ("Reader A", "positive")
    assert record.note == "Saddle embolus."
    assert record.measurements == "RV/LV 1.20, RV 48.0 mm, LV 40.0 mm, 10.0 mm"
    assert record.findings == {"exam": "positive", "central_pe": "yes", "chronic_pe": None}
    assert (len(study.voters), study.k, study.model_info.identity) == (10, 3, "70425f14e3de09a7")
    assert Model.load().identity != study.model_info.identity
    votes = read_volume(Path("0.2.0/results/scan/votes.nii.gz"))[0]
    assert np.array_equal(study.fusion.vote_map(), votes)
    signed = stored("0.2.0/lesions-as-signed.json")
    rows = sorted(review.lesions.rows, key=lambda row: row.number)
    assert [{name: getattr(row, name) for name in signed[0]} for row in rows] == signed
    exported = export_review(review, "out")
    report = (exported / "report.txt").read_text("utf-8")
    assert "RV/LV ratio: 1.20" in report
    assert "drafted from it, and were not signed" in report
    table = pd.read_csv(exported / "lesions.csv").sort_values("lesion")
    assert list(table["volume_ml"]) == [row["volume_mm3"] / 1000 for row in signed]


@each_release
def test_a_result_keeps_every_figure(release):
    path = Path(release, "results/scan/result.json")
    assert_holds(Result.load(path).model_dump(mode="json"), stored(path))


@first_two_releases
def test_a_result_is_migrated_and_names_its_own_model(release):
    folder = ResultFolder(Path(release, "results/scan"))
    result, provenance = folder.result(), folder.provenance()
    assert folder.is_whole
    assert result.synthetic
    assert (result.truth["false_ml"], result.truth["missed_ml"]) == (None, None)
    assert provenance.identity == read_scan("scan.nii.gz").identity
    assert provenance.model_info.identity == result.model["identity"] != Model.load().identity
    assert "patient" not in provenance.model_dump()


def test_what_the_first_release_did_not_store_is_refused_and_not_made_up():
    for action in (failures, open_result):
        with pytest.raises(InputError, match="Run `predict`"):
            action(Path("0.1.0/results/scan"))


def test_a_result_opens_with_its_own_votes_truth_and_failures():
    folder = Path("0.2.0/results/scan")
    opened = open_result(folder)
    votes = opened.saved_vote.votes
    assert np.array_equal(
        votes.voxels.paint(votes.counts(opened.saved_vote.ticked)),
        read_volume(folder / "votes.nii.gz")[0],
    )
    assert np.array_equal(opened.truth, read_mask("truth.nii.gz", opened.scan))
    assert opened.saved_vote.k == 6
    assert list(failures(folder)["kind"]) == ["missed"]


@each_release
def test_a_model_gives_the_mask_that_it_gave_and_replaces_that_scans_old_result(release):
    scan = read_scan("scan.nii.gz")
    prediction = predict(scan, model=f"{release}/model", k=1, device="cpu")
    then = read_mask(f"{release}/model-mask.nii.gz", scan)
    # Releases crop the thorax a little differently, which moves the edges.
    assert dice(prediction.mask, then) > 0.85
    path = Path(release, "model/card.json")
    assert_holds(Model.load(path.parent).card.model_dump(mode="json"), stored(path))
    assert prediction.save(f"{release}/results") == Path(release, "results/scan")


@first_two_releases
def test_a_tabular_model_gives_the_scores_that_it_gave(release):
    table = pd.read_csv(MADE_UP, dtype=str, keep_default_na=False)[:5]
    scores = score_table(table, model=f"{release}/tabular-model", shap=False)["score"]
    assert list(scores) == pytest.approx(list(pd.read_csv(f"{release}/scores.csv")["score"]), 1e-4)


@each_release
def test_a_recipe_and_a_pack_keep_every_value(release):
    assert_recipe_holds(f"{release}/recipe.json")
    cases = cases_in(Path(release, "pack").absolute())
    assert [case.about.name for case in cases] == ["P1", "P2"]
    for case in cases:
        assert_holds(case.about.model_dump(mode="json"), stored(case.folder / "case.json"))
        assert np.array_equal(case.hu, np.load(case.folder / "hu.npy"))
        assert len(case.clot) == np.load(case.folder / "truth.npy").sum() > 0


@pytest.mark.parametrize("reader", READERS)
def test_each_readers_review_opens_with_the_vote_and_the_lesions_that_they_saw(reader):
    seen = stored("0.3.0/reviews-as-seen.json")[reader]
    review = open_review("scan.nii.gz", reader=reader, reviews="0.3.0/reviews")
    study = review.study
    assert study.model_info.identity == seen["model"] != Model.load().identity
    assert list(study.voters) == seen["voters"]
    assert (study.k, study.threshold_step) == (seen["k"], seen["threshold_step"])
    assert study.fusion.vote_map().sum() == seen["votes"]
    assert (
        dice(study.anatomy.label_map() == 2, labels_in("0.3.0/results/scan/anatomy.nii.gz") == 2)
        > 0.95
    )
    # A draft's other figures are worked out anew, by today's rules.
    names = seen["lesions"][0] if review.record.signed else ("number", "verdict", "volume_mm3")
    for row, then in zip(review.lesions.rows, seen["lesions"], strict=True):
        now = json.loads(json.dumps({name: getattr(row, name) for name in names}))
        assert now == {name: then[name] for name in names}


def test_the_reviews_folder_keeps_every_value():
    store, identity = Store("0.3.0/reviews"), read_scan("scan.nii.gz").identity
    records = store.reviews(identity)
    assert store.identities() == [identity]
    assert [record.reader for record in records] == READERS
    assert [r.status for r in records] == ["Signed: positive", "Signed: negative", "Started"]
    for record, own in zip(records, sorted(store.root.glob("*/readers/*")), strict=True):
        content = stored(own / "review.json")
        del content["checksum"]  # A migration seals the review anew.
        assert_holds(record.model_dump(mode="json"), content)
        assert_loads_whole(View, own / "view.json")
        assert store.revealed(identity, record.reader)
        anchors = json.loads(json.dumps(store.anchors(identity, record.reader)))
        assert anchors == stored(own / "numbers.json")["anchors"] != []
    corrected, blind, _ = records
    assert [earlier.conclusion for earlier in corrected.withdrawn] == ["indeterminate"]
    assert (blind.first_impression.conclusion, blind.first_impression.blind) == ("negative", True)
    (sent,) = store.deliveries(corrected)
    assert (sent.signed, sent.server, sent.whole) == (corrected.signed.time, "Archive", True)
    (known,) = store.root.glob("known/*.json")
    assert store.identity_of(known.stem) == identity


def test_a_signed_report_is_rebuilt_word_for_word_with_its_outside_voters():
    review = open_review("scan.nii.gz", reader="Reader A", reviews="0.3.0/reviews")
    votes = review.study.fusion.vote_map()
    assert np.array_equal(votes, labels_in("0.3.0/results/scan/votes.nii.gz"))
    assert [voter.kind for voter in review.study.outside_voters] == ["ONNX graph", "mask"]
    reports = export_review(review, "out") / "report.txt", Path("0.3.0/report-as-signed.txt")
    now, then = (path.read_text("utf-8").splitlines() for path in reports)
    assert now[:-1] == then[:-1]  # The last line names the release that exported it.


def test_the_signed_reads_can_be_compared():
    Path("labelled.csv").write_text("scan,mask\nscan.nii.gz,truth.nii.gz\n")
    reads = compare_readers("0.3.0/reviews", "out", truth="labelled.csv").tables["reads"]
    concluded = dict(zip(reads["reader"], reads["final_read"], strict=True))
    assert concluded == {"Reader A": "positive", "Reader B": "negative"}


def test_a_reader_keeps_their_keys_and_their_blind_mode():
    preferences = Store("0.3.0/reviews").preferences("Reader B")
    assert preferences.blind
    assert preferences.keys == {
        "napari-pe.lesion.accept": "Shift+Y",
        "napari-pe.lesion.reject": "Shift+U",
    }


@pytest.mark.parametrize("path", ["0.3.0/results/scan", "0.3.0/evaluation/studies/scan"])
def test_a_result_opens_with_its_probabilities_anatomy_and_hu(path):
    folder = ResultFolder(Path(path))
    assert folder.is_whole
    assert_loads_whole(Result, folder.path / "result.json")
    assert_loads_whole(Provenance, folder.path / "run.json")
    opened, result = open_result(folder.path), folder.result()
    assert np.array_equal(opened.truth, read_mask("truth.nii.gz", opened.scan))
    # Where the threshold was moved, these votes come from the probabilities.
    votes = opened.saved_vote.votes.at_threshold(result.threshold_step)
    counts = votes.voxels.paint(votes.counts(result.members))
    assert np.array_equal(counts, labels_in(f"{path}/votes.nii.gz"))
    assert set(result.members) - set(folder.probabilities()) <= {"Drawn"}
    assert len(votes.at_threshold(-3).voxels) > len(votes.at_threshold(3).voxels) > 0
    anatomy, labels = opened.saved_vote.anatomy, labels_in(f"{path}/anatomy.nii.gz")
    assert anatomy.trunk_hu == result.anatomy.trunk_hu == 416.5
    assert all(dice(anatomy.label_map() == n, labels == n) > 0.95 for n in (1, 2, 3))
    assert folder.hu().median(opened.truth) == np.median(opened.scan.hu[np.asarray(opened.truth)])


@pytest.mark.parametrize("k", [None, 4])
def test_a_failure_keeps_its_tags_at_any_k(k):
    (row,) = (
        failures("0.3.0/results", k=k, reviews="0.3.0/reviews")
        .query("kind == 'missed'")
        .itertuples()
    )
    assert (row.volume_mm3, row.hu, row.tag) == (420, 32, "motion; small vessel")


def test_an_evaluation_is_found_by_its_search_and_another_model_is_compared_with_it(monkeypatch):
    monkeypatch.setenv("NAPARI_PE_CACHE", "0.3.0/cache")
    folder = ResultFolder(Path("0.3.0/evaluation/studies/scan"))
    assert noted_searches(search_of(folder.provenance().key)) == [folder]
    Path("labelled.csv").write_text("scan,mask\nscan.nii.gz,truth.nii.gz\n")
    then = pd.read_csv("0.3.0/evaluation/overall.csv").set_index("method")["volume_dice"]
    tables = evaluate("labelled.csv", "out", against="0.3.0/evaluation", device="cpu").tables
    rows = tables["comparison"].query("against == 'Other model' and measure == 'volume_dice'")
    (row,) = rows.itertuples()
    assert row.against_value == pytest.approx(then["CIOF"])
    assert row.value != pytest.approx(then["CIOF"])


def test_an_evaluation_can_be_run_again_in_its_folder():
    Path("labelled.csv").write_text("scan,mask\nscan.nii.gz,truth.nii.gz\n")
    evaluate("labelled.csv", "0.3.0/evaluation", device="cpu")
    (folder,) = ResultFolder.all_at(Path("0.3.0/evaluation"))
    assert folder.provenance().model_info.identity == Model.load().identity
    assert list(pd.read_csv("0.3.0/evaluation/studies/summary.csv")["status"]) == ["done"]


def test_a_models_quick_network_and_its_anatomy_network_give_what_they_gave():
    """The artery map is now trimmed along true centrelines, which moves a few of the marks."""
    scan, options = read_scan("scan.nii.gz"), {"model": "0.3.0/model", "k": 1, "device": "cpu"}
    members, quick = predict(scan, **options), predict(scan, members=["Triage"], **options)
    assert (members.study.voters, quick.study.voters) == (("Tiny-Adam", "Tiny-SGDM"), ("Triage",))
    assert dice(members.mask, read_mask("0.3.0/model-mask.nii.gz", scan)) > 0.9
    assert dice(quick.mask, read_mask("0.3.0/model-quick-mask.nii.gz", scan)) > 0.9
    labels = labels_in("0.3.0/model-anatomy.nii.gz")
    assert all(dice(members.anatomy == n, labels == n) > 0.9 for n in (1, 2))


def test_a_voters_card_keeps_every_value_and_its_network_marks_what_it_marked():
    assert_loads_whole(NetworkCard, "0.3.0/voters/band.json")
    assert_loads_whole(NnUNetCard, "0.3.0/voters/nnunet/voter.json")
    voters = {"Band": "0.3.0/voters/band.onnx"}
    study = predict("scan.nii.gz", voters=voters, threshold_step=-1, device="cpu").study
    folder = ResultFolder(Path("0.3.0/results/scan"))
    assert study.outside_voters[0].network == folder.result().outside_voters[0].network
    assert dice(np.asarray(study.votes.of("Band")), np.asarray(folder.votes().of("Band"))) > 0.98


def test_a_tabular_model_with_measurements_gives_the_scores_that_it_gave():
    model, then = (
        TabularModel.load("0.3.0/tabular-model"),
        pd.read_csv("0.3.0/scores.csv", dtype=str),
    )
    assert model.card.measured
    assert model.card.vote.identity == Model.load("0.3.0/model").identity
    assert_holds(
        model.card.model_dump(mode="json"), stored("0.3.0/tabular-model/tabular-card.json")
    )
    scores = list(then.filter(regex="^score(?!_meaning)"))
    now = score_table(then.drop(columns=[*scores, "score_meaning"]), model=model, shap=False)
    assert now[scores].to_numpy(float) == pytest.approx(then[scores].to_numpy(float), 1e-4)


@pytest.mark.parametrize("name", ["default", "paper", "starter"])
def test_a_copy_of_a_built_in_recipe_keeps_every_value(name):
    assert_recipe_holds(f"0.3.0/recipes/{name}.json")


def test_a_pack_keeps_its_vessel_maps():
    pack = Path("0.3.0/pack").absolute()
    for case in cases_in(pack):
        assert np.array_equal(case.labels, np.load(case.folder / "labels.npy"))
        assert case.labels.max() == 3
    assert [path.name for path in vessel_maps_of(pack)] == ["one.npz"]


def test_training_takes_up_its_work_folder():
    class Begun(Exception):
        pass

    def stop(stage, done, total):
        raise Begun

    work = Path("0.3.0/work")
    assert_loads_whole(Curves, work / "final/Adam.losses.json")
    found = Case(Path("0.3.0/pack/P1"), work / "found/pack/P1")
    assert found.trunk_hu == stored(found.found / "contrast.json")["trunk_hu"] > 0
    options = {"recipe": "0.3.0/recipe.json", "work": work, "device": "cpu", "report": stop}
    with pytest.raises(InputError, match="another recipe or cohort"):
        train("0.3.0/pack", "out", settings=["seed=1"], **options)
    with pytest.raises(Begun):
        train("0.3.0/pack", "out", **options)


def test_the_servers_keep_every_setting(monkeypatch):
    monkeypatch.setenv("NAPARI_PE_SETTINGS", "0.3.0/settings")
    assert_holds(PacsSettings.current().model_dump(mode="json"), stored("0.3.0/settings/pacs.json"))
    server = find_server("old")
    assert (server.title, server.port, server.own_title, server.move_port) == (
        "OLD",
        104,
        "PE",
        4006,
    )


def test_a_nodes_folder_lists_its_whole_study_and_passes_over_the_cut_one():
    assert_loads_whole(ReceivedList, "0.3.0/received/received.json")
    passed = []
    (study,) = received_studies(Path("0.3.0/received"), passed.append)
    assert study.title == "P-7"
    assert np.array_equal(read_scan(study.path).hu, read_scan("scan.nii.gz").hu[3:6, ::2, ::2])
    (cut,) = passed
    assert "cut off" in cut.reason
