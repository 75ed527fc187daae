"""A reader study's findings, as a page and as a few lines."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from napari_pe.base.report import Report
from napari_pe.evaluation.intervals import RESAMPLES, figure_text
from napari_pe.evaluation.readers.statistics import FEWEST_STUDIES

_SECTIONS = {
    "agreement": (
        "Agreement between readers",
        "On the studies that both signed: the share with the same conclusion, and Cohen's kappa, "
        "unweighted, over positive, negative and indeterminate.",
    ),
    "all-readers": (
        "Agreement of all readers",
        "On the studies that all signed: the share on which all agree, and Fleiss' kappa.",
    ),
    "lesion-agreement": (
        "Agreement on lesions",
        "Agreement is the share of both readers' accepted lesions that overlap one of the other's. "
        "Dice is the mean over the studies in which either accepted any. Readers who judge the "
        "same candidates share their outlines, so both are higher than for readers who draw alone.",
    ),
    "first-and-final": (
        "First impression against final read",
        "The first impression was given blind, and the final read with the vote. "
        "The last columns count the conclusions that changed.",
    ),
    "accuracy": (
        "Accuracy",
        "Against the truth, by study. An indeterminate conclusion counts as wrong.",
    ),
    "accuracy-change": (
        "Accuracy before and after seeing the vote",
        "On the same studies, with Bonett and Price's interval and McNemar's exact test. "
        "A second look can help without any vote, so not all of a change need be the model's.",
    ),
    "lesion-accuracy": (
        "Accuracy by lesion",
        "A true lesion is hit when accepted lesions cover a tenth of it. "
        "An accepted lesion is false when it touches no true one.",
    ),
    "left-out": ("Left out", "All that does not count in some figure, and why."),
}
_METHOD = (
    "Brackets are 95% intervals: exact binomial ones for shares of studies, and for kappa and "
    f"lesions from {RESAMPLES} resamples of the studies. Those need {FEWEST_STUDIES} studies, and "
    "some that differ. Studies are taken as independent. A dash is a figure that is undefined, "
    "as kappa is when every conclusion is the same. Research software, not a medical device."
)


@dataclass(frozen=True)
class ReaderStudy:
    """`tables` are the CSV files as data frames, by name."""

    tables: dict[str, pd.DataFrame]

    @property
    def cautions(self) -> list[str]:
        """What was left out, and what else a reader of the figures must know."""
        reads, said = self.tables["reads"], []
        left_out = self.tables["left-out"].itertuples()
        for (part, why), count in Counter((r.left_out_of, r.reason) for r in left_out).items():
            said.append(f"Left out of {part} ({count}): {why.rstrip('.')}.")
        if reads["reader"].nunique() < 2:
            said.append("Only one reader has signed, so there is no agreement to measure.")
        if reads["truth"].isna().all():
            said.append("No study has a truth, so there is no accuracy. Give one as --truth.")
        elif not (reads["truth"] == "negative").any():
            said.append("No study is known to be clot-free, so there is no specificity.")
        counts = {
            "were not read blind, so their reader could see any truth, and the other reads": (
                reads["first_impression"].isna().sum()
            ),
            "were signed again, after a signature had shown any truth and the other reads": (
                reads["signed_again"].sum()
            ),
            "have unsure lesions, which count as not accepted": (reads["unsure_lesions"] > 0).sum(),
        }
        return said + [f"{n} of {len(reads)} reads {what}." for what, n in counts.items() if n]

    def text(self) -> str:
        """Return the main figures and the cautions, a line each."""
        reads = self.tables["reads"]
        lines = [
            f"Signed reads: {len(reads)}. Studies: {reads['study'].nunique()}. "
            f"Readers: {reads['reader'].nunique()}."
        ]
        lines += [
            f"{row.reader} and {row.other_reader}, {row.read} of {row.studies} studies: "
            f"kappa {_said(row, 'kappa')}, agreement {_said(row, 'agreement')}"
            for row in self._rows("agreement")
        ]
        lines += [
            f"{row.reader} and {row.other_reader}, {row.lesions} and {row.other_lesions} lesions: "
            f"agreement {_said(row, 'agreement')}"
            for row in self._rows("lesion-agreement")
        ]
        lines += [
            f"{row.reader} changed {row.to_positive + row.to_negative + row.to_indeterminate} of "
            f"{row.studies} first impressions"
            for row in self._rows("first-and-final")
        ]
        lines += [
            f"{row.reader}, {row.read}: "
            f"sensitivity {_said(row, 'sensitivity')} of {row.with_clot}, "
            f"specificity {_said(row, 'specificity')} of {row.clot_free}"
            for row in self._rows("accuracy")
        ]
        return "\n".join([*lines, *self.cautions])

    def save_report(self, path: Path) -> None:
        """Write the page."""
        page = Report("Reader study")
        page.text(self.text().splitlines()[0])
        for caution in self.cautions:
            page.text(caution, caution=True)
        for name, (heading, explanation) in _SECTIONS.items():
            if not self.tables[name].empty:
                page.heading(heading)
                page.text(explanation)
                page.table(_worded(self.tables[name]))
        page.heading("Method")
        page.text(_METHOD)
        page.save(path)

    def _rows(self, name: str) -> list[pd.Series]:
        return [row for _, row in self.tables[name].iterrows()]


def _said(row: pd.Series, name: str) -> str:
    return figure_text(row, name, 2)


def _worded(table: pd.DataFrame) -> pd.DataFrame:
    """Put each figure and its interval into one cell."""
    worded = table[[c for c in table if not c.endswith(("_low", "_high"))]].copy()
    for name in worded:
        if f"{name}_low" in table:
            worded[name] = [_said(row, name) for _, row in table.iterrows()]
        elif name in ("first", "final"):
            worded[name] = table[name].map("{:.2f}".format)
    return worded.rename(columns=lambda name: name.replace("_", " ").capitalize())
