"""Errors whose message is meant for the user, and their wording with and without names."""

from os import PathLike

_WITHHELD = "That could not be done. The reason is hidden, because it may name the patient."


class PEError(Exception):
    """Base of every refusal: fronts show its message and no traceback."""

    @property
    def anonymous(self) -> str:
        """The message for where patients must not be named. Free text is withheld."""
        return _WITHHELD


class InputError(PEError):
    """A file, folder or option cannot be used. The message may quote names, paths and cells."""


class FileError(InputError):
    """A file, folder or scan cannot be used.

    `subject` is its path or name, and so may name a patient. `problem` must not: it is made of
    fixed words and numbers, and starts in lower case.
    """

    def __init__(self, subject: str | PathLike[str], problem: str):
        super().__init__(subject, problem)
        self.subject, self.problem = subject, problem

    def __str__(self) -> str:
        return f"{self.subject}: {self.problem}"

    @property
    def anonymous(self) -> str:
        return f"[name hidden]: {self.problem}"


class ActionError(InputError):
    """An action is against a rule, such as signing too early. The message names no patient."""

    @property
    def anonymous(self) -> str:
        return str(self)


class WorkerError(PEError):
    """A worker process died or ran out of memory. The message names no patient."""

    @property
    def anonymous(self) -> str:
        return str(self)


def explain(error: BaseException, *, anonymous: bool = False) -> str:
    """Return an error as a line for the user. With `anonymous` it holds no name or path."""
    if isinstance(error, PEError):
        return error.anonymous if anonymous else str(error)
    if isinstance(error, OSError) and error.strerror:
        named = error.filename and not anonymous
        return f"{error.filename}: {error.strerror}." if named else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this."
    kind = f"Unexpected {type(error).__name__}"
    return f"{kind}." if anonymous else f"{kind}: {error}"
