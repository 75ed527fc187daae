"""Opening a window with the panel in it."""

from collections.abc import Callable
from pathlib import Path

import napari
from qtpy.QtWidgets import QApplication

from napari_pe.segmentation.model import Model
from napari_pe.viewer.panel import Panel
from napari_pe.viewer.session import Session
from napari_pe.workflows.opening import Opened

_ROOMY = (1760, 1040)


def show_panel(viewer: napari.Viewer) -> Panel:
    """Dock the panel, unless it is there already."""
    dock, panel = viewer.window.add_plugin_dock_widget("napari-pe", "PE review")
    dock.show()
    assert isinstance(panel, Panel)
    return panel


def launch(
    source: Callable[[], Opened] | None,
    *,
    model: Path | None,
    device: str,
    run: bool,
    table: Path | None = None,
    tabular_model: Path | None = None,
) -> None:
    """Show a viewer on what `source` opens, until the user closes it."""
    loaded = Model.load(model)
    viewer = napari.Viewer(title="napari-pe")
    _make_room(viewer)
    session = Session(viewer, loaded, device)
    show_panel(viewer)
    if tabular_model:
        session.findings.load_model(tabular_model)
    if table:
        session.findings.open_table(table)
    if source:
        session.open(source, run=run)
    napari.run()


def _make_room(viewer: napari.Viewer) -> None:
    """Enlarge a small window. napari's first one would leave the scan a sliver beside the panel."""
    screen = QApplication.primaryScreen().availableGeometry()
    width, height = min(_ROOMY[0], screen.width() - 20), min(_ROOMY[1], screen.height() - 60)
    if viewer.window.geometry()[2] < width:
        centre = screen.center()
        viewer.window.set_geometry(centre.x() - width // 2, centre.y() - height // 2, width, height)
