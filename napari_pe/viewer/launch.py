"""Opening a window with the panel in it."""

import napari
from qtpy.QtWidgets import QApplication

from napari_pe.session.session import Session
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.dock import Panel

_ROOMY = (1900, 1060)


def show_panel(viewer: napari.Viewer) -> Panel:
    """Dock the panel, unless it is there already."""
    dock, panel = viewer.window.add_plugin_dock_widget("napari-pe", "PE review")
    dock.show()
    assert isinstance(panel, Panel)
    return panel


def open_window(session: Session) -> Panel:
    """Open a napari window that shows a session, with napari's own controls folded away."""
    viewer = napari.Viewer(title="napari-pe")
    _make_room(viewer)
    ViewerCanvas(viewer, session).chrome.fold(True)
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
