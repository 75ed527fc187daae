"""Write sample_data/: the sample phantom on a coarse grid, small enough for the repository."""

from pathlib import Path

from napari_pe import make_phantom
from napari_pe.imaging.itk import write_volume
from napari_pe.imaging.read import SYNTHETIC_MARK

folder = Path(__file__).parents[1] / "sample_data"
phantom = make_phantom(0, spacing=(2.5, 1.25, 1.25))
hu = phantom.scan.hu.round(-1)  # Steps of 10 HU halve the file.
for name, array in (("phantom", hu), ("phantom-truth", phantom.levels)):
    write_volume(folder / f"{name}.nii.gz", array, phantom.scan.geometry, SYNTHETIC_MARK)
