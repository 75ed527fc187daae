"""From a folder of results to a table of its missed and false lesions."""

from pathlib import Path

import pandas as pd

from napari_pe.consensus.fusion import check_k
from napari_pe.evaluation.failures import failure_table, hunted_results, result_failures
from napari_pe.evaluation.saved import SavedResult, VoteSetting
from napari_pe.io.cohorts import log_passed_over
from napari_pe.io.studies import PassedOver
from napari_pe.storage.results import ResultFolder
from napari_pe.storage.reviews import Store


def failures(
    results: str | Path, *, k: int | None = None, reviews: str | Path | None = None
) -> pd.DataFrame:
    """Return the missed and false lesions, and parts, in a folder of results.

    The smallest miss comes first. `k` is by default each result's own. The tags are those in the
    folder `reviews`, by default the viewer's.
    """
    found = hunted_results(
        results, lambda e: log_passed_over(PassedOver(Path(e.subject), e.problem))
    )
    if k is not None:
        check_k(k, max(len(result.members) for result in found.values()))
    store, setting = Store(reviews), VoteSetting(k)
    rows = [
        row
        for folder, result in found.items()
        for row in result_failures(SavedResult(ResultFolder(folder), setting, result), store)
    ]
    return failure_table(sorted(rows, key=lambda row: row.failure.rank))
