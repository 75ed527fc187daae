"""The dock panel, which holds the sections."""

from pathlib import Path

import napari
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QResizeEvent, QShowEvent
from qtpy.QtWidgets import (
    QDockWidget,
    QFrame,
    QHBoxLayout,
    QScrollArea,
    QSizePolicy,
    QTabWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from napari_pe.session.opening import LabelQuestion, MaskFile, SeriesQuestion
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.calipers import CalipersSection
from napari_pe.viewer.panels.comparison import ComparisonSection
from napari_pe.viewer.panels.conclusion import ConclusionSection
from napari_pe.viewer.panels.dialogs import (
    LabelsDialog,
    MaskDialog,
    ReaderDialog,
    SeriesDialog,
    SignatureDialog,
)
from napari_pe.viewer.panels.findings import FindingsSection
from napari_pe.viewer.panels.fold import Fold
from napari_pe.viewer.panels.hunt import HuntSection
from napari_pe.viewer.panels.key_list import KeyList
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.lesions import LesionsSection
from napari_pe.viewer.panels.mask_layers import MaskLayersSection
from napari_pe.viewer.panels.members import MembersSection
from napari_pe.viewer.panels.pacs import PacsWindows
from napari_pe.viewer.panels.parts import set_icon, style_sheet
from napari_pe.viewer.panels.report import ReportSection
from napari_pe.viewer.panels.side_views import SideViews
from napari_pe.viewer.panels.study import FooterSection, MessagesSection, StudySection
from napari_pe.viewer.panels.toolbar import Toolbar
from napari_pe.viewer.panels.truth import TruthSection
from napari_pe.viewer.panels.vote import VoteSection
from napari_pe.viewer.panels.voters import VoterDialog
from napari_pe.viewer.panels.worklist import WorklistSection
from napari_pe.viewer.signals import observe

_WIDTH = 408
_LOW = 900
"""In a panel of less height, a tab shows one of its long parts at a time."""
_SIDE_SHARES = {"large": 0.33, "equal": 2 / 3, "single": 0.0, "artery": 0.36}
"""How much of the images' width each layout gives to the side views."""


class Panel(QWidget):
    """The side views beside the controls. It can be closed and opened again without loss."""

    def __init__(self, napari_viewer: napari.Viewer):
        super().__init__()
        self.setObjectName("napari-pe")
        self.canvas = canvas = ViewerCanvas.of(napari_viewer)
        self.session = session = canvas.session
        self.keys = keys = Keys(self, canvas)
        self.views, self.toolbar = SideViews(canvas), Toolbar(canvas, keys)
        self.study, self.messages = StudySection(canvas), MessagesSection(canvas, keys)
        self.vote, self.members = VoteSection(canvas), MembersSection(canvas, keys)
        self.mask_layers, self.truth = MaskLayersSection(canvas), TruthSection(canvas)
        self.lesions, self.calipers = LesionsSection(canvas, keys), CalipersSection(canvas)
        self.report, self.findings = ReportSection(canvas, keys), FindingsSection(canvas)
        self.conclusion = ConclusionSection(canvas, keys, self.toolbar.open_button.showMenu)
        self.comparison, self.hunt = ComparisonSection(canvas, keys), HuntSection(canvas, keys)
        self.worklist = WorklistSection(canvas, keys)
        self.pacs = PacsWindows(self, session)
        self.folds = {
            "calipers": Fold(self.calipers, self.calipers.title, self.lesions.selected),
            "truth": Fold(self.truth, self.truth.title, self.members),
        }
        self._pages = {
            "Read": _page(self.lesions, self.folds["calipers"]),
            "Report": _page(self.report),
            "Findings": _page(self.findings, None),
            "Masks": _page(self.mask_layers, self.members, self.folds["truth"], None),
            "Compare": _page(self.comparison),
            "Hunt": _page(self.hunt),
            "Worklist": _page(self.worklist),
        }
        self.tabs = QTabWidget()
        self.tabs.tabBar().setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for name, page in self._pages.items():
            self.tabs.addTab(page, name)
        controls = QWidget()
        controls.setFixedWidth(_WIDTH)
        # Unless a part wants the height, napari adds a stretch, which would take the views' room.
        controls.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Expanding)
        column = QVBoxLayout(controls)
        column.setContentsMargins(6, 0, 2, 0)
        column.setSpacing(3)
        above = self.toolbar, self.study, self.vote
        for part in (
            *above,
            self.tabs,
            self.messages,
            self.conclusion,
            FooterSection(canvas, keys),
        ):
            column.addWidget(part, int(part is self.tabs))
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(0)
        row.addWidget(self.views, 1)
        row.addWidget(controls)
        self.setAcceptDrops(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)

        self._layout: str | None = None
        self._sharing = QTimer(self, singleShot=True, interval=0)
        self._sharing.timeout.connect(self._share_width)
        canvas.main_window.installEventFilter(self)
        observe(self._follow_layout, session.view.restyled)
        observe(self._follow_theme, canvas.theme_changed)
        observe(self._offer_tabs, session.changed, session.hunt.changed, session.worklist.changed)
        observe(self._show_worklist, session.worklist.started)
        observe(self._show_hunt, session.hunt.listed)
        observe(self._ask_series, session.opening.series_needed)
        observe(self._ask_mask, session.opening.mask_read)
        observe(self._ask_labels, session.opening.labels_needed)
        observe(self._ask_voter, session.voters.name_needed)
        observe(self._ask_signature, session.signing.changed)
        self.tabs.currentChanged.connect(self._follow_tab)
        self.hunt.overlay.toggled.connect(self._follow_tab)
        self._follow_layout()
        self._follow_theme()
        self._follow_tab()
        keys.refresh()

    def show_tab(self, name: str) -> None:
        """Bring the tab with this title to the front, even if it has nothing to show."""
        self.tabs.setTabVisible(self.tabs.indexOf(self._pages[name]), True)
        self.tabs.setCurrentWidget(self._pages[name])

    def toggle_chrome(self) -> None:
        """Fold napari's own controls away, or bring them back."""
        self.canvas.chrome.fold(not self.canvas.chrome.folded)
        self._sharing.start()

    def show_keys(self) -> None:
        """Open the list of keys."""
        KeyList(self, self.keys).show()

    def ask_reader(self) -> None:
        """Ask who reads from now on."""
        ReaderDialog(self, self.session).open()

    def showEvent(self, event: QShowEvent) -> None:
        # Not earlier: on docking a widget, napari 0.9.0 forbids it to grow taller.
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self._sharing.start()

    def resizeEvent(self, event: QResizeEvent) -> None:
        for part in (*self.folds.values(), self.hunt):
            part.set_low(self.height() < _LOW)
        self._fit_vote()

    def _fit_vote(self) -> None:
        is_form = self.tabs.tabText(self.tabs.currentIndex()) in ("Report", "Findings")
        low = self.height() < _LOW
        self.vote.fit(low=low, brief=low and is_form)

    def eventFilter(self, window: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._sharing.start()
        return False

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        urls = [url for url in event.mimeData().urls() if url.isLocalFile()]
        self.session.opening.open_files([Path(url.toLocalFile()) for url in urls])
        event.acceptProposedAction()

    def _follow_layout(self) -> None:
        if self.session.view.layout != self._layout:
            self._layout = self.session.view.layout
            self.views.arrange()
            self._sharing.start()

    def _share_width(self) -> None:
        """Make the dock as wide as gives the side views their share."""
        dock = self.parentWidget()
        while dock is not None and not isinstance(dock, QDockWidget):
            dock = dock.parentWidget()
        if dock is None or dock.isFloating():
            return
        room = self.canvas.surface.width() + self.width() - _WIDTH
        wanted = _WIDTH + round(room * _SIDE_SHARES[self.session.view.layout])
        width = wanted + dock.width() - self.width()
        self.canvas.main_window.resizeDocks([dock], [width], Qt.Orientation.Horizontal)

    def _offer_tabs(self) -> None:
        """A tab is there when it has something to show, and stays while it is in front."""
        session, study = self.session, self.session.study
        has_truth = study is not None and study.truth is not None
        for name, wanted in {
            "Compare": session.comparison.available,
            "Hunt": has_truth or session.hunt.cohort is not None,
            "Worklist": bool(session.worklist.entries),
        }.items():
            index = self.tabs.indexOf(self._pages[name])
            if (shown := wanted or index == self.tabs.currentIndex()) != self.tabs.isTabVisible(
                index
            ):
                self.tabs.setTabVisible(index, shown)

    def _follow_tab(self) -> None:
        self._fit_vote()
        self._offer_tabs()
        self.conclusion.setVisible(
            self.tabs.tabText(self.tabs.currentIndex()) in ("Read", "Report", "Worklist")
        )
        hunting = self.tabs.currentWidget() is self._pages["Hunt"]
        self.session.view.set_errors_shown(hunting and self.hunt.overlay.isChecked())

    def _follow_theme(self) -> None:
        self.setStyleSheet(style_sheet(self.canvas.viewer.theme))
        for widget in self.findChildren(QToolButton):
            if name := widget.property("drawing"):
                set_icon(widget, name, self.canvas.viewer.theme)

    def _show_hunt(self) -> None:
        self.show_tab("Hunt")

    def _show_worklist(self) -> None:
        self.show_tab("Worklist")

    def _ask_series(self, question: SeriesQuestion) -> None:
        if self.isVisible():
            SeriesDialog(self, question, anonymous=self.session.anonymous).open()

    def _ask_mask(self, mask: MaskFile) -> None:
        if self.isVisible():
            MaskDialog(self, self.session, mask).open()

    def _ask_labels(self, question: LabelQuestion) -> None:
        if self.isVisible():
            LabelsDialog(self, question).open()

    def _ask_voter(self, path: Path) -> None:
        if self.isVisible():
            VoterDialog(self, self.session, lambda: path).open()

    def _ask_signature(self) -> None:
        if self.isVisible() and (request := self.session.signing.pending):
            SignatureDialog(self, self.session, request).open()


def _page(*sections: QWidget | None) -> QScrollArea:
    """The first section takes the spare height, unless None stands for empty space to take it."""
    content = QWidget()
    column = QVBoxLayout(content)
    column.setContentsMargins(0, 3, 2, 0)
    column.setSpacing(6)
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
