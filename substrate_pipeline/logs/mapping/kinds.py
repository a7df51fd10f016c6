"""Which kinds of row are calls.

A kind is all the rows that have one value in a column, or that have a column at all. Judging it
as a whole shows what no single row can: that it never has an answer, or only repeats other rows.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from substrate_pipeline.calls.formats import NOT_A_CALL
from substrate_pipeline.calls.values import SPELLINGS
from substrate_pipeline.logs.fragments.usage import COUNTS
from substrate_pipeline.logs.mapping.columns import Column, Condition, Table, vocabulary, words_of
from substrate_pipeline.logs.mapping.outcomes import rows_that_say_they_failed
from substrate_pipeline.logs.mapping.times import holds_times
from substrate_pipeline.logs.paths import FEW_VALUES
from substrate_pipeline.logs.shapes.bindings import FILLED
from substrate_pipeline.logs.shapes.signs import is_a_models_error, is_a_models_name

_FEWEST_ROWS = 5
_NEARLY_ALL, _MOST = 0.95, 0.8
_A_KIND = re.compile(r"[^\W\d][\w.:/ -]{0,39}")
_OF_MODELS = vocabulary("llm model completion generation inference assistant")
_OF_A_KIND = vocabulary("event kind type action tool")
_OF_TOOLS = vocabulary("tool mcp shell")
_OF_SESSIONS = vocabulary("session user permission hook heartbeat")
_FROM_A_CACHE = vocabulary("cache cached")
_RUNS = vocabulary("run agent subagent task workflow")
_ENDS = vocabulary("start started stop end ended finished completed")
_MANY_CALLS = vocabulary("requests calls")
_OF_A_NUMBER = vocabulary("llm api model n num number of total made")
_SAID = vocabulary("prompt question query text message")
_NO_ANSWER = {"$output_tokens": ["?", "false"], "$finish_reason": ["?"]}
_NO_ERROR, _NO_MODEL = {"$error": ["?", "false"]}, {"$model": ["?"]}
_UNENDED = _NO_ERROR | {"$finish_reason": ["?"]}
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
    judge = _Judge(table)
    waiting = sorted(_kinds(table), key=judge.turn_of)
    # Once one kind is out of the way, another may be plain to see.
    while taken := next(filter(judge.take, waiting), None):
        waiting.remove(taken)
        judge = _Judge(table)


def counts_calls(column: Column) -> bool:
    """Return whether a column says how many calls its rows add up."""
    words = column.own_words
    is_named_so = words & _MANY_CALLS and words <= _MANY_CALLS | _OF_A_NUMBER
    return bool(is_named_so) and column.is_whole and max(column.numbers.values()) > 1


def _kinds(table: Table) -> Iterator[_Kind]:
    columns = [*table.columns_of("event"), *table.free, *table.columns_of("tool", "model")]
    for column in columns:
        by_value = defaultdict(set)
        for row, text in () if column.numbers else column.texts.items():
            by_value[text].add(row)
        # A value that only one row has may be private.
        repeats = len(column.values) >= 2 * len(by_value) or column in table.columns_of("event")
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
    """Return a column in which most of the others share their value with just one of the rows."""
    keys = (it for it in table.free if not (holds_times(it) or it.says(_SAID)))
    for column in (*table.columns_of("id", "request_id"), *keys):
        own, theirs = (Counter(map(column.texts.get, each)) for each in (rows, others))
        paired = sum(count == own[text] == 1 for text, count in theirs.items() if text)
        if paired >= max(_MOST * len(others), 2):
            return column
    return None


class _Judge:
    """Judges kinds against the rows that a table has now."""

    def __init__(self, table: Table) -> None:
        self._table, self._calls, self._models = table, table.calls, table.texts("model")
        inputs, outputs = table.numbers("input_tokens"), table.numbers("output_tokens")
        counts = {row: (inputs.get(row, 0), outputs.get(row, 0)) for row in inputs | outputs}
        self._counts = {row: pair for row, pair in sorted(counts.items()) if any(pair)}
        self._answered = {row for row, it in outputs.items() if it} | table.rows_with(
            "finish_reason"
        )
        self._used = {row for name in COUNTS for row, it in table.numbers(name).items() if it}
        self._used |= self._answered
        self._failures = rows_that_say_they_failed(table, self._answered)
        named = table.columns_of("model", "input_tokens", "output_tokens", "error")
        self._seeming = set[int]().union(*(column.rows for column in named))

    def turn_of(self, kind: _Kind) -> tuple[int, bool, int]:
        """Of two records of one call, the one that says less is tried first, and so left out."""
        columns = self._table.columns_of(*self._table.fields) if kind.rows <= self._used else ()
        given = sum(len(kind.rows & column.values.keys()) for column in columns)
        return given // (len(kind.rows) or 1), kind.value == FILLED, -len(kind.rows)

    def take(self, kind: _Kind) -> bool:
        """Note in the table what a kind is, and return whether that was found out."""
        table, mark = self._table, {kind.column.name: [kind.value]}
        kind = kind._replace(rows=kind.rows & kind.column.rows)
        if self._are_failed_calls(kind):
            table.signs.append(mark)
            table.failed_calls |= kind.rows
            return True
        if guard := self._as_no_calls(kind):
            table.not_calls.append(mark | guard)
            table.drop(kind.rows)
        return bool(guard)

    def _are_failed_calls(self, kind: _Kind) -> bool:
        """Return whether rows with no model are all failures, and named as `llm.failed` is."""
        are_failures = kind.rows <= self._failures.keys() and kind.rows.isdisjoint(self._calls)
        return bool(kind.rows and kind.words & _OF_MODELS) and are_failures

    def _as_no_calls(self, kind: _Kind) -> Condition | None:
        """If a kind only seems to be calls, return what else must hold of each of its rows."""
        rows = kind.rows
        if rows.isdisjoint(self._seeming):
            return None
        if counts_calls(kind.column) and 2 * len(rows) < self._table.height:
            return _UNENDED
        if self._answered and self._answered <= rows:
            return None
        if rows.isdisjoint(self._used) and kind.words.isdisjoint(_OF_MODELS):
            guard = self._by_name(kind) or self._by_model(kind)
            if guard:
                return guard
        if rows.isdisjoint(self._answered):
            return _NO_ANSWER | _NO_ERROR if self._accompany_calls(rows) else None
        is_repeat = rows <= self._counts.keys() and self._add_up_calls(rows)
        return _UNENDED if is_repeat else None

    def _by_name(self, kind: _Kind) -> Condition | None:
        """Rows with no count may be named as a tool's or a session's events, or a cache's hits."""
        table, words, failed = self._table, kind.words, kind.rows & self._failures.keys()
        if not (self._answered or kind.column.own_words & _OF_A_KIND):
            return None
        if words & _OF_TOOLS:
            # A failure that names a tool, or no model, is the tool's own.
            of_models = failed & table.rows_with("model", "served_model", "requested_model")
            is_own = kind.value == FILLED or of_models <= table.rows_with("tool")
            return _NO_ANSWER if is_own else None
        is_of_a_session = words & _OF_SESSIONS or (words & _RUNS and words & _ENDS)
        is_a_hit = self._answered and words & _FROM_A_CACHE and "miss" not in words
        return _NO_ANSWER | _NO_ERROR if (is_of_a_session or is_a_hit) and not failed else None

    def _by_model(self, kind: _Kind) -> Condition | None:
        """Rows with no count may lack a language model, where every answered call has one."""
        known = set(map(self._models.get, self._answered))
        failures = [self._failures[row] for row in kind.rows if row in self._failures]
        # If only their failures are logged, they may be those of calls.
        if not known or None in known or len(failures) == len(kind.rows):
            return None
        if kind.rows.isdisjoint(self._models):
            return None if any(map(is_a_models_error, failures)) else _NO_ANSWER | _NO_MODEL
        is_a_service = kind.column in self._table.columns_of("model") and kind.value != FILLED
        has_zeros = kind.rows <= self._table.rows_with("output_tokens")
        if failures or not (is_a_service and has_zeros) or is_a_models_name(kind.value):
            return None
        self._table.doubts[NOT_A_CALL] = _OTHER_SERVICE
        return _NO_ANSWER

    def _accompany_calls(self, rows: set[int]) -> bool:
        """Return whether each call has one such row, beside it or under the same key."""
        counts = len(rows), len(self._answered)
        if min(counts) < _FEWEST_ROWS or not rows.isdisjoint(self._failures):
            return False
        models, others, order = self._models, self._calls - rows, sorted(rows | self._calls)
        for pairs in (pairwise(reversed(order)), pairwise(order)):
            beside = ((a, b) for a, b in pairs if a in rows and b in others)
            alike = sum(len({models.get(a), models.get(b)} - {None}) < 2 for a, b in beside)
            if alike >= _NEARLY_ALL * max(counts):
                return True
        return _pairing_key(self._table, rows, others) is not None

    def _add_up_calls(self, rows: set[int]) -> bool:
        """Return whether each row has the counts of the calls since the last one, or of all."""
        others = [counts for row, counts in self._counts.items() if row not in rows]
        # A program that sends one request again and again gets the same counts without any repeat.
        if _MOST * len(rows) > len(others) or len(set(others)) < min(
            len(rows) + 1, _FEWEST_ROWS - 1
        ):
            return False
        if _sum(map(self._counts.__getitem__, rows)) == _sum(others):
            return True
        for order in (self._counts.items(), reversed(self._counts.items())):
            matches, since = 0, _sum([])
            for row, counts in order:
                matches += row in rows and counts == since
                since = _sum([] if row in rows else [since, counts])
            if matches >= max(_MOST * len(rows), _FEWEST_ROWS - 2):
                return True
        return False


def _sum(counts: Iterable[tuple[float, float]]) -> tuple[float, float]:
    inputs, outputs = zip((0, 0), *counts, strict=True)
    return sum(inputs), sum(outputs)
