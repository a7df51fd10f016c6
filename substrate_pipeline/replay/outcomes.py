"""How one call ended, in words that any provider's API can act out."""

import re
from dataclasses import dataclass
from functools import cache

WITH_WAIT, IN_A_STREAM = " with Retry-After", " in a stream"
CAUSES = {
    "context_window": "a prompt that is too long",
    "content_policy": "a refused prompt",
    "quota": "a spent quota",
}
"""What an error's body may say beyond its status."""
_FINISHES = {
    "stop": "a normal answer",
    "empty": "an empty answer",
    "length": "a truncated answer",
    "tool_call": "a tool call",
    "filtered": "a filtered answer",
    "error": "an answer that ends in an error",
    "other": "an answer with another ending",
}
_MISHAPS = {
    "dropped": "a dropped connection",
    "cut": "a response that breaks off",
    "timeout": "a time-out",
    "unknown error": "an unknown error",
}
_ANSWER = re.compile(rf"({'|'.join(_FINISHES)})(?: \((.+)\))?", re.DOTALL)
_ERROR = re.compile(rf"([45][0-9][0-9])(?: ({'|'.join(CAUSES)}))?({WITH_WAIT})?({IN_A_STREAM})?")


@dataclass(frozen=True, slots=True)
class Outcome:
    """An answer, an HTTP error or a mishap on the way, as in `length`, `503` or `dropped`."""

    text: str
    finish: str | None = None
    """For an answer, what its finish reason means."""
    reason: str | None = None
    """The finish reason, where it is not an API's usual word for that meaning."""
    status: int | None = None
    cause: str | None = None
    asks_to_wait: bool = False
    in_a_stream: bool = False

    @property
    def has_failed(self) -> bool:
        """Whether the call gave no answer that could be used."""
        return self.finish in (None, "error")

    @property
    def in_words(self) -> str:
        """The outcome as a sentence names it, such as "HTTP 503"."""
        if self.status:
            cause = f" for {CAUSES[self.cause]}" if self.cause else ""
            return f"HTTP {self.status}{cause}{IN_A_STREAM * self.in_a_stream}"
        if self.reason:
            return f"the finish reason `{self.reason}`"
        return (_FINISHES | _MISHAPS)[self.text]


@cache
def outcome(text: str) -> Outcome:
    """Return the outcome that a text names. Raises ValueError if it names none."""
    if text in _MISHAPS:
        return Outcome(text)
    if answer := _ANSWER.fullmatch(text):
        return Outcome(text, "stop" if answer[1] == "empty" else answer[1], answer[2])
    if error := _ERROR.fullmatch(text):
        return Outcome(text, None, None, int(error[1]), error[2], bool(error[3]), bool(error[4]))
    known = ", ".join([*_FINISHES, *_MISHAPS])
    raise ValueError(f"`{text}` is no outcome; give a status from 400 to 599, or one of {known}")
