"""What the one-page report says, whichever form it takes."""

from dataclasses import dataclass

import pandas as pd

from napari_pe.base.software import SOFTWARE
from napari_pe.io.dicom.tags import read_tags
from napari_pe.review.cautions import cautions
from napari_pe.review.lesions import LABELS, Candidate
from napari_pe.review.review import Review

TITLE = "Pulmonary embolism: second read"


@dataclass(frozen=True, eq=False)
class Summary:
    """A report's content: its facts by their headings, its cautions and its lesions."""

    facts: dict[str, str]
    cautions: list[str]
    lesions: list[Candidate]
    """Without the rejected ones; by verdict, then the largest first."""
    footer: str

    def table(self) -> pd.DataFrame:
        """Return the lesions as the report's table, with every cell as text."""
        rows = [
            {
                "No.": str(row.number),
                "Verdict": f"UNREVIEWED{' +' * row.adjoins}"
                if row.verdict == "unreviewed"
                else row.verdict,
                "Side": row.side,
                "Level": row.level or "-",
                "Slices": "{} to {}".format(*row.slices),
                "mL": f"{row.volume_mm3 / 1000:.2f}",
                "Longest, mm": f"{row.diameter_mm:.0f}",
                "HU": f"{row.mean_hu:.0f}",
                "Votes": str(row.votes),
            }
            for row in self.lesions
        ]
        return pd.DataFrame(rows)


def summarise(review: Review, *, identified: bool) -> Summary:
    """Gather a report. Unless `identified`, no text from a header or a path is read for it."""
    study, record = review.study, review.record
    facts = {"Study": record.identity[:12]}
    if identified:
        tags = read_tags(study.scan)
        facts |= {"Patient": tags.patient or study.scan.name, "Examination": tags.examination}
    signed, first = record.signed, record.first_impression
    facts |= {
        "Conclusion": record.conclusion or "none yet",
        "First impression": f"{first.conclusion}, {'' if first.blind else 'not '}blind"
        if first
        else "",
        "Signed": f"{signed.reader}, {signed.when}" if signed else "no: this is a draft",
        "Lesions": review.lesions.summary() or "none listed",
        "Measured": record.measurements,
        "Model": "none has been run",
        "Note": record.note,
    }
    warnings = cautions(study)
    if study.voters:
        origin = study.model_info
        facts["Model"] = (
            f"{origin.name} ({origin.identity}), trained on {origin.trained_on}. {study.finding()}."
        )
        if study.share_searched < 1:
            warnings.append(
                f"The model searched only {int(100 * study.share_searched)}% of the scan."
            )
    if review.lesions.having("unreviewed"):
        warnings.append("UNREVIEWED candidates are the model's alone. No reader has judged them.")
    if any(row.adjoins for row in review.lesions.rows):
        warnings.append("A + marks what the model adds at the edge of a lesion that has a verdict.")
    listed = review.lesions.having("accepted", "unsure", "unreviewed")
    return Summary(
        {name: text for name, text in facts.items() if text},
        warnings,
        sorted(listed, key=lambda row: (LABELS[row.verdict], -row.volume_mm3)),
        f"{SOFTWARE}. Votes are agreement, not probability. Slices count from 0 at the feet.",
    )
