"""Which kinds of row are calls.

A kind is all the rows that have one value in a column, or that have a column at all. Judging it
as a whole shows what no single row can: that it never has an answer, or only repeats other rows.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from substrate_pipeline.calls.formats import NOT_A_CALL
from substrate_pipeline.calls.values import SPELLINGS
from substrate_pipeline.logs.fragments.usage import COUNTS
from substrate_pipeline.logs.mapping.columns import (
    MAIN_COUNTS,
    PRIVATE,
    Column,
    Mark,
    Table,
    vocabulary,
    words_of,
)
from substrate_pipeline.logs.mapping.outcomes import rows_that_say_they_failed
from substrate_pipeline.logs.mapping.times import holds_times
from substrate_pipeline.logs.paths import FEW_VALUES
from substrate_pipeline.logs.shapes.bindings import FILLED, UNFILLED
from substrate_pipeline.logs.shapes.signs import is_a_models_error, is_a_models_name

_FEWEST_ROWS = 5
_NEARLY_ALL, _MOST = 0.95, 0.8
_A_KIND = re.compile(r"[^\W\d][\w.:/-]{0,39}")
_OF_MODELS = vocabulary("llm model completion generation inference assistant")
_OF_A_KIND = vocabulary("event kind type action tool")
_OF_TOOLS = vocabulary("tool mcp shell")
_OF_SESSIONS = vocabulary("session user permission hook heartbeat")
_FROM_A_CACHE = vocabulary("cache cached")
_RUNS = vocabulary("run agent subagent task workflow")
_ENDS = vocabulary("start started stop end ended finished completed")
_MANY_CALLS = vocabulary("requests calls")
_OF_A_NUMBER = vocabulary("llm api model n num number of total made")
_OF_OTHER_CALLS = vocabulary("tool tools function remaining limit limits ratelimit quota")
_NO_ANSWER = {"$output_tokens": [UNFILLED, "false"], "$finish_reason": [UNFILLED]}
_NO_ERROR, _NO_MODEL = {"$error": [UNFILLED, "false"]}, {"$model": [UNFILLED]}
_OTHER_SERVICE = (
    "rows of an unknown model that never has a token are not counted, but may be calls; "
    f"if so, put atop substrate.toml: formats.{NOT_A_CALL}.match = []"
)


class _Kind(NamedTuple):
    column: Column
    value: str
    """One of the column's values, or `FILLED` for any."""
    rows: set[int]

    @property
    def words(self) -> set[str]:
        """The words by which it is named."""
        is_a_flag = self.value in (FILLED, "hit", *SPELLINGS["true"])
        words = self.column.own_words if is_a_flag else {*words_of(self.value)}
        return words - ({"model"} & self.column.own_words)


def sort_rows(table: Table) -> None:
    """Leave in the table only the calls, and the rows that no reader would take for one."""
    _join_starts(table)
    # Once some kinds are out of the way, others may be plain to see.
    for _ in range(2):
        judge = _Judge(table)
        for kind in sorted(_kinds(table), key=judge.turn_of):
            judge.take(kind)
        if not judge.left_out:
            break
        table.drop(judge.left_out)


def counts_calls(column: Column) -> bool:
    """Return whether a column says how many calls its rows add up."""
    words = column.own_words
    is_named_so = words & _MANY_CALLS and words <= _MANY_CALLS | _OF_A_NUMBER
    is_a_count = is_named_so and not column.says(_OF_OTHER_CALLS) and column.is_whole
    return bool(is_a_count) and max(column.numbers.values()) > 1


def _kinds(table: Table) -> Iterator[_Kind]:
    columns = [*table.columns_of("event"), *table.free, *table.columns_of("tool", "model")]
    # In a condition, a name that starts with `$` is a field's.
    for column in (it for it in columns if not it.name.startswith("$")):
        by_value = defaultdict(set)
        for row, text in () if column.numbers else column.texts.items():
            by_value[text].add(row)
        # A value that only one row has may be private.
        repeats = len(column.values) >= 2 * len(by_value) or column in table.columns_of("event")
        repeats &= bool(column.own_words & _OF_A_KIND) or not column.own_words & PRIVATE
        is_model = column in table.columns_of("model")
        for value, rows in sorted(by_value.items()) if len(by_value) <= FEW_VALUES else ():
            if (repeats and _A_KIND.fullmatch(value)) or (is_model and "*" not in value):
                yield _Kind(column, value, rows)
        yield _Kind(column, FILLED, set(column.values))


def _join_starts(table: Table) -> None:
    """Where only a call's first row has its model or input, the key of both rows is its id."""
    answered = table.rows_with("output_tokens")
    lacking = [it for it in ("model", "input_tokens") if answered.isdisjoint(table.rows_with(it))]
    starts = table.rows_with(*lacking)
    if not starts or not (key := _pairing_key(table, starts, answered)):
        return
    table.assign("id", key)
    start_of = {key.texts[row]: row for row in starts if row in key.texts}
    for column in table.columns_of(*lacking):
        ends = ((row, start_of[it]) for row, it in key.texts.items() if it in start_of)
        column.values |= {end: column.values[it] for end, it in ends if it in column.values}
        column.rows.update(column.values)
    parts = ("model", "input_tokens", "output_tokens", "error", "status")
    table.signs += ({"$id": ["*"], f"${name}": ["*"]} for name in parts)
    table.drop(starts)


def _pairing_key(table: Table, rows: set[int], others: set[int]) -> Column | None:
    """Return the column whose values best pair each of the others with one of the rows."""

    def pairs(column: Column) -> int:
        own, theirs = (Counter(map(column.texts.get, each)) for each in (rows, others))
        # A counter starts over with each run, so a value may be there a few times.
        paired = [count for text, count in theirs.items() if text and count <= own[text] <= 3]
        return len(paired) if sum(paired) >= max(_MOST * len(others), 2) else 0

    free = (it for it in table.free if not (holds_times(it) or it.says(PRIVATE)))
    best = max((*table.columns_of("id", "request_id"), *free), key=pairs, default=None)
    return best if best and pairs(best) else None


class _Judge:
    """Judges kinds against the rows that a table has now."""

    def __init__(self, table: Table) -> None:
        self._table, self._calls, self._models = table, table.calls, table.texts("model")
        self.left_out: set[int] = set()
        inputs, outputs = table.numbers("input_tokens"), table.numbers("output_tokens")
        counts = {row: complex(inputs.get(row, 0), outputs.get(row, 0)) for row in inputs | outputs}
        self._counts = {row: pair for row, pair in sorted(counts.items()) if pair}
        """Each row's input and output as one number, which adds up as the pair does."""
        self._answered = {row for row, count in outputs.items() if count}
        self._answered |= table.rows_with("finish_reason")
        self._used = {row for name in COUNTS for row, it in table.numbers(name).items() if it}
        self._used |= self._answered
        self._with_a_model = table.rows_with("model", "served_model", "requested_model")
        self._failures = rows_that_say_they_failed(table, self._answered)
        self._seeming = table.rows_with_a_key("model", *MAIN_COUNTS, "error")

    def turn_of(self, kind: _Kind) -> tuple[int, bool, int]:
        """Of two records of one call, the one that says less is tried first, and so left out."""
        columns = self._table.columns_of(*self._table.fields) if kind.rows <= self._used else ()
        given = sum(len(kind.rows & column.values.keys()) for column in columns)
        return given // (len(kind.rows) or 1), kind.value == FILLED, -len(kind.rows)

    def take(self, kind: _Kind) -> None:
        """Note in the table what a kind is, if that can be told."""
        table, mark = self._table, {kind.column.name: [kind.value]}
        kind = kind._replace(rows=kind.rows - self.left_out)
        if self._are_failed_calls(kind):
            table.signs.append(mark)
            table.failed_calls |= kind.rows
            self._calls |= kind.rows
        elif guard := self._as_no_calls(kind):
            table.not_calls.append(mark | guard)
            self.left_out |= kind.rows
            self._calls -= kind.rows
            self._answered -= kind.rows
            self._counts = {row: it for row, it in self._counts.items() if row not in kind.rows}

    def _are_failed_calls(self, kind: _Kind) -> bool:
        """Return whether rows with no model are all failures, and named as `llm.failed` is."""
        are_failures = kind.rows <= self._failures.keys() and kind.rows.isdisjoint(self._calls)
        return bool(kind.rows and kind.words & _OF_MODELS) and are_failures

    def _as_no_calls(self, kind: _Kind) -> Mark | None:
        """If a kind only seems to be calls, return what else must hold of each of its rows."""
        rows = kind.rows
        if rows.isdisjoint(self._seeming):
            return None
        if counts_calls(kind.column) and 2 * len(rows) < self._table.height:
            return _NO_ERROR
        if self._answered and self._answered <= rows:
            return None
        if not rows.isdisjoint(self._answered):
            return _NO_ERROR if rows <= self._counts.keys() and self._repeats_calls(kind) else None
        failures = (self._failures[row] for row in rows if row in self._failures)
        if any(map(is_a_models_error, failures)):
            return None
        is_empty = rows.isdisjoint(self._used) and kind.words.isdisjoint(_OF_MODELS)
        if is_empty and (guard := self._by_name(kind) or self._by_model(kind)):
            return guard
        return _NO_ANSWER | _NO_ERROR if self._accompany_calls(rows) else None

    def _by_name(self, kind: _Kind) -> Mark | None:
        """Rows with no count may be named as a tool's or a session's events, or a cache's hits."""
        words, failed = kind.words, not kind.rows.isdisjoint(self._failures)
        is_a_kind = kind.value != FILLED and bool(kind.column.own_words & _OF_A_KIND)
        # A failure that names a tool, or no model, is the tool's own.
        if kind.value == FILLED and words - {"name"} == {"tool"}:
            return _NO_ANSWER
        if is_a_kind and words & _OF_TOOLS and kind.rows.isdisjoint(self._with_a_model):
            return _NO_ANSWER | _NO_MODEL
        is_an_event = words & (_OF_TOOLS | _OF_SESSIONS) or (words & _RUNS and words & _ENDS)
        is_a_hit = self._answered and words & _FROM_A_CACHE and "miss" not in words
        is_named_so = (is_a_kind and is_an_event) or is_a_hit
        return _NO_ANSWER | _NO_ERROR if is_named_so and not failed else None

    def _by_model(self, kind: _Kind) -> Mark | None:
        """Rows with no count may lack a language model, where every answered call has one."""
        if not self._answered or self._answered - self._with_a_model:
            return None
        if kind.rows.isdisjoint(self._with_a_model):
            # If only their failures are logged, they may be those of calls.
            return None if kind.rows <= self._failures.keys() else _NO_ANSWER | _NO_MODEL
        is_a_service = kind.column in self._table.columns_of("model") and kind.value != FILLED
        if not is_a_service or is_a_models_name(kind.value):
            return None
        if not kind.rows <= self._table.rows_with("output_tokens") - self._failures.keys():
            return None
        self._table.doubts[NOT_A_CALL] = _OTHER_SERVICE
        return _NO_ANSWER

    def _accompany_calls(self, rows: set[int]) -> bool:
        """Return whether each call has one such row, beside it or under the same key."""
        counts, others = (len(rows), len(self._answered)), self._calls - rows
        are_as_many = min(counts) >= _FEWEST_ROWS and len(rows) >= _MOST * len(self._answered)
        if not (are_as_many and rows.isdisjoint(self._failures) and self._share_models(rows)):
            return False
        order = sorted(rows | others)
        for pairs in (pairwise(reversed(order)), pairwise(order)):
            if sum(a in rows and b in others for a, b in pairs) >= _NEARLY_ALL * max(counts):
                return True
        return _pairing_key(self._table, rows, others) is not None

    def _share_models(self, rows: set[int]) -> bool:
        """Return whether the other calls have all the models that these rows have."""
        own = {self._models[row] for row in rows & self._models.keys()}
        others = {self._models[row] for row in (self._calls - rows) & self._models.keys()}
        return own <= others or not others

    def _repeats_calls(self, kind: _Kind) -> bool:
        """Return whether a kind has only other calls' counts, and is no second run of those."""
        rows, others = kind.rows, self._counts.keys() - kind.rows
        if _MOST * len(rows) > len(others) or not self._add_up_calls(rows):
            return False
        if 2 * len(rows) <= len(others):
            return True
        columns = self._table.columns
        differs = any(rows.isdisjoint(it.values) != others.isdisjoint(it.values) for it in columns)
        return self._share_models(rows) and (differs or "event" in kind.column.own_words)

    def _add_up_calls(self, rows: set[int]) -> bool:
        """Return whether each row has the counts of the calls since the last one, or of all."""
        others = [counts for row, counts in self._counts.items() if row not in rows]
        # A program that sends one request again and again gets the same counts without any repeat.
        if len(set(others)) < min(len(rows) + 1, _FEWEST_ROWS - 1):
            return False
        if sum(map(self._counts.__getitem__, rows)) == sum(others):
            return True
        for order in (self._counts.items(), reversed(self._counts.items())):
            matches, since = 0, 0j
            for row, counts in order:
                if row in rows:
                    matches, since = matches + (counts == since), 0j
                else:
                    since += counts
            if matches >= max(_MOST * len(rows), _FEWEST_ROWS - 2):
                return True
        return False
