"""A cohort's tables: overall, by stratum, by K, by size and by patient."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from napari_pe.consensus.metrics import STRATA
from napari_pe.evaluation.intervals import (
    FEWEST_PATIENTS,
    Weights,
    estimate,
    exact_interval,
    mean_of,
    share_hit,
    with_interval,
)

SIZES_MM3: dict[str, float] = {
    "under 20": 0,
    "20 to 100": 20,
    "100 to 1000": 100,
    "1000 or more": 1000,
}
_MEANS = ("slice_iou", "slice_dice", "slice_fnr", "slice_fpr", "missed_share", "false_share")
_CLOT_FREE = ("studies", *with_interval("false_ml", "candidates", "clean"))


def _detection(rows: pd.DataFrame) -> dict[str, float]:
    """The volumes are over the studies with clot, so that no clean chests can dilute them."""
    volumes = {name: mean_of(rows[name], rows["true_ml"] > 0) for name in ("false_ml", "missed_ml")}
    hit = share_hit(rows, rows["hit_lesions"] / rows["true_lesions"], rows["true_lesions"])
    return hit | estimate(rows, {"false_lesions": mean_of(rows["false_lesions"])} | volumes)


def _false_alarms(rows: pd.DataFrame) -> dict[str, float]:
    """Return the figures of the clot-free studies among `rows`.

    The share left clean gets Clopper and Pearson's interval, with each patient as one trial.
    Resampling would give three clean chests out of three an interval from 1 to 1.
    """
    if (rows := rows[rows["true_ml"] == 0]).empty:
        return dict.fromkeys(_CLOT_FREE, np.nan) | {"studies": 0}
    share = (rows["candidates"] == 0).mean()
    low, high = exact_interval(share, rows["patient"].nunique())
    return {
        "studies": len(rows),
        **estimate(rows, {name: mean_of(rows[name]) for name in ("false_ml", "candidates")}),
        **{"clean": share, "clean_low": low, "clean_high": high},
    }


def each(frame: pd.DataFrame, *keys: str) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Yield the rows of each group of patients and each value of `keys`, with those values."""
    for values, rows in frame.groupby(["group", *keys], sort=False, observed=True):
        yield dict(zip(("group", *keys), values, strict=True)), rows


def overall(methods: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 2, with volume Dice, lesions, and false and missed volume."""
    return pd.DataFrame(
        key
        | {"studies": len(rows), "seconds": rows["seconds"].mean()}
        | estimate(rows, {name: mean_of(rows[name]) for name in (*_MEANS, "volume_dice")})
        | _detection(rows)
        for key, rows in each(methods, "method")
    )


def clot_free(methods: pd.DataFrame) -> pd.DataFrame:
    """On scans without clot: false mL and candidates a scan, and the share with no candidate."""
    negatives = methods[methods["true_ml"] == 0]
    rows = [key | _false_alarms(rows) for key, rows in each(negatives, "method")]
    return pd.DataFrame(rows, columns=["group", "method", *_CLOT_FREE])


def by_stratum(methods: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 3. Every slice of a stratum counts the same."""
    return pd.DataFrame(
        key
        | {"stratum": stratum, "slices": (sizes := rows[f"{stratum}_slices"]).sum()}
        | estimate(
            rows, {rate: mean_of(rows[f"{stratum}_{rate}"], sizes) for rate in ("iou", "dice")}
        )
        for key, rows in each(methods, "method")
        for stratum in STRATA
    )


def by_k(ks: pd.DataFrame) -> pd.DataFrame:
    """What each K gains and loses: overlap, lesions, volumes, and the clot-free scans."""
    return pd.DataFrame(
        key
        | estimate(rows, {name: mean_of(rows[name]) for name in ("slice_iou", "volume_iou")})
        | _detection(rows)
        | {f"clot_free_{name}": value for name, value in _false_alarms(rows).items()}
        for key, rows in each(ks, "k")
    )


def by_size(sensitivity: pd.DataFrame, methods: Collection[str]) -> pd.DataFrame:
    """The share of the true lesions that some methods hit, by their volume."""
    rows = sensitivity[(sensitivity["by"] == "volume_mm3") & sensitivity["method"].isin(methods)]
    columns = ["group", "mm3", "lesions", "hit", *with_interval("sensitivity"), "method"]
    return rows.rename(columns={"bin": "mm3"})[columns].reset_index(drop=True)


def by_patient(methods: pd.DataFrame) -> pd.DataFrame:
    """How well the mask's volume tells studies with clot from others, and matches the truth's."""
    return pd.DataFrame(key | _volumes(rows) for key, rows in each(methods, "method"))


def _volumes(rows: pd.DataFrame) -> dict[str, float]:
    positive, error = rows["true_ml"].to_numpy() > 0, rows["mask_ml"] - rows["true_ml"]

    def auroc(weights: Weights) -> Weights:
        """The chance that a study with clot has the larger mask, with a tie as half."""
        volumes = rows["mask_ml"].to_numpy()
        wins = (np.sign(volumes[positive, None] - volumes[~positive]) + 1) / 2
        sick, well = weights[:, positive], weights[:, ~positive]
        return np.asarray((sick @ wins * well).sum(axis=1) / (sick.sum(axis=1) * well.sum(axis=1)))

    reach, ranked = 1.96 * error.std(), estimate(rows, {"auroc": auroc})
    # Resampling cannot show how a class varies if it has only a patient or two.
    if min(rows["patient"][own].nunique() for own in (positive, ~positive)) < FEWEST_PATIENTS:
        ranked |= {"auroc_low": np.nan, "auroc_high": np.nan}
    return {
        "with_clot": positive.sum(),
        "without_clot": (~positive).sum(),
        **ranked,
        **estimate(rows, {"bias_ml": mean_of(error), "absolute_error_ml": mean_of(error.abs())}),
        "lower_limit_ml": error.mean() - reach,
        "upper_limit_ml": error.mean() + reach,
    }
