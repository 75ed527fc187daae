"""What the manifest offers napari, besides the panel: the reader and the sample."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
from pydicom.misc import is_dicom

from napari_pe.imaging.itk import volume_suffix
from napari_pe.viewer.launch import show_panel
from napari_pe.viewer.layers import ct_layer_data
from napari_pe.workflows.opening import Opened, open_dropped, open_sample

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
    if study and first != study.scan.path and first in study.scan.files:
        return _NO_LAYER  # napari passes the files of a dropped series one by one.
    opened = open_dropped([first], study.scan if study else None)
    if isinstance(opened, Opened):
        return _layers(opened)
    assert study is not None
    study.set_truth(opened)
    return _NO_LAYER


def sample() -> list[LayerData]:
    if viewer := napari.current_viewer():
        show_panel(viewer)
    return _layers(open_sample())


def _layers(opened: Opened) -> list[LayerData]:
    """Return the CT alone. The session sees it arrive and adds the layers that belong to it."""
    return [(*ct_layer_data(opened), "image")]


def _first(path: str | list[str]) -> Path:
    return Path(path[0] if isinstance(path, list) else path).absolute()
