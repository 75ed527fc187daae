"""Atomic writes and versioned JSON files."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from napari_pe.base.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}-{path.name}")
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

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            scratch.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}.") from error
        except ValueError as error:
            raise InputError(f"{path}: not valid JSON ({error}).") from error
        known = cls.model_fields["format_version"].default
        found = content.get("format_version") if isinstance(content, dict) else None
        if found != known:
            raise InputError(
                f"{path}: expected format_version {known} but found {found}. "
                "If a newer napari-pe wrote it, upgrade."
            )
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"])) or "content"
            raise InputError(f"{path}: {field}: {first['msg']}.") from error
