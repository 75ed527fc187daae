"""The dock panel. Its sections hold no state: each shows the session as it is."""

from pathlib import Path

import napari
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QFrame, QScrollArea, QTabWidget, QVBoxLayout, QWidget

from napari_pe.viewer.panel.findings import FindingsSection
from napari_pe.viewer.panel.members import MembersSection
from napari_pe.viewer.panel.parts import style_sheet, text
from napari_pe.viewer.panel.study import StudySection
from napari_pe.viewer.panel.truth import TruthSection
from napari_pe.viewer.panel.vote import VoteSection
from napari_pe.viewer.session import Session

_WIDTH = 432


class Panel(QScrollArea):
    def __init__(self, napari_viewer: napari.Viewer):
        super().__init__()
        self.session = Session.of(napari_viewer)
        self.study = StudySection(self.session)
        self.members = MembersSection(self.session)
        self.vote = VoteSection(self.session)
        self.truth = TruthSection(self.session)
        self.findings = FindingsSection(self.session)

        content = QWidget()
        column = QVBoxLayout(content)
        column.setContentsMargins(4, 2, 4, 2)
        column.setSpacing(6)
        self.tabs = QTabWidget()
        self.tabs.addTab(_page(self.members, self.vote, self.truth), "Masks")
        self.tabs.addTab(_page(self.findings), "Findings")
        column.addWidget(self.study)
        column.addWidget(self.tabs, 1)
        for section in (self.study, self.members, self.vote, self.truth, self.findings):
            self.session.changed.connect(section.refresh)
            section.refresh()
        column.addWidget(text("Research software, not a medical device.", tone="faint"))
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(_WIDTH)
        self.setAcceptDrops(True)
        self.session.theme_changed.connect(self._follow_theme)
        self._follow_theme()

    def _follow_theme(self) -> None:
        self.setStyleSheet(style_sheet(self.session.viewer.theme))

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, self.widget().sizeHint().height())

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        urls = event.mimeData().urls()
        self.session.open_files([Path(url.toLocalFile()) for url in urls if url.isLocalFile()])
        event.acceptProposedAction()


def _page(*sections: QWidget) -> QWidget:
    page = QWidget()
    column = QVBoxLayout(page)
    column.setContentsMargins(6, 6, 6, 4)
    column.setSpacing(10)
    for section in sections:
        column.addWidget(section)
    column.addStretch()
    return page
