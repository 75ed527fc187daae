"""The toolbar's icons: lines on a grid of 20 x 20, drawn in the theme's colour."""

import itertools
from functools import cache

from qtpy.QtCore import QByteArray, Qt
from qtpy.QtGui import QIcon, QPainter, QPixmap
from qtpy.QtSvg import QSvgRenderer

_EYE = "M2 10Q10 1 18 10Q10 19 2 10Z M8 10a2 2 0 1 0 4 0a2 2 0 1 0-4 0"
_FRAME = "M2.5 3.5h15v13h-15z"
_RING = "M2.5 10a7.5 7.5 0 1 0 15 0a7.5 7.5 0 1 0-15 0"
PATHS = {
    "open": "M2.5 4.5h5l2 2h8v9.5h-15z",
    "tool.brush": "M17 3l-8 8l1.5 1.5z M8.5 11.5q-3.5 0-3.5 3q0 1.5-2 2.5q7 1 7-4",
    "tool.eraser": "M3 12l8-8l6 6l-6.5 6.5h-3z M7 8l6 6 M10 16.5h7",
    "tool.grow": "M10 2.5q5 0 6.5 4t-1 8t-7 2.5t-5.5-6t7-8.5z M10 7v6 M7 10h6",
    "tool.split": "M6 3l7 10 M14 3l-7 10 M3 15a2.2 2.2 0 1 0 4.4 0a2.2 2.2 0 1 0-4.4 0 "
    "M12.6 15a2.2 2.2 0 1 0 4.4 0a2.2 2.2 0 1 0-4.4 0",
    "tool.caliper": "M2 14l12-12l4 4l-12 12z M5.5 10.5l2 2 M8 8l1.3 1.3 M10.5 5.5l2 2",
    "named": "M10 17l-6-6.5q-3-4.5 1-6.5q3-1 5 2q2-3 5-2q4 2 1 6.5z M6 9h8",
    "report.key-image": "M2.5 6h3.5l1.5-2h5l1.5 2h3.5v10h-15z M7 11a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "edit.undo": "M7 4l-4 4l4 4 M3 8h9a4 4 0 0 1 0 8h-4",
    "edit.redo": "M13 4l4 4l-4 4 M17 8h-9a4 4 0 0 0 0 8h4",
    "large": f"{_FRAME} M12 3.5v13 M12 10h5.5",
    "equal": f"{_FRAME} M7.5 3.5v13 M12.5 3.5v13",
    "single": _FRAME,
    "artery": f"{_FRAME} M10 3.5v13 M12 10a1.8 1.8 0 1 0 3.6 0a1.8 1.8 0 1 0-3.6 0",
    "threshold": "M2.5 6h8 M15 6h2.5 M10.5 6a2.2 2.2 0 1 0 4.4 0a2.2 2.2 0 1 0-4.4 0 "
    "M2.5 14h2.5 M9.5 14h8 M5 14a2.2 2.2 0 1 0 4.4 0a2.2 2.2 0 1 0-4.4 0",
    "view.fit": "M3 7v-4h4 M13 3h4v4 M17 13v4h-4 M7 17h-4v-4 M7.5 7.5h5v5h-5z",
    "view.3d": "M10 2l7 4v8l-7 4l-7-4v-8z M3 6l7 4l7-4 M10 10v8",
    "view.overlays": f"{_EYE} M4 17l12-14",
    "view.napari": "M10 3l8 4l-8 4l-8-4z M2 10.5l8 4l8-4 M2 14l8 4l8-4",
    "reader.blind": "M2 8q8 8 16 0 M5 10.5l-2 3 M8.3 12l-0.8 3.5 M11.7 12l0.8 3.5 M15 10.5l2 3",
    "patient.hide": "M7 6a3 3 0 1 0 6 0a3 3 0 1 0-6 0 M4 17q0-6 6-6t6 6 M2.5 14l15-8",
    "keys.show": f"{_RING} M7.7 8q0-2.3 2.3-2.3t2.3 2q0 1.3-2.3 2.5v1.3 M10 14v0.2",
}
_OPACITIES = {QIcon.Mode.Normal: 1.0, QIcon.Mode.Disabled: 0.3}


@cache
def icon(name: str, colour: str) -> QIcon:
    """Return one of PATHS as an icon that stays sharp on any screen."""
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 20 20"><path d="{PATHS[name]}" '
        f'fill="none" stroke="{colour}" stroke-width="1.4" stroke-linecap="round" '
        'stroke-linejoin="round"/></svg>'
    )
    made = QIcon()
    for side, (mode, opacity) in itertools.product((20, 40, 60), _OPACITIES.items()):
        pixels = QPixmap(side, side)
        pixels.fill(Qt.GlobalColor.transparent)
        painter = QPainter(pixels)
        painter.setOpacity(opacity)
        QSvgRenderer(QByteArray(svg.encode())).render(painter)
        painter.end()
        made.addPixmap(pixels, mode)
    return made
