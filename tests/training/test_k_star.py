import numpy as np

from napari_pe.training.k_star import Curve, choose_k


def with_clot(iou):
    return Curve(True, np.multiply(iou, 10), np.full(5, 10.0), np.ones(5, int))


def clot_free(false_ml, candidates):
    return Curve(False, np.zeros(5), np.array(false_ml, float), np.array(candidates))


PATIENTS = [with_clot([0.62, 0.6, 0.6, 0.6, 0.59]), with_clot([0.52, 0.5, 0.5, 0.5, 0.49])]


def test_without_clot_free_scans_a_flat_curve_gives_the_majority():
    assert choose_k(PATIENTS, 5) == 3


def test_quiet_clot_free_scans_allow_a_lower_k():
    assert choose_k([*PATIENTS, clot_free([0.1, 0.05, 0, 0, 0], [4, 1, 0, 0, 0])], 5) == 2


def test_large_false_marks_on_clot_free_scans_raise_k():
    assert choose_k([*PATIENTS, clot_free([30, 20, 10, 0.1, 0], [9, 5, 3, 1, 0])], 5) == 4
