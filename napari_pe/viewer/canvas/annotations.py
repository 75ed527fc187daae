"""What is drawn over every view: outlines, the crosshair, calipers, and the corners' words."""

from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen

from napari_pe.review.pictures import edge_letters
from napari_pe.review.record import Caliper
from napari_pe.session.planes import Plane
from napari_pe.viewer import colours

if TYPE_CHECKING:
    from napari_pe.viewer.canvas.image_view import ImageView

_GAP_MM, _CLEARANCE_MM = 10.0, 5.0
"""The crosshair stops this far from its centre, and this far from the selected lesion."""
_SCALES_MM = (1, 2, 5, 10, 20, 50, 100, 200)
_NARROW_PIXELS = 230
_AT = Qt.AlignmentFlag
_EDGES = (
    _AT.AlignTop | _AT.AlignHCenter,
    _AT.AlignBottom | _AT.AlignHCenter,
    _AT.AlignLeft | _AT.AlignVCenter,
    _AT.AlignRight | _AT.AlignVCenter,
)
_TOP_LEFT, _BOTTOM_LEFT = _AT.AlignTop | _AT.AlignLeft, _AT.AlignBottom | _AT.AlignLeft


def paint_annotations(painter: QPainter, view: "ImageView", plane: Plane) -> None:
    """Draw everything that lies over a view's picture."""
    font = view.font()
    font.setPixelSize(13 if view.width() > 2.5 * _NARROW_PIXELS else 11)
    painter.setFont(font)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    if not view.session.view.overlays_hidden:
        _paint_outlines(painter, view, plane)
        painter.setPen(QPen(QColor(colours.CROSSHAIR), 1))
        painter.setOpacity(0.55)
        for arm in crosshair(view, plane):
            painter.drawLine(arm)
        painter.setOpacity(1)
        _paint_calipers(painter, view, plane)
    words = corner_words(view, plane)
    if view.draws_letters:
        words |= dict(zip(_EDGES, letters(plane), strict=False))
    for where, text in words.items():
        _write(painter, QRectF(view.rect().adjusted(5, 3, -5, -3)), where, text, colours.WORDS)
    _paint_scale(painter, view)


def letters(plane: Plane) -> list[str]:
    """Return the letters at the top, bottom, left and right. An oblique view has only two."""
    down, right = int(abs(plane.down).argmax()), int(abs(plane.right).argmax())
    found = edge_letters(down, right, (plane.down[down] < 0, plane.right[right] < 0))
    return found if plane.axis is not None else ["", "", *found[2:]]


def corner_words(view: "ImageView", plane: Plane) -> dict[Qt.AlignmentFlag, str]:
    """Return what the corners say: the plane and its image, the slab, the window and the HU."""
    study, state = view.session.study, view.session.view
    assert study is not None
    above, (black, white) = [view.title], state.window
    if (axis := plane.axis) is not None:
        index, count = state.cursor[axis], study.scan.hu.shape[axis]
        above.append(f"{index + 1} of {count}" if axis else f"Im {study.scan.image_number(index)}")
        above.append(f"MIP {state.mip_mm} mm" if state.mip else f"{round(plane.thickness, 2):g} mm")
    below = [f"W {white - black:.0f}  L {(white + black) / 2:.0f}"] * (axis is not None)
    if view.hovered and state.pointer:
        below.insert(0, f"{study.scan.hu[state.pointer]} HU")
    return {_TOP_LEFT: "\n".join(above), _BOTTOM_LEFT: "\n".join(below)}


def crosshair(view: "ImageView", plane: Plane) -> list[QLineF]:
    """Return its four arms, which start beyond whatever the view shows of the selected lesion."""
    session = view.session
    if not session.view.aimed or session.study is None:
        return []
    ways, lesion = (plane.right, -plane.right, plane.down, -plane.down), session.selection.lesion
    offsets = np.zeros((0, 3))
    if lesion:
        points = lesion.points
        if plane.axis is not None:
            points = points[abs(points[:, plane.axis] - session.view.cursor[plane.axis]) <= 1]
        offsets = session.study.scan.geometry.to_patient(points) - plane.origin
        offsets = offsets[abs(offsets @ plane.normal) <= plane.thickness]
    arms, far = [], 4 * max(view.width(), view.height()) / view.scale + 1000
    for way in ways:
        in_line = abs(offsets @ np.cross(way, plane.normal)) <= _CLEARANCE_MM
        gap = max(_GAP_MM, (offsets[in_line] @ way).max(initial=0) + _CLEARANCE_MM)
        arms.append(QLineF(*(view.to_point(plane.origin + way * mm) for mm in (gap, far))))
    return arms


def calipers_on(view: "ImageView", plane: Plane) -> list[Caliper]:
    """Return the calipers that lie on a view's plane, with the line that is being dragged."""
    tools = view.session.tools
    shown = [caliper for caliper in view.session.calipers.listed if caliper != tools.held]
    return [c for c in filter(None, (*shown, tools.line)) if plane.holds(c.start, c.end)]


def place_labels(lines: list[QLineF], sizes: list[QRectF], bounds: QRectF) -> list[QRectF]:
    """Give each line's label a box within `bounds`, near an end and clear of the others."""
    placed: list[QRectF] = []
    along = [line.pointAt(share) for line in lines for share in np.linspace(0, 1, 12).tolist()]
    for line, size in zip(lines, sizes, strict=True):
        left, right = sorted((line.p1(), line.p2()), key=QPointF.x)
        starts = right + QPointF(8, 0), left - QPointF(8 + size.width(), 0)
        boxes = []
        for rows in sorted(range(-2 * len(lines) - 1, 2 * len(lines) + 2), key=abs):
            for start in starts:
                top = start.y() + (rows - 0.5) * (size.height() + 1)
                x = max(bounds.left(), min(start.x(), bounds.right() - size.width()))
                y = max(bounds.top(), min(top, bounds.bottom() - size.height()))
                boxes.append(QRectF(x, y, size.width(), size.height()))
        placed.append(
            min(boxes, key=lambda b: (sum(map(b.intersects, placed)), any(map(b.contains, along))))
        )
    return placed


def scale_mm(view: "ImageView") -> int:
    """Return the length of a view's scale bar."""
    return max((mm for mm in _SCALES_MM if mm * view.scale <= view.width() / 5), default=1)


def _paint_outlines(painter: QPainter, view: "ImageView", plane: Plane) -> None:
    raster = view.raster(plane)
    transform, outlines = view.transform(raster), view.outlines(raster)
    lines = [transform.map(outline.line) for outline in outlines]
    painter.setPen(QPen(QColor(0, 0, 0, 90), 2.8))  # Pale colours would be lost on white contrast.
    for line in lines:
        painter.drawPolyline(line)
    for outline, line in zip(outlines, lines, strict=True):
        style = Qt.PenStyle.DashLine if outline.dashed else Qt.PenStyle.SolidLine
        painter.setPen(QPen(QColor(outline.colour), 1.4, style))
        painter.drawPolyline(line)


def _paint_calipers(painter: QPainter, view: "ImageView", plane: Plane) -> None:
    session, calipers = view.session, calipers_on(view, plane)
    lines = [QLineF(view.to_point(c.start), view.to_point(c.end)) for c in calipers]
    labelled, bounds = [], QRectF(view.rect())
    for caliper, line in zip(calipers, lines, strict=True):
        proposed = caliper is session.calipers.proposed
        cutting = caliper is session.tools.line and session.tools.tool == "split"
        style = Qt.PenStyle.DashLine if proposed or cutting else Qt.PenStyle.SolidLine
        for pen in (QPen(QColor(0, 0, 0, 170), 3.5), QPen(QColor(colours.CALIPER), 1.5, style)):
            painter.setPen(pen)
            painter.drawLine(line)
            pen.setStyle(Qt.PenStyle.SolidLine)
            painter.setPen(pen)
            for end in (line.p1(), line.p2()):
                painter.drawEllipse(end, 3, 3)
        if not cutting and any(map(bounds.contains, (line.p1(), line.p2(), line.center()))):
            labelled.append((line, caliper.label + " (proposed)" * proposed))
    sizes = [painter.boundingRect(bounds, _TOP_LEFT, f" {label} ") for _, label in labelled]
    boxes = place_labels([line for line, _ in labelled], sizes, bounds)
    for box, (_, label) in zip(boxes, labelled, strict=True):
        painter.fillRect(box, QColor(0, 0, 0, 170))
        painter.setPen(QColor(colours.CALIPER))
        painter.drawText(box, _AT.AlignCenter, label)


def _paint_scale(painter: QPainter, view: "ImageView") -> None:
    mm, right, y = scale_mm(view), view.width() - 7, view.height() - 6
    left = right - mm * view.scale
    for pen in (QPen(QColor("black"), 3), QPen(QColor(colours.WORDS), 1)):
        painter.setPen(pen)
        painter.drawLine(QLineF(left, y, right, y))
        for x in (left, right):
            painter.drawLine(QLineF(x, y, x, y - 4))
    corner = _AT.AlignBottom | _AT.AlignRight
    _write(painter, QRectF(0, 0, right, y - 5), corner, f"{mm} mm", colours.WORDS)


def _write(painter: QPainter, box: QRectF, where: Qt.AlignmentFlag, text: str, colour: str) -> None:
    """Write with a dark rim, so that it can be read over lung and over contrast."""
    painter.setPen(QColor("black"))
    for x, y in ((-1, 0), (1, 0), (0, -1), (0, 1), (1, 1)):
        painter.drawText(box.translated(x, y), where, text)
    painter.setPen(QColor(colour))
    painter.drawText(box, where, text)
