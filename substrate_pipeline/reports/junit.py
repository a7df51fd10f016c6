"""The report for CI: a test suite for each source and plan, and a test case for each finding."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple
from xml.sax.saxutils import escape

from substrate_pipeline.reports.formatting import LONGEST_NAME, clipped, relative
from substrate_pipeline.reports.selection import Share, finding_groups, largest_share, state_of
from substrate_pipeline.reports.wording import command, waiver_text
from substrate_pipeline.results.comparison import CompareResult
from substrate_pipeline.results.findings import ListedFinding, StaleWaiver
from substrate_pipeline.results.history import Status
from substrate_pipeline.results.verdicts import Overview, Verdict

_Groups = Sequence[Sequence[ListedFinding]]

MOST_FINDINGS = 50_000
MOST_BYTES = 29_000_000  # GitLab refuses a report of 30 MB.
# `clipped` has already replaced the other characters that XML forbids.
_NONCHARACTERS = re.compile("[\ufffe\uffff]")


class _Case(NamedTuple):
    name: str
    state: Status | Literal["waived"]
    """`error` and `stale` fail, `waived` is skipped, `warning` and `clean` pass."""
    message: str
    file: str = ""
    line: int | None = None


def junit_report(overview: Overview) -> str:
    """Return the report as JUnit XML, in which an unwaived error or a stale verdict fails."""
    verdicts = overview.verdicts
    grouped = [[group.findings for group in finding_groups(verdict)] for verdict in verdicts]

    def document(share: Share) -> str:
        suites = {
            f"{verdict.lane}.{verdict.name}": _verdict_cases(verdict, groups, share, overview)
            for verdict, groups in zip(verdicts, grouped, strict=True)
        }
        nothing = {"substrate": [_Case("up to date", "stale", "nothing was audited")]}
        return _document(suites or nothing, overview.stale_waivers)

    return _shortened(document, list(chain(*grouped)))


def compare_junit(result: CompareResult) -> str:
    """Return a comparison as JUnit XML, with a test suite for each pair."""
    by_suite = {f"compare.{pair.name}": pair.findings for pair in result.pairs}
    by_suite |= {"compare": result.unpaired} if result.unpaired else {}

    def document(share: Share) -> str:
        suites = {name: _pair_cases(findings, share) for name, findings in by_suite.items()}
        return _document(suites, result.stale_waivers)

    return _shortened(document, list(by_suite.values()))


def _shortened(document: Callable[[Share], str], groups: _Groups) -> str:
    def fits(share: Share) -> bool:
        return len(document(share).encode(errors="replace")) <= MOST_BYTES

    return document(largest_share(groups, MOST_FINDINGS, fits))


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


def _verdict_cases(
    verdict: Verdict, groups: _Groups, share: Share, overview: Overview
) -> list[_Case]:
    cases = [_case(finding, overview.folder) for group in groups for finding in share.of(group)]
    listing = command(overview.store, "findings", **{verdict.lane: verdict.name})
    cases += _further(cases, dict(verdict.unwaived, waived=verdict.waived), listing)
    if verdict.stale:
        cases.append(_Case("up to date", "stale", verdict.stale))
    return cases or [_Case("no open findings", "clean", "")]


def _pair_cases(findings: list[ListedFinding], share: Share) -> list[_Case]:
    cases = [_case(finding, "") for finding in share.of(sorted(findings, key=state_of))]
    cases += _further(cases, Counter(map(state_of, findings)), "substrate compare --verbose")
    return cases or [_Case("no findings", "clean", "")]


def _further(listed: list[_Case], counts: Mapping[Any, int], listing: str) -> list[_Case]:
    """Return a case for each state that has more findings in `counts` than are listed."""
    left_out = Counter(counts) - Counter(case.state for case in listed)
    where = f"more are not listed here; see `{listing}`"
    return [_Case(f"further findings ({it})", it, f"{n:,} {where}") for it, n in left_out.items()]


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
