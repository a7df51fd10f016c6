"""Which columns say how a call ended.

An experiment's log also says whether the task failed. A call that failed has no output, and that
tells the two apart.
"""

import re
from collections.abc import Collection

from substrate_pipeline.calls.contracts import contracts
from substrate_pipeline.calls.fields import FAILED_HTTP_STATUS, FAILED_STATUS, WORDS_OF_FAILURE
from substrate_pipeline.calls.values import ERROR, SPELLINGS
from substrate_pipeline.logs.mapping.columns import (
    FAILURE,
    IN_A_WORD,
    PRIVATE,
    Column,
    Table,
    Texts,
    vocabulary,
)
from substrate_pipeline.logs.shapes.signs import is_a_models_error

STATUS = vocabulary("status state outcome http")
SHOW_FAILURES = ("error", "status", "succeeded", "finish_reason")
_SUCCESS = vocabulary("success succeeded ok")
_MESSAGE = vocabulary("message msg text")
_OF_THE_CALL = vocabulary(
    "llm api model provider call request response resp reply upstream result last "
    "is has had did was message msg text detail details reason type kind code"
)
_SAYS_IT_FAILED = re.compile(WORDS_OF_FAILURE)
OF_AN_API = re.compile(
    rf"{WORDS_OF_FAILURE}|(?i:quota|connect|context.?(length|window)|\bapi\b)|\b[45]\d\d\b"
)
"""What the text of a call's error has as a rule."""
_OPENS_AS_AN_ERROR = re.compile(r"(?i)\W{0,2}\w*(?:error|exception)\b")
_WORKED = r"ok|suc{1,2}[eè]s\w{0,4}|succeeded|completed?|finished|done|200(\.0| OK)?"
_SAYS_IT_WORKED = re.compile(_WORKED, re.IGNORECASE)
_NOT_SENT = "cach|skip|dry|mock|pending|queue|start|embed|dup|^hit$|tool|(?<![a-z])stream"
_IS_NO_FAILURE = re.compile(f"(?i:{_NOT_SENT}|^(?:{_WORKED})$)")
_HTTP_STATUS = re.compile(r"(?:[1-5]\d\d|0)(?:\.0)?")
_LOG_LEVELS = vocabulary("debug info warn warning")
_OF_A_CODE = STATUS | vocabulary("code rc exit returncode")
_NO_ERROR = ERROR.blanks.union(SPELLINGS["false"])
_SHARED_WITH_CALLS = 3
_MOST_STATUSES = 12
_A_STATUS = re.compile(rf"(?=.{{1,30}}$)[{IN_A_WORD}.:-]+(?:,? [{IN_A_WORD}]+){{0,3}}")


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

    unanswered = {row for row in calls if not outputs.get(row)}
    for column in table.columns_of("status"):
        _check_the_status(table, column, calls, unanswered)
    unexplained = _unexplained(table, unanswered)
    for column in sorted(table.free, key=lambda it: not it.says(_MESSAGE)):
        if _is_error(column, calls, unexplained):
            table.assign("error", column)
            unexplained -= column.values.keys()
    for column in (*table.columns_of("status", "succeeded"), *table.free):
        _try_as_status(table, column, calls, unanswered)
    _doubt_other_rows(table, calls)


def rows_that_say_they_failed(table: Table, answered: set[int]) -> Texts:
    """Return the words of failure that each unanswered row has, in whatever column."""
    said: Texts = {}
    for column in table.columns:
        is_an_error = column in table.columns_of("error") or column.own_words & FAILURE
        texts = {row: text for row, text in column.texts.items() if row not in answered}
        words = set(texts.values())
        failures = words - _NO_ERROR if is_an_error else _failures(column, words)
        said |= {row: f"{said.get(row, '')} {it}" for row, it in texts.items() if it in failures}
    return said


def _check_the_status(table: Table, column: Column, calls: set[int], unanswered: set[int]) -> None:
    """A column named `status` may be that of a test, or of a ticket."""
    texts = {row: text for row, text in column.texts.items() if row in calls}
    failed = {row for row, text in texts.items() if _is_usual_failure(text)}
    words = {text.lower() for text in texts.values()}
    is_telling = failed or unanswered or any(map(_SAYS_IT_WORKED.fullmatch, words))
    if failed and failed.isdisjoint(unanswered) and words & {"pass", "passed"}:
        table.overrule("status", column)
    elif len(words) > 1 and not is_telling:
        table.withdraw("status", column)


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
        rows = column.values.keys() - known_to_fail(table)
        if rows and sum(rows <= it.values.keys() for it in shared) >= _SHARED_WITH_CALLS:
            told = f"rows with no model or count may be failed calls, going by `{column.name}`"
            table.doubt("error", told, fields={"error": column.name})


def known_to_fail(table: Table) -> set[int]:
    """Return the rows that the fields found so far show to have failed."""
    words = table.settings.get("failures", ())
    statuses = table.texts("status").items()
    failed = {row for row, it in statuses if _is_usual_failure(it) or it in words}
    outputs, successes = table.numbers("output_tokens"), table.texts("succeeded").items()
    failed |= {row for row, it in successes if it in SPELLINGS["false"] and outputs.get(row) == 0}
    return failed | {row for row, it in table.texts("error").items() if it not in ERROR.blanks}


def _unexplained(table: Table, unanswered: set[int]) -> set[int]:
    """Return the calls with no output that no field says failed, and none says worked."""
    worked = {row for row, it in table.texts("status").items() if _SAYS_IT_WORKED.fullmatch(it)}
    worked |= {row for row, it in table.texts("succeeded").items() if it in SPELLINGS["true"]}
    return unanswered - known_to_fail(table) - worked


def _is_error(column: Column, calls: set[int], unexplained: set[int]) -> bool:
    """Return whether a column is filled in where calls have no output, and no known failure."""
    given = {row: it for row, it in column.texts.items() if row in calls and it not in ERROR.blanks}
    is_named = column.says(FAILURE)
    is_plainly_named = is_named and set(column.words) <= FAILURE | _OF_THE_CALL
    if not given:
        return is_plainly_named and not (column.values and calls.isdisjoint(column.values))
    is_a_measure = column.numbers and not (is_named and column.is_whole)
    if is_a_measure or not _mostly_among(given, unexplained):
        return False
    says_so = len(given) < len(calls) and column.mostly(OF_AN_API.search, 0.5)
    if unexplained == calls:
        return is_plainly_named or (says_so and any(map(is_a_models_error, given.values())))
    return is_named or says_so


def _try_as_status(table: Table, column: Column, calls: set[int], unanswered: set[int]) -> None:
    """A status has values that only unanswered calls have, or says that every call worked."""
    texts = {row: text for row, text in column.texts.items() if row in calls}
    words, unexplained = set(texts.values()), _unexplained(table, unanswered)
    usual = {text for row, text in texts.items() if row not in unanswered}
    if not 0 < len(words) <= _MOST_STATUSES:
        # Some programs write the error in the answer's place.
        failed = {row for row, text in texts.items() if _OPENS_AS_AN_ERROR.match(text)}
        if usual and failed & unexplained and failed <= unanswered and "status" not in table.fields:
            table.assign("status", column)
        return
    is_private = column.own_words & PRIVATE and not column.says(STATUS | FAILURE)
    if (
        is_private
        or not _LOG_LEVELS.isdisjoint(map(str.lower, words))
        or re.search(_NOT_SENT, column.name, re.IGNORECASE)
    ):
        return
    failures = _failures(column, words)
    failed = {row for row, text in texts.items() if text in failures}
    is_shown = _mostly_among(failed, unanswered) and (column.says(STATUS) or unanswered < calls)
    failures = failures if is_shown else set()
    if usual and (not column.numbers or (usual == {"0"} and column.says(_OF_A_CODE))):
        apart = {
            it for it in filter(_A_STATUS.fullmatch, words - usual) if not _IS_NO_FAILURE.search(it)
        }
        # In another language, one word is all that the answered calls have.
        is_guessed = len(usual) == 1 and min(len(unexplained), len(calls - unanswered)) > 1
        if is_shown or (is_guessed and apart.issuperset(map(texts.get, unanswered))):
            failures |= apart
    if any(texts.get(row) in failures for row in unexplained):
        _read_as_status(table, column, failures)
        if not (is_shown or column.numbers or all(map(_SAYS_IT_WORKED.fullmatch, usual))):
            told = f"calls with no output differ in `{column.name}`, and are read as failed"
            table.doubt("status", f"{told}, which may be wrong", fields={"ignored": column.name})
    elif _says_all_worked(column, words) and table.fields.keys().isdisjoint(SHOW_FAILURES):
        table.assign("status", column)


def _says_all_worked(column: Column, words: set[str]) -> bool:
    if words <= {*SPELLINGS["true"]}:
        return column.says(_SUCCESS) and column.own_words <= _SUCCESS | _OF_THE_CALL
    if len(words) == 1 and column.own_words & {"status", "outcome"}:
        return True
    is_named = column.says(_OF_A_CODE | _SUCCESS) or not column.numbers
    return is_named and all(map(_SAYS_IT_WORKED.fullmatch, words))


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
