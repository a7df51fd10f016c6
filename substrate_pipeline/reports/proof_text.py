"""The result of `prove` for a terminal."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from substrate_pipeline.reports.terminal import counted, printable


def proof_lines(result: Mapping[str, Any]) -> Iterator[str]:
    return map(printable, _lines(result))


def _lines(result: Mapping[str, Any]) -> Iterator[str]:
    pairs = result["pairs"]
    width = max((len(_rules(pair)) for pair in pairs), default=0)
    for pair in pairs:
        verdict = f"{pair['mismatches']:,} differ from" if pair["mismatches"] else "all match"
        reference = "built-in Python" if pair["reference"] == "built-in" else pair["reference"]
        counts = f"{pair['samples']:>7,} samples, {verdict} {reference}"
        yield f"{pair['shape']:<10}  {_rules(pair):<{width}}  {counts}"
        if not pair["every_combination"]:
            yield "  too many combinations of boundary values to try them all: a sample was tried"
        if found := pair.get("counterexample"):
            yield f"  smallest input: {json.dumps(found['input'], ensure_ascii=False)}"
            yield f"  the chain:      {found['expected']}"
            yield f"  the reference:  {found['actual']}"
    if result["never_fire"]:
        yield f"Never fired, on any input tried: {', '.join(result['never_fire'])}"
    if result["not_checked"]:
        yield f"Not checked without a `reference`: the SQL of {', '.join(result['not_checked'])}"
    if not result["samples"]:
        yield "Nothing was checked."
        return
    mismatches = f"{result['mismatches']:,} mismatch{'' if result['mismatches'] == 1 else 'es'}"
    yield f"{counted(len(pairs), 'composition')}, {result['samples']:,} samples, {mismatches}."


def _rules(pair: Mapping[str, Any]) -> str:
    return (" + " if pair["shape"] == "parallel" else " → ").join(pair["rules"])
