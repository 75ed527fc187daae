"""Joining Qt objects to the session's signals."""

from typing import Any

from psygnal import SignalInstance
from qtpy.compat import isalive


def observe(slot: Any, *signals: SignalInstance) -> None:
    """Call a Qt object's method at each of the session's signals, while the object lives."""

    def call(*values: object) -> None:
        if isalive(slot.__self__):
            slot(*values)
        else:
            for signal in signals:
                signal.disconnect(call)

    for signal in signals:
        signal.connect(call)
