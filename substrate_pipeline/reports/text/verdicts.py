"""What `substrate run` prints of the stored verdicts, and `substrate why` of their history."""

import shlex
from collections.abc import Iterator

from substrate_pipeline.reports import wording
from substrate_pipeline.reports.formatting import and_more, counted, moment
from substrate_pipeline.reports.selection import worst_first
from substrate_pipeline.reports.text import parts
from substrate_pipeline.results.history import (
    Change,
    ChangeItem,
    OpenFindings,
    TracedAttempt,
    WhyResult,
)
from substrate_pipeline.results.verdicts import (
    Materialized,
    OpenCounts,
    Overview,
    PlanVerdict,
    RunPlan,
    RunResult,
    RunSource,
    SourceVerdict,
    Verdict,
)

_ROWS_SHOWN = 15
_INCIDENTS_SHOWN = 3
_WIDEST_NAME_COLUMN = 40
_CHECKS_NAMED = 3
_CHANGES_SHOWN = 5
_ITEMS_SHOWN = 5


def run_result(overview: Overview, materialized: Materialized) -> RunResult:
    """Return what `run --json` prints. It leaves out a source that has never been audited."""
    return RunResult(
        sources={
            source.name: RunSource(
                **source.totals.given() | {"unwaived": source.unwaived},
                status=source.status,
                stale=source.stale,
                open=OpenCounts(
                    since=source.open_since,
                    finding_counts=source.finding_counts,
                    unwaived=source.unwaived,
                    waived_counts=source.waived_counts,
                    new=source.new,
                ),
            )
            for source in overview.sources
            if source.totals is not None
        },
        audits=[audit for plan in overview.plans for audit in plan.audits],
        plans={
            plan.name: RunPlan(status=plan.status, finding_counts=plan.finding_counts)
            for plan in overview.plans
        },
        materialized=materialized,
        status=overview.status,
        finding_counts=overview.finding_counts,
        unwaived=overview.unwaived,
        waived_counts=overview.waived_counts,
        since_last_run=overview.since_last_run,
        incidents=overview.incidents,
        rules_off=overview.rules_off,
        stale_waivers=overview.stale_waivers,
    )


def run_lines(
    overview: Overview, materialized: Materialized, page: str, store: str
) -> Iterator[str]:
    """Yield what was checked, a row for each of the worst verdicts, and what to run next.

    `page` is the path of the HTML report. `store` is the `--store` option that the suggested
    commands need, with a space before it, or "" if they need none.
    """
    yield _checked_line(overview, materialized)
    yield wording.since_last_run_line(overview.since_last_run)
    yield ""
    yield from parts.incident_lines(overview.incidents, _INCIDENTS_SHOWN, "facts")
    ranked = _ranked(overview, materialized)
    shown = ranked[:_ROWS_SHOWN]
    width = min(max(len(verdict.name) for verdict in shown), _WIDEST_NAME_COLUMN)
    for verdict in shown:
        row = f"  {verdict.status:<8}{verdict.lane:<7}{verdict.name:<{width}}  "
        yield (row + _status_reason(verdict)).rstrip()
    yield from and_more(len(ranked) - len(shown), "  ", ", in the report")
    for source in overview.sources:
        if source.totals and source.totals.by is not None:
            yield from ("", source.name, *parts.breakdown_lines(source.totals.by))
    yield ""
    yield from parts.closing_lines(overview)
    if any(str(source.stale).startswith(wording.SILENT) for source in overview.sources):
        yield "A stale verdict fails --strict. If a log is an old recording, give --finished."
    yield f"Report: {page}"
    worst = ranked[0]
    if worst.status != "clean" and worst.headline:
        yield f"Next:   substrate why --{worst.lane} {shlex.quote(worst.name)}{store}"
    yield f"Browse: substrate ui{store}"


def _checked_line(overview: Overview, materialized: Materialized) -> str:
    checked = []
    if sources := overview.sources:
        calls = sum(source.totals.calls for source in sources if source.totals)
        checked.append(f"{counted(calls, 'call')} from {counted(len(sources), 'source')}")
    if plans := overview.plans:
        pairs = sum(len(plan.audits) for plan in plans)
        checked.append(f"{counted(pairs, 'version pair')} of {counted(len(plans), 'plan')}")
    recomputed = len(materialized.sources) + len(materialized.plans)
    changed = f"{recomputed:,} recomputed" if recomputed else "nothing changed"
    return f"Checked {' and '.join(checked) or 'nothing'}; {changed}."


def _ranked(overview: Overview, materialized: Materialized) -> list[Verdict]:
    """Sort the verdicts worst first. If not all fit, those that the run recomputed come first."""
    verdicts = overview.verdicts
    recomputed = {"source": set(materialized.sources), "plan": set(materialized.plans)}

    def gives_way(verdict: Verdict) -> bool:
        return len(verdicts) > _ROWS_SHOWN and verdict.name not in recomputed[verdict.lane]

    return sorted(worst_first(verdicts), key=gives_way)


def _status_reason(verdict: Verdict) -> str:
    """Return why a verdict is stale, which checks raised findings, and what was not checked."""
    unwaived = [finding for finding in verdict.findings if not finding.waived]
    gap = verdict.headline.gap if verdict.headline else None
    if unwaived and unwaived[0].rule in ("unreadable_input", "nothing_checked"):
        return ": ".join(filter(None, (gap, unwaived[0].file, unwaived[0].message)))
    rules = list(dict.fromkeys(finding.rule for finding in unwaived))
    counts = [
        f"{verdict.finding_counts[rule] - verdict.waived_counts.get(rule, 0):,} {rule}"
        for rule in rules[:_CHECKS_NAMED]
    ]
    if len(rules) > _CHECKS_NAMED:
        counts.append("…")
    closed = verdict.closed_errors and f"{counted(verdict.closed_errors, 'older error')} not open"
    reasons = (verdict.stale, gap, ", ".join(counts), _not_checked(verdict), closed)
    return "; ".join(reason for reason in reasons if reason)


def _not_checked(verdict: Verdict) -> str | None:
    if isinstance(verdict, SourceVerdict) and verdict.totals:
        return wording.UNLINKED if wording.is_unlinked(verdict.totals) else None
    if isinstance(verdict, PlanVerdict) and verdict.latest and verdict.latest.band_not_checked:
        return f"not checked: {verdict.latest.band_not_checked}"
    return None


def finding_lines(result: OpenFindings) -> Iterator[str]:
    """Yield a line for each finding, and then their number."""
    yield from map(parts.finding_line, result.findings)
    yield f"{counted(len(result.findings), 'open finding')}, as of {moment(result.at)}."


def why_lines(result: WhyResult, *, verbose: bool) -> Iterator[str]:
    """Yield the attempts of the request, if one was asked for, then the changes, newest first."""
    for attempt in result.attempts:
        yield from _attempt_lines(attempt)
        yield ""
    changes = result.changes
    shown = changes if verbose else changes[:_CHANGES_SHOWN]
    for change in shown:
        yield from _change_lines(change, result.ui_url, verbose)
        yield ""
    if len(shown) < len(changes):
        yield f"… and {counted(len(changes) - len(shown), 'earlier change')} (--verbose)"
    elif not changes:
        yield "Its verdicts have not changed since it was first read."
    else:
        yield f"{counted(len(changes), 'change')} in all."


def _change_lines(change: Change, ui_url: str | None, verbose: bool) -> Iterator[str]:
    yield moment(change.at)
    yield f"  before    {wording.headline_text(change.before)}"
    yield f"  after     {wording.headline_text(change.after)}"
    yield from (f"  because   {cause.detail}" for cause in change.causes)
    for kind, (count, items) in change.groups.items():
        shown = items if verbose else items[:_ITEMS_SHOWN]
        yield from (f"  {item.ending or kind:<9} {_item_text(item)}" for item in shown)
        yield from and_more(count - len(shown), " " * 12)
    if change.run_id:
        yield f"  run       {wording.run_url(change, ui_url) if ui_url else change.run_id}"


def _item_text(item: ChangeItem) -> str:
    place = wording.place(item)
    if item.rule is None:
        return f"{' '.join(filter(None, (item.subject, place)))} {wording.item_text(item)}"
    where = "" if item.line is None else f" ({place})"
    return f"{item.severity} {item.rule} [{item.subject}] {item.message}{where}"


def _attempt_lines(call: TracedAttempt) -> Iterator[str]:
    yield f"{call.subject}  {wording.place(call)}"
    if call.rules is None:
        yield "  rules       not shown: the chain has changed since; `substrate run` first"
    yield from _rule_lines(call, "before")
    budget = "" if call.max_tokens is None else f" with {counted(call.max_tokens, 'token')}"
    yield f"  sent        {call.model or 'an unnamed model'}{budget}"
    yield f"  came back   {call.finish_reason or call.error or 'no finish reason'}"
    yield from _rule_lines(call, "after")
    retry = f" with {call.next_max_tokens:,} tokens" if call.next_max_tokens else ""
    retry += f" on {call.next_model}" if call.next_model else ""
    yield f"  chain       {call.decision or 'no decision'}{retry}"
    doubt = f" ({call.doubt})" if call.doubt else ""
    yield f"  reference   {call.reference or 'not judged'}".replace("_", " ")
    yield f"  production  {call.production or 'not judged'}{doubt}".replace("_", " ")
    for finding in call.findings:
        mark = " (waived)" if finding.waived else ""
        yield f"  {finding.severity:<12}{finding.rule}: {finding.message}{mark}"


def _rule_lines(call: TracedAttempt, side: str) -> Iterator[str]:
    for rule in call.rules or ():
        if rule.side == side:
            wrote = ", ".join(f"{key} = {value}" for key, value in rule.wrote.items())
            yield f"  {side:<12}{rule.name}: {wrote if rule.fired else 'did not fire'}"
