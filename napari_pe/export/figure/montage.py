"""One slice as a grid of tiles: the CT, the truth, the votes, the fused mask and each voter."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.consensus.mask import Mask
from napari_pe.export.figure import palette
from napari_pe.export.figure.page import LINE_MM, Page, text_width, wrapped
from napari_pe.export.figure.place import Place, chest_field, close_field
from napari_pe.imaging.scan import AIR_HU
from napari_pe.review.pictures import Overlay, cut_mask, edge_letters, limits, picture, tinted
from napari_pe.review.study import Study

Field = tuple[slice, slice]
DICE_NOTE = "Dice is of all the clot in the close-up together, on this slice alone."
_GAP_MM, _SMALLEST_TILE_MM, _LARGEST_TILE_MM = 1.0, 17.0, 45.0
_FEWEST_DPI, _OPACITY = 300, 0.85
_BACKING = {"boxstyle": "square,pad=0.12", "facecolor": "black", "linewidth": 0, "alpha": 0.7}


@dataclass(frozen=True, eq=False)
class _Tile:
    """`overlay` covers the close-up, and `figure` is printed in a corner."""

    title: str
    overlay: Overlay | None = None
    figure: str = ""


def draw_montage(
    page: Page, left: float, tallest: float, study: Study, place: Place, names: Mapping[str, str]
) -> None:
    """Add the tiles and their legend. `names` has the title of each voter that gets a tile."""
    scan, z = study.scan, place.z
    chest, close = chest_field(scan), close_field(study, place)
    tiles = [
        _Tile(f"Image {scan.image_number(z)}"),
        _Tile("CT"),
        *_mask_tiles(study, z, close, names),
    ]
    columns = _columns(tiles, page.width - left, tallest)
    side = _side(page.width - left, columns)
    grey = {
        i: _enlarged_ct(_cropped(scan.hu[z], field, AIR_HU), side)
        for i, field in enumerate((chest, close))
    }
    for first in range(0, len(tiles), columns):
        row = tiles[first : first + columns]
        titles = [wrapped(tile.title, side) for tile in row]
        page.top += LINE_MM * max(map(len, titles))
        for column, (tile, title) in enumerate(zip(row, titles, strict=True)):
            x, y, number = left + column * (side + _GAP_MM), page.top, first + column
            for above, line in enumerate(reversed(title)):
                page.text(x + side / 2, y - (above + 0.55) * LINE_MM, line, ha="center")
            rgb = _overlaid(grey[min(number, 1)], tile.overlay)
            extent = x, x + side, y + side, y
            page.sheet.imshow(rgb, extent=extent, aspect="auto", interpolation="none")
            if tile.figure:
                _label(page, x + side - 0.8, y + side - 1.9, tile.figure, ha="right")
            if number < 2:
                columns_shown = (chest, close)[number][1]
                mm = (columns_shown.stop - columns_shown.start) * scan.geometry.spacing[2]
                _orient(page, x, y, side, mm)
            if place.arrow and place.voxel and tile.title in ("CT", "Ground truth"):
                _arrow(page, x, y, side, close, place.voxel[1:])
            if number == 0 and close != chest:
                _frame(page, x, y, side, chest, close)
        page.top += side + _GAP_MM
    page.top += 0.5
    outcomes = {"Ground truth": palette.TRUTH, **palette.OUTCOMES}
    page.legend(left, {"Marked": palette.MARKED} if study.truth is None else outcomes)
    _vote_scale(page, left, len(study.voters))
    if any(tile.figure for tile in tiles):
        page.paragraph(left, DICE_NOTE)


def _mask_tiles(study: Study, z: int, field: Field, names: Mapping[str, str]) -> list[_Tile]:
    def section(mask: Mask, labels: NDArray[np.uint8] | None = None) -> NDArray[np.uint8]:
        return _cropped(cut_mask(mask, labels, 0, z), field, 0)

    fusion, voters = study.fusion, len(study.voters)
    truth = None if study.truth is None else section(study.truth)

    def scored(title: str, mask: Mask) -> _Tile:
        marked = section(mask)
        if truth is None:
            return _Tile(title, Overlay(marked, [palette.MARKED], _OPACITY))
        colours = [palette.FALSE, palette.MISSED, palette.HIT]
        overlay = Overlay(marked + 2 * truth, colours, _OPACITY)
        if not truth.any():
            return _Tile(title, overlay)
        dice = 2 * (marked & truth).sum() / (marked.sum() + truth.sum())
        return _Tile(title, overlay, f"Dice {dice:.2f}")

    votes = section(fusion.votes.voxels, fusion.counts)
    shown = [] if truth is None else [Overlay(truth, [palette.TRUTH], _OPACITY)]
    return [
        *(_Tile("Ground truth", overlay) for overlay in shown),
        _Tile("Votes", Overlay(votes, palette.vote_colours(voters), 1.0)),
        scored(f"Fused, K\u00a0=\u00a0{study.k}", fusion.fuse(study.k)),
        *(scored(title, fusion.votes.of(voter)) for voter, title in names.items()),
    ]


def _side(width: float, columns: int) -> float:
    return (width - (columns - 1) * _GAP_MM) / columns


def _columns(tiles: list[_Tile], width: float, tallest: float) -> int:
    """Return the fewest columns with which the grid fits, or one more if that fills it better."""
    count = len(tiles)
    most = min(count, int((width + _GAP_MM) / (_SMALLEST_TILE_MM + _GAP_MM)))

    def fits(columns: int) -> bool:
        side = _side(width, columns)
        height = math.ceil(count / columns) * (side + _GAP_MM + 1.5 * LINE_MM)
        return side <= _LARGEST_TILE_MM and height <= tallest

    fewest = next(filter(fits, range(1, most + 1)), most)
    return fewest + 1 if fewest < most and count % fewest and not count % (fewest + 1) else fewest


def _cropped(plane: NDArray[Any], field: Field, outside: int) -> NDArray[Any]:
    """Only the field goes into the file, so nothing that lies around it can be recovered."""
    margin = max(0, *(max(-f.start, f.stop - n) for f, n in zip(field, plane.shape, strict=True)))
    padded = np.pad(plane, margin, constant_values=outside)
    return padded[tuple(slice(f.start + margin, f.stop + margin) for f in field)]


def _enlarged_ct(hu: NDArray[np.int16], side_mm: float) -> NDArray[np.uint8]:
    factors = np.ceil(side_mm / 25.4 * _FEWEST_DPI / np.array(hu.shape))
    smooth = ndimage.zoom(hu, factors, np.float32, order=1, mode="nearest", grid_mode=True)
    return picture(smooth, limits("PE"))


def _overlaid(rgb: NDArray[np.uint8], overlay: Overlay | None) -> NDArray[np.uint8]:
    """A mask's voxels stay squares, so that none is smoothed away."""
    if overlay is None:
        return rgb
    labels = overlay.labels
    for axis in (0, 1):
        labels = labels.repeat(rgb.shape[axis] // labels.shape[axis], axis)
    return tinted(rgb, [Overlay(labels, overlay.colours, overlay.opacity)])


def _label(page: Page, x: float, y: float, text: str, ha: str = "center") -> None:
    page.text(x, y, text, color="white", ha=ha, bbox=_BACKING)


def _orient(page: Page, x: float, y: float, side: float, field_mm: float) -> None:
    """Add the patient's right and left, and a scale bar."""
    *_, on_left, on_right = edge_letters(1, 2)
    _label(page, x + 0.8, y + 1.9, on_left, ha="left")
    _label(page, x + side - 0.8, y + 1.9, on_right, ha="right")
    bar_mm = max((mm for mm in (2, 5, 10, 20, 50, 100) if mm <= field_mm / 3), default=1)
    _label(page, x + 1.1, y + side - 3.4, f"{bar_mm} mm", ha="left")
    length = side * bar_mm / field_mm
    page.box(x + 0.8, y + side - 1.8, length + 0.6, 1.1, fc="black", lw=0, alpha=0.7)
    page.box(x + 1.1, y + side - 1.5, length, 0.5, fc="white", lw=0)


def _frame(page: Page, x: float, y: float, side: float, whole: Field, part: Field) -> None:
    """Show where the close-ups lie in the first tile."""
    (top, bottom), (left, right) = (
        np.clip((np.array([p.start, p.stop]) - w.start) / (w.stop - w.start), 0, 1) * side
        for w, p in zip(whole, part, strict=True)
    )
    for colour, width in (("black", 1.3), ("white", 0.6)):
        page.box(x + left, y + top, right - left, bottom - top, fill=False, ec=colour, lw=width)


def _arrow(page: Page, x: float, y: float, side: float, field: Field, at: Sequence[int]) -> None:
    """Point at a pixel from the side that has more room, and stop short of it."""
    down, across = (
        (i + 0.5 - f.start) / (f.stop - f.start) for i, f in zip(at, field, strict=True)
    )
    way = side * np.array([1 if across > 0.5 else -1, 1 if down > 0.5 else -1])
    tail, step = np.array([x + across * side, y + down * side]) - 0.22 * way, 0.15 * way
    shape = {"width": side / 45, "head_width": side / 13, "head_length": side / 13}
    page.sheet.arrow(*tail, *step, length_includes_head=True, fc="w", ec="k", lw=0.4, **shape)


def _vote_scale(page: Page, left: float, voters: int) -> None:
    title = f"Votes, of {voters}"
    page.text(left, page.top + LINE_MM / 2, title)
    start = left + text_width(title) + 1.5
    cell = min(4.5, (page.width - start - 1) / voters)
    every = math.ceil((text_width(str(voters)) + 0.8) / cell)
    for i, colour in enumerate(palette.vote_colours(voters)):
        page.box(start + i * cell, page.top, cell, LINE_MM, fc=colour, lw=0)
        if (voters - 1 - i) % every == 0:
            ink = "black" if i + 1 > 0.55 * voters else "white"
            at = start + (i + 0.5) * cell, page.top + LINE_MM / 2
            page.text(*at, str(i + 1), ha="center", color=ink, zorder=4)
    page.top += LINE_MM + 0.5
