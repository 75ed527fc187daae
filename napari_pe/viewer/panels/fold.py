"""A section that folds away under its heading, so that a tab fits a laptop's screen."""

from collections.abc import Callable

from qtpy.QtWidgets import QWidget

from napari_pe.viewer.panels.parts import Section, button


class Fold(Section):
    """It is open at first, unless the window is low. There, opening it hides `rival` for room.

    While `title` returns nothing, it takes no room at all.
    """

    def __init__(self, body: Section, title: Callable[[], str], rival: QWidget):
        super().__init__(body.canvas)
        self._body, self._title, self._rival = body, title, rival
        self._low, self._open = False, True
        self.heading = button("", "Show or fold this part", self._toggle)
        self.heading.setProperty("heading", True)
        self.column.addWidget(self.heading)
        self.column.addWidget(body)

    def set_low(self, low: bool) -> None:
        """Say whether the window is too low for both this and its rival."""
        if low != self._low:
            self._low, self._open = low, not low
            self.refresh()

    def refresh(self) -> None:
        title = self._title()
        self.heading.setText(f"{'▾' if self._open else '▸'} {title}")
        self.heading.setVisible(bool(title))
        self._body.setVisible(shown := self._open and bool(title))
        self._rival.setVisible(not (shown and self._low))

    def _toggle(self) -> None:
        self._open = not self._open
        self.refresh()
