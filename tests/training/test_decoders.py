"""Members that are any of segmentation-models-pytorch's models."""

import shutil
from typing import get_args

import numpy as np
import pytest
import segmentation_models_pytorch as smp
import torch
from safetensors.torch import save_file

from napari_pe import InputError, Model
from napari_pe.segmentation.card import Architecture, Decoder
from napari_pe.segmentation.networks import build_network, check_sizes
from napari_pe.segmentation.runtimes import compare_with_reference, wake
from napari_pe.training.export import export_graph
from napari_pe.training.recipe import Recipe
from tests.commands import ROOT


@pytest.mark.parametrize("decoder", get_args(Decoder))
def test_each_decoder_is_the_librarys_own_and_takes_any_size(decoder):
    encoder = "tu-vit_tiny_patch16_224" if decoder == "dpt" else "mobilenet_v2"
    network = build_network(Architecture(encoder=encoder, decoder=decoder.upper()), 5)
    with torch.device(device := "meta" if decoder == "dpt" else "cpu"):  # DPT is slow to run.
        check_sizes(network.to(device), 5)
    assert type(network.model) is smp.MODEL_ARCHITECTURES_MAPPING[decoder]


def test_a_recipe_names_a_decoder_and_is_told_which_there_are():
    setting = 'backbones.ResNet18.architecture={"encoder": "mit_b0", "decoder": "%s"}'
    recipe = Recipe.named("default").changed([setting % "Segformer"])
    assert recipe.backbones["ResNet18"].architecture.decoder == "segformer"
    with pytest.raises(InputError, match="deeplabv3plus"):
        Recipe.named("default").changed([setting % "vnet"])


@pytest.mark.parametrize("exports", [True, False])
def test_a_decoder_runs_as_a_graph_or_else_in_pytorch(exports, tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "tests/released/0.2.0/model", tmp_path / "model")
    card = Model.load(folder).card
    own = Architecture(encoder="resnet18", decoder="unetplusplus", widths=(4, 4))
    card.model_copy(update={"backbones": {"Tiny": own}}).save(folder / "card.json")
    for member in card.member_names:
        save_file(build_network(own, 1).state_dict(), folder / f"{member}.safetensors")
    if not exports:
        monkeypatch.setattr(torch.onnx, "export", lambda *_, **__: 1 / 0)
    export_graph(own, 1, folder / "Tiny.onnx")
    model = Model.load(folder)
    assert ("PyTorch" in wake("cpu", model, card.member_names).label) != exports
    assert np.max(list(compare_with_reference("cpu", model).values())) < 0.05
