"""Choosing among the series, and the phases of a series, that a folder holds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_pe.base.errors import FileError, InputError
from napari_pe.io.dicom.headers import Frame, find_frames
from napari_pe.io.dicom.pixels import decode_file

_FEWEST_SLICES = 3
_LISTED = 12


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
    groups = _grouped(find_frames(path), lambda frame: frame.series)
    if not groups:
        raise FileError(path, "no DICOM images in it.")
    if path.is_file():
        groups = [group for group in groups if any(frame.path == path for frame in group)]
    groups = [g for g in groups if len(g) >= _FEWEST_SLICES and not g[0].series.scout] or groups
    groups = [g for g in groups if g[0].series.modality == "CT"] or groups
    found = [phase for group in groups for phase in _phases(group)]
    if path.is_file() and wanted is None:
        found = [group for group in found if any(frame.path == path for frame in group)]
    if len(found) == 1 and wanted is None:
        return found[0]

    choices, problem = _choices(found), f"holds {len(found)} series"
    if wanted is not None:
        pairs, text = list(zip(choices, found, strict=True)), wanted.strip().casefold()
        named = [g for choice, g in pairs if text in (choice.key, g[0].series.uid)]
        named = named or [g for choice, g in pairs if text in choice.description.casefold()]
        if len(named) == 1:
            return named[0]
        problem = f"{len(named)} of its series match {wanted!r}"
    raise SeveralSeries(path, problem, choices)


def _grouped(frames: list[Frame], key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    groups: dict[Hashable, list[Frame]] = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _phases(frames: list[Frame]) -> list[list[Frame]]:
    """Split a series that passes over the same places twice, if its tags tell the passes apart."""
    places = _grouped(frames, lambda frame: frame.position)
    repeated = [place for place in places if len(place) > 1]
    if 2 * len(repeated) <= len(places) or len(places) < 2:
        return [frames]
    first, *others = (decode_file(f)[f.index] for f in repeated[len(repeated) // 2])
    if all(np.array_equal(first, other) for other in others):
        return [frames]
    keys: list[Callable[[Frame], Hashable]] = [lambda f: f.phase, lambda f: f.path.parent]
    if len({frame.number for frame in frames}) == len(frames) and len(set(map(len, places))) == 1:
        ranks = {
            id(frame): rank
            for place in places
            for rank, frame in enumerate(sorted(place, key=lambda frame: frame.number))
        }
        keys.append(lambda frame: ranks[id(frame)])
    for key in keys:
        passes = _grouped(frames, key)
        if all(2 * len(one) > len(places) and _is_one_pass(one) for one in passes):
            return passes
    return [frames]


def _is_one_pass(frames: list[Frame]) -> bool:
    return len({frame.position for frame in frames}) == len(frames)


def _choices(found: list[list[Frame]]) -> list[SeriesChoice]:
    numbers = [frames[0].series.number for frames in found]
    if not all(numbers) or len(set(numbers)) < len(numbers):
        numbers = [str(i + 1) for i in range(len(found))]
    choices, passes = [], Counter(frames[0].series for frames in found)
    for i, (key, frames) in enumerate(zip(numbers, found, strict=True)):
        series, spacing = frames[0].series, ""
        words = " ".join(series.description.split())
        if passes[series] > 1:
            phase = sum(earlier[0].series == series for earlier in found[: i + 1])
            words = f"{words} phase {phase}".strip()
        places = np.unique([f.position for f in frames if len(f.position) == 3], axis=0)
        if len(places) > 1 and frames[0].pixel_spacing:
            step = np.linalg.norm(np.ptp(places, axis=0)) / (len(places) - 1)
            spacing = f"{step:.3g} mm apart, {frames[0].pixel_spacing[0]:.2f} mm pixels"
        choices.append(SeriesChoice(key, words, len(frames), spacing))
    return choices
