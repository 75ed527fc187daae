import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import basic_indices

from napari_pe.consensus.mask import Mask
from napari_pe.viewer.canvas.lazy import LazyLabels

DENSE = np.random.default_rng(0).choice([0, 0, 0, 1, 7], (5, 6, 7)).astype(np.uint8)


@given(basic_indices(DENSE.shape))
def test_any_slice_of_a_lazy_volume_equals_the_dense_one(key):
    lazy = LazyLabels(lambda: (Mask.from_dense(DENSE), DENSE[DENSE > 0].__getitem__))
    assert np.array_equal(lazy[key], DENSE[key])
