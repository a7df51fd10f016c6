"""Findings for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from substrate_pipeline.reports.terminal import counted, printable

SHOWN_PER_RULE = 3


def place(finding: Mapping[str, Any]) -> str:
    return ":".join(str(finding[key]) for key in ("file", "line") if key in finding)


def finding_lines(result: Mapping[str, Any], *, verbose: bool) -> Iterator[str]:
    """Each rule with its count and its first findings, errors first."""
    by_rule: dict[str, list[Mapping[str, Any]]] = {}
    for finding in result["findings"]:
        by_rule.setdefault(finding["rule"], []).append(finding)
    for rule, findings in by_rule.items():
        count = result["finding_counts"][rule]
        waived = result["waived_counts"].get(rule)
        yield f"{findings[0]['severity']} {rule}: {count:,}" + (
            f" ({waived:,} waived)" if waived else ""
        )
        shown = findings if verbose else findings[:SHOWN_PER_RULE]
        for finding in shown:
            mark = " (waived)" if finding.get("waived") else ""
            parts = (place(finding), f"[{finding['subject']}]", finding["message"] + mark)
            yield "  " + printable(" ".join(filter(None, parts)))
        if count > len(shown):
            yield f"  … and {count - len(shown):,} more" + ("" if verbose else " (--verbose)")


def closing_lines(result: Mapping[str, Any]) -> Iterator[str]:
    """Stale waivers, then the totals."""
    stale = result.get("stale_waivers", ())
    for waiver in stale[:SHOWN_PER_RULE]:
        yield printable(f"stale waiver: {waiver_text(waiver)}")
    if len(stale) > SHOWN_PER_RULE:
        yield f"… and {counted(len(stale) - SHOWN_PER_RULE, 'more stale waiver')} (--json)"
    yield totals(result) + "."


def totals(result: Mapping[str, Any]) -> str:
    errors, warnings = result["unwaived"]["error"], result["unwaived"]["warning"]
    waived = sum(result["waived_counts"].values())
    text = f"{counted(errors, 'error')}, {counted(warnings, 'warning')}"
    return text + (f", {waived:,} waived" if waived else "")


def waiver_text(waiver: Mapping[str, Any]) -> str:
    scope = "".join(f" in {lane} `{waiver[lane]}`" for lane in ("source", "plan") if lane in waiver)
    return f"{waiver['rule']} `{waiver['subject']}`{scope} {waiver['why']}"
