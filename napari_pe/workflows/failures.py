"""From a folder of results to a table of its missed and false lesions."""

from pathlib import Path

import pandas as pd

from napari_pe.evaluation.failures import cohort_failures, failure_table


def failures(results: str | Path) -> pd.DataFrame:
    """Return the missed and false lesions in a folder of results, the smallest miss first."""
    return failure_table(cohort_failures(results))
