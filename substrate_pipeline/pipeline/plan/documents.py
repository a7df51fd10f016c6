"""A JSON or YAML file in the nightly tables, where each value is a signal named by its path."""

import json
from collections.abc import Iterator

from substrate_pipeline.comparing.differences import ELSEWHERE, GONE
from substrate_pipeline.comparing.document import ROOT, Document
from substrate_pipeline.comparing.findings import DocumentPair
from substrate_pipeline.comparing.text.json_lines import JsonPath
from substrate_pipeline.comparing.text.numbers import as_number
from substrate_pipeline.comparing.values import Number
from substrate_pipeline.plans.model import Signal
from substrate_pipeline.results.comparison import ValueDifference
from substrate_pipeline.results.plans import SignalDetail


def value_signals(document: Document) -> Iterator[Signal]:
    """Yield each value that is not empty, in the order of their paths."""
    for name, at in sorted(document.paths.items()):
        value = document.at(at)
        number = as_number(value) if isinstance(value, Number) else None
        text = str(value) if isinstance(value, str) else json.dumps(value)
        yield Signal(name, _section(at), value=number, value_text=text if number is None else None)


def value_fates(pair: DocumentPair) -> Iterator[SignalDetail]:
    """Yield what became of each old value."""
    found: dict[JsonPath, list[ValueDifference]] = {}
    for it, described in pair.found:
        if it.kind != "added":
            found.setdefault(it.old, []).append(described)
    for name, at in pair.old.paths.items():
        above = [it for n in range(len(at), -1, -1) for it in found.get(at[:n], ())]
        cause = next((it for it in above if it.kind in (*GONE, *ELSEWHERE)), None)
        fate, successors = "kept", [name]
        evidence = above[0].kind if above else "unchanged"
        if cause and cause.new_path:
            rest = name.removeprefix(cause.path)
            rest = f".{rest}" if cause.path == ROOT and rest[0] != "[" else rest
            fate, successors = "renamed", [(cause.new_path + rest).removeprefix(f"{ROOT}.")]
        elif cause:
            fate, successors = "lost", []
        yield SignalDetail(
            prior_name=name,
            prior_kind="id",
            prior_section=_section(at),
            status="absent_unexplained" if cause else "preserved_by_id",
            fate=fate,
            successors=successors,
            evidence=f"`{cause.path}` was {cause.kind}" if cause else evidence,
        )


def _section(at: JsonPath) -> str:
    """Return the top-level key that holds a value, or `$` for one at the top or in a list there."""
    return at[0] if len(at) > 1 and isinstance(at[0], str) and at[0] else ROOT
