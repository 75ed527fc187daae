"""A DICOM node that searches what it is sent."""

import logging
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import FileLock, Timeout

from napari_pe.base.errors import ActionError, FileError
from napari_pe.io.pacs.inbox import Inbox
from napari_pe.io.pacs.node import Caller, listening
from napari_pe.io.pacs.servers import OWN_TITLE
from napari_pe.io.received import ReceivedStudy
from napari_pe.pipeline.predictor import Predictor
from napari_pe.pipeline.receiving import Receiver
from napari_pe.segmentation.model import Model
from napari_pe.storage.reviews import Store

_LOOK_SECONDS = 0.1
_log = logging.getLogger("napari_pe")


def receive(
    out: str | Path,
    callers: Iterable[str],
    *,
    host: str = "127.0.0.1",
    port: int = 11112,
    title: str = OWN_TITLE,
    quiet_seconds: float = 20,
    model: Model | str | Path | None = None,
    device: str = "auto",
    reviews: str | Path | None = None,
    stop: threading.Event | None = None,
    on_listening: Callable[[int], None] = lambda port: None,
    on_study: Callable[[ReceivedStudy], None] = lambda study: None,
    on_warning: Callable[[str], None] = _log.warning,
) -> None:
    """Receive studies into `out` and search each, until `stop` is set.

    Each of `callers` is an AE title, or `AE@IP`, and nobody else may send. A study is taken as
    whole once its sender has said goodbye and nothing has come for `quiet_seconds`. `out` then
    opens as a worklist, the likeliest positives first. Port 0 is any that is free.
    """
    allowed = [Caller.parse(text) for text in ([callers] if isinstance(callers, str) else callers)]
    if not allowed:
        raise ActionError("List who may send, as in --allow SCANNER1 or --allow PACS@10.0.0.5.")
    if not (host and 0 <= port <= 65535 and 0 < quiet_seconds <= 86400):
        raise ActionError("Expected a host, a port up to 65535, and a quiet time of over 0 s.")
    predictor, stop = Predictor.of(model, device=device), stop or threading.Event()
    out = Path(out).expanduser().absolute()
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout:
        raise FileError(out, "another `napari-pe receive` is using this folder.") from None
    with held:
        inbox = Inbox(out)
        receiver = Receiver(
            inbox, predictor.predict, Store(reviews), quiet_seconds, on_study, on_warning
        )
        with listening(inbox, allowed, title, (host, port), on_warning) as bound:
            on_listening(bound)
            while not stop.is_set():
                if not receiver.step():
                    stop.wait(_LOOK_SECONDS)
