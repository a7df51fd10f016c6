"""What every rule of a chain has: a name, a gate, dates, and the fields it reads and writes."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, ClassVar, Self

import polars as pl
import pydantic

from substrate_pipeline.base.dates import parse_moment
from substrate_pipeline.base.errors import did_you_mean
from substrate_pipeline.base.settings import Day, Settings
from substrate_pipeline.calls.error_classes import ERROR_CLASSES
from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.rules.sql import Sql, parse_sql

Boundaries = Mapping[str, Iterable[Any]]


def _not_a_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _instant_or_day(value: Any, as_day: pydantic.ValidatorFunctionWrapHandler) -> Any:
    has_time = isinstance(value, datetime | str) and re.search(r"\d:\d\d", str(value))
    moment = parse_moment(str(value)) if has_time else as_day(value)
    if not 1970 <= moment.year < 9999:
        raise ValueError("should be in the years 1970 to 9998; leave it out for no limit")
    return moment


def known_error_class(name: str) -> str:
    """Return the name of an error class, or raise a ValueError that suggests one."""
    if name not in ERROR_CLASSES:
        raise ValueError(f"`{name}` is not an error class{did_you_mean(name, ERROR_CLASSES)}")
    return name


Numeric = pydantic.BeforeValidator(_not_a_truth_value)
Attempts = Annotated[int, pydantic.Field(ge=1, le=1000), Numeric]
Text = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
Name = Annotated[Text, pydantic.AfterValidator(str.lower)]
Texts = Annotated[
    tuple[Text, ...], pydantic.BeforeValidator(lambda one: [one] if isinstance(one, str) else one)
]
Moment = Annotated[Day, pydantic.WrapValidator(_instant_or_day)]


class ChainRule(Settings):
    """A rule of a chain. A subclass names the fields it uses, and `adapter` can swap them."""

    kind: ClassVar[str]

    name: Name = pydantic.Field(description="What messages and gates call it. Default: its rule.")
    when: Text | None = pydantic.Field(None, description="A SQL condition that must hold.")
    only_if: Name | None = pydantic.Field(None, description="An earlier rule that must have fired.")
    unless: Name | None = pydantic.Field(
        None, description="An earlier rule that must not have fired."
    )
    since: Moment | None = pydantic.Field(
        None, description="The first UTC day, or the instant, from which it applies."
    )
    until: Moment | None = pydantic.Field(
        None, description="The last UTC day on which it applies, or the instant at which it ends."
    )
    adapter: dict[Name, Name] = pydantic.Field(
        default_factory=dict, description="For a field of the rule, the field to use instead."
    )

    @pydantic.field_validator("name")
    @classmethod
    def _has_no_colon(cls, name: str) -> str:
        """A colon separates a rule's name from a setting's in `chain_settings`."""
        if ":" in name:
            raise ValueError("cannot hold a colon")
        return name

    @pydantic.field_validator("when")
    @classmethod
    def _is_a_condition(cls, when: str | None) -> str | None:
        if when and parse_sql(when).dtype != pl.Boolean:
            raise ValueError(f"`{when}` should be true or false")
        return when

    @pydantic.model_validator(mode="after")
    def _has_time_to_apply(self) -> Self:
        if self.starts and self.ends and self.starts >= self.ends:
            raise ValueError("`until` is before `since`")
        return self

    @abstractmethod
    def inputs(self) -> Iterable[str]:
        """Return the fields that `fires` and `assignments` read."""

    @abstractmethod
    def fires(self) -> pl.Expr:
        """Return an expression that is true for the calls that the rule acts on."""

    @abstractmethod
    def assignments(self) -> dict[str, pl.Expr]:
        """Return, for each field that the rule writes, the value that it gets when it fires."""

    def boundaries(self) -> Boundaries:
        """Return the values at which its behaviour changes. `prove` adds their neighbours."""
        return {}

    def expressions(self) -> list[Sql]:
        """Return the SQL that the user wrote for it."""
        return [parse_sql(self.when)] if self.when else []

    def adapted(self, field: str) -> str:
        """Return the field that is used in place of `field`, after the adapter."""
        return self.adapter.get(field, field)

    @property
    def has_reference(self) -> bool:
        """Whether all that it does has a Python form, which the user's own SQL has not."""
        return isinstance(self, BuiltIn) and not self.when

    @property
    def reads(self) -> frozenset[str]:
        """The fields that it reads, after the adapter and with those in `when`."""
        gate = parse_sql(self.when).reads if self.when else frozenset()
        return gate | frozenset(map(self.adapted, self.inputs()))

    @property
    def writes(self) -> frozenset[str]:
        """The fields that it writes, after the adapter."""
        return frozenset(map(self.adapted, self.assignments()))

    @property
    def starts(self) -> datetime | None:
        """The first instant at which it applies, if it has a `since`."""
        return _instant(self.since, timedelta(0)) if self.since else None

    @property
    def ends(self) -> datetime | None:
        """The first instant at which it no longer applies."""
        return _instant(self.until, timedelta(days=1)) if self.until else None

    def settings(self) -> dict[str, Any]:
        """Return what the file sets as JSON values, spelt the same way for equal settings."""
        fields = type(self).model_fields
        return {
            key: _plain(value)
            for key, value in self
            if key != "name" and (value not in (None, {}, ()) or fields[key].is_required())
        }


class BuiltIn(ChainRule):
    """A rule that states its meaning twice: as Polars expressions and as plain Python."""

    example: ClassVar[dict[str, Any]]
    """The settings that `prove` composes with every other rule's."""

    @abstractmethod
    def reference(self, call: Call) -> Call | None:
        """Return what the rule writes for one call, or None if it does not fire.

        This must share no code with the Polars expressions that it is compared with.
        """


def retry_if(may_retry: pl.Expr) -> pl.Expr:
    """Return the decision to retry where a condition holds, and to give up elsewhere."""
    return pl.when(may_retry).then(pl.lit("retry")).otherwise(pl.lit("give_up"))


def _instant(moment: date, after_midnight: timedelta) -> datetime:
    if isinstance(moment, datetime):
        return moment
    return datetime.combine(moment, time(), UTC) + after_midnight


def _plain(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value
