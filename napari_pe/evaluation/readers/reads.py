"""The signed reads in a reviews folder, and a list of all that is left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.consensus.mask import Mask
from napari_pe.io.studies import StudyFiles
from napari_pe.review.marks import Marks
from napari_pe.review.readers import reader_key
from napari_pe.review.record import Conclusion, ReviewRecord
from napari_pe.storage.reviews import Store


@dataclass(frozen=True, eq=False)
class Read:
    """One reader's signed read of one study, which is named by its identity."""

    study: str
    reader: str
    final: Conclusion
    first: Conclusion | None
    """The first impression, if it was given before the reader had seen any vote or truth."""
    clot: Mask
    """The voxels of the lesions that the reader accepted or painted."""
    unsure: int
    signed_again: bool
    """Whether an earlier signature was withdrawn. Signing shows the truth and others' reads."""


@dataclass(frozen=True)
class LeftOut:
    """Something that does not count in some figures. `study` is an identity, or empty."""

    study: str
    reader: str
    left_out_of: str
    reason: str


@dataclass
class Reads:
    """What a reviews folder holds. `files` say where each study's scan was when it was read."""

    signed: list[Read] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    files: dict[str, list[StudyFiles]] = field(default_factory=dict)

    @property
    def readers(self) -> list[str]:
        """Those who have signed a read, by name."""
        return sorted({read.reader for read in self.signed}, key=str.casefold)

    @property
    def studies(self) -> list[str]:
        """The studies that someone has signed."""
        return list(dict.fromkeys(read.study for read in self.signed))

    def by(self, reader: str) -> dict[str, Read]:
        """Return one reader's reads, by study."""
        return {read.study: read for read in self.signed if read.reader == reader}


def collect_reads(store: Store, readers: Sequence[str] = ()) -> Reads:
    """Read every review, or only those of `readers`. One that is damaged does not stop the rest."""
    reads, wanted = Reads(), set(map(reader_key, readers))
    names: dict[str, str] = {}
    for study in store.identities():
        damaged: list[InputError] = []
        for record in store.reviews(study, on_damage=damaged.append):
            name = names.setdefault(key := reader_key(record.reader), record.reader)
            if (view := store.view(study, name)).path:
                files = StudyFiles(Path(view.path), series=view.series)
                reads.files[study] = list(dict.fromkeys([*reads.files.get(study, []), files]))
            if key in wanted or not wanted:
                _add(reads, record, name)
        for error in damaged:
            reason = f"a review cannot be read: {str(error).replace(str(store.root), 'REVIEWS')}"
            reads.left_out.append(LeftOut(study, "", "everything", reason))
    if unknown := [name for name in readers if reader_key(name) not in names]:
        known = ", ".join(sorted(names.values())) or "none"
        raise InputError(f"{store.root}: no review by {unknown[0]}. Its readers are: {known}.")
    if not reads.signed:
        raise InputError(
            f"{store.root}: holds no signed review ({len(reads.left_out)} unsigned or damaged). "
            "Name the folder that was given to the viewer as --reviews."
        )
    everyone = reads.readers
    for reader in everyone:
        begun = {*reads.by(reader), *(one.study for one in reads.left_out if one.reader == reader)}
        reads.left_out += [
            LeftOut(study, reader, "this reader's figures", "the reader has not read it")
            for study in reads.studies
            if study not in begun
        ]
    return reads


def _add(reads: Reads, record: ReviewRecord, reader: str) -> None:
    study, first = record.identity, record.first_impression
    if record.signed is None or record.conclusion is None:
        reads.left_out.append(LeftOut(study, reader, "everything", "the review is not signed"))
        return
    if not (first and first.blind):
        reason = "the reader had seen the study before" if first else "it was not read blind"
        reads.left_out.append(LeftOut(study, reader, "first impressions", reason))
    marks = Marks.from_runs(record.shape, record.marks)
    reads.signed.append(
        Read(
            study=study,
            reader=reader,
            final=record.conclusion,
            first=first.conclusion if first and first.blind else None,
            clot=marks.having("accepted"),
            unsure=len(marks.having("unsure").split()),
            signed_again=sum(event.action == "signed" for event in record.history) > 1,
        )
    )
