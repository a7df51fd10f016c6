"""Identical lines in two logs are one call where the logs overlap, and two where they do not."""

import json
import random
from datetime import timedelta

import pytest

from tests.calls.nights import stored_after
from tests.support.logs import NOON, after, append, call
from tests.support.steps import read_logs

REREAD = '[formats.warm_up]\nis_call = false\nmatch = [{ model = "warm-up" }]\n'


def line(tokens, seconds=None):
    row = {"model": "m", "prompt_tokens": tokens, "completion_tokens": 1, "finish_reason": "stop"}
    time = {} if seconds is None else {"ts": (NOON + timedelta(seconds=seconds)).isoformat()}
    return json.dumps(time | row) + "\n"


def traffic(count, *, kinds=10**6, every=None, seed=0):
    """Lines with so many different contents, and with a time if they come `every` so often."""
    chance = random.Random(seed)
    return [
        line(chance.randrange(kinds), None if every is None else int(n * every * 1000) / 1000)
        for n in range(count)
    ]


def whole_seconds(count, per_second, seed=0, kinds=10**6):
    chance = random.Random(seed)
    return [line(chance.randrange(kinds), n // per_second) for n in range(count)]


PRECISE, COARSE = traffic(100, every=7.137), whole_seconds(100, 3)
DAYS_APART = traffic(10, every=86400)
VARIED, FEW_KINDS = traffic(100), traffic(200, kinds=4)
BUSY = [traffic(300, kinds=2, every=0.0004, seed=seed) for seed in (1, 2)]
TIMED = {
    "exports that overlap": ([PRECISE[:60], PRECISE[40:]], 100),
    "exports that share one line": ([PRECISE[:41], PRECISE[40:]], 100),
    "exports by two filters": ([PRECISE[::2], PRECISE[::3]], 67),
    "three rolling exports": ([COARSE[:50], COARSE[20:80], COARSE[40:]], 100),
    "exports cut within a second": ([COARSE[:61], COARSE[41:]], 100),
    "an export with the newest first": ([COARSE[:60], COARSE[:39:-1]], 100),
    "a filtered export": ([COARSE, COARSE[5::7]], 100),
    "exports with a call a day": ([DAYS_APART[:6], DAYS_APART[3:]], 10),
    "replicas": ([whole_seconds(90, 3, seed, kinds=5) for seed in (1, 2, 3)], 270),
    "busy replicas with precise times": (BUSY, 600),
    "a rotation within a second": ([[line(1, 0), line(7, 1)], [line(7, 1), line(2, 2)]], 4),
}
UNTIMED = {
    "untimed days": ([[line(first), *[line(12)] * 5] for first in (50, 70)], 12),
    "untimed days of few kinds": ([traffic(80, kinds=4, seed=seed) for seed in (1, 2, 3)], 240),
    "untimed days that meet on a common line": ([[line(1), line(2)], [line(2), line(3)]], 4),
    "two runs that mostly agree": ([VARIED, [*VARIED[:50], line(0), *VARIED[51:]]], 200),
    "an untimed copy": ([FEW_KINDS[:3], FEW_KINDS[:3]], 3),
    "an untimed start": ([FEW_KINDS[:2], FEW_KINDS], 200),
    "untimed exports that overlap": ([VARIED[:60], VARIED[40:]], 100),
    "the same with few kinds of line": ([FEW_KINDS[:120], FEW_KINDS[80:]], 200),
    "an untimed log, sorted": ([VARIED, sorted(VARIED)], 100),
    "two untimed logs, and both in one": ([VARIED[:50], VARIED[50:], VARIED], 100),
}


# Timed logs are compared in pairs, so their cases can share a source. For untimed ones, all the
# lines of a source decide what is chance.
SOURCES = {"timed": TIMED} | {name: {name: case} for name, case in UNTIMED.items()}


def calls_after(folder, night, settings=""):
    return stored_after(folder, night, settings).height


def write(folder, file, name, lines):
    """Write one log of a case, with the case's name as the model."""
    append(folder / name / f"{file}.jsonl", *(each.replace('"m"', f'"{name}"') for each in lines))


def by_case(calls):
    assert calls["call_key"].is_unique().all()
    return dict(calls["model"].value_counts().rows())


@pytest.mark.parametrize("cases", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("direction", [1, -1], ids=["forwards", "backwards"])
def test_logs_that_are_read_together(tmp_path, cases, direction):
    for name, (logs, _) in cases.items():
        for number, lines in enumerate(logs[::direction]):
            write(tmp_path, number, name, lines)
    expected = {name: calls for name, (_, calls) in cases.items()}
    assert by_case(read_logs([tmp_path]).calls) == expected


@pytest.mark.parametrize("cases", SOURCES.values(), ids=SOURCES)
def test_logs_that_arrive_on_different_nights_and_are_later_read_again(tmp_path, cases):
    for night in range(max(len(logs) for logs, _ in cases.values())):
        for name, (logs, _) in cases.items():
            if night < len(logs):
                write(tmp_path / "logs", 9 - night, name, logs[night])
        stored = stored_after(tmp_path, night)
    for first in tmp_path.glob("logs/*/9.jsonl"):
        first.unlink()
    expected = {name: calls for name, (_, calls) in cases.items()}
    assert by_case(stored) == by_case(stored_after(tmp_path, 5, REREAD)) == expected


@pytest.mark.parametrize(
    ("before", "later", "calls"),
    [
        (*UNTIMED["untimed days"][0], 12),
        (*UNTIMED["untimed days of few kinds"][0][:2], 160),
        (FEW_KINDS[:120], FEW_KINDS[80:], 200),
        (VARIED[:4], [VARIED[0], *VARIED[2:5]], 5),
        (PRECISE[:60], PRECISE[40:], 100),
    ],
    ids=["another day", "the same with few kinds", "trimmed", "edited", "the next export"],
)
def test_a_log_that_is_written_over(tmp_path, before, later, calls):
    append(log := tmp_path / "logs" / "app.jsonl", *before)
    calls_after(tmp_path, 0)
    log.write_text("".join(later))
    assert calls_after(tmp_path, 1) == calls_after(tmp_path, 2, REREAD) == calls


@pytest.mark.parametrize("seconds", [None, 0])
@pytest.mark.parametrize("short", ["a.jsonl", "b.jsonl"])
def test_a_log_that_only_began_like_another_gets_its_calls_back(tmp_path, short, seconds):
    twin, one, other = (line(tokens, seconds) for tokens in (1, 2, 3))
    for name in ("a.jsonl", "b.jsonl"):
        append(tmp_path / "logs" / name, twin, "" if name == short else one)
    assert calls_after(tmp_path, 0) == 2
    append(tmp_path / "logs" / short, other)
    assert calls_after(tmp_path, 1) == 4


def test_exports_that_spell_their_lines_differently_overlap_too(tmp_path):
    for name, numbers in (("a.jsonl", range(6)), ("b.jsonl", range(4, 10))):
        times = (after(milliseconds=1 + 700 * number) for number in numbers)
        append(tmp_path / name, *(call("r", at, index=row) for row, at in enumerate(times)))
    assert read_logs([tmp_path]).calls.height == 10
