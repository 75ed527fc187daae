"""Opening a DICOM series, against SimpleITK's series search and reader. speed.py runs this."""

import sys
from pathlib import Path

import SimpleITK as sitk
from common import median_seconds, real_scans, row, uncompressed

from napari_pe import read_scan


def simpleitk(folder: Path) -> None:
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
    sitk.GetArrayFromImage(reader.Execute())


for compressed in real_scans()[1:2]:
    plain = uncompressed(compressed, Path(sys.argv[1]))
    for kind, folder in (("uncompressed", plain), ("JPEG-LS", compressed)):
        ours, theirs = (
            median_seconds(lambda _, r=r, f=folder: r(f), 3) for r in (read_scan, simpleitk)
        )
        row("opening DICOM, against SimpleITK", f"{folder.name}, {kind}", ours, theirs)
