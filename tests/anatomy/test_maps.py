import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_pe import make_phantom
from napari_pe.anatomy.maps import ARTERY, CELL_MM, LUNG, VEIN, Anatomy, Grid
from napari_pe.anatomy.strays import clear_strays
from napari_pe.synthetic.canvas import Canvas, ellipsoid, tube

spacings = st.tuples(*[st.floats(0.5, 5)] * 3)


@given(spacings, st.tuples(*[st.integers(0, 6)] * 3), st.integers(0, 20))
def test_a_map_lies_where_it_was_measured_also_in_a_slabs_part_of_it(spacing, corner, z):
    shape = (30, 31, 32)
    grid = Grid(tuple(slice(at, at + 24) for at in corner), spacing, shape)
    ramp = sum(np.ix_(*(np.arange(n) * mm for n, mm in zip(shape, spacing, strict=True))))
    cells = grid.coarsen(ramp)
    places = sum(np.ix_(*(np.arange(n) * CELL_MM for n in grid.shape))) + grid.origin.sum()
    assert np.allclose(cells[1:-2, 1:-2, 1:-2], places[1:-2, 1:-2, 1:-2], atol=0.01)
    anatomy = Anatomy(grid, np.stack([(places / 2).astype(np.uint8)] * 4))
    voxels = (corner[0] + np.arange(z, z + 3), corner[1] + np.arange(20), corner[2] + np.arange(20))
    whole = anatomy.on_voxels("artery", voxels)
    assert np.allclose(whole * 510, ramp[np.ix_(*voxels)], atol=2.1)
    assert np.allclose(anatomy.around(*voxels[0][[0, -1]]).on_voxels("artery", voxels), whole)


def test_strays_in_the_abdomen_aorta_and_ventricle_go_and_the_true_tree_stays():
    phantom = make_phantom(3, spacing=(1.5, 1.5, 1.5))
    canvas = Canvas(phantom.scan.geometry, 0)
    canvas.labels[:] = phantom.anatomy
    strays = {
        (-125, 0, -62): (ellipsoid((-125, 0, -62), (6, 10, 10)), LUNG),
        (49, 4, 15): (ellipsoid((49, 4, 15), (9, 12, 9)), ARTERY),
        (-120, 0, 5): (ellipsoid((-120, 0, 5), (8, 8, 8)), VEIN),
        (-50, -52, 14): (tube((-52, -52, 14), (-12, -46, 23), 12), ARTERY),
    }
    for solid, label in strays.values():
        canvas.paint(solid, 0, label)
    anatomy = Anatomy.from_labels(canvas.labels, phantom.scan.hu, (1.5, 1.5, 1.5))
    clear_strays(anatomy.maps)
    labels = anatomy.label_map()
    assert [labels[phantom.scan.geometry.nearest(place)] for place in strays] == [0] * 4
    for label in (LUNG, ARTERY, VEIN):
        assert (labels[phantom.anatomy == label] == label).mean() > 0.97
