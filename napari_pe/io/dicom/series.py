"""Choosing among the series, and the phases of a series, that a folder holds."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_pe.base.archives import is_zip
from napari_pe.base.errors import FileError, InputError
from napari_pe.io.dicom.headers import Frame, disc_of, files_under, find_frames
from napari_pe.io.dicom.passes import FEWEST_SLICES, grouped, split_passes
from napari_pe.io.dicom.stack import is_placed
from napari_pe.io.volume_files import volume_suffix

_LISTED = 12
_PREFERRED: tuple[Callable[[list[Frame]], bool], ...] = (
    lambda frames: len(frames) >= FEWEST_SLICES and not frames[0].series.picture,
    lambda frames: frames[0].series.modality == "CT",
    lambda frames: any(map(is_placed, frames)),
)
"""Each in turn narrows a folder's series down, unless it would leave none."""


@dataclass(frozen=True)
class SeriesChoice:
    """A series as it is offered to the user.

    `key` is the series' number where that is unique, and otherwise its place in the list.
    """

    key: str
    description: str
    slices: int
    spacing: str

    def __str__(self) -> str:
        facts = filter(None, (self.description, f"{self.slices} slices", self.spacing))
        return f"{self.key} ({', '.join(facts)})"


class SeveralSeries(InputError):
    """A path holds several series, and the user has to choose one of `choices`."""

    def __init__(self, path: Path, problem: str, choices: list[SeriesChoice]):
        super().__init__(path, problem, choices)
        self.path, self.problem, self.choices = path, problem, choices

    def __str__(self) -> str:
        listed = [*map(str, self.choices[:_LISTED]), *["…"] * (len(self.choices) > _LISTED)]
        return f"{self.path}: {self.problem}. Choose with --series: {'; '.join(listed)}."

    @property
    def anonymous(self) -> str:
        return f"This study holds {len(self.choices)} series. Choose one."


def find_series(path: Path, wanted: str | None = None) -> list[Frame]:
    """Return, in the order of their file names, the frames of the series that `path` means.

    A file means the series that it is part of. In a folder with several CT series, `wanted` is a
    `SeriesChoice.key`, a series' UID, or a part of one description.
    """
    path = disc_of(path)
    groups = grouped(find_frames(path), lambda frame: frame.series)
    if not groups:
        if other := next((f for f in files_under(path) if volume_suffix(f) or is_zip(f)), None):
            raise FileError(other, "this lies inside what was opened. Open it by itself.")
        raise FileError(path, "no DICOM images in it.")
    series = groups
    if path.is_file():
        series = [group for group in series if any(frame.path == path for frame in group)]
    for preferred in _PREFERRED:
        series = list(filter(preferred, series)) or series
    found = [one for group in series for one in split_passes(group)]
    if path.is_file() and wanted is None:
        found = [group for group in found if any(frame.path == path for frame in group)]
    chosen = found[0] if len(found) == 1 and wanted is None else _choose(path, found, wanted)
    _check_none_left_out(chosen, groups)
    return chosen


def _choose(path: Path, found: list[list[Frame]], wanted: str | None) -> list[Frame]:
    choices, problem = _choices(found), f"holds {len(found)} series"
    if wanted is not None:
        pairs, text = list(zip(choices, found, strict=True)), wanted.strip().casefold()
        named = [g for choice, g in pairs if text in (choice.key, g[0].series.uid)]
        named = named or [g for choice, g in pairs if text in choice.description.casefold()]
        if len(named) == 1:
            return named[0]
        problem = f"{len(named)} of its series match {wanted!r}"
    raise SeveralSeries(path, problem, choices)


def _check_none_left_out(chosen: list[Frame], groups: list[list[Frame]]) -> None:
    """Refuse a series whose first or last slice was set aside for an odd header.

    A slice that is lost in the middle leaves a gap, but one that is lost at an end leaves no trace.
    """
    own, places = chosen[0].series, np.array([f.position for f in chosen if is_placed(f)])
    if len(places) < 2:
        return
    ends = places[[places[:, np.ptp(places, axis=0).argmax()].argsort()[i] for i in (0, -1)]]
    step = (ends[1] - ends[0]) / (len(np.unique(places, axis=0)) - 1 or 1)
    beyond = ends + np.array([-step, step])
    for frame in (frame for group in groups if len(group) < FEWEST_SLICES for frame in group):
        if (
            frame.series != own
            and (frame.series.uid == own.uid or replace(frame.series, uid=own.uid) == own)
            and len(frame.position) == 3
            and np.abs(beyond - frame.position).max(axis=1).min() < np.abs(step).max() / 4
        ):
            raise FileError(
                frame.path, "it lies where the next slice would, but its header does not fit."
            )


def _choices(found: list[list[Frame]]) -> list[SeriesChoice]:
    numbers = [frames[0].series.number for frames in found]
    if not all(numbers) or len(set(numbers)) < len(numbers):
        numbers = [str(i + 1) for i in range(len(found))]
    choices, passes = [], Counter(frames[0].series for frames in found)
    for i, (key, frames) in enumerate(zip(numbers, found, strict=True)):
        series, words, spacing = frames[0].series, frames[0].description, ""
        if passes[series] > 1:
            phase = sum(earlier[0].series == series for earlier in found[: i + 1])
            words = f"{words} phase {phase}".strip()
        places = np.unique([frame.position for frame in frames if is_placed(frame)], axis=0)
        if len(places) > 1 and frames[0].pixel_spacing:
            step = np.linalg.norm(np.ptp(places, axis=0)) / (len(places) - 1)
            spacing = f"{step:.3g} mm apart, {frames[0].pixel_spacing[0]:.2f} mm pixels"
        choices.append(SeriesChoice(key, words, len(frames), spacing))
    return choices
