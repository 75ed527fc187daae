"""A frozen test set of planted clots, on which any release's masks can be scored.

Usage: python benchmarks/planted_set.py freeze SET [MODEL]
       python benchmarks/planted_set.py score SET RESULTS

freeze  Each real scan that the starter's folds leave out gets two copies in SET, with up to 36
        clots each. MODEL's anatomy finds the arteries. `clots.csv` records how visible each clot
        is. Do this before training. SET holds patient images, so keep it out of the repository.
score   RESULTS is what `napari-pe predict` wrote for those copies.

`planted_set.csv` is the record of the set that docs/models.md reports. Its MODEL was 0.3.0's.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import real_scan

from napari_pe import Model, read_scan
from napari_pe.anatomy.maps import Grid
from napari_pe.anatomy.measures import locate
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import HIT_SHARE
from napari_pe.io.volume_files import write_volume
from napari_pe.pipeline.opening import open_scan
from napari_pe.segmentation.runtimes import find_anatomy
from napari_pe.synthetic.blending import with_planted
from napari_pe.synthetic.planting import Planter

SCANS = (
    *("PAT029", "PAT031", "PAT034"),
    *("LIDC-IDRI-0001", "LIDC-IDRI-0008", "QIN-LSC-0028", "QIN-LUNG-01-0013"),
)
COPIES, CLOTS, SEED = 2, 36, 2027
SIZES_MM3 = (0, 49, 200, np.inf)


def freeze(folder: Path, model: Model) -> None:
    rows = []
    for number, name in enumerate(SCANS):
        opened = open_scan(real_scan(name))
        scan, geometry = opened.scan, opened.scan.geometry
        grid = Grid(scan.thorax.box, geometry.spacing, geometry.shape)
        anatomy = find_anatomy(model, "cpu", grid, grid.coarsen(scan.hu))
        for copy in range(COPIES):
            rng = np.random.default_rng([SEED, number, copy])
            planter = Planter(scan.hu, anatomy, rng, opened.truth)
            clots, numbers = planter.clots(CLOTS), np.zeros(scan.hu.shape, np.uint8)
            for label, clot in enumerate(clots, 1):
                numbers.reshape(-1)[clot.voxels.indices] = label
                rows.append(
                    {
                        "scan": name,
                        "copy": copy,
                        "clot": label,
                        "kind": clot.kind,
                        "level": locate(anatomy, clot.voxels.points() * geometry.spacing).level,
                        "mm3": round(len(clot.voxels) * geometry.voxel_mm3),
                        "contrast_hu": round(clot.contrast_hu),
                        "noise_hu": round(planter.noise_hu),
                    }
                )
            write_volume(folder / f"{name}-{copy}.nii", with_planted(scan.hu, clots), geometry)
            np.savez_compressed(folder / f"{name}-{copy}.npz", numbers=numbers)
    pd.DataFrame(rows).to_csv(folder / "clots.csv", index=False)


def clots_in(folder: Path, stem: str) -> list[Mask]:
    """Return the clots of one copy, in the order of their numbers."""
    numbers = np.load(folder / f"{stem}.npz")["numbers"]
    return Mask.from_dense(numbers).split(numbers[numbers > 0].astype(int))


def scored(folder: Path, results: Path) -> pd.DataFrame:
    """Return `clots.csv`, with whether each clot was hit."""
    table = pd.read_csv(folder / "clots.csv")
    for (name, copy), own in table.groupby(["scan", "copy"]):
        mask = Mask.from_dense(read_scan(results / f"{name}-{copy}" / "mask.nii.gz").hu)
        covered = [clot.inside(mask).mean() for clot in clots_in(folder, f"{name}-{copy}")]
        table.loc[own.index, "hit"] = np.greater_equal(covered, HIT_SHARE).astype(float)
    return table


def print_hits(table: pd.DataFrame) -> None:
    table = table.assign(
        mm3=pd.cut(table["mm3"], SIZES_MM3),
        contrast_hu=pd.cut(table["contrast_hu"], [0, 150, 250, np.inf]),
    )
    for by in (["mm3"], ["mm3", "copy"], ["mm3", "scan"], ["mm3", "kind"], ["mm3", "contrast_hu"]):
        groups = table.groupby(by, observed=True)["hit"]
        print(groups.agg(["sum", "size", "mean"]).round(2).to_string())


if __name__ == "__main__":
    command, folder, *others = sys.argv[1:]
    if command == "freeze":
        Path(folder).mkdir(parents=True)
        freeze(Path(folder), Model.load(*others))
    else:
        print_hits(scored(Path(folder), Path(*others)))
