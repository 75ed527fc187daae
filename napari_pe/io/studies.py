"""A study's files, and finding its mask. Nothing here reads an image."""

import glob
import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_pe.base.archives import is_zip
from napari_pe.base.errors import FileError, InputError
from napari_pe.io.dicom.headers import disc_of, files_under
from napari_pe.io.volume_files import FORMATS, volume_suffix

MAX_STUDIES = 100_000
NO_CLOT = "none"
"""What a cohort table's mask cell says of a clot-free scan."""
_SAMPLED_BYTES = 2**20


@dataclass(frozen=True)
class PassedOver:
    """Something in a cohort that was not used, and why. `reason` starts in lower case."""

    path: Path
    reason: str

    def __str__(self) -> str:
        return f"Passed over {self.path}: {self.reason}"


OnPassedOver = Callable[[PassedOver], None]


@dataclass(frozen=True)
class StudyFiles:
    """Where a study's scan and labels are on disk. Nothing has been read yet."""

    path: Path
    truth: Path | None = None
    """Its mask of clot, if one was named."""
    series: str | None = None
    """Which of several DICOM series is meant."""
    patient: str = ""
    """What a cohort's table calls the patient, so that one patient's scans stay together."""
    clot_free: bool = False
    """Whether the user declared that it has no clot. A missing mask never means that."""
    anatomy: Path | None = None
    """Its label map of lungs, arteries and veins, if a cohort's table names one."""
    labels: tuple[int, ...] | None = None
    """Which of its mask's labels are clot, if not all are."""
    title: str = ""
    """What a worklist calls it, where its folder's name says nothing."""

    @property
    def name(self) -> str:
        """The name of the scan's folder, or of its file without the suffix."""
        suffix = volume_suffix(self.path) or (".zip" if is_zip(self.path) else "")
        return self.path.name[: len(self.path.name) - len(suffix)]

    def stamp(self, *, in_place: bool = False) -> str:
        """Return a quick hash that changes with the scan's files, and stays when they move.

        With `in_place` it also changes when a file is replaced by one of the same size and date.
        """
        path = disc_of(self.path)
        if volume_suffix(path) in (".nhdr", ".mhd"):
            files = [file for file in path.parent.iterdir() if file.name.startswith(self.name)]
        else:
            alone = volume_suffix(path) or is_zip(path) or path.suffix.lower() == ".mat"
            files = [path] if alone else files_under(path)
        stats = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(files)]
        if in_place:
            stats += [(f.name, 0, f.stat().st_ctime_ns) for f in sorted(files)]
        digest = hashlib.sha256(repr((stats, self.series, path.is_file() and path.name)).encode())
        for file in files[len(files) // 2 :][:1]:
            with file.open("rb") as content:
                content.seek(max(0, file.stat().st_size - _SAMPLED_BYTES) // 2)
                digest.update(content.read(_SAMPLED_BYTES))
        return digest.hexdigest()[:32]

    def label_stamp(self, *, in_place: bool = False) -> str:
        """Return a quick hash that changes with the study's truth and anatomy."""
        labels = self.truth or find_truth(self.path), self.anatomy
        stamps = [label and StudyFiles(label).stamp(in_place=in_place) for label in labels]
        return hashlib.sha256(
            repr((stamps, self.clot_free, *(self.labels or ()))).encode()
        ).hexdigest()[:32]


def have_namesakes(studies: Sequence[StudyFiles]) -> bool:
    """Say whether two different scans have one name, so that a mask's name could mean either."""
    return len({one.name for one in studies}) < len({(one.path, one.series) for one in studies})


def find_truth(scan: Path) -> Path | None:
    """Return a scan's mask in FUMPE's, CAD-PE's or nnU-Net's layout, or NAME-truth beside it."""
    if not volume_suffix(scan):
        folder = scan if scan.is_dir() else scan.parent
        truth = folder.parent.parent / "GroundTruth" / f"{folder.name}.mat"
        return truth if folder.parent.name == "CT_scans" and truth.is_file() else None
    name, root = StudyFiles(scan).name, scan.parent.parent
    stems = [scan.with_name(f"{name}-truth"), scan.with_name(f"{name}_truth")]
    if scan.parent.name == "images":
        # Unzipping CAD-PE's two archives gives images/images and rs/rs.
        roots = (root, root.parent) if root.name == "images" else (root,)
        folders = [above / inner for above in roots for inner in ("rs", "rs/rs")]
        numbers = name.zfill(4), f"0{name}", name
        stems += [folder / f"{number}RefStd" for folder in folders for number in numbers]
    elif scan.parent.name in ("imagesTr", "imagesTs"):
        _check_one_label(root / "dataset.json")
        stems.append(root / f"labels{scan.parent.name[-2:]}" / name.removesuffix("_0000"))
    suffixes = dict.fromkeys((volume_suffix(scan), *FORMATS))
    files = (stem.with_name(f"{stem.name}{suffix}") for stem in stems for suffix in suffixes)
    return next((file for file in files if file.is_file()), None)


def with_labels(path: str | Path) -> tuple[Path, tuple[int, ...] | None]:
    """Split FILE@1,2 into the file and the labels that are clot. A real name stays whole."""
    found = re.fullmatch(r"(.+)@(\d{1,9}(?:,\d{1,9})*)", str(path))
    if found is None or Path(path).expanduser().exists():
        return Path(path), None
    if 0 in (labels := tuple(map(int, found[2].split(",")))):
        raise InputError(f"{path}: label 0 is the background, so it cannot be clot.")
    return Path(found[1]), labels


def joined_labels(path: Path, labels: tuple[int, ...] | None) -> str:
    """Undo `with_labels`."""
    return f"{path}@{','.join(map(str, labels))}" if labels else str(path)


def masks_in(folder: Path, study: StudyFiles) -> list[Path]:
    """Return what may be a study's mask among another tool's: NAME.*, NAME/mask.* or NAME/seg.*.

    Our own results of namesakes, in NAME-<identity>/, are among them.
    """
    names = list(dict.fromkeys((study.name, study.name.removesuffix("_0000"))))
    stems = [stem for name in names for stem in (name, f"{name}/mask", f"{name}/seg")]
    files = [folder / f"{stem}{suffix}" for stem in stems for suffix in (*FORMATS, ".mat", ".dcm")]
    files += sorted(folder.glob(f"{glob.escape(study.name)}-{'[0-9a-f]' * 8}*/mask.nii.gz"))
    if not (found := [file for file in files if file.is_file()]):
        raise InputError(f"{folder}: has no mask of {study.name}, such as {study.name}.nii.gz.")
    return found


def _check_one_label(path: Path) -> None:
    try:
        labels = json.loads(path.read_bytes())["labels"] if path.is_file() else ()
    except (ValueError, KeyError, TypeError) as error:
        raise FileError(path, "damaged, or not nnU-Net's dataset.json.") from error
    if len(labels) > 2:
        raise FileError(path, f"has {len(labels)} labels. Expected background and clot alone.")
