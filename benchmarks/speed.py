"""Substrate beside its peers, as whole processes, interleaved: `python -m benchmarks.speed DIR`.

DIR keeps the generated files, about 11 GB with the stores. Give the names of some groups after it
to run only those: `verify`, `files`, `small`, `large`, `store`, `quiet`, `history` or `plan`. If
`SUBSTRATE_PEER` is the Python of another release's environment, `plan` compares the two releases.
`verify` has one more case if `SUBSTRATE_CORPUS` is set.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.generate import (
    DATA,
    flat_rows,
    litellm_rows,
    request_rows,
    router_rows,
    write_log,
    write_plans,
)
from benchmarks.stdlib_peer import RULES

ROUNDS = 5
SUBSTRATE = (sys.executable, "-m", "substrate_pipeline")
CHAIN = ("--chain", DATA / "chain.toml")
_CONVERT = (
    "import duckdb, sys; "
    "duckdb.execute('copy (from read_json($1)) to $2 (format parquet)', sys.argv[1:])"
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    output: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def timed(*command: object) -> Timing:
    began = time.perf_counter()
    arguments = [str(argument) for argument in command]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(arguments)}")
    return Timing(time.perf_counter() - began, usage.ru_maxrss / 1024, output)


def interleaved(
    work: Mapping[str, Callable[[], Timing]], rounds: int = ROUNDS
) -> dict[str, Timing]:
    """Each one's median time and highest peak, over rounds in which all take a turn."""
    results = [{name: run() for name, run in work.items()} for _ in range(rounds)]
    return {
        name: Timing(
            median(result[name].seconds for result in results),
            max(result[name].megabytes for result in results),
            results[-1][name].output,
        )
        for name in work
    }


def row(work: str, ours: Timing, peer_name: str, peer: Timing) -> None:
    cells = [work, f"{ours.seconds:.2f} s", f"{ours.megabytes:,.0f} MB", peer_name]
    cells += [f"{peer.seconds:.2f} s", f"{ours.seconds / peer.seconds:.2f}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def verify(folder: Path) -> None:
    flat = write_log(folder / "flat.jsonl", flat_rows(10**6, days=3))
    dirty = write_log(folder / "dirty.jsonl", flat_rows(10**6, days=3), bad_share=0.001)
    litellm = write_log(folder / "litellm-whole.jsonl", litellm_rows(20_200, with_price_map=True))
    cut = write_log(folder / "litellm-cut.jsonl", litellm_rows(58_000, with_price_map=False))
    requests = write_log(folder / "requests.jsonl", request_rows(42_000))
    _verify("`verify`, 300 MB of LiteLLM rows", litellm, litellm)
    _verify("`verify`, 300 MB of them without the price map", cut, cut)
    _verify("`verify`, 300 MB of requests and responses", requests, requests)
    if corpus := os.environ.get("SUBSTRATE_CORPUS"):
        rows = router_rows(Path(corpus, "logs/dispatchers/litellm_correct/log.jsonl"), 95_000)
        router = write_log(folder / "router.jsonl", rows)
        _verify("`verify`, 300 MB of a router's short rows", router, router)
    _verify("`verify`, 1M flat rows", flat, flat, *CHAIN)
    _verify("`verify`, 0.1% bad lines", dirty, flat, *CHAIN)


def _verify(work: str, log: Path, clean: Path, *options: object) -> None:
    took = interleaved(
        {
            "ours": lambda: timed(*SUBSTRATE, "verify", log, *options, "--json"),
            "DuckDB": lambda: timed(sys.executable, "-c", _CONVERT, clean, log.with_name("out")),
        }
    )
    ours, plain = took["ours"].json, timed(sys.executable, "-m", "benchmarks.stdlib_peer", log).json
    shared = {rule: n for rule, n in ours["finding_counts"].items() if rule in RULES}
    if (ours["calls"], shared) != (plain["calls"], plain["finding_counts"]):
        raise SystemExit(f"{work}: {ours['finding_counts']} is not the peer's result, {plain}")
    row(work, took["ours"], "DuckDB", took["DuckDB"])


def files(folder: Path) -> None:
    """The same rows in 3,000 files and in one."""
    whole, many = write_log(folder / "joined.jsonl", flat_rows(300_000)), folder / "many"
    many.mkdir(exist_ok=True)
    # Not all at once: a child's peak memory is at least that of this process.
    with whole.open("rb") as lines:
        for number in range(3000):
            (many / f"{number:04}.jsonl").write_bytes(b"".join(islice(lines, 100)))
    logs = {"many": many, "one": whole}
    took = interleaved(
        {n: lambda p=p: timed(*SUBSTRATE, "verify", p, *CHAIN) for n, p in logs.items()}
    )
    row("`verify`, 3,000 files of 100 rows", took["many"], "one file", took["one"])


def small(folder: Path) -> None:
    log = write_log(folder / "small.jsonl", flat_rows(42))
    prior, current = (DATA / "plans" / version / "harbour_ferry" for version in ("v2", "v3"))
    commands = {
        "`verify`, 42 rows": ("verify", log, *CHAIN),
        "`audit`, one pair": ("audit", "--prior", prior, "--current", current),
        "`--help`": ("--help",),
    }
    work = {name: lambda c=command: timed(*SUBSTRATE, *c) for name, command in commands.items()}
    imports = lambda: timed(sys.executable, "-c", "import polars, pandera.polars")  # noqa: E731
    took = interleaved({**work, "imports": imports}, rounds=11)
    for name in commands:
        row(name, took[name], "`import polars, pandera.polars`", took["imports"])


def large(folder: Path) -> None:
    month = write_log(folder / "month.jsonl", flat_rows(10**7, days=30))
    took = interleaved(
        {
            "ours": lambda: timed(*SUBSTRATE, "verify", month, *CHAIN, "--json"),
            "DuckDB": lambda: timed(sys.executable, "-c", _CONVERT, month, folder / "out"),
        },
        rounds=3,
    )
    row("`verify`, 10M rows over 30 days", took["ours"], "DuckDB", took["DuckDB"])


def store(folder: Path) -> None:
    month = write_log(folder / "month.jsonl", flat_rows(10**7, days=30))
    tenth = write_log(folder / "tenth.jsonl", flat_rows(10**6, days=30))
    day = write_log(folder / "day.jsonl", flat_rows(10**7 // 30, first_day=30, seed=4))
    growing, big, little = folder / "growing.jsonl", folder / "big", folder / "little"

    def run(log: Path, into: Path, *options: object, fresh: bool = False) -> Timing:
        if fresh:
            shutil.rmtree(into, ignore_errors=True)
        return timed(*SUBSTRATE, "run", "--logs", f"app={log}", *CHAIN, "--store", into, *options)

    def whole_month() -> Timing:
        return run(Path(shutil.copy(month, growing)), big, fresh=True)

    def one_more_day() -> Timing:
        with growing.open("ab") as file:
            file.write(day.read_bytes())
        return run(growing, big)

    work = {
        "10M": whole_month,
        "added": one_more_day,
        "1M": lambda: run(tenth, little, fresh=True),
        "alone": lambda: run(day, little, fresh=True),
    }
    took = interleaved(work, rounds=3)
    row("`run`, 10M rows over 30 days", took["10M"], "1M rows", took["1M"])
    row("`run`, one more day", took["added"], "that day on an empty store", took["alone"])


def quiet(folder: Path) -> None:
    """A night with nothing to do. The first audit of its 1,000 plans takes most of the time."""
    month = write_log(folder / "month.jsonl", flat_rows(10**7, days=30))
    inputs = ("--logs", f"app={month}", *CHAIN, "--plans", write_plans(folder / "plans", 1000))
    command = (*SUBSTRATE, "run", *inputs, "--store", folder / "quiet-store", "--json")
    timed(*command)
    dagster = lambda: timed(sys.executable, "-c", "import dagster")  # noqa: E731
    took = interleaved({"quiet": lambda: timed(*command), "import": dagster})
    if any(took["quiet"].json["materialized"].values()):
        raise SystemExit("the quiet run recomputed something")
    row("`run`, nothing changed", took["quiet"], "`import dagster`", took["import"])


def history(folder: Path) -> None:
    """One more row, in a log of its own, on stores with the same traffic each day."""

    def growing(days: int, rows_per_day: int) -> Callable[[], Timing]:
        logs, into = folder / f"{days}x{rows_per_day}", folder / f"{days}x{rows_per_day}-store"
        logs.mkdir(exist_ok=True)
        write_log(logs / "old.jsonl", flat_rows(days * rows_per_day, days=days))
        new_rows, live = flat_rows(1000, first_day=days - 1, seed=5), logs / "live.jsonl"
        live.unlink(missing_ok=True)
        shutil.rmtree(into, ignore_errors=True)
        command = (*SUBSTRATE, "run", "--logs", f"app={logs}", *CHAIN, "--store", into)
        timed(*command)

        def one_more_row() -> Timing:
            with live.open("a", encoding="utf-8") as file:
                file.write(json.dumps(next(new_rows)) + "\n")
            return timed(*command)

        return one_more_row

    for calls in (20, 5000):
        took = interleaved({"365": growing(365, calls), "36": growing(36, calls)}, rounds=7)
        work = f"`run`, one more row on 365 days of {calls:,} calls"
        row(work, took["365"], "on 36 days", took["36"])


def plan(folder: Path) -> None:
    """Twenty changed plans, so that the start of the process counts for little."""
    plans = write_plans(folder / "few-plans", 20)

    def changed(python: str, into: Path) -> Callable[[], Timing]:
        command = (
            python,
            "-P",
            "-m",
            "substrate_pipeline",
            "run",
            "--plans",
            plans,
            "--store",
            into,
        )
        shutil.rmtree(into, ignore_errors=True)
        timed(*command)

        def edit_and_run() -> Timing:
            for file in plans.glob("v3/*/parameters.json"):
                document = json.loads(file.read_text(encoding="utf-8"))
                document["key_values"][0]["value"] += 1
                file.write_text(json.dumps(document), encoding="utf-8")
            return timed(*command)

        return edit_and_run

    work = {"ours": changed(sys.executable, folder / "plan-store")}
    if other := os.environ.get("SUBSTRATE_PEER"):
        peer, work["peer"] = "the other release", changed(other, folder / "peer-store")
    else:
        peer, work["peer"] = (
            "`import dagster`",
            lambda: timed(sys.executable, "-c", "import dagster"),
        )
    took = interleaved(work)
    row("`run`, 20 changed plans", took["ours"], peer, took["peer"])


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    (workspace := Path(sys.argv[1]).resolve()).mkdir(parents=True, exist_ok=True)
    # As an install does, even where Python is told to write no bytecode.
    compileall.compile_dir(DATA.with_name("substrate_pipeline"), quiet=1)
    print("| Work | Substrate | Peak | Peer | Its time | Ratio |\n|---|---|---|---|---|---|")
    for group in (verify, files, small, large, store, quiet, history, plan):
        if group.__name__ in (sys.argv[2:] or [group.__name__]):
            group(workspace)
