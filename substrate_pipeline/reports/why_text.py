"""`substrate why`, for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from substrate_pipeline.reports.findings_text import place
from substrate_pipeline.reports.terminal import counted, printable
from substrate_pipeline.reports.wording import (
    CHANGE_KINDS,
    headline_text,
    moment,
    run_url,
    transition,
)

_CHANGES_SHOWN = 5
_ITEMS_SHOWN = 5


def why_lines(result: Mapping[str, Any], *, verbose: bool) -> Iterator[str]:
    for attempt in result.get("attempts", ()):
        yield from map(printable, _attempt(attempt))
        yield ""
    changes = result["changes"]
    shown = changes if verbose else changes[:_CHANGES_SHOWN]
    for change in shown:
        yield from map(printable, _change(change, result["ui_url"], verbose))
        yield ""
    if len(shown) < len(changes):
        yield f"… and {counted(len(changes) - len(shown), 'earlier change')} (--verbose)"
    elif not changes:
        yield "Its verdicts have not changed since it was first read."
    else:
        yield f"{counted(len(changes), 'change')} in all."


def _change(change: Mapping[str, Any], ui_url: str | None, verbose: bool) -> Iterator[str]:
    yield moment(change["at"])
    yield f"  before    {headline_text(change['before'])}"
    yield f"  after     {headline_text(change['after'])}"
    yield from (f"  because   {cause['detail']}" for cause in change["causes"])
    for group in CHANGE_KINDS:
        items = change[group] if verbose else change[group][:_ITEMS_SHOWN]
        yield from (f"  {group:<10}{_item(item)}" for item in items)
        if more := change["counts"][group] - len(items):
            yield f"  {'':<10}… and {more:,} more"
    if change["run_id"]:
        yield f"  run       {run_url(change, ui_url) if ui_url else change['run_id']}"


def _item(item: Mapping[str, Any]) -> str:
    if "rule" in item:
        where = f" ({place(item)})" if "line" in item else ""
        return f"{item['severity']} {item['rule']} [{item['subject']}] {item['message']}{where}"
    return f"{' '.join(filter(None, (item['subject'], place(item))))} {transition(item)}"


def _attempt(call: Mapping[str, Any]) -> Iterator[str]:
    budget = "" if call["max_tokens"] is None else f" with {counted(call['max_tokens'], 'token')}"
    yield f"{call['subject']}  {place(call)}"
    if call["rules"] is None:
        yield "  rules       not shown: the chain has changed since; `substrate run` first"
    yield from _rules(call, "before")
    yield f"  sent        {call['model'] or 'an unnamed model'}{budget}"
    yield f"  came back   {call['finish_reason'] or call['error'] or 'no finish reason'}"
    yield from _rules(call, "after")
    retry = f" with {call['next_max_tokens']:,} tokens" if call["next_max_tokens"] else ""
    retry += f" on {call['next_model']}" if call["next_model"] else ""
    yield f"  chain       {call['decision'] or 'no decision'}{retry}"
    for witness in ("reference", "production"):
        doubt = f" ({call['doubt']})" if witness == "production" and call["doubt"] else ""
        yield f"  {witness:<12}" + f"{call[witness] or 'not judged'}{doubt}".replace("_", " ")
    for finding in call["findings"]:
        waived = " (waived)" if finding.get("waived") else ""
        yield f"  {finding['severity']:<12}{finding['rule']}: {finding['message']}{waived}"


def _rules(call: Mapping[str, Any], side: str) -> Iterator[str]:
    for rule in call["rules"] or ():
        if rule["side"] == side:
            wrote = ", ".join(f"{key} = {value}" for key, value in rule["wrote"].items())
            yield f"  {side:<12}{rule['name']}: {wrote if rule['fired'] else 'did not fire'}"
