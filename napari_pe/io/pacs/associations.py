"""What our DIMSE client and our DICOM node share."""

import socket
from typing import Any

from pydicom import uid
from pynetdicom import AE, AllStoragePresentationContexts, _config, build_context
from pynetdicom.presentation import PresentationContext

SUCCESS, OUT_OF_RESOURCES, NOT_UNDERSTOOD = 0x0000, 0xA700, 0xC000
SYNTAXES = [
    *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.JPEGLSLossless),
    *(uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEG2000Lossless, uid.RLELossless),
    *(uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.DeflatedExplicitVRLittleEndian),
    *(uid.ExplicitVRBigEndian, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K),
    *(uid.JPEGExtended12Bit, uid.JPEGBaseline8Bit),
]
"""The transfer syntaxes that we take. Lossy ones are last, so that no sender converts to one."""
_PDU_BYTES = 2**20


def new_entity(title: str, timeout_seconds: float) -> AE:
    """Return an application entity that waits no longer than this for anything."""
    # pynetdicom would format every patient's name for its log, which is also slow.
    _config.LOG_HANDLER_LEVEL = "none"
    _config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
    entity = AE(title)
    entity.connection_timeout = entity.acse_timeout = timeout_seconds
    entity.dimse_timeout = entity.network_timeout = timeout_seconds
    entity.maximum_pdu_size = _PDU_BYTES
    return entity


def storage_contexts() -> list[PresentationContext]:
    """Return the contexts of a node that takes every kind of object."""
    kinds = (context.abstract_syntax for context in AllStoragePresentationContexts)
    return [build_context(kind, list(SYNTAXES)) for kind in kinds if kind]


def tune_socket(event: Any) -> None:
    """Send each short reply at once, and give up on a peer that stalls within a message."""
    connection = event.assoc.dul.socket.socket
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(event.assoc.network_timeout)


def reject_caller(event: Any) -> None:
    """Answer a request for an association with "calling AE title not recognised"."""
    event.assoc.acse.send_reject(1, 1, 3)
    event.assoc.kill()


def keep_replies(event: Any) -> None:
    """Leave a client's replies to the call that waits for them.

    pynetdicom's own thread also polls for messages. It is told to pause, but on a busy machine it
    can still take a reply and drop it, and the call then waits until its time is up.
    """
    take = event.assoc.dimse.get_msg
    event.assoc.dimse.get_msg = lambda block=False: take(block) if block else (None, None)
