"""Another reader's read beside the reader's own."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QComboBox
from superqt.utils import signals_blocked

from napari_pe.review.comparison import Disagreement
from napari_pe.review.lesions import Candidate
from napari_pe.viewer import colours
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Section, say, swatch, text
from napari_pe.viewer.panels.rows import Column, RowTable


def _said(answer: str, lesion: Candidate | None) -> str:
    return f"#{lesion.number} {answer}" if lesion else answer


def _volume(row: Disagreement) -> float | None:
    return row.lesion.volume_mm3 / 1000 if row.lesion else None


_COLUMNS = (
    Column("About", 76, "What the two reads differ in", lambda row: row.topic),
    Column(
        "You", 0, "Your answer, after your lesion's number", lambda r: _said(r.mine, r.my_lesion)
    ),
    Column("They", 0, "Theirs, after their own number", lambda r: _said(r.theirs, r.their_lesion)),
    Column("mL", 48, "Volume", _volume, "{:.2f}"),
)


class ComparisonSection(Section):
    """The choice of another reader, and the list of disagreements with them."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self._comparison = self.session.comparison
        self.heading, self.details = text(bold=True), text(tone="faint")
        self.readers = QComboBox()
        self.readers.setToolTip("Whose signed read to lay beside yours")
        self.readers.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        images = Column("Im", 36, "The image of its largest section", self._image, "{}")
        self.table = RowTable((*_COLUMNS, images), "Select a lesion to centre every view on it")
        self._next = keys.button("review.compare")
        for widget in (self.heading, self.readers, self.details):
            self.column.addWidget(widget)
        self.column.addWidget(self.table, 1)
        self.column.addWidget(self._next)
        self.readers.activated.connect(self._choose)
        self.table.picked.connect(self._go_to)

    def refresh(self) -> None:
        comparison, other = self._comparison, self._comparison.other
        with signals_blocked(self.readers):
            if [self.readers.itemData(i) for i in range(self.readers.count())][
                1:
            ] != comparison.readers:
                self.readers.clear()
                self.readers.addItem("Compare with…")
                for name in comparison.readers:
                    self.readers.addItem(swatch(colours.OTHER_READ), name, name)
            self.readers.setCurrentIndex(max(0, self.readers.findData(comparison.reader)))
        self.readers.setVisible(bool(comparison.readers))
        self.heading.setText(self._headline())
        self.table.show_rows(other.disagreements if other else [], comparison.chosen)
        self._next.setEnabled(bool(comparison.readers))
        details = ""
        if other and (signed := (record := other.review.record).signed):
            details = (
                f"Signed {record.conclusion}, {signed.when}: "
                f"{other.review.lesions.summary() or 'no lesions'}. "
                "What they accepted or were unsure of is outlined in green."
            )
        say(self.details, details)

    def showEvent(self, event: QShowEvent) -> None:
        self._comparison.list_readers()
        super().showEvent(event)

    def step(self) -> None:
        """Go to the next disagreement. With no reader chosen yet, choose the first."""
        if self._comparison.reader is None and self._comparison.readers:
            self._comparison.compare_with(self._comparison.readers[0])
        else:
            self.table.step(1)

    def _headline(self) -> str:
        comparison = self._comparison
        if not comparison.available:
            return "Once you have signed a study, you can compare other readers' reads of it here."
        if comparison.other:
            count = len(comparison.other.disagreements)
            return f"{count or 'No'} disagreement{'s' * (count != 1)} with {comparison.reader}"
        if comparison.task.busy:
            return "Comparing…"
        return "Choose a reader." if comparison.readers else "Nobody else has signed this study."

    def _image(self, row: Disagreement) -> int | None:
        study = self.session.study
        return study.scan.image_number(row.lesion.centre[0]) if study and row.lesion else None

    def _choose(self, index: int) -> None:
        self._comparison.compare_with(self.readers.itemData(index))

    def _go_to(self, row: Disagreement) -> None:
        self._comparison.go_to(row)
