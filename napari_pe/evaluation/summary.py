"""A finished evaluation, and its headline figures as a few lines."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from napari_pe.evaluation.intervals import figure_text
from napari_pe.evaluation.report import HEADINGS
from napari_pe.evaluation.scoring import GROUPS, OTHER_MODEL
from napari_pe.evaluation.sensitivity import (
    ALL,
)
from napari_pe.pipeline.summary import Outcome


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`tables` has each CSV file by its name. Each row's `group` says if the model had seen it."""

    tables: dict[str, pd.DataFrame]
    failed: list[Outcome]
    cautions: list[str]

    def text(self) -> str:
        """Return each group's headline figures, and the cautions."""
        lines = []
        for group in GROUPS:
            overall, volumes, clot_free = (
                self.tables[name][self.tables[name]["group"] == group]
                for name in ("overall", "patient-level", "clot-free")
            )
            compared = self._against_other_model(group)
            if overall.empty:
                lines += [HEADINGS[group], *compared] if compared else []
                continue
            lines.append(f"{HEADINGS[group]} ({overall.iloc[0]['studies']})")
            if with_clot := volumes.iloc[0]["with_clot"]:
                said = partial(figure_text, overall.iloc[0], digits=2)
                lines += [
                    f"  {overall.iloc[0]['method']}: "
                    f"Dice on slices with clot {said('slice_dice')}, "
                    f"share of lesions hit {said('sensitivity')}, "
                    f"false lesions a scan {said('false_lesions')} "
                    f"over all {overall.iloc[0]['studies']}",
                    f"  With clot ({with_clot}): false mL a scan {said('false_ml')}, "
                    f"missed mL a scan {said('missed_ml')}",
                ]
            if not clot_free.empty:
                said = partial(figure_text, clot_free.iloc[0], digits=2)
                lines.append(
                    f"  Clot-free ({clot_free.iloc[0]['studies']}): false mL a scan "
                    f"{said('false_ml')}, candidates a scan {said('candidates')}, "
                    f"share left clean {said('clean')}"
                )
            lines += compared
        return "\n".join([*lines, *self.cautions])

    def _against_other_model(self, group: str) -> list[str]:
        table = self.tables["comparison"]
        chosen = (table[["group", "against", "by"]] == [group, OTHER_MODEL, ALL]).all(axis=1)
        names = {"sensitivity": "share of lesions hit", "false_lesions": "false lesions a scan"}
        said = [
            f"{names[row['measure']]} {figure_text(row, 'difference', 2, signed=True)}"
            for _, row in table[chosen & table["measure"].isin(names)].iterrows()
        ]
        return [f"  Less the other model's, on the same scans: {', '.join(said)}"] if said else []
