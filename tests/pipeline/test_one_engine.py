"""`run`, fed a log in pieces over several nights, says what `verify` says of the whole."""

import gzip
import json
import os
import random

import pytest

from substrate_pipeline import verify_logs
from substrate_pipeline.chain.linking import LINKED_DAYS
from substrate_pipeline.pipeline.source import days as batching
from substrate_pipeline.store import memory
from tests.support.logs import NOON, after, append, call, log_project, truncated
from tests.support.steps import run_steps
from tests.support.traffic import DAYS, Traffic, as_csv, span

WARM_UP = '[formats.warm_up]\nis_call = false\nmatch = [{ model = "warm-up" }]\n'
ONLY_IN_VERIFY = ("stale_waivers", "chain_file", "rules_off")
UNLINKED = {"nothing_checked": 1}  # The chain can judge no call of such a log.
SEEDS = range(int(os.environ.get("SUBSTRATE_SEEDS", 3)))


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "app.jsonl"


class Nights:
    def __init__(self, folder):
        self.folder, self.settings, self.as_of = folder, "", NOON

    def run(self, **span):
        self.as_of = after(**span) if span else self.as_of
        project = log_project(self.folder, f"open_days = 999\n{self.settings}")
        return run_steps(project, self.as_of).sources[0].totals.as_json()

    def verify(self, logs="logs"):
        files = {name: self.folder / f"{name}.toml" for name in ("chain", "substrate")}
        result = verify_logs(
            self.folder / logs, chain=files["chain"], config=files["substrate"], as_of=self.as_of
        )
        return {key: value for key, value in result.items() if key not in ONLY_IN_VERIFY}

    def agreed(self, **span):
        """The calls and finding counts, on which the two must agree as on all else."""
        ran = self.run(**span)
        assert ran == self.verify()
        return ran["calls"], ran["finding_counts"]


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path)


@pytest.mark.parametrize(
    ("days", "findings"), [(2, {}), (LINKED_DAYS, {}), (LINKED_DAYS + 1, {"missed_retry": 1})]
)
def test_a_retry_is_linked_across_a_week_of_other_traffic(log, nights, days, findings):
    append(log, truncated("r"))
    assert nights.agreed(hours=1) == (1, {"missed_retry": 1})
    append(log, *(call(f"other {day}", after(days=day)) for day in range(1, days)))
    nights.run(days=days - 1, hours=1)
    append(log, call("r", after(days=days), attempt=2, max_tokens=400))
    assert nights.agreed(days=days, hours=1) == (days + 1, findings)


@pytest.mark.parametrize("file", ["app.jsonl", "next.jsonl"])
def test_attempts_count_from_zero_on_a_day_that_shows_none(log, nights, file):
    append(log, call("a", attempt=0), call("b", attempt=0))
    nights.run(hours=1)
    append(log.with_name(file), truncated("cut off", after(days=30), attempt=1))
    assert nights.agreed(days=31) == (3, {})


def test_a_log_that_counts_from_one_is_not_shifted_by_another(log, nights):
    append(log, *(call(n, attempt=0) for n in range(9)))
    append(log.with_name("other.jsonl"), call("a"), call("b"), truncated("c"))
    assert nights.agreed(hours=1) == (12, {"missed_retry": 1})


def test_a_format_that_says_a_line_is_no_call_removes_its_call(log, nights):
    append(log, call("a"), call("w", model="warm-up", finish_reason="eos"))
    assert nights.agreed(hours=1) == (2, {"undocumented_finish_reason": 1})
    nights.settings = WARM_UP
    assert nights.agreed(hours=2) == (1, {})
    nights.settings = ""
    assert nights.agreed(hours=3) == (2, {"undocumented_finish_reason": 1})


def test_a_csv_that_was_read_in_the_middle_of_a_word(log, nights):
    text, log = as_csv([call("a"), call("b")]), log.with_suffix(".csv")
    append(log, text.removesuffix("op\n"))
    assert nights.agreed(hours=1) == (2, {"undocumented_finish_reason": 1})
    append(log, "op\n")
    assert nights.agreed(hours=2) == (2, {})


@pytest.mark.parametrize("response", [None, "shared-id"])
@pytest.mark.parametrize("order", [1, -1], ids=["the parent later", "the child later"])
def test_nested_spans_in_two_nights_files_are_one_call(log, nights, order, response):
    lines = [span("inner", "outer", response=response), span("outer", None, NOON, "eos", response)]
    first, second = lines[::order]
    append(log, first)
    nights.run(hours=1)
    append(log.with_name("next.jsonl"), second)
    assert nights.agreed(days=1) == (1, UNLINKED)
    append(log, span("another"))
    assert nights.agreed(days=2) == (2, UNLINKED)


@pytest.mark.parametrize(
    "fields", [{}, {"response_id": "id"}, {"request_id": None}], ids=["flat", "ids", "times"]
)
@pytest.mark.parametrize("rotated", [False, True])
def test_prompts_that_are_redacted_in_place(log, nights, fields, rotated):
    def lines(prompt):
        own = [{key: value and f"{value}{n}" for key, value in fields.items()} for n in (1, 2)]
        return call("a", prompt=prompt, **own[0]) + truncated("r", prompt=prompt * 2, **own[1])

    append(log, lines("my secret"))
    expected = nights.agreed(hours=1)
    assert expected == (2, UNLINKED if "request_id" in fields else {"missed_retry": 1})
    if rotated:
        log = log.rename(log.with_name("app.jsonl.1"))
        nights.run(hours=2)
    log.write_text(lines("my XXXXXX"))
    assert nights.agreed(hours=3) == expected


def feed(nights, rng, files):
    """Write the files in turn, as `app` and then rotated, with a night after each random piece."""
    folder = nights.folder / "logs"
    folder.mkdir()
    for number, (ending, text) in enumerate(files):
        live, data = folder / f"app{ending}", text.encode()
        cuts = [rng.randrange(len(data) + 1) for _ in range(rng.randint(1, 3))]
        cuts = [data.rfind(b"\n", 0, cut) + 1 if rng.random() < 0.4 else cut for cut in cuts]
        for cut in [*sorted(cuts), len(data)]:
            live.write_bytes(data[:cut])
            # A call with no time is filed under the day on which its log was written.
            os.utime(live, (NOON.timestamp(),) * 2)
            if cut < len(data) or rng.random() < 0.5:
                nights.run(days=(nights.as_of - NOON).days + rng.randint(0, 5), hours=1)
        if number < len(files) - 1:
            rotated = live.rename(folder / f"app{ending}.{number}")
            if rng.random() < 0.4:
                packed = folder / f"{rotated.name}.gz"
                packed.write_bytes(gzip.compress(data))
                os.utime(packed, (NOON.timestamp(),) * 2)
                rotated.unlink()


def placeless(result):
    """Without where each finding was first seen, which for a rotated log has another name."""
    findings = [
        {key: value for key, value in finding.items() if key not in ("file", "line")}
        for finding in result["findings"]
    ]
    # A bad line is named by its number, and filed under the day on which it was first read.
    told = (f["rule"] if f["rule"] == "unreadable_line" else json.dumps(f) for f in findings)
    incidents = [
        incident
        | {"example": None}
        | ({"began": None} if "unreadable_line" in incident["rules"] else {})
        for incident in result["incidents"]
    ]
    return result | {"findings": sorted(told), "incidents": incidents}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["json lines", "csv", "array"])
def test_any_log_in_any_pieces(tmp_path, nights, monkeypatch, kind, seed):
    rng = random.Random(f"{kind} {seed}")
    kinds = ["request", "request", "twins"]
    if kind == "json lines":
        kinds += ["stream", "stream_without_ids", "nested_spans", "noise", "reused_id"]
    groups = Traffic(rng).groups(kinds)
    nights.settings = rng.choice(["", "", 'request_key = "request_id"'])

    def as_file(groups):
        lines = "".join(groups).splitlines()
        if kind == "csv":
            return ".csv", as_csv(lines, ending)
        if kind == "array":
            return ".json", json.dumps(list(map(json.loads, lines)), indent=indent)
        return ".jsonl", "".join(groups).replace("\n", ending)

    ending, indent = rng.choice(["\n", "\r\n"]), rng.choice([None, 2])
    ends = sorted(rng.sample(range(1, len(groups)), rng.choice([0, 0, 1, 2])))
    pieces = [groups[a:b] for a, b in zip([0, *ends], [*ends, None], strict=True)]
    with monkeypatch.context() as small:
        small.setattr(batching, "ROWS_PER_BATCH", rng.choice([12, 10**6]))
        small.setattr(memory, "ROWS_IN_MEMORY", rng.choice([4, 10**6]))
        feed(nights, rng, [as_file(piece) for piece in pieces])
        ran = nights.run(days=max(4 * DAYS, (nights.as_of - NOON).days + 1))
    assert ran["calls"]
    assert placeless(ran) == placeless(nights.verify())
    if not ends:
        places = [
            [(f.get("file"), f.get("line")) for f in r["findings"]] for r in (ran, nights.verify())
        ]
        assert places[0] == places[1]
