import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import basic_indices

from napari_pe.anatomy.maps import Anatomy
from napari_pe.consensus.mask import Mask
from napari_pe.viewer.canvas.lazy import AnatomyLabels, LazyLabels, SparseLabels

DENSE = np.random.default_rng(0).choice([0, 0, 0, 1, 7], (5, 6, 7)).astype(np.uint8)


@given(basic_indices(DENSE.shape))
def test_any_slice_of_a_lazy_volume_equals_the_dense_one(key):
    lazy = LazyLabels(lambda: SparseLabels(Mask.from_dense(DENSE), DENSE[DENSE > 0].__getitem__))
    assert np.array_equal(lazy[key], DENSE[key])


@given(basic_indices(DENSE.shape))
def test_so_does_any_slice_of_an_anatomy(key):
    box = np.s_[1:5, 0:4, 2:6]
    anatomy = Anatomy.from_labels(DENSE % 4, np.zeros(DENSE.shape), (3.0, 1.5, 3.0), box)
    assert np.array_equal(LazyLabels(lambda: AnatomyLabels(anatomy))[key], anatomy.label_map()[key])
