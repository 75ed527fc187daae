"""Naming the way that an array lies in the patient, and turning arrays to lie that way.

Three letters say where each array axis grows towards: Superior or Inferior, Posterior or Anterior,
and the patient's Left or Right. The patient frame is "SPL".
"""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from napari_pe.imaging.geometry import Geometry

_FORWARDS, _BACKWARDS = "SPL", "IAR"


def _checked(axes: str) -> str:
    if sorted((_FORWARDS + _BACKWARDS).find(letter) % 3 for letter in axes) != [0, 1, 2] or (
        set(axes) - set(_FORWARDS + _BACKWARDS)
    ):
        raise ValueError('expected one letter each of S or I, P or A, and L or R, as in "SPL"')
    return axes


Axes = Annotated[str, AfterValidator(_checked)]


def axes_of(grid: Geometry) -> str:
    """Return the letters of the patient's axes that are nearest to a grid's own."""
    order, reverse = grid.orientation()
    return "".join(
        (_BACKWARDS if reverse[frame] else _FORWARDS)[frame] for frame in np.argsort(order)
    )


def turned(frame: Geometry, axes: str) -> Geometry:
    """Return the voxels of a grid in the patient frame, as a grid that lies along `axes`.

    Its `restore` turns an array from the patient frame to `axes`, and its `reorient` turns it back.
    """
    order = [(_FORWARDS + _BACKWARDS).index(letter) % 3 for letter in axes]
    reverse = np.array([letter in _BACKWARDS for letter in axes])
    shape, steps = np.array(frame.shape)[order], frame.axes[:, order]
    origin = frame.origin + steps @ np.where(reverse, shape - 1, 0)
    return Geometry.from_axes(tuple(shape), steps * np.where(reverse, -1, 1), origin)
