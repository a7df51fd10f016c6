"""A source's mapping: where its logs keep each field, if no format knows them.

`samples` takes some rows of each log, `sorting` keeps those that no format knows, and `inference`
weighs their columns. The result is the format `flat`, by which the reader then reads every row.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from pydantic import Field

from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.base.records import Record
from substrate_pipeline.calls.fields import RUNNING
from substrate_pipeline.calls.formats import (
    AROUND,
    EITHER,
    NOT_A_CALL,
    Condition,
    Format,
    all_formats,
    built_in,
)
from substrate_pipeline.logs.fragments.making import ReaderSettings
from substrate_pipeline.logs.mapping.columns import Condition as Mark
from substrate_pipeline.logs.mapping.columns import Table
from substrate_pipeline.logs.mapping.evidence import (
    has_answers,
    shows_a_language_model,
    signs_of_a_call,
)
from substrate_pipeline.logs.mapping.inference import inferred, unused
from substrate_pipeline.logs.mapping.outcomes import SHOW_FAILURES, known_to_fail
from substrate_pipeline.logs.mapping.samples import Sampler
from substrate_pipeline.logs.mapping.sorting import STARTS, Sample, share_repeated, sorted_out
from substrate_pipeline.logs.paths import Path, spelling
from substrate_pipeline.logs.shapes.bindings import FAILED, FILLED
from substrate_pipeline.logs.shapes.recognition import Recogniser
from substrate_pipeline.logs.storage.finding import Log
from substrate_pipeline.results.calls import MappingShown

BYTES_SAMPLED = 2**20
"""Of all a source's logs together, though each that is sampled gives a sixteenth of this."""
MOST_LOGS_SAMPLED = 32
_UNUSED_SHOWN = 10
_ROWS_THAT_CLEAR = 10
_TEXT_IS_LEFT_OUT = (
    "calls in `key=value` text are taken to repeat the others, and are not counted, which may be "
    'wrong; if so, put atop substrate.toml: formats.flat = { extends = "flat", key_value = true }'
)
_ONLY_OTHER_EVENTS = "its events have no finish reason and no count; give the log of the calls"
_NO_CALL = Format.model_validate(
    {
        "is_call": False,
        "order": 8,
        "match": [{"$model": "*"}, {"$input_tokens": "*"}],
        "passed_over_as": "none names a language model, or has an answer's tokens, a finish reason "
        "or an error",
    }
)


class SourceMapping(Record):
    """What has been worked out about a source's logs."""

    fields: dict[str, list[str]] = Field({})
    """The paths that were inferred for each field."""
    wrappers: list[list[str]] = Field([])
    """The objects in which the usual names alone find a call."""
    overruled: list[str] = Field([])
    """The paths that are named like a field, and whose values show that they are not it."""
    settings: dict[str, Any] = Field({})
    """How the values are spelt, as a format says it."""
    unused: list[str] = Field([])
    doubts: dict[str, str] = Field({})
    """By field, a choice that was close."""
    calls: list[Mark] = Field([])
    """Further conditions that make a row a call."""
    not_calls: list[Mark] = Field([])
    """Conditions for the rows that would pass for calls. The first key of each is a column."""
    names_failures: bool | None = None
    """Whether any log has a column for failures under its usual name."""
    has_decimal_point: bool = False
    """Whether any log spells numbers so, which rules a decimal comma out for all of them."""
    has_structured_calls: bool = False
    """Whether any call is JSON or a table's row. Text is then not read, or it might count twice."""
    has_calls: bool | None = None
    """False if every row that would pass for a call lacks any sign of a language model."""

    @property
    def shows_failures(self) -> bool:
        """Whether a failed call would look different from one that was answered."""
        return self.names_failures is not False or not self.fields.keys().isdisjoint(SHOW_FAILURES)

    def shown(self) -> MappingShown:
        """Return what a user is told of it."""
        marks = (next(iter(condition.items())) for condition in self.not_calls)
        told = ", ".join(
            path if value == FILLED else f"{path} = {value}" for path, [value] in marks
        )
        return MappingShown(
            inferred={name: paths[0] for name, paths in self.fields.items()}
            | ({NOT_A_CALL: told} if told else {}),
            unused=self.unused[:_UNUSED_SHOWN],
            doubts=list(self.doubts.values()),
        )

    def hash(self) -> str:
        """Return a hash of all that decides how a row is read by it."""
        return hash_of(self.as_settings(), self.calls, self.not_calls, self.has_calls is False)

    def as_settings(self) -> dict[str, Any]:
        """Return it as the table `[formats.flat]` of a config, or nothing if it changes nothing."""
        if not (self.fields or self.overruled or self.settings or self.calls):
            return {}
        paths = self.fields | ({"ignored": self.overruled} if self.overruled else {})
        fields = {name: [*chain(*map(self._forms, each))] for name, each in paths.items()}
        return {"extends": "flat", **self.settings, "fields": fields}

    def formats(self, users: dict[str, Format]) -> dict[str, Format]:
        """Return the formats that read the logs by it. The user's own `flat` has the last word."""
        flat = all_formats({name: it for name, it in users.items() if name == "flat"})["flat"]
        usual, formats = built_in("envelope").fields | flat.fields, {}
        if self.has_calls is False:
            formats["no_call"] = _NO_CALL.model_copy(update={"fields": usual})
        if settings := self.as_settings():
            inferred = settings["fields"].items()
            fields = flat.fields | {name: (*it, *usual.get(name, ())) for name, it in inferred}
            ignored = set(map(spelling, fields.get("ignored", ())))
            for name, paths in (usual | fields).items():
                if not name.startswith(("ignored", RUNNING)) and not ignored.isdisjoint(
                    map(spelling, paths)
                ):
                    fields[name] = tuple(path for path in paths if spelling(path) not in ignored)
            conditions = {
                "match": (*_by_usual_names(flat.match, usual, ignored), *self._conditions()),
                "match_weakly": _by_usual_names(flat.match_weakly, usual, ignored),
            }
            own = flat.model_dump(include=flat.model_fields_set & self.settings.keys())
            own["units"] = self.settings.get("units", {}) | flat.units
            formats["flat"] = flat.model_copy(
                update=settings | own | conditions | {"fields": fields}
            )
        if self.not_calls:
            fields = usual | formats.get("flat", flat).fields
            formats[NOT_A_CALL] = Format.model_validate(
                {"is_call": False, "order": 8, "match": self.not_calls, "fields": fields}
                | {"passed_over_as": _ONLY_OTHER_EVENTS}
            )
        if {"$id": ["*"], "$model": ["*"]} in self.calls and STARTS not in users:
            formats[STARTS] = Format(is_call=False, match=())
        return formats

    def _conditions(self) -> Iterator[Condition]:
        """Yield a condition for each sign of a call. A status is one only if it is a failure."""
        failed = (FAILED, *self.settings.get("failures", ()))
        for sign in self.calls:
            yield {key: failed if key == "$status" else tuple(it) for key, it in sign.items()}

    def _forms(self, path: str) -> Iterator[str]:
        """Yield a path as it is written from the row, and from each object that holds a call."""
        yield path
        for prefix in (".".join(wrapper) + "." for wrapper in self.wrappers):
            yield path.removeprefix(prefix) if path.startswith(prefix) else AROUND + path


def _by_usual_names(
    conditions: Sequence[Condition], usual: Mapping[str, Sequence[str]], ignored: set[str]
) -> tuple[Condition, ...]:
    """Return conditions in which each `$field` stands only for the paths that it usually has."""

    def paths(key: str) -> str:
        names = usual.get(key[1:], ()) if key.startswith("$") else [key]
        return EITHER.join(name for name in names if spelling(name) not in ignored)

    return tuple({paths(key): allowed for key, allowed in it.items()} for it in conditions)


class Mapper:
    """Works out a source's mapping."""

    def __init__(self, settings: ReaderSettings) -> None:
        self._users = dict(settings.formats)
        self._recogniser = Recogniser(self._users, settings.request_key, settings.tags)
        self.sampler = Sampler(self._recogniser)

    def updated(
        self, last: SourceMapping, changed: Sequence[Log], logs: Sequence[Log]
    ) -> SourceMapping:
        """Return the last mapping, with what the `changed` ones of a source's logs add to it."""
        mapping = self._with_logs(last, changed)
        # All logs are then read again, and the others may now be understood too.
        is_new = len(changed) < len(logs) and mapping.hash() != last.hash()
        return self._with_logs(mapping, logs) if is_new else mapping

    def with_news(self, mapping: SourceMapping, logs: Sequence[Log]) -> SourceMapping:
        """Return a mapping with what reading the logs has shown beyond their samples."""
        return self.updated(mapping, [it for it in logs if it.name in self.sampler.with_news], logs)

    def _with_logs(self, last: SourceMapping, logs: Sequence[Log]) -> SourceMapping:
        """Return the mapping that these logs show, with all of `last` that they leave standing."""
        kinds, mapping = self._kinds_of_log(logs), last
        waiting = list(filter(_is_home_made, kinds))
        if len(waiting) < len(kinds):
            known = dict.fromkeys(("names_failures", "has_calls", "has_structured_calls"), True)
            mapping = mapping.model_copy(update=known)
        # A log of failures alone is understood by what the others show, so it waits for its turn.
        for _ in range(2):
            tables = [(inferred(kind.structured, mapping.fields), kind) for kind in waiting]
            waiting = [kind for table, kind in tables if not table.fields]
            for table, kind in (it for it in tables if it[0].fields):
                mapping = _with(mapping, table, kind.structured.wrappers)
                if has_answers(table):
                    mapping = mapping.model_copy(update={"has_structured_calls": True})
        if NOT_A_CALL in self._users:
            doubts = {name: it for name, it in mapping.doubts.items() if name != NOT_A_CALL}
            mapping = mapping.model_copy(update={"not_calls": [], "doubts": doubts})
        is_first_structured = mapping.has_structured_calls and not last.has_structured_calls
        return self._with_texts(mapping, kinds, is_first_structured)

    def _with_texts(
        self, mapping: SourceMapping, kinds: list[Sample], is_first_structured: bool
    ) -> SourceMapping:
        """Read calls that are `key=value` text, unless they are in the source as JSON too."""
        tables = [*filter(has_answers, (inferred(kind.pairs, {}) for kind in kinds))]
        if not (tables or is_first_structured):
            return mapping
        doubts = {name: it for name, it in mapping.doubts.items() if name != "key_value"}
        share: float | None = 0
        if mapping.has_structured_calls and not any(it.key_value for it in self._users.values()):
            others = [row for kind in kinds for row in (*kind.structured.rows, *kind.known)]
            share = share_repeated(tables, others)
        if tables and share == 0:
            mapping = mapping.model_copy(update={"doubts": doubts})
            for table in tables:
                table.settings["key_value"] = True
                mapping = _with(mapping, table, set())
            return mapping
        settings = {name: it for name, it in mapping.settings.items() if name != "key_value"}
        adds_failures = any(it.texts("error") for it in tables) and not mapping.shows_failures
        if (tables or "key_value" in mapping.settings) and (share != 1 or adds_failures):
            doubts["key_value"] = _TEXT_IS_LEFT_OUT
        return mapping.model_copy(update={"settings": settings, "doubts": doubts})

    def _kinds_of_log(self, logs: Sequence[Log]) -> list[Sample]:
        """Sample the logs, and pool those that begin alike."""
        chosen = logs[:: -(len(logs) // MOST_LOGS_SAMPLED + 1)][::-1]
        most_bytes = BYTES_SAMPLED // min(len(chosen) or 1, 16)
        kinds: dict[object, Sample] = defaultdict(Sample)
        for log in chosen:
            own = sorted_out(self.sampler.sample(log, most_bytes), self._recogniser)
            widest = max([*own.structured.rows, *own.pairs.rows], key=len, default={})
            kinds[bool(own.known), frozenset(widest)].extend(own)
        return list(kinds.values())


def _is_home_made(kind: Sample) -> bool:
    """Beside a format's calls, other rows sum or repeat those, unless they are most of the log."""
    if not kind.known or len(kind.structured.rows) <= len(kind.known):
        return not kind.known
    table = inferred(kind.structured, {})
    calls = table.numbers("output_tokens").keys() & table.texts("model").keys()
    return len(calls) > len(kind.known) and share_repeated([table], kind.known) in (0, None)


def _with(mapping: SourceMapping, table: Table, wrappers: set[Path]) -> SourceMapping:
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
