"""PlanExe's four files: their names, and parsers that check their outline but allow odd values."""

from collections.abc import Iterator
from typing import Any

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import parse_json
from substrate_pipeline.comparing.files import Parser
from substrate_pipeline.comparing.support import parse_source
from substrate_pipeline.comparing.text.json_lines import JsonLines
from substrate_pipeline.comparing.text.numbers import as_number
from substrate_pipeline.plans.model import Range

Document = dict[str, Any]
"""A JSON object from a plan's file. Its values may be of any type."""

PARAMETERS = "parameters.json"
SIMULATION = "montecarlo.json"
BOUNDS = "bounds.json"
DIGEST = "extract_parameters_input.md"
JSON_FILES = (PARAMETERS, SIMULATION, BOUNDS)

ESTIMATES = "missing_values_to_estimate"
QUESTIONS = "derived_questions"
UNMODELLED_GATES = "unmodelled_gates"
SECTION_CAPS = {
    "key_values": 8,
    ESTIMATES: 5,
    QUESTIONS: 5,
    "recommended_first_calculations": 5,
    UNMODELLED_GATES: 5,
}
SECTIONS = tuple(SECTION_CAPS)
DROPS = "dropped_signals"
CALCULATION_SECTIONS = (QUESTIONS, "recommended_first_calculations")
OUTPUT_SECTIONS = ("key_values", *CALCULATION_SECTIONS)

# Comparing names takes quadratic time. A plan that respects its section caps has 28 entries.
MAX_ENTRIES = 5000
MAX_NESTING = 32


def parse_parameters(text: str, file: object) -> Document:
    """Parse a `parameters.json`. It needs a known section, and each must be a list or empty."""
    parameters = _parse_object(text, file, PARAMETERS)
    if not parameters.keys() & SECTION_CAPS:
        raise InputError(f"not a parameters.json: it has none of {', '.join(SECTIONS)}", file)
    for section in SECTIONS:
        if not isinstance(parameters.get(section) or [], list):
            raise InputError(f"`{section}` must be a list of entries", file)
    if sum(len(parameters.get(section) or []) for section in SECTIONS) > MAX_ENTRIES:
        raise InputError(f"more than the limit of {MAX_ENTRIES:,} entries", file)
    return parameters


def parse_simulation(text: str, file: object) -> Document:
    """Parse a `montecarlo.json`. It needs `thresholds`, with pass rates from 0 to 1 or null."""
    simulation = _parse_object(text, file, SIMULATION)
    if not isinstance(simulation.get("thresholds", False), dict | None):
        raise InputError("not a montecarlo.json: it has no `thresholds` object", file)
    for name, gate in as_object(simulation["thresholds"]).items():
        stated = gate.get("probability") if isinstance(gate, dict) else "not an object"
        rate = as_number(stated)
        if stated is not None and (rate is None or not 0 <= rate <= 1):
            raise InputError(f"`thresholds.{name}.probability` must be 0 to 1, or null", file)
    return simulation


def parse_bounds(text: str, file: object) -> dict[str, Range]:
    """Parse a `bounds.json` into the range of each input that has one."""
    bounds = _parse_object(text, file, BOUNDS)
    return {name: _range(bound) for name, bound in bounds.items() if isinstance(bound, dict)}


def parse_digest(text: str, file: object) -> str:
    """Return the digest's text, unless it is empty or too long."""
    return parse_source(text, file, "digest")


PARSERS: dict[str, Parser] = {
    PARAMETERS: parse_parameters,
    SIMULATION: parse_simulation,
    BOUNDS: parse_bounds,
    DIGEST: parse_digest,
}


def lines_by_name(lines: JsonLines, parameters: Document) -> dict[str, int]:
    """Return the line of each top-level key and each gate, and of each name in `parameters`.

    `lines` are those of one of `JSON_FILES`. For the other two, `parameters` is empty.
    """
    found = {str(key): n for at in ((), ("thresholds",)) for key, n in lines.within(at).items()}
    found |= {f"{DROPS}[{index}]": n for index, n in lines.within((DROPS,)).items()}
    places = [("id", SECTIONS), ("output_name", OUTPUT_SECTIONS), ("id", (DROPS,))]
    for key, sections in [*places, ("source_claim_id", (DROPS,))]:
        for section in (s for s in sections if isinstance(parameters.get(s), list)):
            for index, entry in enumerate(parameters[section]):
                if name := as_text(as_object(entry).get(key)):
                    found.setdefault(name, lines.line((section, index, key)))
    return found


def entries(
    parameters: Document, sections: tuple[str, ...] = SECTIONS
) -> Iterator[tuple[str, Document]]:
    """Yield each entry of these sections that is an object, with the name of its section."""
    for section in sections:
        yield from ((section, e) for e in parameters.get(section) or [] if isinstance(e, dict))


def as_object(value: Any) -> Document:
    """Return the value if it is an object, and otherwise an empty object."""
    return value if isinstance(value, dict) else {}


def as_text(value: Any) -> str | None:
    """Return the value if it is a string that is not empty, and otherwise None."""
    return value if isinstance(value, str) and value else None


def as_names(value: Any) -> list[str]:
    """Return the strings in a list, or a lone string as a list, leaving out empty ones."""
    return [name for name in (value if isinstance(value, list) else [value]) if as_text(name)]


def _range(bound: Document) -> Range:
    low, base, high = (as_number(bound.get(point)) for point in ("low", "base", "high"))
    discipline = (as_text(bound.get("sampling_discipline")) or "").lower()
    is_either_end = discipline == "bernoulli_gate"
    drawn = None
    if low is not None and high is not None:
        ends = [low, low] if discipline == "fixed" else sorted([low, high])
        if discipline == "fraction":
            ends = [min(max(end, 0), 1) for end in ends]
        if bound.get("non_negative") is True and not is_either_end:
            ends = [max(end, 0) for end in ends]
        drawn = ends[0], ends[1]
    return Range(
        low,
        base,
        high,
        drawn=drawn,
        chance=as_number(bound.get("default_pass_probability")) if is_either_end else None,
        unit=as_text(bound.get("unit")),
        rationale=as_text(bound.get("rationale")),
        is_from_source=(as_text(bound.get("source")) or "").strip().lower() == "data",
    )


def _parse_object(text: str, file: object, expected: str) -> Document:
    document = _storable(parse_json(text, file), file, MAX_NESTING)
    if not isinstance(document, dict):
        raise InputError(f"not a {expected}: it must hold one JSON object", file)
    return document


def _storable(value: Any, file: object, levels: int) -> Any:
    """Replace lone surrogates, which Parquet refuses, and turn NaN and infinity into null."""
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
