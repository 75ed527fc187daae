"""Errors whose message is meant for the user, as it stands."""


class PEError(Exception):
    """Base of every refusal: fronts show its message and no traceback."""


class InputError(PEError):
    """A file, folder or option cannot be used."""


class WorkerError(PEError):
    """A worker process died or ran out of memory."""


def explain(error: BaseException) -> str:
    """Return an error as a line for the user."""
    if isinstance(error, PEError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this."
    return f"Unexpected {type(error).__name__}: {error}"
