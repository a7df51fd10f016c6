"""What a `montecarlo.json` says: its gates, and the ranges that its simulation ignored."""

from typing import Any

from substrate_pipeline.comparing.text.numbers import as_number
from substrate_pipeline.plans.model import Gate, band_of
from substrate_pipeline.plans.planexe.files import Document, as_object, as_text


def gates_of(simulation: Document) -> list[Gate]:
    """Return a gate for each threshold that the simulation tested, sorted by name."""
    return [_gate(name, simulation) for name in sorted(as_object(simulation["thresholds"]))]


def ignored_ranges(simulation: Document) -> set[str | None]:
    """Return the inputs that the simulation took for thresholds, and so held at their values."""
    listed = as_object(simulation.get("bounds_post_processor")).get("stripped_threshold_ids")
    entries = listed if isinstance(listed, list) else []
    return {as_text(entry) or as_text(as_object(entry).get("id")) for entry in entries}


def _gate(name: str, simulation: Document) -> Gate:
    test = simulation["thresholds"][name]
    pass_rate = as_number(test.get("probability"))
    output = as_object(as_object(simulation.get("outputs")).get(name))
    valid_runs = _count(test.get("valid_count", output.get("count")))
    runs = _count(as_object(simulation.get("settings")).get("n_runs"))
    if runs is None and valid_runs is not None:
        runs = valid_runs + (_count(output.get("missing_count")) or 0)
    return Gate(
        name=name,
        operator=as_text(test.get("operator")),
        threshold=as_number(test.get("value")),
        pass_rate=pass_rate,
        band=None if pass_rate is None else band_of(pass_rate),
        varies=_varies(output),
        valid_runs=valid_runs,
        runs=runs,
    )


def _count(value: Any) -> int | None:
    number = as_number(value)
    return int(number) if number is not None and 0 <= number < 2**53 else None


def _varies(output: Document) -> bool | None:
    low, high, deviation = (as_number(output.get(key)) for key in ("min", "max", "std"))
    if deviation == 0 or (low is not None and low == high):  # Rounding can leave a tiny deviation.
        return False
    return None if deviation is None and None in (low, high) else True
