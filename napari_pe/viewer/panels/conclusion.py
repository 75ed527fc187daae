"""The reader's conclusion, the next step of the read, and the signature."""

from collections.abc import Callable
from typing import get_args

from napari_pe.consensus.probabilities import moved_threshold
from napari_pe.pipeline.sending import left_on_servers
from napari_pe.review.record import Conclusion
from napari_pe.review.review import Review
from napari_pe.session.next_step import next_step
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Section, button, say, set_tone, text
from napari_pe.viewer.signals import observe


class ConclusionSection(Section):
    """Under the Read and Report tabs. The one coloured button is always the next step."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys, ask_for_scan: Callable[[], None]):
        super().__init__(canvas)
        self._keys, self._ask_for_scan = keys, ask_for_scan
        self.state = text(tone="faint")
        self._conclusions = [keys.button(f"conclude.{said}") for said in get_args(Conclusion)]
        self.next_button = button("", "The next step of the read", self._take_step)
        self.sign, self._withdraw = keys.button("review.sign"), keys.button("review.withdraw")
        self.sign.setStyleSheet("min-width: 70px;")
        for widget in (self.next_button, self.sign, self._withdraw):
            widget.setFixedHeight(28)
        self.add_row(*self._conclusions)
        self.add_row(self.next_button, self.sign, self._withdraw, stretch=0)
        self.send = keys.button("review.send")
        self.add_row(self.state, self.send, stretch=0)
        self.withdrawn = text(tone="caution")
        self.column.addWidget(self.withdrawn)
        observe(self.update_if_shown, self.session.k_changed, self.session.worklist.changed)

    def refresh(self) -> None:
        review, step = self.session.review, next_step(self.session)
        signed = bool(review and review.record.signed)
        label, action = self._next()
        self.next_button.setText(label + f" ({self._keys.spelt(action)})" if action else label)
        self.next_button.setEnabled(bool(action) or step == "open")
        set_tone(
            self.next_button, "next" if self.next_button.isEnabled() and step != "wait" else ""
        )
        set_tone(self.sign, "next" * (step == "sign"))
        for widget in (*self._conclusions, self.sign):
            widget.setEnabled(self.editable)
        self.sign.setVisible(not signed)
        self._withdraw.setVisible(signed)
        self.send.setVisible(signed)
        self.send.setText("Sending…" if self.session.sending.task.busy else "Send…")
        say(self.state, _state(review) if review else "")
        say(self.withdrawn, left_on_servers(review.record, self.session.store) if review else "")

    def _next(self) -> tuple[str, str]:
        """Return the next step's words, and the action that takes it if one does."""
        session, review = self.session, self.session.review
        progress, waiting = session.inference.progress, 0
        if (step := next_step(session)) == "judge" and review:
            waiting = len(review.lesions.having("unreviewed"))
        searching = f"Searching, {int(100 * progress.share) if progress else 0}%. Cancel"
        return {
            "open": ("Open a scan…", ""),
            "wait": ("Opening…", "") if session.opening.task.busy else (searching, "members.run"),
            "run": (
                "Run anyway" if session.inference.refused else "Run the members",
                "members.run",
            ),
            "first impression": ("Give your first impression above", ""),
            "judge": (f"{waiting} to judge: go to the next", "lesion.next-unreviewed"),
            "conclude": ("Choose your conclusion above", ""),
            "resolve": ("Not ready: press Sign to see why", ""),
            "sign": ("Ready to sign", ""),
            "next study": ("Next study", "worklist.next"),
            "leave copy": ("A synthetic copy takes no review", ""),
            "export": ("Export…", "review.export"),
        }[step]

    def _take_step(self) -> None:
        if action := self._next()[1]:
            self._keys.run(action)
        elif self.session.review is None:
            self._ask_for_scan()


def _state(review: Review) -> str:
    record, impression = review.record, review.record.first_impression
    first = f"First impression: {impression.conclusion}. " if impression else ""
    if (signed := record.signed) is None:
        return first
    state = f"{first}Signed by {signed.reader}, {signed.when}."
    if not review.shows_signed_vote and review.study.voters:
        vote = f"K = {signed.k} of {signed.voters}" if signed.members else "no vote"
        vote += moved_threshold(signed.threshold_step)
        state += f"\nYou are looking at another vote. Exports keep the signed one: {vote}."
    return state
