"""The figures' colours. They are Okabe and Ito's, which colour-blind readers can tell apart."""

from matplotlib import colormaps
from matplotlib.colors import to_hex

TRUTH, MARKED, ANY_VOTE = "#56b4e9", "#e69f00", "#cccccc"
OUTCOMES = {"True positive": "#f0e442", "False negative": "#0072b2", "False positive": "#d55e00"}
HIT, MISSED, FALSE = OUTCOMES.values()
DICE, IOU = "#000000", "#009e73"


def vote_colours(voters: int) -> list[str]:
    """Return a colour for each count from 1. They grow lighter, so they also read in grey."""
    return [to_hex(colormaps["plasma"](votes / voters)) for votes in range(1, voters + 1)]
