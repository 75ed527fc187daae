"""An evaluation as one page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from napari_pe.base.report import Report
from napari_pe.base.software import SOFTWARE
from napari_pe.consensus.metrics import STRATA
from napari_pe.evaluation.scoring import GROUPS
from napari_pe.evaluation.tables import FEWEST_PATIENTS, RESAMPLES

REPORT = "report.html"
HEADINGS = {
    "unseen": "Patients that the model was not trained on",
    "trained on": "Patients that the model was trained on: optimistic, not a result",
    "synthetic": "Synthetic phantoms: not patients",
}
_TABLE_2 = {
    "slice_iou": "IoU",
    "slice_dice": "Dice",
    "slice_fnr": "FNR",
    "missed_share": "Missed share",
    "false_share": "False share",
}
_OURS = {
    "volume_dice": "Volume Dice",
    "sensitivity": "Lesions hit",
    "false_lesions": "False lesions a scan",
    "false_ml": "False mL",
    "missed_ml": "Missed mL",
}
_CLOT_FREE = {
    "false_ml": "False mL a scan",
    "candidates": "Candidates a scan",
    "clean": "Left clean",
}
_METHOD = (
    "IoU, Dice, FNR and FPR are means over a study's slices with clot, then over studies. The "
    "shares are of the union of mask and truth, and are what the CIOF paper's Table 2 has as FNR "
    "and FPR. A true lesion is hit when a tenth of it is covered, and a false one touches no true "
    "one. False mL lies over 2 mm from the truth, and missed mL is truth over 2 mm from the mask; "
    "both are means over the studies with clot. "
    f"Brackets are 95% intervals from {RESAMPLES} resamples of the patients; under "
    f"{FEWEST_PATIENTS} patients get none, and with a few they are too narrow. "
    "The share of clot-free scans left clean has an exact binomial interval."
)


def figure_text(row: pd.Series, name: str, digits: int = 3) -> str:
    """Word a row's figure with its interval, as in "0.56 [0.41, 0.68]"."""
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    interval = "" if np.isnan(low) else f" [{low:.{digits}f}, {high:.{digits}f}]"
    return "-" if np.isnan(value) else f"{value:.{digits}f}{interval}"


def write_report(
    path: Path, subject: str, tables: Mapping[str, pd.DataFrame], cautions: Sequence[str]
) -> None:
    """Write the tables as a web page, with one section for each group of patients."""
    page = Report(f"Evaluation of {subject}")
    for caution in cautions:
        page.text(caution, caution=True)
    page.text(_METHOD)
    for group in GROUPS:
        own = {name: table[table["group"] == group] for name, table in tables.items()}
        if len(own["overall"]):
            page.heading(HEADINGS[group])
            _section(page, own)
    page.text(SOFTWARE)
    page.save(path)


def _texts(table: pd.DataFrame, names: Mapping[str, str]) -> dict[str, list[str]]:
    return {
        title: [figure_text(row, name) for _, row in table.iterrows()]
        for name, title in names.items()
    }


def _section(page: Report, tables: Mapping[str, pd.DataFrame]) -> None:
    patients, clot_free, ks = tables["patient-level"].iloc[0], tables["clot-free"], tables["by-k"]
    main = tables["studies"][tables["studies"]["method"] == patients["method"]]
    page.text(
        f"Studies with clot: {patients['with_clot']}, and without: {patients['without_clot']}. "
        f"Patients: {main['patient'].nunique()}. "
        f"{patients['method']} is at K = {main['k'].iloc[0]}."
    )
    if patients["with_clot"]:
        _with_clot(page, tables, main)
    if len(clot_free):
        page.text(f"On the clot-free studies ({patients['without_clot']}), every mark is false:")
        methods = {"Method": list(clot_free["method"])}
        page.table(pd.DataFrame(methods | _texts(clot_free, _CLOT_FREE)))
    if len(clot_free) and len(ks) > 1:
        page.text("The clot-free studies at each K, beside the lesions hit in the others:")
        names = {f"clot_free_{name}": title for name, title in _CLOT_FREE.items()}
        names["sensitivity"] = "Lesions hit"
        page.table(pd.DataFrame({"K": list(ks["k"])} | _texts(ks, names)))


def _with_clot(page: Report, tables: Mapping[str, pd.DataFrame], main: pd.DataFrame) -> None:
    overall, strata, sizes = tables["overall"], tables["strata"], tables["detection-by-size"]
    methods, patients = {"Method": list(overall["method"])}, tables["patient-level"].iloc[0]
    page.table(pd.DataFrame(methods | _texts(overall, _OURS)))
    page.text("The paper's Table 2:")
    rest = {
        "FPR": [f"{value:.1e}".replace("nan", "-") for value in overall["slice_fpr"]],
        "s a scan": [f"{value:.1f}".replace("nan", "-") for value in overall["seconds"]],
    }
    page.table(pd.DataFrame(methods | _texts(overall, _TABLE_2) | rest))
    page.text("The paper's Table 3. Of 512 x 512 pixels, small is under 26, and large over 262:")
    for stratum in STRATA:
        own = strata[strata["stratum"] == stratum]
        slices = f"{stratum} ({own['slices'].iloc[0]} slices)"
        methods |= _texts(own, {"iou": f"IoU, {stratum}", "dice": f"Dice, {slices}"})
    page.table(pd.DataFrame(methods))
    page.figure(_plots(tables["by-k"], main), "IoU against K, FROC, ROC and volume agreement")
    page.text(
        f"AUROC of the mask's volume as a test for clot: {figure_text(patients, 'auroc')}. "
        f"Mean of its volume less the truth's, in mL: {figure_text(patients, 'bias_ml', 2)}."
    )
    if len(sizes):
        counts = {"Lesion, mm³": list(sizes["mm3"]), "Lesions": list(sizes["lesions"])}
        page.table(pd.DataFrame(counts | _texts(sizes, {"sensitivity": "Share hit"})))


def _plots(ks: pd.DataFrame, main: pd.DataFrame) -> Figure:
    figure = Figure((10, 7), layout="constrained")
    (iou, froc), (roc, volumes) = figure.subplots(2, 2)
    for name, label in (("slice_iou", "slices with clot"), ("volume_iou", "whole scan")):
        iou.plot(ks["k"], ks[name], "o-", label=label)
        iou.fill_between(ks["k"], ks[f"{name}_low"], ks[f"{name}_high"], alpha=0.15)
    iou.set(title="IoU against K", xlabel="K", ylabel="IoU", ylim=(0, 1), xticks=ks["k"])
    iou.legend()
    froc.plot(ks["false_lesions"], ks["sensitivity"], "o-")
    for _, row in ks.iterrows():
        froc.annotate(f" {row['k']}", (row["false_lesions"], row["sensitivity"]), va="top")
    froc.set(
        title="Lesion FROC, by K",
        xlabel="false lesions a scan",
        ylabel="share of lesions hit",
        ylim=(0, 1.03),
    )
    positive = main["true_ml"] > 0
    if positive.nunique() == 2:
        roc.plot(*roc_curve(positive, main["mask_ml"])[:2], "o-")
    else:
        roc.text(0.5, 0.5, "needs studies with and without clot", ha="center")
    roc.set(
        title="Patient-level ROC, by the mask's volume",
        xlabel="1 - specificity",
        ylabel="sensitivity",
    )
    error = main["mask_ml"] - main["true_ml"]
    volumes.plot((main["mask_ml"] + main["true_ml"]) / 2, error, "o")
    for deviations, style in ((0, "-"), (-1.96, "--"), (1.96, "--")):
        volumes.axhline(
            error.mean() + deviations * np.nan_to_num(error.std()), color="grey", ls=style
        )
    volumes.set(
        title="Clot volume (Bland-Altman)",
        xlabel="mean of mask and truth, mL",
        ylabel="mask - truth, mL",
    )
    return figure
