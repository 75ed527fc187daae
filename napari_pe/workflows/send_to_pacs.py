"""From a signed review to a PACS."""

from collections.abc import Callable
from pathlib import Path

from napari_pe.base.errors import FileError
from napari_pe.base.files import existing
from napari_pe.io.pacs.servers import Server, find_server
from napari_pe.pipeline.sending import SignedRead
from napari_pe.review.review import Review
from napari_pe.storage.results import RESULT
from napari_pe.storage.reviews import REVIEW, Store
from napari_pe.workflows.open_review import open_review


def send_to_pacs(
    server: Server | str,
    read: Review | str | Path,
    *,
    confirm: Callable[[dict[str, str]], bool],
    reader: str | None = None,
    series: str | None = None,
    reviews: str | Path | None = None,
) -> bool:
    """Send a signed read as SEG, SR, PDF and key images, which name the patient.

    `read` is a review, a scan that has one, or the folder of an identified export. `confirm` is
    given the patient, the read and the server, by their headings, and nothing is sent unless it
    returns True. Return what it did. Sending a signature again makes no duplicate.
    """
    server = find_server(server)
    if isinstance(read, Review):
        signed, store = SignedRead.of(read), read.store
    else:
        signed, store = _read_at(existing(read), reader, series, reviews), Store(reviews)
    signed.check_current(store)
    if confirmed := confirm(signed.facts(server)):
        signed.send(server, store)
    return confirmed


def _read_at(
    path: Path, reader: str | None, series: str | None, reviews: str | Path | None
) -> SignedRead:
    if (path / RESULT).exists():
        raise FileError(path, "this is the model's result, and only a signed read is sent.")
    exports = [*path.glob(REVIEW)] or [*path.glob(f"[!.]*/{REVIEW}")]
    if len(exports) > 1:
        raise FileError(path, f"holds {len(exports)} exports. Send one at a time.")
    if exports:
        return SignedRead.exported(exports[0].parent)
    return SignedRead.of(open_review(path, reader=reader, series=series, reviews=reviews))
