"""The base of every TOML file's model, so that all of them refuse a mistake in the same words."""

from datetime import date, datetime
from typing import Annotated, Any, Self

import pydantic

from substrate_pipeline.base.dates import parse_moment
from substrate_pipeline.base.errors import InputError, did_you_mean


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
    if isinstance(value, str | int):
        value = parse_moment(str(value))
    return value.date() if isinstance(value, datetime) else value


Day = Annotated[date, pydantic.BeforeValidator(_day)]
Several = Annotated[
    tuple[str, ...], pydantic.BeforeValidator(lambda one: [one] if isinstance(one, str) else one)
]
