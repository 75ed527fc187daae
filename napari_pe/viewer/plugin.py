"""What the manifest offers napari, besides the panel: the reader and the sample."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
from pydicom.misc import is_dicom

from napari_pe.base.errors import InputError
from napari_pe.imaging.itk import volume_suffix
from napari_pe.viewer.launch import show_panel
from napari_pe.viewer.layers import ct_layer_data
from napari_pe.workflows.opening import Opened, is_mask_file, open_sample, open_scan, open_truth

LayerData = tuple[Any, ...]
_NO_LAYER: list[LayerData] = [(None,)]


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    first = _first(path)
    if first.is_dir():
        ours = any(file.is_file() and is_dicom(file) for file in first.rglob("*"))
    else:
        named = volume_suffix(first) or first.suffix.lower() in (".mat", ".dcm")
        ours = first.is_file() and (bool(named) or is_dicom(first))
    return read if ours else None


def read(path: str | list[str]) -> list[LayerData]:
    """Open a scan as the study, or a mask as the open study's ground truth."""
    first, viewer = _first(path), napari.current_viewer()
    study = show_panel(viewer).session.study if viewer else None
    if is_mask_file(first):
        if study is None:
            raise InputError(f"{first}: this is a mask. Open its scan first.")
        study.set_truth(open_truth(first, study.scan))
        return _NO_LAYER
    if study and first != study.scan.path and first in study.scan.files:
        return _NO_LAYER  # napari passes the files of a dropped series one by one.
    return _layers(open_scan(first))


def sample() -> list[LayerData]:
    if viewer := napari.current_viewer():
        show_panel(viewer)
    return _layers(open_sample())


def _layers(opened: Opened) -> list[LayerData]:
    """Return the CT alone. The session sees it arrive and adds the layers that belong to it."""
    return [(*ct_layer_data(opened), "image")]


def _first(path: str | list[str]) -> Path:
    return Path(path[0] if isinstance(path, list) else path).absolute()
