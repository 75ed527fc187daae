"""A sortable table of objects. Only the rows in view are worked out, so thousands cost little."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import (
    QAbstractTableModel,
    QItemSelectionModel,
    QModelIndex,
    QSize,
    QSortFilterProxyModel,
    Qt,
    Signal,
)
from qtpy.QtGui import QColor, QMouseEvent, QResizeEvent
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from napari_pe.viewer import colours
from napari_pe.viewer.panels.parts import plain_tip, swatch

_ROLE, _ROW_HEIGHT = Qt.ItemDataRole, 21


@dataclass(frozen=True)
class Column:
    """A column with a `form` holds numbers. One of width 0 takes the spare room.

    The cells of one with `click` are links, which call that with their row.
    """

    title: str
    width: int
    tip: str
    value: Callable[[Any], Any]
    form: str = ""
    colour: Callable[[Any], str] | None = None
    click: Callable[[Any], None] | None = None

    def text(self, row: Any) -> str:
        """Return what a row's cell says."""
        value = self.value(row)
        if value is None:
            return "-"
        return (
            self.form.format(*(value if isinstance(value, tuple) else [value]))
            if self.form
            else str(value)
        )

    def key(self, row: Any) -> float | str:
        """Return what a row is sorted by. Qt compares only plain numbers and text."""
        value = self.value(row)
        if not self.form:
            return self.text(row)
        return (
            -math.inf if value is None else float(value[0] if isinstance(value, tuple) else value)
        )


class _Model(QAbstractTableModel):
    def __init__(self, columns: Sequence[Column]):
        super().__init__()
        self.columns = columns
        self.rows: list[Any] = []

    def rowCount(self, parent: Any = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Any, role: Any = _ROLE.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        column = self.columns[section]
        return {_ROLE.DisplayRole: column.title, _ROLE.ToolTipRole: column.tip}.get(role)

    def data(self, index: QModelIndex, role: Any = _ROLE.DisplayRole) -> Any:
        row, column = self.rows[index.row()], self.columns[index.column()]
        if role == _ROLE.DisplayRole:
            return column.text(row)
        if role == _ROLE.UserRole:
            return column.key(row)
        if role == _ROLE.ToolTipRole:
            return plain_tip(column.text(row))
        if role == _ROLE.DecorationRole and column.colour:
            return swatch(column.colour(row))
        if role == _ROLE.ForegroundRole and column.click:
            return QColor(colours.LINK)
        if role == _ROLE.TextAlignmentRole and (column.form or column.click):
            return int(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        return None


class RowTable(QTableView):
    """It takes no focus, so the keys stay with the panel's commands."""

    picked = Signal(object)
    picked_several = Signal(list)
    """With `several`, a click with Ctrl or Shift gives all the rows that are then selected."""

    def __init__(self, columns: Sequence[Column], tip: str, *, several: bool = False):
        super().__init__()
        self._several = several
        self._model = _Model(columns)
        self._sorted = QSortFilterProxyModel(self)
        self._sorted.setSourceModel(self._model)
        self._sorted.setSortRole(_ROLE.UserRole)
        self.setModel(self._sorted)
        self.setToolTip(tip)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setMinimumHeight(4 * _ROW_HEIGHT)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(_ROW_HEIGHT)
        self.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)
        header = self.horizontalHeader()
        header.setMinimumSectionSize(20)
        header.setHighlightSections(False)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        for i, column in enumerate(columns):
            header.resizeSection(i, column.width)
            if not column.width:
                header.setSectionResizeMode(i, QHeaderView.ResizeMode.Stretch)

    @property
    def rows(self) -> list[Any]:
        """In the order shown."""
        return [self._row_at(place) for place in range(self._sorted.rowCount())]

    def show_rows(self, rows: list[Any], current: Any, others: Sequence[Any] = ()) -> None:
        """Show other rows, sorted as before, with `current` in view and selected like `others`."""
        scrolled, before = self.verticalScrollBar().value(), self.currentIndex().row()
        self._model.beginResetModel()
        self._model.rows = rows
        self._model.endResetModel()
        flags, chosen = QItemSelectionModel.SelectionFlag, set(map(id, (current, *others)))
        for place in (place for place, row in enumerate(rows) if id(row) in chosen):
            index = self._sorted.mapFromSource(self._model.index(place, 0))
            self.selectionModel().select(index, flags.Select | flags.Rows)
            if rows[place] is current:
                self.selectionModel().setCurrentIndex(index, flags.NoUpdate)
        if self.currentIndex().row() in (-1, before):
            self.verticalScrollBar().setValue(scrolled)

    def wrap_rows(self, lines: int) -> None:
        """Give each row so many lines of text."""
        self.setWordWrap(True)
        self.verticalHeader().setDefaultSectionSize(lines * self.fontMetrics().lineSpacing() + 6)

    def show_links(self, shown: bool) -> None:
        """Show or hide the columns whose cells act on a click."""
        for place, column in enumerate(self._model.columns):
            self.setColumnHidden(place, bool(column.click) and not shown)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self.currentIndex().isValid():
            self.scrollTo(self.currentIndex())

    def sizeHint(self) -> QSize:
        return self.minimumSize()  # It takes what room is left, so that its page need not scroll.

    def fit_rows(self, most: int) -> None:
        """Be as high as the rows, up to so many, and take no room without any."""
        count = self._model.rowCount()
        self.setFixedHeight(min(count, most) * _ROW_HEIGHT + 2 * self.frameWidth())
        self.setVisible(count > 0)

    def step(self, way: int) -> None:
        """Pick the next or the previous row, and after the last the first."""
        if count := self._sorted.rowCount():
            here = self.currentIndex().row()
            self.picked.emit(self._row_at((here + way if here >= 0 else min(way, 0)) % count))

    def sort_by_next(self) -> None:
        """Sort by the next column: words from A, and figures from the largest; then by none."""
        header = self.horizontalHeader()
        column = (header.sortIndicatorSection() + 2) % (len(self._model.columns) + 1) - 1
        down = column > 0 and self._model.columns[column].form
        header.setSortIndicator(
            column, Qt.SortOrder.DescendingOrder if down else Qt.SortOrder.AscendingOrder
        )

    def _row_at(self, place: int) -> Any:
        return self._model.rows[self._sorted.mapToSource(self._sorted.index(place, 0)).row()]

    def mousePressEvent(self, event: QMouseEvent) -> None:
        index, keys = self.indexAt(event.pos()), Qt.KeyboardModifier
        if not index.isValid() or event.button() != Qt.MouseButton.LeftButton:
            return
        row, last = self._row_at(index.row()), self.currentIndex().row()
        places = [selected.row() for selected in self.selectionModel().selectedRows()]
        if click := self._model.columns[index.column()].click:
            click(row)
        elif self._several and event.modifiers() & keys.ShiftModifier and last >= 0:
            way = 1 if index.row() >= last else -1
            self._pick_several([*places, *range(last, index.row() + way, way)])
        elif self._several and event.modifiers() & keys.ControlModifier:
            others = [place for place in places if place != index.row()]
            self._pick_several(others + [index.row()] * (others == places))
        else:
            self.picked.emit(row)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Its first click has acted, and after a Delete another row is under the mouse."""

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """The session says which row is current, and a drag must not."""

    def _pick_several(self, places: list[int]) -> None:
        self.picked_several.emit([self._row_at(place) for place in places])
