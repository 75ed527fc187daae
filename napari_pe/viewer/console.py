"""The session, for napari's console. This imports without napari, as all of `napari_pe` must."""

import sys

from napari_pe.base.errors import ActionError
from napari_pe.session.session import Session


def current_session() -> Session:
    """Return the session of the napari window in front, with its `study` and its `review`."""
    viewer = sys.modules["napari"].current_viewer() if "napari" in sys.modules else None
    if viewer is None:
        raise ActionError("No napari window is open.")
    from napari_pe.viewer.canvas.canvas import ViewerCanvas

    return ViewerCanvas.of(viewer).session
