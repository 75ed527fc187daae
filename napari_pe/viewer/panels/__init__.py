"""The dock panel. Its sections hold no state: each shows the desk as it is."""

from functools import partial
from pathlib import Path

import napari
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QFrame, QScrollArea, QSplitter, QTabWidget, QVBoxLayout, QWidget

from napari_pe.io.dicom.series import SeveralSeries
from napari_pe.viewer.desk import Desk
from napari_pe.viewer.panels.commands import commands
from napari_pe.viewer.panels.conclusion import ConclusionSection
from napari_pe.viewer.panels.findings import FindingsSection
from napari_pe.viewer.panels.hunt import HuntSection
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.lesions import LesionsSection
from napari_pe.viewer.panels.members import MembersSection
from napari_pe.viewer.panels.parts import style_sheet, text
from napari_pe.viewer.panels.series_picker import SeriesPicker
from napari_pe.viewer.panels.side_views import ViewsSection
from napari_pe.viewer.panels.study import StudySection
from napari_pe.viewer.panels.truth import TruthSection
from napari_pe.viewer.panels.vote import VoteSection
from napari_pe.viewer.panels.worklist import WorklistSection

_WIDTH, _VIEWS_WIDTH = 480, 320


class Panel(QSplitter):
    def __init__(self, napari_viewer: napari.Viewer):
        super().__init__()
        self.desk = desk = Desk.of(napari_viewer)
        self.session = desk.session
        self.keys = keys = Keys(self, desk, commands(self), self.show_tab)
        self.views, self.study = ViewsSection(desk, keys), StudySection(desk, keys)
        self.members, self.vote, self.truth = (
            MembersSection(desk),
            VoteSection(desk),
            TruthSection(desk),
        )
        self.lesions, self.conclusion = LesionsSection(desk, keys), ConclusionSection(desk, keys)
        self.hunt, self.findings = HuntSection(desk, keys), FindingsSection(desk)
        self.worklist = WorklistSection(desk, keys)
        self._pages = {
            "Masks": _page(self.members, self.vote, self.truth, None),
            "Read": _page(self.lesions, self.conclusion),
            "Hunt": _page(self.hunt),
            "Findings": _page(self.findings, None),
            "Worklist": _page(self.worklist),
        }
        self.tabs = QTabWidget()
        for name, page in self._pages.items():
            self.tabs.addTab(page, name)
        controls = QWidget()
        controls.setMinimumWidth(_WIDTH)
        column = QVBoxLayout(controls)
        column.setContentsMargins(4, 2, 4, 2)
        column.addWidget(self.study)
        column.addWidget(self.tabs, 1)
        column.addWidget(text("Research software, not a medical device.", tone="faint"))
        self.addWidget(self.views)
        self.addWidget(controls)
        self.setCollapsible(1, False)
        self.setSizes([_VIEWS_WIDTH, _WIDTH])
        self.setAcceptDrops(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)

        desk.theme_changed.connect(self._follow_theme)
        desk.worklist.started.connect(self._show_worklist)
        self.session.series_needed.connect(self._ask_series)
        for signal in (self.session.changed, self.tabs.currentChanged, self.hunt.overlay.toggled):
            signal.connect(self._follow_tab)
        for section in (self.vote, self.truth):
            self.session.changed.connect(section.show_if_needed)
            section.show_if_needed()
        self._follow_theme()
        keys.refresh()

    def show_tab(self, name: str) -> None:
        self.tabs.setCurrentWidget(self._pages[name])

    def show_keys(self) -> None:
        self.keys.dialog().show()

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH + _VIEWS_WIDTH, 900)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        urls = event.mimeData().urls()
        self.desk.open_files([Path(url.toLocalFile()) for url in urls if url.isLocalFile()])
        event.acceptProposedAction()

    def _follow_tab(self) -> None:
        if layers := self.session.layers:
            hunting = self.tabs.currentWidget() is self._pages["Hunt"]
            layers.set_errors(hunting and self.hunt.overlay.isChecked())

    def _follow_theme(self) -> None:
        self.setStyleSheet(style_sheet(self.session.viewer.theme))

    def _show_worklist(self) -> None:
        self.show_tab("Worklist")

    def _ask_series(self, several: SeveralSeries) -> None:
        SeriesPicker(self, several.choices, partial(self.desk.open_series, several.path)).open()


def _page(*sections: QWidget | None) -> QScrollArea:
    """The first section takes the spare height, unless None stands for empty space to take it."""
    content = QWidget()
    column = QVBoxLayout(content)
    column.setContentsMargins(6, 6, 6, 4)
    column.setSpacing(10)
    for i, section in enumerate(sections):
        if section is None:
            column.addStretch(1)
        else:
            column.addWidget(section, int(i == 0 and None not in sections))
    page = QScrollArea()
    page.setWidget(content)
    page.setWidgetResizable(True)
    page.setFrameShape(QFrame.Shape.NoFrame)
    page.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return page
