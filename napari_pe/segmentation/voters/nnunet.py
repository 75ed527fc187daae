"""An nnU-Net v2 results folder, run by nnU-Net's own predictor."""

import io
import json
import pydoc
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from numpy.typing import NDArray

from napari_pe.base.errors import FileError
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.labels import CLOT_NAME
from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.voters.axes import turned
from napari_pe.segmentation.voters.card import NnUNetCard
from napari_pe.segmentation.voters.network import DATASET, PLANS, OutsideNetwork
from napari_pe.segmentation.voters.weights import read_checkpoint

_REORIENTED = "SAR"
"""nnU-Net's readers that reorient give RAS, and then reverse the order of the axes."""
_LAYER = re.compile(r"(torch\.nn|dynamic_network_architectures)(\.[A-Za-z]\w*)+")


def nnunet_probabilities(
    network: OutsideNetwork,
    hu: NDArray[np.int16],
    frame: Geometry,
    file_axes: str,
    labels: Collection[int] | None,
    device: str,
) -> Floats:
    """Return a map that is over a half where nnU-Net's segmentation is clot, in the patient frame.

    nnU-Net takes an array as its file lies, which is along `file_axes`, unless its plans reorient.
    """
    card = NnUNetCard.load(network.card) if network.card.is_file() else NnUNetCard()
    with redirect_stdout(io.StringIO()):
        predictor = _predictor(network, card, device)
        clot = _clot_outputs(network.path / DATASET, predictor, labels)
        reorients = predictor.plans_manager.plans["image_reader_writer"].endswith("WithReorient")
        grid = turned(frame, _REORIENTED if reorients else card.axes or file_axes)
        image = np.ascontiguousarray(grid.restore(hu), np.float32)[None]
        _, classes = predictor.predict_single_npy_array(
            image, {"spacing": list(grid.spacing)}, save_or_return_probabilities=True
        )
    found = classes[clot].max(axis=0)
    if not predictor.label_manager.has_regions:  # The likeliest class wins, however many there are.
        found /= found + np.delete(classes, clot, axis=0).max(axis=0)
    return grid.reorient(found)


def _predictor(network: OutsideNetwork, card: NnUNetCard, device: str) -> Any:
    """nnU-Net would unpickle the checkpoints, so it gets copies that hold only what it needs."""
    stored = network.checkpoints()
    numbered = [fold for fold in stored if fold.isdigit()]
    folds = list(map(str, card.folds or ())) or numbered or ["all"]
    if absent := [fold for fold in folds if fold not in stored]:
        raise FileError(network.path, f"it has no final or best checkpoint of fold {absent[0]}.")
    predictor = nnUNetPredictor(
        use_mirroring=card.mirroring, device=torch.device(device), allow_tqdm=False
    )
    with tempfile.TemporaryDirectory(prefix="napari-pe-") as scratch:
        for name in (PLANS, DATASET):
            Path(scratch, name).write_bytes((network.path / name).read_bytes())
        _check_layers(network.path / PLANS, json.loads(Path(scratch, PLANS).read_bytes()))
        for fold in folds:
            Path(scratch, f"fold_{fold}").mkdir()
            torch.save(_essentials(stored[fold]), Path(scratch, f"fold_{fold}", "weights.pth"))
        predictor.initialize_from_trained_model_folder(scratch, folds, "weights.pth")
    if predictor.configuration_manager.previous_stage_name:
        raise FileError(network.path, "it is the second stage of a cascade, so cannot run alone.")
    dataset = predictor.dataset_json
    if len(dataset.get("channel_names") or dataset["modality"]) != 1:
        raise FileError(network.path / DATASET, "it takes several images, and we have one CT.")
    return predictor


def _essentials(path: Path) -> dict[str, Any]:
    checkpoint = read_checkpoint(path)
    axes = checkpoint.get("inference_allowed_mirroring_axes")
    return {
        "network_weights": {str(n): w.detach() for n, w in checkpoint["network_weights"].items()},
        "trainer_name": str(checkpoint["trainer_name"]),
        "init_args": {"configuration": str(checkpoint["init_args"]["configuration"])},
        "inference_allowed_mirroring_axes": axes and tuple(map(int, axes)),
    }


def _check_layers(path: Path, plans: dict[str, Any]) -> None:
    """nnU-Net imports and calls whatever its plans name, so they may name only layers."""
    for name in _imported(plans):
        layer = pydoc.locate(name) if _LAYER.fullmatch(name) else None
        if not (isinstance(layer, type) and issubclass(layer, torch.nn.Module)):
            raise FileError(
                path,
                "it names code that is no layer of PyTorch or of nnU-Net's architectures, "
                "which is never run.",
            )


def _imported(plans: dict[str, Any]) -> Iterator[str]:
    """A configuration may inherit either the arguments, or the list of those that are imported."""
    parts = [own.get("architecture", {}) for own in plans["configurations"].values()]
    imported = {name for part in parts for name in part.get("_kw_requires_import", ())}
    for part in parts:
        names = [part.get("network_class_name"), *map(part.get("arch_kwargs", {}).get, imported)]
        yield from (str(name) for name in names if name is not None)


def _clot_outputs(path: Path, predictor: Any, labels: Collection[int] | None) -> list[int]:
    """Return the outputs that are clot: those chosen, the only one, or those that are named so."""
    manager = predictor.label_manager
    outputs = manager.foreground_regions if manager.has_regions else manager.all_labels
    names = {frozenset(np.ravel(v).tolist()): name for name, v in manager.label_dict.items()}
    values = {i: frozenset(np.ravel(output).tolist()) for i, output in enumerate(outputs)}
    values = {i: own for i, own in values.items() if own != {0}}
    if labels:
        clot = [i for i, own in values.items() if own <= set(labels)]
        clot *= {label for i in clot for label in values[i]} == set(labels)
    else:
        clot = [i for i, own in values.items() if len(values) == 1 or CLOT_NAME.search(names[own])]
    if not clot:
        listed = "; ".join(",".join(map(str, sorted(own))) for own in values.values())
        raise FileError(path, f"say which of its labels is clot, as in PATH@1. It has {listed}.")
    return clot
