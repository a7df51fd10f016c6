"""Made-up production traffic, and commands to replay."""

import json
import sys
from pathlib import Path

from tests.support.logs import NOON, after, append, call

PROGRAMS = Path(__file__).with_name("programs")
PYTHON = (sys.executable, "-I", "-S")
DISPATCHER = (*PYTHON, str(PROGRAMS / "dispatcher.py"))
CHAIN = """
[[after]]
rule = "retry_by_error"
max_tries = 3
on = ["rate_limit", "server", "timeout", "connection"]

[[after]]
rule = "fallbacks"
lists = { m-1 = ["backup"] }

[[after]]
rule = "length_escalation"
factor = 2
max_attempts = 2
"""


def attempt(name, number, ending, **fields):
    """A log line. `ending` is a finish reason, a status, or an error's text."""
    if isinstance(ending, int) or " " in ending:
        failure = (
            {"status": ending, "error": "failed"} if type(ending) is int else {"error": ending}
        )
        fields = {"finish_reason": None, "completion_tokens": None, **failure, **fields}
    at = fields.pop("at", NOON) + (after(seconds=5 * number) - NOON)
    row = json.loads(call(name, at, attempt=number, finish_reason=ending))
    return json.dumps(row | fields) + "\n"


def request(name, *endings, **fields):
    """The lines of a request. An ending may come with fields of its own, as a pair."""
    pairs = (it if isinstance(it, tuple) else (it, {}) for it in endings)
    return "".join(attempt(name, n, it, **fields | own) for n, (it, own) in enumerate(pairs, 1))


def write_production(log):
    """Write 100 requests that followed `CHAIN`."""
    backup, larger = {"model": "backup"}, {"max_tokens": 200}
    append(
        log,
        *(request(f"ok{n}", "stop") for n in range(86)),
        *(request(f"busy{n}", 503, "stop") for n in range(7)),
        request("limited", (429, {"retry_after": 4}), "stop"),
        request("dropped", "Connection error.", "stop"),
        request("cut", "length", ("stop", larger)),
        request("cut twice", "length", ("length", larger)),
        request("down", 500, 500, 500, ("stop", backup)),
        request("all down", 500, 502, 500, *[(500, backup)] * 3),
        request("bad", 400, (400, backup)),
    )


def scenarios_file(path, *sequences, model="m-1"):
    rows = [{"model": model, "max_tokens": 100, "outcomes": it, "requests": 1} for it in sequences]
    path.write_text(json.dumps({"format": "substrate-scenarios/1", "scenarios": rows}))
    return path


def program(code):
    """A command that runs Python code, in which `call(model, budget)` calls the stand-in."""
    imports = (
        f"import os, sys, time; sys.path.append({str(PROGRAMS)!r}); from dispatcher import call"
    )
    return (*PYTHON, "-B", "-c", f"{imports}\n{code}")
