"""Running a network over a whole scan as its card says: slice by slice, or in sliding windows."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from napari_pe.base.errors import ActionError
from napari_pe.imaging.geometry import Triple
from napari_pe.imaging.resampling import Floats, resample, stretching
from napari_pe.imaging.scan import AIR_HU
from napari_pe.segmentation.voters.card import InputChannel, NetworkCard

Forward = Callable[[Floats], NDArray[Any]]
"""A network, from (1, channel, ...) to its outputs as (1, class, ...)."""
_ROUNDING = 1e-3


def probabilities(hu: NDArray[Any], spacing: Triple, card: NetworkCard, forward: Forward) -> Floats:
    """Return the probability of clot at each voxel of `hu`, which lies along the card's axes."""
    sizes = [
        max(1, round(size * own / (wanted or own)))
        for size, own, wanted in zip(hu.shape, spacing, card.spacing_mm, strict=True)
    ]
    volume = _resized(hu, [sizes[0], *(card.resize or sizes[1:])])
    if card.dimensions == 3:
        found = _slide([volume] * len(card.channels), card, forward)
    else:
        found, last = np.empty(volume.shape, np.float32), len(volume) - 1
        for z in range(len(volume)):
            planes = [volume[min(max(z + channel.offset, 0), last)] for channel in card.channels]
            found[z] = _slide(planes, card, forward)
    return _resized(found, hu.shape)


def _resized(volume: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    """Interpolate linearly, with the outer edges of the two grids lined up."""
    if tuple(shape) == volume.shape:
        return volume
    sizes = zip(volume.shape, shape, strict=True)
    return resample(volume, [stretching(old, new) for old, new in sizes])


def _slide(sources: Sequence[NDArray[Any]], card: NetworkCard, forward: Forward) -> Floats:
    """Average the windows' probabilities. `sources` has the HU of each channel."""
    shape = sources[0].shape
    patch = card.patch or tuple(-(-size // card.multiple_of) * card.multiple_of for size in shape)
    total, count = np.zeros(shape, np.float32), np.zeros(shape, np.uint8)
    along = [_windows(size, side, card.overlap) for size, side in zip(shape, patch, strict=True)]
    for box in itertools.product(*along):
        inputs = [
            _scaled(source[box], patch, channel)
            for source, channel in zip(sources, card.channels, strict=True)
        ]
        clot = _clot(np.asarray(forward(np.stack(inputs)[None])), patch, card)
        total[box] += clot[tuple(map(slice, total[box].shape))]
        count[box] += 1
    total /= count
    return total


def _windows(size: int, side: int, overlap: float) -> list[slice]:
    last, step = max(size - side, 0), max(1, int(side * (1 - overlap)))
    return [slice(start, start + side) for start in (*range(0, last, step), last)]


def _scaled(hu: NDArray[Any], patch: Sequence[int], channel: InputChannel) -> Floats:
    padding = [(0, side - size) for size, side in zip(hu.shape, patch, strict=True)]
    (low, high), (bottom, top) = channel.hu, channel.to
    values = np.pad(hu.astype(np.float32), padding, constant_values=AIR_HU).clip(low, high)
    values = (values - low) * ((top - bottom) / (high - low)) + bottom
    return np.asarray((values - channel.mean) / channel.std, np.float32)


def _clot(output: NDArray[Any], patch: tuple[int, ...], card: NetworkCard) -> Floats:
    if output.shape == (1, *patch):
        output = output[None]
    if output.shape[:1] + output.shape[2:] != (1, *patch):
        raise ActionError(
            f"Its output has the shape {output.shape}, but should be (1, classes, "
            f"{', '.join(map(str, patch))}) like its input."
        )
    values, classes = output[0].astype(np.float32), output.shape[1]
    if np.isnan(values).any():
        raise ActionError("Its output is not a number, so its weights are damaged.")
    if card.activation == "softmax" and classes == 1:
        raise ActionError('It has one output, so its card\'s activation cannot be "softmax".')
    channel = card.clot_channel
    if channel is None and (classes == 1 or (classes == 2 and card.activation == "softmax")):
        channel = classes - 1
    if channel is None or channel >= classes:
        raise ActionError(
            f"Its card's clot_channel must say which output is clot, from 0 to {classes - 1}."
        )
    if card.activation == "softmax":
        return np.asarray(softmax(np.nan_to_num(values), axis=0)[channel])
    if card.activation == "sigmoid":
        return np.asarray(expit(values[channel]))
    if not -_ROUNDING <= values[channel].min() <= values[channel].max() <= 1 + _ROUNDING:
        raise ActionError('Its output is not from 0 to 1, so its activation cannot be "none".')
    return np.asarray(values[channel].clip(0, 1))
