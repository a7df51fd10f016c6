"""Whatever happens to the files, the store holds each call that was ever seen, once."""

import gzip
import json
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from substrate_pipeline.pipeline.source.ingest import CALL_FIXTURES
from substrate_pipeline.pipeline.source.raw_logs import RAW_LOGS
from tests.support.logs import NOON, after, call, log_project, table
from tests.support.steps import run_step

FIRST_LINE = '{"event": "started"}\n'


def chunk(number, at, **choice):
    row = {"id": f"c{number}", "object": "chat.completion.chunk", "created": at.timestamp()}
    return json.dumps(row | {"model": f"call-{number}", "choices": [{"delta": {}} | choice]}) + "\n"


class Logs(RuleBasedStateMachine):
    """The model is a list per file: each call's name, and how often its line came before."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.project = log_project(self.folder)
        self.live = self.folder / "logs" / "app.jsonl"
        self.live.write_text(FIRST_LINE)
        self.files = {self.live: []}
        self.seen = set()
        self.made = self.nights = 0
        self.last = self.rest = self.stream = None

    def teardown(self):
        self.read()
        shutil.rmtree(self.folder)

    def write(self, text, name=None):
        with self.live.open("a") as file:
            file.write(text)
        if name:
            calls = self.files[self.live]
            calls.append((name, sum(earlier == name for earlier, _ in calls)))

    def new_call(self, at):
        self.made += 1
        return call(self.made, at, model=f"call-{self.made}"), f"call-{self.made}"

    def new_path(self):
        self.made += 1
        return self.live.with_name(f"app.jsonl.{self.made}")

    def older(self, index):
        others = sorted(self.files.keys() - {self.live})
        return others[index % len(others)]

    between_lines = precondition(lambda self: not self.rest)
    has_older = precondition(lambda self: len(self.files) > 1)

    @between_lines
    @rule(day=st.sampled_from([0, 1, -20, None]))
    def append(self, day):
        self.last = self.new_call(None if day is None else after(days=day))
        self.write(*self.last)

    @precondition(lambda self: self.last and not self.rest)
    @rule()
    def repeat_the_last_line(self):
        self.write(*self.last)

    @between_lines
    @rule()
    def write_a_bad_line(self):
        self.write("{oops\n")

    @rule(cut=st.integers(1, 60))
    def write_part_of_a_line(self, cut):
        if self.rest:
            self.write(*self.rest)
            self.rest = None
        else:
            line, name = self.new_call(NOON)
            self.write(line[:cut])
            self.rest = line[cut:], name

    @between_lines
    @rule()
    def stream_past_midnight(self):
        if self.stream:
            self.write(chunk(self.stream, after(hours=12, seconds=1), finish_reason="stop"))
            self.files[self.live].append((f"call-{self.stream}", 0))
            self.stream = None
        else:
            self.stream = self.made = self.made + 1
            self.write(chunk(self.stream, after(hours=11, minutes=59)), f"call-{self.stream}")

    @between_lines
    @rule(by_copy=st.booleans())
    def rotate(self, by_copy):
        rotated, self.last = self.new_path(), None
        self.files[rotated], self.files[self.live] = self.files[self.live], []
        if by_copy:
            shutil.copy(self.live, rotated)
            self.live.write_bytes(b"\0" * self.live.stat().st_size + FIRST_LINE.encode())
        else:
            self.live.rename(rotated)
            self.live.write_text(FIRST_LINE)

    @rule()
    def copy(self):
        copy = self.new_path()
        shutil.copy(self.live, copy)
        self.files[copy] = list(self.files[self.live])

    @has_older
    @rule(index=st.integers(0, 9))
    def compress(self, index):
        if (path := self.older(index)).suffix != ".gz":
            packed = path.with_name(f"{path.name}.gz")
            packed.write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()
            self.files[packed] = self.files.pop(path)

    @has_older
    @rule(index=st.integers(0, 9))
    def delete(self, index):
        (path := self.older(index)).unlink()
        del self.files[path]

    @rule()
    def read(self):
        self.nights += 1
        for step in (RAW_LOGS, CALL_FIXTURES):
            run_step(self.project, "source", "app", step, after(days=self.nights))
        self.seen.update(*self.files.values())
        stored = table(self.project.store.root, "call_fixtures")
        names = [] if stored is None else stored["model"].fill_null(stored["served_model"])
        assert sorted(names) == sorted(name for name, _ in self.seen)

    @rule()
    def read_more_often(self):
        self.read()


TestLogs = Logs.TestCase
TestLogs.settings = settings(max_examples=12, stateful_step_count=30)
