"""How a stored mapping takes in what further rows show, and gives up what they disprove."""

from substrate_pipeline.calls.fields import RUNNING
from substrate_pipeline.logs.mapping.columns import Mark, Table
from substrate_pipeline.logs.mapping.evidence import (
    shows_a_language_model,
    signs_of_a_call,
)
from substrate_pipeline.logs.mapping.inference import unused
from substrate_pipeline.logs.mapping.outcomes import SHOW_FAILURES, known_to_fail
from substrate_pipeline.logs.mapping.source_mapping import SourceMapping
from substrate_pipeline.logs.paths import Path
from substrate_pipeline.logs.shapes.bindings import FILLED

_ROWS_THAT_CLEAR = 10


def learnt(mapping: SourceMapping, table: Table, wrappers: set[Path]) -> SourceMapping:
    """Add what one kind of log shows. It replaces what was known of the columns that it decides."""
    standing = (it for it in mapping.not_calls if not _is_refuted(it, table))
    not_calls = _in_order([*standing, *table.not_calls])
    if not shows_a_language_model(table):
        has_calls = mapping.has_calls or False
        overruled = sorted({*mapping.overruled, *(it.name for it in table.overruled)})
        return mapping.model_copy(
            update={"has_calls": has_calls, "overruled": overruled, "not_calls": not_calls}
        )
    decided = [
        (it.name, table.key_of(n, it)) for n, columns in table.inferred.items() for it in columns
    ]
    overruled = [it.name for it in table.overruled]
    # A few rows cannot show all that many did, but they can show that an error is no call's.
    judged = {name: {it.name for it in table.columns} for name in table.fields}
    judged |= {RUNNING + name: columns for name, columns in judged.items()}
    judged["error"] = {it.name for it in table.columns if it.values}
    if disproved := _disproved_statuses(mapping, table):
        judged["status"] = judged.get("status", set()) | disproved
    fields = {
        name: [it for it in paths if it not in (*dict(decided), *overruled, *judged.get(name, ()))]
        for name, paths in mapping.fields.items()
    }
    for path, name in decided:
        fields[name] = sorted({path, *fields.get(name, ())})
    used = {path for paths in fields.values() for path in paths}
    settings = mapping.settings | table.settings
    for name in ("failures", "cache_apart", "reasoning_apart"):
        if both := {*mapping.settings.get(name, ()), *table.settings.get(name, ())}:
            settings[name] = sorted(both)
    if units := mapping.settings.get("units", {}) | table.settings.get("units", {}):
        settings["units"] = units
    if has_decimal_point := mapping.has_decimal_point or table.has_decimal_point:
        settings.pop("decimal_comma", None)
    usual = table.fields.keys() - table.inferred.keys()
    cleared = {it.name for it in table.columns if len(it.values) >= _ROWS_THAT_CLEAR}
    settled = table.fields.keys() - table.doubts.keys()
    return SourceMapping(
        fields={name: paths for name, paths in sorted(fields.items()) if paths},
        wrappers=sorted({*map(tuple, mapping.wrappers), *filter(None, wrappers)}),
        overruled=sorted({*mapping.overruled} - cleared - used | {*overruled}),
        settings=settings,
        unused=sorted(
            {*mapping.unused} - cleared - used | {it.name for it in unused(table)} - used
        ),
        doubts={n: it for n, it in mapping.doubts.items() if n not in settled} | table.doubts,
        calls=_in_order([*mapping.calls, *signs_of_a_call(table)]),
        not_calls=not_calls,
        names_failures=mapping.names_failures or not usual.isdisjoint(SHOW_FAILURES),
        has_decimal_point=has_decimal_point,
        has_structured_calls=mapping.has_structured_calls,
        has_calls=True,
    )


def _in_order(conditions: list[Mark]) -> list[Mark]:
    return [it for _, it in sorted({str(it): it for it in conditions}.items())]


def _disproved_statuses(mapping: SourceMapping, table: Table) -> set[str]:
    """Return the columns in which an answered call now has a word that was taken for a failure."""
    words, outputs = set(mapping.settings.get("failures", ())), table.numbers("output_tokens")
    answered = [row for row, count in outputs.items() if count]
    columns = (it for it in table.columns if it.name in mapping.fields.get("status", ()))
    return {it.name for it in columns if not words.isdisjoint(map(it.texts.get, answered))}


def _is_refuted(condition: Mark, table: Table) -> bool:
    """Return whether rows with a mark have now been left as calls: many, or any with an outcome."""
    path, [value] = next(iter(condition.items()))
    texts = (item for it in table.columns if it.name == path for item in it.texts.items())
    rows = {row for row, text in texts if value in (text, FILLED)}
    ended = {row for row, count in table.numbers("output_tokens").items() if count}
    return len(rows) >= _ROWS_THAT_CLEAR or not rows.isdisjoint(ended | known_to_fail(table))
