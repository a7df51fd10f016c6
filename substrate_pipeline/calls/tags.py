"""A call's tags: LiteLLM's, and the fields that the user names. They are stored as JSON."""

import json
from collections.abc import Iterable

import polars as pl

from substrate_pipeline.base.masking import masked
from substrate_pipeline.calls.distinct_rows import map_rows
from substrate_pipeline.calls.fields import TAG

_HOLDERS = (
    *("", "metadata.", "tags.", "labels.", "extra.", "extra.metadata.", "request."),
    *("request.metadata.", "model_parameters.", "metadata.requester_metadata."),
)
# Tags that name a person, or that LiteLLM's proxy adds by itself, are kept only if asked for.
_PRIVATE = frozenset(
    ("user", "user_id", "userid", "end_user", "email", "user_email", "user-agent", "credential")
)
_LONGEST = 100


def name_of(path: str) -> str:
    """Return the name of the tag that is read from a dotted path."""
    return path.rpartition(".")[2]


def paths_of(named: Iterable[str]) -> dict[str, list[str]]:
    """Return the reader's key for each tag that the user names, with where it may be."""
    return {TAG + name_of(path): [holder + path for holder in _HOLDERS] for path in named}


def as_stored(rows: pl.DataFrame, named: Iterable[str]) -> pl.Series:
    """Return each row's tags as a JSON object, given its column `tags` and one for each name."""
    given = rows.select("tags", pl.selectors.starts_with(TAG).cast(pl.String))
    left_out = _PRIVATE - {name_of(path).lower() for path in named}
    names = [column.removeprefix(TAG) for column in given.columns[1:]]

    def as_json(listed: str | None, *values: str | None) -> str | None:
        pairs = (tag.partition(":") for tag in (listed or "").split("\n") if tag.strip())
        tags = {name.strip(): value.strip() or "true" for name, _, value in pairs}
        tags |= {name: value for name, value in zip(names, values, strict=True) if value}
        kept = {
            masked(k): masked(v)[:_LONGEST] for k, v in tags.items() if k.lower() not in left_out
        }
        return json.dumps(kept, ensure_ascii=False, sort_keys=True) if kept else None

    return map_rows(given, as_json, pl.String())
