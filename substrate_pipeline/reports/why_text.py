"""`substrate why`, for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from substrate_pipeline.reports.findings_text import place
from substrate_pipeline.reports.terminal import counted, printable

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
    yield f"{change['at'][:16].replace('T', ' ')} UTC"
    yield f"  before    {_verdict(change['before'])}"
    yield f"  after     {_verdict(change['after'])}"
    yield from (f"  because   {cause['detail']}" for cause in change["causes"])
    for group in ("new", "resolved", "waived", "changed"):
        items = change[group] if verbose else change[group][:_ITEMS_SHOWN]
        yield from (f"  {group:<10}{_item(item)}" for item in items)
        if more := change["counts"][group] - len(items):
            yield f"  {'':<10}… and {more:,} more"
    if change["run_id"]:
        yield f"  run       {f'{ui_url}/runs/' if ui_url else ''}{change['run_id']}"


def _verdict(verdict: Mapping[str, Any] | None) -> str:
    if verdict is None:
        return "not yet audited"
    facts = [counted(verdict["errors"], "error"), counted(verdict["warnings"], "warning")]
    facts += [f"{verdict['waived']:,} waived"] * bool(verdict["waived"])
    about = (
        counted(verdict["calls"], "call") if "calls" in verdict else f"version {verdict['version']}"
    )
    band = f", risk band {verdict['risk_band']}" if verdict.get("risk_band") else ""
    return f"{verdict['status']}: {', '.join(facts)}; {about}{band}"


def _item(item: Mapping[str, Any]) -> str:
    if "rule" in item:
        where = f" ({place(item)})" if "line" in item else ""
        return f"{item['severity']} {item['rule']} [{item['subject']}] {item['message']}{where}"
    where = f"version {item['version']}" if "version" in item else place(item)
    moved = f"was {item['before']}; now " if "before" in item else ""
    return f"{item['subject']} ({where}): {moved}{item.get('after', 'not audited')}"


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
