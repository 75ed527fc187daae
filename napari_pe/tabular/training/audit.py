"""Finding fields that give the target away.

A strong predictor is no leak; a near-certain rule is. A rule splits the studies in two, and is
near-certain when even the cautious end of its odds ratio is beyond what honest findings reach.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from napari_pe.base.errors import InputError
from napari_pe.tabular.schema import FormField
from napari_pe.tabular.training.dataset import Counts, Dataset, Indices

_ALONE_ODDS, _TOGETHER_ODDS = 100, 300
# Far in its tail any good measurement is near-certain, so such rules must also be broad: this is
# their least sensitivity + specificity - 1.
_NUMBER_BREADTH, _TOGETHER_BREADTH = 0.3, 0.5
_CUTS_ALONE, _BINS_TOGETHER = 200, 8
_MAX_GROUPS = 5000


@dataclass(frozen=True)
class Leak:
    """Fields that give the target away, with the rule by which they do, in words."""

    fields: tuple[FormField, ...]
    rule: str

    def __str__(self) -> str:
        return f"{' + '.join(c for field in self.fields for c in field.columns)} ({self.rule})"


def audit(dataset: Dataset, *, keep: bool) -> tuple[str, ...]:
    """Refuse a dataset that leaks or, if the user keeps them, return the leaking fields' names."""
    leaks = find_leaks(dataset)
    if leaks and not keep:
        raise InputError(
            f"These columns give the target away: {'; '.join(map(str, leaks))}.\n"
            "Leave each out with --drop COLUMN, or keep them on purpose with --keep-leaks."
        )
    return tuple(dict.fromkeys(field.name for leak in leaks for field in leak.fields))


def find_leaks(dataset: Dataset) -> list[Leak]:
    """Return the fields that leak alone, and then the pairs and triples among the others."""
    # Each study counts once, however many rows it has.
    share = 1 / np.bincount(dataset.study_of, dataset.totals)[dataset.study_of]
    outcomes = np.array([dataset.positives * share, dataset.negatives * share])
    values = dataset.forms[dataset.form_of].T
    leaks, bins = [], {}
    for field, column in zip(dataset.schema, values, strict=True):
        if rule := _rule_alone(field, column, outcomes):
            leaks.append(Leak((field,), rule))
        else:
            bins[field] = _binned(column, None if field.choices else _BINS_TOGETHER)

    half = dataset.folds(2, seed=0) == 0
    for size in (2, 3):
        if math.comb(len(bins), size) > _MAX_GROUPS:
            break
        for fields in itertools.combinations(list(bins), size):
            if any(set(leak.fields) <= set(fields) for leak in leaks):
                continue
            cell = np.ravel_multi_index(
                [bins[f] for f in fields], [bins[f].max() + 1 for f in fields]
            )
            if _leak_together(np.asarray(cell), outcomes, half):
                leaks.append(Leak(fields, "together they all but decide the target"))
    return leaks


def _rule_alone(field: FormField, values: Counts, outcomes: Counts) -> str | None:
    rules = {"empty": np.isnan(values)}
    rules |= {choice.label: values == i for i, choice in enumerate(field.choices)}
    breadth = [0.0] * len(rules)
    if not field.choices:
        shares = np.linspace(0, 1, _CUTS_ALONE)
        by_class = (values[(outcome > 0) & ~np.isnan(values)] for outcome in outcomes)
        cuts = [np.quantile(v, shares, method="lower") for v in by_class if len(v)]
        rules |= {f"over {cut:g}": values > cut for cut in np.unique(cuts)}
        breadth += [_NUMBER_BREADTH] * (len(rules) - 1)
    inside = np.array([outcomes @ rule for rule in rules.values()]).T
    odds = _cautious_odds(inside, outcomes.sum(axis=1), np.array(breadth))
    if odds.max() < _ALONE_ODDS:
        return None
    # A rule and its opposite tie; the one that names a value, such as "Yes", comes later.
    best = np.flatnonzero(np.isclose(odds, odds.max()))[-1]
    within, beyond = inside[:, best], np.abs(outcomes.sum(axis=1) - inside[:, best])
    return (
        f"the target is {within[0] / within.sum():.1%} where it is {list(rules)[best]}, "
        f"otherwise {beyond[0] / beyond.sum():.1%}"
    )


def _leak_together(cell: Indices, outcomes: Counts, half: NDArray[np.bool_]) -> bool:
    """Rank the cells on half of the studies and judge on the rest, so that chance finds no rule."""
    ranked, tested = (
        np.array([np.bincount(cell[part], o[part], cell.max() + 1) for o in outcomes])
        for part in (half, ~half)
    )
    prevalence = ranked[0].sum() / ranked.sum()
    rate = (ranked[0] + prevalence) / (ranked.sum(axis=0) + 1)
    inside = tested[:, np.argsort(-rate)].cumsum(axis=1)
    return bool(_cautious_odds(inside, inside[:, -1], _TOGETHER_BREADTH).max() >= _TOGETHER_ODDS)


def _binned(values: Counts, bins: int | None) -> Indices:
    if bins:
        edges = np.nanquantile(values, np.arange(1, bins) / bins)
        values = np.where(np.isnan(values), np.nan, np.searchsorted(edges, values))
    return np.unique(values, return_inverse=True)[1]


def _cautious_odds(inside: Counts, totals: Counts, least_breadth: Counts | float) -> Counts:
    """Return each rule's odds ratio from 95% bounds; infinite if it never errs, 0 if too narrow.

    `inside` is (class, rule), with the positives first.
    """
    outside = np.maximum(totals[:, None] - inside, 0)
    breadth = inside[0] / totals[0] - inside[1] / totals[1]
    likelier, other = np.where(breadth > 0, inside, outside), np.where(breadth > 0, outside, inside)
    broad = (np.abs(breadth) >= least_breadth) & (np.abs(breadth) > 1e-9)
    low = betaincinv(likelier[0, broad], likelier[1, broad] + 1, 0.05)
    high = betaincinv(other[0, broad] + 1, other[1, broad], 0.95)
    odds = np.zeros(len(breadth))
    odds[broad] = low / (1 - low) * (1 - high) / high
    return np.where(np.abs(breadth) > 1 - 1e-9, np.inf, odds)
