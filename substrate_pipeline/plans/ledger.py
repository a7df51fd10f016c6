"""A version's signals: the ids of its entries, and the names of their outputs."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandera.polars as pa
import polars as pl

from substrate_pipeline.files import read_text
from substrate_pipeline.plans.discovery import PARAMETERS
from substrate_pipeline.plans.documents import (
    OUTPUT_SECTIONS,
    SECTIONS,
    Document,
    as_names,
    as_number,
    as_text,
    entries,
    parse_parameters,
)
from substrate_pipeline.plans.mentions import mentions
from substrate_pipeline.plans.plan_files import NOT_EMPTY, VersionTable, documents, files_at
from substrate_pipeline.plans.units import parse_unit
from substrate_pipeline.tables import holds

KINDS = ("id", "output_name")

_NOTES = ("comment", "why_needed", "why_it_matters", "why_first", "consequence_if_false")
# A comma counts only between thousands, since `1,5` may be a decimal.
_ONE_NUMBER = re.compile(r"[A-Z$€£₹¥]{0,3} ?\d+(,\d{3})*(\.\d+)? ?(%|[A-Za-z]+( [A-Za-z]+)?)?")


class SignalLedgers(VersionTable):
    """One row per plan, version and signal. A signal is an entry's id or its output name."""

    name: str = pa.Field(str_length=NOT_EMPTY, description="The signal.")
    kind: str = pa.Field(isin=KINDS, description="`id` or `output_name`; `id` if it is both.")
    section: str = pa.Field(isin=SECTIONS, description="The section of its entry.")
    output_name: str = pa.Field(nullable=True, description="The name that code binds it by.")
    label: str = pa.Field(nullable=True, description="The entry's label or question.")
    notes: str = pa.Field(nullable=True, description="The entry's comment and reasons.")
    source_text: str = pa.Field(nullable=True, description="The entry's quote from the digest.")
    value: float = pa.Field(nullable=True, description="The stated value, if it is a number.")
    value_text: str = pa.Field(nullable=True, description="The stated value, if it is not.")
    unit: str = pa.Field(nullable=True, description="The unit of the value or output, verbatim.")
    formula_hint: str = pa.Field(nullable=True, description="The entry's formula.")
    depends_on: list[str] = pa.Field(description="The inputs that the entry declares.")
    source_claim_ids: list[str] = pa.Field(description="The claims that the entry says it carries.")

    class Config:
        unique = ("plan", "version", "name")

    @pa.dataframe_check
    @classmethod
    def an_output_is_its_entrys_output(cls, data: pa.PolarsData) -> pl.LazyFrame:
        is_output = pl.col("name").eq_missing(pl.col("output_name"))
        return holds(data, (pl.col("kind") == "id") | is_output)

    @pa.dataframe_check
    @classmethod
    def a_value_is_a_finite_number_or_text(cls, data: pa.PolarsData) -> pl.LazyFrame:
        is_number = pl.col("value").is_finite() & pl.col("value_text").is_null()
        return holds(data, pl.col("value").is_null() | is_number)


@dataclass(frozen=True, slots=True)
class Signal:
    """A row of `SignalLedgers`."""

    name: str
    kind: str
    section: str
    output_name: str | None
    label: str | None
    notes: str | None
    source_text: str | None
    value: float | None
    value_text: str | None
    unit: str | None
    formula_hint: str | None
    depends_on: list[str]
    source_claim_ids: list[str]


def signal_ledgers(files: pl.DataFrame) -> pl.DataFrame:
    return SignalLedgers.of(
        {"plan": plan, "version": version, **asdict(signal)}
        for (plan, version), parameters in documents(files, PARAMETERS).items()
        for signal in signals_of(parameters)
    )


def ledger_records(prior: Path) -> list[dict[str, Any]]:
    """The Prior Signal Ledger: names and structure only, so no value anchors the next version."""
    file = files_at(prior)[PARAMETERS]
    kept = ("name", "kind", "section", "formula_hint", "depends_on")
    signals = signals_of(parse_parameters(read_text(file), file))
    return [{field: getattr(signal, field) for field in kept} for signal in signals]


def signals_of(parameters: Document) -> list[Signal]:
    """Sorted by name. The first entry to use a name has it, and any id precedes any output."""
    signals: dict[str, Signal] = {}
    for kind, sections in zip(KINDS, (SECTIONS, OUTPUT_SECTIONS), strict=True):
        for section, entry in entries(parameters, sections):
            if (name := as_text(entry.get(kind))) and name not in signals:
                signals[name] = _signal(name, kind, section, entry)
    return [signals[name] for name in sorted(signals)]


def _signal(name: str, kind: str, section: str, entry: Document) -> Signal:
    unit = as_text(entry.get("unit")) or as_text(entry.get("output_unit"))
    value, value_text = _value(entry.get("value"), unit)
    return Signal(
        name=name,
        kind=kind,
        section=section,
        output_name=as_text(entry.get("output_name")) if section in OUTPUT_SECTIONS else None,
        label=as_text(entry.get("label")) or as_text(entry.get("question")),
        notes=" ".join(as_names([entry.get(field) for field in _NOTES])) or None,
        source_text=as_text(entry.get("source_text")),
        value=value,
        value_text=value_text,
        unit=unit,
        formula_hint=(as_text(entry.get("formula_hint")) or "").strip() or None,
        depends_on=as_names(entry.get("depends_on")),
        source_claim_ids=as_names(entry.get("source_claim_ids")),
    )


def _value(value: Any, unit: str | None) -> tuple[float | None, str | None]:
    """The value as a number, even when typed as `"7,500"`, `"7.5bn"` or `"75%"`, or else text."""
    number = as_number(value)
    if value is None or number is not None:
        return number, None
    if not isinstance(value, str):
        return None, json.dumps(value, sort_keys=True, ensure_ascii=False)
    text, declared = value.strip(), parse_unit(unit)
    if _ONE_NUMBER.fullmatch(text) and (mention := next(mentions(text), None)):
        if (number := as_number(text.replace(",", ""))) is not None:
            return number, None
        if mention.measure in (declared.measure, "count"):
            return mention.amount / declared.scale, None
    return None, text or None
