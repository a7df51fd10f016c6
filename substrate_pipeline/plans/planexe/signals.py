"""The signals of a `parameters.json`: the ids of its entries, and the names of their outputs."""

import json
import re
from dataclasses import replace
from typing import Any

from substrate_pipeline.comparing.text.numbers import DIGITS, as_number
from substrate_pipeline.comparing.text.units import Unit, parse_unit
from substrate_pipeline.plans.model import KINDS, Signal
from substrate_pipeline.plans.planexe.files import (
    OUTPUT_SECTIONS,
    SECTIONS,
    Document,
    as_names,
    as_text,
    entries,
)
from substrate_pipeline.plans.text.mentions import mentions

_NOTES = ("comment", "why_needed", "why_it_matters", "why_first", "consequence_if_false")
_ONE_NUMBER = re.compile(rf"([A-Z$€£₹¥]{{0,3}}) ?(?:{DIGITS}) ?(%|[A-Za-z]+(?: [A-Za-z]+)?)?")


def signals_of(parameters: Document) -> list[Signal]:
    """Return the signals, sorted by name.

    A name that several entries use belongs to the first that has it as its id, or failing that to
    the first that has it as its output name.
    """
    signals = {signal.name: signal for signal in reversed(declarations_of(parameters))}
    return [signals[name] for name in sorted(signals)]


def declarations_of(parameters: Document) -> list[Signal]:
    """Return a signal for every id and then for every output name, even if a name repeats."""
    return [
        _signal(name, kind, section, entry)
        for kind, sections in zip(KINDS, (SECTIONS, OUTPUT_SECTIONS), strict=True)
        for section, entry in entries(parameters, sections)
        if (name := as_text(entry.get(kind))) and (kind == "id" or name != entry.get("id"))
    ]


def _signal(name: str, kind: str, section: str, entry: Document) -> Signal:
    unit = as_text(entry.get("unit")) or as_text(entry.get("output_unit"))
    value, value_text = _value(entry.get("value"), unit)
    signal = Signal(
        name=as_text(entry.get("id")) or name,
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
    if kind != "id" and signal.is_beside_its_formula:
        # The entry's value, unit, label and quote are about its id, and not about its output.
        unit = as_text(entry.get("output_unit"))
        signal = replace(
            signal, value=None, value_text=None, unit=unit, label=None, source_text=None
        )
    return replace(signal, name=name, kind=kind)


def _value(value: Any, unit: str | None) -> tuple[float | None, str | None]:
    """Return the value as a number, even if written `"7,500"` or `"7.5bn"`, or else as text."""
    number = as_number(value)
    if value is None or number is not None:
        return number, None
    if not isinstance(value, str):
        return None, json.dumps(value, sort_keys=True, ensure_ascii=False)
    text, declared = value.strip(), parse_unit(unit)
    if _is_an_amount(text, declared) and (found := mentions(text)):
        if (number := as_number(text.replace(",", ""))) is not None:
            return number, None
        if found[0].measure in (declared.measure, "count"):
            return found[0].amount / declared.scale, None
    return None, text or None


def _is_an_amount(text: str, declared: Unit) -> bool:
    """Return whether the text is one number with nothing but its unit, unlike `18 Elm Grove`."""
    if not (found := _ONE_NUMBER.fullmatch(text)):
        return False
    written = parse_unit(f"{found[1].replace('US$', '$')} {found[2] or ''}")
    return {*written.of, *written.per} <= {*declared.of, *declared.per} or found[2] == "M"
