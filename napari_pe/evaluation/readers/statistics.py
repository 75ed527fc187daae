"""Kappa, shares and paired differences, each with a 95% interval. What is undefined is NaN."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.stats import binomtest, norm

from napari_pe.evaluation.intervals import Statistic, Weights, estimate, exact_interval, mean_of
from napari_pe.review.record import Conclusion

CONCLUSIONS: tuple[Conclusion, ...] = get_args(Conclusion)
FEWEST_STUDIES = 10
"""Resampling fewer gives an interval that is far too narrow, so they get none."""
Figures = dict[str, float]
"""A figure as NAME, and its interval as NAME_low and NAME_high."""


def cohen_kappa(one: Sequence[Conclusion], other: Sequence[Conclusion]) -> Figures:
    """Return the unweighted kappa of two lists of conclusions on the same studies."""
    first, second = _one_hot(one), _one_hot(other)

    def kappa(weights: Weights) -> Any:
        shares = weights / weights.sum(axis=1, keepdims=True)
        chance = ((shares @ first) * (shares @ second)).sum(axis=1)
        return _beyond_chance(shares @ (first * second).sum(axis=1), chance)

    return _resampled("kappa", kappa, len(one))


def fleiss_kappa(counts: ArrayLike) -> Figures:
    """Return the kappa of several readers. `counts` is (study, category), of readers."""
    counts = np.asarray(counts, float)
    readers = counts.sum(axis=1)
    pairs_agreeing = (counts * (counts - 1)).sum(axis=1) / (readers * (readers - 1))

    def kappa(weights: Weights) -> Any:
        shares = weights / weights.sum(axis=1, keepdims=True)
        chance = np.square(shares @ (counts / readers[:, None])).sum(axis=1)
        return _beyond_chance(shares @ pairs_agreeing, chance)

    return _resampled("kappa", kappa, len(counts))


def ratio(name: str, parts: ArrayLike, wholes: ArrayLike) -> Figures:
    """Return one sum over another, where each study has an entry in both.

    A study's lesions are not independent, so it is the studies that are resampled.
    """
    above, below = np.asarray(parts, float), np.asarray(wholes, float)
    above, below = above[below > 0], below[below > 0]
    return _resampled(name, mean_of(above / below, below), len(below))


def share(name: str, outcomes: Sequence[bool]) -> Figures:
    """Return the share that is true, with Clopper and Pearson's exact interval."""
    if not len(outcomes):
        return _figures(name)
    value = sum(outcomes) / len(outcomes)
    return _figures(name, value, *exact_interval(value, len(outcomes)))


def paired_change(before: Sequence[bool], after: Sequence[bool]) -> Figures:
    """Return how a share changed on the same studies, and McNemar's exact two-sided p.

    The interval is Bonett and Price's, which does not shrink to nothing when no study changes.
    """
    pairs = list(zip(before, after, strict=True))
    gained, lost, count = pairs.count((False, True)), pairs.count((True, False)), len(pairs)
    counts = {"gained": gained, "lost": lost}
    if not count:
        return counts | _figures("change") | {"p": np.nan}
    up, down = (gained + 1) / (count + 2), (lost + 1) / (count + 2)
    reach = norm.ppf(0.975) * np.sqrt((up + down - (up - down) ** 2) / (count + 2))
    ends = np.clip([up - down - reach, up - down + reach], -1, 1)
    p = binomtest(gained, gained + lost).pvalue if gained + lost else 1.0
    return counts | _figures("change", (gained - lost) / count, *ends) | {"p": p}


def _one_hot(conclusions: Sequence[Conclusion]) -> NDArray[np.float64]:
    return np.eye(len(CONCLUSIONS))[[CONCLUSIONS.index(one) for one in conclusions]]


def _beyond_chance(observed: Any, chance: Any) -> Any:
    return np.where(np.isclose(chance, 1), np.nan, (observed - chance) / (1 - chance))


def _resampled(name: str, statistic: Statistic, studies: int) -> Figures:
    """Where every resample gives one value, as when readers always agree, that is no interval."""
    if not studies:
        return _figures(name)
    figures = estimate(pd.DataFrame({"patient": range(studies)}), {name: statistic})
    if studies < FEWEST_STUDIES:
        return _figures(name, figures[name])
    return figures


def _figures(
    name: str, value: float = np.nan, low: float = np.nan, high: float = np.nan
) -> Figures:
    return {name: float(value), f"{name}_low": float(low), f"{name}_high": float(high)}
