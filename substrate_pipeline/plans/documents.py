"""A plan's files in a known outline, whatever odd values they hold."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from substrate_pipeline.errors import InputError
from substrate_pipeline.files import parse_json

Document = dict[str, Any]

SECTION_CAPS = {
    "key_values": 8,
    "missing_values_to_estimate": 5,
    "derived_questions": 5,
    "recommended_first_calculations": 5,
    "unmodelled_gates": 5,
}
SECTIONS = tuple(SECTION_CAPS)
CALCULATION_SECTIONS = ("derived_questions", "recommended_first_calculations")
OUTPUT_SECTIONS = ("key_values", *CALCULATION_SECTIONS)

# Comparing names takes quadratic time. A plan that respects its section caps has 28 entries.
MAX_ENTRIES = 5000
MAX_NESTING = 32
MAX_DIGEST_CHARACTERS = 2_000_000


def parse_parameters(text: str, file: object) -> Document:
    parameters = _parse_object(text, file, "parameters.json")
    if not parameters.keys() & SECTION_CAPS:
        raise InputError(f"not a parameters.json: it has none of {', '.join(SECTIONS)}", file)
    for section in SECTIONS:
        if not isinstance(parameters.get(section) or [], list):
            raise InputError(f"`{section}` must be a list of entries", file)
    if sum(len(parameters.get(section) or []) for section in SECTIONS) > MAX_ENTRIES:
        raise InputError(f"more than the limit of {MAX_ENTRIES:,} entries", file)
    return parameters


def parse_simulation(text: str, file: object) -> Document:
    simulation = _parse_object(text, file, "montecarlo.json")
    if not isinstance(simulation.get("thresholds", False), dict | None):
        raise InputError("not a montecarlo.json: it has no `thresholds` object", file)
    for name, gate in as_object(simulation["thresholds"]).items():
        stated = gate.get("probability") if isinstance(gate, dict) else "not an object"
        rate = as_number(stated)
        if stated is not None and (rate is None or not 0 <= rate <= 1):
            raise InputError(f"`thresholds.{name}.probability` must be 0 to 1, or null", file)
    return simulation


def parse_bounds(text: str, file: object) -> dict[str, list[float | None]]:
    """The low, base and high value of each input that has a range."""
    return {
        name: [as_number(bound.get(point)) for point in ("low", "base", "high")]
        for name, bound in _parse_object(text, file, "bounds.json").items()
        if isinstance(bound, dict)
    }


def parse_digest(text: str, file: object) -> str:
    if len(text) > MAX_DIGEST_CHARACTERS:
        raise InputError(f"longer than the limit of {MAX_DIGEST_CHARACTERS:,} characters", file)
    if not text.strip():
        raise InputError("the digest is empty", file)
    return text


def entries(
    parameters: Document, sections: tuple[str, ...] = SECTIONS
) -> Iterator[tuple[str, Document]]:
    """Each entry that is an object, with its section."""
    for section in sections:
        yield from ((section, e) for e in parameters.get(section) or [] if isinstance(e, dict))


def as_object(value: Any) -> Document:
    return value if isinstance(value, dict) else {}


def as_text(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def as_names(value: Any) -> list[str]:
    return [name for name in (value if isinstance(value, list) else [value]) if as_text(name)]


def as_number(value: Any) -> float | None:
    """A finite number, in quotes or not."""
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    return None


def _parse_object(text: str, file: object, expected: str) -> Document:
    document = _storable(parse_json(text, file), file, MAX_NESTING)
    if not isinstance(document, dict):
        raise InputError(f"not a {expected}: it must hold one JSON object", file)
    return document


def _storable(value: Any, file: object, levels: int) -> Any:
    """Without lone surrogates, which Parquet refuses, and with NaN and infinity as null."""
    if levels < 0:
        raise InputError(f"nested more than {MAX_NESTING} levels deep", file)
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, float):
        return as_number(value)
    if isinstance(value, list):
        return [_storable(item, file, levels - 1) for item in value]
    if isinstance(value, dict):
        return {_storable(k, file, 0): _storable(v, file, levels - 1) for k, v in value.items()}
    return value
