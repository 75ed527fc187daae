"""Readers' names. A name says whose a review is; it is not a password."""

import getpass
import hashlib
import re
import unicodedata

from napari_pe.base.errors import ActionError

MAX_NAME = 64


def reader_name(given: str | None) -> str:
    """Return a reader's name with its spaces tidied. None stands for the login's name."""
    if given is None:
        try:
            given = getpass.getuser()
        except (KeyError, OSError) as error:
            raise ActionError("This login has no name. Give the reader's with --reader.") from error
    name = " ".join(given.split())
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise ActionError(f"A reader's name must have from 1 to {MAX_NAME} printable characters.")
    return name


def reader_key(name: str) -> str:
    """Return a folder name for a reader. Names that differ only in case or spacing share it."""
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    words = re.findall(r"[a-z0-9]+", plain[:24])
    return "-".join([*words, hashlib.sha256(plain.encode()).hexdigest()[:8]])


def same_reader(one: str, other: str) -> bool:
    """Say whether two names are one reader's."""
    return reader_key(one) == reader_key(other)
