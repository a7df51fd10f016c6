"""What the names and the values of a home-made log's columns show, and what they do not."""

import gzip
import json
import os
import threading
import tomllib

import pytest

from substrate_pipeline import InputError, verify_logs
from substrate_pipeline.logs import mapping
from substrate_pipeline.pipeline.why import why
from tests.calls.helpers import as_lines, completion
from tests.support.leaks import leaks
from tests.support.logs import after, append, log_project
from tests.support.steps import read_source, run_steps

SIZES = [(900, 40), (1500, 310), (420, 75), (2600, 12), (1100, 220), (760, 95), (3100, 150)]


def rows(**more):
    """Calls of gpt-4o. Each further column is a value, or a function of a row's number."""
    return [
        {"t": 1773140000 + 60 * n, "engine": "gpt-4o", "tok_in": sent, "tok_out": received}
        | {name: it(n) if callable(it) else it for name, it in more.items()}
        for n, (sent, received) in enumerate(SIZES)
    ]


def failing(row, **fields):
    return row | {"tok_in": 0, "tok_out": 0} | fields


def price(n):
    return (SIZES[n][0] * 2.5 + SIZES[n][1] * 10) / 1e6


@pytest.fixture
def read(log):
    def calls_and_mapping(content, name="app.jsonl"):
        calls, reading = read_source(log.write(content, name))
        return calls, reading.mapping.shown()

    return calls_and_mapping


def test_the_corpus_of_home_made_logs_needs_no_option(corpus):
    folder = corpus / "logs/homemade"
    for name, entry in json.loads((folder / "manifest.json").read_text()).items():
        result = verify_logs(folder / name)
        assert {key: result[key] for key in entry["truth"]} == entry["truth"], name
        assert result["cost"]["usd"] == pytest.approx(
            entry.get("cost_usd", result["cost"]["usd"]), abs=1e-6
        )
        assert not {"cost_mismatch", "unreadable_field"} & result["finding_counts"].keys(), name


def test_it_says_what_it_inferred_what_it_left_and_what_is_not_logged(log, substrate):
    path = log.write(rows(judge_tokens_avg=3.5))
    printed = substrate("verify", path).stdout
    assert "input tokens ← tok_in, model ← engine, output tokens ← tok_out, time ← t\n" in printed
    assert "Unused      judge_tokens_avg\n" in printed
    assert "Unknown     failures, " in printed


def test_what_is_unknown_is_null(log):
    result = verify_logs(log.write([{"model": "ours", "completion_tokens": 5}]))
    assert [result[key] for key in ("failed", "input_tokens", "output_tokens")] == [None, None, 5]
    assert result["cost"]["usd"] is None
    assert verify_logs(log.write(rows(err=None)))["failed"] == 0


@pytest.mark.parametrize(
    ("worked", "failed"),
    [
        ({"reply": {"exc": None}}, {"reply": {"exc": "boom"}}),
        ({}, {"problem": "Request timed out."}),
        ({"rc": 200}, {"rc": 503}),
        ({"status": "ok"}, {"status": "rate_limited"}),
        ({"ok": True}, {"ok": False, "tok_out": None}),
        ({"ergebnis": "ok"}, {"ergebnis": "Fehler"}),
    ],
)
def test_a_failure_under_any_name(read, worked, failed):
    answered = rows(**worked)
    calls, shown = read([*answered, *(failing(row, **failed) for row in answered[:2])])
    assert (calls.height, calls["error"].count(), shown.doubts) == (9, 2, [])


@pytest.mark.parametrize(
    "column",
    [
        {"parse_error": lambda n: "bad JSON" if n % 3 else None},
        {"result": lambda n: "failed" if n % 3 else "passed"},
        {"level": lambda n: "ERROR" if n % 3 else "INFO"},
        {"error": lambda n: 0.1 + n},
        {"queue_length": lambda n: 400 + 20 * n},
    ],
)
def test_a_task_that_failed_is_no_failed_call(read, column):
    assert read(rows(**column))[0]["error"].count() == 0


def test_a_cache_hit_is_no_failure(read):
    live = rows(source="live")
    assert (
        read([*live, *(failing(row, source="cache") for row in live[:2])])[0]["error"].count() == 0
    )


@pytest.mark.parametrize("name", ["total_cost_usd", "spent"])
def test_a_running_total_that_follows_the_list_price_is_left_to_that(read, name):
    calls, shown = read(rows(**{name: lambda n: sum(map(price, range(n + 1)))}))
    assert (calls["cost_usd"].count(), shown.unused) == (0, [name])


def test_the_costs_of_a_growing_conversation_are_no_running_total(read):
    growing = rows(tok_in=lambda n: 1000 * (n + 1), tok_out=50, cost=lambda n: 0.003 + n * 0.0025)
    assert read(growing)[0]["cost_usd"].count() == 7


def test_a_price_tells_the_counts_apart_in_any_language(read):
    foreign = [
        {"模型": "gpt-4o", "甲": a, "乙": b, "丙": price(n)} for n, (b, a) in enumerate(SIZES)
    ]
    _, shown = read(foreign)
    assert (shown.inferred["input_tokens"], shown.inferred["cost_usd"], shown.doubts) == (
        "乙",
        "丙",
        [],
    )


def test_the_line_that_a_doubt_offers_settles_it(log, tmp_path):
    path = log.write([{"modell": "gpt-4o", "x_tokens": a, "y_tokens": b} for b, a in SIZES])
    [doubt] = (guessed := verify_logs(path))["mapping"]["doubts"]
    (config := tmp_path / "substrate.toml").write_text(doubt.rpartition("toml: ")[2])
    settled = verify_logs(path, config=config)
    assert (settled["input_tokens"], settled["mapping"]["doubts"]) == (guessed["output_tokens"], [])
    usual = log.write([{"model": "m", "prompt_tokens": 3}], "usual.jsonl")
    assert verify_logs(usual, config=config)["input_tokens"] == 3


@pytest.mark.parametrize(
    ("dates", "first"),
    [
        (["01/02/2026 09:30", "13/02/2026 09:30"], "2026-02-01 09:30"),
        (["01/02/2026 9:30 PM", "01/13/2026 9:30 AM"], "2026-01-02 21:30"),
        (["46054,5", "46055,25"], "2026-02-01 12:00"),
    ],
)
def test_one_value_settles_how_a_column_is_spelt(read, dates, first):
    lines = "".join(f"{date};gpt-4o;1.200;30;0,25;\n" for date in dates)
    calls, _ = read(f"Our report\n\nDatum;Modell;In;Out;Cost;\n{lines}".encode(), "a.csv")
    assert calls["input_tokens", "cost_usd"].rows() == [(1200, 0.25)] * 2
    assert f"{calls['started_at'][0]:%F %R}" == first


def test_dates_that_nothing_settles_are_not_guessed(read):
    calls, shown = read(b"date,model,prompt_tokens\n01/02/2026,gpt-4o,5\n", "a.csv")
    assert calls["started_at"].count() == 0
    assert 'dates = "day first"' in shown.doubts[0]


def test_a_call_that_is_logged_as_text_and_as_json_counts_once(read):
    text = b"INFO done model=gpt-4o prompt_tokens=5 completion_tokens=2\n"
    as_json = b'INFO {"model": "gpt-4o", "prompt_tokens": 5, "completion_tokens": 2}\n'
    assert [read(it, "app.log")[0].height for it in (text, text + as_json)] == [1, 1]


@pytest.mark.parametrize(
    "row",
    [
        {"model": "Corolla", "status": "sold", "price": 9500},
        {"model": "resnet50", "epoch": 3, "loss": 0.41, "error": 0.12},
        {"input_tokens": 2095},
        {"model": "gpt-4o", "input": 2.5, "output": 10.0},
    ],
)
def test_what_is_no_call_is_refused_with_the_reason(log, row):
    with pytest.raises(InputError, match="no row is a call: none names a language model"):
        verify_logs(log.write([row] * 5))


@pytest.mark.parametrize(
    "row",
    [
        {"product": "bolt", "in": 40, "out": 12},
        {"engine": "gpt-4o", "score": 0.8, "max_input_tokens": 128000},
        {"day": "2026-03-01", "engine": "gpt-4o", "api_calls": 12, "tok_in": 900, "tok_out": 80},
    ],
)
def test_nothing_is_inferred_for_stock_a_leaderboard_or_daily_sums(log, row):
    with pytest.raises(InputError, match="no row is"):
        verify_logs(log.write([row] * 5))


def test_two_layouts_in_one_source_are_both_read(log):
    other = [{"llm": "gpt-4o", "usage": {"in": 7, "out": 3}}]
    calls, _ = read_source(log.write(rows()), log.write(other, "b.jsonl"))
    assert calls["input_tokens"].sum() == sum(sent for sent, _ in SIZES) + 7


def test_a_long_log_is_sampled_up_to_its_end(read, monkeypatch):
    monkeypatch.setattr(mapping, "BYTES_SAMPLED", 2**13)
    calls, _ = read([*rows() * 100, failing(rows()[0], err="boom")])
    assert calls["error"].count() == 1


def test_a_pipe_is_read_as_a_file_is(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[as_lines(rows())], daemon=True).start()
    assert verify_logs(pipe)["output_tokens"] == sum(received for _, received in SIZES)


def test_a_first_error_after_a_week_changes_the_mapping_and_why_says_so(tmp_path):
    log, project = tmp_path / "logs/app.jsonl", log_project(tmp_path)
    append(log, as_lines(rows()).decode())
    assert run_steps(project, after(hours=1)).sources[0].totals.failed is None
    append(log, as_lines([failing(rows()[0], t=1773740000, llm_err="boom")]).decode())
    totals = run_steps(project, after(days=8)).sources[0].totals.as_json()
    verified = verify_logs(log)
    keys = ("calls", "failed", "input_tokens", "cost", "mapping")
    assert [totals[key] for key in keys] == [verified[key] for key in keys]
    assert (totals["calls"], totals["failed"]) == (8, 1)
    causes = {it.ingredient: it.detail for it in why(project, "source", "app").changes[0].causes}
    assert "error ← llm_err" in causes["mapping"]


def test_the_mapping_outlives_the_log_that_showed_it(tmp_path):
    log, project = tmp_path / "logs/app.jsonl", log_project(tmp_path)
    so_far = rows(total_cost=lambda n: sum(map(price, range(n + 1))))
    append(log, as_lines(so_far).decode())
    run_steps(project, after(hours=1))
    log.write_bytes(as_lines([so_far[0] | {"t": 1773150000, "total_cost": 99.0}]))
    totals = run_steps(project, after(hours=9)).sources[0].totals
    assert totals.cost.usd == pytest.approx(sum(map(price, range(7))) + price(0))


def test_init_writes_the_mapping_where_it_can_be_edited(log, substrate, tmp_path):
    path = log.write(rows())
    expected = substrate("verify", path, "--json").json
    substrate("init", "--logs", path)
    flat = tomllib.loads((tmp_path / "substrate.toml").read_text())["formats"]["flat"]
    assert flat["fields"]["input_tokens"] == ["tok_in"]
    result = substrate("verify", path, "--json").json
    assert (result["input_tokens"], result["mapping"]["inferred"]) == (expected["input_tokens"], {})


def test_calls_with_no_count_are_counted_beside_their_failures(read):
    answered = {"event": "llm", "ts": 1773140000, "details": {"model": "gpt-4o", "chars": 9}}
    failed = answered | {"details": {"model": "gpt-4o", "error": "Timeout"}}
    assert read([answered, failed, answered])[0]["error"].is_null().to_list() == [True, False, True]


@pytest.mark.parametrize(
    ("content", "column"),
    [
        (rows(charge=lambda n: 100 * price(n)), "charge"),
        ([{"model": "m", "prompt_tokens": 9, "llm_calls": 4}], "llm_calls"),
        ([*rows(a=1, b="x", c="y"), {"a": 2, "b": "x", "c": "y", "kind": "APITimeout"}], "kind"),
        (rows(tok_out=lambda n: 50 + 40 * n), "tok_out"),
    ],
    ids=["another unit", "sums", "failures with no model", "running totals"],
)
def test_what_may_make_a_total_wrong_is_a_doubt(read, content, column):
    [doubt] = read(content)[1].doubts
    assert f"`{column}`" in doubt


@pytest.mark.parametrize(
    "other",
    [
        {"type": "tool_use", "name": "bash"},
        {"phase": "begin", "engine": "gpt-4o", "tok_in": 900},
        {"engine": "gpt-4o", "tool_name": "bash", "err": "exit 1"},
        {"engine": "gpt-4o", "rc": 200},
    ],
)
def test_an_agents_other_rows_are_no_calls(read, other):
    calls, _ = read([each for row in rows() for each in (other, row)])
    assert (calls.height, calls["error"].count(), calls["finish_reason"].count()) == (7, 0, 0)


@pytest.mark.parametrize(
    "column",
    [
        {"tool_cost": 0.005},
        {"refund_usd": lambda n: 30.5 + n},
        {"time_spent": lambda n: 1.5 + n % 2},
        {"total": 5000},
        {"cache_hit": lambda n: n % 2},
        {"context_tokens": 128_000},
        {"doc_ids": "1,12"},
    ],
)
def test_a_column_about_something_else_changes_nothing(read, column):
    (calls, shown), (plain, _) = read(rows(**column)), read(rows())
    assert calls.drop("call_key", "line_key").equals(plain.drop("call_key", "line_key"))
    assert shown.doubts == []


def test_a_count_that_the_logger_renamed_is_read_under_both_names(read):
    renamed = [{"engine": "gpt-4o", "in_tokens": 7, "out_tokens": 3}]
    assert read(rows() + renamed)[0]["input_tokens"].sum() == sum(sent for sent, _ in SIZES) + 7


def test_a_log_of_failures_is_read_by_what_the_other_logs_show(log):
    failures = log.write([{"engine": "gpt-4o", "api_error": "429"}] * 2, "errors.jsonl")
    calls, _ = read_source(failures, log.write(rows()))
    assert (calls.height, calls["error"].count()) == (9, 2)


def test_the_size_of_the_window_is_not_the_input(read):
    calls = [
        {"model": "gpt-4o", "completion_tokens": n, "context_tokens": 128000} for _, n in SIZES
    ]
    assert read(calls)[0]["input_tokens"].count() == 0


def test_points_that_group_thousands_under_dotted_headings(read):
    table = (
        b"llm.name;llm.tok_in;llm.tok_out;cost\ngpt-4o;2.256;30;0,00594\ngpt-4o;405;30;0,0013125\n"
    )
    assert read(table, "app.csv")[0]["input_tokens"].to_list() == [2256, 405]


def test_one_logs_decimal_commas_do_not_spoil_anothers_points(log):
    german = log.write(b"Modell;In;Out;Cost\ngpt-4o;100;30;0,0061\n", "de.csv")
    english = log.write(b"model,prompt_tokens,cost\ngpt-4o,100,1.006\ngpt-4o,100,0.25\n", "us.csv")
    assert read_source(german, english)[0]["cost_usd"].to_list() == [0.0061, 1.006, 0.25]


@pytest.mark.parametrize(
    ("counts", "calls", "doubts"),
    [
        (SIZES[:3], 7, []),
        ([(901, 41), (77, 8)], 9, []),
        ([SIZES[0], (77, 8)], 7, ["key_value"]),
        ([(sent + 64, received) for sent, received in SIZES], 7, ["key_value"]),
    ],
    ids=["repeats", "other calls", "some of each", "another way to count"],
)
def test_text_beside_json_is_read_only_if_it_repeats_no_call(log, counts, calls, doubts):
    lines = (f"INFO model=gpt-4o prompt_tokens={a} completion_tokens={b}\n" for a, b in counts)
    found, reading = read_source(log.write("".join(lines).encode(), "a.log"), log.write(rows()))
    assert (found.height, list(reading.mapping.doubts)) == (calls, doubts)


RARE = {
    "a new key": lambda row: failing(row, llm_err="Request timed out"),
    "a value in an empty column": lambda row: row | {"problem": "HTTP 503", "tok_out": None},
    "a new word": lambda row: failing(row, verdict="Errored"),
}


@pytest.mark.parametrize("name", ["app.jsonl", "app.jsonl.gz", "app.json"])
@pytest.mark.parametrize("rare", RARE)
def test_a_rare_failure_outside_the_sample_is_found(read, monkeypatch, rare, name):
    monkeypatch.setattr(mapping, "BYTES_SAMPLED", 2**12)
    content = [
        it | {"t": 1773140000 + n} for n, it in enumerate(rows(problem=None, verdict="ok") * 99)
    ]
    content[333] = RARE[rare](content[333])
    data = json.dumps(content).encode() if name == "app.json" else as_lines(content)
    calls, _ = read(gzip.compress(data) if name.endswith("gz") else data, name)
    assert (calls.height, calls["error"].count()) == (693, 1)


def test_one_providers_response_does_not_turn_inference_off(read):
    assert read([*rows(), completion()])[0]["input_tokens"].sum() == sum(dict(SIZES)) + 100


def test_a_summary_beside_each_providers_response_is_no_further_call(read):
    responses = [
        completion(usage={"prompt_tokens": a, "completion_tokens": b, "total_tokens": a + b})
        for a, b in SIZES
    ]
    assert read([*responses, *rows(), *rows()])[0].height == 7


USUAL = [{"model": "gpt-4o", "input_tokens": a, "output_tokens": b} for a, b in SIZES]


@pytest.mark.parametrize(
    ("companion", "mark"),
    [
        (lambda it: {"model": "gpt-4o", "check": "schema"}, "check = schema"),
        (lambda it: it | {"kind": "billing", "latency_ms": None}, "kind = billing"),
    ],
)
def test_a_row_that_accompanies_each_call_is_none(read, companion, mark):
    calls = [it | {"kind": "call", "latency_ms": 90} for it in USUAL]
    found, shown = read([row for it in calls for row in (it, companion(it))])
    assert (found["duration_ms"].to_list(), shown.inferred) == ([90] * 7, {"not_a_call": mark})


def test_calls_that_have_no_counts_are_still_calls(read):
    streamed = {"model": "gpt-4o", "streaming": True}
    assert read([*USUAL[:3], *[streamed] * 5, *USUAL[3:], streamed])[0].height == 13
    other = {"model": "llama3", "streaming": True}
    assert read([row for it in USUAL for row in (it, other)])[0].height == 14


def test_a_failed_status_beside_a_level_is_a_failed_call(read):
    answered = [it | {"level": "info", "status": "ok"} for it in USUAL]
    calls, _ = read([*answered, {"level": "error", "model": "gpt-4o", "status": "error"}])
    assert (calls.height, calls["error"].count()) == (8, 1)


def test_one_call_settles_whether_its_models_input_includes_the_cache(read):
    cached = [("mine", 50), ("mine", 3000), ("theirs", 3000)]
    content = [USUAL[0] | {"model": m, "input_tokens": n, "cached_tokens": 2000} for m, n in cached]
    assert read(content)[0]["input_tokens"].to_list() == [2050, 5000, 3000]


def test_a_days_tokens_in_a_row_are_named_as_a_doubt(read):
    [doubt] = read([it | {"output_tokens": 3_000_000} for it in USUAL])[1].doubts
    assert "too large for one call" in doubt


@pytest.mark.parametrize(
    "row",
    [
        lambda n: {"model": "Golf", "status": "sold", "error": "card declined" if n else None},
        lambda n: {"model": "llama-3-8b", "step": n, "loss": 2 / (n + 1)},
        lambda n: {"model": "gpt2", "epoch": 1, "total_tokens": 4096 * n},
    ],
    ids=["cars", "training", "training by tokens"],
)
def test_other_things_that_have_a_model_are_refused(log, row):
    with pytest.raises(InputError, match="no row is a call"):
        verify_logs(log.write([row(n) | {"ts": 1773140000 + n} for n in range(3)]))


def test_a_share_of_a_count_that_no_call_has_is_null(log):
    result = verify_logs(log.write([{"model": "gpt-4o", "input_tokens": 5}]))
    assert (result["cached_tokens"], result["reasoning_tokens"]) == (0, None)


def test_rows_longer_than_a_stretch_of_the_sample(read, monkeypatch):
    monkeypatch.setattr(mapping, "BYTES_SAMPLED", 2**10)
    assert read(rows(prompt="x" * 5000))[0]["output_tokens"].count() == 7


def test_a_failure_that_the_sample_missed_is_known_by_its_status(read, monkeypatch):
    monkeypatch.setattr(mapping, "BYTES_SAMPLED", 2**10)
    answered = rows(status="ok") * 50
    content = [*answered[:5], failing(answered[0], status="rate_limited"), *answered]
    assert read(content)[0]["error"].count() == 1


def test_no_private_text_is_taken_for_a_name_and_stored(tmp_path):
    private = "Did Pat Madeup fail?"
    secret = "error_sk-proj-madeUpKeyOfNoUse42"
    more = {"engine": None, "llm_answer": private, "checks": {private: 1, secret: 1}, "q": "Hi"}
    answered = rows(**more)
    append(
        tmp_path / "logs/app.jsonl", as_lines([*answered, failing(answered[0], q=private)]).decode()
    )
    assert run_steps(project := log_project(tmp_path), after(hours=1)).sources[0].totals.calls == 8
    assert leaks(project.store.root, ["Madeup", "madeUpKey"]) == {}


def test_a_guess_from_one_row_is_withdrawn(tmp_path):
    log, project = tmp_path / "logs/app.jsonl", log_project(tmp_path)
    append(log, as_lines(rows(last_error=None)[:1]).decode())
    run_steps(project, after(hours=1))
    append(log, as_lines(rows(last_error="429, retried")[1:]).decode())
    assert run_steps(project, after(hours=2)).sources[0].totals.failed is None


@pytest.mark.parametrize("count", [None, 2**64 - 1])
def test_odd_counts_do_not_break_the_inference(read, count):
    row = {"model": "gpt-4o", "prompt_tokens": count, "streamed_tokens": 57, "temperature": 0.5}
    assert read([row, row | {"completion_tokens": 5}])[0].height == 2
