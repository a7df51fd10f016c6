"""The base of every typed record that is printed as JSON or saved in the store."""

from datetime import datetime
from typing import Annotated, Any, Self

import pydantic

from substrate_pipeline.base.errors import InputError

Moment = Annotated[datetime, pydantic.PlainSerializer(datetime.isoformat, when_used="json")]
"""An instant, which JSON spells with its offset, as in `2026-03-10T12:00:00+00:00`."""


class Record(pydantic.BaseModel):
    """A frozen record. A field that has a default appears in JSON only if it was given."""

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True, populate_by_name=True)

    def given(self) -> dict[str, Any]:
        """Return the fields that were given, to pass on to a record that has more."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def as_json(self) -> dict[str, Any]:
        """Return the record as plain JSON values."""
        return self.model_dump(mode="json", exclude_unset=True, by_alias=True)


class Problem(Record):
    """An `InputError`, in a form that can be saved."""

    problem: str
    file: str | None
    line: int | None

    @classmethod
    def of(cls, error: InputError) -> Self:
        """Return the record of an error."""
        return cls(problem=error.problem, file=error.file, line=error.line)

    def error(self) -> InputError:
        """Return the error again."""
        return InputError(self.problem, self.file, self.line)
