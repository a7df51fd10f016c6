"""The base of every TOML file's model, so that all of them refuse a mistake in the same words."""

from datetime import UTC, date, datetime
from typing import Annotated, Any, Self

import pydantic

from substrate_pipeline.errors import InputError, did_you_mean


class Settings(pydantic.BaseModel):
    """Keys may be in any letter case. An unknown key is refused: it is usually a typo."""

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True, extra="forbid")

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        known = {field.alias or name for name, field in cls.model_fields.items()}
        lowered = {str(key).lower(): value for key, value in table.items()}
        if len(lowered) < len(table):
            raise ValueError("a key is given twice, in different letter cases")
        for key in sorted(lowered.keys() - known):
            raise ValueError(f"unknown key `{key}`{did_you_mean(key, known)}")
        return lowered

    @classmethod
    def parse(cls, table: Any, file: object, within: str = "") -> Self:
        """Validate `table`, or raise an InputError that names `file` and the key at fault."""
        try:
            return cls.model_validate(table)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            key = "".join(
                f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in first["loc"]
            )
            problem = first["msg"].removeprefix("Value error, ")
            parts = (within, key.removeprefix("."), problem[0].lower() + problem[1:])
            raise InputError(": ".join(filter(None, parts)), file) from None


def _day(value: Any) -> Any:
    """Accept the spellings of a date that can be read in only one way."""
    if isinstance(value, datetime):
        return value.date()
    if not isinstance(value, str | int):
        return value
    from dateutil import parser

    # A part that the text lacks shows up as a difference between the two defaults.
    readings = {
        parser.parse(str(value), default=default, dayfirst=day_first).date()
        for default, day_first in (
            (datetime(2000, 1, 1, tzinfo=UTC), False),
            (datetime(2001, 3, 3, tzinfo=UTC), not str(value)[:4].isdigit()),
        )
    }
    if len(readings) > 1:
        raise ValueError(f"`{value}` can be more than one date; write it as YYYY-MM-DD")
    return readings.pop()


Day = Annotated[date, pydantic.BeforeValidator(_day)]
