"""What calls cost: as logged, or else at the user's own price, or at that day's list price.

`genai-prices` does the pricing. Asking it about each of a million calls would take minutes, so it
is asked what one more of each count costs, and those rates are applied to whole columns.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import polars as pl
import pydantic

from substrate_pipeline.base.errors import did_you_mean
from substrate_pipeline.base.settings import Settings
from substrate_pipeline.calls.error_classes import HAS_FAILED
from substrate_pipeline.calls.fields import COUNTS_OF_A_STEP
from substrate_pipeline.calls.model_names import fits
from substrate_pipeline.calls.price_list import Route, Terms, list_price

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

PerMillion = Annotated[float, pydantic.Field(ge=0, le=10**6)]


class _Unit(NamedTuple):
    """A count that has a price, under the library's names."""

    name: str
    needs: str | None = None
    """The rate that a price must have for it. The library would price it as text, or as free."""
    depth: int = 1
    """0 for a whole, 1 for a share of a whole, and 2 for a share of a share."""


_UNITS = {
    "input_tokens": _Unit("input_tokens", "input_mtok", depth=0),
    "output_tokens": _Unit("output_tokens", "output_mtok", depth=0),
    "reasoning_tokens": _Unit("output_reasoning_tokens"),
    "cached_tokens": _Unit("cache_read_tokens"),
    "cache_write_tokens": _Unit("cache_write_tokens"),
    "cache_write_1h_tokens": _Unit("cache_write_1h_tokens", "cache_write_1h_mtok", depth=2),
    "input_audio_tokens": _Unit("input_audio_tokens", "input_audio_mtok"),
    "input_image_tokens": _Unit("input_image_tokens"),
    "input_video_tokens": _Unit("input_video_tokens"),
    "output_audio_tokens": _Unit("output_audio_tokens", "output_audio_mtok"),
    "output_image_tokens": _Unit("output_image_tokens", "output_image_mtok"),
    "output_video_tokens": _Unit("output_video_tokens", "output_video_mtok"),
    "cache_audio_read_tokens": _Unit("cache_audio_read_tokens", depth=2),
    "cache_image_read_tokens": _Unit("cache_image_read_tokens", depth=2),
    "web_searches": _Unit("web_searches", "web_searches_kcount"),
    "storage_searches": _Unit("storage_searches", "storage_searches_kcount"),
}
"""Each unit, under the name of its column in `call_fixtures`."""
_OTHER_RATES = [unit.needs for unit in _UNITS.values() if unit.needs and unit.depth]
_SHARES = (
    ("input_tokens", ("cached_tokens", "cache_write_tokens")),
    ("input_tokens", ("input_audio_tokens", "input_image_tokens", "input_video_tokens")),
    ("output_tokens", ("output_audio_tokens", "output_image_tokens", "output_video_tokens")),
    ("cache_write_tokens", ("cache_write_1h_tokens",)),
    ("cached_tokens", ("cache_audio_read_tokens", "cache_image_read_tokens")),
)
"""Each count, with shares of it. If those add up to more, the call cannot be priced."""
_PER_CALL = "per_call"
_ALWAYS_RATED = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
_STEP = pl.Struct({"model": pl.String, **dict.fromkeys(COUNTS_OF_A_STEP, pl.Int64)})
_INPUT, _OUTPUT = pl.col("input_tokens"), pl.col("output_tokens")
_HAS_TOKENS = _INPUT.fill_null(0) + _OUTPUT.fill_null(0) > 0
LOGGED_COST = pl.when((pl.col("cost_usd") > 0) | ~_HAS_TOKENS).then("cost_usd")
"""Loggers write 0 for a model whose price they do not know."""

_Tiers = dict[int, dict[str, float | None]]
"""What one of each unit costs, or None if unknown, by the prompt length above which it applies."""
_TIERS_OF_PRICES: dict[str, _Tiers] = {}


def _known_rates(rates: dict[str, float]) -> dict[str, float]:
    for name in rates.keys() - _OTHER_RATES:
        raise ValueError(f"unknown rate `{name}`{did_you_mean(name, _OTHER_RATES)}")
    return rates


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
    other: Annotated[dict[str, PerMillion], pydantic.AfterValidator(_known_rates)] = pydantic.Field(
        default_factory=dict,
        description="Further rates, per million tokens (`mtok`) or per thousand uses (`kcount`): "
        + ", ".join(f"`{name}`" for name in _OTHER_RATES)
        + ". A call that needs one that is not given is unpriced.",
    )

    def for_library(self) -> "ModelPrice":
        """Return it as a price of `genai-prices`."""
        from genai_prices.types import ModelPrice

        read, write = (self.input if r is None else r for r in (self.cache_read, self.cache_write))
        rates = {"input_mtok": self.input, "output_mtok": self.output}
        rates |= {"cache_read_mtok": read, "cache_write_mtok": write, **self.other}
        if "input_audio_mtok" in rates:
            # The library wants a rate wherever two of the others overlap.
            rates |= {"cache_audio_read_mtok": read, "cache_audio_write_mtok": write}
            if hour := rates.get("cache_write_1h_mtok"):
                rates["cache_audio_write_1h_mtok"] = hour
        return ModelPrice(**{name: Decimal(str(rate)) for name, rate in rates.items()})


def with_costs(calls: pl.DataFrame, prices: Sequence[Price]) -> pl.DataFrame:
    """Add `list_usd`, `usd`, and the price of a token of input, output, and cache reads and writes.

    `usd` is the logged cost if there is one. A call that failed before any token costs nothing.
    A cost that is not known in full is null.
    """
    billed = _as_billed(calls)
    priced = _priced(billed, prices)
    if calls["steps"].count():
        by_steps = _priced_by_steps(billed, prices)
        priced = priced.with_columns(priced["list_usd"].scatter(by_steps["row"], by_steps["usd"]))
    is_whole = ~pl.col("has_other_charges").fill_null(False)
    calls = calls.with_columns(priced).with_columns(
        pl.when(is_whole).then(pl.col("list_usd") + pl.col("fee_usd").fill_null(0))
    )
    return calls.with_columns(
        usd=pl.coalesce(LOGGED_COST, "list_usd", pl.when(HAS_FAILED & ~_HAS_TOKENS).then(0.0))
    )


def _as_billed(calls: pl.DataFrame) -> pl.DataFrame:
    """Return the columns that decide a price, without the counts that no call has."""
    # Cohere bills other counts than it uses, and gives no shares of those.
    has_billed_counts = pl.col("billed_input_tokens").is_not_null()
    # Where no output was logged, only a failure or the total shows that there was none.
    no_output = pl.when(HAS_FAILED | (pl.col("total_tokens") == _INPUT)).then(0)
    counts = {
        name: pl.when(~has_billed_counts).then(name).fill_null(0)
        for name in _UNITS
        if name in _ALWAYS_RATED or calls[name].sum()
    }
    counts["input_tokens"] = pl.coalesce("billed_input_tokens", pl.when(_HAS_TOKENS).then(_INPUT))
    counts["output_tokens"] = pl.coalesce("billed_output_tokens", _OUTPUT, no_output)
    # Some prices change with the time of day, on the half hour.
    at = pl.coalesce(
        pl.col("started_at").dt.truncate("30m"), pl.col("day").cast(pl.Datetime("us", "UTC"))
    )
    return calls.select(*Route._fields, *Terms._fields, "steps", **counts, at=at)


def _priced_by_steps(billed: pl.DataFrame, prices: Sequence[Price]) -> pl.DataFrame:
    """Price each step as a request of its own, and then what a call used beyond its steps."""
    units = [name for name in _UNITS if name in billed.columns]
    calls = billed.with_row_index("row").drop_nulls("steps")
    calls = calls.with_columns(pl.col("steps").str.json_decode(pl.List(_STEP)))
    step = pl.col("steps").struct.field
    is_other = step("model").is_not_null() & step("model").ne_missing(pl.col("served_model"))
    steps = calls.explode("steps", empty_as_null=False).with_columns(
        **{name: step(name) if name in COUNTS_OF_A_STEP else pl.lit(0, pl.Int64) for name in units},
        served_model=pl.when(is_other).then(step("model")).otherwise("served_model"),
        model=pl.when(~is_other).then("model"),
        speed=pl.when(~is_other).then("speed"),
    )
    rest = calls.with_columns(
        pl.col(name) - pl.col("steps").list.eval(pl.element().struct.field(name)).list.sum()
        for name in units
        if name in COUNTS_OF_A_STEP
    )
    parts = pl.concat([steps.drop("steps"), rest.drop("steps")])
    usd = pl.col("list_usd")
    costs = _priced(parts, prices).with_columns(parts["row"]).group_by("row")
    return costs.agg(usd=pl.when(~usd.has_nulls()).then(usd.sum())).sort("row")


def _priced(billed: pl.DataFrame, prices: Sequence[Price]) -> pl.DataFrame:
    """Return each row's `list_usd`, `input_rate`, `output_rate`, `read_rate` and `write_rate`."""
    units = [name for name in _UNITS if name in billed.columns]
    rates = _rates(billed, prices, (*units, _PER_CALL))
    costs = (
        pl.when(pl.col(name) == 0).then(0).otherwise(pl.col(name) * pl.col(f"{name} rate"))
        for name in units
    )
    adds_up = (
        pl.sum_horizontal(0, *(name for name in shares if name in units))
        <= (pl.col(whole) if whole in units else 0)
        for whole, shares in _SHARES
    )
    return billed.hstack(rates).select(
        list_usd=pl.when(*adds_up).then(sum(costs, pl.col(f"{_PER_CALL} rate"))),
        input_rate="input_tokens rate",
        output_rate="output_tokens rate",
        read_rate=pl.col("input_tokens rate") + pl.col("cached_tokens rate"),
        write_rate=pl.col("input_tokens rate") + pl.col("cache_write_tokens rate"),
    )


def _rates(billed: pl.DataFrame, prices: Sequence[Price], units: Sequence[str]) -> pl.DataFrame:
    """Return each row's rate for each unit, by its model, terms, time and prompt length."""
    names = [name for name in (*Route._fields, *Terms._fields) if billed[name].count()]
    numbered = billed.select(*names, "at").with_columns(key=pl.struct(pl.all()).hash())
    distinct = numbered.filter(pl.col("key").is_first_distinct())
    tiers = {row["key"]: _tiers_of(row, prices) for row in distinct.iter_rows(named=True)}
    levels = sorted({start for each in tiers.values() for start in each} | {-1})
    rows = [
        (key, level, *map(each[max(start for start in each if start <= level)].get, units))
        for key, each in tiers.items()
        for level in (levels if each else ())
    ]
    columns = {f"{name} rate": pl.Float64 for name in units}
    table = pl.DataFrame(rows, {"key": pl.UInt64, "level": pl.Int64} | columns, orient="row")
    if table.is_empty():
        return table.select(*columns).clear(billed.height)
    level = pl.max_horizontal(pl.when(start < _INPUT.fill_null(0)).then(start) for start in levels)
    wanted = billed.select(key=numbered["key"], level=level.cast(pl.Int64))
    found = wanted.join(table, on=["key", "level"], how="left", maintain_order="left")
    return found.select(*columns)


def _tiers_of(call: Mapping[str, Any], prices: Sequence[Price]) -> _Tiers:
    route, terms = Route(*map(call.get, Route._fields)), Terms(*map(call.get, Terms._fields))
    if (found := _price_of(route, terms, call["at"], prices)) is None:
        return {}
    if (name := repr(found)) not in _TIERS_OF_PRICES:
        host, price = found
        rates = vars(price).values()
        starts = {-1, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))}
        # No column counts a call's seconds of audio.
        _TIERS_OF_PRICES[name] = (
            {} if price.audio_hours else {start: _asked(host, price, start) for start in starts}
        )
    return _TIERS_OF_PRICES[name]


def _price_of(
    route: Route, terms: Terms, at: datetime, prices: Sequence[Price]
) -> "tuple[str, ModelPrice] | None":
    names = [name.lower() for name in (route.served_model, route.model) if name]
    for price in reversed(prices):
        if any(fits(name, price.model.lower()) for name in names):
            return "", price.for_library()
    return list_price(route, terms, at)


def _asked(host: str, price: "ModelPrice", start: int) -> dict[str, float | None]:
    """Ask the library what one more of each unit costs, in a prompt of over `start` tokens."""
    usage = {unit.name: 1000 // 10**unit.depth for unit in _UNITS.values()}
    usage["input_tokens"] += start

    def cost(**more: int) -> Decimal:
        return price.calc_price(usage | more)["total_price"]

    base = cost()
    rates = {n: cost(**{unit.name: usage[unit.name] + 1}) - base for n, unit in _UNITS.items()}
    per_call = base - sum(rates[name] * usage[unit.name] for name, unit in _UNITS.items())
    lacking = {n for n, unit in _UNITS.items() if unit.needs and getattr(price, unit.needs) is None}
    # Most of Google's models have one price for text and audio.
    lacking -= {"input_audio_tokens", "output_audio_tokens"} if host == "google" else set()
    known = {name: None if name in lacking else float(rate) for name, rate in rates.items()}
    return known | {_PER_CALL: float(per_call)}
