"""SHAP values, with the form's fields as the players.

A coalition's value is the score of the form with every other field left empty. So the base value
is the empty form's score, an empty field gets 0, and no impossible exam is ever scored.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import comb

from napari_pe.tabular.model import TabularModel
from napari_pe.tabular.schema import Forms, distinct_forms

EXACT_UP_TO = 12
"""With more players than this, orders are sampled. The values then still add up to the score."""
_ORDERS = 32
_ROWS_A_CALL = 8192


def base_value(model: TabularModel) -> float:
    """Return the empty form's score, from which SHAP values add up to any other's."""
    return float(model.score(np.full((1, len(model.card.fields)), np.nan))[0, 0])


def shap_values(
    model: TabularModel, forms: Forms, report: Callable[[int, int], None] = lambda done, total: None
) -> NDArray[np.float64]:
    """Return the values as (form, field). `report` gets the distinct forms done, of all."""
    different, which = distinct_forms(forms)
    # A field at its typical value changes nothing, so it needs no place in the game.
    playing = ~np.isnan(different) & (different != model.card.preprocessor.typical)
    values = np.zeros(different.shape)
    waiting: dict[int, Forms] = {}
    for i, (form, players) in enumerate(zip(different, playing, strict=True)):
        coalitions, _ = _game(int(players.sum()))
        waiting[i] = np.full((len(coalitions), len(form)), np.nan)
        waiting[i][:, players] = np.where(coalitions, form[players], np.nan)
        sizes = np.cumsum([len(partial) for partial in waiting.values()])
        if sizes[-1] >= _ROWS_A_CALL or i + 1 == len(different):
            worth = model.score(np.concatenate(list(waiting.values())))[:, 0]
            for row, own in zip(waiting, np.split(worth, sizes[:-1]), strict=True):
                values[row, playing[row]] = own @ _game(int(playing[row].sum()))[1]
            waiting = {}
            report(i + 1, len(different))
    return values[which]


@cache
def _game(players: int) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    """Return coalitions, and the weight of each one's value in each player's SHAP value."""
    if players <= EXACT_UP_TO:
        inside = np.arange(1 << players)[:, None] >> np.arange(players) & 1 > 0
        others = inside.sum(axis=1, keepdims=True) - inside
        return inside, np.where(inside, 1, -1) / (players * comb(players - 1, others))
    places = np.random.default_rng(0).permuted(np.tile(np.arange(players), (_ORDERS, 1)), axis=1)
    places = np.concatenate([places, players - 1 - places])[:, None]
    joined = np.arange(players + 1)[:, None]
    weights = ((places == joined - 1) * 1.0 - (places == joined)) / len(places)
    return (places < joined).reshape(-1, players), weights.reshape(-1, players)
