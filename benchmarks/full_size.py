"""A model folder of the paper's ten full-size networks. Random weights take the same time."""

from pathlib import Path

import torch
from safetensors.torch import save_file

from napari_pe import Model
from napari_pe.segmentation.card import Card, Member
from napari_pe.segmentation.model import CARD, graph_path, weights_path
from napari_pe.segmentation.networks import Network
from napari_pe.training.export import export_graph
from napari_pe.training.recipe import Recipe


def full_size_model(folder: Path) -> Model:
    """Write the model into `folder`, unless it is there already."""
    if (folder / CARD).exists():
        return Model.load(folder)
    folder.mkdir(parents=True, exist_ok=True)
    recipe, members = Recipe.named("paper"), []
    backbones = {name: backbone.architecture for name, backbone in recipe.backbones.items()}
    for name, architecture in backbones.items():
        export_graph(architecture, recipe.encoding.inputs, graph_path(folder, name))
    torch.manual_seed(0)
    for name, (backbone, optimiser) in recipe.members.items():
        network = Network(backbones[backbone], recipe.encoding.inputs)
        network.head.weight.data *= 1e-4  # So that it marks nothing, like most of a real scan.
        save_file(network.state_dict(), weights_path(folder, name))
        members.append(Member(name=name, backbone=backbone, optimiser=optimiser, steps=1))
    Card(
        name="untrained",
        encoding=recipe.encoding,
        thresholds=recipe.thresholds,
        backbones=backbones,
        members=members,
        k_star=6,
        patients=(),
    ).save(folder / CARD)
    return Model.load(folder)
