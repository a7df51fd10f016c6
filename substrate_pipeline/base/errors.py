"""The errors that reach a user as one line."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """A file or an option cannot be used. The message names it and says why."""

    def __init__(self, problem: str, file: object = None, line: int | None = None) -> None:
        self.problem = problem
        self.file = None if file is None else str(file)
        self.line = line
        place = ":".join(str(part) for part in (self.file, line) if part is not None)
        super().__init__(f"{place}: {problem}" if place else problem)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a hint to append to a message about an unknown name."""
    names = sorted(known)
    nearest = get_close_matches(word.lower(), names, n=1)
    if nearest:
        return f"; did you mean `{nearest[0]}`?"
    return f"; known: {', '.join(names[:20])}" if names else ""


class StoreError(Exception):
    """The store cannot be read or written. The message names the file and the remedy."""


def describe_os_error(error: OSError) -> str:
    """Return the system's own words for a failure, such as "permission denied"."""
    return (error.strerror or str(error)).lower()


def describe_error(error: BaseException) -> str:
    """Return one line on any failure, with its type if it is not one of ours."""
    if isinstance(error, OSError):
        return str(InputError(describe_os_error(error), error.filename))
    is_ours = isinstance(error, InputError | StoreError)
    return str(error) if is_ours else f"{type(error).__name__}: {str(error).strip()[:300]}"
