"""Figures with 95% intervals: from resampling the patients, or exact for a share."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

RESAMPLES = 1000
FEWEST_PATIENTS = 3
"""Fewer get no interval."""
_ROUNDING = 1e-9
Weights = NDArray[np.float64]
Statistic = Callable[[Weights], Any]
"""From (resample, row) counts of each row to one value for each resample."""


def with_interval(*names: str) -> list[str]:
    """Return the columns of some figures: NAME, NAME_low and NAME_high of each."""
    return [name + end for name in names for end in ("", "_low", "_high")]


def estimate(rows: pd.DataFrame, statistics: dict[str, Statistic]) -> dict[str, float]:
    """Return each statistic as NAME, NAME_low and NAME_high.

    Where the resamples agree there is no interval, as that shows only how few the patients are.
    """
    patient, patients = pd.factorize(rows["patient"].to_numpy())
    weights, figures = _resamples(len(patients))[:, patient], dict[str, float]()
    for name, statistic in statistics.items():
        with np.errstate(invalid="ignore", divide="ignore"):
            values = np.asarray(statistic(weights))
        defined = values[1:][np.isfinite(values[1:])]
        low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
        if high - low <= _ROUNDING:
            low = high = np.nan
        figures |= {name: values[0], f"{name}_low": low, f"{name}_high": high}
    return figures


@lru_cache(64)
def _resamples(patients: int) -> Weights:
    """Return how often each patient is drawn, as (resample, patient). Row 0 is the cohort."""
    count = RESAMPLES if patients >= FEWEST_PATIENTS else 0
    drawn = np.random.default_rng(0).multinomial(patients, np.full(patients, 1 / patients), count)
    return np.vstack([np.ones(patients), drawn])


def mean_of(values: ArrayLike, sizes: ArrayLike = 1) -> Statistic:
    """Return the mean of the rows' defined `values`, each weighted by its entry in `sizes`."""
    numbers = np.asarray(values, float)
    counted = np.isfinite(numbers) * np.asarray(sizes, float)
    return lambda weights: weights @ (np.where(counted, numbers, 0) * counted) / (weights @ counted)


def exact_interval(share: float, trials: int) -> tuple[float, float]:
    """Return Clopper and Pearson's 95% interval of a share of so many trials.

    Unlike in `scipy.stats.binomtest`, the successes need not be a whole number.
    """
    successes, others = share * trials, (1 - share) * trials
    low = betaincinv(successes, others + 1, 0.025) if successes else 0.0
    return low, betaincinv(successes + 1, others, 0.975) if others else 1.0


def share_hit(rows: pd.DataFrame, hit: ArrayLike, lesions: ArrayLike = 1) -> dict[str, float]:
    """Return `sensitivity`, from each row's share `hit` of its so many `lesions`.

    Where resampling gives no interval it gets the exact one, with each patient as one trial.
    """
    figures = estimate(rows, {"sensitivity": mean_of(hit, lesions)})
    patients = rows["patient"][np.isfinite(np.asarray(hit, float))].nunique()
    if patients and np.isnan(figures["sensitivity_low"]):
        low, high = exact_interval(figures["sensitivity"], patients)
        figures |= {"sensitivity_low": low, "sensitivity_high": high}
    return figures


def figure_text(row: Mapping[str, Any], name: str, digits: int = 3, *, signed: bool = False) -> str:
    """Word a row's figure with its interval, as in "0.56 [0.41, 0.68]"."""
    value, low, high = (row[column] for column in with_interval(name))
    form = f"{'+' * signed}z.{digits}f"
    interval = "" if np.isnan(low) else f" [{low:{form}}, {high:{form}}]"
    return "-" if np.isnan(value) else f"{value:{form}}{interval}"
