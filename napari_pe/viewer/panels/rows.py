"""A sortable table of objects. Only the rows in view are worked out, so thousands cost little."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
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
        value = self.value(row)
        if value is None:
            return "-"
        return (
            self.form.format(*(value if isinstance(value, tuple) else [value]))
            if self.form
            else str(value)
        )

    def key(self, row: Any) -> tuple[bool, Any]:
        value = self.value(row)
        return value is not None, value or 0 if self.form else value or ""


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
        self._given: list[Any] = []
        self._current: Any = None
        self.setModel(self._model)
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
        header.setSortIndicatorShown(True)
        header.sortIndicatorChanged.connect(self._sort)
        for i, column in enumerate(columns):
            header.resizeSection(i, column.width)
            if not column.width:
                header.setSectionResizeMode(i, QHeaderView.ResizeMode.Stretch)
        self.clicked.connect(self._pick)

    @property
    def rows(self) -> list[Any]:
        """In the order shown."""
        return self._model.rows

    def show_rows(self, rows: list[Any], current: Any) -> None:
        self._given, self._current = rows, current
        self._sort()

    def step(self, way: int) -> None:
        """Pick the next or the previous row, and after the last the first."""
        if rows := self.rows:
            here = self._place()
            self.picked.emit(rows[(here + way) % len(rows) if here is not None else min(way, 0)])

    def sort_by_next(self) -> None:
        """Sort by the next column: words from A, and figures from the largest."""
        header = self.horizontalHeader()
        column = (max(header.sortIndicatorSection(), 0) + 1) % len(self._model.columns)
        down = column and self._model.columns[column].form
        header.setSortIndicator(
            column, Qt.SortOrder.DescendingOrder if down else Qt.SortOrder.AscendingOrder
        )

    def _place(self) -> int | None:
        return next((i for i, row in enumerate(self.rows) if row is self._current), None)

    def _pick(self, index: QModelIndex) -> None:
        self.picked.emit(self.rows[index.row()])

    def _sort(self) -> None:
        header, rows, before = self.horizontalHeader(), self._given, self.currentIndex().row()
        if 0 <= (column := header.sortIndicatorSection()) < len(self._model.columns):
            down = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
            rows = sorted(rows, key=self._model.columns[column].key, reverse=down)
        scrolled = self.verticalScrollBar().value()
        self._model.beginResetModel()
        self._model.rows = rows
        self._model.endResetModel()
        if (here := self._place()) is not None:
            self.selectRow(here)
        if here in (None, before):
            self.verticalScrollBar().setValue(scrolled)
