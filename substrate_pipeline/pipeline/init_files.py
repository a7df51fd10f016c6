"""`substrate init`: a commented config, and a chain inferred from each source's log."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from posixpath import basename
from typing import Any
from urllib.parse import quote

import polars as pl
import tomli_w

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import read_text
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.formats import formats_that
from substrate_pipeline.chain.inference import Inferred, infer_chain
from substrate_pipeline.comparing.document import Document
from substrate_pipeline.comparing.draft import draft_profile
from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.comparing.parsing import ENDINGS, parse_document
from substrate_pipeline.comparing.tables import is_named_as_a_table
from substrate_pipeline.comparing.trees import Folder, Target, history
from substrate_pipeline.config import CONFIG_NAME, Config, Source
from substrate_pipeline.logs.storage.finding import is_url
from substrate_pipeline.pipeline.source.findings import newest_call
from substrate_pipeline.pipeline.source.ingest import Reading
from substrate_pipeline.pipeline.steps import Subject, need
from substrate_pipeline.pipeline.verify import in_memory, read_logs
from substrate_pipeline.plans.discovery import Choice, items_in, named_item
from substrate_pipeline.plans.profile import PLANEXE
from substrate_pipeline.plans.versions import Plans
from substrate_pipeline.reports.formatting import counted

_TRACE_KEY = "trace_id"
_PROFILE = Path("profile.toml")
_FILES_DRAFTED_FROM = 50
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

# The folder of <version>/<plan>/parameters.json, or of <version>/ with JSON or YAML files.
{plans}
# Findings that you accept, each with its reason.
waivers = "waivers.toml"

# A source with no call for this long is stale, which fails --strict; 0 turns that off.
stale_after_hours = 26
"""
_SOURCE = """
# One table per service. `logs` is a file, a folder or a glob, or a list of them.
{table}\
# finished = true            # The log is a recording, which gets no new calls.
# provider = "openai"        # Hold rows that name no provider to this one's contract.
# request_key = "trace_id"   # Link attempts by this key, if the log does not number them.
"""
_MAPPING = """
# Where the log keeps each field, as worked out from its names and values. Correct any mistake.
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
    files, tables, mappings = {_WAIVERS: _WAIVERS_TEXT}, [], []
    top = '# plans = "plans"\n'
    if plans and (documents := _documents(plans)):
        yield f"{plans}: {counted(len(documents), 'JSON or YAML file')} read"
        files[_PROFILE] = draft_profile(documents)
        top = _versions_setting(plans) + tomli_w.dumps({"profile": _PROFILE.name})
    elif plans:
        yield f"{plans}: {counted(len(Plans(plans).names()), 'plan')}"
        top = tomli_w.dumps({"plans": _relative(plans)})
    for name, path in logs.items():
        chain = Path("chain.toml" if len(logs) == 1 else f"chain-{quote(name, safe='')}.toml")
        source = _inspected(name, path, request_key, now)
        files[chain] = source.inferred.toml
        tables.append(_SOURCE.format(table=source.table(chain)))
        mappings.append(source.reading.mapping.as_settings())
        yield from source.report()
    if not logs:
        files[Path("chain.toml")] = infer_chain(CallFixtures.of()).toml
        example = '# [sources.app]\n# logs = "logs/app.jsonl"\n# chain = "chain.toml"\n'
        tables.append(_SOURCE.format(table=example))
    files[Path(CONFIG_NAME)] = "".join(
        [_TOP.format(plans=top), *tables, _mapping_table(mappings), _END]
    )
    for file, text in files.items():
        if os.path.lexists(file):
            yield f"Kept your {file}."
        else:
            file.write_text(text, encoding="utf-8")
            yield f"Wrote {file}."
    command = "run" if logs or not top.startswith("#") else "compare OLD NEW"
    review = f"Next: review them, then `substrate {command}`."
    yield review if logs or plans else "Next: name your files."


def _mapping_table(mappings: list[dict[str, Any]]) -> str:
    """Return a sole source's mapping as a format. With several, it would apply to all of them."""
    if len(mappings) != 1 or not mappings[0]:
        return ""
    return _MAPPING + tomli_w.dumps({"formats": {"flat": mappings[0]}})


def _documents(path: Path) -> list[Document]:
    """Return the first readable JSON and YAML files at a path, unless plans are there."""
    tree = Folder(path.parent if path.is_file() else path)
    items = [named_item([Target(tree, path.name)], Choice())] if path.is_file() else []
    items = items or items_in([tree], Choice())[0]
    if any(basename(item.main) == PLANEXE.main_file or item.profile is PLANEXE for item in items):
        return []
    items, documents = [it for it in items if not is_named_as_a_table(it.main)], []
    for file in (tree.root / item.main for item in items[-_FILES_DRAFTED_FROM:]):
        with suppress(InputError):
            documents.append(Document(parse_document(read_text(file), file), str(file), Layout()))
    return documents


def _versions_setting(path: Path) -> str:
    """Return the config's lines for a folder of versions, or for one version that git may keep."""
    named = tomli_w.dumps({"plans": _relative(path)})
    if path.is_dir() and not any(file.suffix.lower() in ENDINGS for file in path.iterdir()):
        return named
    with suppress(InputError):
        if history(path, 1):
            return f"{named}git_versions = 10\n"
    return '# plans = "plans"\n'


@dataclass(frozen=True)
class _Inspected:
    """One source, with the calls in its logs and the chain that they suggest."""

    name: str
    path: str
    request_key: str | None
    calls: pl.DataFrame
    reading: Reading
    inferred: Inferred
    is_old: bool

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
        notes = [*self.reading.mapping.shown().doubts, *self.inferred.notes]
        yield from (f"  {note}" for note in notes)
        again = "delete the files written here and run `substrate init` again"
        if self.request_key and not self.calls["request_id"].count():
            yield f"  No retry can be checked: {self.reading.lacks(self.request_key)}."
            yield f"  To name another key, {again}."
        elif not self.inferred.judged:
            yield "  The chain is not switched on, since it could judge no call. If a call shares"
            yield f"  a key with its retries, {again} with --request-key KEY."
        if self.is_old:
            yield "  It has no recent call, so it will be stale and fail --strict. If it is a"
            yield "  recording, set `finished = true` for it."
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
    newest = newest_call(reading, now) or now
    is_old = now - newest >= timedelta(hours=config.stale_after_hours)
    return _Inspected(name, path, request_key, calls, reading, inferred, is_old)


def _relative(path: str | Path) -> str:
    absolute = Path(os.path.abspath(path))  # noqa: PTH100 - Links stay as the user spelt them.
    inside = absolute.is_relative_to(Path.cwd())
    return str(absolute.relative_to(Path.cwd()) if inside else absolute)
