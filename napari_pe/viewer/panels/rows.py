"""A sortable table of objects. Only the rows in view are worked out, so thousands cost little."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSortFilterProxyModel, Qt, Signal
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from napari_pe.viewer.panels.parts import plain_tip, swatch

_ROLE, _ROW_HEIGHT = Qt.ItemDataRole, 21


@dataclass(frozen=True)
class Column:
    """A column with a `form` holds numbers. One of width 0 takes the spare room."""

    title: str
    width: int
    tip: str
    value: Callable[[Any], Any]
    form: str = ""
    colour: Callable[[Any], str] | None = None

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
        if role == _ROLE.TextAlignmentRole and column.form:
            return int(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        return None


class RowTable(QTableView):
    """It takes no focus, so the keys stay with the panel's commands."""

    picked = Signal(object)

    def __init__(self, columns: Sequence[Column], tip: str):
        super().__init__()
        self._model = _Model(columns)
        self._sorted = QSortFilterProxyModel(self)
        self._sorted.setSourceModel(self._model)
        self._sorted.setSortRole(_ROLE.UserRole)
        self.setModel(self._sorted)
        self.setToolTip(tip)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setMinimumHeight(6 * _ROW_HEIGHT)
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
        self.clicked.connect(self._pick)

    @property
    def rows(self) -> list[Any]:
        """In the order shown."""
        return [self._row_at(place) for place in range(self._sorted.rowCount())]

    def show_rows(self, rows: list[Any], current: Any) -> None:
        """Show other rows, sorted as before, with `current` selected."""
        scrolled, before = self.verticalScrollBar().value(), self.currentIndex().row()
        self._model.beginResetModel()
        self._model.rows = rows
        self._model.endResetModel()
        if (place := next((i for i, row in enumerate(rows) if row is current), None)) is not None:
            self.selectRow(self._sorted.mapFromSource(self._model.index(place, 0)).row())
        if self.currentIndex().row() in (-1, before):
            self.verticalScrollBar().setValue(scrolled)

    def step(self, way: int) -> None:
        """Pick the next or the previous row, and after the last the first."""
        if count := self._sorted.rowCount():
            here = self.currentIndex().row()
            self.picked.emit(self._row_at((here + way if here >= 0 else min(way, 0)) % count))

    def sort_by_next(self) -> None:
        """Sort by the next column: words from A, and figures from the largest."""
        header = self.horizontalHeader()
        column = (max(header.sortIndicatorSection(), 0) + 1) % len(self._model.columns)
        down = column and self._model.columns[column].form
        header.setSortIndicator(
            column, Qt.SortOrder.DescendingOrder if down else Qt.SortOrder.AscendingOrder
        )

    def _row_at(self, place: int) -> Any:
        return self._model.rows[self._sorted.mapToSource(self._sorted.index(place, 0)).row()]

    def _pick(self, index: QModelIndex) -> None:
        self.picked.emit(self._row_at(index.row()))
