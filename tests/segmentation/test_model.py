import json
import pickle
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_pe import InputError, Model, predict, read_scan
from napari_pe.segmentation.card import Card
from napari_pe.segmentation.model import STARTER
from napari_pe.training.recipe import Recipe


@pytest.fixture
def own(tmp_path):
    return shutil.copytree(STARTER, tmp_path / "own model")


def test_the_starter_is_its_recipes_ten_and_fits_in_25_mb():
    card, recipe = Model.load().card, Recipe.named("starter")
    assert card.member_names == tuple(recipe.members)
    assert len(card.members) == 10
    assert (card.encoding, card.thresholds) == (recipe.encoding, recipe.thresholds)
    assert card.screening == recipe.screening
    steps = recipe.warm_up.steps + recipe.training.steps * (1 + recipe.final_factor)
    assert {network.steps for network in card.networks} == {steps}
    assert card.trained_on.startswith("15 patients (3 with clot)")
    assert sum(path.stat().st_size for path in STARTER.iterdir()) < 25e6


def test_the_starter_knows_its_training_scans_and_not_the_sample(fumpe, sample):
    assert Model.load().trained_on(read_scan(fumpe / "PAT032"))
    assert not Model.load().trained_on(sample.scan)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda card: card.update(format_version=4), "format_version 3 but found 4"),
        (lambda card: card.update(k_star=11), "k_star must be from 1 to 10"),
        (lambda card: card.pop("encoding"), "encoding: Field required"),
        (lambda card: card["members"][0].update(steps=0), "is untrained"),
        (lambda card: card["members"][0].update(name="../x"), "members.0.name"),
        (lambda card: card["members"][0].update(name="new"), "new.safetensors: .*missing"),
    ],
)
def test_a_wrong_card_is_refused_by_cause(own, edit, cause):
    card = json.loads((own / "card.json").read_text())
    edit(card)
    (own / "card.json").write_text(json.dumps(card))
    with pytest.raises(InputError, match=cause):
        Model.load(own)


def test_weights_that_are_cut_short_are_refused(own):
    path = own / "ResNet18-Adam.safetensors"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        Model.load(own)


def test_another_backbones_weights_never_give_a_mask(own, slab):
    shutil.copyfile(own / "Xception-Adam.safetensors", own / "ResNet18-Adam.safetensors")
    with pytest.raises(InputError, match="ResNet18-Adam"):
        predict(slab[0], model=own, members=["ResNet18-Adam"])


@given(place=st.floats(0, 1, exclude_max=True), new=st.binary(max_size=2), cut=st.booleans())
def test_a_damaged_card_is_refused_by_name_or_read_as_it_stands(tmp_path_factory, place, new, cut):
    Card.load(STARTER / "card.json").save(path := tmp_path_factory.getbasetemp() / "card.json")
    whole = path.read_bytes()
    at = int(place * len(whole))
    path.write_bytes(whole[:at] + new + (b"" if cut else whole[at + 1 :]))
    try:
        read, refusal = Card.load(path).model_dump(mode="json", exclude_unset=True), ""
    except InputError as error:
        read, refusal = None, str(error)
    assert refusal.startswith(str(path)) or read == json.loads(path.read_bytes())


def test_a_model_folder_cannot_run_code(own, tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (own / "ResNet18-Adam.safetensors").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(InputError, match="damaged"):
        Model.load(own)
    assert not (tmp_path / "ran").exists()
    card = json.loads((own / "card.json").read_text())
    card["backbones"]["ResNet18"]["encoder"] = "tu-local-dir:/elsewhere"
    (own / "card.json").write_text(json.dumps(card))
    with pytest.raises(InputError, match="encoder"):
        Model.load(own)


def test_the_screen_stands_in_alone_and_never_votes_beside_a_member(slab):
    alone = predict(slab[0], members=["triage"], truth=slab[1]).result()
    assert alone.finding.endswith(f"by the {Model.load().card.screen.name.lower()} model alone")
    assert alone.truth["dice"] > 0.6
    beside = predict(slab[0], members=["Triage", "ResNet18-Adam"])
    assert (beside.result().members, beside.votes.max()) == (("ResNet18-Adam",), 1)
