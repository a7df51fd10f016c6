"""A log format is a declaration of where its fields live: one TOML file in this folder."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import pydantic

from substrate_pipeline.calls.contracts import ANY, Provider
from substrate_pipeline.errors import did_you_mean
from substrate_pipeline.settings import Settings, Several

FIELDS = {
    "id": "The provider's id for the call. Rows that share one are one call.",
    "time": "When the call started.",
    "request_id": "The key that a request's attempts share.",
    "attempt": "The attempt's number.",
    "retries": "How many attempts came before this one.",
    "provider": "The API that served the call.",
    "requested_model": "The model asked for, before aliasing.",
    "model": "The model sent.",
    "served_model": "The model that the response names.",
    "max_tokens": "The output budget sent.",
    "choices": "How many answers were asked for.",
    "finish_reason": "Why the answer ended.",
    "native_finish_reason": "The provider's own reason, where a proxy rewrote it.",
    "input_tokens": "The input count.",
    "output_tokens": "The output count.",
    "total_tokens": "The total count.",
    "reasoning_tokens": "The reasoning count.",
    "cached_tokens": "Input read from a cache.",
    "cache_write_tokens": "Input written to a cache.",
    "tool_input_tokens": "Input added by server-side tools, on top of the input count.",
    "answer": "The answer's text or tool call. Only whether it is empty is kept.",
    "unbudgeted": "Anything that lets the output pass the budget, such as a second answer.",
    "done": "True on a stream's last row.",
    "error": "The error, if the call failed.",
    "status": "An HTTP status or a word such as `failed`.",
    "fingerprint": "The server's fingerprint.",
}


def _known_fields(fields: dict[str, Several]) -> dict[str, Several]:
    for name in fields:
        if name.lower() not in FIELDS:
            raise ValueError(f"unknown field `{name}`{did_you_mean(name, FIELDS)}")
    return {name.lower(): paths for name, paths in fields.items()}


Condition = dict[str, Several]


class Format(Settings):
    fields: Annotated[dict[str, Several], pydantic.AfterValidator(_known_fields)] = pydantic.Field(
        default_factory=dict,
        description="Each field's dotted path, or several to try in order. "
        "A number picks from a list, and `*` is any one key.",
    )
    match: tuple[Condition, ...] = pydantic.Field(
        (
            {"$finish_reason": ("*",)},
            {"$input_tokens": ("*",)},
            {"$output_tokens": ("*",)},
            {"$error": ("*",)},
        ),
        description="Conditions, one of which a row must meet. Each maps a path, or a `$field`, "
        "to its allowed values, to `*` (present) or to `!` (absent).",
    )
    match_unwrapped: tuple[Condition, ...] = pydantic.Field(
        (), description="Weaker conditions, which do not count under a wrapper key."
    )
    contract: Provider = pydantic.Field(ANY, description="The API whose contract the rows keep.")
    streamed: bool = pydantic.Field(
        False, description="A row without an id continues the unfinished call before it."
    )
    answer_in: Several = pydantic.Field(
        (), description="Where this path is present, a row with no `answer` was empty."
    )
    is_call: bool = pydantic.Field(True, description="False for rows to count and pass over.")
    extends: str | None = pydantic.Field(None, description="A built-in format to start from.")
    order: int = pydantic.Field(0, description="Formats with a lower number are tried first.")


@cache
def _declarations() -> dict[str, dict[str, Any]]:
    files = sorted(Path(__file__).parent.glob("*.toml"))
    return {file.stem: tomllib.loads(file.read_text(encoding="utf-8")) for file in files}


def _resolved(format_: Format) -> Format:
    if format_.extends is None:
        return format_
    if format_.extends not in _declarations():
        known = did_you_mean(format_.extends, _declarations())
        raise ValueError(f"cannot extend unknown format `{format_.extends}`{known}")
    base = _built_in(format_.extends)
    own = format_.model_dump(exclude_unset=True) | {"fields": base.fields | format_.fields}
    return base.model_copy(update={"order": 0, "match_unwrapped": ()} | own)


UserFormat = Annotated[Format, pydantic.AfterValidator(_resolved)]


@cache
def _built_in(name: str) -> Format:
    return _resolved(Format.model_validate(_declarations()[name]))


def envelope() -> Format:
    """The fields that a logger writes beside or around a response of any format."""
    return _built_in("envelope")


def all_formats(users: Mapping[str, Format]) -> dict[str, Format]:
    """The user's formats, then the built-in ones, in the order in which they are tried."""
    names = sorted(_declarations().keys() - {"envelope", *users})
    built_in = {name: _built_in(name) for name in sorted(names, key=lambda n: _built_in(n).order)}
    return {**users, **built_in}
