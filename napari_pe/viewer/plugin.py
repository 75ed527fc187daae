"""What the manifest offers napari, besides the panel: the reader, the writer and the sample."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import numpy as np
from pydicom.misc import is_dicom

from napari_pe.base.archives import is_zip
from napari_pe.base.errors import InputError
from napari_pe.export.mask import write_reviewed_mask
from napari_pe.io.dicom.series import SeveralSeries
from napari_pe.io.frame import to_source
from napari_pe.io.studies import find_studies
from napari_pe.io.volume_files import volume_suffix, write_volume
from napari_pe.pipeline.opening import OpenedStudy, open_dropped, open_sample
from napari_pe.viewer.canvas.layers import STUDY, ct_layer_data
from napari_pe.viewer.canvas.overlays import REVIEWED
from napari_pe.viewer.desk import Desk
from napari_pe.viewer.launch import show_panel

LayerData = tuple[Any, ...]
_NO_LAYER: list[LayerData] = [(None,)]


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    first = _first(path)
    return read if any(map(_is_ours, first.rglob("*") if first.is_dir() else [first])) else None


def _is_ours(path: Path) -> bool:
    named = volume_suffix(path) or is_zip(path) or path.suffix.lower() in (".mat", ".dcm")
    return path.is_file() and (bool(named) or is_dicom(path))


def read(path: str | list[str]) -> list[LayerData]:
    """Open a scan as the study, or a mask as the open study's ground truth."""
    first, viewer = _first(path), napari.current_viewer()
    desk = show_panel(viewer).desk if viewer else None
    study = desk.session.study if desk else None
    if study and first != study.scan.path and first in study.scan.files:
        return _NO_LAYER  # napari passes the files of a dropped series one by one.
    studies = find_studies(first)
    if desk and len(studies) > 1:
        desk.worklist.start(studies)
        return _NO_LAYER
    try:
        opened = open_dropped([source.path for source in studies], study.scan if study else None)
    except SeveralSeries as several:
        if desk is None:
            raise
        desk.session.series_needed.emit(several)
        return _NO_LAYER
    if isinstance(opened, OpenedStudy):
        return _layers(opened)
    assert study is not None
    study.set_truth(opened)
    return _NO_LAYER


def write_labels(path: str, data: Any, meta: dict[str, Any]) -> list[str]:
    """Save a layer of labels on the grid of the open scan's own file."""
    viewer = napari.current_viewer()
    session = Desk.of(viewer).session if viewer else None
    if not (session and session.review and session.layers):
        raise InputError("Open the scan that these labels belong to first.")
    scan, reviewed = session.review.study.scan, session.layers.get(REVIEWED)
    placed = data.shape == scan.hu.shape and np.allclose(
        [meta["scale"], meta["translate"]], [scan.geometry.spacing, scan.geometry.origin]
    )
    if not placed or meta["metadata"].get(STUDY, scan.identity) != scan.identity:
        raise InputError(f"The layer {meta['name']} does not lie on the open scan.")
    if reviewed is not None and data is reviewed.data:
        write_reviewed_mask(Path(path), session.review)
    else:
        write_volume(Path(path), to_source(np.asarray(data), scan), scan.source)
    return [path]


def sample() -> list[LayerData]:
    if viewer := napari.current_viewer():
        show_panel(viewer)
    return _layers(open_sample())


def _layers(opened: OpenedStudy) -> list[LayerData]:
    """Return the CT alone. The session sees it arrive and adds the layers that belong to it."""
    return [(*ct_layer_data(opened), "image")]


def _first(path: str | list[str]) -> Path:
    return Path(path[0] if isinstance(path, list) else path).absolute()
