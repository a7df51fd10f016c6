"""`substrate init`: a commented config, and a chain inferred from each source's log."""

import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import tomli_w

from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.logs import is_url
from substrate_pipeline.chain.inference import infer_chain
from substrate_pipeline.config import CONFIG_NAME, Config, Source
from substrate_pipeline.errors import InputError
from substrate_pipeline.pipeline.steps import Subject
from substrate_pipeline.pipeline.verify import in_memory, read_logs
from substrate_pipeline.plans.api import require_plans
from substrate_pipeline.reports.formatting import counted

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
        config = Config(sources={name: Source(logs=(path,), request_key=request_key)})
        with in_memory(name) as place:
            read_logs(place, Subject(name, config), now)
            calls = place.read(CallFixtures)
        inferred = infer_chain(calls, link_by_order=bool(request_key))
        chain = Path("chain.toml" if len(logs) == 1 else f"chain-{quote(name, safe='')}.toml")
        files[chain] = inferred.toml
        source = {"logs": path if is_url(path) else _relative(path), "chain": chain.name}
        source |= {"request_key": request_key} if request_key else {}
        tables.append(_SOURCE.format(table=tomli_w.dumps({"sources": {name: source}})))
        formats = ", ".join(sorted(calls["format"].unique()))
        yield f"{name}: {counted(calls.height, 'call')}" + (formats and f", read as {formats}")
        yield from (f"  {note}" for note in inferred.notes)
        if not request_key and calls["request_id"].count() and not calls["attempt"].count():
            yield "  If a request or trace id is shared only by a call and its retries, delete"
            yield "  the files written here and run `substrate init` again with --request-key KEY."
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


def _relative(path: str | Path) -> str:
    absolute = Path(os.path.abspath(path))  # noqa: PTH100 - Links stay as the user spelt them.
    inside = absolute.is_relative_to(Path.cwd())
    return str(absolute.relative_to(Path.cwd()) if inside else absolute)
