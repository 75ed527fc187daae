"""A training scan is known again after what people do to scans, and no other scan is."""

import numpy as np
import pytest
from scipy import ndimage

from napari_pe import make_phantom, read_scan
from napari_pe.imaging.fingerprint import fingerprint_of, resemble


def copies(scan):
    hu, spacing = scan.hu, np.array(scan.geometry.spacing)
    middle = hu[tuple(slice(n // 4, 3 * n // 4) for n in hu.shape)]
    thick = hu[: len(hu) // 2 * 2].reshape(-1, 2, *hu.shape[1:]).mean(axis=1, dtype=np.float32)
    yield "without a slice", np.delete(hu, len(hu) // 2, 0), spacing
    yield "the middle third of the slices", hu[len(hu) // 3 : 2 * len(hu) // 3], spacing
    yield "cropped on all sides", middle, spacing
    yield "thicker", thick.astype(np.int16), spacing * (2, 1, 1)
    for name, volume in {"resampled": hu, "cropped and resampled": middle}.items():
        shape = tuple((np.subtract(volume.shape, 1) * spacing // 2.2).astype(int))
        matrix = np.diag(2.2 / spacing)
        yield name, ndimage.affine_transform(volume, matrix, 0.4, shape, order=1), (2.2, 2.2, 2.2)


def assert_known_in_every_copy(scan, others):
    for name, hu, spacing in copies(scan):
        copy = fingerprint_of(hu, tuple(spacing))
        assert resemble(scan.fingerprint, copy), name
        assert resemble(copy, scan.fingerprint), name
        assert not any(resemble(other.fingerprint, copy) for other in others), name


def test_a_phantom_is_known_among_others_with_the_same_bones():
    scan, *others = (make_phantom(seed, spacing=(2.5, 2, 2)).scan for seed in (1, 2, 3))
    assert_known_in_every_copy(scan, others)


def test_a_real_scan_is_known_and_another_patient_of_its_scanner_is_not(fumpe):
    assert_known_in_every_copy(read_scan(fumpe / "PAT032"), [read_scan(fumpe / "PAT034")])


def test_the_fingerprints_of_older_cards_still_match(coarse, sample):
    assert coarse.scan.resembles(coarse.scan.fingerprint[:64])
    assert not sample.scan.resembles(coarse.scan.fingerprint[:64])
    assert not coarse.scan.resembles(())


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 40, 40), (30, 30, 30)])
def test_a_tiny_or_blank_scan_has_no_landmarks(shape):
    assert fingerprint_of(np.zeros(shape, np.int16), (2, 2, 2)) == (0,) * 64


def test_it_is_too_short_to_hold_a_picture(sample):
    assert len(sample.scan.fingerprint) <= 224
