"""A tiny scan in which every voxel differs from its neighbours, and two clots that touch."""

import gzip

import highdicom as hd
import nibabel
import numpy as np
import pydicom

from napari_pe import Scan
from napari_pe.imaging.geometry import Geometry
from tests.files import write_dicom

GRID = Geometry.upright((16, 30, 36), (2.5, 0.9, 0.75), (-60, -25, -15))
Z, Y, X = np.indices(GRID.shape)
HU = (-990 + 43 * Z + 9 * Y + 2 * X).astype(np.int16)
SCAN = Scan(HU, GRID, GRID, "made-up")
FIRST, SECOND = np.zeros((2, *GRID.shape), bool)
FIRST[3:6, 6:11, 5:10] = True
SECOND[5:8, 9:13, 8:12] = SECOND[12:14, 21:24, 27:31] = True
CLOT = FIRST | SECOND


def assert_is_the_scan(scan, hu=HU):
    assert np.array_equal(scan.hu, hu)
    assert scan.geometry.matches(GRID)


def series(folder, *, hu=HU, shift=0.0, first=1, order=None, edit=None, **tags):
    """Write the scan as DICOM, `shift` mm further on. A tag of None is deleted."""

    def complete(file, z):
        file.ImagePositionPatient[2] += shift
        file.InstanceNumber += first - 1
        file.FrameOfReferenceUID, file.StudyInstanceUID = "1.2.9", "1.2.8"
        for keyword in ("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyID"):
            setattr(file, keyword, "")
        file.AccessionNumber, file.StudyDate, file.StudyTime = "", "20240101", "120000"
        for keyword, value in tags.items():
            delattr(file, keyword) if value is None else setattr(file, keyword, value)
        if edit:
            edit(file, z)

    name = f"{first:03}-{{:02}}.dcm"
    return write_dicom(folder, SCAN, hu=hu, order=order, edit=complete, uid="1.2.3", name=name)


def ras(grid=GRID):
    """NIfTI's affine of a grid, worked out from where its voxels lie."""
    places = grid.to_patient([(0, 0, 0), (0, 0, 1), (0, 1, 0), (1, 0, 0)])[:, ::-1] * (-1, -1, 1)
    return np.vstack([np.column_stack([*(places[1:] - places[0]), places[0]]), (0, 0, 0, 1)])


def nifti(path, values=HU, grid=GRID, *, kind=nibabel.Nifti1Image, edit=None):
    image = kind(values.T.astype(np.uint8) if values.dtype == bool else values.T, ras(grid))
    if edit:
        edit(image)
    nibabel.save(image, path)
    return path


def nrrd(path, layers, grid=GRID, *lines, space="left-posterior-superior"):
    """Write NRRD as Slicer does: several layers are a first axis of the kind "list"."""
    many = len(layers) > 1
    vectors = ["({:.6f},{:.6f},{:.6f})".format(*v[::-1]) for v in (*grid.axes.T[::-1], grid.origin)]
    header = [
        *("NRRD0004", "type: short", "endian: little", f"dimension: {3 + many}", f"space: {space}"),
        f"sizes: {' '.join(map(str, [len(layers)] * many + [*grid.shape[::-1]]))}",
        f"space directions: {'none ' * many}{' '.join(vectors[:3])}",
        *(f"kinds: {'list ' * many}domain domain domain", "encoding: gzip"),
        *(f"space origin: {vectors[3]}", *lines, "", ""),
    ]
    voxels = np.stack(layers, -1).astype("<i2").tobytes()
    path.write_bytes("\n".join(header).encode() + gzip.compress(voxels, mtime=0))
    return path


def slicer(path, layers, grid=GRID, names=None):
    names = names or [f"Segment_{i}" for i in range(len(layers))]
    fields = [
        f"Segment{i}_{field}"
        for i, name in enumerate(names)
        for field in (f"ID:=s{i}", f"Name:={name}", f"Layer:={i}", "LabelValue:=1")
    ]
    return nrrd(path, layers, grid, *fields)


def seg(folder, pixels, kind="BINARY", names=("Segment",), **options):
    """Return a DICOM SEG of the series in `folder`."""
    code = hd.sr.CodedConcept("85756007", "SCT", "Tissue")
    return hd.seg.Segmentation(
        [pydicom.dcmread(path) for path in sorted(folder.iterdir())],
        pixels,
        kind,
        [
            hd.seg.SegmentDescription(i, name, code, code, "MANUAL")
            for i, name in enumerate(names, 1)
        ],
        *("1.2.5", 9, "1.2.6", 1, "maker", "model", "1", "1"),
        **options,
    )
