"""The dock panel, which holds the sections."""

from pathlib import Path

import napari
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QFrame, QScrollArea, QSplitter, QTabWidget, QVBoxLayout, QWidget

from napari_pe.session.opening import MaskFile, SeriesQuestion
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.comparison import ComparisonSection
from napari_pe.viewer.panels.conclusion import ConclusionSection
from napari_pe.viewer.panels.dialogs import MaskDialog, ReaderDialog, SeriesDialog, SignatureDialog
from napari_pe.viewer.panels.findings import FindingsSection
from napari_pe.viewer.panels.hunt import HuntSection
from napari_pe.viewer.panels.key_list import KeyList
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.lesions import LesionsSection
from napari_pe.viewer.panels.members import MembersSection
from napari_pe.viewer.panels.parts import observe, style_sheet
from napari_pe.viewer.panels.side_views import ViewsSection
from napari_pe.viewer.panels.study import FooterSection, StudySection
from napari_pe.viewer.panels.truth import TruthSection
from napari_pe.viewer.panels.vote import VoteSection
from napari_pe.viewer.panels.worklist import WorklistSection

_WIDTH, _VIEWS_WIDTH = 480, 320


class Panel(QSplitter):
    """The side views beside the tabs. It can be closed and opened again without loss."""

    def __init__(self, napari_viewer: napari.Viewer):
        super().__init__()
        self.canvas = canvas = ViewerCanvas.of(napari_viewer)
        self.session = session = canvas.session
        self.keys = keys = Keys(self, canvas)
        self.views, self.study = ViewsSection(canvas, keys), StudySection(canvas, keys)
        self.members, self.vote = MembersSection(canvas, keys), VoteSection(canvas)
        self.truth, self.findings = TruthSection(canvas), FindingsSection(canvas)
        self.lesions, self.hunt = LesionsSection(canvas, keys), HuntSection(canvas, keys)
        self.conclusion = ConclusionSection(canvas, keys)
        self.comparison = ComparisonSection(canvas, keys)
        self.worklist = WorklistSection(canvas, keys)
        self._pages = {
            "Masks": _page(self.members, self.vote, self.truth, None),
            "Read": _page(self.lesions, self.conclusion),
            "Compare": _page(self.comparison),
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
        column.addWidget(FooterSection(canvas, keys))
        self.addWidget(self.views)
        self.addWidget(controls)
        self.setCollapsible(1, False)
        self.setSizes([_VIEWS_WIDTH, _WIDTH])
        self.setAcceptDrops(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)

        observe(self._follow_theme, canvas.theme_changed)
        observe(self._show_worklist, session.worklist.started)
        observe(self._ask_series, session.opening.series_needed)
        observe(self._ask_mask, session.opening.mask_read)
        observe(self._ask_signature, session.signing.changed)
        self.tabs.currentChanged.connect(self._follow_tab)
        self.hunt.overlay.toggled.connect(self._follow_tab)
        for section in (self.vote, self.truth):
            observe(section.show_if_needed, session.changed)
            section.show_if_needed()
        self._follow_theme()
        self._follow_tab()
        keys.refresh()

    def show_tab(self, name: str) -> None:
        """Bring the tab with this title to the front."""
        self.tabs.setCurrentWidget(self._pages[name])

    def show_keys(self) -> None:
        """Open the list of keys."""
        KeyList(self, self.keys).show()

    def ask_reader(self) -> None:
        """Ask who reads from now on."""
        ReaderDialog(self, self.session).open()

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH + _VIEWS_WIDTH, 900)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        urls = [url for url in event.mimeData().urls() if url.isLocalFile()]
        self.session.opening.open_files([Path(url.toLocalFile()) for url in urls])
        event.acceptProposedAction()

    def _follow_tab(self) -> None:
        hunting = self.tabs.currentWidget() is self._pages["Hunt"]
        self.session.view.set_errors_shown(hunting and self.hunt.overlay.isChecked())

    def _follow_theme(self) -> None:
        self.setStyleSheet(style_sheet(self.canvas.viewer.theme))

    def _show_worklist(self) -> None:
        self.show_tab("Worklist")

    def _ask_series(self, question: SeriesQuestion) -> None:
        if self.isVisible():
            SeriesDialog(self, question, anonymous=self.session.anonymous).open()

    def _ask_mask(self, mask: MaskFile) -> None:
        if self.isVisible():
            MaskDialog(self, self.session, mask).open()

    def _ask_signature(self) -> None:
        if self.isVisible() and (request := self.session.signing.pending):
            SignatureDialog(self, self.session, request).open()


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
