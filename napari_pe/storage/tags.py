"""The tags that users give to failures. They lie in the reviews folder, under the scan's identity.

A tag belongs to voxels, and a failure has the tags of those that it holds. So a tag outlasts any
change of K, of the voters or of the model, and no run of `predict` or `evaluate` touches it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import NonNegativeInt, PositiveInt

from napari_pe.base.errors import ActionError
from napari_pe.base.files import Record, VersionedFile
from napari_pe.consensus.failures import FailedLesion, Kind
from napari_pe.consensus.mask import Mask
from napari_pe.review.marks import decode_runs, encode_runs
from napari_pe.storage.reviews import Store

SEPARATOR = "; "
"""Stands between the tags of a failure that has several."""
_LONGEST = 60


class _Tag(Record):
    text: str
    kind: Kind
    runs: tuple[tuple[NonNegativeInt, PositiveInt], ...]
    """Its voxels in the patient frame, as runs of a flat index and a length."""


class _TagsFile(VersionedFile):
    tags: tuple[_Tag, ...] = ()


def split_tags(text: str) -> list[str]:
    """Return the tags in what a user typed: none, one, or several between semicolons."""
    tags = filter(None, (" ".join(tag.split()) for tag in text.split(SEPARATOR.strip())))
    return list(dict.fromkeys(tags))


def why_not_tags(text: str) -> str:
    """Say why what a user typed cannot be kept, or nothing if it can."""
    tags = split_tags(text)
    if (longest := max(map(len, tags), default=0)) > _LONGEST:
        return f"A tag is at most {_LONGEST} characters, and this has {longest}."
    return "" if all(map(str.isprintable, tags)) else "A tag has only printable characters."


@dataclass(frozen=True)
class ScanTags:
    """One scan's tags, which all readers share. They are read once, and again after `replace`."""

    store: Store
    identity: str

    def __bool__(self) -> bool:
        return bool(self._tags)

    def of(self, kind: Kind, voxels: Mask) -> tuple[str, ...]:
        """Return the tags of a missed or a false lesion, in alphabetical order."""
        own = (tag for tag in self._tags if tag.kind == kind)
        return tuple(sorted({tag.text for tag in own if _shared(tag, voxels)}))

    def replace(self, failure: FailedLesion, text: str, listed: Sequence[FailedLesion]) -> None:
        """Give a failure the tags in `text`, in place of those that it has.

        The other failures that are `listed` beside it keep theirs, also where they shared a tag
        with it because at another K they were one.
        """
        texts, kind = split_tags(text), failure.kind
        if reason := why_not_tags(text):
            raise ActionError(reason)
        others = Mask.empty(failure.voxels.shape)
        for other in listed:
            if other.kind == kind and other is not failure:
                others = others.union(other.voxels)
        with self.store.lock(self.identity):  # Another window may have tagged meanwhile.
            tags = []
            for tag in self._read():
                if tag.kind != kind or not _shared(tag, failure.voxels):
                    tags.append(tag)
                elif kept := _shared(tag, others):
                    tags.append(_Tag(text=tag.text, kind=kind, runs=encode_runs(kept)))
            tags += [_Tag(text=one, kind=kind, runs=encode_runs(failure.voxels)) for one in texts]
            _TagsFile(tags=tuple(tags)).save(self._path, durable=True)
        vars(self).pop("_tags", None)

    @property
    def _path(self) -> Path:
        return self.store.root / self.identity / "tags.json"

    @cached_property
    def _tags(self) -> tuple[_Tag, ...]:
        return self._read()

    def _read(self) -> tuple[_Tag, ...]:
        return _TagsFile.load(self._path).tags if self._path.exists() else ()


def _shared(tag: _Tag, voxels: Mask) -> Mask:
    """Return those of `voxels` that have the tag."""
    return voxels.where(voxels.inside(decode_runs(voxels.shape, tag.runs)))
