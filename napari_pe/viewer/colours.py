"""The overlays' colours, which the layers and the panel's legends share.

Orange and sky blue are Okabe and Ito's, which colour-blind readers can tell apart.
"""

import colorsys

import numpy as np
from napari.utils.colormaps import AVAILABLE_COLORMAPS

from napari_pe.review.pictures import VERDICT_COLOURS

FUSED = VERDICT_COLOURS["unreviewed"]
TRUTH = "#56c8ff"
OTHER_READ, MASK = "#39e75f", "#ffffff"
"""The outlines of another reader's lesions, and of a mask that is only looked at."""
ERRORS = {"hit": "#f0e442", "missed": "#2f8fff", "false": "#d55e00"}
"""In the order of their labels. They differ in lightness and on the blue-yellow axis."""
ERRORS_ON_HEAT = {"hit": "#ffffff", "missed": "#00e5ff", "false": "#ff4dff"}
"""Their outlines while a heat map shows. None of these is on a heat map's scale."""
ANATOMY = {"lung": "#3f6f5a", "artery": "#3d7bff", "vein": "#ff5a4d"}
"""In the order of their labels. Atlases paint the pulmonary arteries blue."""
CROSSHAIR, BRUSH = "#7fe0a0", "#00c853"
ARTERIES_3D = "#b8d4ff"
CALIPER, WORDS = "#ffe94d", "#e8ecf0"
"""Over the images. Each gets a dark rim, to show on white contrast too."""
NEXT_STEP, LINK = "#1d6fd1", "#3d8fe8"
FAINT = "#7f8893"
"""For painted lines and labels, on either theme."""
TONES = {
    "dark": {"faint": "#9aa4ae", "caution": "#f0a824", "error": "#ff7b75"},
    "light": {"faint": "#565e68", "caution": "#8f5200", "error": "#b3261e"},
}
RAISES, LOWERS = "#9b7fe8", "#2fa9b8"
"""For SHAP bars. Red and green would read as risk."""
_GOLDEN_TURN = 0.382
RATES = {"dice": "#0f9d74", "iou": "#3b8bd0", "fnr": "#d96d1f", "fpr": "#c2609a"}


def vote_colour(votes: int, voters: int) -> str:
    """Dark for one vote, bright for all."""
    return on_colormap("plasma", votes / voters)


def on_colormap(name: str, share: float) -> str:
    """Return the colour at a share, from 0 to 1, of one of napari's colormaps."""
    red, green, blue, _ = AVAILABLE_COLORMAPS[name].map(np.array([share]))[0]
    return _hex(red, green, blue)


def member_colour(index: int) -> str:
    """Return a hue that is far from those of the members next to this one, and is not TRUTH's."""
    hue = 0.63 + 0.82 * ((0.8 + index * _GOLDEN_TURN) % 1)
    return _hex(*colorsys.hsv_to_rgb(hue % 1, 0.75, 1))


def _hex(*rgb: float) -> str:
    return "#" + "".join(f"{round(255 * part):02x}" for part in rgb)
