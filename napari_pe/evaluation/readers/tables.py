"""A reader study's tables. docs/readers.md describes their columns."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from napari_pe.consensus.metrics import HIT_SHARE, covered_shares
from napari_pe.evaluation.readers.reads import Read, Reads
from napari_pe.evaluation.readers.statistics import (
    CONCLUSIONS,
    cohen_kappa,
    fleiss_kappa,
    paired_change,
    ratio,
    share,
)
from napari_pe.evaluation.readers.truths import Truth
from napari_pe.imaging.scan import short_identity

STAGES = {"first": "first impression", "final": "final read"}
MEASURES = {"sensitivity": True, "specificity": False}
"""Each is of the studies that have clot, or that have none."""
Truths = Mapping[str, Truth]
Rows = Iterator[dict[str, Any]]


def reader_tables(reads: Reads, truths: Truths, *, identified: bool) -> dict[str, pd.DataFrame]:
    """Return the tables by name. One that has nothing to say has no rows."""

    def named(study: str) -> dict[str, str]:
        names = dict.fromkeys(files.name for files in reads.files.get(study, ()))
        return {"study": short_identity(study)} | ({"name": ", ".join(names)} if identified else {})

    tables = {
        "agreement": _agreement(reads),
        "all-readers": _all_readers(reads),
        "lesion-agreement": _lesion_agreement(reads),
        "first-and-final": _first_and_final(reads),
        "accuracy": _accuracy(reads, truths),
        "accuracy-change": _accuracy_change(reads, truths),
        "lesion-accuracy": _lesion_accuracy(reads, truths),
        "reads": (named(read.study) | _read(read, truths) for read in reads.signed),
        "left-out": (vars(one) | named(one.study) for one in reads.left_out),
    }
    return {name: pd.DataFrame(rows) for name, rows in tables.items()}


def _read(read: Read, truths: Truths) -> dict[str, Any]:
    truth = truths.get(read.study)
    return {
        "reader": read.reader,
        "first_impression": read.first,
        "final_read": read.final,
        "truth": truth and ("positive" if truth.has_clot else "negative"),
        "accepted_lesions": len(read.clot.split()),
        "unsure_lesions": read.unsure,
        "signed_again": read.signed_again,
    }


def _pairs(reads: Reads) -> Iterator[tuple[dict[str, str], list[tuple[Read, Read]]]]:
    """Yield each two readers, with their reads of the studies that both signed."""
    for one, other in combinations(reads.readers, 2):
        theirs = reads.by(other)
        both = [(read, theirs[study]) for study, read in reads.by(one).items() if study in theirs]
        yield {"reader": one, "other_reader": other}, both


def _agreeing(pairs: Sequence[tuple[Any, Any]]) -> dict[str, float]:
    one, other = ([pair[side] for pair in pairs] for side in (0, 1))
    agreed = share("agreement", [a == b for a, b in pairs])
    return {"studies": len(pairs)} | agreed | cohen_kappa(one, other)


def _agreement(reads: Reads) -> Rows:
    for readers, both in _pairs(reads):
        for stage, label in STAGES.items():
            said = [(getattr(a, stage), getattr(b, stage)) for a, b in both]
            if (said := list(filter(all, said))) or stage == "final":
                yield readers | {"read": label} | _agreeing(said)


def _all_readers(reads: Reads) -> Rows:
    if len(each := [reads.by(reader) for reader in reads.readers]) < 3:
        return
    signed = [
        [own[study] for own in each] for study in reads.studies if all(study in own for own in each)
    ]
    for stage, label in STAGES.items():
        said = list(filter(all, ([getattr(read, stage) for read in study] for study in signed)))
        counts = np.reshape([[study.count(c) for c in CONCLUSIONS] for study in said], (-1, 3))
        if said or stage == "final":
            unanimous = share("agreement", [len(set(study)) == 1 for study in said])
            about = {"readers": len(each), "read": label, "studies": len(said)}
            yield about | unanimous | fleiss_kappa(counts)


def _lesion_agreement(reads: Reads) -> Rows:
    for readers, both in _pairs(reads):
        rows = []
        for one, other in both:
            own, theirs = covered_shares(one.clot, other.clot), covered_shares(other.clot, one.clot)
            voxels = 2 * one.clot.inside(other.clot).sum(), len(one.clot) + len(other.clot)
            rows.append((len(own), len(theirs), (own == 0).sum(), (theirs == 0).sum(), *voxels))
        own, theirs, only_own, only_theirs, shared, sizes = np.array(rows, int).reshape(-1, 6).T
        yield (
            readers
            | {"studies": len(both), "lesions": own.sum(), "other_lesions": theirs.sum()}
            | {"only_reader": only_own.sum(), "only_other": only_theirs.sum()}
            | ratio("agreement", own + theirs - only_own - only_theirs, own + theirs)
            | ratio("dice", shared / np.maximum(sizes, 1), sizes > 0)
        )


def _first_and_final(reads: Reads) -> Rows:
    for reader in reads.readers:
        if said := [(read.first, read.final) for read in reads.by(reader).values() if read.first]:
            changes = {f"to_{c}": sum(a != c == b for a, b in said) for c in CONCLUSIONS}
            yield {"reader": reader} | _agreeing(said) | changes


def _right(own: Sequence[Read], stage: str, truths: Truths, *, has_clot: bool) -> list[bool]:
    """An indeterminate read is never right, so a reader gains nothing by giving one."""
    wanted = "positive" if has_clot else "negative"
    return [getattr(r, stage) == wanted for r in own if truths[r.study].has_clot == has_clot]


def _with_truth(reads: Reads, reader: str, truths: Truths, stage: str) -> list[Read]:
    return [r for r in reads.by(reader).values() if r.study in truths and getattr(r, stage)]


def _accuracy(reads: Reads, truths: Truths) -> Rows:
    for reader in reads.readers:
        for stage, label in STAGES.items():
            if not (own := _with_truth(reads, reader, truths, stage)):
                continue
            with_clot = sum(truths[read.study].has_clot for read in own)
            row: dict[str, Any] = {"reader": reader, "read": label, "with_clot": with_clot}
            row["clot_free"] = len(own) - with_clot
            row["indeterminate"] = sum(getattr(read, stage) == "indeterminate" for read in own)
            for measure, has_clot in MEASURES.items():
                row |= share(measure, _right(own, stage, truths, has_clot=has_clot))
            yield row


def _accuracy_change(reads: Reads, truths: Truths) -> Rows:
    for reader in reads.readers:
        own = _with_truth(reads, reader, truths, "first")
        for measure, has_clot in MEASURES.items():
            before, after = (_right(own, stage, truths, has_clot=has_clot) for stage in STAGES)
            if before:
                about = {"reader": reader, "measure": measure, "studies": len(before)}
                shares = {"first": np.mean(before), "final": np.mean(after)}
                yield about | shares | paired_change(before, after)


def _lesion_accuracy(reads: Reads, truths: Truths) -> Rows:
    for reader in reads.readers:
        rows = []
        for read in _with_truth(reads, reader, truths, "final"):
            if (mask := truths[read.study].mask) is not None:
                true, own = covered_shares(mask, read.clot), covered_shares(read.clot, mask)
                rows.append((len(true), (true >= HIT_SHARE).sum(), (own == 0).sum()))
        if rows:
            true, hit, false = np.array(rows).T
            yield (
                {"reader": reader, "studies": len(rows)}
                | {"true_lesions": true.sum(), "hit_lesions": hit.sum()}
                | ratio("sensitivity", hit, true)
                | ratio("false_lesions_a_study", false, np.ones(len(rows)))
            )
