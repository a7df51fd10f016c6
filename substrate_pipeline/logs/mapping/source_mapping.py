"""What is stored of a source's mapping, and the formats by which it is applied."""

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
from substrate_pipeline.logs.mapping.columns import Mark
from substrate_pipeline.logs.mapping.outcomes import SHOW_FAILURES
from substrate_pipeline.logs.mapping.sorting import STARTS
from substrate_pipeline.logs.paths import spelling
from substrate_pipeline.logs.shapes.bindings import FAILED, FILLED
from substrate_pipeline.results.calls import MappingShown

_UNUSED_SHOWN = 10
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
            inferred={name: " or ".join(paths) for name, paths in self.fields.items()}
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
                is_kept = name.startswith(("ignored", RUNNING))
                if not (is_kept or ignored.isdisjoint(map(spelling, paths))):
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
