"""A cohort's figures, each with a 95% interval from resampling its patients."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import beta
from sklearn.metrics import roc_auc_score

from napari_pe.consensus.metrics import STRATA

RESAMPLES = 1000
FEWEST_PATIENTS = 3
"""Fewer get no interval."""
_SIZES_MM3 = {"under 20": 0, "20 to 100": 20, "100 to 1000": 100, "1000 or more": 1000}
_MEANS = ("slice_iou", "slice_dice", "slice_fnr", "slice_fpr", "missed_share", "false_share")
_CLOT_FREE = (
    "studies",
    *(name + end for name in ("false_ml", "candidates", "clean") for end in ("", "_low", "_high")),
)
Weights = NDArray[np.float64]
Statistic = Callable[[Weights], Any]
"""From (resample, row) counts of each row to one value for each resample."""


def estimate(rows: pd.DataFrame, statistics: dict[str, Statistic]) -> dict[str, float]:
    """Return each statistic as NAME, NAME_low and NAME_high."""
    patient, patients = pd.factorize(rows["patient"])
    count, figures = len(patients), dict[str, float]()
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = np.vstack([np.ones(len(rows)), drawn[:, patient]])
    for name, statistic in statistics.items():
        with np.errstate(invalid="ignore", divide="ignore"):
            value, *others = statistic(weights)
        defined = np.array(others)[np.isfinite(others)]
        enough = count >= FEWEST_PATIENTS and len(defined)
        low, high = np.percentile(defined, [2.5, 97.5]) if enough else (np.nan, np.nan)
        figures |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return figures


def _mean(values: pd.Series, sizes: pd.Series | None = None) -> Statistic:
    numbers = values.to_numpy(float, na_value=np.nan)
    counted = np.isfinite(numbers) * (1 if sizes is None else sizes.to_numpy(float))
    return lambda weights: weights @ (np.nan_to_num(numbers) * counted) / (weights @ counted)


def _detection(rows: pd.DataFrame) -> dict[str, Statistic]:
    return {
        "sensitivity": _mean(rows["hit_lesions"] / rows["true_lesions"], rows["true_lesions"]),
        "false_lesions": _mean(rows["false_lesions"]),
    }


def _stray_volumes(rows: pd.DataFrame) -> dict[str, Statistic]:
    """Over the studies with clot, so that no number of clean chests can dilute them."""
    return {name: _mean(rows[name], rows["true_ml"] > 0) for name in ("false_ml", "missed_ml")}


def _false_alarms(rows: pd.DataFrame) -> dict[str, float]:
    """Return the figures of the clot-free studies among `rows`.

    The share left clean gets Clopper and Pearson's interval, with each patient as one trial.
    Resampling would give three clean chests out of three an interval from 1 to 1.
    """
    if (rows := rows[rows["true_ml"] == 0]).empty:
        return dict.fromkeys(_CLOT_FREE, np.nan) | {"studies": 0}
    trials, share = rows["patient"].nunique(), (rows["candidates"] == 0).mean()
    clean, marked = share * trials, (1 - share) * trials
    low = beta.ppf(0.025, clean, marked + 1) if clean else 0.0
    high = beta.ppf(0.975, clean + 1, marked) if marked else 1.0
    return {
        "studies": len(rows),
        **estimate(rows, {name: _mean(rows[name]) for name in ("false_ml", "candidates")}),
        **{"clean": share, "clean_low": low, "clean_high": high},
    }


def _each(frame: pd.DataFrame, *keys: str) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    for values, rows in frame.groupby(["group", *keys], sort=False, observed=True):
        yield dict(zip(("group", *keys), values, strict=True)), rows


def overall(methods: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 2, with volume Dice, lesions, and false and missed volume."""
    return pd.DataFrame(
        key
        | {"studies": len(rows), "seconds": rows["seconds"].mean()}
        | estimate(
            rows,
            {name: _mean(rows[name]) for name in (*_MEANS, "volume_dice")}
            | _detection(rows)
            | _stray_volumes(rows),
        )
        for key, rows in _each(methods, "method")
    )


def clot_free(methods: pd.DataFrame) -> pd.DataFrame:
    """On scans without clot: false mL and candidates a scan, and the share with no candidate."""
    negatives = methods[methods["true_ml"] == 0]
    rows = [key | _false_alarms(rows) for key, rows in _each(negatives, "method")]
    return pd.DataFrame(rows, columns=["group", "method", *_CLOT_FREE])


def by_stratum(methods: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 3. Every slice of a stratum counts the same."""
    return pd.DataFrame(
        key
        | {"stratum": stratum, "slices": (sizes := rows[f"{stratum}_slices"]).sum()}
        | estimate(
            rows, {rate: _mean(rows[f"{stratum}_{rate}"], sizes) for rate in ("iou", "dice")}
        )
        for key, rows in _each(methods, "method")
        for stratum in STRATA
    )


def by_k(ks: pd.DataFrame) -> pd.DataFrame:
    """What each K gains and loses: overlap, lesions, volumes, and the clot-free scans."""
    return pd.DataFrame(
        key
        | estimate(
            rows,
            {name: _mean(rows[name]) for name in ("slice_iou", "volume_iou")}
            | _detection(rows)
            | _stray_volumes(rows),
        )
        | {f"clot_free_{name}": value for name, value in _false_alarms(rows).items()}
        for key, rows in _each(ks, "k")
    )


def by_size(lesions: pd.DataFrame) -> pd.DataFrame:
    """The share of the true lesions that are hit, by their volume."""
    edges = [*_SIZES_MM3.values(), np.inf]
    sized = lesions.assign(
        mm3=pd.cut(lesions["volume_mm3"], edges, right=False, labels=list(_SIZES_MM3))
    )
    rows = [
        key
        | {"lesions": len(own), "hit": own["hit"].sum()}
        | estimate(own, {"sensitivity": _mean(own["hit"])})
        for key, own in _each(sized.sort_values("volume_mm3"), "mm3")
    ]
    columns = [
        "group",
        "mm3",
        "lesions",
        "hit",
        "sensitivity",
        "sensitivity_low",
        "sensitivity_high",
    ]
    return pd.DataFrame(rows, columns=columns)


def by_patient(main: pd.DataFrame) -> pd.DataFrame:
    """How well the mask's volume tells studies with clot from others, and matches the truth's."""
    return pd.DataFrame(key | _volumes(rows) for key, rows in _each(main, "method"))


def _volumes(rows: pd.DataFrame) -> dict[str, float]:
    positive, error = rows["true_ml"].to_numpy() > 0, rows["mask_ml"] - rows["true_ml"]

    def auroc(weights: Weights) -> list[float]:
        return [
            roc_auc_score(positive, rows["mask_ml"], sample_weight=own)
            if own[positive].any() and own[~positive].any()
            else np.nan
            for own in weights
        ]

    reach = 1.96 * error.std()
    return {
        "with_clot": positive.sum(),
        "without_clot": (~positive).sum(),
        **estimate(
            rows, {"auroc": auroc, "bias_ml": _mean(error), "absolute_error_ml": _mean(error.abs())}
        ),
        "lower_limit_ml": error.mean() - reach,
        "upper_limit_ml": error.mean() + reach,
    }
