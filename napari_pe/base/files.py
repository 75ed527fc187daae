"""Atomic writes and versioned JSON files."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from napari_pe.base.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")


def existing(path: str | Path) -> Path:
    """Return `path` as an absolute one, refusing it if nothing is there."""
    absolute = Path(os.path.normpath(Path(path).expanduser().absolute()))  # A link keeps its name.
    if not absolute.exists():
        raise InputError(f"{path}: no such file or folder.")
    return absolute


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}-{threading.get_native_id()}-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


class Record(BaseModel):
    """Immutable, validated data in which a misspelt field is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class VersionedFile(Record):
    """A record that is a JSON file of its own. A subclass raises `format_version` to change."""

    format_version: int = 1

    def save(self, path: Path, *, durable: bool = False) -> None:
        """With `durable`, the content is on the disk before it replaces the old."""
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
            file.write(self.model_dump_json(indent=2) + "\n")
            if durable:
                file.flush()
                os.fsync(file.fileno())

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}.") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not valid JSON ({error}).") from error
        known = cls.model_fields["format_version"].default
        found = content.get("format_version") if isinstance(content, dict) else None
        if found != known:
            raise InputError(
                f"{path}: expected format_version {known} but found {found}. "
                "If a newer napari-pe wrote it, upgrade."
            )
        try:
            return cls.model_validate(content, context={"stored": True})
        except ValidationError as error:
            raise InputError(f"{path}: {first_fault(error)}.") from error


def first_fault(error: ValidationError) -> str:
    first = error.errors()[0]
    field = ".".join(map(str, first["loc"])) or "content"
    return f"{field}: {first['msg'].removeprefix('Value error, ')}"
