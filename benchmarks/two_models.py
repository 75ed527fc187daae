"""The starter's search against another model's, with the anatomy found and the networks loaded.

Usage: python benchmarks/two_models.py MODEL [SCAN ...]
"""

import sys
from collections import deque

from common import median_seconds, real_scan, row

from napari_pe import Model, Scan, read_scan
from napari_pe.base.workers import Workers
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.segmentation.search import Search


def seconds(model: Model, scan: Scan, workers: Workers) -> float:
    def search(members: tuple[str, ...], **found: object) -> Search:
        own = Search.of(scan, model, **found)
        deque(own.run(members, workers.submit, choose_device("cpu")), 0)
        return own

    anatomy = search(()).anatomy
    return median_seconds(lambda _: search(model.card.member_names, anatomy=anatomy), 1)


if __name__ == "__main__":
    models = Model.load(), Model.load(sys.argv[1])
    with Workers() as workers:
        for name in sys.argv[2:] or ["PAT031"]:
            scan = read_scan(real_scan(name))
            row("the screen and the members", name, *(seconds(m, scan, workers) for m in models))
