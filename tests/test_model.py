import json
import shutil

import pytest

from napari_pe import InputError, Model, predict, read_scan
from napari_pe.segmentation.model import STARTER
from napari_pe.segmentation.training.recipe import Recipe


@pytest.fixture
def own(tmp_path):
    return shutil.copytree(STARTER, tmp_path / "own model")


def test_the_starter_is_its_recipes_ten_and_fits_in_25_mb():
    card, recipe = Model.load().card, Recipe.named("starter")
    assert card.member_names == tuple(recipe.members)
    assert len(card.members) == 10
    assert (card.encoding, card.thresholds) == (recipe.encoding, recipe.thresholds)
    assert sum(path.stat().st_size for path in STARTER.iterdir()) < 25e6


def test_the_starter_knows_its_training_scans_and_not_the_sample(fumpe, sample):
    assert Model.load().trained_on(read_scan(fumpe / "PAT032"))
    assert not Model.load().trained_on(sample.scan)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda card: card.update(format_version=2), "format_version 1 but found 2"),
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
