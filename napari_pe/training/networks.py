"""Building the networks that a recipe names, and saving their weights."""

import logging
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save

from napari_pe.base.errors import InputError
from napari_pe.base.files import write_file
from napari_pe.segmentation.anatomy_network import AnatomyNetwork
from napari_pe.segmentation.model import weights_path
from napari_pe.segmentation.networks import build_network, check_sizes
from napari_pe.training.fit import Fit
from napari_pe.training.recipe import AnatomyRecipe, Recipe


def anatomy_network(recipe: AnatomyRecipe, weights: Path | None) -> Any:
    """Return the anatomy's network, with these weights or else random ones."""
    network = AnatomyNetwork(recipe.widths)
    if weights:
        network.load_state_dict(load_file(weights))
    return network


def member_network(recipe: Recipe, name: str, weights: Path | None) -> Any:
    """Return a backbone's network, with these weights or else ImageNet's or random ones."""
    logging.getLogger("timm").setLevel(logging.ERROR)
    backbone, channels = recipe.networks[name], recipe.encoding.inputs
    imagenet = backbone.pretrained and not weights
    try:
        network = build_network(backbone.architecture, channels, imagenet=imagenet)
    except Exception as error:  # Each layer of the download has errors of its own.
        if not imagenet:
            raise InputError(f"{name}: its architecture cannot be built ({error}).") from error
        raise InputError(
            f"The ImageNet weights of {name} could not be downloaded. To start from random "
            f"weights, add --set backbones.{name}.imagenet=false."
        ) from error
    try:
        check_sizes(network, channels)
    except (RuntimeError, ValueError, AssertionError) as error:
        advice = (
            "" if getattr(backbone.architecture, "decoder", 0) else " Try it with the decoder unet."
        )
        raise InputError(
            f"{name}: its encoder and its decoder do not fit together ({error}).{advice}"
        ) from error
    if weights:
        network.load_state_dict(load_file(weights))
    return network


def save_networks(fit: Fit) -> None:
    """Write the weights of a finished fit beside its log, and remove its checkpoint."""
    for name, learner in fit.learners.items():
        # Half precision halves the folder. A variance can outgrow it, so vectors stay whole.
        weights = {
            key: (value.half() if value.ndim > 1 else value).cpu().contiguous()
            for key, value in learner.network.state_dict().items()
        }
        write_file(weights_path(fit.log.parent, name), save(weights))
    fit.checkpoint.unlink(missing_ok=True)
