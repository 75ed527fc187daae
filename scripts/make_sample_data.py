"""Write sample_data/: the sample phantom on a coarse grid, and two made-up tables."""

from pathlib import Path

import numpy as np
import pandas as pd

from napari_pe import make_phantom
from napari_pe.base.tables import write_table
from napari_pe.io.read import SYNTHETIC_MARK
from napari_pe.io.volume_files import write_volume
from napari_pe.pipeline.findings import sample_table

folder = Path(__file__).parents[1] / "sample_data"
phantom = make_phantom(0, spacing=(2.5, 1.25, 1.25))
hu = phantom.scan.hu.round(-1)  # Steps of 10 HU halve the file.
for name, array in (("phantom", hu), ("phantom-truth", phantom.levels)):
    write_volume(folder / f"{name}.nii.gz", array, phantom.scan.geometry, SYNTHETIC_MARK)
write_table(sample_table(), folder / "findings.csv")

# Made-up patients, for trying out a model of one's own. The phantom is the first.
rng, count = np.random.default_rng(0), 800
pe = rng.random(count) < 0.25
pe[0] = True
patients = {
    "Study": ["phantom", *(f"made-up-{i:03}" for i in range(1, count))],
    "Age": rng.normal(58 + 5 * pe, 15).clip(18, 98).round(),
    "Sex": rng.choice(["F", "M"], count),
    "D-dimer": np.exp(rng.normal(-0.4 + 1.1 * pe, 0.85)).round(2),
    "Wells score": (rng.gamma(2 + 1.6 * pe, 1.2) * 2).round().clip(0, 25) / 2,
    "Cancer": rng.choice(["", "no", "yes"], count, p=[0.1, 0.75, 0.15]),
    "PE": pe.astype(int),
}
write_table(pd.DataFrame(patients), folder / "made-up-patients.csv")
