"""Log formats. Each is one TOML file below this folder that says where a row's fields are."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from substrate_pipeline.base.errors import did_you_mean
from substrate_pipeline.base.settings import Settings, Several
from substrate_pipeline.calls.contracts import ANY, Provider
from substrate_pipeline.calls.fields import LOGGED

NOT_A_CALL = "not_a_call"
"""The format of the rows that a mapping passes over."""
BESIDE, EITHER = " + ", " | "
AROUND = "^"
"""A path that begins with this is looked for in the objects around the row's response."""


def _field_name(name: str) -> str:
    if name.lower() not in LOGGED:
        raise ValueError(f"unknown field `{name}`{did_you_mean(name, LOGGED)}")
    return name.lower()


def _dotted(path: str) -> str:
    """Respell a JSONPath such as `$.choices[0].text` as `choices.0.text`."""
    return re.sub(r"\[(\d+|\*)\]", r".\1", path.strip()).removeprefix("$.")


def _known_fields(fields: dict[str, Several]) -> dict[str, Several]:
    return {_field_name(name): tuple(map(_dotted, paths)) for name, paths in fields.items()}


def _condition(table: Any) -> Any:
    """Normalize a condition. Numbers and booleans become the text that JSON has for them."""
    if not isinstance(table, dict):
        return table
    condition = {}
    for key, allowed in table.items():
        if isinstance(allowed, dict):
            raise ValueError(f'put a dotted path in quotes, as in "{key}.name"')
        path = _dotted(key)
        values = allowed if isinstance(allowed, list | tuple) else [allowed]
        condition[f"${_field_name(path[1:])}" if path.startswith("$") else path] = [
            value if isinstance(value, str) else str(value).lower() for value in values
        ]
    return condition


Condition = Annotated[dict[str, Several], pydantic.BeforeValidator(_condition)]


class Format(Settings):
    """How to recognise one kind of row, and where its fields are."""

    fields: Annotated[dict[str, Several], pydantic.AfterValidator(_known_fields)] = pydantic.Field(
        default_factory=dict,
        description="Each field's dotted path, or several to try in order. "
        "A number picks from a list, `*` is any one key, and a leading `^` looks in the objects "
        "around the response, where `a + b` is `a` if `b` is there too.",
    )
    match: tuple[Condition, ...] = pydantic.Field(
        (
            {"$finish_reason": ("*",)},
            {"$input_tokens": ("*",)},
            {"$output_tokens": ("*",)},
            {"$error": ("*",)},
        ),
        description="Conditions, one of which a row must meet. Each maps a path, or a `$field`, "
        "to `*` (present), to `!` (absent), to `?` (absent or blank), to `+` (not blank), or to "
        "its allowed values, in which `*` is any text and `#` a whole number. `true` and `false` "
        "fit their usual spellings.",
    )
    match_weakly: tuple[Condition, ...] = pydantic.Field(
        (), description="Conditions tried after every format's `match`, and not under a wrapper."
    )
    contract: Provider = pydantic.Field(ANY, description="The API whose contract the rows keep.")
    key_value: bool = pydantic.Field(
        False, description="Lines of text with `key=value` or `Key: value` pairs are rows too."
    )
    dates: Literal["day first", "month first", "serial"] | None = pydantic.Field(
        None, description="How dates such as `01/02/2026`, or a spreadsheet's numbers, are read."
    )
    decimal_comma: bool = pydantic.Field(False, description="`1.200,5` is over a thousand.")
    units: dict[str, pydantic.PositiveFloat] = pydantic.Field(
        default_factory=dict,
        description="By path, what its numbers are multiplied by, such as 0.01 for cents.",
    )
    failures: Several = pydantic.Field(
        (), description="Values of `status` that mean a failure, beside the usual ones."
    )
    cache_apart: Several = pydantic.Field(
        (), description="Models whose input count leaves out the cached tokens."
    )
    reasoning_apart: Several = pydantic.Field(
        (), description="Models whose output count leaves out the reasoning."
    )
    totals_go_on: bool = pydantic.Field(
        False, description="Running totals go on from log to log, so a log's first step is unknown."
    )
    streamed: bool = pydantic.Field(
        False, description="A row without an id continues the unfinished call before it."
    )
    id_on_first_row: bool = pydantic.Field(
        False, description="In a stream, only the row that opens it has the id."
    )
    ids_repeat_on: Several = pydantic.Field(
        (), description="Values of `fingerprint` with which an `id` identifies no call."
    )
    read_as: dict[str, str] = pydantic.Field(
        default_factory=dict, description="Finish reasons to read as another, or if empty as none."
    )
    answer_in: Several = pydantic.Field(
        (), description="Where this path is present, a row with no `answer` was empty."
    )
    is_call: bool = pydantic.Field(True, description="False for rows to count and pass over.")
    passed_over_as: str | None = pydantic.Field(
        None, description="What such rows are, to say when a log has nothing else."
    )
    calls_in: Several = pydantic.Field(
        (),
        description="Paths to search. In a call, a response found there completes it; "
        "in another row, each one is a call.",
    )
    describes: str | None = pydantic.Field(
        None, description="A format whose later rows take the fields of this one's rows."
    )
    adds_to_stream: bool = pydantic.Field(
        False, description="A row is no call, but a piece of the answer of the stream before it."
    )
    records_reasons: bool = pydantic.Field(
        True, description="False for a tool that leaves the finish reason out of healthy calls."
    )
    links_attempts: bool = pydantic.Field(
        False, description="Calls that share a `request_id` are its attempts, in order of time."
    )
    is_traced: bool = pydantic.Field(
        False, description="A row is a span of a trace, inside which an SDK may have retried."
    )
    extends: str | None = pydantic.Field(None, description="A built-in format to start from.")
    order: int = pydantic.Field(
        -10, description="A lower number is tried first. The built-in formats have -9 to 10."
    )


@cache
def _declarations() -> dict[str, dict[str, Any]]:
    files = sorted(Path(__file__).parent.glob("*/*.toml"))
    declared = {file.stem: tomllib.loads(file.read_text(encoding="utf-8")) for file in files}
    flat = {key: field.in_flat_rows for key, field in LOGGED.items() if field.in_flat_rows}
    declared["flat"]["fields"] = flat
    # The envelope matches no row by itself. It holds the paths that are tried in every format.
    anywhere = {key: field.in_any_row for key, field in LOGGED.items() if field.in_any_row}
    return declared | {"envelope": {"fields": anywhere}}


def _resolved(format_: Format) -> Format:
    if format_.extends is None:
        return format_
    if format_.extends not in _declarations():
        known = did_you_mean(format_.extends, _declarations())
        raise ValueError(f"cannot extend unknown format `{format_.extends}`{known}")
    base = built_in(format_.extends)
    own = format_.model_dump(exclude_unset=True) | {"fields": base.fields | format_.fields}
    # The base's conditions are only right in the base's place in the order.
    fresh = {"order": format_.order, "match_weakly": ()} if "match" in own else {}
    return base.model_copy(update=fresh | own)


UserFormat = Annotated[Format, pydantic.AfterValidator(_resolved)]


@cache
def built_in(name: str) -> Format:
    """Return a built-in format, with all that it inherits through `extends`."""
    return _resolved(Format.model_validate(_declarations()[name]))


def formats_that(
    setting: Literal["streamed", "links_attempts", "is_traced"],
    users: Mapping[str, Format] | None = None,
) -> tuple[str, ...]:
    """Return the names of the formats in which a setting is on."""
    return tuple(name for name, each in all_formats(users or {}).items() if getattr(each, setting))


def all_formats(users: Mapping[str, Format]) -> dict[str, Format]:
    """Return the user's formats and the built-in ones, in the order in which they are tried."""
    names = sorted(_declarations().keys() - {"envelope", *users})
    formats = {name: _with_paths_beside_counts(_widened(name, it)) for name, it in users.items()}
    formats |= {name: _complete_built_in(name) for name in names}
    return dict(sorted(formats.items(), key=lambda item: item[1].order))


def _widened(name: str, format_: Format) -> Format:
    """A format that takes the place of the one that it extends must still read that one's rows."""
    if format_.extends != name:
        return format_
    ignored, usual = format_.fields.get("ignored", ()), built_in(name).fields
    fields = {
        key: tuple(dict.fromkeys([*paths, *(it for it in usual.get(key, ()) if it not in ignored)]))
        for key, paths in format_.fields.items()
    }
    return format_.model_copy(update={"fields": fields})


@cache
def _complete_built_in(name: str) -> Format:
    return _with_paths_beside_counts(built_in(name))


def _with_paths_beside_counts(format_: Format) -> Format:
    """Add the usual paths of all that is billed, in each object that holds the input count."""
    counts = format_.fields.get("input_tokens", ())
    holders = dict.fromkeys(path.rpartition(".")[0] for path in counts if "." in path)
    fields = {
        key: (*format_.fields.get(key, ()), *paths)
        for key, field in LOGGED.items()
        if (paths := [f"{holder}.{path}" for holder in holders for path in field.beside_counts])
    }
    return format_.model_copy(update={"fields": format_.fields | fields})
