"""Which field tells the rows apart, and which row of one table is which row of another."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import polars as pl

from substrate_pipeline.base.errors import InputError, did_you_mean
from substrate_pipeline.comparing.document import key_rank
from substrate_pipeline.tabular.table import Table, row_numbers, spread

Key = tuple[str, ...]
"""The fields that tell rows apart. With none, rows pair by their position."""

_SAMPLED = 2000
_TRIED_IN_PAIRS, _MOST_REPEATS = 6, 3
_NEARLY_ALL, _MOST = 0.9, 0.5


class NoKeyError(InputError):
    """Nothing says which row is which."""


class Keyed:
    """A table's rows by their key. Of the rows that share one, the first counts."""

    def __init__(self, table: Table, key: Key) -> None:
        if lacking := [name for name in key if name not in table.columns and table.height]:
            hint = did_you_mean(lacking[0], table.columns)
            raise InputError(f"has no field `{lacking[0]}` to pair its rows by{hint}", table.file)
        self.table = table
        self._keys = _key_texts(table, key)
        has_a_key, is_first = self._keys.is_not_null(), self._keys.is_first_distinct()
        self.rows = (has_a_key & is_first).arg_true()
        self.repeated = (has_a_key & ~is_first).arg_true()
        self.keyless = (~has_a_key).arg_true()

    def keys(self, rows: pl.Series) -> pl.Series:
        """Return the keys of some rows."""
        return self._keys[rows]

    def find(self, keys: pl.Series) -> pl.Series:
        """Return the row that has each key, or null."""
        if (own := self.keys(self.rows)).equals(keys):
            return self.rows
        rows = pl.DataFrame({"key": own, "row": self.rows})
        return keys.to_frame("key").join(rows, on="key", how="left", maintain_order="left")["row"]


def infer_key(old: Table, new: Table, preferred: Sequence[str] = ()) -> Key:
    """Return the field, or else the two, whose values are distinct and recur in the new version.

    Names only decide among those that do. Raises `NoKeyError` if not even positions can pair.
    """
    new = new if new.height else old
    names = [name for name in old.columns if name in new.columns and not _is_a_measure(old, name)]
    names.sort(key=lambda name: (name not in preferred, name != "custom_id", key_rank(name) != 0))
    best: Key = ()
    best_share = _MOST
    for key in _candidates(old, names):
        if len(key) > 1 and best:
            break
        share = _shared(old, new, key)
        is_named = len(key) == 1 and key_rank(key[0]) == 0
        if share >= (_MOST if is_named else _NEARLY_ALL):
            return _unless_a_counter(old, new, key, names)
        if share > best_share and len(key) == 1:
            best, best_share = key, share
    best = best or _repeated_id(old, new, names)
    if not best and old.height != new.height:
        problem = "no field pairs its rows with those of the old version; name one with `--key`"
        raise NoKeyError(problem, new.file)
    return best


def _repeated_id(old: Table, new: Table, names: list[str]) -> Key:
    """Return an id that many rows repeat, as when a run was appended to its file twice."""
    for name in (it for it in names if key_rank(it) == 0):
        before, after = (_key_texts(it, (name,)).drop_nulls().unique() for it in (old, new))
        is_shared = before.is_in(after.implode()).sum() > _MOST * min(len(before), len(after))
        if is_shared and len(before) * _MOST_REPEATS >= old.height:
            return (name,)
    return ()


def _candidates(table: Table, names: list[str]) -> Iterator[Key]:
    some = spread(row_numbers(table.height), _SAMPLED)
    sample = Table("", {name: table.columns[name].at(some) for name in names}, some)
    for key in (*zip(names), *combinations(names[:_TRIED_IN_PAIRS], 2)):
        distinct = _key_texts(sample, key).drop_nulls().n_unique()
        is_named = len(key) == 1 and key_rank(key[0]) == 0
        if distinct >= _NEARLY_ALL * len(some) - (is_named and len(some) > 2):
            yield key


def _shared(old: Table, new: Table, key: Key) -> float:
    """Return the share of the shorter table's rows whose key the other has too."""
    short, long = sorted((_key_texts(old, key), _key_texts(new, key)), key=len)
    some = spread(short, _SAMPLED)
    found = long.filter(long.is_in(some.drop_nulls().implode()))
    return found.n_unique() / max(len(some), 1) if len(found) < 2 * len(some) + 2 else 0.0


def _unless_a_counter(old: Table, new: Table, key: Key, names: list[str]) -> Key:
    """A field that only numbers the lines gives way to one that shows that the rows have moved."""
    height = min(old.height, new.height, _SAMPLED)
    before, after = (
        _key_texts(it, key).head(height).cast(pl.Int64, strict=False) for it in (old, new)
    )
    if before.has_nulls() or not (before.equals(after) and (before.diff() == 1).all()):
        return key
    for other in _candidates(old, [name for name in names if name not in key]):
        stayed = (_key_texts(old, other).head(height) == _key_texts(new, other).head(height)).sum()
        is_text = all(
            old.columns[it].values.cast(pl.Float64, strict=False).has_nulls() for it in other
        )
        has_moved = len(other) == 1 and is_text and stayed < _MOST * height
        if has_moved and _shared(old, new, other) >= _NEARLY_ALL:
            return other
    return key


def _is_a_measure(table: Table, name: str) -> bool:
    """Amounts are distinct by chance, and a changed one must not pass for a missing row."""
    numbers = table.columns[name].values.head(_SAMPLED).cast(pl.Float64, strict=False)
    return not numbers.has_nulls() and (numbers != numbers.floor()).any()


def _key_texts(table: Table, key: Key) -> pl.Series:
    if not key:
        return row_numbers(table.height).cast(pl.String)
    parts = []
    for name in key:
        texts = table.column(name).values.cast(pl.String).str.strip_chars()
        # pandas writes whole numbers so, once a column has a gap.
        if texts.str.ends_with(".0").any():
            texts = texts.str.replace(r"^(-?\d+)\.0$", "$1")
        parts.append(pl.lit(texts).fill_null(""))
    joined = pl.select(pl.concat_str(parts, separator="\0") if parts[1:] else parts[0]).to_series()
    is_empty = joined == "\0" * (len(key) - 1)
    return joined.set(is_empty, None) if is_empty.any() else joined
