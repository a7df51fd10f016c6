"""Whether the text that a document was made from gives each of its values."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.comparing.document import Document
from substrate_pipeline.comparing.prose import is_prose
from substrate_pipeline.comparing.text.json_lines import JsonPath
from substrate_pipeline.comparing.text.numbers import figures
from substrate_pipeline.comparing.text.units import SYMBOLS
from substrate_pipeline.comparing.text.words import about, words
from substrate_pipeline.comparing.values import (
    DATE,
    Date,
    as_date,
    field_of,
    is_random_id,
    leaves,
    meaning,
)

MAX_SOURCE_CHARACTERS = 2_000_000
# The share of its subject that a source must repeat of prose, which may be a paraphrase.
_IN_WORDS = 0.5
_SHORTEST_RUN_TOGETHER = 5


class SourceText:
    """The numbers, dates and words of a source. Extracted figures are exact, so none is rounded."""

    def __init__(self, text: str) -> None:
        text = " ".join(text.split())
        self.text = text
        self._words = {*words(text), *(name for sign, name in SYMBOLS.items() if sign in text)}
        self._subject = about(text)
        self._run_together = "".join(words(text))
        dates = filter(None, map(as_date, {*DATE.findall(text)}))
        self._days = {moment.date() for date in dates for moment in date}
        self._numbers = {_rounded(n) for it in figures(text) for n in (it.number, it.amount)}
        spelt = (meaning(it) for it in re.findall(r"\d(?:[\d.,]*\d)?", text))
        self._numbers |= {_rounded(number) for number in spelt if isinstance(number, Decimal)}

    def unsupported(self, document: Document) -> Iterator[JsonPath]:
        """Yield the position of each value that the text does not give."""
        for at, value in leaves(document.value):
            if not (is_random_id(value, field_of(at)) or self._gives(value)):
                yield at

    def _gives(self, value: Any) -> bool:
        said = meaning(value)
        if isinstance(said, Date):
            return any(moment.date() in self._days for moment in said)
        if isinstance(said, tuple):
            said = said[0]  # An amount without its unit, or the mark of a truth value.
            if not isinstance(said, Decimal):
                return True
        together = "".join(words(value))
        if isinstance(said, Decimal):
            is_code = value.isdigit() and len(value) > _SHORTEST_RUN_TOGETHER + 2
            is_spelt = is_code and together in self._run_together
            return not said or _rounded(said) in self._numbers or is_spelt
        if len(together) >= _SHORTEST_RUN_TOGETHER and together in self._run_together:
            return True
        if not is_prose(value):
            return self._words.issuperset(words(value))
        subject = about(value)
        has_figures = all(_rounded(it.amount) in self._numbers for it in figures(value))
        return has_figures and len(subject & self._subject) >= _IN_WORDS * len(subject)


def parse_source(text: str, file: object, noun: str = "source text") -> str:
    """Return a source's text, unless it is empty or too long."""
    if len(text) > MAX_SOURCE_CHARACTERS:
        raise InputError(f"longer than the limit of {MAX_SOURCE_CHARACTERS:,} characters", file)
    if not text.strip():
        raise InputError(f"the {noun} is empty", file)
    return text


def _rounded(number: float | Decimal) -> str:
    return f"{abs(float(number)):.14g}"
