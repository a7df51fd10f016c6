"""What calls cost: as logged, or else at the user's own price, or at that day's list price."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Annotated, Any, NamedTuple

import polars as pl
import pydantic

from substrate_pipeline.settings import Settings

PerMillion = Annotated[float, pydantic.Field(ge=0, le=10**6)]
_INPUT, _OUTPUT = pl.col("input_tokens").fill_null(0), pl.col("output_tokens").fill_null(0)
_READ, _WRITTEN = pl.col("cached_tokens").fill_null(0), pl.col("cache_write_tokens").fill_null(0)
_HAS_TOKENS = _INPUT + _OUTPUT > 0
_NAMES = ("served_model", "model", "provider", "contract", "service_tier")
_RATES = ("input_rate", "output_rate", "read_rate", "write_rate")
# An open model has a list price only where its maker hosts it.
_SELF_HOSTED = re.compile(r"(?i)ollama|vllm|llama.?cpp|lm.?studio|sglang|local|:[\d.]+b\b")
LOGGED_COST = pl.when((pl.col("cost_usd") > 0) | ~_HAS_TOKENS).then("cost_usd")
"""Loggers write 0 for a model whose price they do not know."""


class Price(Settings):
    """The user's own price for a model, in US dollars per million tokens."""

    model: str = pydantic.Field(description="The model sent or served; `*` matches any text.")
    input: PerMillion = pydantic.Field(description="US dollars per million input tokens.")
    output: PerMillion = pydantic.Field(description="The same for output tokens.")
    cache_read: PerMillion | None = pydantic.Field(
        None, description="The same for tokens read from a cache. Default: `input`."
    )
    cache_write: PerMillion | None = pydantic.Field(
        None, description="The same for tokens written to a cache. Default: `input`."
    )


class _Tier(NamedTuple):
    """The `_RATES`, per million tokens, for prompts of more than `above` tokens."""

    above: int
    rates: tuple[float, ...]


def price_list() -> Any:
    """Return the list prices that ship with `genai-prices`. Nothing is fetched."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


@cache
def price_list_version() -> str:
    """Return the version of the shipped list prices."""
    return version("genai-prices")


def with_costs(calls: pl.DataFrame, prices: Sequence[Price]) -> pl.DataFrame:
    """Add `list_usd`, `usd`, and the price of one token of each kind. Unknown ones are null.

    `usd` is the logged cost if there is one. A call that failed before any token costs nothing.
    """
    calls = calls.hstack(_rates(calls, tuple(prices)))
    uncached = (_INPUT - _READ - _WRITTEN).clip(lower_bound=0)
    counts = zip((uncached, _OUTPUT, _READ, _WRITTEN), _RATES, strict=True)
    priced = sum((count * pl.col(rate) for count, rate in counts), pl.lit(0.0))
    has_failed = pl.col("error").is_not_null() | pl.col("finish").eq_missing("error")
    return calls.with_columns(list_usd=pl.when(_HAS_TOKENS).then(priced)).with_columns(
        usd=pl.coalesce(LOGGED_COST, "list_usd", pl.when(has_failed & ~_HAS_TOKENS).then(0.0))
    )


def _rates(calls: pl.DataFrame, prices: tuple[Price, ...]) -> pl.DataFrame:
    # Some prices change with the time of day, on the half hour.
    at = pl.coalesce(
        pl.col("started_at").dt.truncate("30m"), pl.col("day").cast(pl.Datetime("us", "UTC"))
    )
    keys = calls.select(*(name for name in _NAMES if calls[name].count()), at=at)
    numbered = keys.with_columns(key=pl.struct(pl.all()).hash())
    distinct = numbered.filter(pl.col("key").is_first_distinct())
    tiers = {
        row["key"]: _tiers(prices, row["at"], *map(row.get, _NAMES))
        for row in distinct.iter_rows(named=True)
    }
    levels = sorted({tier.above for each in tiers.values() for tier in each} | {-1})
    rows = [
        (key, level, *(rate / 10**6 for rate in [t for t in each if t.above <= level][-1].rates))
        for key, each in tiers.items()
        for level in (levels if each else ())
    ]
    schema = {"key": pl.UInt64, "level": pl.Int64} | dict.fromkeys(_RATES, pl.Float64)
    table = pl.DataFrame(rows, schema, orient="row")
    if table.is_empty():
        return table.select(_RATES).clear(calls.height)
    level = pl.max_horizontal(pl.when(above < _INPUT).then(above) for above in levels)
    wanted = calls.select(key=numbered["key"], level=level.cast(pl.Int64))
    return wanted.join(table, on=["key", "level"], how="left", maintain_order="left").select(_RATES)


def _tiers(
    prices: tuple[Price, ...],
    at: datetime,
    served: str | None,
    sent: str | None,
    provider: str | None,
    contract: str | None,
    service_tier: str | None,
) -> list[_Tier]:
    names = tuple(name.lower() for name in (served, sent) if name)
    for price in reversed(prices):
        if any(fnmatchcase(name, price.model.lower().replace("[", "[[]")) for name in names):
            cached = (
                price.input if r is None else r for r in (price.cache_read, price.cache_write)
            )
            return [_Tier(-1, (price.input, price.output, *cached))]
    if (model := _listed_model(names, provider, contract)) is None:
        return []
    listed = model.get_prices(at, {"service_tier": service_tier} if service_tier else None)
    given = (listed.input_mtok, listed.output_mtok, listed.cache_read_mtok, listed.cache_write_mtok)
    if None in given[:2]:
        return []
    rates = [given[0] if rate is None else rate for rate in given]
    starts = sorted({tier.start for rate in rates for tier in getattr(rate, "tiers", ())})
    return [_Tier(start, tuple(_rate_above(r, start) for r in rates)) for start in (-1, *starts)]


def _rate_above(rate: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))


@lru_cache(maxsize=2**12)
def _listed_model(names: tuple[str, ...], provider: str | None, contract: str | None) -> Any:
    if not names or _SELF_HOSTED.search(f"{provider} {contract} {' '.join(names)}"):
        return None
    for name, host in _spellings(names, provider, contract):
        with suppress(LookupError):
            return price_list().find_provider_model(name, None, host, None)[1]
    return None


def _spellings(
    names: tuple[str, ...], provider: str | None, contract: str | None
) -> Iterator[tuple[str, str | None]]:
    """Yield each name with who may have served it: the logged provider first, its maker last."""
    resellers = [contract] if contract in ("openrouter", "bedrock") else []
    for name in names:
        prefix, _, bare = name.partition("/") if "/" in name else ("", "", name)
        hosts = filter(None, (provider, *resellers))
        yield from ((spelt, host) for host in hosts for spelt in dict.fromkeys((name, bare)))
        yield from [(bare, prefix)] if prefix else []
        yield name.rpartition("/")[2], "bedrock" if "anthropic." in name else None
