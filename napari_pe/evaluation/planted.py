"""Sensitivity to planted clots, against their size and level: tables, a plot and a report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from napari_pe.anatomy.tree import Level
from napari_pe.base.files import replacing_files
from napari_pe.base.report import Report
from napari_pe.base.software import SOFTWARE
from napari_pe.base.tables import write_table
from napari_pe.evaluation.intervals import FEWEST_PATIENTS, estimate, exact_interval, mean_of
from napari_pe.evaluation.report import HEADINGS, NO_HEADLINE, REPORT
from napari_pe.evaluation.scoring import GROUPS

CLOTS, _SENSITIVITY, _PLOT = "clots.csv", "sensitivity.csv", "sensitivity.png"
_SIZES_MM3 = {
    "under 40": 0,
    "40 to 100": 40,
    "100 to 200": 100,
    "200 to 1000": 200,
    "1000 or more": 1000,
}
_PLOTTED = {"size": "Volume (mm³)", "level": "Most proximal level"}
_TITLES = _PLOTTED | {"kind": "Kind", "K": "K", "member": "Member alone"}
_SHORT = {
    "unseen": "Not trained on",
    "trained on": "Trained on (optimistic)",
    "synthetic": "Phantoms",
}
_MADE_UP = (
    "These clots are made up. They lie only where the model finds a well filled artery, and a "
    "model that was trained with planted clots, as the starter was, knows their look. So expect "
    "less on real emboli."
)
_METHOD = (
    "A clot is found when the mask covers a tenth of it. Levels are those of the model's own "
    "arterial tree. Each 95% interval spans both Clopper and Pearson's, over the clots, and that "
    f"of resampling the patients, where there are at least {FEWEST_PATIENTS}."
)


@dataclass(frozen=True, eq=False)
class PlantedEvaluation:
    """`clots` has a row for each clot, and `sensitivity` one for each size, level, K and member.

    `vote` says whose vote it is, and `failed` why each study that was left out failed.
    """

    clots: pd.DataFrame
    sensitivity: pd.DataFrame
    vote: str
    cautions: list[str]
    failed: dict[Path, str]

    @classmethod
    def of(
        cls, clots: pd.DataFrame, members: Sequence[str], vote: str, failed: dict[Path, str]
    ) -> "PlantedEvaluation":
        """Work out the sensitivities, apart for the scans that the model was trained on."""
        table = pd.DataFrame(
            {"group": group, "by": by, "value": value, **_sensitivity(rows)}
            for group in GROUPS
            for by, value, rows in _strata(clots[clots["group"] == group], members)
            if len(rows)
        )
        cautions = [_MADE_UP]
        if "unseen" not in set(clots["group"]):
            cautions.append(NO_HEADLINE)
        if clots.groupby("group")["patient"].nunique().min() < FEWEST_PATIENTS:
            cautions.append(
                f"With under {FEWEST_PATIENTS} patients, an interval holds for those scans alone."
            )
        if failed:
            cautions.append(f"Studies that failed and are left out: {len(failed)}.")
        return cls(clots, table, vote, cautions, failed)

    def text(self) -> str:
        """Return the sensitivity by size and by level, as plain text."""
        parts = [f"Planted clots, searched by {self.vote}."]
        for group, rows in self.sensitivity.groupby("group", sort=False):
            parts.append(f"\n{HEADINGS[str(group)]}")
            parts += (_worded(rows, by).to_string(index=False) for by in _PLOTTED)
        return "\n".join([*parts, "", *self.cautions])

    def figure(self) -> Figure:
        """Plot the sensitivity against size and against level."""
        figure = Figure(figsize=(10, 4.2), layout="constrained")
        orders = {"size": list(_SIZES_MM3), "level": list(get_args(Level))[::-1]}
        groups = list(self.sensitivity["group"].unique())
        for axes, (by, order) in zip(
            figure.subplots(1, 2, sharey=True), orders.items(), strict=True
        ):
            for i, group in enumerate(groups):
                rows = self.sensitivity.query(
                    "by == @by and group == @group", local_dict={"by": by, "group": group}
                )
                x = (
                    np.array([order.index(v) for v in rows["value"]])
                    + (i - (len(groups) - 1) / 2) / 4
                )
                spans = (rows[["low", "high"]].T - rows["sensitivity"]).abs().to_numpy()
                axes.errorbar(
                    x, rows["sensitivity"], spans, fmt="osd"[i], capsize=3, label=_SHORT[group]
                )
                for place, count in zip(x, rows["clots"], strict=True):
                    axes.text(place, 1.05, str(count), ha="center", size=8, color=f"C{i}")
            axes.set_xticks(range(len(order)), order, size=9)
            axes.set(xlabel=_PLOTTED[by], xlim=(-0.5, len(order) - 0.5), ylim=(-0.03, 1.12))
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", alpha=0.3)
        figure.axes[0].set_ylabel("Sensitivity, with 95% interval")
        handles, labels = figure.axes[0].get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
        figure.suptitle(
            f"Synthetic clots, searched by {self.vote}. Numbers count the clots.", size=10
        )
        return figure

    def write(self, out: Path) -> None:
        """Replace the tables, the plot and the report in a folder."""
        report, figure = Report("Sensitivity to planted clots"), self.figure()
        for caution in self.cautions:
            report.text(caution, caution=True)
        report.figure(figure, "Sensitivity against the clots' volume and level")
        for group, rows in self.sensitivity.groupby("group", sort=False):
            report.heading(HEADINGS[str(group)])
            report.text(f"{rows['clots'].max()} clots; patients: {rows['patients'].max()}.")
            for by in _TITLES:
                report.table(_worded(rows, by))
        report.text(f"{_METHOD} {SOFTWARE}.")
        with replacing_files(out, [REPORT, CLOTS, _SENSITIVITY, _PLOT]) as scratch:
            named = self.clots.assign(found_by=self.clots["found_by"].map(" ".join))
            write_table(named, scratch / CLOTS)
            write_table(self.sensitivity, scratch / _SENSITIVITY)
            figure.savefig(scratch / _PLOT, dpi=200, metadata={"Software": None})
            report.save(scratch / REPORT)


def _strata(clots: pd.DataFrame, members: Sequence[str]) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield each set of clots that gets a figure, with the `found` that it is scored by."""
    yield "all", "all", clots
    size = np.searchsorted(list(_SIZES_MM3.values()), clots["volume_mm3"], "right") - 1
    for i, name in enumerate(_SIZES_MM3):
        yield "size", name, clots[size == i]
    for level in get_args(Level)[::-1]:
        yield "level", level, clots[clots["level"] == level]
    for kind in sorted(set(clots["kind"])):
        yield "kind", kind, clots[clots["kind"] == kind]
    for k in range(1, len(members) + 1):
        yield "K", str(k), clots.assign(found=clots["highest_k"] >= k)
    for member in members:
        yield "member", member, clots.assign(found=[member in by for by in clots["found_by"]])


def _sensitivity(clots: pd.DataFrame) -> dict[str, float]:
    """Resampling alone would give clots that were all found an interval from 1 to 1."""
    found = clots["found"].to_numpy(float)
    drawn = estimate(clots, {"share": mean_of(found)})
    low, high = exact_interval(found.mean(), len(found))
    return {
        "patients": clots["patient"].nunique(),
        "clots": len(found),
        "found": int(found.sum()),
        "sensitivity": found.mean(),
        "low": np.fmin(low, drawn["share_low"]),
        "high": np.fmax(high, drawn["share_high"]),
    }


def _worded(table: pd.DataFrame, by: str) -> pd.DataFrame:
    return pd.DataFrame(
        {
            _TITLES[by]: row["value"],
            "Found": f"{row['found']} of {row['clots']}",
            "Sensitivity": "{sensitivity:.2f} ({low:.2f} to {high:.2f})".format_map(row),
        }
        for _, row in table[table["by"] == by].iterrows()
    )
