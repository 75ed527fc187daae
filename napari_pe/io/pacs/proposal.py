"""Which of a study's series is the angiogram, judged from its headers alone."""

import re
from collections.abc import Iterable

from napari_pe.io.dicom.passes import FEWEST_SLICES
from napari_pe.io.pacs.records import RemoteSeries

_ENOUGH_FOR_A_CHEST = 30
_USUAL_MM = 2.0
"""What a series that does not give its thickness is taken to have."""
_NO_VOLUME = r"localizer|scout|topogram|surview|screen save|dose|monitoring|tracker|smart prep"
_PROCESSED = r"mip|minip|vrt|iodine|vnc|pbv|perfusion|cor|coronal|sag|sagittal"
_UNENHANCED = r"non ?(con|contrast|enhanced)|pre ?(con|contrast)|w ?o|without|native?|plain"
_ANGIOGRAM = r"pe|ctpa|cta|angio\w*|pulm\w*|embol\w*"
_ENHANCED = r"contrast|w|with|ce|km|arterial"
_CHEST = r"chest|thora\w*|lungs?|heart|ctpa|pulm\w*|pe"
_ELSEWHERE = r"abd\w*|pelv\w*|head|brain|neck|legs?|extremit\w*|spine"
_SHARP = r"lung|bone\w*|sharp|[bi] [6-9]\d|b[lr] [5-9]\d|fc [35]\d"
_LATE = r"venous|portal|delay\w*"


def may_be_scan(series: RemoteSeries) -> bool:
    """Say whether a series could be a CT volume, and is no scout, report or mask."""
    words = f"{series.description} {series.image_type}"
    return series.modality in ("CT", "") and not _says(words, _NO_VOLUME)


def propose(series: Iterable[RemoteSeries]) -> RemoteSeries | None:
    """Return the thinnest axial contrast series of the chest, or the nearest to that."""
    volumes = (s for s in series if may_be_scan(s) and (s.slices or FEWEST_SLICES) >= FEWEST_SLICES)
    return max(volumes, key=_merit, default=None)


def _merit(series: RemoteSeries) -> tuple[float, ...]:
    """Each figure counts only where those before it are level."""
    named, part = series.description, series.body_part
    elsewhere = (_says(w, _ELSEWHERE) and not _says(f"{w} {named}", _CHEST) for w in (named, part))
    agent = series.contrast_agent.lower() not in ("", "none", "no")
    return (
        (series.slices or _ENOUGH_FOR_A_CHEST) >= _ENOUGH_FOR_A_CHEST,
        not _says(f"{named} {series.image_type}", _PROCESSED),
        not any(elsewhere),
        not _says(named, _UNENHANCED),
        series.axial,
        agent or _says(named, _ANGIOGRAM) or _says(named, _ENHANCED),
        not _says(named, _LATE),
        # A sharp kernel's noise costs as much as slices of twice the thickness.
        -(series.thickness_mm or _USUAL_MM) * (1 + _says(f"{named} {series.kernel}", _SHARP)),
        _says(named, _ANGIOGRAM),
        series.slices or 0,
    )


def _says(text: str, words: str) -> bool:
    spaced = " ".join(re.findall(r"[a-z]+|\d+", text.lower()))
    return bool(re.search(rf"\b({words})\b", spaced))
