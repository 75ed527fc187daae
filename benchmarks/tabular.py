"""The tabular ensemble on the competition's 1.79 million rows, rebuilt from NAPARI_PE_DATA.

Usage: python benchmarks/tabular.py OUT. The evaluation's report is left in OUT.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from napari_pe import Tuning
from napari_pe.base.tables import read_table
from napari_pe.tabular import rsna
from napari_pe.tabular.learners import LEARNERS, fit_all
from napari_pe.tabular.training.dataset import Dataset
from napari_pe.tabular.training.intake import read_labelled_table

STUDIES = Path(os.environ["NAPARI_PE_DATA"]) / "tables" / "rsna-pe-studies.csv"
PART = 20


def write_train_csv(path: Path) -> None:
    studies = pd.read_csv(STUDIES, dtype={"StudyInstanceUID": str, "SeriesInstanceUID": str})
    slices = studies.loc[studies.index.repeat(studies.n_slices)]
    shown = (slices.groupby(level=0).cumcount() < slices.n_positive_slices).to_numpy(int)
    names = [f"{i:012x}" for i in range(len(slices))]
    table = slices[["StudyInstanceUID", "SeriesInstanceUID", *rsna.COLUMNS]]
    table.assign(SOPInstanceUID=names, pe_present_on_image=shown).to_csv(path, index=False)


def uncollapsed(dataset: Dataset) -> Dataset:
    """Give each slice a form and a unit of its own."""
    unit = np.repeat(np.arange(len(dataset.form_of)), dataset.totals.astype(int))
    shown = np.arange(len(unit)) - np.searchsorted(unit, unit) < dataset.positives[unit]
    return replace(
        dataset,
        forms=dataset.forms[dataset.form_of[unit]],
        form_of=np.arange(len(unit)),
        study_of=dataset.study_of[unit],
        positives=1.0 * shown,
        negatives=1.0 - shown,
    )


def seconds_to_fit(dataset: Dataset) -> float:
    start = time.perf_counter()
    fit_all(Tuning().choose(Tuning().origin), dataset.encode(0)[1])
    return time.perf_counter() - start


with tempfile.TemporaryDirectory() as folder:
    write_train_csv(table := Path(folder) / "train.csv")
    command = ["-m", "napari_pe", "tabular", "evaluate", table, "--out", sys.argv[1]]
    options = ["--target", rsna.SLICE_TARGET, "--keep-leaks", "--repeats", "1"]
    start, peak = time.perf_counter(), 0
    run = psutil.Popen([sys.executable, *command, *options], stderr=subprocess.DEVNULL)
    while run.poll() is None:
        try:
            peak = max(peak, sum(p.memory_info().rss for p in (run, *run.children())))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.2)
    if run.returncode:
        sys.exit("The evaluation failed.")
    print(
        f"\nFive folds with MPA: {time.perf_counter() - start:.0f} s, {peak / 1e9:.2f} GB at most"
    )

dataset = read_labelled_table(read_table(STUDIES), rsna.SLICE_TARGET).dataset
seconds_to_fit(dataset)  # Starts the workers.
ours = seconds_to_fit(dataset)
part = uncollapsed(dataset.where(dataset.folds(PART, 0) == 0))
plain = seconds_to_fit(part) * dataset.totals.sum() / part.totals.sum()
print(
    f"Fitting the {len(LEARNERS)} learners once: {ours:.2f} s collapsed; {plain:.0f} s row by row, "
    f"scaled from 1/{PART} of the studies: {plain / ours:.0f}x"
)
