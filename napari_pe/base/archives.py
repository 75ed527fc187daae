"""Unpacking a zip file, within limits."""

import lzma
import zipfile
import zlib
from pathlib import Path

from napari_pe.base.errors import FileError

MAX_FILES = 50_000
MAX_BYTES = 20 * 10**9
MAX_EXPANSION = 200
"""A scan shrinks by 2 to 10 times. Small archives, such as those of masks, may shrink by more."""
_SMALL_BYTES = 500 * 10**6
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError)
"""What `zipfile` raises for a damaged archive."""


def is_zip(path: Path) -> bool:
    """Say whether a path is a file that is named as a zip."""
    return path.suffix.lower() == ".zip" and path.is_file()


def unpack(path: Path, into: Path) -> None:
    """Unpack a zip, refusing one that is damaged or too large.

    `zipfile` drops `..` and roots from names, makes no links, and stops at the stated sizes.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
            if len(archive.infolist()) > MAX_FILES:
                raise FileError(path, f"over the limit of {MAX_FILES:,} files.")
            if size > min(MAX_BYTES, max(_SMALL_BYTES, MAX_EXPANSION * path.stat().st_size)):
                raise FileError(
                    path,
                    f"would unpack to {size / 10**9:.1f} GB, which is over the limit of "
                    f"{MAX_BYTES // 10**9} GB or {MAX_EXPANSION} times its own size.",
                )
            archive.extractall(into)
    except ZIP_ERRORS as error:
        raise FileError(path, "this zip file is cut short or damaged.") from error
    except RuntimeError as error:
        raise FileError(path, "needs a password or another unzipper. Unpack it first.") from error
