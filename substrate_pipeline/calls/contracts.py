"""Each API's documented contract, and what users add to it."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import polars as pl
import pydantic

from substrate_pipeline.base.errors import did_you_mean
from substrate_pipeline.base.settings import Settings, Several
from substrate_pipeline.calls.model_names import fits_any

Finish = Literal["stop", "length", "tool_call", "filtered", "error", "other"]
Counted = Literal["inside", "added", "usually_inside", "usually_added"]
ANY = "any"


class Contract(Settings):
    """What one API documents: its finish reasons, and how it counts tokens."""

    source: str
    reasons: dict[str, Finish] = pydantic.Field(default_factory=dict)
    includes: Several = ()
    flat_rows_include: Several = ()
    names: Several = ()
    models: str | None = None
    ids: str | None = None
    openai_shaped: bool = False
    is_provider: bool = True
    ignores_case: bool = False
    cached: Counted = "inside"
    reasoning: Counted = "inside"
    added_reasoning_uses_budget: bool = False
    reasoning_is_unbudgeted: bool = False


class Contracts(Settings):
    """The content of `contracts.toml`."""

    version: int
    failures: Several
    known_spellings: dict[str, Finish]
    api: dict[str, Contract]


@cache
def contracts() -> Contracts:
    """Return the built-in contracts, which are loaded once."""
    text = Path(__file__).with_name("contracts.toml").read_text(encoding="utf-8")
    return Contracts.model_validate(tomllib.loads(text))


def documented_reasons(name: str) -> list[str]:
    """Return the finish reasons that an API documents, with those of the APIs it includes."""
    api = contracts().api
    included = [n for n in api if api[n].is_provider] if name == ANY else api[name].includes
    inherited = [reason for other in included for reason in documented_reasons(other)]
    return list(dict.fromkeys([*inherited, *api[name].reasons]))


@cache
def _meanings() -> dict[str, Finish]:
    tables = [contracts().known_spellings, *(api.reasons for api in contracts().api.values())]
    return {reason.lower(): finish for table in tables for reason, finish in table.items()}


def meaning(reason: str) -> Finish:
    """Return what a finish reason means, or `other` if that is not known.

    No two APIs use one word differently, so even an undocumented reason may have a meaning.
    """
    return _meanings().get(reason.lower(), "other")


def contract_named(provider: str) -> str | None:
    """Return the name of the contract for a provider, however it is spelt, or None."""
    spelling = re.sub(r"[\W_]", "", provider).lower()
    for name, contract in contracts().api.items():
        if any(re.sub(r"[\W_]", "", known) == spelling for known in (name, *contract.names)):
            return name
    return None


def _known_provider(provider: str) -> str:
    if name := contract_named(provider):
        return name
    raise ValueError(f"unknown provider `{provider}`{did_you_mean(provider, contracts().api)}")


Provider = Annotated[str, pydantic.AfterValidator(_known_provider)]


class ModelContract(Settings):
    """What a user knows of one model, or one family, beyond its API's documentation."""

    model: str = pydantic.Field("*", description="The model sent or served; `*` matches any text.")
    provider: Provider | None = pydantic.Field(
        None, description="The API that serves it, where its rows are flat or OpenAI-shaped."
    )
    finish_reasons: dict[str, Finish] = pydantic.Field(
        default_factory=dict,
        description="Further allowed reasons, each with its meaning: "
        "`stop`, `length`, `tool_call`, `filtered`, `error` or `other`.",
    )
    served_as: Several = pydantic.Field(
        (), description="Served names that are no substitution; `*` matches any text."
    )

    def applies(self) -> pl.Expr:
        """Return an expression that is true for the calls that this entry is about."""
        if self.model == "*":
            return pl.lit(True)
        sent, served = (fits_any(c, [self.model], any_case=True) for c in ("model", "served_model"))
        return sent | served
