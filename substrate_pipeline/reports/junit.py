"""The report for CI: a test suite for each source and plan, and a test case for each finding."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple
from xml.sax.saxutils import escape

from substrate_pipeline.reports.formatting import LONGEST_NAME, clipped, relative
from substrate_pipeline.reports.selection import FindingGroup, fair_share, finding_groups, state_of
from substrate_pipeline.reports.wording import command, waiver_text
from substrate_pipeline.results.comparison import CompareResult
from substrate_pipeline.results.findings import ListedFinding, StaleWaiver
from substrate_pipeline.results.history import Status
from substrate_pipeline.results.verdicts import Overview, Verdict

_State = Status | Literal["waived"]

MOST_FINDINGS = 50_000
MOST_BYTES = 29_000_000  # GitLab refuses a report of 30 MB.
# `clipped` has already replaced the other characters that XML forbids.
_NONCHARACTERS = re.compile("[\ufffe\uffff]")


class _Case(NamedTuple):
    name: str
    state: _State
    """`error` and `stale` fail, `waived` is skipped, `warning` and `clean` pass."""
    message: str
    file: str = ""
    line: int | None = None


def junit_report(overview: Overview) -> str:
    """Return the report as JUnit XML, in which an unwaived error or a stale verdict fails."""
    most, report = MOST_FINDINGS, _report(overview, MOST_FINDINGS)
    while most and len(report.encode(errors="replace")) > MOST_BYTES:
        most //= 2
        report = _report(overview, most)
    return report


def _report(overview: Overview, most_findings: int) -> str:
    verdicts = overview.verdicts
    groups = [finding_groups(verdict) for verdict in verdicts]
    share = fair_share((group for each in groups for group in each), most_findings)
    suites = {
        f"{verdict.lane}.{verdict.name}": _cases(verdict, each, share, overview)
        for verdict, each in zip(verdicts, groups, strict=True)
    }
    if not verdicts:
        suites["substrate"] = [_Case("up to date", "stale", "nothing was audited")]
    return _document(suites, overview.stale_waivers)


def compare_junit(result: CompareResult) -> str:
    """Return a comparison as JUnit XML, with a test suite for each pair."""
    most = max(1, MOST_FINDINGS // max(1, len(result.pairs)))
    suites = {}
    for pair in result.pairs:
        cases = [_case(finding, "") for finding in sorted(pair.findings, key=state_of)]
        cases, rest = cases[:most], Counter(case.state for case in cases[most:])
        cases += _further(rest, "`substrate compare --verbose`")
        suites[f"compare.{pair.name}"] = cases or [_Case("no findings", "clean", "")]
    if cases := [_case(finding, "") for finding in result.unpaired]:
        suites["compare"] = cases
    return _document(suites, result.stale_waivers)


def _document(suites: dict[str, list[_Case]], stale_waivers: list[StaleWaiver]) -> str:
    if waivers := [waiver_text(waiver) for waiver in stale_waivers]:
        suites["waivers"] = [_Case(text, "warning", "stale waiver") for text in waivers]
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        f'<testsuites name="substrate" {_counts(c for cases in suites.values() for c in cases)}>',
    ]
    for name, cases in suites.items():
        suite = _text(name)
        lines.append(f'  <testsuite name="{suite}" {_counts(cases)}>')
        lines += [f"    {_element(suite, case)}" for case in _named_apart(cases)]
        lines.append("  </testsuite>")
    return "\n".join([*lines, "</testsuites>", ""])


def _cases(
    verdict: Verdict, groups: list[FindingGroup], share: int, overview: Overview
) -> list[_Case]:
    cases = [
        _case(finding, overview.folder) for group in groups for finding in group.findings[:share]
    ]
    counts: Counter[_State] = Counter(
        {
            "error": verdict.unwaived.error,
            "warning": verdict.unwaived.warning,
            "waived": verdict.waived,
        }
    )
    listing = command(overview, "findings", **{verdict.lane: verdict.name})
    cases += _further(counts - Counter(case.state for case in cases), f"`{listing}`")
    if verdict.stale:
        cases.append(_Case("up to date", "stale", verdict.stale))
    return cases or [_Case("no open findings", "clean", "")]


def _further(counts: Counter[_State], listing: str) -> Iterator[_Case]:
    for state, count in counts.items():
        message = f"{count:,} more are not listed here; see {listing}"
        yield _Case(f"further findings ({state})", state, message)


def _case(finding: ListedFinding, folder: str) -> _Case:
    message = finding.message
    if finding.waived:
        message = f"waived: {finding.waiver_reason} ({message})"
    elif finding.new:
        message = f"new: {message}"
    file = relative(finding.file or "", folder)
    name = f"{finding.rule}: {finding.subject}"
    return _Case(name, state_of(finding), message, file, finding.line)


def _named_apart(cases: list[_Case]) -> Iterator[_Case]:
    """Number the cases that share a name. CI servers would merge them, and could lose a failure."""
    seen = Counter[str]()
    for case in cases:
        name = clipped(case.name, 2 * LONGEST_NAME)
        seen[name] += 1
        yield case._replace(name=name if seen[name] == 1 else f"{name} ({seen[name]})")


def _counts(cases: Iterable[_Case]) -> str:
    states = Counter(case.state for case in cases)
    failures = states["error"] + states["stale"]
    return f'tests="{states.total()}" failures="{failures}" errors="0" skipped="{states["waived"]}"'


def _element(suite: str, case: _Case) -> str:
    message, file = _text(case.message), _text(case.file)
    attributes = f'classname="{suite}" name="{_text(case.name)}"'
    place = ""
    if file:
        attributes += f' file="{file}"' + (f' line="{case.line}"' if case.line else "")
        place = f"{file}:{case.line}: " if case.line else f"{file}: "
    if case.state in ("error", "stale"):
        content = f'<failure type="{case.state}" message="{message}">{place}{message}</failure>'
    elif case.state == "waived":
        content = f'<skipped message="{message}"/>'
    else:
        content = message and f"<system-out>warning: {message}</system-out>"
    return f"<testcase {attributes}>{content}</testcase>"


def _text(text: str) -> str:
    return escape(_NONCHARACTERS.sub("\ufffd", clipped(text))).replace('"', "&quot;")
