"""Each target writes a sound input, and returns a function that damages it and reads it.

That function asserts that what was read is right. A refusal passes through it as a `PEError`.
Some damage leaves another sound file, such as one with another number in it; then whatever that
number does not touch must be right.
"""

import io
import shutil

import numpy as np
import pydicom

from napari_pe import Model, TabularModel, open_review, read_mask, read_scan, score_table
from napari_pe.base import cells
from napari_pe.base.tables import read_table
from napari_pe.base.warnings import muted_warnings
from napari_pe.io.cohorts import find_studies
from napari_pe.io.dicom.tags import read_tags
from napari_pe.io.volume_files import write_volume
from napari_pe.segmentation.card_text import card_text
from napari_pe.storage.reviews import Store
from napari_pe.tabular.model import SHIPPED
from tests.commands import ROOT
from tests.fuzz.mutations import damage_attribute, damaged, damaged_json
from tests.io.made_up import CLOT, FIRST, GRID, HU, SCAN, SECOND, nifti, seg, series, slicer
from tests.io.test_awkward_masks import rtstruct

RELEASED = ROOT / "tests" / "released" / "0.2.0"
_CHANGE_HU = {"RescaleSlope", "RescaleIntercept", "BitsStored", "PixelRepresentation"}


def with_odd_attribute(content, rng):
    file, changed = pydicom.dcmread(io.BytesIO(content)), io.BytesIO()
    with muted_warnings():
        keyword = damage_attribute(file, rng)
        pydicom.dcmwrite(changed, file)
    return changed.getvalue(), keyword


def dicom_attributes(folder):
    paths = sorted(series(folder, order=range(6), SeriesNumber=2).iterdir())

    def case(rng):
        z = rng.choice([0, 3, 5])
        sound = paths[z].read_bytes()
        content, keyword = with_odd_attribute(sound, rng)
        try:
            paths[z].write_bytes(content)
            scan = read_scan(folder)
        finally:
            paths[z].write_bytes(sound)
        read_tags(scan)
        kept = [i for i in range(6) if i != z or keyword not in _CHANGE_HU]
        assert scan.hu.shape == HU[:6].shape, keyword
        assert np.array_equal(scan.hu[kept], HU[kept]), keyword
        assert np.allclose(scan.geometry.affine, GRID.affine), keyword

    return case


def dicom_bytes(folder):
    path = sorted(series(folder, order=range(6)).iterdir())[2]
    sound = path.read_bytes()

    pixels = sound.index(b"\xe0\x7f\x10\0")
    # The tags from BitsAllocated on say what this one slice's stored values mean.
    scale = sound[sound.index(b"\x28\0\0\x01US") : pixels]

    def case(rng):
        path.write_bytes(content := damaged(sound, rng, 128, pixels + 12))
        find_studies(folder, lambda what: None)
        hu = read_scan(folder).hu
        kept = [z for z in range(6) if z != 2 or scale in content]
        assert hu.shape == HU[:6].shape
        assert np.array_equal(hu[kept], HU[kept])

    return case


def nifti_masks(folder):
    """The header is damaged before it is compressed, and the voxels after."""
    sound = nifti(folder / "sound.nii", CLOT).read_bytes()
    packed = nifti(path := folder / "m.nii.gz", CLOT).read_bytes()

    def case(rng):
        header = damaged(sound[:352], rng).ljust(352, b"\0")[:352]
        path.write_bytes(rng.choice([header + sound[352:]] * 3 + [damaged(packed, rng)]))
        mask = read_mask(path, SCAN)
        # These hold the shape, the type, the scale and the place.
        if all(header[a:b] == sound[a:b] for a, b in ((40, 56), (70, 124), (252, 328))):
            assert np.array_equal(mask, CLOT)

    return case


def slicer_masks(folder):
    sound = slicer(path := folder / "m.seg.nrrd", [FIRST, SECOND]).read_bytes()
    grid = slice(sound.index(b"sizes:"), sound.index(b"Segment0"))

    def case(rng):
        path.write_bytes(content := damaged(sound, rng))
        mask = read_mask(path, SCAN)
        assert np.array_equal(mask, CLOT) or sound[grid] not in content

    return case


def metaimage_masks(folder):
    write_volume(path := folder / "m.mha", CLOT.astype(np.uint8), GRID)
    sound = path.read_bytes()
    header = sound[: sound.index(b"LOCAL")]

    def case(rng):
        path.write_bytes(content := damaged(sound, rng))
        assert np.array_equal(read_mask(path, SCAN), CLOT) or header not in content

    return case


def _dicom_mask(path, scan, right):
    sound = path.read_bytes()

    def case(rng):
        content, keyword = with_odd_attribute(sound, rng)
        path.write_bytes(content)
        mask = read_mask(path, scan)
        # Without its contours, a region is one in which nothing was drawn.
        assert np.array_equal(mask, right) or (keyword == "ContourSequence" and not mask.any()), (
            keyword
        )

    return case


def seg_masks(folder):
    file = seg(series(folder / "ct"), np.stack([FIRST, SECOND], -1), names=("one", "two"))
    needed = ("Sequence", "Rows", "Columns", "Frames", "Type", "Bits", "Modality", "ReferenceUID")
    for element in [one for one in file if not any(word in one.keyword for word in needed)]:
        if not element.keyword.startswith(("Pixel", "SOP", "Samples", "Photometric")):
            del file[element.tag]
    file.save_as(folder / "seg.dcm")
    return _dicom_mask(folder / "seg.dcm", read_scan(folder / "ct"), CLOT)


def rtstruct_masks(folder):
    path = rtstruct(folder / "rs.dcm", [(z, 6, 5, 10, 9) for z in (3, 4, 5)])
    pydicom.dcmwrite(path, _explicit(pydicom.dcmread(path)))
    return _dicom_mask(path, SCAN, FIRST)


def _explicit(file):
    file.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    return file


def tables(folder):
    rows = [f"scan{i}.nii,{i}.25,patient {i}\r\n" for i in range(12)]
    text, path = "scan,dose,patient\r\n" + "".join(rows), folder / "table.csv"

    def case(rng):
        encoding = rng.choice(["utf-8", "utf-8", "utf-16"])
        path.write_bytes(content := damaged(text.encode(encoding), rng))
        find_studies(path, lambda what: None)
        table = read_table(path)
        scans, doses = table.require("scan", "dose")
        read = list(zip(table.cells[scans], cells.numbers(table, doses), strict=True))
        for i, row in enumerate(rows):
            if f"\n{row}" in content.decode(encoding, "replace"):
                assert (f"scan{i}.nii", i + 0.25) in read, content

    return case


def _json_case(path, read):
    sound = path.read_bytes()

    def case(rng):
        path.write_bytes(damaged_json(sound, rng))
        read()

    return case


def model_cards(folder):
    shutil.copytree(RELEASED / "model", folder, dirs_exist_ok=True)

    def read():
        model = Model.load(folder)
        assert 1 <= model.card.k_star <= len(model.select(None))
        assert model.card.name in card_text(model.card)
        assert not model.trained_on(SCAN)

    return _json_case(folder / "card.json", read)


def tabular_cards(folder):
    shutil.copytree(SHIPPED, folder, dirs_exist_ok=True)
    table = ROOT / "sample_data" / "findings.csv"

    def read():
        model = TabularModel.load(folder)
        assert model.card.name in model.card.text()
        if model.exams:  # Otherwise the learners' workers would start, under our cap on memory.
            assert score_table(table, model=model, shap=False)["score"].between(0, 1).all()

    return _json_case(folder / "tabular-card.json", read)


def reviews(folder):
    """A review carries a checksum, so it opens exactly as it was or not at all."""
    shutil.copytree(RELEASED / "reviews", folder, dirs_exist_ok=True)
    scan, store = read_scan(RELEASED.parent / "scan.nii.gz"), Store(folder)
    sound = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def opened():
        return open_review(scan, reviews=store.root).record

    right = opened()

    def case(rng):
        path = rng.choice(sorted(sound))
        try:
            path.write_bytes(
                (damaged_json if path.suffix == ".json" else damaged)(sound[path], rng)
            )
            assert opened() == right, path.name
        finally:
            path.write_bytes(sound[path])

    return case
