import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pydicom
import pytest

from napari_pe.io.dicom.attributes import read_header
from tests.files import write_dicom


def test_overlapping_dicom_reads_mute_only_themselves(coarse, tmp_path, monkeypatch):
    """The first read ends while the second is under way, which `catch_warnings` cannot bear."""
    files = sorted(write_dicom(tmp_path, coarse.scan, order=range(2)).iterdir())
    inside, may_leave, parse = [Event(), Event()], [Event(), Event()], pydicom.dcmread

    def slow_parse(file, **options):
        turn = [str(path) for path in files].index(file.name)
        inside[turn].set()
        assert may_leave[turn].wait(60)
        warnings.warn("an invalid tag, which may quote a name", stacklevel=1)
        return parse(file, **options)

    def assert_warnings_are_on():
        with pytest.raises(UserWarning):  # The suite makes each one an error.
            warnings.warn("someone else's", stacklevel=1)

    monkeypatch.setattr(pydicom, "dcmread", slow_parse)
    with ThreadPoolExecutor(2) as pool:
        reads = []
        try:
            for file, entered in zip(files, inside, strict=True):
                reads.append(pool.submit(read_header, file))
                assert entered.wait(60)
            assert_warnings_are_on()
        finally:
            for read, leave in zip(reads, may_leave, strict=False):
                leave.set()
                assert read.result()[0].Modality == "CT"
    assert_warnings_are_on()
