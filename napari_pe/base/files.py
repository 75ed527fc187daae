"""Writes that leave the old file whole if they fail, and JSON files that carry a version."""

import json
import os
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from napari_pe.base.errors import FileError, InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
Migration = Callable[[dict[str, Any]], dict[str, Any]]
"""From a file's parsed JSON at one format version to the same at the next."""
T = TypeVar("T")
_WAITS_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


def existing(path: str | Path) -> Path:
    """Return `path` as an absolute one, refusing it if nothing is there."""
    absolute = Path(os.path.normpath(Path(path).expanduser().absolute()))  # A link keeps its name.
    if not absolute.exists():
        raise FileError(path, "no such file or folder.")
    return absolute


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}-{threading.get_native_id()}-{path.name}")
    try:
        with _reported_as(path, scratch):
            yield scratch
            _move(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    """Write a file whole, or else raise and leave the old one."""
    with replacing(path) as scratch:
        scratch.write_bytes(content)


@contextmanager
def replacing_files(folder: Path, names: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files replace those in `folder` if the block succeeds.

    `names` are all the files that an earlier write may have left. They go even if they are not
    written again, so that old and new files never lie side by side. The first of them leaves first
    and arrives last, so its presence shows that the set is whole. Other files are left alone.
    """
    # Not `tempfile`: on Windows, files made in its folders stay private to us after they move.
    scratch = folder / f".{uuid.uuid4().hex[:12]}"
    new, old = scratch / "new", scratch / "old"
    try:
        with _reported_as(folder, scratch), _reported_as(folder, new):
            new.mkdir(parents=True)
            old.mkdir()
            yield new
        order = list(dict.fromkeys([*names, *(path.name for path in new.iterdir())]))
        leaving = order if names or len(order) > 1 else ()  # A lone file is replaced in one step.
        moves = [(folder / name, old / name) for name in leaving if (folder / name).is_file()]
        moves += [(new / name, folder / name) for name in order[::-1] if (new / name).exists()]
        _move_all(moves)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _patiently(action: Callable[[], T]) -> T:
    """Windows denies a file while a reader, an indexer or a virus scanner has it, so try again."""
    for seconds in _WAITS_SECONDS:
        try:
            return action()
        except PermissionError:
            time.sleep(seconds)
    return action()


def _move(source: Path, target: Path) -> None:
    try:
        _patiently(partial(source.replace, target))
    except PermissionError as error:
        shown = target if target.exists() else source
        raise PermissionError(
            error.errno,
            "It is open in another program, or read-only. Close it and try again",
            str(shown),
        ) from error


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Make every move or none. One can fail on Windows, where an open file cannot be moved."""
    done = []
    try:
        for source, target in moves:
            _move(source, target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            _move(target, source)
        raise


@contextmanager
def _reported_as(path: Path, scratch: Path) -> Iterator[None]:
    """Make a failed write name the path that the user knows, and not the scratch one."""
    try:
        yield
    except OSError as error:
        named = Path(str(error.filename or scratch))
        if error.strerror and named.is_relative_to(scratch):
            error.filename = str(path / named.relative_to(scratch))
        raise


class Record(BaseModel):
    """Immutable, validated data in which a misspelt field is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class VersionedFile(Record):
    """A record that is a JSON file of its own.

    To change a format, raise the default of `format_version`, and add to `migrations`, under the
    old version, a function from the old content to the new. Older content is then upgraded step
    by step as it is read, also inside another record. The file stays as it is until it is saved.
    """

    format_version: int = 1
    migrations: ClassVar[Mapping[int, Migration]] = {}

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, content: Any) -> Any:
        if not isinstance(content, dict) or "format_version" not in content:
            return content
        found, current = content["format_version"], cls.model_fields["format_version"].default
        if not cls._can_read(found):
            raise ValueError(f"expected format_version {current} but found {found}")
        for version in range(found, current):
            try:
                content = cls.migrations[version](dict(content)) | {"format_version": version + 1}
            except (LookupError, TypeError, AttributeError) as error:
                raise ValueError(f"it is not what format_version {version} holds") from error
        return content

    @classmethod
    def _can_read(cls, version: object) -> bool:
        current = cls.model_fields["format_version"].default
        return type(version) is int and (version == current or version in cls.migrations)

    def save(self, path: Path, *, durable: bool = False) -> None:
        """Write the file. With `durable`, the content is on the disk before it replaces the old."""
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
            file.write(self.model_dump_json(indent=2) + "\n")
            if durable:
                file.flush()
                os.fsync(file.fileno())

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file of this format version or an older one. A newer one is refused."""
        try:
            content = json.loads(_patiently(path.read_bytes))
        except OSError as error:
            raise FileError(path, f"{error.strerror}.") from error
        except (ValueError, RecursionError) as error:
            raise FileError(path, f"not valid JSON ({error}).") from error
        found = content.get("format_version") if isinstance(content, dict) else None
        if not cls._can_read(found):
            raise FileError(
                path,
                f"expected format_version {cls.model_fields['format_version'].default} but found "
                f"{found if type(found) is int else 'none'}. "
                "If a newer napari-pe wrote it, upgrade.",
            )
        try:
            return cls.model_validate(content, context={"stored": True})
        except ValidationError as error:
            raise InputError(f"{path}: {first_fault(error)}.") from error


def first_fault(error: ValidationError) -> str:
    """Return the first of pydantic's complaints as "field: what is wrong"."""
    first = error.errors()[0]
    field = ".".join(map(str, first["loc"])) or "content"
    return f"{field}: {first['msg'].removeprefix('Value error, ')}"
