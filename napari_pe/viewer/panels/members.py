"""The model, its members, and running them."""

import math

from qtpy.QtWidgets import QCheckBox, QProgressBar

from napari_pe.segmentation.card_text import card_text
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.member_table import MemberTable, listed
from napari_pe.viewer.panels.model_menu import model_menu
from napari_pe.viewer.panels.parts import Section, say, text
from napari_pe.viewer.panels.voters import VotersButton
from napari_pe.viewer.signals import observe


class MembersSection(Section):
    """The top of the Masks tab."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self._inference = inference = self.session.inference
        self.model = text()
        self.device = text(tone="faint")
        self.everywhere = QCheckBox("Everywhere")
        self.everywhere.clicked.connect(inference.search_everywhere)
        self.table = MemberTable(canvas)
        self.outside, self.voters_button = text(tone="caution"), VotersButton(canvas)
        self.run_button = keys.button("members.run")
        self.run_button.setMinimumWidth(90)
        self.progress = QProgressBar()
        self.progress.setRange(0, 100)
        self.progress.setTextVisible(False)
        self.progress.setFixedHeight(10)
        self.status = text()
        self.status.setFixedWidth(120)

        chooser = model_menu(self, lambda: card_text(inference.model.card), inference.load_model)
        self.add_row(self.model, chooser, stretch=0)
        self.add_row(self.device, self.everywhere, stretch=0)
        self.add_row(self.run_button, self.progress, self.status, self.voters_button, stretch=1)
        self.column.addWidget(self.outside)
        self.column.addWidget(self.table)
        observe(self._show_figures, self.session.k_changed)
        observe(self.update_if_shown, canvas.layers_changed, self.session.view.restyled)

    def refresh(self) -> None:
        session, inference = self.session, self._inference
        card = inference.model.card
        shown = session.study.model_info if session.study else card
        own = (
            f". Run replaces its votes with those of {card.name}."
            if inference.shows_other_model
            else ""
        )
        self.model.setText(f"{shown.name}: trained on {shown.trained_on}{own}")
        say(self.device, f"Device: {inference.device.label if inference.device else 'starting…'}")
        self._show_everywhere()
        if tuple(self.table.rows) != listed(session):
            self.table = self.replace(self.table, MemberTable(self.canvas))
        self.table.refresh()
        lines = [f"Waiting for the vote of {name}…" for name in session.voters.at_work]
        refusals = map(session.explain, session.voters.refused.values())
        lines += [line for line in refusals if line != session.error]  # That one shows below.
        say(self.outside, "\n".join(lines))
        self._show_run()

    def _show_everywhere(self) -> None:
        study, inference = self.session.study, self._inference
        screens = inference.model.card.screening is not None and not inference.shows_other_model
        self.everywhere.setVisible(screens)
        self.everywhere.setEnabled(study is not None)
        self.everywhere.setChecked(bool(study and study.model_info.unscreened))
        tip = (
            "Run the members on all of this scan, and not only on what the screen flags. It is slow"
        )
        if study and study.screened:
            tip += f". The screen flagged {study.screened.share:.1%}"
        self.everywhere.setToolTip(tip)

    def _show_figures(self) -> None:
        if self.isVisible():
            self.table.show_figures()

    def _show_run(self) -> None:
        study, inference = self.session.study, self._inference
        progress, busy = inference.progress, inference.task.busy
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
        self.run_button.setText("Cancel" if busy else "Run anyway" if inference.refused else "Run")
        self.run_button.setEnabled(
            busy or self._inference.shows_other_model or bool(study and study.waiting)
        )


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 90 else f"{round(seconds / 60)} min"
