"""The model, its members, and running them."""

import math
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QFontDatabase
from qtpy.QtWidgets import (
    QDialog,
    QFileDialog,
    QHeaderView,
    QMenu,
    QPlainTextEdit,
    QProgressBar,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
)

from napari_pe.segmentation.card_text import card_text, figure
from napari_pe.viewer import colours
from napari_pe.viewer.panel.parts import Section, button, say, swatch, text
from napari_pe.viewer.session import Session

VOTE, SHOW, VOLUME, AGREEMENT = range(4)
_COLUMNS = {
    "Member": "A ticked member runs and votes. Unticking one needs no new run.",
    "Show": "Show this member's own mask",
    "mL": "The volume of this member's own mask",
    "Agreement": "This member's Dice with the fused mask at the current K",
}
_ROW_HEIGHT = 21


class MembersSection(Section):
    def __init__(self, session: Session):
        super().__init__(session)
        self.model = text()
        self.device = text(faint=True)
        self.table = _table()
        self.run_button = button("Run", "Run the ticked members, or cancel", self._run_or_cancel)
        self.run_button.setMinimumWidth(90)
        self.progress = QProgressBar()
        self.progress.setRange(0, 100)
        self.progress.setTextVisible(False)
        self.progress.setFixedHeight(10)
        self.status = text()
        self.status.setFixedWidth(150)
        self._members: tuple[str, ...] = ()

        chooser = QPushButton("Model")
        chooser.setToolTip("Read this model's card, or use another model")
        menu = QMenu(chooser)
        menu.addAction("About this model", self.show_card)
        menu.addAction("Open a model folder…", self._ask_model)
        menu.addAction("Use the starter", lambda: session.load_model(None))
        chooser.setMenu(menu)
        self.add_row(self.model, chooser, stretch=0)
        self.column.addWidget(self.device)
        self.column.addWidget(self.table)
        self.add_row(self.run_button, self.progress, self.status, stretch=1)
        self.table.itemChanged.connect(self._on_edit)
        session.k_changed.connect(self._show_figures)

    def refresh(self) -> None:
        session, study, card = self.session, self.session.study, self.session.model.card
        self.model.setText(f"{card.name}: trained on {card.trained_on}")
        say(self.device, f"Device: {session.device.label if session.device else 'starting…'}")
        self.table.blockSignals(True)
        if self._members != card.member_names:
            self._fill(card.member_names)
        for row, member in enumerate(self._members):
            layers = session.layers
            self._check(row, VOTE, not study or member in study.ticked, enabled=bool(study))
            shown = bool(layers and layers.shown(member))
            self._check(row, SHOW, shown, enabled=bool(layers and layers.available(member)))
        self.table.blockSignals(False)
        self._show_figures()
        self._show_run()

    def show_card(self) -> QDialog:
        dialog = QDialog(self)
        dialog.setWindowTitle("Model card")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        page = QPlainTextEdit(card_text(self.session.model.card))
        page.setReadOnly(True)
        page.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        QVBoxLayout(dialog).addWidget(page)
        dialog.resize(760, 640)
        dialog.show()
        return dialog

    def _fill(self, members: tuple[str, ...]) -> None:
        self._members = members
        self.table.setRowCount(len(members))
        for row, member in enumerate(members):
            self.table.setItem(row, VOTE, QTableWidgetItem(member))
            colour = swatch(colours.member_colour(row, len(members)))
            self.table.setItem(row, SHOW, QTableWidgetItem(colour, ""))
            for column in (VOLUME, AGREEMENT):
                item = QTableWidgetItem()
                item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
                self.table.setItem(row, column, item)
        self.table.setFixedHeight(_ROW_HEIGHT * (len(members) + 1) + 6)

    def _check(self, row: int, column: int, checked: bool, *, enabled: bool) -> None:
        item = self.table.item(row, column)
        usable = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsUserCheckable
        item.setFlags(usable if enabled else Qt.ItemFlag.NoItemFlags)
        item.setCheckState(Qt.CheckState.Checked if checked else Qt.CheckState.Unchecked)

    def _show_figures(self) -> None:
        study = self.session.study
        for row, member in enumerate(self._members):
            volume = agreement = ""
            if study and study.searched.get(member):
                volume = figure(study.fusion.member_ml(member))
                agreement = figure(study.fusion.agreement(member, study.k))
            self.table.item(row, VOLUME).setText(volume)
            self.table.item(row, AGREEMENT).setText(agreement)

    def _show_run(self) -> None:
        study, progress, busy = self.session.study, self.session.progress, self.session.running.busy
        share = progress.share if busy and progress else study.share_searched if study else 0
        if busy and progress and progress.seconds_left is not None:
            status = f"{int(100 * share)}%, {_duration(progress.seconds_left)} left"
        elif busy:
            status, share = "Starting…", 0
        elif not study:
            status = ""
        elif not study.ticked:
            status = "Tick a member"
        elif not study.waiting:
            status = "Done"
        else:
            status = (
                f"Stopped at {int(100 * share)}%"
                if 0 < share < 1
                else f"{len(study.waiting)} to run"
            )
        self.status.setText(status)
        self.progress.setValue(round(100 * share))
        self.run_button.setText("Cancel" if busy else "Run")
        self.run_button.setEnabled(busy or bool(study and study.waiting))

    def _on_edit(self, item: QTableWidgetItem) -> None:
        def checked(cell: QTableWidgetItem) -> bool:
            return bool(cell.checkState() == Qt.CheckState.Checked)

        if item.column() == VOTE:
            rows = enumerate(self._members)
            self.session.tick(
                [member for row, member in rows if checked(self.table.item(row, VOTE))]
            )
        elif item.column() == SHOW and self.session.layers:
            self.session.layers.show(self._members[item.row()], checked(item))

    def _run_or_cancel(self) -> None:
        if self.session.running.busy:
            self.session.running.cancel()
        else:
            self.session.run()

    def _ask_model(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a model folder"):
            self.session.load_model(Path(folder))


def _table() -> QTableWidget:
    table = QTableWidget(0, len(_COLUMNS))
    table.setHorizontalHeaderLabels(list(_COLUMNS))
    for column, tip in enumerate(_COLUMNS.values()):
        table.horizontalHeaderItem(column).setToolTip(tip)
    header, rows = table.horizontalHeader(), table.verticalHeader()
    header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
    header.setSectionResizeMode(VOTE, QHeaderView.ResizeMode.Stretch)
    header.setFixedHeight(_ROW_HEIGHT + 2)
    for column, width in ((SHOW, 48), (VOLUME, 48), (AGREEMENT, 80)):
        header.resizeSection(column, width)
    rows.setMinimumSectionSize(_ROW_HEIGHT)
    rows.setDefaultSectionSize(_ROW_HEIGHT)
    rows.hide()
    table.setStyleSheet(f"QTableView::indicator {{ border: 1px solid {colours.FAINT}; }}")
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
    table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    table.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return table


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 90 else f"{round(seconds / 60)} min"
