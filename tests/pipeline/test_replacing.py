"""Which stored calls a new reading replaces. It must never cost a call whose line is gone."""

import gzip
import io
import json
from dataclasses import replace
from datetime import date

import pytest

from substrate_pipeline import verify_logs
from substrate_pipeline.base.errors import InputError
from substrate_pipeline.calls import formats
from substrate_pipeline.logs.shapes.recognition import Recogniser
from substrate_pipeline.logs.storage.finding import STORAGES, Log
from substrate_pipeline.pipeline import lanes
from substrate_pipeline.pipeline.report import alert_once
from substrate_pipeline.pipeline.source.ingest import CALL_FIXTURES
from substrate_pipeline.pipeline.steps import Graph
from substrate_pipeline.project import Project
from tests.support.logs import NOON, after, append, call, log_project, table, truncated
from tests.support.steps import due, run_steps
from tests.support.traffic import as_csv, chunk

WARM_UP = '[formats.warm_up]\nis_call = false\nmatch = [{ model = "warm-up" }]\n'


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "app.jsonl"


@pytest.fixture
def night(tmp_path):
    """Runs a night, and gives the requests of the stored calls."""

    def run(settings="", days=0):
        run.latest = run_steps(log_project(tmp_path, settings), after(days=days, hours=1))
        stored = table(tmp_path / "store", "call_fixtures")
        return [] if stored is None else sorted(stored["request_id"].fill_null("?"))

    return run


@pytest.mark.parametrize("settings", ["", WARM_UP], ids=["as before", "read in a new way"])
@pytest.mark.parametrize(
    ("left", "expected"),
    [
        ("", ["a", "b"]),
        (call("a"), ["a", "b"]),
        (call("c"), ["a", "b", "c"]),
        (call("a", after(seconds=1)), ["a", "a", "b"]),
        (call("a", attempt=2), ["a", "a", "b"]),
    ],
    ids=["nothing", "its start", "another request", "another time", "another attempt"],
)
def test_a_truncated_log_keeps_all_its_calls(log, night, settings, left, expected):
    append(log, call("a"), call("b"))
    night()
    log.write_text(left)
    assert night(settings) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"request_id": None}, {"request_id": None, "prompt_tokens": 11}),
        ({"ts": None, "prompt": "one"}, {"ts": None, "prompt": "two"}),
        ({"response_id": "one"}, {"response_id": "two"}),
    ],
    ids=["only a time", "no time", "another id"],
)
def test_a_look_alike_is_no_restatement(log, night, old, new):
    append(log, call("a", **old))
    night()
    log.write_text(call("a", **new))
    assert len(night()) == 2


def test_a_line_restates_only_one_call_and_none_whose_log_is_still_there(log, night):
    append(log, call("a", prompt=1), call("a", prompt=2))
    append(log.with_name("other.jsonl"), call("b", prompt=1))
    night()
    log.write_text(call("a", prompt=None) + call("b", prompt=None))
    assert night() == ["a", "a", "b", "b"]


def test_a_rewritten_line_with_the_same_id_corrects_its_call(tmp_path, log, night):
    append(log, call("a", response_id="x", finish_reason=None, error="bad key sk-secret"))
    night()
    log.write_text(call("a", response_id="x", finish_reason=None, error="bad key [redacted]"))
    night()
    assert table(tmp_path / "store", "call_fixtures")["error"].to_list() == ["bad key [redacted]"]


def test_a_redaction_is_no_new_call_and_no_new_error(log, night):
    append(log, truncated("r", prompt="secret"))
    night()
    log.write_text(truncated("r", prompt="[redacted]"))
    night(days=1)
    assert night.latest.sources[0].change == 1


def test_a_stream_ends_after_the_log_with_its_start_was_deleted(tmp_path, log, night):
    append(log, chunk("c", NOON))
    night()
    log.write_text(chunk("c", after(minutes=1), finish_reason="stop"))
    night(days=1)
    stored = table(tmp_path / "store", "call_fixtures")
    assert stored.select("started_at", "finish_reason").rows() == [(NOON, "stop")]


def test_a_new_format_spares_the_calls_whose_lines_are_gone(log, night):
    append(log, call("gone", model="warm-up"))
    night()
    log.write_text(call("a") + call("here", model="warm-up") * 2)
    assert night() == ["a", "gone", "here", "here"]
    assert night(WARM_UP) == ["a", "gone"]
    [cause] = why_causes(log)
    assert cause == "the settings changed; 0 calls now differ, and the same lines give 2 fewer"


def why_causes(log):
    history = table(log.parents[1] / "store", "source_history").filter(level="verdict")
    return [cause["detail"] for cause in history["causes"][-1]]


def test_a_new_format_reaches_a_call_that_only_a_copy_still_holds(log, night):
    append(log, call("a"), *[call("w", model="warm-up")] * 2)
    log.with_name("copy.jsonl").write_text(log.read_text() + call("b"))
    night()
    log.unlink()
    night()
    assert night(WARM_UP) == ["a", "b"]


def test_a_new_format_reaches_a_log_that_could_not_be_read_at_first(log, night):
    append(log, call("a"))
    packed, data = log.with_name("old.jsonl.gz"), gzip.compress(call("w", model="warm-up").encode())
    packed.write_bytes(data)
    night()
    packed.write_bytes(data[:20])
    assert night(WARM_UP) == ["a", "w"]
    packed.write_bytes(data)
    assert night(WARM_UP) == ["a"]


def test_settings_under_which_nothing_is_recognised_cost_no_call(log, night):
    append(log, json.dumps({"out": {"why": "stop"}}) + "\n")
    assert night('formats.mine.fields = { finish_reason = "out.why" }') == ["?"]
    assert night('formats.mine.fields = { finish_reason = "out.typo" }') == ["?"]
    assert night.latest.finding_counts["unreadable_input"] == 1


def test_logs_that_began_alike_keep_their_own_calls(log, night):
    one, other = log.with_name("one.csv"), log.with_name("other.csv")
    for file in (one, other):
        append(file, as_csv([]))
    night()
    one.write_text(as_csv([call("a"), call("b")]).rstrip())
    other.write_text(as_csv([call("c"), call("d")]).rstrip())
    night()
    append(one, "\n")
    assert night() == ["a", "b", "c", "d"]


def test_a_fixed_reader_reaches_stored_calls_and_its_cause_is_code(
    tmp_path, log, night, monkeypatch
):
    def release(version):
        steps = lanes.GRAPHS["source"].declared
        changed = [replace(s, version=version) if s is CALL_FIXTURES else s for s in steps]
        monkeypatch.setitem(lanes.GRAPHS, "source", Graph(tuple(changed)))

    append(log, call("a"), call("b", model="warm-up", finish_reason="eos"))
    with monkeypatch.context() as faulty:
        wrong = formats.Format(is_call=False, match=[{"model": "warm-up"}])
        faulty.setattr(
            "substrate_pipeline.logs.reader.Recogniser",
            lambda _, *settings: Recogniser({"wrong": wrong}, *settings),
        )
        assert night() == ["a"]
    assert night() == ["a"]
    release(CALL_FIXTURES.version + 1)
    assert night() == ["a", "b"]
    assert why_causes(log) == ["another release of Substrate made this audit"]
    assert night.latest.status == "error"
    assert alert_once(log_project(tmp_path).store, night.latest, print) == 0


class Bucket:
    """Logs that are no files, under the scheme `bucket`."""

    def __init__(self):
        self.objects, self.opened = {}, []

    def find(self, pattern, *, with_rotated, outside):
        found = [
            Log(
                **dict.fromkeys(("name", "url", "target"), url),
                signature=str(hash(data)),
                size_bytes=len(data),
                written_on=date(2026, 3, 10),
                is_stray=False,
            )
            for url, data in self.objects.items()
            if url.startswith(pattern)
        ]
        if not found:
            raise InputError("holds no log", pattern)
        return found

    def open(self, log):
        self.opened.append(log.name)
        return io.BytesIO(self.objects[log.url])

    def signature(self, log):
        return str(hash(self.objects[log.url]))


def test_a_log_need_not_be_a_file_and_is_not_fetched_while_unchanged(tmp_path, monkeypatch):
    monkeypatch.setitem(STORAGES, "bucket", bucket := Bucket())
    (config := tmp_path / "substrate.toml").write_text('[sources.app]\nlogs = "bucket://app/"')
    project = Project.open(tmp_path / "store", config)
    bucket.objects["bucket://app/1.jsonl"] = call("a").encode()
    run_steps(project, NOON)
    bucket.opened.clear()
    assert due(project, NOON) == []
    bucket.objects["bucket://app/2.jsonl.gz"] = gzip.compress(
        call("b", finish_reason="eos").encode()
    )
    [finding] = run_steps(project, NOON).sources[0].findings
    assert (finding.file, set(bucket.opened)) == ("bucket://app/2.jsonl.gz", {finding.file})
    assert verify_logs("bucket://app/")["calls"] == 2
