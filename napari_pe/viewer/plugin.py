"""What the manifest offers napari, besides the panel: the reader, the writer and the sample.

In a window, the reader and the sample only ask the session to open a study. It reads in the
background and adds the layers itself, so napari gets none back.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import numpy as np
from pydicom.misc import is_dicom

from napari_pe.base.archives import is_zip
from napari_pe.base.errors import InputError
from napari_pe.export.mask import write_reviewed_mask
from napari_pe.imaging.scan import Scan
from napari_pe.io.frame import to_source
from napari_pe.io.read import read_scan
from napari_pe.io.volume_files import volume_suffix, write_volume
from napari_pe.pipeline.opening import open_sample
from napari_pe.segmentation.voters.network import OutsideNetwork
from napari_pe.session.opening import OpenRequest
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.canvas.layers import STUDY, ct_settings
from napari_pe.viewer.canvas.overlays import REVIEWED
from napari_pe.viewer.launch import show_panel

LayerData = tuple[Any, ...]
_NO_LAYER: list[LayerData] = [(None,)]
_PLACEHOLDER = "napari_pe_placeholder"


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    """Return `read` if a file, or any file in a folder, is one that it reads."""
    if OutsideNetwork.at(first := _paths(path)[0]):
        return read
    return read if any(map(_is_ours, first.rglob("*") if first.is_dir() else [first])) else None


def read(path: str | list[str]) -> list[LayerData]:
    """Open a scan, a mask or a worklist in the current window. Without one, return the CT."""
    if (viewer := napari.current_viewer()) is None:
        return _plain_ct(read_scan(_paths(path)[0]))
    session, paths = show_panel(viewer).session, _paths(path)
    scan = session.study.scan if session.study and not session.opening.task.busy else None
    # napari passes the files of a dropped series one by one.
    if not (scan and paths[0] != scan.path and paths[0] in scan.files):
        session.opening.open_files(paths)
    return _NO_LAYER


def sample() -> list[LayerData]:
    """Open the synthetic scan in the current window. Without one, return its CT.

    napari refuses a sample that has no layer, so an empty one stands in until it is ready.
    """
    if (viewer := napari.current_viewer()) is None:
        return _plain_ct(open_sample().scan)
    session = show_panel(viewer).session

    def remove_placeholder() -> None:
        if session.review is not before or not session.opening.task.busy:
            session.changed.disconnect(remove_placeholder)
            for layer in [layer for layer in viewer.layers if _PLACEHOLDER in layer.metadata]:
                viewer.layers.remove(layer)
            session.view.fit()

    before = session.review
    session.opening.open(OpenRequest(open_sample))
    session.changed.connect(remove_placeholder)
    settings = {"name": "Generating the sample…", "visible": False, "metadata": {_PLACEHOLDER: 1}}
    place = ct_settings(before.study.scan.geometry) if before else {"units": ("mm",) * 3}
    return [(np.zeros((1, 1, 1), np.int16), place | settings, "image")]


def write_labels(path: str, data: Any, meta: dict[str, Any]) -> list[str]:
    """Save a layer of labels on the grid of the open scan's own file."""
    viewer = napari.current_viewer()
    canvas = ViewerCanvas.of(viewer) if viewer else None
    if not (canvas and canvas.layers and (review := canvas.session.review)):
        raise InputError("Open the scan that these labels belong to first.")
    scan, reviewed = review.study.scan, canvas.layers.get(REVIEWED)
    placed = data.shape == scan.hu.shape and np.allclose(
        [meta["scale"], meta["translate"]], [scan.geometry.spacing, scan.geometry.origin]
    )
    if not placed or meta["metadata"].get(STUDY, scan.identity) != scan.identity:
        raise InputError(f"The layer {meta['name']} does not lie on the open scan.")
    if reviewed is not None and data is reviewed.data:
        write_reviewed_mask(Path(path), review)
    else:
        write_volume(Path(path), to_source(np.asarray(data), scan), scan.source)
    return [path]


def _is_ours(path: Path) -> bool:
    named = volume_suffix(path) or is_zip(path) or path.suffix.lower() in (".mat", ".dcm")
    return path.is_file() and (bool(named) or is_dicom(path))


def _plain_ct(scan: Scan) -> list[LayerData]:
    return [(scan.hu, ct_settings(scan.geometry), "image")]


def _paths(path: str | list[str]) -> list[Path]:
    return [Path(one).absolute() for one in (path if isinstance(path, list) else [path])]
