"""Finding the studies under a folder, and saying what else is there."""

import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from napari_pe.base.archives import ZIP_ERRORS, is_zip
from napari_pe.base.errors import FileError, InputError
from napari_pe.io.dicom.attributes import (
    START_BYTES,
    damage_named,
    is_dicom,
    read_header,
    starts_as_dicom,
    valid_uid,
)
from napari_pe.io.dicom.headers import is_image, name_order
from napari_pe.io.dicom.passes import FEWEST_SLICES
from napari_pe.io.studies import MAX_STUDIES, OnPassedOver, PassedOver, StudyFiles, find_truth
from napari_pe.io.volume_files import read_volume, volume_suffix

_MASK_FOLDER = re.compile(r"groundtruth|rs|labelst[rs]|masks?|labels?", re.I)
_MASK_NAME = re.compile(
    r"(?:(.*)[-_. ])?(mask|truth|gt|seg|segmentation|labels?|votes|reviewed|anatomy)", re.I
)
_OWN_FILES = re.compile(r"(mask|mask-slices|votes|anatomy|reviewed)\.nii\.gz")
_UNREAD = re.compile(
    r".*\.(hdr|hdr\.gz|mg[hz]|mnc|np[yz]|h5|hdf5|7z|rar|tar|tar\.gz|tgz|iso)", re.I
)
_AIR_BELOW_HU = -500
_STUDY_TAGS = ["SOPClassUID", "Modality", "StudyInstanceUID", "PatientID", "NumberOfFrames", "Rows"]


def studies_under(root: Path, passed_over: OnPassedOver) -> list[StudyFiles]:
    """Return a folder's studies by name. A folder that is one study, or holds none, is returned."""

    def leave(path: Path, reason: str) -> None:
        passed_over(PassedOver(path, reason))

    files: list[Path] = []
    by_study: dict[str, list[Path]] = defaultdict(list)
    strays: dict[Path, list[tuple[Path, str]]] = {}
    for folder, own in _walk(root, passed_over):
        whole = [file for file in own if volume_suffix(file) or is_zip(file)]
        for file in filter(lambda file: _UNREAD.fullmatch(file.name), own):
            leave(file, "this format is not read. Unpack it, or convert it to NIfTI.")
        if len(images := _first_images(folder, sorted(set(own) - set(whole)))) < FEWEST_SLICES:
            files += whole
            strays[folder] = images
        else:
            by_study[images[0][1]].append(folder)
            for file in whole:
                leave(file, "it lies among DICOM slices, so it is taken as a copy of them.")
        if len(files) + len(by_study) > 2 * MAX_STUDIES:
            raise FileError(root, f"over the limit of {MAX_STUDIES:,} studies.")
    found = _scans_among(files, root, passed_over)
    occupied = {above for path in (*found, *chain(*by_study.values())) for above in path.parents}
    for folder, images in strays.items():
        for file, study in images if folder in occupied else ():
            if study not in by_study:
                leave(file, "a stray DICOM image among other studies.")
        if images and folder not in occupied:
            by_study[images[0][1]].append(folder)
    found += _study_folders(list(by_study.values()))
    if len(found) > MAX_STUDIES:
        raise FileError(root, f"over the limit of {MAX_STUDIES:,} studies.")
    if not found or (len(found) == 1 and found[0].is_dir() and not find_truth(found[0])):
        return [StudyFiles(root)]
    return [StudyFiles(study) for study in sorted(found, key=name_order)]


def _walk(root: Path, passed_over: OnPassedOver) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each folder with its files, less hidden ones and those of our own results."""

    def unreadable(error: OSError) -> None:
        passed_over(PassedOver(Path(error.filename), f"{error.strerror}."))

    for place, folders, names in os.walk(root, onerror=unreadable, followlinks=True):
        here = Path(place)
        folders[:] = [
            name
            for name in sorted(folders)
            if name[0] != "." and not here.resolve().is_relative_to((here / name).resolve())
        ]
        if "result.json" in names or "review.json" in names:
            names = [name for name in names if not _OWN_FILES.fullmatch(name)]
        yield here, [here / name for name in sorted(names) if name[0] != "."]


def _first_images(folder: Path, files: list[Path]) -> list[tuple[Path, str]]:
    """Return enough of a folder's DICOM images to tell a series, each with what names its study."""

    def images_in(file: Path) -> list[tuple[Path, str]]:
        try:
            if not is_dicom(file):
                return []
            with damage_named(file):
                header = read_header(file, _STUDY_TAGS)[0]
                uid = str(header.get("StudyInstanceUID", ""))
                # Some anonymisers give every patient the same study UID.
                study = f"{uid} {header.get('PatientID', '')}" if valid_uid(uid) else str(folder)
                count = int(header.get("NumberOfFrames") or 1) * is_image(header)
        except (InputError, OSError):
            study, count = str(folder), 1  # It is listed, so that reading it names the fault.
        return [(file, study)] * min(count, FEWEST_SLICES)

    return list(islice((image for file in files for image in images_in(file)), FEWEST_SLICES))


def _study_folders(folders_by_study: list[list[Path]]) -> list[Path]:
    """Return the folder that holds all of a study's series, unless it holds another study too."""
    holders, found = [folder for own in folders_by_study for folder in own], []
    for own in folders_by_study:
        shared = Path(os.path.commonpath(own))
        alone = len(own) == 1 or sum(f.is_relative_to(shared) for f in holders) == len(own)
        found += [shared] if alone else own
    return found


def _scans_among(files: list[Path], root: Path, passed_over: OnPassedOver) -> list[Path]:
    """Sort volume files and zips into scans, their masks, and the rest."""

    def named_as_mask(file: Path) -> bool:
        folders = file.parent.relative_to(root).parts
        own = _MASK_NAME.fullmatch(StudyFiles(file).name)
        return not is_zip(file) and bool(own or any(map(_MASK_FOLDER.fullmatch, folders)))

    truths: set[Path | None] = set()
    for file in files:
        with suppress(InputError):  # Opening the study says what is wrong with its layout.
            truths.add(find_truth(file))
    names = {StudyFiles(file).name for file in files if not named_as_mask(file)}
    scans = []
    for file in (file for file in files if file not in truths):
        own = _MASK_NAME.fullmatch(name := StudyFiles(file).name)
        if is_zip(file) and not _may_hold_scan(file):
            passed_over(PassedOver(file, "this zip holds no scan."))
        elif named_as_mask(file) and ((own[1] if own else name) in names or not _has_air(file)):
            passed_over(
                PassedOver(file, "it is taken as a mask, and no layout pairs it with a scan.")
            )
        else:
            scans.append(file)
    return scans


def _has_air(file: Path) -> bool:
    """Tell a CT from a mask by its values, where the name alone would be a guess."""
    try:
        return bool((read_volume(file).values < _AIR_BELOW_HU).any())
    except InputError:
        return False


def _may_hold_scan(file: Path) -> bool:
    """A damaged zip counts, and so does one with a scan's file in it, so that reading says why."""
    try:
        with zipfile.ZipFile(file) as archive:
            return any(
                volume_suffix(Path(entry.filename))
                or entry.filename.lower().endswith(".zip")
                or starts_as_dicom(archive.open(entry).read(START_BYTES))
                for entry in archive.infolist()
            )
    except (*ZIP_ERRORS, RuntimeError, OSError):
        return True
