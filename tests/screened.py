"""A tiny screened model, whose members mark what is bright and whose screen what is brighter."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from napari_pe import Model, make_phantom
from napari_pe.segmentation.card import Card, CompactArchitecture, Member, Screening, Thresholds
from napari_pe.segmentation.encoding import Channel, Encoding
from napari_pe.segmentation.model import CARD, graph_path, weights_path
from napari_pe.segmentation.networks import build_network

MEMBERS = ("One", "Two")
MEMBER_HU, SCREEN_HU = 1500, 2500
"""What each marks is brighter than this, and so than anything in a phantom."""
FLAGGED_SPOT, UNFLAGGED_SPOT = np.s_[10:13, 30:34, 20:24], np.s_[18:21, 30:34, 50:54]
_ARCHITECTURE = CompactArchitecture(block="basic", widths=(8, 8))
_WINDOW = {"level": 2000, "width": 4000}


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


@cache
def screened_model():
    from napari_pe.training.export import _export

    folder = Path(_scratch().name)
    *members, screen = (
        Member(name=name, backbone="Tiny", optimiser="Adam", steps=1)
        for name in (*MEMBERS, "Screen")
    )
    channels = [Channel(offset_mm=mm, **_WINDOW) for mm in (0, 2)]
    Card(
        name="screened",
        encoding=Encoding(pixel_mm=2, plane_mm=2, channels=channels),
        thresholds=Thresholds(seed=0.5, extend=0),
        backbones={"Tiny": _ARCHITECTURE},
        members=members,
        screen=screen,
        screening=Screening(threshold=0, tile_pixels=16, margin_pixels=4),
        k_star=2,
        patients=(),
    ).save(folder / CARD)
    for seed, name in enumerate((*MEMBERS, "Screen")):
        network = _brightness_network(MEMBER_HU if name in MEMBERS else SCREEN_HU, seed)
        save_file(network.state_dict(), weights_path(folder, name))
    _export(network, network.stride, 2, ("rows", "cols"), graph_path(folder, "Tiny"))
    return Model.load(folder)


def with_screening(model, **changes):
    screening = model.card.screening.model_copy(update=changes)
    card = model.card.model_copy(update={"screening": screening})
    return replace(model, card=card, identity=f"{model.identity}{changes}")


@cache
def spotted_chest():
    """Return a chest and a truth of two spots. The members mark both, but the screen flags one."""
    scan = make_phantom(11, spacing=(10.0, 4.0, 5.0)).scan
    hu, truth = scan.hu.copy(), np.zeros(scan.hu.shape, bool)
    hu[FLAGGED_SPOT], hu[UNFLAGGED_SPOT] = 3000, 2000
    truth[FLAGGED_SPOT] = truth[UNFLAGGED_SPOT] = True
    return replace(scan, hu=hu), truth


@torch.no_grad()
def _brightness_network(hu, seed):
    """Pass each pixel straight through. Faint random weights make its surroundings count too."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = build_network(_ARCHITECTURE, 2)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight *= 0.01
    network.narrow[0].bias[:] = 0
    for i in range(4):
        network.stem[0].weight[i, 0, 1 + i // 2, 1 + i % 2] = 1
        network.up[0][0].weight[i, i, 1, 1] = 1
        network.head.weight[i, i] = 20
    network.stem[1].bias[:4] = 1
    network.head.bias[:] = -20 * (1 + Channel(offset_mm=0, **_WINDOW).apply(np.array(hu)))
    return network
