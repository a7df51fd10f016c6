"""An application's own log, in which calls lie among lines of text."""

import json

import pytest

from tests.calls.helpers import FLAT, as_lines, completion

ONE = json.dumps(completion())
AT = "2026-03-02T09:00:01.200000000Z"
PLAIN = [
    "2026-03-02 09:00:00,101 INFO listening on {host}:8000",
    "Traceback (most recent call last):",
    '  File "app.py", line 3, in {module}',
    "{'user': 7}",
    "[1/3] config = {",
    "42",
]


def docker(text):
    return json.dumps({"log": text, "stream": "stdout", "time": AT})


LOGS = {
    "Python's logging": [f"2026-03-02 09:00:01,200 INFO app: response {ONE}"],
    "text after it too": [f"[2026/03/02 09:00:01.2] got {ONE} in 0.4 s"],
    "a context before it": [f'2026-03-02T09:00:01.2Z INFO {{"user": 7}} {ONE}'],
    "logfmt": [f"time=2026-03-02T09:00:01.2Z msg=done body={json.dumps(ONE)}"],
    "indented": f"2026-03-02 09:00:01,200 INFO got {json.dumps(completion(), indent=2)}".split(
        "\n"
    ),
    "Docker": [docker(ONE + "\n")],
    "Docker, with a prefix": [docker(f"INFO:app:{ONE}\n")],
    "Docker, in pieces": [docker(ONE[:30]), docker(ONE[30:60]), docker(ONE[60:] + "\n")],
    "Kubernetes": [f"{AT} stdout P {ONE[:30]}", f"{AT} stderr F oops", f"{AT} stdout F {ONE[30:]}"],
}


@pytest.mark.parametrize("name", LOGS)
def test_a_call_among_plain_lines(log, name):
    lines = [*PLAIN, *LOGS[name], *PLAIN]
    calls, file = log.read("\n".join([*lines, ""]).encode(), "app.log")
    assert calls.select("finish_reason", "line").rows() == [("stop", len(PLAIN) + 1)]
    assert calls["started_at"].item().isoformat() == "2026-03-02T09:00:01.200000+00:00"
    assert (file.rejects, file.lines.total()) == ([], len(lines))


@pytest.mark.parametrize(
    "line", [f"INFO got {ONE[:-9]}", ONE[40:], f"INFO got {completion()}", ONE[:20]]
)
def test_a_damaged_call_is_rejected_even_there(log, line):
    calls, file = log.read(as_lines([FLAT]) + f"{line}\n".encode(), "app.log")
    assert (calls.height, [reject.line for reject in file.rejects]) == (1, [2])


def test_a_line_cut_after_its_brace_is_rejected(log):
    _, file = log.read(b"%s{\n%s" % ((as_lines([FLAT] * 5),) * 2))
    assert ([reject.line for reject in file.rejects], file.checkpoint.is_resumable) == ([6], True)


def test_in_json_lines_only_a_loggers_text_is_excused(log):
    _, file = log.read(as_lines([FLAT]) + f"{PLAIN[0]}\ngarbage\n".encode())
    assert [reject.line for reject in file.rejects] == [3]


def test_a_line_whose_last_piece_has_not_come_is_unfinished(log):
    _, file = log.read(f"{docker(ONE + chr(10))}\n{docker(ONE[:30])}\n".encode(), "app.log")
    assert file.lines == {"call": 1, "unfinished": 1}
    assert not file.checkpoint.is_resumable
