"""Telling the session when a new study has reached the screen."""

import gc
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, QTimer

from napari_pe.review.review import Review

if TYPE_CHECKING:
    from napari_pe.viewer.canvas.canvas import ViewerCanvas

_SETTLE_MS = 100


class FirstFrame(QObject):
    """Waits for the study's first frame, and then for the input that queued up before it.

    On a busy machine, keys that were pressed while the last patient was on the screen arrive after
    that frame. So the study counts as drawn only once the event loop has gone round again.
    """

    def __init__(self, canvas: "ViewerCanvas"):
        super().__init__(canvas)
        self._canvas = canvas
        self._awaited: Review | None = None
        self._painted: Review | None = None
        self._stale = False
        self._settling = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._last_round = QTimer(self, singleShot=True, interval=0)
        self._settling.timeout.connect(self._last_round.start)
        self._last_round.timeout.connect(self._report)
        self._surface = canvas.surface
        self._surface.frameSwapped.connect(self._on_frame)

    def watch(self, *, replaced: bool) -> None:
        """Wait for the study that the session has now. `replaced` says that one has just closed."""
        self.forget()
        self._stale |= replaced
        self._awaited = self._canvas.session.review
        self._surface.update()

    def forget(self) -> None:
        """Stop waiting."""
        self._awaited = self._painted = None
        self._settling.stop()
        self._last_round.stop()

    def _on_frame(self) -> None:
        layers = self._canvas.layers
        if self._awaited and layers and layers.ready:
            self._awaited, self._painted = None, self._awaited
            self._settling.start()
            if self._stale:  # Reference cycles hold the last scan, which may be gigabytes.
                self._stale = False
                QTimer.singleShot(0, gc.collect)

    def _report(self) -> None:
        review, self._painted = self._painted, None
        if review:
            self._canvas.session.mark_drawn(review)
