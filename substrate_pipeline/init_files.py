"""`substrate init`: a commented config, and a chain inferred from each source's log."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import polars as pl
import tomli_w

from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.formats import formats_that
from substrate_pipeline.calls.logs import is_url
from substrate_pipeline.chain.inference import Inferred, infer_chain
from substrate_pipeline.config import CONFIG_NAME, Config, Source
from substrate_pipeline.errors import InputError
from substrate_pipeline.pipeline.source.ingest import Reading
from substrate_pipeline.pipeline.steps import Subject, need
from substrate_pipeline.pipeline.verify import in_memory, read_logs
from substrate_pipeline.plans.api import require_plans
from substrate_pipeline.reports.formatting import counted

_TRACE_KEY = "trace_id"
_WAIVERS = Path("waivers.toml")
_WAIVERS_TEXT = """\
# Findings that you have reviewed and accept. `substrate baseline` adds all that are open.
#
# [[waiver]]
# rule = "signal_lost"
# subject = "api_latency_ms"
# reason = "Dropped on purpose: there is no API any more."
# expires = 2030-01-31
"""
_TOP = """\
# What Substrate audits. Paths are relative to this file.

# The folder of <version>/<plan>/parameters.json.
{plans}
# Findings that you accept, each with its reason.
waivers = "waivers.toml"

# A source with no call for this long shows as stale; 0 turns that off.
stale_after_hours = 26
"""
_SOURCE = """
# One table per service. `logs` is a file, a folder or a glob, or a list of them.
{table}\
# provider = "openai"        # Hold rows that name no provider to this one's contract.
# request_key = "trace_id"   # Link attempts by this key, if the log does not number them.
"""
_END = """
# `substrate ui` runs everything at this time.
[schedule]
at = "02:00"
timezone = "UTC"

# Post new errors and changed verdicts to Slack, or to anything that takes its JSON.
# [webhook]
# url_env = "SUBSTRATE_WEBHOOK"
"""


def initialize(
    logs: Mapping[str, str], plans: Path | None, request_key: str | None, now: datetime
) -> Iterator[str]:
    """Write the files into the current folder, and say what was found and written."""
    if os.path.lexists(CONFIG_NAME):
        raise InputError("already exists; edit it, or move it away to start again", CONFIG_NAME)
    files, tables = {_WAIVERS: _WAIVERS_TEXT}, []
    if plans:
        yield f"{plans}: {counted(len(require_plans(plans)), 'plan')}"
    for name, path in logs.items():
        chain = Path("chain.toml" if len(logs) == 1 else f"chain-{quote(name, safe='')}.toml")
        source = _inspected(name, path, request_key, now)
        files[chain] = source.inferred.toml
        tables.append(_SOURCE.format(table=source.table(chain)))
        yield from source.report()
    if not logs:
        files[Path("chain.toml")] = infer_chain(CallFixtures.of()).toml
        example = '# [sources.app]\n# logs = "logs/app.jsonl"\n# chain = "chain.toml"\n'
        tables.append(_SOURCE.format(table=example))
    top = tomli_w.dumps({"plans": _relative(plans)}) if plans else '# plans = "plans"\n'
    files[Path(CONFIG_NAME)] = "".join([_TOP.format(plans=top), *tables, _END])
    for file, text in files.items():
        if os.path.lexists(file):
            yield f"Kept your {file}."
        else:
            file.write_text(text, encoding="utf-8")
            yield f"Wrote {file}."
    yield "Next: review them, then `substrate run`." if logs or plans else "Next: name your files."


@dataclass(frozen=True)
class _Inspected:
    """One source, with the calls in its logs and the chain that they suggest."""

    name: str
    path: str
    request_key: str | None
    calls: pl.DataFrame
    reading: Reading
    inferred: Inferred

    def table(self, chain: Path) -> str:
        """Return its table in the config. A chain that can judge no call is only suggested."""
        source = {"logs": self.path if is_url(self.path) else _relative(self.path)}
        source |= {"request_key": self.request_key} if self.request_key else {}
        is_used = self.inferred.judged or self.request_key
        named = ("" if is_used else "# ") + tomli_w.dumps({"chain": chain.name})
        return tomli_w.dumps({"sources": {self.name: source}}) + named

    def report(self) -> Iterator[str]:
        """Say what was read and inferred, and what would give a better chain."""
        formats = sorted(self.calls["format"].unique())
        read_as = f", read as {', '.join(formats)}" if formats else ""
        linked_by = f", linked by {self.request_key}" if self.request_key else ""
        yield f"{self.name}: {counted(self.calls.height, 'call')}{read_as}{linked_by}"
        yield from (f"  {note}" for note in self.inferred.notes)
        again = "delete the files written here and run `substrate init` again"
        if self.request_key and not self.calls["request_id"].count():
            yield f"  No retry can be checked: {self.reading.lacks(self.request_key)}."
            yield f"  To name another key, {again}."
        elif not self.inferred.judged:
            yield "  The chain is not switched on, since it could judge no call. If a call shares"
            yield f"  a key with its retries, {again} with --request-key KEY."
        if "litellm" in formats:
            yield "  LiteLLM's own config.yaml is exact: name it as this source's `chain` instead."


def _inspected(name: str, path: str, request_key: str | None, now: datetime) -> _Inspected:
    config = Config(sources={name: Source(logs=(path,), request_key=request_key)})
    with in_memory(name) as place:
        read_logs(place, Subject(name, config), now)
        calls, reading = place.read(CallFixtures), need(place, Reading)
    is_traced = calls["format"].is_in(formats_that("is_traced")) & calls["attempt"].is_null()
    if not request_key and is_traced.any():
        by_trace = _inspected(name, path, _TRACE_KEY, now)
        if by_trace.inferred.judged:
            return by_trace
    inferred = infer_chain(calls, link_by_order=bool(request_key))
    return _Inspected(name, path, request_key, calls, reading, inferred)


def _relative(path: str | Path) -> str:
    absolute = Path(os.path.abspath(path))  # noqa: PTH100 - Links stay as the user spelt them.
    inside = absolute.is_relative_to(Path.cwd())
    return str(absolute.relative_to(Path.cwd()) if inside else absolute)
