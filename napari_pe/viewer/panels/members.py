"""The model, its members, and running them."""

import math

from qtpy.QtWidgets import QProgressBar

from napari_pe.imaging.suitability import why_unsuitable
from napari_pe.segmentation.card_text import card_text
from napari_pe.viewer.desk import Desk
from napari_pe.viewer.panels.member_table import MemberTable
from napari_pe.viewer.panels.model_menu import model_menu
from napari_pe.viewer.panels.parts import Section, button, say, text


class MembersSection(Section):
    def __init__(self, desk: Desk):
        super().__init__(desk)
        session = desk.session
        self.model = text()
        self.device = text(tone="faint")
        self.table = MemberTable(session)
        self.run_button = button(
            "Run", "Run the ticked members, or cancel (F5)", self.run_or_cancel
        )
        self.run_button.setMinimumWidth(90)
        self.progress = QProgressBar()
        self.progress.setRange(0, 100)
        self.progress.setTextVisible(False)
        self.progress.setFixedHeight(10)
        self.status = text()
        self.status.setFixedWidth(150)

        chooser = model_menu(self, lambda: card_text(session.model.card), session.load_model)
        self.add_row(self.model, chooser, stretch=0)
        self.column.addWidget(self.device)
        self.column.addWidget(self.table)
        self.add_row(self.run_button, self.progress, self.status, stretch=1)
        session.k_changed.connect(self._show_figures)

    def refresh(self) -> None:
        session, card = self.session, self.session.model.card
        shown = session.study.model_info if session.study else card
        own = (
            f". Run replaces its votes with those of {card.name}." if session.foreign_votes else ""
        )
        self.model.setText(f"{shown.name}: trained on {shown.trained_on}{own}")
        say(self.device, f"Device: {session.device.label if session.device else 'starting…'}")
        if tuple(self.table.rows) != shown.selectable:
            self.table = self.replace(self.table, MemberTable(session))
        self.table.refresh()
        self._show_run()

    def _show_figures(self) -> None:
        if self.isVisible():
            self.table.show_figures()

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
        self.run_button.setText("Cancel" if busy else "Run anyway" if self._overriding else "Run")
        self.run_button.setEnabled(
            busy or self.session.foreign_votes or bool(study and study.waiting)
        )

    @property
    def _overriding(self) -> bool:
        """Whether the reader has been told why the scan is unsuitable."""
        study = self.session.study
        return bool(
            study and (reason := why_unsuitable(study.scan)) and reason in self.session.error
        )

    def run_or_cancel(self) -> None:
        if self.session.running.busy:
            self.session.running.cancel()
        else:
            self.session.run(anyway=self._overriding)


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 90 else f"{round(seconds / 60)} min"
