"""An evaluation as one page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from napari_pe.base.report import Report
from napari_pe.base.software import SOFTWARE
from napari_pe.base.warnings import muted_warnings
from napari_pe.consensus.fusion import SPECK_MM3
from napari_pe.consensus.metrics import STRATA
from napari_pe.evaluation import plots
from napari_pe.evaluation.intervals import FEWEST_PATIENTS, RESAMPLES, figure_text
from napari_pe.evaluation.scoring import GROUPS, OTHER_MODEL
from napari_pe.evaluation.sensitivity import ALL
from napari_pe.storage.tags import split_tags

REPORT = "report.html"
HEADINGS = {
    "unseen": "Patients that the model was not trained on",
    "trained on": "Patients that the model was trained on: optimistic, not a result",
    "synthetic": "Synthetic phantoms: not patients",
}
NO_HEADLINE = "No patient here is new to the model, so there is no headline figure."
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
    "false_lesions": "False lesions a scan (all {studies} studies)",
    "false_ml": "False mL ({with_clot} with clot)",
    "missed_ml": "Missed mL ({with_clot} with clot)",
}
_CLOT_FREE = {
    "false_ml": "False mL a scan",
    "candidates": "Candidates a scan",
    "clean": "Left clean",
}
_MASKS = (
    "CIOF, consensus intersection-optimized fusion, is the fused mask: the voxels that at least K "
    "voters marked, less its specks, which are pieces of up to {speck:g} mm³. Majority is the same "
    "with more than half of the voters. Any other method is one voter's own mask with nothing "
    "dropped, so each of its pieces that touches no true lesion is a false lesion, however small."
)
_METHOD = (
    "IoU, Dice, FNR and FPR are means over a study's slices with clot, then over studies. The "
    "shares are of the union of mask and truth, and are what the CIOF paper's Table 2 has as FNR "
    "and FPR. A true lesion is hit when a tenth of it is covered, and a false one touches no true "
    "one. False mL lies over 2 mm from the truth, and missed mL is truth over 2 mm from the mask; "
    "both are means over the studies with clot. "
    f"Brackets are 95% intervals from {RESAMPLES} resamples of the patients; under "
    f"{FEWEST_PATIENTS} patients get none, and with a few they are too narrow. "
    "Nor is there one where all resamples agree, which is no sign of certainty. The share of "
    "lesions hit then has an exact binomial interval with each patient as one trial, as the share "
    "of clot-free scans left clean always has."
)
_SENSITIVITY = (
    "The share of the true lesions that are hit, by their measures. Under each bin are the main "
    "method's hits and the lesions. The probability is the voters' highest, and is not calibrated. "
    "Only a lesion that the main method misses whole has a tag here, to show whether another "
    "method hits it. The tags of parts are in the table of tags."
)
_PAIRED = (
    "Each difference is on the same lesions or scans, and both methods get the same resamples of "
    "the patients. With under three patients, or where all resamples agree, it has no interval, "
    "and its mark is hollow. Alone counts the lesions that only the first, and only the second, "
    "hits."
)
_DIFFERENCES = {
    "sensitivity": "Lesions hit",
    "covered": "Share covered",
    "volume_dice": "Volume Dice",
    "false_lesions": "False lesions a scan",
}


def write_report(
    path: Path, subject: str, tables: Mapping[str, pd.DataFrame], cautions: Sequence[str]
) -> None:
    """Write the tables as a web page, with one section for each group of patients."""
    page = Report(f"Evaluation of {subject}")
    for caution in cautions:
        page.text(caution, caution=True)
    page.text(_MASKS.format(speck=SPECK_MM3))
    page.text(_METHOD)
    for group in GROUPS:
        own = {name: table[table["group"] == group] for name, table in tables.items()}
        if len(own["overall"]) or len(own["comparison"]):
            page.heading(HEADINGS[group])
        if len(own["overall"]):
            _section(page, own)
            _unflagged(page, own["failed-lesions"])
            _tags(page, own["failed-lesions"])
        if len(own["comparison"]):
            _comparison(page, own["comparison"])
    page.text(SOFTWARE)
    page.save(path)


def _texts(table: pd.DataFrame, names: Mapping[str, str]) -> dict[str, list[str]]:
    rows = table.to_dict("records")
    return {title: [figure_text(row, name) for row in rows] for name, title in names.items()}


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
    studies = {"studies": len(main), "with_clot": patients["with_clot"]}
    ours = {name: title.format_map(studies) for name, title in _OURS.items()}
    page.table(pd.DataFrame(methods | _texts(overall, ours)))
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
    overview = plots.overview(tables["by-k"], main)
    page.figure(overview, "IoU against K, FROC, ROC and volume agreement", trim=False)
    unsure = pd.notna(patients["auroc"]) and pd.isna(patients["auroc_low"])
    page.text(
        f"AUROC of the mask's volume as a test for clot: {figure_text(patients, 'auroc')}, from "
        f"{patients['with_clot']} with clot and {patients['without_clot']} without"
        f"{', which are too few to say how sure it is' if unsure else ''}. "
        f"Mean of its volume less the truth's, in mL: {figure_text(patients, 'bias_ml', 2)}."
    )
    page.text(_SENSITIVITY)
    shown = tables["sensitivity"][tables["sensitivity"]["method"].isin(sizes["method"])]
    _with_users_text(page, plots.sensitivity(shown), "The share of lesions hit, by each measure")
    counts = {"Lesion, mm³": "mm3", "Method": "method", "Lesions": "lesions"}
    cells = {title: list(sizes[name]) for title, name in counts.items()}
    page.table(pd.DataFrame(cells | _texts(sizes, {"sensitivity": "Share hit"})))


def _unflagged(page: Report, failed: pd.DataFrame) -> None:
    missed = failed[(failed["kind"] == "missed") & ~failed["part"]]
    if missed["flagged"].notna().any():
        page.text(
            f"Missed lesions: {len(missed)}. Of those, not flagged by the screen, so the members "
            f"never saw them: {(missed['flagged'] == 0).sum()}."
        )


def _tags(page: Report, failed: pd.DataFrame) -> None:
    tagged = failed.assign(Tag=failed["tag"].map(split_tags)).explode("Tag").dropna(subset="Tag")
    if len(tagged):
        page.text("The failures that have been tagged, whole lesions and parts alike:")
        sums = tagged.groupby(["Tag", "kind"])["volume_mm3"].agg(["size", "sum"]).round()
        page.table(sums.astype(int).reset_index().set_axis(["Tag", "Kind", "Count", "mm³"], axis=1))


def _comparison(page: Report, table: pd.DataFrame) -> None:
    main, rows = table["method"].iloc[0], dict[str, dict[str, str]]()
    for row in table[table["by"] == ALL].to_dict("records"):
        cells = rows.setdefault(row["against"], {f"{main} less": row["against"]})
        if title := _DIFFERENCES.get(row["measure"]):
            cells[title] = figure_text(row, "difference", 2, signed=True)
        if row["measure"] == "sensitivity":
            cells["Alone"] = f"{row['only_method']} : {row['only_against']}"
    page.text(f"{main} less each other method. {_PAIRED}")
    page.table(pd.DataFrame(rows[name] for name in sorted(rows, key=lambda m: m != OTHER_MODEL)))
    binned = table[(table["by"] != ALL) & (table["measure"] == "sensitivity")]
    if len(binned):
        description = "The difference in the share of lesions hit, by each measure"
        _with_users_text(page, plots.differences(binned), description)


def _with_users_text(page: Report, figure: Figure, description: str) -> None:
    """The plots' font may lack a tag's script. The tables have it as text."""
    with muted_warnings():
        page.figure(figure, description, trim=False)
