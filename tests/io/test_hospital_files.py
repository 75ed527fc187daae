"""Series, phases, zips, unsuitable scans and limits."""

import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pydicom.fileset import FileSet
from scipy import ndimage

from napari_pe import InputError, make_phantom, predict, read_scan
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.suitability import quality_notes, why_unsuitable
from tests.commands import run
from tests.files import write, write_dicom


def series(folder, scan, number, description, **options):
    def tags(file, z):
        file.SeriesNumber, file.SeriesDescription, file.StudyInstanceUID = (
            number,
            description,
            "1.2.3",
        )
        file.PatientName, file.PatientID = "Secret^Sam", "SECRET1"
        file.StudyDate, file.StudyTime, file.StudyID = "20240101", "1200", "1"

    return write_dicom(
        folder, scan, hu=scan.hu + number, uid=f"1.2.3.{number}", edit=tags, **options
    )


@pytest.fixture
def disc(coarse, tmp_path):
    """A patient's disc: a DICOMDIR, files without extensions, two series, a scout and a report."""
    series(tmp_path / "a", coarse.scan, 4, "CTPA 1.0")
    series(tmp_path / "b", coarse.scan, 5, "Lung 5.0", order=range(0, 25, 2))
    series(tmp_path / "c", coarse.scan, 1, "Scout", order=[0])
    files = FileSet()
    for path in tmp_path.glob("*/*.dcm"):
        files.add(path)
    files.write(disc := tmp_path / "Ärztin's disc")
    files._stage["t"].cleanup()
    report = pydicom.dcmread(path, stop_before_pixels=True)
    report.SOPClassUID, report.Modality = pydicom.uid.XRayRadiationDoseSRStorage, "SR"
    del report.Rows, report.Columns
    report.save_as(disc / "DOSE")
    (disc / "autorun.inf").write_text("[autorun]")
    return disc


@pytest.mark.parametrize("zipped", [False, True])
def test_the_series_are_listed_and_one_is_chosen_by_number_or_words(
    disc, coarse, tmp_path, zipped, monkeypatch
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    path = tmp_path / shutil.make_archive(tmp_path / "disc", "zip", disc) if zipped else disc
    with pytest.raises(
        InputError, match=r"holds 2 series.*4 \(CTPA 1.0, 25 slices, 10 mm apart"
    ) as refusal:
        read_scan(path)
    assert str(refusal.value).startswith(str(path))
    assert "secret" not in str(refusal.value).lower()
    for wanted in (4, "ctpa", "1.2.3.4"):
        assert np.array_equal(read_scan(path, wanted).hu, coarse.scan.hu + 4)
    assert json.loads(run(["", "info"], path, "--json", "--series", "5"))["spacing_mm"][0] == 20
    with pytest.raises(InputError, match="0 of its series match"):
        read_scan(path, "venous")
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("told_by", ["AcquisitionNumber", "InstanceNumber"])
def test_the_phases_of_one_series_are_offered_as_a_choice(coarse, tmp_path, told_by):
    for phase in (0, 1):

        def tags(file, z, phase=phase):
            setattr(file, told_by, phase + (2 * z if told_by == "InstanceNumber" else 0))

        write_dicom(
            tmp_path, coarse.scan, hu=coarse.scan.hu + 40 * phase, edit=tags, name=f"{{}}-{phase}"
        )
    with pytest.raises(InputError, match=r"1 \(phase 1, 25 slices.*2 \(phase 2"):
        read_scan(tmp_path)
    assert np.array_equal(read_scan(tmp_path, "phase 2").hu, coarse.scan.hu + 40)
    assert np.array_equal(read_scan(tmp_path / "7-0").hu, coarse.scan.hu)


def test_a_series_that_was_copied_twice_is_one_scan_and_a_spacing_tag_is_not_believed(
    coarse, tmp_path
):
    for copy in "ab":
        write_dicom(
            tmp_path / copy,
            coarse.scan,
            uid="1.2.3",
            edit=lambda f, z: setattr(f, "SpacingBetweenSlices", -3),
        )
    assert read_scan(tmp_path).identity == coarse.scan.identity


def test_a_zip_writes_nothing_outside_its_scratch_folder(coarse, tmp_path, monkeypatch):
    (scratch := tmp_path / "deep" / "scratch").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with zipfile.ZipFile(tmp_path / "ct.zip", "w") as archive:
        for file in write_dicom(tmp_path / "ct", coarse.scan).iterdir():
            archive.writestr(f"../../{file.name}", file.read_bytes())
        archive.writestr(str(tmp_path / "deep" / "escaped"), "text")
    assert read_scan(tmp_path / "ct.zip").identity == coarse.scan.identity
    assert list((tmp_path / "deep").rglob("*")) == [scratch]


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_past_each_limit_comes_a_quick_refusal_in_little_memory(coarse, tmp_path):
    header = bytearray(write(tmp_path / "huge.nii", coarse.scan.hu, coarse.scan).read_bytes())
    struct.pack_into("<3h", header, 42, 2000, 2000, 2000)
    (tmp_path / "huge.nii").write_bytes(header)
    write_dicom(
        tmp_path / "frames",
        coarse.scan,
        order=[0],
        edit=lambda f, z: setattr(f, "NumberOfFrames", 400_000),
    )
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w") as archive:
        archive.writestr("zeros", b"0")
        archive.infolist()[0].file_size = 10**9
    (tmp_path / "many").mkdir()
    (tmp_path / "many" / "0").touch()
    for i in range(1, 50_002):
        os.link(tmp_path / "many" / "0", tmp_path / "many" / str(i))
    (tmp_path / "rows.csv").write_text("a,b\n" + "1,2\n" * 5_000_001)
    script = """
import resource, sys, time
from napari_pe import InputError, read_scan, score_table
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)
for name in sys.argv[1:]:
    try:
        (score_table if name.endswith("csv") else read_scan)(name)
    except InputError as error:
        print(error)
"""
    names = ["huge.nii", "frames", "bomb.zip", "many", "rows.csv"]
    done = subprocess.run(
        [sys.executable, "-c", script, *names], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stderr, done.stdout.count("over the limit")) == ("", len(names))


def test_no_refusal_or_log_names_the_patient(coarse, tmp_path, caplog, capfd):
    folder = series(tmp_path / "ct", coarse.scan, 4, "CTPA")
    whole, said = (folder / "D0003.dcm").read_bytes(), []
    for at in range(132, whole.index(b"\xe0\x7f\x10\x00"), 7):
        (folder / "D0003.dcm").write_bytes(whole[:at] + b"\x7f" + whole[at + 1 :])
        try:
            said += read_scan(folder).notes
        except InputError as error:
            said.append(str(error))
    assert len(said) > 20
    assert "secret" not in "".join([*said, caplog.text, *capfd.readouterr()]).lower()


def regridded(scan, hu, spacing=None):
    grid = Geometry.upright(hu.shape, spacing or scan.geometry.spacing)
    return replace(scan, hu=hu, geometry=grid, source=grid)


def test_without_contrast_is_refused_and_weak_contrast_is_noted():
    plain, weak = (make_phantom(3, spacing=(3, 2, 2), contrast_hu=hu).scan for hu in (45, 170))
    with pytest.raises(InputError, match=r"hold no contrast.*--anyway"):
        predict(plain)
    assert why_unsuitable(weak) is None
    assert quality_notes(weak)[0].startswith("Weak contrast")


def test_a_real_head_is_refused(data):
    assert (
        why_unsuitable(read_scan(data / "dicom" / "tilted-uneven")) == "no lungs were found in it"
    )


def test_a_real_angiogram_runs_when_thick_tight_or_long(fumpe):
    scan = read_scan(fumpe / "PAT032")
    box, (_, *pixels) = scan.thorax.box, scan.geometry.spacing
    assert (why_unsuitable(scan), quality_notes(scan)) == (None, [])

    thick = regridded(
        scan,
        scan.hu[:153].reshape(-1, 3, 512, 512).mean(1, np.float32).astype(np.int16),
        (4.5, *pixels),
    )
    assert why_unsuitable(thick) is None
    assert any("4.5 mm apart" in note for note in quality_notes(thick))

    inside = np.hypot(*np.ogrid[-160:160, -160:160]) < 160
    tight = regridded(scan, np.where(inside, scan.hu[:, 96:416, 96:416], np.int16(-1024)))
    assert why_unsuitable(tight) is None
    assert tight.thorax.box[2] == slice(0, 320)

    belly = np.where(ndimage.binary_fill_holes(scan.hu[0] > -400), np.int16(40), scan.hu[0])
    long = regridded(scan, np.concatenate([np.broadcast_to(belly, (200, 512, 512)), scan.hu]))
    assert why_unsuitable(long) is None
    assert 160 <= long.thorax.box[0].start <= 200 + box[0].start


@pytest.mark.parametrize(
    "airless",
    [np.s_[:, 85:], np.s_[:15]],
    ids=["both backs", "45 mm of both bases"],
)
def test_the_search_covers_lung_that_holds_no_air(airless):
    scan = make_phantom(3, spacing=(3, 2, 2)).scan
    lung = (
        (scan.hu > -950) & (scan.hu < -700) & ndimage.binary_erosion(scan.hu > -950, iterations=2)
    )
    hu = scan.hu.copy()
    hu[airless][(lung | ((hu < -200) & ndimage.binary_dilation(lung, iterations=3)))[airless]] = 40
    assert lung[regridded(scan, hu).thorax.box].sum() > 0.995 * lung.sum()


@pytest.mark.parametrize("kept", [np.s_[45:], np.s_[:120], np.s_[75:], np.s_[:95]], ids=str)
def test_a_lung_that_is_cut_off_at_the_side_is_noted_and_moves_no_side(made_up, kept):
    whole = made_up.scan
    scan = regridded(whole, whole.hu[..., kept])
    assert "The scan cuts a lung off at the side." in quality_notes(scan)
    assert scan.thorax.midline + (kept.start or 0) == pytest.approx(whole.thorax.midline, abs=3)
    assert not whole.thorax.cut_at_side
