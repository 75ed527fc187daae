"""The overlays' colours, which the layers and the panel's legends share.

Orange and sky blue are Okabe and Ito's, which colour-blind readers can tell apart.
"""

import colorsys

import numpy as np
from napari.utils.colormaps import AVAILABLE_COLORMAPS

FUSED = "#ff8c00"
TRUTH = "#56c8ff"
FAINT = "#8f99a3"
CAUTION = "#d98e04"
ERROR = "#f0625d"
RATES = {"dice": "#1fb88a", "iou": "#4f9fe0", "fnr": "#e8833a", "fpr": "#cc79a7"}


def vote_colour(votes: int, voters: int) -> str:
    """Dark for one vote, bright for all."""
    red, green, blue, _ = AVAILABLE_COLORMAPS["plasma"].map(np.array([votes / voters]))[0]
    return _hex(red, green, blue)


def member_colour(index: int, members: int) -> str:
    return _hex(*colorsys.hsv_to_rgb(index / members, 0.65, 1))


def _hex(*rgb: float) -> str:
    return "#" + "".join(f"{round(255 * part):02x}" for part in rgb)
