"""Random nights, beside a simple model of what must be open.

Each seed changes one thing before each run. `SUBSTRATE_SEEDS` sets how many seeds are tried.
"""

import os
import random
import shutil
from dataclasses import dataclass, field
from itertools import pairwise

import polars as pl
import pytest

from substrate_pipeline.pipeline import endings, verdict
from substrate_pipeline.project import Project
from tests.support.logs import CHAIN, after, append, call
from tests.support.repositories import write
from tests.support.steps import run_steps

SEEDS = range(int(os.environ.get("SUBSTRATE_SEEDS", "4")))
NIGHTS = 10
KEYS, BROKEN, MISSING = "abcd", "broken", "missing"


def subjects(items, rule):
    return {item.subject for item in items if item.rule == rule}


def resolved_tonight(latest, rule):
    changes = (change for change in latest.changes if change.at == latest.at)
    return subjects([item for change in changes for item in change.resolved], rule)


@dataclass(eq=False)
class Version:
    number: int
    keys: set | str


@dataclass
class Plans:
    """One file, whose versions each have some of `KEYS`."""

    folder: object
    random: random.Random
    versions: list = field(default_factory=list)
    open: set = field(default_factory=set)
    reached: Version | None = None
    reached_keys: set = field(default_factory=set)
    store_is_whole: bool = True

    def __post_init__(self):
        self.versions = [Version(1000, set(KEYS)), Version(2000, self.some_keys())]

    def some_keys(self):
        return {key for key in KEYS if self.random.random() < 0.6}

    @property
    def readable(self):
        return [it for it in self.versions if isinstance(it.keys, set)]

    def add(self):
        for _ in range(self.random.choice([1, 1, 2])):
            last = max(self.versions[-1].number, self.reached.number)
            self.versions.append(Version(last + 1000, self.some_keys()))

    def add_and_prune(self):
        self.add()
        self.versions = self.versions[-self.random.choice([1, 2]) :]

    def insert(self):
        later = self.random.choice(self.versions)
        copied = self.random.choice([later.keys, self.some_keys()])
        if all(not later.number - 50 <= it.number < later.number for it in self.versions):
            self.versions.append(Version(later.number - 40, copied))

    def delete(self):
        chosen = self.random.choice(self.versions)
        if set(self.readable) - {chosen}:
            self.versions.remove(chosen)

    def rename(self):
        self.random.choice(self.readable).number += 1

    def edit(self):
        self.random.choice(self.versions).keys = self.some_keys()

    def spoil(self):
        chosen = self.random.choice(self.versions[-2:])
        if set(self.readable) - {chosen}:
            chosen.keys = self.random.choice([BROKEN, MISSING])

    def delete_a_stored_file(self):
        files = [
            *self.folder.glob("store/plan_*/*/*"),
            *self.folder.glob("store/state/plans/*/*/*"),
        ]
        self.random.choice(sorted(files)).unlink()
        self.store_is_whole = False

    changes = (
        add,
        add_and_prune,
        insert,
        delete,
        delete,
        rename,
        edit,
        edit,
        spoil,
        delete_a_stored_file,
    )

    def night(self, number):
        self.versions.sort(key=lambda it: it.number)
        shutil.rmtree(self.folder / "plans", ignore_errors=True)
        for it in self.versions:
            (folder := self.folder / "plans" / f"v{it.number}").mkdir(parents=True)
            if it.keys != MISSING:
                content = "{" if it.keys == BROKEN else {"z": 0} | {k: ord(k) for k in it.keys}
                write(folder, {"p.json": content})
        project = Project.open(self.folder / "store", plans=self.folder / "plans")
        latest = run_steps(project, after(days=number))
        [plan] = latest.plans

        before, repaired = self.open, self.settle()
        lost = subjects(plan.findings, "signal_lost")
        assert lost >= self.open
        assert resolved_tonight(latest, "signal_lost") <= repaired
        if self.versions[-1] not in self.readable:
            assert plan.status == "error"
        if self.store_is_whole:
            assert lost == self.open
            assert subjects([it for it in plan.findings if it.new], "signal_lost") == lost - before

    def settle(self):
        """Work out what is open, and return the keys that the newest version shows to be back."""
        readable, reached = self.readable, self.reached
        arrived = [it for it in readable if reached and it.number > reached.number]
        # A version that goes as its like comes was only renamed.
        alike = [n for n, it in enumerate(arrived) if it.keys == self.reached_keys]
        if alike and reached not in self.versions:
            arrived = arrived[alike[0] + 1 :]
        newest_is_sound = self.versions[-1] in readable
        repaired = readable[-1].keys if arrived or newest_is_sound else set()
        self.open = set() if arrived else self.open - repaired
        if reached is None or reached in readable or arrived or newest_is_sound:
            for prior, version in pairwise(readable):
                if version in arrived or version is readable[-1]:
                    self.open |= prior.keys - version.keys - readable[-1].keys
            if arrived and reached not in readable and self.store_is_whole:
                self.open |= self.reached_keys - readable[-1].keys
            self.reached, self.reached_keys = readable[-1], readable[-1].keys
        return repaired


@dataclass
class Logs:
    """One source, some of whose calls have an undocumented finish reason."""

    folder: object
    random: random.Random
    name: str = "app"
    day: int = 0
    logs: dict = field(default_factory=dict)
    """The requests that each log holds."""
    calls: dict = field(default_factory=dict)
    """The day of each request, and whether it is faulty."""
    audited: set = field(default_factory=set)
    lost: set = field(default_factory=set)
    chain: str = CHAIN
    has_junk: bool = False

    def __post_init__(self):
        self.add()

    @property
    def logged(self):
        return {request for requests in self.logs.values() for request in requests}

    def line(self, request):
        day, is_faulty = self.calls[request]
        return call(request, after(days=day), finish_reason="eos" if is_faulty else "stop")

    def add(self):
        self.day += self.random.choice([0, 1, 1, 4])
        name = self.random.choice(["a.jsonl", "b.jsonl"])
        for is_faulty in (False, self.random.random() < 0.8):
            self.calls[request := f"r{len(self.calls)}"] = self.day, is_faulty
            self.logs.setdefault(name, []).append(request)
            append(self.folder / "logs" / name, self.line(request))

    def rotate(self):
        for name in sorted(self.logs)[:1]:
            self.logs[rotated := f"{len(self.calls)}-{name}"] = self.logs.pop(name)
            (self.folder / "logs" / name).rename(self.folder / "logs" / rotated)

    def delete(self):
        for name in self.random.sample(sorted(self.logs), min(len(self.logs), 1)):
            del self.logs[name]
            (self.folder / "logs" / name).unlink()

    def repair(self):
        for name, requests in sorted(self.logs.items())[:1]:
            self.calls[requests[-1]] = self.calls[requests[-1]][0], False
            (self.folder / "logs" / name).write_text("".join(map(self.line, requests)))

    def spoil_or_mend_a_log(self):
        self.has_junk, junk = not self.has_junk, self.folder / "logs/junk.jsonl.gz"
        junk.write_bytes(b"\x1f\x8b junk") if self.has_junk else junk.unlink()

    def spoil_or_mend_the_chain(self):
        self.chain = "oops" if self.chain == CHAIN else CHAIN

    def rename_the_source(self):
        self.name, self.audited, self.lost = self.name + "_", set(), set()

    def delete_a_stored_day(self):
        for file in sorted(self.folder.glob(f"store/call_fixtures/{self.name}/*"))[-1:]:
            file.unlink()
            on_it = {r for r in self.audited if f"{after(days=self.calls[r][0]):%F}" == file.stem}
            self.lost |= on_it - self.logged

    def delete_another_stored_file(self):
        kept = ("read.json", "verdict.json", "partition.lock")
        files = [*self.folder.glob(f"store/*/{self.name}/*")]
        files += self.folder.glob(f"store/state/sources/{self.name}/**/*.*")
        files = [it for it in files if it.name not in kept and "call_fixtures" not in it.parts]
        self.random.choice(sorted(files)).unlink()

    changes = (
        *(add, add, rotate, delete, delete, repair, spoil_or_mend_a_log, spoil_or_mend_the_chain),
        *(rename_the_source, delete_a_stored_day, delete_a_stored_day, delete_another_stored_file),
    )

    def night(self, number):
        source = f'[sources.{self.name}]\nlogs = "logs"\nchain = "chain.toml"\nfinished = true'
        write(self.folder, {"substrate.toml": source, "chain.toml": self.chain})
        project = Project.open(self.folder / "store", self.folder / "substrate.toml")
        latest = run_steps(project, after(days=self.day, minutes=number + 1))
        [source] = [it for it in latest.sources if it.name == self.name]

        self.audited |= self.logged
        faulty = {
            f"{r}#1": day for r, (day, bad) in self.calls.items() if bad and r in self.audited
        }
        found = subjects(source.findings, "undocumented_finish_reason")
        # A lost day may have been the newest, by which the others aged.
        newest = max((self.calls[request][0] for request in self.audited), default=0)
        must_be_open = {subject for subject, day in faulty.items() if day > newest - 7}
        assert must_be_open <= found <= (faulty.keys() if self.lost else must_be_open)
        assert resolved_tonight(latest, "undocumented_finish_reason").isdisjoint(faulty)
        if self.lost or self.has_junk or self.chain != CHAIN or not self.logs:
            assert source.status == "error"


def live(world, folder, seed):
    chooser = random.Random(seed)
    state = world(folder, chooser)
    state.night(0)
    for number in range(1, NIGHTS + 1):
        change = chooser.choice(state.changes)
        print(change.__name__)
        change(state)
        state.night(number)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("world", [Plans, Logs])
def test_only_a_repair_resolves_and_missing_evidence_is_never_clean(world, tmp_path, seed):
    live(world, tmp_path, seed)


@pytest.mark.parametrize("world", [Plans, Logs])
def test_the_model_notices_if_whatever_goes_counts_as_repaired(world, tmp_path, monkeypatch):
    def trusting(place, lane, raised, _, levels):
        return endings.settle(
            place, lane, raised, lambda gone: pl.Series([endings.REPAIRED] * gone.height), levels
        )

    def live_through_all():
        for seed in range(12):
            (folder := tmp_path / str(seed)).mkdir()
            live(world, folder, seed)

    monkeypatch.setattr(verdict, "settle", trusting)
    with pytest.raises(AssertionError):
        live_through_all()
