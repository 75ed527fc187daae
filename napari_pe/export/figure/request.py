"""What a user asks of a figure. This imports quickly, for the command line and the viewer."""

from dataclasses import dataclass
from pathlib import Path

from napari_pe.base.errors import ActionError, FileError

PARTS = {"montage": "Montage", "curves": "K curves", "strip": "Slice strip"}
SUFFIXES = (".pdf", ".png", ".svg")
ONE_COLUMN_MM, TWO_COLUMNS_MM = 85.0, 180.0
WIDTHS_MM = 75, 400
"""The narrowest and the widest."""


@dataclass(frozen=True)
class FigureRequest:
    """A figure's file, its parts from top to bottom, and its printed width in mm."""

    out: Path
    parts: tuple[str, ...] = tuple(PARTS)
    width: float = TWO_COLUMNS_MM
    tiles: tuple[str, ...] | None = None
    """The voters whose own masks the montage shows. None stands for all."""

    def __post_init__(self) -> None:
        if self.out.suffix.lower() not in SUFFIXES or self.out.is_dir():
            raise FileError(self.out, "a figure is a file that ends in .pdf, .png or .svg.")
        if not self.parts or not set(self.parts) <= set(PARTS):
            raise ActionError(f"Choose a figure's parts from: {', '.join(PARTS)}.")
        if not WIDTHS_MM[0] <= self.width <= WIDTHS_MM[1]:
            raise ActionError(
                f"A figure is {WIDTHS_MM[0]} to {WIDTHS_MM[1]} mm wide, not {self.width:g}. "
                f"One column is about {ONE_COLUMN_MM:g}, and two are {TWO_COLUMNS_MM:g}."
            )
