"""A scenario, the table of scenarios, and the file that keeps them."""

import json
import re
from collections.abc import Iterable
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import pandera.polars as pa
import polars as pl
import pydantic

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import parse_json, read_text
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.base.settings import Settings
from substrate_pipeline.base.tables import Table, holds
from substrate_pipeline.replay.outcomes import outcome
from substrate_pipeline.replay.rules import SCENARIO_ID

MOST_OUTCOMES = 20
_FORMAT = "substrate-scenarios/1"
_OPENING = re.compile(rb'\W*\{[^\[]*"format"\s*:\s*"substrate-scenarios/')
# A command needs a model and a budget to ask for, even where the log records none.
_ANY_MODEL, _ANY_BUDGET = "gpt-4o-mini", 1024
_SENT = pl.Struct({"models": pl.List(pl.String), "max_tokens": pl.List(pl.Int64)})

_Outcome = Annotated[str, pydantic.AfterValidator(lambda text: outcome(text).text)]
_Budget = Annotated[int, pydantic.Field(ge=0, le=10**15)]


class Sent(Settings):
    """The models and budgets that production sent in one attempt. Empty means unknown."""

    models: tuple[str, ...] = ()
    max_tokens: tuple[_Budget, ...] = ()


class Scenario(Settings):
    """One sequence of outcomes that requests met. Its fields are those of `ReplayScenarios`."""

    model: str | None = pydantic.Field(None, pattern=r"^[^\x00]*$")
    max_tokens: _Budget | None = None
    outcomes: tuple[_Outcome, ...] = pydantic.Field(min_length=1, max_length=MOST_OUTCOMES)
    requests: int = pydantic.Field(0, ge=0)
    linked_requests: int = pydantic.Field(0, ge=0)
    sent: tuple[Sent, ...] = ()
    first_day: date | None = None
    last_day: date | None = None
    file: str | None = None
    line: int | None = pydantic.Field(None, ge=1, le=10**15)
    file_id: str | None = None

    @cached_property
    def id(self) -> str:
        """A name that is the same wherever and whenever the scenario is met."""
        return f"s-{hash_of(self.model, self.max_tokens, self.outcomes)[:8]}"

    @property
    def told(self) -> str:
        """Its outcomes on one line."""
        return " → ".join(self.outcomes)

    @property
    def asked_model(self) -> str:
        """The model that the replayed code is told to ask for."""
        return self.model or _ANY_MODEL

    @property
    def asked_budget(self) -> int:
        """The budget that the replayed code is told to ask for."""
        return self.max_tokens or _ANY_BUDGET

    def outcome_at(self, index: int) -> str:
        """Return how a call ends, counting from 0. After the last outcome, all are normal."""
        return self.outcomes[index] if index < len(self.outcomes) else "stop"

    def order(self) -> tuple[object, ...]:
        """Return a key that sorts scenarios by what they are, so that new counts move none."""
        return self.model or "", self.max_tokens or 0, self.outcomes


class ReplayScenarios(Table):
    """One row per distinct sequence of outcomes that requests for one model and budget met."""

    id: str = pa.Field(unique=True, str_matches=SCENARIO_ID, description="Its name. Unique.")
    model: str = pa.Field(nullable=True, description="The model asked for, before any alias.")
    max_tokens: int = pa.Field(
        nullable=True,
        ge=0,
        description="The first attempt's budget. If a model has more than 20, each is rounded "
        "down to a power of two.",
    )
    outcomes: Annotated[pl.List, pl.String] = pa.Field(description="How each attempt ended.")
    requests: int = pa.Field(
        ge=1, description="How many requests met it. A call that is not linked counts as one."
    )
    linked_requests: int = pa.Field(
        ge=0, description="For how many of those the log shows all that production decided."
    )
    sent: Annotated[pl.List, _SENT] = pa.Field(
        description="For each attempt, the models and budgets that those requests were sent with."
    )
    first_day: pl.Date = pa.Field(description="The first day on which a request met it.")
    last_day: pl.Date = pa.Field(description="The last such day.")
    file: str = pa.Field(description="The log that holds the first such request.")
    line: int = pa.Field(ge=1, description="That request's first line.")
    file_id: str = pa.Field(nullable=True, description="That log's id, which a rotation keeps.")

    @pa.dataframe_check
    @classmethod
    def linked_requests_are_among_its_requests(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("linked_requests") <= pl.col("requests"))


class _File(Settings):
    format: Literal["substrate-scenarios/1"]
    scenarios: tuple[Scenario, ...] = pydantic.Field(min_length=1)

    @pydantic.field_validator("scenarios", mode="before")
    @classmethod
    def _without_ids(cls, scenarios: Any) -> Any:
        """An id follows from its scenario. The file has it only so that it can be searched for."""
        return [*map(_without_id, scenarios)] if isinstance(scenarios, list) else scenarios


def _without_id(row: Any) -> Any:
    return {key: it for key, it in row.items() if key != "id"} if isinstance(row, dict) else row


def as_rows(scenarios: Iterable[Scenario]) -> pl.DataFrame:
    """Return scenarios as rows of `ReplayScenarios`."""
    return ReplayScenarios.of(
        it.model_dump(mode="json")
        | {"id": it.id, "first_day": it.first_day, "last_day": it.last_day}
        for it in scenarios
    )


def from_rows(rows: pl.DataFrame) -> list[Scenario]:
    """Return the scenarios in rows of `ReplayScenarios`."""
    return [Scenario(**_without_id(row)) for row in rows.to_dicts()]


def as_file(scenarios: Iterable[Scenario]) -> str:
    """Return the text of a file of scenarios. It has one on each line, so that it diffs well."""
    rows = (
        {"id": it.id} | it.model_dump(mode="json", exclude={"file_id"}, exclude_defaults=True)
        for it in sorted(scenarios, key=Scenario.order)
    )
    lines = ",\n".join(f"    {json.dumps(row, ensure_ascii=False)}" for row in rows)
    return f'{{\n  "format": "{_FORMAT}",\n  "scenarios": [\n{lines}\n  ]\n}}\n'


def holds_scenarios(path: Path) -> bool:
    """Return whether a file begins as a file of scenarios does."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_OPENING.match(file.read(1000)))


def read_scenarios(path: Path) -> list[Scenario]:
    """Read a file of scenarios, or raise an InputError for its first mistake."""
    text = read_text(path)
    if not holds_scenarios(path):
        raise InputError("not a file of scenarios; write one with `substrate scenarios`", path)
    scenarios = _File.parse(parse_json(text, path), path).scenarios
    seen: dict[str, int] = {}
    for number, scenario in enumerate(scenarios, 1):
        if (first := seen.setdefault(scenario.id, number)) != number:
            raise InputError(f"scenarios[{number}] repeats scenarios[{first}]", path)
    return list(scenarios)
