"""What a home-made log's values show against its names: units, running totals, kinds of row."""

import itertools
import json
import random

import pytest

from substrate_pipeline import InputError, verify_logs
from tests.calls.helpers import as_lines
from tests.support.logs import after, append, log_project
from tests.support.steps import run_steps

_RANDOM = random.Random(1)
SIZES = [(_RANDOM.randint(200, 4000), _RANDOM.randint(10, 900)) for _ in range(30)]
INPUT, OUTPUT = map(sum, zip(*SIZES, strict=True))
TOTALS = {"calls": 30, "input_tokens": INPUT, "output_tokens": OUTPUT}


def price(sent, received):
    return round((sent * 0.4 + received * 0.9) / 1e6, 8)


def calls(row):
    """A log in which `row` is given each call's number and its two counts."""
    return [{"ts": 1773140000 + 60 * n} | row(n, *it) for n, it in enumerate(SIZES)]


def call(n, sent, received):
    return {"model": "gpt-4o", "tok_in": sent, "tok_out": received}


def running(rows, *names, per=None):
    totals = {}
    for row, name in itertools.product(rows, names):
        key = name, row.get(per)
        row[name] = totals[key] = round(totals.get(key, 0) + row[name], 8)
    return rows


def settling(result, folder):
    """A config with the line that the result's doubt offers."""
    [doubt] = result["mapping"]["doubts"]
    (config := folder / "substrate.toml").write_text(doubt.rpartition("toml: ")[2])
    return config


@pytest.fixture
def totals(log):
    def verified(content, name="app.jsonl"):
        result = verify_logs(log.write(content, name))
        return {key: result[key] for key in (*TOTALS, "failed")} | {
            "cost": result["cost"]["usd"],
            "doubts": result["mapping"]["doubts"],
        }

    return verified


@pytest.mark.parametrize(
    "counts",
    [
        lambda a, b: {"ptok": a, "ctok": b},
        lambda a, b: {"Input (k tokens)": a / 1000, "Output (k tokens)": b / 1000},
        lambda a, b: {"est_input_tokens": a + 9, "actual_in": a, "actual_out": b},
        lambda a, b: {"estimated_input_tokens": a, "estimated_output_tokens": b},
        lambda a, b: {"prompt_toks": a, "total_toks": a + b},
        lambda a, b: {"tokens_in": f"~{a}", "tokens_out": f"~{b}"},
    ],
)
def test_counts_under_other_names_and_in_other_units(totals, counts):
    found = totals(calls(lambda n, a, b: {"model": "gpt-4o"} | counts(a, b)))
    assert found.items() >= (TOTALS | {"doubts": []}).items()


@pytest.mark.parametrize(
    "counts",
    [
        lambda a, b: {"tin": a, "tout": b},
        lambda a, b: {"入力数": a, "出力数": b},
        lambda a, b: {"input": 4 * a, "output": 4 * b, "x": a, "y": b, "total_tokens": a + b},
    ],
)
def test_counts_that_only_values_or_a_likeness_show_come_with_a_doubt(totals, counts):
    found = totals(calls(lambda n, a, b: {"model": "gpt-4o"} | counts(a, b)))
    assert found.items() >= TOTALS.items()
    assert len(found["doubts"]) == 1


@pytest.mark.parametrize(
    "cost",
    [
        lambda n, usd: {"price_cents": usd * 100},
        lambda n, usd: {"cost_micro_usd": usd * 1e6},
        lambda n, usd: {"price_usd": usd} if n < 20 else {"price_cents": usd * 100},
        lambda n, usd: {"estimated_cost_usd": 2 * usd, "actual_cost_usd": usd},
    ],
)
def test_a_cost_in_any_unit(totals, cost):
    found = totals(calls(lambda n, *it: call(n, *it) | {"model": "ours"} | cost(n, price(*it))))
    assert (found["cost"], found["doubts"]) == (pytest.approx(price(INPUT, OUTPUT)), [])


@pytest.mark.parametrize(
    "names", [("cum_tok_in", "cum_tok_out"), ("tokens_in_so_far", "tokens_out_so_far")]
)
@pytest.mark.parametrize("per", [None, "chat"])
def test_running_totals_are_read_by_their_steps(totals, names, per):
    def row(n, *counts):
        own = {"model": "ours", "chat": f"c{n % 3}", "cost": price(*counts)}
        return own | dict(zip(names, counts, strict=True))

    found = totals(running(calls(row), *names, "cost", per=per))
    assert found.items() >= (TOTALS | {"doubts": []}).items()
    assert found["cost"] == pytest.approx(price(INPUT, OUTPUT))


def test_a_calls_own_counts_win_over_running_totals(totals):
    rows = running(calls(lambda n, a, b: call(n, a, b) | {"a": a, "b": b}), "tok_in", "tok_out")
    assert totals(rows[3:])["output_tokens"] == sum(received for _, received in SIZES[3:])


def so_far():
    counts = lambda n, a, b: {"model": "o3", "cum_tok_in": a, "cum_tok_out": b}  # noqa: E731
    return running(calls(counts), "cum_tok_in", "cum_tok_out")


def test_the_first_step_of_a_total_that_goes_on_from_log_to_log_is_unknown(log):
    result = verify_logs([log.write(so_far()[:20], "a.jsonl"), log.write(so_far()[20:], "b.jsonl")])
    assert result["output_tokens"] == OUTPUT - SIZES[0][1] - SIZES[20][1]
    assert "goes on from earlier logs" in result["mapping"]["doubts"][0]


def test_a_calls_own_cost_shows_that_plainly_named_counts_are_running_totals(totals):
    def row(n, a, b):
        usual = {"model": "gpt-4o", "prompt_tokens": a, "completion_tokens": b}
        return usual | {"fee": (a * 2.5 + b * 10) / 1e6}

    rows = running(calls(row), "prompt_tokens", "completion_tokens")
    assert totals(rows).items() >= TOTALS.items()


def test_rising_alone_is_a_doubt_that_its_line_settles(log, tmp_path):
    guessed = verify_logs(path := log.write(running(calls(call), "tok_in", "tok_out")))
    assert guessed["output_tokens"] > 10 * OUTPUT
    settled = verify_logs(path, config=settling(guessed, tmp_path))
    assert (settled["output_tokens"], settled["mapping"]["doubts"]) == (OUTPUT, [])


def test_a_sweep_of_sizes_is_no_running_total(totals):
    rows = calls(lambda n, *_: call(n, 100 * (n + 1), 10 * (n + 1)))
    assert totals(rows)["output_tokens"] == 4650


def test_a_running_total_stays_one_in_a_log_too_short_to_show_it(tmp_path):
    log, project = tmp_path / "logs/app.jsonl", log_project(tmp_path)
    rows = so_far()
    append(log, as_lines(rows).decode())
    run_steps(project, after(hours=1))
    append(log.with_name("next.jsonl"), as_lines([it | {"n": 2} for it in rows[:2]]).decode())
    found = run_steps(project, after(hours=2)).sources[0].totals
    assert found.output_tokens == OUTPUT + SIZES[0][1] + SIZES[1][1]


@pytest.mark.parametrize(
    ("worked", "failures"),
    [
        ({"code": "OK"}, [{"code": it} for it in ("UNAVAILABLE", "RESOURCE_EXHAUSTED")]),
        ({"status": "ok"}, [{"status": it} for it in ("error", "upstream_5xx")]),
        ({"via": "200 OK"}, [{"via": it} for it in ("429 Too Many Requests", "502 Bad Gateway")]),
        ({"rc": 0}, [{"rc": 1}, {"rc": 75}]),
        ({"errors": []}, [{"errors": [{"message": "Slow down"}]}] * 2),
        ({"errors": []}, [{"errors": ["Slow down"]}] * 2),
        ({"reply": "It was held at the depot for two days."}, [{"reply": "ERROR: no answer"}] * 2),
    ],
)
def test_failures_are_the_values_that_only_unanswered_calls_have(totals, worked, failures):
    rows = calls(lambda *it: call(*it) | worked) + [call(0, 0, 0) | it for it in failures]
    assert totals(rows).items() >= {"calls": 32, "failed": 2, "doubts": []}.items()


@pytest.mark.parametrize("words", [("passed", "failed"), ("open", "closed")])
def test_the_status_of_a_test_or_a_ticket_shows_no_failures(totals, words):
    assert totals(calls(lambda n, *it: call(n, *it) | {"status": words[n % 2]}))["failed"] is None


def with_each(more, every=1):
    """Calls, with further rows after some of them."""
    rows = calls(lambda *it: call(*it) | {"kind": "turn", "error": None})
    extra = (
        [*more(rows[max(n + 1 - every, 0) : n + 1])] * (not (n + 1) % every) for n in range(30)
    )
    return [each for row, others in zip(rows, extra, strict=True) for each in (row, *others)]


def summary(rows):
    sums = {name: sum(row[name] for row in rows) for name in ("tok_in", "tok_out")}
    return [{"kind": "wrap_up", "model": "gpt-4o"} | sums]


@pytest.mark.parametrize(
    "rows",
    [
        with_each(lambda _: [{"kind": "fetch", "error": it} for it in (None, "No such file")], 7),
        with_each(lambda _: [{"kind": "click", "model": "", "tok_out": None}], 4),
        with_each(summary, 6),
        with_each(summary, 30),
    ],
    ids=["other work that may fail", "a table of all events", "sessions' sums", "one sum"],
)
def test_other_kinds_of_row_are_no_calls(totals, rows):
    assert totals(rows).items() >= (TOTALS | {"failed": 0, "doubts": []}).items()


def test_another_service_is_left_out_until_the_doubt_is_settled(log, tmp_path):
    search = call(0, 0, 0) | {"model": "web-search"}
    guessed = verify_logs(path := log.write([*calls(call), search, search]))
    settled = verify_logs(path, config=settling(guessed, tmp_path))
    assert (guessed["calls"], settled["calls"], settled["mapping"]["doubts"]) == (30, 32, [])


def test_failures_with_no_model_are_calls_if_their_kind_says_so(totals):
    failure = {"evt": "llm.failed", "exc_msg": "The server had an error"}
    found = totals([*calls(lambda *it: call(*it) | {"evt": "llm.ok"}), failure, failure])
    assert (found["calls"], found["failed"]) == (32, 2)


def test_calls_that_lack_only_their_model_are_still_calls(totals):
    rows = calls(lambda n, a, b: {"tok_in": a, "tok_out": b} | ({"engine": "o3"} if n % 4 else {}))
    assert totals(rows).items() >= TOTALS.items()


@pytest.mark.parametrize("start", ["llm_start", "sent"])
def test_a_request_and_its_response_are_joined_by_their_key(log, start):
    starts = calls(lambda n, a, _: {"event": start, "run": f"r{n}", "model": "o3", "tok_in": a})
    ends = calls(lambda n, _, b: {"event": "got", "run": f"r{n}", "tok_out": b})
    ends[4] = {"event": "got", "run": "r4", "error": "Timed out"}
    result = verify_logs(log.write(starts + ends))
    assert (result["calls"], result["failed"], result["input_tokens"]) == (30, 1, INPUT)
    assert list(result["models"]) == ["o3"]


@pytest.mark.parametrize(
    "document",
    [
        {f"{n * 7919:08x}-0a": row for n, row in enumerate(calls(call))},
        {"data": {"runs": [{"name": "a", "steps": calls(call)}]}},
        {
            "model": "gpt-4o",
            "steps": calls(lambda _, a, b: {"tok_in": a, "tok_out": b}),
            "summary": {"tok_in": INPUT, "tok_out": OUTPUT},
        },
    ],
    ids=["by their ids", "deep in lists", "beside their sum"],
)
def test_calls_within_a_document(totals, document):
    assert totals(json.dumps(document, indent=1).encode(), "a.json").items() >= TOTALS.items()


def test_text_with_no_model_and_values_of_several_words(totals):
    lines = (f"[10:00] Step: ask_gemini now | Prompt: {a} | Completion: {b}\n" for a, b in SIZES)
    assert totals("".join(lines).encode(), "a.log").items() >= TOTALS.items()


def test_a_csv_with_no_header_has_numbered_columns(totals):
    lines = (f"2026-03-01 10:00,gpt-4o,{a},{b},{a + b}\n" for a, b in SIZES)
    assert totals("".join(lines).encode(), "a.csv").items() >= TOTALS.items()


def test_years_of_two_digits(log):
    table = b"date,model,prompt_tokens\n2/3/26 1:55 PM,gpt-4o,5\n2/13/26 9:00 AM,gpt-4o,5\n"
    assert verify_logs(log.write(table, "a.csv"))["period"]["first"].startswith("2026-02-03T13:55")


@pytest.mark.parametrize(
    "row",
    [
        lambda n: {"ts": 1773140000, "model": "Pixel 8", "status": "failed", "request_id": f"r{n}"},
        lambda n: {"ts": 1773140000, "model": "RB4011", "in": 900 + n, "out": 70 - n},
        lambda n: {"ts": 1773140000, "model": "resnet50", "latency_ms": n, "status": 200},
        lambda n: {"provider": "OpenAI", "model": f"gpt-{n}", "max_output_tokens": 4096},
    ],
    ids=["repairs", "routers", "a classifier", "a list of models"],
)
def test_other_things_with_a_model_are_refused(log, row):
    with pytest.raises(InputError, match="no row is a call"):
        verify_logs(log.write([row(n) for n in range(9)]))


def test_failures_that_only_the_repeating_text_has_are_a_doubt(totals):
    text = "".join(f"INFO model=gpt-4o tok_in={a} tok_out={b}\n" for a, b in SIZES)
    content = as_lines(calls(call)) + f"{text}ERROR model=gpt-4o error=Timeout\n".encode()
    assert "key_value = true" in totals(content, "a.log")["doubts"][0]


def test_a_sum_that_counts_its_calls_is_none_and_hides_no_column(totals):
    sums = {"n_calls": 45, "prompt_tokens": INPUT + 7, "completion_tokens": OUTPUT + 7}
    rows = calls(lambda n, a, b: {"using": "gpt-4o", "tok": {"sent": a, "received": b}})
    assert totals([*rows, sums]).items() >= (TOTALS | {"doubts": []}).items()


@pytest.mark.parametrize(
    ("name", "field", "doubts"),
    [("think", "output_tokens", 0), ("reused", "input_tokens", 0), ("x", "input_tokens", 1)],
)
def test_the_total_shows_a_count_that_comes_on_top(totals, name, field, doubts):
    def row(n, sent, received):
        return call(n, sent, received) | {name: 40 + n % 2, "both": sent + received + 40 + n % 2}

    found = totals(calls(row))
    assert (found[field], len(found["doubts"])) == (TOTALS[field] + 30 * 40 + 15, doubts)


def test_one_call_settles_whether_the_output_includes_reasoning(totals):
    rows = [call(0, 90, received) | {"reasoning_tokens": 50} for received in (10, 700)]
    assert totals(rows)["output_tokens"] == 810


@pytest.mark.parametrize(
    "time",
    [
        {"when": "Tue Mar 10 10:53:20 2026"},
        {"stamp": "20260310_105320"},
        {"finished_at": "2026-03-10T10:53:20Z"},
    ],
)
def test_times_in_other_spellings(log, time):
    result = verify_logs(log.write([call(0, 9, 9) | time]))
    assert result["period"]["first"].startswith("2026-03-10T10:53:20")


def test_words_that_many_languages_share(totals):
    def row(n, sent, received):
        counts = {"tokens_pedido": sent, "tokens_resposta": received}
        return {"modelo_usado": "fast", **counts, "custo_usd": price(sent, received), "erro": ""}

    found = totals([*calls(row), {"modelo_usado": "fast", "erro": "sem resposta"}])
    assert (found["failed"], found["cost"]) == (1, pytest.approx(price(INPUT, OUTPUT)))


@pytest.mark.parametrize("sparse", [{"engine": "o3"}, {"tok_in": 70}])
def test_rows_that_may_be_calls_are_left_out_only_until_the_doubt_is_settled(log, tmp_path, sparse):
    rows = calls(lambda n, a, b: {"engine": "o3", "tok_in": a, "tok_out": b})
    guessed = verify_logs(path := log.write([*rows, {"ts": 1773150000} | sparse]))
    settled = verify_logs(path, config=settling(guessed, tmp_path))
    assert (guessed["calls"], settled["calls"], settled["mapping"]["doubts"]) == (30, 31, [])


def test_a_caches_hits_are_no_calls(totals):
    rows = calls(lambda *it: call(*it) | {"cached": False}) + [call(0, 0, 0) | {"cached": True}] * 3
    assert totals(rows)["calls"] == 30


def test_values_between_bars_need_no_keys(totals):
    lines = (
        f"10:00 | gpt-4o | in= {a} out= {b} | {'OK' if b else 'FAIL'} |\n"
        for a, b in [*SIZES, (0, 0)]
    )
    assert (
        totals("".join(lines).encode(), "a.log").items()
        >= (TOTALS | {"calls": 31, "failed": 1}).items()
    )


@pytest.mark.parametrize(
    "row",
    [
        {"event": "split", "model": "gpt-4o", "n_tokens": 2910},
        {"wallet": "0x20678afb", "tokens_in": 1593, "tokens_out": 237},
        {"grant": "refresh", "tokens_issued": 1, "token_ttl": 3600},
    ],
    ids=["a text's length", "coins", "access tokens"],
)
def test_other_tokens_are_refused(log, row):
    with pytest.raises(InputError, match="no row is"):
        verify_logs(log.write([row | {"ts": 1773140000 + n} for n in range(9)]))


@pytest.mark.parametrize(
    "second", [{"trial": "second"}, {"trial": "first", "model": "gpt-4o-mini"}]
)
def test_a_second_run_with_the_same_counts_is_no_repeat(totals, second):
    first = calls(lambda *it: call(*it) | {"trial": "first"})
    assert totals([row for it in first for row in (it, it | second)])["calls"] == 60


@pytest.mark.parametrize("more", [{"tool_choice": "auto"}, {"tool": "grep"}, {"type": "tool_call"}])
def test_a_providers_error_is_a_failed_call_whatever_its_row_says_of_tools(totals, more):
    failure = {"model": "gpt-4o", "error": "RateLimitError: 429"} | more
    assert totals([*calls(call), failure, failure])["failed"] == 2


@pytest.mark.parametrize("more", [{"status": "deduped"}, {"note": "API streaming, no usage"}])
def test_a_call_that_is_logged_as_no_failure_is_none(totals, more):
    rows = calls(lambda *it: call(*it) | {"status": "ok"})
    empty = call(0, 0, 0) | {"status": "ok"}
    assert totals([*rows, empty | {"status": "error"}, empty | more, empty | more])["failed"] == 1


def test_a_mapping_holds_no_users_name(log):
    rows = calls(lambda *it: call(*it) | {"user": "pat"})
    others = [{"user": "Madeup", "model": None}, call(0, 0, 0) | {"user": "Madeup"}] * 3
    assert "Madeup" not in str(verify_logs(log.write(rows + others))["mapping"])


def test_a_key_that_starts_over_with_each_run_still_joins_its_rows(totals):
    starts = calls(lambda n, a, _: {"n": f"c{n % 15}", "model": "o3", "tok_in": a})
    ends = calls(lambda n, _, b: {"n": f"c{n % 15}", "tok_out": b})
    rows = [row for pair in zip(starts, ends, strict=True) for row in pair]
    assert totals(rows).items() >= TOTALS.items()


def test_a_kind_that_turns_out_to_be_calls_counts_in_run_as_in_verify(tmp_path):
    log, project = tmp_path / "logs/a.jsonl", log_project(tmp_path)
    rows = calls(lambda *it: call(*it) | {"type": "answer"})
    append(log, as_lines([*rows, *[call(0, None, None) | {"type": "tool_use"}] * 3]).decode())
    assert run_steps(project, after(hours=1)).sources[0].totals.calls == 30
    later = [it | {"type": "tool_use", "ts": it["ts"] + 1} for it in rows[:3]]
    append(log.with_name("b.jsonl"), as_lines(later).decode())
    found = run_steps(project, after(hours=2)).sources[0].totals
    assert found.calls == verify_logs(log.parent)["calls"] == 36


def test_the_costs_of_conversations_that_only_grow_are_each_calls_own(totals):
    def row(n, _, received):
        sent = 1500 * (n % 15 + 1) + n
        return call(n, sent, received) | {
            "model": "ours",
            "chat": n // 15,
            "cost": price(sent, received),
        }

    rows = calls(row)
    assert totals(rows)["cost"] == pytest.approx(sum(it["cost"] for it in rows))


def test_a_word_for_failure_is_withdrawn_once_an_answered_call_has_it(tmp_path):
    log, project = tmp_path / "logs/a.jsonl", log_project(tmp_path)
    rows = calls(lambda *it: call(*it) | {"via": "batch"})
    append(log, as_lines([*rows, *[call(0, 0, 0) | {"via": "web"}] * 3]).decode())
    assert run_steps(project, after(hours=1)).sources[0].totals.failed == 3
    append(log.with_name("b.jsonl"), as_lines([rows[0] | {"via": "web"}]).decode())
    assert run_steps(project, after(hours=2)).sources[0].totals.failed is None


@pytest.mark.parametrize(("model", "output"), [("gemini-2.5-flash", 790), ("gpt-4o", 495)])
def test_geminis_thoughts_are_the_rest_of_its_total(log, model, output):
    row = {"model": model, "prompt_tokens": 1174, "completion_tokens": 495, "total_tokens": 1964}
    result = verify_logs(log.write([row]))
    is_reported = "usage_inconsistent" in result["finding_counts"]
    assert (result["output_tokens"], is_reported) == (output, model == "gpt-4o")


def test_calls_that_take_their_model_from_the_days_sum_around_them(totals):
    own = calls(lambda _, a, b: {"input_tokens": a, "output_tokens": b})
    day = {"total_calls": 30, "model": "o3", "input_tokens": INPUT, "output_tokens": OUTPUT}
    document = json.dumps({"2026-03": {"2026-03-10": day | {"calls": own}}}, indent=1)
    assert totals(document.encode(), "a.json").items() >= TOTALS.items()


def test_the_cost_of_calls_that_have_only_a_total(totals):
    rows = calls(lambda _, a, b: {"tokens_used": a + b, "estimated_cost": 0.25, "error": None})
    assert totals(rows)["cost"] == 7.5


def test_a_summary_of_usage_is_refused(log):
    counts = {"prompt_tokens": 450, "completion_tokens": 225}
    days = {f"2026-03-0{n}": counts | {"requests": 1} for n in (1, 2, 3)}
    summary = {"all": counts, "days": days, "models": {"o3": counts | {"requests": 3}}}
    with pytest.raises(InputError, match="no row is"):
        verify_logs(log.write([summary]))


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (1, 3, 0, 2)])
def test_the_order_of_columns_does_not_swap_the_counts(totals, order):
    head = ["ts", "MODÈLE", "TOKENS_ENVOYÉS", "TOKENS_REÇUS"]
    table = [head, *([1773140000, "ours", a, b] for a, b in SIZES)]
    lines = (",".join(str(row[n]) for n in order) + "\n" for row in table)
    assert totals("".join(lines).encode(), "a.csv").items() >= TOTALS.items()


def test_an_odd_text_among_the_statuses_hides_no_failure(totals):
    rows = calls(lambda n, *it: call(n, *it) | {"plan": "Included" if n else "<b>17 µm</b>"})
    assert totals([*rows, call(0, 0, 0) | {"plan": "Errored, No Charge"}])["failed"] == 1


def test_a_comment_is_no_unreadable_line(log):
    result = verify_logs(log.write(b"# exported by hand\n// on Monday\n" + as_lines(calls(call))))
    assert (result["calls"], result["rejected"]) == (30, 0)


def test_a_second_record_that_has_the_finish_reason_too_is_no_call(totals):
    rows = calls(lambda *it: call(*it) | {"event": "answer", "finish_reason": "stop", "ms": 90})
    twice = [row for it in rows for row in (it, it | {"event": "billed", "ms": None})]
    assert totals(twice).items() >= TOTALS.items()


def test_a_column_may_be_named_as_conditions_name_fields(totals):
    rows = calls(lambda *it: call(*it) | {"$kind": "turn"})
    assert totals([*rows, *[{"$kind": "click", "model": None}] * 9])["input_tokens"] == INPUT


def test_a_total_that_has_the_reasoning_too_is_not_taken_for_the_input(totals):
    def row(n, a, b):
        return {
            "llm": "o3",
            "tokens_up": a,
            "tokens_down": b - 8,
            "thought_tokens": 8,
            "z_tokens": a + b,
        }

    assert totals(calls(row)).items() >= TOTALS.items()


def test_a_row_that_raises_no_running_count_is_a_call_only_if_it_has_an_outcome(totals):
    rows = so_far()
    found = totals([*rows, rows[-1] | {"ts": 1773150000}, rows[-1] | {"error": "Timed out"}])
    assert found.items() >= (TOTALS | {"calls": 31, "failed": 1}).items()
