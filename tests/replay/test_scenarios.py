"""Which scenarios a log gives, and the file that keeps them."""

import json
from datetime import UTC, datetime

import pytest

from substrate_pipeline.config import Config
from substrate_pipeline.pipeline.replay import production_of
from substrate_pipeline.replay.scenarios import read_scenarios
from tests.replay.helpers import DISPATCHER, attempt, request, scenarios_file, write_production
from tests.support.logs import after, append, call


@pytest.fixture
def scenarios(tmp_path):
    def of(*lines):
        append(tmp_path / "app.jsonl", *lines)
        return production_of([str(tmp_path / "app.jsonl")], Config(), datetime.now(UTC)).scenarios

    return of


def test_each_ending_has_its_outcome(scenarios):
    stream = {"request": {"stream": True}, "completion_tokens": 3}
    endings = {
        "stop": "end_turn",
        "stop (eos_token)": "eos_token",
        "length": "MAX_TOKENS",
        "filtered (RECITATION)": "RECITATION",
        "other (pause_turn)": "pause_turn",
        "503": 503,
        "429 with Retry-After": (429, {"retry_after": 20}),
        "429": "Rate limit reached",
        "429 quota": (429, {"error_code": "insufficient_quota"}),
        "400 context_window": "prompt is too long",
        "timeout": "Request timed out.",
        "dropped": "Connection error.",
        "cut": ("Connection reset", stream),
        "529 in a stream": (529, stream),
        "unknown error": "It went wrong",
    }
    found = scenarios(*(request(name, ending, model=name) for name, ending in endings.items()))
    assert {it.model: it.told for it in found} == {name: name for name in endings}


def test_a_scenario_has_its_weight_its_days_and_what_production_sent(scenarios):
    retry = ("stop", {"model": "backup", "max_tokens": 400})
    late = after(hours=11, minutes=59, seconds=52)
    stop, cut = reversed(
        scenarios(
            request("a", "stop"),
            request("b", "length", retry, requested_model="m-1"),
            request("over midnight", "length", retry, at=late),
            request("d", "length", retry, at=after(days=3)),
        )
    )
    assert (stop.told, stop.requests, cut.told, cut.requests) == ("stop", 1, "length → stop", 3)
    assert (str(cut.first_day), str(cut.last_day), cut.line) == ("2026-03-10", "2026-03-13", 2)
    assert [(it.models, it.max_tokens) for it in cut.sent] == [
        (("m-1",), (100,)),
        (("backup",), (400,)),
    ]


def test_calls_that_are_not_linked_are_scenarios_of_their_own(scenarios):
    found = scenarios(
        *(request(f"whole{n}", "stop") for n in range(3)),
        call("a", request_id=None, attempt=None, finish_reason="length"),
        attempt("gap", 1, 503),
        attempt("gap", 3, "stop"),
        attempt("no start", 2, 500),
    )
    counts = {it.told: (it.requests, it.linked_requests) for it in found}
    assert counts == {"stop": (4, 3), "length": (1, 0), "503": (1, 0), "500": (1, 0)}


def test_computed_budgets_do_not_give_a_scenario_each(scenarios):
    found = scenarios(*(request(n, "stop", max_tokens=1000 + n) for n in range(100)))
    assert [(it.max_tokens, it.requests) for it in found] == [(512, 24), (1024, 76)]


def test_the_file_is_stable_and_holds_no_private_text(substrate, tmp_path):
    write_production(log := tmp_path / "app.jsonl")
    key = "sk-proj-" + "a1B2" * 8
    private = {"prompt": "Ada's diagnosis", "response": "Ada is well"}
    append(log, request("ada@example.com", f"401 bad key {key} for Ada", **private))
    assert "10 scenarios for 101 requests" in substrate("scenarios", log.name, "--out", "a").stderr
    text = (tmp_path / "a").read_text()
    assert [word for word in ("Ada", "ada@", "sk-") if word in text] == []
    assert substrate("scenarios", log.name).stdout == substrate("scenarios", "a").stdout == text

    append(log, request("one more", 503, "stop"))
    now = substrate("scenarios", log.name).stdout
    assert sum(a != b for a, b in zip(text.split("\n"), now.split("\n"), strict=True)) == 1
    assert [it.id for it in read_scenarios(tmp_path / "a")] == [
        row["id"] for row in json.loads(now)["scenarios"]
    ]


def test_a_log_is_never_overwritten(substrate, tmp_path):
    append(log := tmp_path / "app.jsonl", call("a"))
    assert substrate("scenarios", log, "--out", log).returncode == 2
    assert log.read_text() == call("a")


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"503"', '"teapot"', "met.json: scenarios[1].outcomes[1]: `teapot` is no outcome"),
        ('"503"', '"stop"', "met.json: scenarios[2] repeats scenarios[1]"),
        ('"503"', "\n<<<<<<<", "met.json:2: invalid JSON"),
        ('"requests"', '"request"', "did you mean `requests`?"),
        ("/1", "/2", "met.json: format: input should be"),
    ],
)
def test_a_broken_file_is_refused(substrate, tmp_path, old, new, problem):
    file = scenarios_file(tmp_path / "met.json", ["503"], ["stop"])
    file.write_text(file.read_text().replace(old, new))
    ran = substrate("replay", file.name, "--", *DISPATCHER)
    assert ran.returncode == 2
    assert problem in ran.stderr
