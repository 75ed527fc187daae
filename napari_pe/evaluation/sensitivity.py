"""Which lesions each method finds, by their measures; and two methods on the same lesions."""

from collections.abc import Collection, Iterator
from typing import Any, get_args

import numpy as np
import pandas as pd

from napari_pe.anatomy.tree import Level
from napari_pe.consensus.metrics import HIT_SHARE
from napari_pe.evaluation.intervals import estimate, mean_of, share_hit, with_interval
from napari_pe.evaluation.tables import SIZES_MM3, each
from napari_pe.storage.tags import split_tags

BINS: dict[str, dict[str, float]] = {
    "volume_mm3": SIZES_MM3,
    "artery_mm": {"under 3": 0, "3 to 6": 3, "6 to 12": 6, "12 or more": 12},
    "hu_below_lumen": {
        "under 150": -np.inf,
        "150 to 300": 150,
        "300 to 450": 300,
        "450 or more": 450,
    },
    "probability": {"under 0.1": 0, "0.1 to 0.5": 0.1, "0.5 to 0.9": 0.5, "0.9 or more": 0.9},
}
"""Each measure's bins, with their lower edges."""
ALL, UNKNOWN, UNTAGGED = "all", "not known", "no tag"
MEASURES = ("volume_mm3", "level", "artery_mm", "hu_below_lumen", "probability", "tag")
STUDY_MEASURES = ("slice_dice", "volume_dice", "false_lesions", "false_ml", "missed_ml")
_BINNED = ("group", "method", "by", "bin", "patients")


def sensitivity(lesions: pd.DataFrame, covered: pd.DataFrame) -> pd.DataFrame:
    """The share of the true lesions that each method hits, and the mean share of one covered.

    `covered` has a column for each method, and the index of `lesions`.
    """
    rows = []
    for key, own in _bins(lesions):
        shares = {method: covered[method].loc[own.index] for method in covered}
        for method, share in shares.items():
            rows.append(key | {"method": method, "lesions": len(own)} | _found(own, share))
    columns = [*_BINNED, "lesions", "hit", *with_interval("sensitivity", "covered")]
    return pd.DataFrame(rows, columns=columns)


def compare_lesions(
    lesions: pd.DataFrame, covered: pd.DataFrame, main: str, in_bins: Collection[str]
) -> list[dict[str, Any]]:
    """Return rows that set `main` against each other method, and bin by bin against `in_bins`."""
    rows = []
    for key, own in _bins(lesions):
        others = (m for m in covered if m != main and (key["by"] == ALL or m in in_bins))
        for other in others:
            first, second = (covered[method].loc[own.index] for method in (main, other))
            hits = first >= HIT_SHARE, second >= HIT_SHARE
            about = key | {"method": main, "against": other, "count": len(own)}
            only = {
                "only_method": (hits[0] & ~hits[1]).sum(),
                "only_against": (hits[1] & ~hits[0]).sum(),
            }
            rows.append(about | {"measure": "sensitivity"} | _paired(own, *hits) | only)
            rows.append(about | {"measure": "covered"} | _paired(own, first, second))
    return rows


def compare_studies(main: pd.DataFrame, other: pd.DataFrame) -> list[dict[str, Any]]:
    """Return rows that set two methods' figures against each other. Both have the same studies.

    As in the overall table, only the false lesions are counted on clot-free studies too.
    """
    rows = []
    for key, own in each(other, "method"):
        for measure in STUDY_MEASURES:
            used = own if measure == "false_lesions" else own[own["true_ml"] > 0]
            if len(used):
                paired = main.loc[used.index]
                about = {"method": paired["method"].iloc[0], "against": key["method"]}
                about |= {"measure": measure, "by": ALL, "bin": ALL, "count": len(used)}
                figures = _paired(used, paired[measure], used[measure])
                rows.append(key | about | {"patients": used["patient"].nunique()} | figures)
    return rows


def comparison_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Put the rows of `compare_lesions` and `compare_studies` into one table."""
    counts = ["only_method", "only_against"]
    columns = ["group", "method", "against", "measure", "by", "bin", "patients", "count"]
    columns += ["value", "against_value", *with_interval("difference"), *counts]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(counts, "Int64"))


def _bins(lesions: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Yield each group's lesions, and then each bin's. One with two tags is in both bins."""
    for key, rows in each(lesions[["group", "patient", *MEASURES]]):
        chosen = {(ALL, ALL): np.ones(len(rows), bool)}
        for by in MEASURES:
            chosen |= {(by, name): inside for name, inside in _binned(rows[by], by)}
        for (by, name), inside in chosen.items():
            if inside.any():
                own = rows[["patient"]][inside]
                yield key | {"by": by, "bin": name, "patients": own["patient"].nunique()}, own


def _binned(values: pd.Series, by: str) -> Iterator[tuple[str, Any]]:
    if by == "tag":
        tags = [split_tags(text) or [UNTAGGED] for text in values]
        for tag in sorted(set().union(*tags), key=lambda tag: (tag == UNTAGGED, tag.casefold())):
            yield tag, np.array([tag in own for own in tags])
        return
    known = values.notna().to_numpy()
    if by == "level":
        for level in (*get_args(Level), "outside"):
            yield level, (values == level).to_numpy()
    else:
        place = np.digitize(values.to_numpy(float, na_value=np.nan), list(BINS[by].values())) - 1
        for i, name in enumerate(BINS[by]):
            yield name, known & (place == i)
    yield UNKNOWN, ~known


def _found(lesions: pd.DataFrame, covered: pd.Series) -> dict[str, float]:
    hit = covered.to_numpy() >= HIT_SHARE
    figures = share_hit(lesions, hit) | estimate(lesions, {"covered": mean_of(covered)})
    return {"hit": hit.sum()} | figures


def _paired(rows: pd.DataFrame, first: pd.Series, second: pd.Series) -> dict[str, float]:
    """Both methods get the same resamples, so what a patient does to both cancels."""
    a, b = first.to_numpy(float), second.to_numpy(float)
    figures = estimate(rows, {"difference": mean_of(a - b)})
    return {"value": a.mean(), "against_value": b.mean()} | figures
