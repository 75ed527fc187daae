"""Writing test inputs with other code than the code that reads them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from napari_pe.imaging.geometry import Geometry

MADE_UP = Path(__file__).parents[1] / "sample_data" / "made-up-patients.csv"


def cropped(phantom, slices):
    scan, hu = phantom.scan, phantom.scan.hu[slices].copy()
    origin = scan.geometry.to_patient((slices.start, 0, 0))
    grid = Geometry.upright(hu.shape, scan.geometry.spacing, origin)
    return replace(scan, hu=hu, geometry=grid, source=grid), phantom.truth[slices]


def image_of(array, scan):
    image = sitk.GetImageFromArray(array.astype(np.uint8) if array.dtype == bool else array)
    image.SetSpacing(scan.geometry.spacing[::-1])
    image.SetOrigin(scan.geometry.origin[::-1])
    return image


def write(path, array, scan, orientation="LPS"):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(sitk.DICOMOrient(image_of(array, scan), orientation), str(path))
    return path


def write_dicom(folder, scan, *, order=None, hu=None, edit=None, uid="0", name="D{:04}.dcm"):
    """Write the slices `order` as files 1, 2, 3...; `edit(dataset, z)` may change each."""
    folder.mkdir(parents=True, exist_ok=True)
    hu = scan.hu if hu is None else hu
    for number, z in enumerate(range(len(hu)) if order is None else order, 1):
        file = Dataset()
        file.file_meta = FileMetaDataset()
        file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        file.SOPClassUID, file.SOPInstanceUID = CTImageStorage, generate_uid()
        file.Modality, file.InstanceNumber = "CT", number
        file.StudyInstanceUID = file.SeriesInstanceUID = uid
        position = scan.geometry.to_patient((z, 0, 0))[::-1]
        file.ImagePositionPatient = [round(mm, 4) for mm in position.tolist()]
        file.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        file.PixelSpacing = list(scan.geometry.spacing[1:])
        file.SliceThickness = 0.9
        file.Rows, file.Columns = hu.shape[1:]
        file.SamplesPerPixel, file.PhotometricInterpretation = 1, "MONOCHROME2"
        file.BitsAllocated, file.BitsStored, file.HighBit, file.PixelRepresentation = 16, 16, 15, 1
        file.RescaleSlope, file.RescaleIntercept = 1, -1024
        file.PixelData = (hu[z] + 1024).astype("<i2").tobytes()
        if edit:
            edit(file, z)
        file.save_as(folder / name.format(number), enforce_file_format=True)
    return folder
