"""Which columns say how a call ended.

An experiment's log also says whether the task failed. A call that failed has no output, and that
tells the two apart.
"""

import re
from collections.abc import Collection

from substrate_pipeline.calls.contracts import contracts
from substrate_pipeline.calls.fields import FAILED_HTTP_STATUS, FAILED_STATUS, WORDS_OF_FAILURE
from substrate_pipeline.calls.values import ERROR, SPELLINGS
from substrate_pipeline.logs.mapping.columns import IN_A_WORD, Column, Table, vocabulary

FAILURE = vocabulary("error errors err exception exc failure failed fail")
STATUS = vocabulary("status state outcome http")
SHOW_FAILURES = ("error", "status", "succeeded", "finish_reason")
_SUCCESS = vocabulary("success successful succeeded ok")
_MESSAGE = vocabulary("message msg text")
_OF_THE_CALL = vocabulary(
    "llm api model provider call request response resp result last is has was "
    "message msg text detail details reason type kind code"
)
_SAYS_IT_FAILED = re.compile(rf"{WORDS_OF_FAILURE}|HTTP [45]\d\d")
_SAYS_IT_WORKED = re.compile(r"(?i)ok|success(ful)?|succeeded|completed?|done|200(\.0)?")
_NOT_SENT = re.compile(r"(?i)cach|skip|dry|mock|pending|queue|start|embed")
_HTTP_STATUS = re.compile(r"(?:[1-5]\d\d|0)(?:\.0)?")
_LOG_LEVELS = vocabulary("debug info warn warning")
_SHARED_WITH_CALLS = 3
_MOST_STATUSES = 12
_A_STATUS = re.compile(rf"(?=.{{1,30}}$)[{IN_A_WORD}.-]+(?:,? [{IN_A_WORD}]+){{0,2}}")


def find_outcomes(table: Table) -> None:
    """Find the finish reason, the error and the status."""
    apis = (contracts().api[name] for name in ("openai", "anthropic", "gemini"))
    reasons = {it for api in apis for it in api.reasons} - {"completed", "incomplete", "failed"}
    # An agent's other rows have such words too, as in `"type": "tool_use"`.
    calls, outputs = table.calls, table.numbers("output_tokens")
    of_calls = (it for it in table.free if it.values.keys() <= calls)
    table.choose("finish_reason", [it for it in of_calls if it.mostly(reasons.__contains__)])
    for column in table.fields.get("error", []):
        if column.numbers and not column.is_whole:
            table.overrule("error", column)

    of_tools = (it.values.keys() for it in table.columns if "tool" in it.own_words)
    calls = calls.difference(*(rows for rows in of_tools if outputs and rows.isdisjoint(outputs)))
    unanswered = {row for row in calls if not outputs.get(row)}
    unexplained = unanswered - _known_to_fail(table)
    for column in sorted(table.free, key=lambda it: not it.says(_MESSAGE)):
        if _is_error(column, calls, unexplained):
            table.assign("error", column)
            unexplained -= column.values.keys()
    for column in (
        *table.fields.get("status", ()),
        *table.fields.get("succeeded", ()),
        *table.free,
    ):
        _try_as_status(table, column, calls, unanswered)
    _doubt_other_rows(table, calls)


def says_how_calls_ended(table: Table) -> bool:
    """Return whether the status, which may be a line's level, tells answered calls from others."""
    statuses, outputs, calls = table.texts("status"), table.numbers("output_tokens"), table.calls
    answered = {it for row, it in statuses.items() if row in outputs}
    others = {it for row, it in statuses.items() if row in calls and row not in outputs}
    return any(map(_SAYS_IT_WORKED.fullmatch, answered)) and any(map(_is_usual_failure, others))


def _doubt_other_rows(table: Table, calls: set[int]) -> None:
    """A failed attempt may be logged with no model, but so is any other error of the program."""
    shared = [it for it in table.free if not calls.isdisjoint(it.values)]
    for column in (
        it for it in table.free if it not in shared and it.mostly(_SAYS_IT_FAILED.search)
    ):
        rows = column.values.keys() - _known_to_fail(table)
        if rows and sum(rows <= it.values.keys() for it in shared) >= _SHARED_WITH_CALLS:
            told = f"rows with no model or count may be failed calls, going by `{column.name}`"
            table.doubt("error", told, fields={"error": column.name})


def _known_to_fail(table: Table) -> set[int]:
    words = table.settings.get("failures", ())
    statuses = table.texts("status").items()
    failed = {row for row, it in statuses if _is_usual_failure(it) or it in words}
    outputs, successes = table.numbers("output_tokens"), table.texts("succeeded").items()
    failed |= {row for row, it in successes if it in SPELLINGS["false"] and outputs.get(row) == 0}
    return failed | {row for row, it in table.texts("error").items() if it not in ERROR.blanks}


def _is_error(column: Column, calls: set[int], unexplained: set[int]) -> bool:
    """Return whether a column is filled in where calls have no output, and no known failure."""
    given = {row: it for row, it in column.texts.items() if row in calls and it not in ERROR.blanks}
    is_named = column.says(FAILURE)
    is_plainly_named = is_named and set(column.words) <= FAILURE | _OF_THE_CALL
    if not given:
        return is_plainly_named and not (column.values and calls.isdisjoint(column.values))
    if not _mostly_among(given, unexplained) or (column.numbers and not column.is_whole):
        return False
    if unexplained == calls:
        return is_plainly_named
    return is_named or (len(given) < len(calls) and column.mostly(_SAYS_IT_FAILED.search, 0.5))


def _try_as_status(table: Table, column: Column, calls: set[int], unanswered: set[int]) -> None:
    texts = {row: text for row, text in column.texts.items() if row in calls}
    words = set(texts.values())
    if not 0 < len(words) <= _MOST_STATUSES or not all(map(_A_STATUS.fullmatch, words)):
        return
    if not _LOG_LEVELS.isdisjoint(map(str.lower, words)):
        return
    failures = _failures(column, words)
    failed = {row for row, text in texts.items() if text in failures}
    is_named = column.says(STATUS | _SUCCESS)
    unexplained = unanswered - _known_to_fail(table)
    if (
        failed & unexplained
        and _mostly_among(failed, unanswered)
        and (column.says(STATUS) or unanswered < calls)
    ):
        _read_as_status(table, column, failures)
    elif all(map(_SAYS_IT_WORKED.fullmatch, words)) and (is_named or not column.numbers):
        if table.fields.keys().isdisjoint(SHOW_FAILURES):
            table.assign("status", column)
    # In another language, the words for a failure are those that only unanswered calls have.
    elif len(unexplained) > 1 and len(calls) > 2 * len(unanswered) and not column.numbers:
        apart = {texts.get(row, "") for row in unanswered}
        answered = {texts.get(row, "") for row in calls - unanswered}
        if len(answered) == 1 and not (
            apart & {"", *answered} or any(map(_NOT_SENT.search, apart))
        ):
            _read_as_status(table, column, apart)
            if not all(map(_SAYS_IT_WORKED.fullmatch, answered)):
                told = f"calls with no output differ in `{column.name}`, and are read as failed"
                table.doubt(
                    "status", f"{told}, which may be wrong", fields={"ignored": column.name}
                )


def _read_as_status(table: Table, column: Column, failures: set[str]) -> None:
    if column not in table.fields.get("status", ()):
        table.assign("status", column)
    if own := sorted(word for word in failures if not _is_usual_failure(word)):
        table.settings["failures"] = own


def _is_usual_failure(status: str) -> bool:
    return bool(re.match(FAILED_STATUS, status) or _SAYS_IT_FAILED.search(status))


def _failures(column: Column, words: set[str]) -> set[str]:
    """Return those of a column's values that say that a call failed."""
    if words <= {*SPELLINGS["true"], *SPELLINGS["false"]}:
        return words & {*SPELLINGS["false"]} if column.says(_SUCCESS) else set()
    if all(map(_HTTP_STATUS.fullmatch, words)):
        is_http = column.says(STATUS) or any(map(_SAYS_IT_WORKED.fullmatch, words))
        return {word for word in words if is_http and re.fullmatch(FAILED_HTTP_STATUS, word)}
    return set(filter(_SAYS_IT_FAILED.search, words))


def _mostly_among(rows: Collection[int], others: set[int]) -> bool:
    return 2 * len(others.intersection(rows)) > len(rows)
