import subprocess
import sys

SCRIPT = """
import numpy, torch
from napari_pe.imaging.nearest import PointIndex
torch.set_flush_denormal(True)
points = numpy.zeros((200, 3))
points[150:, 0] = numpy.arange(1, 51)
distances, numbers = PointIndex(points).query(numpy.array([[7.25, 0, 0]]))
assert (distances[0], numbers[0]) == (0.25, 156)
"""


def test_points_at_zero_do_not_crash_a_process_that_flushes_denormals():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
