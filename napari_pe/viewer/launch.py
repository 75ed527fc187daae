"""Opening a window with the panel in it."""

import napari
from qtpy.QtWidgets import QApplication

from napari_pe.segmentation.model import Model
from napari_pe.storage.reviews import Store
from napari_pe.viewer.desk import Desk
from napari_pe.viewer.panels import Panel
from napari_pe.viewer.session import Session

_ROOMY = (1900, 1060)


def show_panel(viewer: napari.Viewer) -> Panel:
    """Dock the panel, unless it is there already."""
    dock, panel = viewer.window.add_plugin_dock_widget("napari-pe", "PE review")
    dock.show()
    assert isinstance(panel, Panel)
    return panel


def open_window(model: Model, device: str, store: Store, reader: str | None = None) -> Panel:
    viewer = napari.Viewer(title="napari-pe")
    _make_room(viewer)
    Desk(Session(viewer, model, device, store, reader))
    return show_panel(viewer)


def run() -> None:
    """Return when the user has closed the window."""
    napari.run()


def _make_room(viewer: napari.Viewer) -> None:
    """Enlarge a small window. napari's first one would leave the scan a sliver beside the panel."""
    screen = QApplication.primaryScreen().availableGeometry()
    width, height = min(_ROOMY[0], screen.width() - 20), min(_ROOMY[1], screen.height() - 60)
    if viewer.window.geometry()[2] < width:
        centre = screen.center()
        viewer.window.set_geometry(centre.x() - width // 2, centre.y() - height // 2, width, height)
