"""The end of `substrate run`: what was checked, what is wrong, and what to run next."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from substrate_pipeline.reports.findings_text import closing_lines
from substrate_pipeline.reports.terminal import counted, printable
from substrate_pipeline.reports.verify_text import UNLINKED, is_unlinked

_ROWS = 15
_RULES_NAMED = 3


def run_result(
    overview: Mapping[str, Any], materialized: Mapping[str, list[str]]
) -> dict[str, Any]:
    """The object that `run --json` prints."""
    sources, plans = overview["sources"], overview["plans"]
    return {
        "sources": {
            source["name"]: source["summary"] | {key: source[key] for key in ("status", "stale")}
            for source in sources
            if "summary" in source
        },
        "audits": [audit for plan in plans for audit in plan.get("audits", ())],
        "plans": {
            plan["name"]: {key: plan[key] for key in ("status", "finding_counts")} for plan in plans
        },
        "materialized": materialized,
        **{
            key: overview[key]
            for key in ("status", "finding_counts", "unwaived", "waived_counts", "stale_waivers")
        },
    }


def run_lines(
    overview: Mapping[str, Any], materialized: Mapping[str, list[str]], page: str, store: str
) -> Iterator[str]:
    """`store` is the option that later commands need, if any."""
    sources, plans = overview["sources"], overview["plans"]
    calls = sum(source["summary"]["calls"] for source in sources if "summary" in source)
    audits = sum(len(plan.get("audits", ())) for plan in plans)
    checked = [f"{counted(calls, 'call')} from {counted(len(sources), 'source')}"] * bool(sources)
    checked += [f"{counted(audits, 'version pair')} of {counted(len(plans), 'plan')}"] * bool(plans)
    again = len(materialized["sources"]) + len(materialized["plans"])
    changed = f"{again:,} recomputed" if again else "nothing changed"
    yield f"Checked {' and '.join(checked) or 'nothing'}; {changed}."
    yield ""

    def importance(verdict: Mapping[str, Any]) -> tuple[bool, int, int]:
        is_fresh = verdict["name"] in materialized[f"{verdict['lane']}s"]
        hidden = len(sources) + len(plans) > _ROWS and not is_fresh
        return (
            hidden,
            list(overview["statuses"]).index(verdict["status"]),
            -verdict["unwaived"]["error"],
        )

    ranked = sorted([*sources, *plans], key=importance)
    width = min(max(len(verdict["name"]) for verdict in ranked[:_ROWS]), 40)
    for verdict in ranked[:_ROWS]:
        row = f"  {verdict['status']:<8}{verdict['lane']:<7}{verdict['name']:<{width}}  "
        yield printable(row + _trouble(verdict)).rstrip()
    if len(ranked) > _ROWS:
        yield f"  … and {len(ranked) - _ROWS:,} more, in the report"
    yield ""
    yield from closing_lines(overview)
    yield printable(f"Report: {page}")
    worst = ranked[0]
    if worst["status"] != "clean" and worst["headline"]:
        yield printable(
            f"Next:   substrate why --{worst['lane']} {shlex.quote(worst['name'])}{store}"
        )
    yield printable(f"Browse: substrate ui{store}")


def _trouble(verdict: Mapping[str, Any]) -> str:
    unwaived = [finding for finding in verdict["findings"] if not finding.get("waived")]
    if unwaived and unwaived[0]["rule"] in ("unreadable_input", "nothing_checked"):
        return ": ".join(filter(None, (unwaived[0].get("file"), unwaived[0]["message"])))
    rules = list(dict.fromkeys(finding["rule"] for finding in unwaived))
    told = [
        f"{verdict['finding_counts'][rule] - verdict['waived_counts'].get(rule, 0):,} {rule}"
        for rule in rules[:_RULES_NAMED]
    ]
    more = ["…"] if len(rules) > _RULES_NAMED else []
    return "; ".join(filter(None, (verdict["stale"], ", ".join(told + more), _unchecked(verdict))))


def _unchecked(verdict: Mapping[str, Any]) -> str | None:
    if "summary" in verdict:
        return UNLINKED if is_unlinked(verdict["summary"]) else None
    lacking = verdict.get("latest", {}).get("not_checked", ())
    return next((f"not checked: {what}" for what in lacking if "risk band" in what), None)
