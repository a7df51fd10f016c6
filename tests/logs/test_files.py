"""The same three calls, in every kind of file."""

import gzip
import io
import json
import os
import threading

import polars as pl
import pytest

from tests.calls.helpers import FLAT, as_lines, outcomes

ROWS = [FLAT, FLAT | {"finish_reason": "length"}, FLAT]
EXPECTED = [(row["finish_reason"], 1200, 20, False) for row in ROWS]
LINES = as_lines(ROWS)
CSV = pl.DataFrame(ROWS).write_csv().encode()


def parquet():
    file = io.BytesIO()
    typed = pl.col("ts").str.to_datetime(time_zone="UTC"), pl.col("prompt_tokens").cast(float)
    pl.DataFrame(ROWS).with_columns(*typed, image=b"\xff").write_parquet(file)
    return file.getvalue()


FILES = {
    "bom.jsonl": b"\xef\xbb\xbf" + LINES,
    "crlf.jsonl": LINES.replace(b"\n", b"\r\n"),
    "cr.jsonl": LINES.replace(b"\n", b"\r"),
    "blank-lines.jsonl": b"\n" + LINES.replace(b"\n", b"\n \n"),
    "no-final-newline.jsonl": LINES.rstrip(),
    "quoted-counts.jsonl": LINES.replace(b"1200", b'"1,200"'),
    "nan.jsonl": as_lines(row | {"cost": float("nan")} for row in ROWS),
    "half-an-emoji.jsonl": as_lines(row | {"preview": "\ud83d"} for row in ROWS),
    "cut-bytes.jsonl": LINES.replace(b"{", b'{"preview": "\xf0\x9f", '),
    "copy-truncated.log": b"\0" * 5000 + LINES,
    "events.sse": b": ping\n" + LINES.replace(b"{", b"event: chunk\ndata: {") + b"data: [DONE]\n",
    "x[1] é *.jsonl": LINES,
    os.fsdecode(b"latin-\xe9.jsonl"): LINES,
    "app.jsonl.gz": gzip.compress(LINES),
    "gzipped-in-two": gzip.compress(LINES[:50]) + gzip.compress(LINES[50:]),
    "array.json": json.dumps(ROWS).encode(),
    "pretty-array.json": json.dumps(ROWS, indent=2).encode(),
    "pretty-export.json": json.dumps({"data": ROWS}, indent=2).encode(),
    "pretty-objects.json": "\n".join(json.dumps(row, indent=0) for row in ROWS).encode(),
    "plain.csv": CSV,
    "excel.CSV": b"\xef\xbb\xbfsep=;\r\n" + CSV.replace(b",", b";").replace(b"\n", b"\r\n"),
    "titled.csv": b"Model,phi-4\n\n" + CSV + b",,,,,\n",
    "totals.csv": CSV + b"Total,,1536,3600,60,\n",
    "units.csv": CSV.replace(b"\n", b"\nms,$,-,(tokens),[tokens],\n", 1),
    "spaced.csv": CSV.replace(b",", b", ").replace(b"phi-4", b'"phi, 4"'),
    "line-breaks.csv": CSV.replace(b"phi-4", b'"phi\n4"'),
    "tabs.tsv.gz": gzip.compress(CSV.replace(b",", b"\t")),
    "export.parquet": parquet(),
}


@pytest.mark.parametrize("name", FILES, ids=ascii)
def test_ordinary_mess_gives_the_clean_result(log, name):
    calls, file = log.read(FILES[name], name)
    assert outcomes(calls) == EXPECTED
    assert set(calls["started_at"].dt.to_string("%FT%TZ")) == {FLAT["ts"]}
    assert (file.rejects, file.problem) == ([], None)


HEADER, FIRST, *REST = CSV.splitlines(keepends=True)
BAD_LINES = {
    "cut.jsonl": (b'{"model": "ph\n' + LINES, 1, "invalid JSON: unterminated string at column 11"),
    "two-writers.jsonl": (LINES + b"{}{}\n", 4, "invalid JSON: extra data at column 3"),
    "number.jsonl": (LINES + b"7\n", 4, "not a JSON object"),
    "array.json": (b'[\n{"a": oops},\n' + LINES + b"]", 2, "invalid JSON: expecting value"),
    "wide.csv": (CSV + FIRST.replace(b"\n", b",x\n"), 5, "7 cells under 6 headings"),
    "quote.csv": (HEADER + b'"' + FIRST + FIRST + b"".join(REST), 2, "invalid CSV"),
}


@pytest.mark.parametrize("name", BAD_LINES)
def test_a_bad_line_is_rejected_and_the_rest_is_read(log, name):
    content, line, reason = BAD_LINES[name]
    calls, file = log.read(content, name)
    assert outcomes(calls) == EXPECTED
    assert [(r.line, r.reason[: len(reason)]) for r in file.rejects] == [(line, reason)]


@pytest.mark.parametrize(
    ("row", "is_read"),
    [
        ("m,100,0,5,105", True),
        ("m,100,0,5.0,105.0", True),
        ("m,100,,", True),
        ("m,100,0,5", True),
        ("m,100,5,105,0.0003", False),
    ],
)
def test_a_short_row_is_read_unless_its_counts_have_moved(log, row, is_read):
    header = "model,input_tokens,cached_tokens,output_tokens,total_tokens,cost\n"
    _, file = log.read(f"{header}m,100,0,5,105,0.0003\n{row}\n".encode(), "a.csv")
    reason = f"{row.count(',') + 1} cells under 6 headings"
    assert [reject.reason for reject in file.rejects] == ([] if is_read else [reason])


def test_a_last_line_still_being_written_is_not_rejected(log):
    assert log.read(LINES + b'{"model": "ph')[1].lines == {"call": 3, "unfinished": 1}


UNREADABLE = {
    "cut.gz": (gzip.compress(LINES)[:-20], "damaged or unfinished gzip"),
    "cut.parquet": (parquet()[:-20], "not readable as Parquet"),
    "wide.jsonl": (LINES.decode().encode("utf-16"), "save it as UTF-8"),
    "twice.csv": (b"model,finish_reason,finish_reason\n", "two columns have the same heading"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_file_is_named_with_the_cause(log, name):
    content, cause = UNREADABLE[name]
    problem = str(log.read(content, name)[1].problem)
    assert name in problem
    assert cause in problem


def test_a_pipe_is_read(substrate, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(LINES)], daemon=True).start()
    assert substrate("verify", pipe, "--json").json["calls"] == 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"model": "m", "prompt_tokens": "１２", "ts": "２０２６-05-06"}'),
        ("a.json", '[\n{"model": "m", "prompt_tokens": 12, "ts": "2026-05-06"}\n]'),
        ("a.csv", "model,prompt_tokens,ts\nm,１２,2026-05-06"),
    ],
)
def test_a_markdown_fence_and_full_width_digits_change_nothing(log, name, text):
    calls, file = log.read(f"```{name[2:]}\n{text}\n```\n".encode(), name)
    assert (calls["input_tokens"].to_list(), calls["day"].item().day, file.rejects) == ([12], 6, [])


def test_marks_and_brackets_of_other_scripts_belong_to_a_name_or_a_status(log):
    rows = [f"gpt-4o,{90 + n * 7 % 11},{9 + n % 4},पूर्ण\n" for n in range(12)] + [
        "gpt-4o,,,error\n"
    ] * 2
    header = "model,Input \uff08tokens\uff09,Output \uff08tokens\uff09,status word\n"
    calls = log.calls((header + "".join(rows)).encode(), "a.csv")
    assert (calls["input_tokens"][0], calls["error"].count()) == (90, 2)


def test_a_no_break_space_may_part_a_date_from_its_time(log):
    line = "2026-03-02\u00a009:04:42 INFO model=gpt-4o prompt_tokens=5 completion_tokens=2\n"
    assert log.calls(line.encode(), "a.log")["started_at"].item().minute == 4
