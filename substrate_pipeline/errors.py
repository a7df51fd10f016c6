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
    """A hint to append to a message about an unknown name."""
    names = sorted(known)
    nearest = get_close_matches(word.lower(), names, n=1)
    if nearest:
        return f"; did you mean `{nearest[0]}`?"
    return f"; known: {', '.join(names[:20])}" if names else ""


class StoreError(Exception):
    """The store cannot be read or written. The message names the file and the remedy."""
