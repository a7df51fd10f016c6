"""Finds a call's price in the list that ships with `genai-prices`. Nothing is fetched."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time
from functools import cache, lru_cache
from importlib.metadata import version
from typing import TYPE_CHECKING, NamedTuple

from substrate_pipeline.calls.model_names import is_substitute

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, ModelPrice, Provider

# An open model has a list price only where its maker hosts it.
_SELF_HOSTED = re.compile(
    r"(?i)ollama|vllm|llama.?cpp|lm.?studio|sglang|local(?:host|ai|\b)|:[\d.]+b\b"
)
# A call through one of these may be to any maker's model. Many hosts offer the first two APIs, and
# OpenRouter charges the maker's price.
_SHARED_APIS = ("openai", "anthropic", "openrouter")
_RESELLERS = {"openrouter": "openrouter", "bedrock": "aws", "bedrock_invoke": "aws"}
_AT_THE_USUAL_PRICE = (
    *("default", "standard", "standard_only", "auto", "on_demand", "unspecified"),
    *("normal", "global", "not_available"),
)


class Route(NamedTuple):
    """The columns of a call that say which model it was sent to, and who served it."""

    served_model: str | None = None
    model: str | None = None
    provider: str | None = None
    contract: str | None = None
    endpoint: str | None = None


class Terms(NamedTuple):
    """The columns of a call that may select another of its model's prices."""

    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None

    def as_context(self) -> dict[str, str]:
        """Return those that are not the usual ones, as the library's `price_context`."""
        words = {
            name: re.sub(r"^(on_demand|service_tier|traffic_type)_", "", word)
            for name, word in self._asdict().items()
            if word
        }
        return {
            "processing" if word == "batch" else name: word
            for name, word in words.items()
            if word not in _AT_THE_USUAL_PRICE
        }


def price_list() -> "DataSnapshot":
    """Return the list prices. Importing them is slow, so that waits until they are needed."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


@cache
def price_list_version() -> str:
    """Return the version of the shipped list prices."""
    return version("genai-prices")


def list_price(route: Route, terms: Terms, at: datetime) -> "tuple[str, ModelPrice] | None":
    """Return who bills a call and at what price, or None if the list has none for its terms."""
    if (found := _listed_model(route)) is None:
        return None
    (host, model), context = found, terms.as_context()
    # A host that only resells another's model has none of that model's other prices.
    variants = (model.price_variants or []) if context and model in host.models else []
    usual = model.get_prices(at)
    for name, word in context.items():
        starts = [_start(each.constraint, at) for each in variants if each.when == {name: word}]
        if not starts:
            return None
        at = max(at, min(starts))
    # The list dates such a price from when it was checked. It is taken to have held before that,
    # as far back as the usual price was the same.
    return (host.id, model.get_prices(at, context)) if model.get_prices(at) == usual else None


def _start(constraint: object, otherwise: datetime) -> datetime:
    day = getattr(constraint, "start_date", None)
    return datetime.combine(day, time(), UTC) if day else otherwise


@lru_cache(maxsize=2**12)
def _listed_model(route: Route) -> "tuple[Provider, ModelInfo] | None":
    served, sent = (name and name.lower() for name in (route.served_model, route.model))
    names = [name for name in (served, sent) if name]
    if _SELF_HOSTED.search(f"{route.provider} {route.contract} {' '.join(names)}"):
        return None
    # The name sent may add the host or the region, as `us.anthropic.claude-…` does.
    if sent and served and served in sent and not is_substitute(sent, served):
        names.reverse()
    for name, host in _spellings(names, _host(route)):
        with suppress(LookupError):
            return price_list().find_provider_model(name, None, host, None)
    return None


def _host(route: Route) -> str | None:
    """Return the library's name for whoever billed a call, if the log shows that."""
    clues = (
        (None, route.endpoint and f"https://{route.endpoint}/"),
        (_RESELLERS.get(route.contract or ""), None),
        (route.provider, None),
    )
    for name, url in clues:
        with suppress(LookupError):
            return price_list().find_provider(None, name, url).id
    return None


def _spellings(names: list[str], host: str | None) -> Iterator[tuple[str, str | None]]:
    """Yield each way to look the model up: at its host, or else at its maker."""
    for name in names:
        prefix, _, bare = name.partition("/") if "/" in name else ("", "", name)
        last = name.rpartition("/")[2]
        if host:
            yield from ((spelt, host) for spelt in dict.fromkeys((name, bare, last)))
        if host is None or host in _SHARED_APIS:
            yield from [(bare, prefix)] if prefix else []
            yield last, "aws" if re.search(r"\b(?:anthropic|amazon|meta)\.", name) else None
            yield from [(last, "openai")] if last.startswith("ft:") else []
