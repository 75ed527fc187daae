"""Telling apart the passes of a series that covers the same part of the patient twice."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from napari_pe.io.dicom.headers import Frame
from napari_pe.io.dicom.pixels import decode_frames
from napari_pe.io.dicom.stack import ROUNDED_STEP_SHARE, SAME_POSITION_MM, is_placed

FEWEST_SLICES = 3
_CROWDED_STEP_SHARE = 0.75
Split = Callable[[list[Frame]], list[list[Frame]]]


def grouped(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    """Group frames by a key, and keep their order."""
    groups: dict[Hashable, list[Frame]] = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def split_passes(frames: list[Frame]) -> list[list[Frame]]:
    """Return a series' passes: by their tags, or else their folders, or else their numbers.

    A series whose tags merely change along the way, or whose slices were copied, is one pass.
    """
    if not all(map(is_placed, frames)):
        return [frames]
    return _split(frames, (_by_tags, _by_folder, _by_runs_of_numbers, _by_turns))


def _split(frames: list[Frame], ways: Sequence[Split]) -> list[list[Frame]]:
    for i, way in enumerate(ways):
        parts = way(frames)
        if len(parts) > 1 and _crowded(frames, parts) and len(passes := _joined(parts)) > 1:
            place = {id(frame): n for n, frame in enumerate(frames)}
            passes = [sorted(one, key=lambda frame: place[id(frame)]) for one in passes]
            return [part for one in passes for part in _split(one, ways[i + 1 :])]
    return [frames]


def _by_tags(frames: list[Frame]) -> list[list[Frame]]:
    return grouped(frames, lambda f: (f.acquisition, f.description, f.scale, f.pixel_spacing))


def _by_folder(frames: list[Frame]) -> list[list[Frame]]:
    """An archive may scatter one pass over its folders, and then none holds an even stack."""
    parts = grouped(frames, lambda frame: frame.path.parent)
    return parts if all(_is_even(np.sort(_levels(part))) for part in parts) else []


def _by_runs_of_numbers(frames: list[Frame]) -> list[list[Frame]]:
    """Follow the images' numbers, or if those repeat their names, to wherever the table jumps."""
    ordered = sorted(frames, key=lambda frame: frame.number) if _numbered(frames) else frames
    steps, starts = np.diff(_levels(ordered)), [0]
    for i in range(1, len(steps)):
        if i > starts[-1] and not _like(steps[i], steps[starts[-1]]):
            starts.append(i + 1)
    runs = [ordered[start:stop] for start, stop in pairwise([*starts, len(ordered)])]
    return runs if all(_is_even(_levels(run)) for run in runs) else []


def _by_turns(frames: list[Frame]) -> list[list[Frame]]:
    """Some scanners number all the phases of one position before they go on to the next."""
    places = grouped(sorted(frames, key=lambda frame: frame.number), lambda frame: frame.position)
    if not _numbered(frames) or len(places) < 2 or len(set(map(len, places))) > 1:
        return []
    return list(map(list, zip(*places, strict=True)))


def _numbered(frames: list[Frame]) -> bool:
    return len({frame.number for frame in frames}) == len(frames)


def _crowded(frames: list[Frame], parts: list[list[Frame]]) -> bool:
    """Say whether different images lie closer together than the slices of any one part do."""
    if repeated := [place for place in grouped(frames, lambda f: f.position) if len(place) > 1]:
        first, *others = (decode_frames([frame])[0] for frame in repeated[len(repeated) // 2])
        if not all(np.array_equal(first, other) for other in others):
            return True
    own = [np.median(steps) for part in parts if len(steps := _steps(part))]
    return bool(own and _steps(frames).min() < _CROWDED_STEP_SHARE * min(own))


def _joined(parts: list[list[Frame]]) -> list[list[Frame]]:
    """Join the parts that lie end to end, as the slabs of a step-and-shoot scan do."""
    passes: list[list[Frame]] = []
    spans: list[tuple[float, float]] = []
    for part in sorted(parts, key=lambda part: min(frame.number for frame in part)):
        low, high = (levels := _levels(part)).min(), levels.max()
        free = (i for i, (start, stop) in enumerate(spans) if low >= stop or high <= start)
        if (i := next(free, None)) is None:
            passes.append(list(part))
            spans.append((low, high))
        else:
            passes[i] += part
            spans[i] = min(low, spans[i][0]), max(high, spans[i][1])
    return passes


def _levels(frames: list[Frame]) -> NDArray[np.float64]:
    normal = np.cross(*np.reshape(frames[0].orientation, (2, 3)))
    return np.asarray(np.array([frame.position for frame in frames]) @ normal)


def _steps(frames: list[Frame]) -> NDArray[np.float64]:
    steps = np.diff(np.sort(_levels(frames)))
    return np.asarray(steps[steps > SAME_POSITION_MM])


def _like(step: float, other: float) -> bool:
    return bool(abs(step - other) < ROUNDED_STEP_SHARE * abs(other))


def _is_even(levels: NDArray[np.float64]) -> bool:
    steps = np.diff(levels)
    return len(levels) >= FEWEST_SLICES and all(_like(step, steps[0]) for step in steps)
