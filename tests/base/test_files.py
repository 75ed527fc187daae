import json
from pathlib import Path

import pytest

from napari_pe import InputError
from napari_pe.base.files import Record, VersionedFile, replacing_files


class Length(VersionedFile):
    """In inches at version 1, in centimetres at version 2, and now in millimetres."""

    format_version: int = 3
    migrations = {  # noqa: RUF012
        1: lambda old: {"cm": old["inches"] * 2.54},
        2: lambda old: {"mm": old["cm"] * 10},
    }
    mm: float


def stored(tmp_path, **content):
    (tmp_path / "length.json").write_text(json.dumps(content))
    return tmp_path / "length.json"


@pytest.mark.parametrize(
    ("version", "content"), [(1, {"inches": 10}), (2, {"cm": 25.4}), (3, {"mm": 254})]
)
def test_an_older_file_is_upgraded_step_by_step_and_left_as_it_is(tmp_path, version, content):
    class Holder(Record):
        length: Length

    path = stored(tmp_path, format_version=version, **content)
    before = path.read_bytes()
    assert Length.load(path) == Length(mm=254) == Holder(length=json.loads(before)).length
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("version", "cause"),
    [
        (4, "expected format_version 3 but found 4. If a newer napari-pe wrote it, upgrade"),
        (0, "found 0"),
        ([1], "found none"),
        (1, "not what format_version 1 holds"),
    ],
)
def test_a_newer_or_mislabelled_file_is_refused(tmp_path, version, cause):
    with pytest.raises(InputError, match=cause):
        Length.load(stored(tmp_path, format_version=version, mm=1))


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def replace_with(folder, **files):
    with replacing_files(folder, ["a", "b", "c"]) as scratch:
        for name, text in files.items():
            (scratch / name).write_text(text)


def test_a_set_of_files_is_replaced_whole_and_the_users_own_stay(tmp_path):
    (tmp_path / "mine").write_text("mine")
    replace_with(tmp_path, a="old", b="old")
    replace_with(tmp_path, a="new", c="new")
    assert contents(tmp_path) == {"a": "new", "c": "new", "mine": "mine"}


def test_a_file_that_cannot_be_moved_leaves_the_old_set(tmp_path, monkeypatch):
    replace_with(tmp_path, a="old", b="old")
    move = Path.replace

    def as_if_open_on_windows(source, target):
        if source == tmp_path / "b":
            raise PermissionError(13, "Used by another process")
        return move(source, target)

    monkeypatch.setattr(Path, "replace", as_if_open_on_windows)
    with pytest.raises(PermissionError):
        replace_with(tmp_path, a="new", b="new")
    assert contents(tmp_path) == {"a": "old", "b": "old"}
