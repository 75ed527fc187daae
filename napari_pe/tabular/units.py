"""Noticing numbers that are in another unit than a model was trained on."""

import numpy as np
from numpy.typing import NDArray

from napari_pe.tabular.card import TabularCard
from napari_pe.tabular.schema import Forms

_FACTORS = 1.6, 4.0
"""How many times under training's range a positive number may be: more if that range is wide."""
_FEWEST_ROWS, _MOST_ROWS = 10, 0.75


def unit_faults(card: TabularCard, forms: Forms) -> NDArray[np.object_]:
    """Return, for each form, why its numbers cannot be scored, or "" if they can."""
    faults = np.full(len(forms), "", object)
    for field, typical, values in zip(card.fields, card.preprocessor.typical, forms.T, strict=True):
        if field.span and field.span[0] < field.span[1]:
            low, high = field.span
            faults[_in_another_unit(values, low, high, typical) & (faults == "")] = (
                f"{field.label} is far outside training's {low:g} to {high:g}; check its unit"
            )
    return faults


def _in_another_unit(
    values: NDArray[np.float64], low: float, high: float, typical: float
) -> NDArray[np.bool_]:
    """Zero is the same in mg/L as in ng/mL, so no ratio speaks against it."""
    least, most = low - 1.5 * (high - low), high + 1.5 * (high - low)
    smallest = 0.0
    if low >= 0:
        smallest = low / np.clip(high / low, *_FACTORS) if low else min(typical / 40, high / 500)
        if high > 10 * low:  # A skewed value, such as D-dimer, has a long tail of real numbers.
            most = high * _FACTORS[1]
    too_small = (values < least) | ((values > 0) & (values < smallest))
    far = np.asarray(too_small | (values > most))
    # Two units' ranges can overlap, as those of kg and lb do. Then only the whole column tells.
    stated = ~np.isnan(values) & (values != 0)
    beyond = max(((too_small | (values < low)) & stated).sum(), (values > high).sum())
    if stated.sum() >= _FEWEST_ROWS and beyond > _MOST_ROWS * stated.sum():
        return np.asarray(far | stated)
    return far
