"""A call's tags: LiteLLM's, and the fields that the user names. They are stored as JSON."""

import json
from collections.abc import Iterable

import polars as pl

from substrate_pipeline.calls.fields import TAG
from substrate_pipeline.masking import masked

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
    if not any(column.count() for column in given):
        return rows["tags"]
    left_out = _PRIVATE - {name_of(path).lower() for path in named}
    distinct, texts = given.unique(), []
    for listed, *values in distinct.rows():
        pairs = (tag.partition(":") for tag in (listed or "").split("\n") if tag.strip())
        tags = {name.strip(): value.strip() or "true" for name, _, value in pairs}
        tags |= {k[len(TAG) :]: v for k, v in zip(given.columns[1:], values, strict=True) if v}
        kept = {
            masked(k): masked(v)[:_LONGEST] for k, v in tags.items() if k.lower() not in left_out
        }
        texts.append(json.dumps(kept, ensure_ascii=False, sort_keys=True) if kept else None)
    stored = distinct.with_columns(stored=pl.Series(texts, dtype=pl.String))
    return given.join(stored, on=given.columns, nulls_equal=True, maintain_order="left")["stored"]
