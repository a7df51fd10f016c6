"""Whatever the bytes: no crash, every line counted, and the same calls in bulk as one by one."""

import json
import re
from contextlib import closing
from operator import attrgetter
from unittest import mock

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from substrate_pipeline.calls.assembly import as_calls, joined, merge
from substrate_pipeline.calls.checks import contract_findings
from substrate_pipeline.calls.samples import ContractSamples, contract_samples, summarize
from substrate_pipeline.logs.files import json_lines
from substrate_pipeline.logs.files.documents import is_document
from substrate_pipeline.logs.fragments.making import FRAGMENTS, ReaderSettings
from substrate_pipeline.logs.mapping import Mapper
from substrate_pipeline.logs.reader import LogReader
from substrate_pipeline.logs.shapes.batch import CallFinder
from substrate_pipeline.logs.storage.finding import find_logs
from tests.calls.helpers import FLAT, SAMPLES, as_lines, completion, read_logs

ROWS = [row for rows in SAMPLES.values() for row in rows]
ROWS += [FLAT | {"preview": 'a "b"', "ts": 1780000000.25}, {"model": "m", "raw": "text"}] * 10
ROWS += [{"event": "tool_end", "model": "m", "output_tokens": None, "error": None}] * 5
TOKENS = [
    *["null", "true", "false", "0", "-1", "1.5", "20.0", "1e3", "1e999", "NaN", "007", "9" * 20],
    *["99999999999.50", "[]", "{}", "[1, 2]", '""', '" "', '"null"', '"12"', '"length"', '"é😀"'],
    *[r'"\\"', r'"\""', r'"\\\""', r'"\ud83d"', r'"\u0073top"', '"\t"', '"a, b: {c}"', '"load"'],
    *[f'"{"x" * 600}"', json.dumps(json.dumps(completion())), r'"\u007b\"done_reason\": 1}"'],
    *[json.dumps([completion()]), json.dumps([[FLAT]]), json.dumps(completion()), '[1, {"a": 1}]'],
]
VALUE = re.compile(r'(?<=: )(?:"(?:[^"\\]|\\.)*"|[\w.-]+)')


def members(value):
    """Yield each object or list within a value, with each of its keys or indexes."""
    for key in value if type(value) is dict else range(len(value)):
        yield value, key
        if type(value[key]) in (dict, list):
            yield from members(value[key])


@st.composite
def mutations(draw, line):
    if draw(st.booleans()):
        holder, key = draw(st.sampled_from([*members(row := json.loads(line))]))
        holder[key] = draw(st.sampled_from([..., ..., None, 0, "", "text", [], [None], {}]))
        if holder[key] is ...:
            del holder[key]
        return json.dumps(row)
    if draw(st.integers(0, 3)):
        start, end = draw(st.sampled_from([found.span() for found in VALUE.finditer(line)]))
        return line[:start] + draw(st.sampled_from(TOKENS)) + line[end:]
    start = draw(st.integers(0, len(line)))
    end = start + draw(st.sampled_from([0, 1, len(line)]))
    return line[:start] + draw(st.text('"\\{}[],: \r\0a1', max_size=2)) + line[end:]


@st.composite
def logs(draw):
    """Runs of rows that are alike, so that a layout learnt from one meets the others' changes."""
    lines = []
    for row in draw(st.lists(st.sampled_from(ROWS), min_size=1, max_size=2)):
        line = json.dumps(draw(st.sampled_from([row, {"ts": 1780000000, "response": row}])))
        lines += [line] * 2 + draw(st.lists(mutations(line), min_size=2, max_size=8))
    return ("\n".join(lines) + draw(st.sampled_from(["\n", "\r\n", ""]))).encode()


def one_by_one():
    """Has every row searched, as if no two had one shape."""
    return mock.patch.object(CallFinder, "_binding_of", return_value=None)


def never_searched():
    return mock.patch.object(CallFinder, "_search", side_effect=AssertionError)


def read(path, block_bytes=2**20, checkpoints=()):
    fragments, settings = [FRAGMENTS.to_frame()], ReaderSettings([], None, None, (), ())
    reader = LogReader(fragments.append, settings, 0, Mapper(settings).sampler)
    with closing(reader), mock.patch.object(json_lines, "BLOCK_BYTES", block_bytes):
        file = reader.read(find_logs([str(path)]).logs[0], "id", checkpoints)
    reader.flush()
    fragments += [frame.drop("span") for frame in reader.span_fragments]
    return as_calls(joined(pl.concat(fragments))).sort("call_key"), file


def assert_same_one_by_one(path, block_bytes):
    with one_by_one():
        singly = read(path)
    in_bulk = read(path, block_bytes)
    assert_frame_equal(in_bulk[0], singly[0])
    facts = attrgetter("lines", "rejects", "problem", "others.last_call_line", "checkpoint.hash")
    assert facts(in_bulk[1]) == facts(singly[1])


@settings(max_examples=25)
@given(content=logs(), block_bytes=st.sampled_from([2**20, 2**20, 1500]))
def test_lines_read_the_same_in_bulk_and_one_by_one(log, content, block_bytes):
    assert_same_one_by_one(log.write(content), block_bytes)


@pytest.mark.parametrize("row", [FLAT, completion(), {"model": "m", "raw": "text", "ts": 1}])
def test_they_agree_on_every_odd_value_in_every_place(log, row):
    line = json.dumps(row)
    odd = [line[: at.start()] + t + line[at.end() :] for at in VALUE.finditer(line) for t in TOKENS]
    assert_same_one_by_one(log.write("\n".join([line] * 400 + odd).encode()), 2**20)


@pytest.mark.parametrize("name", SAMPLES)
def test_they_agree_with_a_block_for_each_line(log, name):
    assert_same_one_by_one(log.write(SAMPLES[name] * 2), 1)


@pytest.mark.parametrize("cost", [0.25, 3, 1e-05, 1.5e-07, 0.00012, 1e16, 123456.789])
def test_they_agree_on_a_column_of_numbers(log, cost):
    rows = [FLAT | {"cost": each, "request_id": each} for each in (0.5, cost, 2, 0.5)]
    assert_same_one_by_one(log.write(rows), 2**20)


@pytest.mark.parametrize("odd", [0.0, 12.5, 20260506.0, 1780000000123.5, 5e10, -2.5, None])
def test_they_agree_on_columns_of_fractions_alone(log, odd):
    rows = [FLAT | {"cost": each, "ts": each} for each in (1780000000.25, odd) * 2]
    assert_same_one_by_one(log.write(rows), 2**20)


def test_they_agree_on_requests_that_choose_among_tools(log):
    tools = [{"name": name, "parameters": {"required": [name]}} for name in ("a", "é", "\ud83d")]
    call = {"message": {"tool_calls": [{"function": {"name": "a", "arguments": "{}"}}]}}
    answers = completion(), completion() | {"choices": [call | {"finish_reason": "tool_calls"}]}
    rows = [
        {
            "request": {"messages": [{"content": f"ask {n}"}], "tools": tools[n % 2 : n % 4]},
            "response": answers[n % 3 == 0] | {"id": f"id{n}"},
        }
        for n in range(100)
    ]
    calls, _ = read(path := log.write(rows))
    assert set(calls["tool_arguments"]) == {None, "valid", "off_schema"}
    assert_same_one_by_one(path, 2**20)


def test_a_streams_rows_keep_their_order_across_blocks(log):
    chunk = {"responseId": "r", "candidates": [{"content": {"parts": [{"text": "a"}]}}]}
    rows = [chunk | {"usageMetadata": {"promptTokenCount": n}} for n in (1, 2, "a", "b", "c", "d")]
    path = log.write([*rows, FLAT])
    calls, _ = read(path, block_bytes=len(json.dumps(rows[0])) * 7 // 2)
    assert calls["usage_problem"].drop_nulls().to_list() == [
        "input_tokens is `a`, which is no count"
    ]


def test_strings_that_come_late_are_still_read_in_bulk(log):
    models = [f"model {n // 3}" for n in range(90)] + ["", "é" * 99]
    with never_searched():
        calls, _ = read(log.write([FLAT | {"model": model} for model in models]), 600)
    assert calls.sort("line")["model"].to_list() == [model or None for model in models]


def test_they_agree_on_lists_that_grow(log):
    rows = [FLAT | {"request_tags": [f"tag{n}:x" for n in range(count)]} for count in range(11)]
    calls, _ = read(path := log.write(rows), block_bytes=1)
    assert calls["tags"].n_unique() == 9
    assert_same_one_by_one(path, 1)


def test_a_key_that_looks_like_code_is_only_a_key(log):
    keys = ("x); raise SystemExit #", "__class__", "'", "{0}", "v0")
    rows = [FLAT | {key: {key: FLAT["model"], "model": "m"}} for key in keys * 2]
    assert_same_one_by_one(log.write(rows), 2**20)


def test_they_agree_on_failures_and_empty_answers_among_answers(log):
    failure = {"request": {"model": "gpt-4o"}, "response": None, "error": "Timeout"}
    answers = [
        {"request": {"model": "gpt-4o"}, "response": completion(content=c)} for c in ("a", "")
    ]
    assert_same_one_by_one(log.write([*answers, failure] * 4), 2**20)


@settings(max_examples=25)
@given(contents=st.lists(logs(), min_size=2, max_size=4))
def test_short_logs_read_the_same_together_and_line_by_line(log, contents):
    paths = [log.write(content, f"{number}.jsonl") for number, content in enumerate(contents)]
    together = read_logs(paths)
    with one_by_one():
        singly = read_logs(paths)
    assert_frame_equal(together.calls, singly.calls)
    facts = attrgetter("lines", "rejects", "others.first_call_line", "others.last_call_line")
    assert [*map(facts, together.files)] == [*map(facts, singly.files)]


def test_logs_of_one_line_each_are_read_in_bulk(log):
    paths = [log.write([FLAT | {"request_id": f"{n}"}], f"{n}.jsonl") for n in range(9)]
    with never_searched():
        calls = read_logs(paths).calls
    assert calls["file", "line", "request_id"].rows() == [(str(p), 1, p.stem) for p in paths]


def test_ordinary_rows_are_really_read_in_bulk(log):
    with never_searched():
        assert read(log.write([FLAT, completion()] * 5))[0].height == 10


@settings(max_examples=40)
@given(
    content=st.lists(st.binary(max_size=30) | logs(), max_size=2).map(b"\n".join),
    opening=st.sampled_from([b"", b"", b"", b"[", b"\x1f\x8b", b"PAR1", b"model,finish_reason\n"]),
)
def test_any_bytes_give_calls_or_rejects_and_the_lines_add_up(log, content, opening):
    name = "a.csv" if b"," in opening else "a.jsonl"
    _, file = log.read(data := opening + content, name)
    assert len(file.rejects) == file.lines["rejected"]
    if not (opening or file.problem or is_document(data)):
        assert file.lines.total() == len(data.rstrip(b"\0").splitlines())


@settings(max_examples=15)
@given(content=logs())
def test_whatever_is_read_can_be_checked(log, content):
    checked = log.checked(content)
    contract_findings(checked)
    assert summarize(ContractSamples.checked(contract_samples(checked))).calls == checked.height


@pytest.mark.parametrize("name", ["anthropic_events", "bedrock_events", "ollama_chat"])
def test_a_log_that_grows_gives_the_calls_of_the_whole(log, name):
    rows, stored, checkpoints = [FLAT, *SAMPLES[name], completion()], [], []
    for end in range(1, len(rows) + 1):
        calls, file = read(log.write(as_lines(rows[:end])), checkpoints=checkpoints)
        stored.append(calls)
        checkpoints = [file.checkpoint] if file.checkpoint else checkpoints
    assert file.was_resumed
    assert file.lines.total() == len(rows)
    whole, _ = read(log.write(rows))
    assert_frame_equal(merge(pl.concat(stored)).sort("call_key"), whole)
