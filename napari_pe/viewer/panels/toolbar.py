"""The panel's first two rows: opening and the tools, and how the scan is shown."""

from collections.abc import Callable
from pathlib import Path
from typing import get_args

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMenu, QSlider, QToolButton, QWidget
from superqt.utils import signals_blocked

from napari_pe.io.volume_files import FORMATS
from napari_pe.pipeline.opening import open_sample
from napari_pe.review.pictures import WINDOWS, limits
from napari_pe.session.opening import OpenRequest
from napari_pe.session.view import MIP_CHOICES_MM, Layout
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Picker, Section, icon_button, set_icon, text
from napari_pe.viewer.signals import observe

_VOLUMES = " ".join(f"*{suffix}" for suffix in (".dcm", ".zip", *FORMATS))
_NAMED_CALIPERS = ("tool.rv", "tool.lv", "tool.trunk", "tool.aorta")
_FULLEST = 70


class Toolbar(Section):
    """`open_menu` has every way to bring a study in."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self._keys = keys
        self._opening, view = self.session.opening, self.session.view
        self.open_menu = menu = QMenu(self)
        menu.addAction("A DICOM folder, or a folder of studies…", self._ask_folder)
        menu.addAction("A file: NIfTI, NRRD, MHA, zip or DICOM…", self._ask_file)
        menu.addAction("From a PACS…", self._search_pacs)
        menu.addAction("The synthetic sample", lambda: self._opening.open(OpenRequest(open_sample)))
        menu.addSeparator()
        self._truth = menu.addAction("This scan's ground truth…", self._ask_truth)
        menu.addAction("A cohort's results, to hunt their failures…", self.ask_cohort)
        self.open_button = _menu_button("open", "Open a scan, its truth, or results", menu)
        self.open_button.setText("Open")
        self.open_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        named = "Measure the RV and LV, the pulmonary trunk or the aorta"
        self._named = _menu_button("named", named, keys.menu(self, *_NAMED_CALIPERS))
        layouts = keys.menu(self, *(f"layout.{name}" for name in get_args(Layout)))
        self._layout = _menu_button("large", "Arrange the views", layouts)

        self.window_picker = Picker(
            "The window. Drag in any view to change it", {name: name for name in WINDOWS}
        )
        self.window_picker.setPlaceholderText("Custom")
        slabs = {"Slice": 0} | {f"MIP {mm} mm": mm for mm in MIP_CHOICES_MM}
        self.slab = Picker("One slice, or the maximum over a slab of this thickness", slabs)
        self.fill = QSlider(Qt.Orientation.Horizontal, maximum=_FULLEST, pageStep=10)
        self.fill.setToolTip("Fill the outlines")
        self.fill.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.fill.setMinimumWidth(44)

        icon = keys.icon_button
        tools = map(icon, ("tool.grow", "tool.split", "tool.brush", "tool.eraser"))
        self._edits: list[QWidget] = [
            *(*tools, icon("tool.caliper"), self._named, icon("report.key-image")),
            *(icon("edit.undo"), icon("edit.redo")),
        ]
        self._hide = icon("view.overlays")
        self.add_row(self.open_button, text(), *self._edits, self._hide, stretch=1, spacing=2)
        self.add_row(
            *(self.window_picker, self.slab, self._layout, icon("view.fit"), icon("view.3d")),
            *(text(" Fill", tone="faint"), self.fill),
            stretch=6,
            spacing=2,
        )
        self.window_picker.picked.connect(lambda name: view.set_window(limits(name)))
        self.slab.picked.connect(view.set_slab)
        self.fill.valueChanged.connect(lambda percent: view.set_fill(percent / 100))
        observe(self.update_if_shown, view.restyled, self.session.tools.changed)

    def refresh(self) -> None:
        view, is_open = self.session.view, self.session.study is not None
        self._truth.setEnabled(is_open)
        self._hide.setEnabled(is_open)
        for widget in self._edits:
            widget.setEnabled(self.editable)
        self.window_picker.show_value(view.window_name)
        self.slab.show_value(view.slab_mm)
        with signals_blocked(self.fill):
            self.fill.setValue(round(100 * view.fill))
        set_icon(self._layout, view.layout, self.canvas.viewer.theme)
        self._named.setDown(f"tool.{self.session.tools.tool.lower()}" in _NAMED_CALIPERS)

    def ask_cohort(self) -> None:
        """Ask for a folder of results, and list its failures."""
        if folder := QFileDialog.getExistingDirectory(self, "Open a folder of results"):
            self.session.hunt.open_cohort(Path(folder))

    def _search_pacs(self) -> None:
        self._keys.run("pacs.search")

    def _ask_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a DICOM folder"):
            self._opening.open_files([Path(folder)])

    def _ask_file(self) -> None:
        self._ask("Open a scan", _VOLUMES, lambda path: self._opening.open_files([path]))

    def _ask_truth(self) -> None:
        self._ask("Open the ground truth", f"{_VOLUMES} *.mat", self._opening.open_truth)

    def _ask(self, title: str, patterns: str, then: Callable[[Path], None]) -> None:
        kinds = f"Images ({patterns});;All files (*)"
        if path := QFileDialog.getOpenFileName(self, title, "", kinds)[0]:
            then(Path(path))


def _menu_button(icon: str, tip: str, menu: QMenu) -> QToolButton:
    widget = icon_button(icon, tip)
    widget.setMenu(menu)
    widget.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    return widget
