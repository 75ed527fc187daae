"""`evaluate` after `predict`, against searching the scans again. speed.py runs this.

The search is timed as `predict`, which an `evaluate` that searched would take longer than.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from common import large_phantom, median_seconds, real_scans, row, seconds

from napari_pe.io.volume_files import write_volume

scratch = Path(sys.argv[1])
os.environ["NAPARI_PE_CACHE"] = str(scratch / "cache")


def command(name: str, cohort: Path) -> None:
    words = ["-m", "napari_pe", name, cohort, "--out", scratch / name, "--device", "cpu"]
    subprocess.run([sys.executable, *words], check=True, capture_output=True)


def evaluate(cohort: Path) -> None:
    command("evaluate", cohort)
    shutil.rmtree(scratch / "evaluate")


def phantoms() -> Path:
    for slices in (160, 180, 200):
        scan, truth = large_phantom(slices)
        for name, values in ((f"{slices}", scan.hu), (f"{slices}-truth", truth.view("uint8"))):
            write_volume(scratch / "phantoms" / f"{name}.nii", values, scan.geometry)
    return scratch / "phantoms"


scans = real_scans()
cohort, on = (scans[0].parents[1], f"{len(scans)} scans") if scans else (phantoms(), "3 phantoms")
searching = seconds(lambda: command("predict", cohort))
ours = median_seconds(lambda _: evaluate(cohort), 3)
row("`napari-pe evaluate` after `predict`, against searching again", on, ours, searching)
