"""From a saved result to a figure for a paper."""

from collections.abc import Sequence
from pathlib import Path

from napari_pe.export.figure.drawing import write_figure
from napari_pe.export.figure.place import choose_place
from napari_pe.export.figure.request import PARTS, TWO_COLUMNS_MM, FigureRequest
from napari_pe.pipeline.opening import ScanLike, TruthLike
from napari_pe.pipeline.prediction import Prediction
from napari_pe.pipeline.saved_study import saved_study


def figure(
    result: Prediction | str | Path,
    out: str | Path,
    *,
    parts: str | Sequence[str] = tuple(PARTS),
    width: float = TWO_COLUMNS_MM,
    tiles: str | Sequence[str] | None = None,
    k: int | None = None,
    image: int | None = None,
    lesion: int | None = None,
    failure: int | None = None,
    scan: ScanLike | None = None,
    truth: TruthLike = None,
) -> str:
    """Draw a prediction, or a result's folder, as PDF, PNG or SVG. Return a caption for it.

    `width` is the printed width in mm. The slice is the scanner's `image`, or goes through the
    `lesion` or `failure` with that place in its list, from 1; by default it has the most clot.
    `tiles` names the voters whose own masks are drawn, by default all.
    `scan` says where a result's scan is now, and `truth` replaces the result's own.
    """
    wanted = (parts,) if isinstance(parts, str) else tuple(parts)
    tiled = None if tiles is None else (tiles,) if isinstance(tiles, str) else tuple(tiles)
    request = FigureRequest(Path(out).expanduser(), wanted, width, tiled)
    study, has_members = saved_study(result, scan=scan, truth=truth)
    if k is not None:
        study.choose_k(k)
    place = choose_place(study, image=image, lesion=lesion, failure=failure)
    return write_figure(study, place, request, voter_tiles=has_members)
