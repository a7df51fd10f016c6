import json
import tracemalloc

import pytest

from substrate_pipeline.logs.files import json_lines
from substrate_pipeline.logs.shapes import recognition
from tests.calls.helpers import FLAT, as_lines

LINE = as_lines([FLAT])


def nested(levels, leaf="1"):
    inner = "[" * (levels - 1) + leaf + "]" * (levels - 1)
    return f'{{"finish_reason": "stop", "extra": {inner}}}\n'.encode()


@pytest.mark.parametrize("opening", [b"", b"[]\n"], ids=["lines", "document"])
@pytest.mark.parametrize("leaf", ["1", "NaN"], ids=["strict", "lenient"])
def test_every_parser_has_the_same_nesting_limit(log, opening, leaf):
    depths = (500, 2000, 100_000)
    calls, file = log.read(opening + b"".join(nested(n, leaf) for n in depths) + LINE)
    assert calls.height == 2
    assert [reject.reason for reject in file.rejects] == ["nested too deeply"] * 2


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [("a.jsonl", LINE, LINE), ("a.csv", b"model,finish_reason\nm,stop\n", b"m,stop\n")],
)
def test_a_line_past_the_limit_is_never_held_in_memory(log, monkeypatch, name, before, after):
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 2**14)
    monkeypatch.setattr(json_lines, "MAX_LINE_BYTES", 2**16)
    path = log.write(before + b"x" * 2**24 + b"\n" + after, name)
    monkeypatch.setattr(log, "write", lambda *_: path)
    log.read(None)
    tracemalloc.start()
    calls, file = log.read(None)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    line = before.count(b"\n") + 1
    assert calls["line"].to_list() == [line - 1, line + 1]
    assert [(r.line, r.reason) for r in file.rejects] == [(line, json_lines.TOO_LONG_REASON)]
    assert peak < 2**22


def test_a_line_with_a_large_image_is_read(log):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 20 * 2**20}}
    assert log.calls([FLAT, FLAT | {"messages": [{"content": [image]}]}, FLAT]).height == 3


def test_an_integer_of_thousands_of_digits_is_flagged_and_its_call_is_read(log):
    calls = log.calls(LINE.replace(b"1200", b"9" * 5000))
    assert "no count" in calls["usage_problem"].item()


def test_keys_and_values_that_differ_on_every_row_are_not_matched_again(monkeypatch):
    matched, levels_of = [], recognition.levels_of
    monkeypatch.setattr(recognition, "levels_of", lambda *a: matched.append(a) or levels_of(*a))
    recogniser = recognition.Recogniser({})
    for n in range(100):
        row = FLAT | {"seen": {f"user{n}": 1}, "name": f"job{n}", "type": f"kind{n}"}
        assert recogniser.bind(recogniser.leaves(row)).format == "flat"
    assert len(matched) == 1


MANY_BAD_LINES = {
    "a.jsonl": b'{"model": "ph\n' * 5000 + LINE,
    "a.json": b"[\n" + b'{"model": "ph\n' * 5000 + json.dumps(FLAT).encode() + b"]",
    "a.csv": b"model,finish_reason\n" + b'a","b\n' * 5000 + b"m,stop\n",
}


@pytest.mark.parametrize("name", MANY_BAD_LINES)
def test_thousands_of_bad_lines_are_each_rejected(log, name):
    calls, file = log.read(MANY_BAD_LINES[name], name)
    assert (calls.height, len(file.rejects)) == (1, 5000)
