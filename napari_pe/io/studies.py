"""Finding the studies in a folder or a list, and their masks, without reading their images."""

import hashlib
import json
import os
import re
import zipfile
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from napari_pe.base.archives import is_zip
from napari_pe.base.errors import FileError, InputError
from napari_pe.base.files import TABLE_SUFFIXES, existing
from napari_pe.base.warnings import muted_warnings
from napari_pe.io.dicom.attributes import is_dicom, read_header, valid_uid
from napari_pe.io.dicom.headers import files_under, name_order
from napari_pe.io.volume_files import FORMATS, volume_suffix

MAX_STUDIES = 100_000
NO_CLOT = "none"
"""What a cohort table's mask cell says of a clot-free scan."""
_MASK_FOLDER = re.compile(r"groundtruth|rs|labelst[rs]|masks?|labels?", re.I)
_MASK_NAME = re.compile(
    r"(.*[-_. ])?(mask|truth|gt|seg|segmentation|labels?|votes|reviewed|anatomy)", re.I
)
_SAMPLED_BYTES = 2**20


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

    @property
    def name(self) -> str:
        """The name of the scan's folder, or of its file without the suffix."""
        suffix = volume_suffix(self.path) or (".zip" if is_zip(self.path) else "")
        return self.path.name[: len(self.path.name) - len(suffix)]

    def stamp(self) -> str:
        """Return a quick hash that changes with the scan's files, and stays when they move."""
        path = self.path
        if volume_suffix(path) in (".nhdr", ".mhd"):
            files = [file for file in path.parent.iterdir() if file.name.startswith(self.name)]
        else:
            alone = volume_suffix(path) or is_zip(path) or path.suffix.lower() == ".mat"
            files = [path] if alone else files_under(path)
        stats = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(files)]
        digest = hashlib.sha256(repr((stats, self.series, path.is_file() and path.name)).encode())
        for file in files[len(files) // 2 :][:1]:
            with file.open("rb") as content:
                content.seek(max(0, file.stat().st_size - _SAMPLED_BYTES) // 2)
                digest.update(content.read(_SAMPLED_BYTES))
        return digest.hexdigest()[:32]

    def label_stamp(self) -> str:
        """Return a quick hash that changes with the study's truth and anatomy."""
        labels = self.truth or find_truth(self.path), self.anatomy
        stamps = [label and StudyFiles(label).stamp() for label in labels]
        return hashlib.sha256(repr((stamps, self.clot_free)).encode()).hexdigest()[:32]


def find_truth(scan: Path) -> Path | None:
    """Return a scan's mask in FUMPE's, CAD-PE's or nnU-Net's layout, or NAME-truth beside it."""
    if not volume_suffix(scan):
        folder = scan if scan.is_dir() else scan.parent
        truth = folder.parent.parent / "GroundTruth" / f"{folder.name}.mat"
        return truth if folder.parent.name == "CT_scans" and truth.is_file() else None
    name, root = StudyFiles(scan).name, scan.parent.parent
    stems = [scan.with_name(f"{name}-truth"), scan.with_name(f"{name}_truth")]
    if scan.parent.name == "images":
        stems += [root / "rs" / f"{padded}RefStd" for padded in (name.zfill(4), f"0{name}", name)]
    elif scan.parent.name in ("imagesTr", "imagesTs"):
        _check_one_label(root / "dataset.json")
        stems.append(root / f"labels{scan.parent.name[-2:]}" / name.removesuffix("_0000"))
    files = (stem.with_name(stem.name + suffix) for stem in stems for suffix in FORMATS)
    return next((file for file in files if file.is_file()), None)


def find_mask_in(folder: Path, study: StudyFiles) -> Path:
    """Return a study's mask among another tool's: NAME.*, NAME/mask.* or NAME/seg.*."""
    names = dict.fromkeys((study.name, study.name.removesuffix("_0000")))
    stems = [stem for name in names for stem in (name, f"{name}/mask", f"{name}/seg")]
    files = (folder / f"{stem}{suffix}" for stem in stems for suffix in (*FORMATS, ".mat", ".dcm"))
    if (file := next((file for file in files if file.is_file()), None)) is None:
        raise InputError(f"{folder}: has no mask of {study.name}, such as {study.name}.nii.gz.")
    return file


def find_studies(path: str | Path) -> list[StudyFiles]:
    """Return the studies of a folder or of a table of paths. Anything else is one study."""
    path = existing(path)
    if path.is_file():
        return _listed(path) if path.suffix.lower() in TABLE_SUFFIXES else [StudyFiles(path)]
    found: list[Path] = []
    by_study: dict[str, list[Path]] = defaultdict(list)
    for place, folders, names in os.walk(path, followlinks=True):
        here = Path(place)
        folders[:] = [
            name
            for name in folders
            if name[0] != "."
            and not _MASK_FOLDER.fullmatch(name)
            and not here.resolve().is_relative_to((here / name).resolve())
        ]
        if "result.json" in names or "review.json" in names:
            continue
        files = [here / name for name in names if name[0] != "."]
        whole = {file for file in files if volume_suffix(file) or is_zip(file)}
        if (study := _study_in(here, [file for file in files if file not in whole])) is not None:
            by_study[study].append(here)
        else:  # Beside DICOM files, these would be conversions of them.
            found += filter(_may_be_scan, whole)
        if len(found) + len(by_study) > MAX_STUDIES:
            raise FileError(path, f"over the limit of {MAX_STUDIES:,} studies.")
    holders = [folder for folders in by_study.values() for folder in folders]
    for own in by_study.values():
        shared = Path(os.path.commonpath(own))
        alone = len(own) == 1 or sum(f.is_relative_to(shared) for f in holders) == len(own)
        found += [shared] if alone else own
    if not found or (len(found) == 1 and found[0].is_dir() and not find_truth(found[0])):
        return [StudyFiles(path)]
    return [StudyFiles(study) for study in sorted(found, key=name_order)]


def _may_be_scan(file: Path) -> bool:
    """A zip is one if it holds DICOM, or is damaged, so that reading it names the fault."""
    if not is_zip(file):
        return not _MASK_NAME.fullmatch(StudyFiles(file).name)
    try:
        with zipfile.ZipFile(file) as archive:
            return any(
                archive.open(entry).read(132)[128:] == b"DICM" for entry in archive.infolist()
            )
    except (zipfile.BadZipFile, zlib.error, RuntimeError, OSError, EOFError):
        return True


def _study_in(folder: Path, files: list[Path]) -> str | None:
    """Return what tells the study in a folder from others, or None if it holds no DICOM images."""
    for file in files:
        try:
            if not is_dicom(file):
                continue
            header = read_header(file)[0]
        except (InputError, OSError):
            return str(folder)  # It is listed, so that reading it names the fault.
        with muted_warnings():
            if "Rows" in header and header.get("Modality") != "SEG":
                uid = str(header.get("StudyInstanceUID", ""))
                return uid if valid_uid(uid) else str(folder)
    return None


def _listed(path: Path) -> list[StudyFiles]:
    """Read a table with the column `scan`, and perhaps `mask`, `series`, `patient`, `anatomy`."""
    from napari_pe.base.tables import read_table

    table = read_table(path)
    if len(table.cells) > MAX_STUDIES:
        raise FileError(path, f"over the limit of {MAX_STUDIES:,} studies.")

    def cells(*names: str) -> list[str]:
        spellings = (f"{name}{end}" for name in names for end in ("", "path", "file"))
        column = next(filter(None, map(table.find, spellings)), None)
        return list(table.cells[column]) if column else [""] * len(table.cells)

    def place(cell: str) -> Path:
        return Path(os.path.normpath(path.parent / Path(cell.replace("\\", "/")).expanduser()))

    def label(cell: str) -> str:
        """A column of numbers with a gap is often saved as 12.0."""
        return re.sub(r"^(\d+)\.0$", r"\1", " ".join(cell.casefold().split()))

    scans, masks = cells("scan", "image", "ct"), cells("mask", "truth", "label")
    if not any(scans):
        table.require("scan")
    if "" in scans:
        raise InputError(f"{path}, row {table.cells.index[scans.index('')]}: no scan is named.")
    others = cells("series"), cells("patient", "patientid"), cells("anatomy")
    return [
        StudyFiles(
            place(scan),
            truth=place(mask) if mask.casefold() not in ("", NO_CLOT) else None,
            series=label(series) or None,
            patient=label(patient),
            clot_free=mask.casefold() == NO_CLOT,
            anatomy=place(anatomy) if anatomy.casefold() not in ("", NO_CLOT) else None,
        )
        for scan, mask, series, patient, anatomy in zip(scans, masks, *others, strict=True)
    ]


def _check_one_label(path: Path) -> None:
    try:
        labels = json.loads(path.read_bytes())["labels"] if path.is_file() else ()
    except (ValueError, KeyError, TypeError) as error:
        raise FileError(path, "damaged, or not nnU-Net's dataset.json.") from error
    if len(labels) > 2:
        raise FileError(path, f"has {len(labels)} labels. Expected background and clot alone.")
