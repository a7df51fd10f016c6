"""One plan audit for a terminal: what matters first, and the counts by name last."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from substrate_pipeline.reports.findings_text import closing_lines, place
from substrate_pipeline.reports.terminal import printable

Result = Mapping[str, Any]

# Each group's title, its rules, and how many of its lines are shown without --verbose.
_GROUPS = (
    ("Not read", ("unreadable_input", "nothing_checked"), 4),
    ("Failing gates removed", ("failing_gate_removed",), 3),
    ("Lost", ("signal_lost",), 5),
    ("Changed", ("output_rebound", "value_changed", "unit_changed", "formula_changed"), 5),
    ("Invalid drops", ("invalid_drop",), 2),
    ("Reworked", ("signal_reworked",), 2),
    ("Returned", ("signal_returned",), 2),
    ("Weak gates", ("gate_cannot_fail", "margin_not_gated"), 2),
    ("Claims not carried", ("claim_not_carried",), 1),
)


def audit_lines(result: Result, *, verbose: bool) -> Iterable[str]:
    """`result` is the object that `substrate audit --json` prints."""
    tags = {d["prior_name"]: f"[{d['prior_section']}/{d['prior_kind']}]" for d in result["details"]}
    lines = [*_band_lines(result, verbose), *_gate_lines(result, verbose)]
    for title, rules, shown in _GROUPS:
        findings = [finding for finding in result["findings"] if finding["rule"] in rules]
        findings.sort(key=lambda f: (f.get("waived", False), rules.index(f["rule"])))
        total = sum(result["finding_counts"].get(rule, 0) for rule in rules)
        body = [_finding_line(finding, tags) for finding in findings]
        lines += _group(title, body if verbose else body[:shown], total)
    lines += _fate_lines(result["details"], tags, verbose)
    lines += _count_lines(result, verbose)
    return [*map(printable, lines), *closing_lines(result)]


def _group(title: str, body: Sequence[str], total: int) -> list[str]:
    hidden = f", first {len(body)}" if len(body) < total else ""
    return [f"{title} ({total:,}{hidden})", *(f"  {line}" for line in body)] if body else []


def _band_lines(result: Result, verbose: bool) -> Iterator[str]:
    band = result["risk_band"]
    before, after = band["before"], band["after"]
    if before == after:
        yield f"Risk band: {after}, as before" if after else "Risk band: not checked"
        return
    change = f"{before} → {after or 'not checked'}" if before else after
    rule = "risk_band_unearned" if band["unearned"] else "risk_band_changed"
    mark = " (waived)" if rule in result["waived_counts"] else ""
    yield f"Risk band: {change}{', UNEARNED' if band['unearned'] else ''}{mark}"
    yield from (f"  {cause}" for cause in band["causes"][: None if verbose else 1])


def _gate_lines(result: Result, verbose: bool) -> list[str]:
    gates = sorted((g for g in result["gates"] if g["after"] is not None), key=lambda g: g["after"])
    if verbose:
        gates += [gate for gate in result["gates"] if gate["after"] is None]
        return _group("Gates", [f"{_gate(g)} {g['cause']}".strip() for g in gates], len(gates))
    failing = [_gate(gate) for gate in gates if gate["failing"]]
    return _group("Failing gates", failing[:3], len(failing))


def _gate(gate: Result) -> str:
    rates = [f"{rate * 100:.4g}%" for rate in (gate["before"], gate["after"]) if rate is not None]
    return f"`{gate['name'] or gate['prior_name']}` (pass rate {' → '.join(dict.fromkeys(rates))})"


def _finding_line(finding: Result, tags: Mapping[str, str]) -> str:
    subject, message = finding["subject"], finding["message"]
    if finding["rule"] == "claim_not_carried":
        message = f"{subject}, line {finding['line']}: {message}"
    elif finding["rule"] in ("unreadable_input", "nothing_checked"):
        message = f"{place(finding)}: {message}"
    elif subject in tags:
        message = message.replace(f"`{subject}`", f"{subject} {tags[subject]}", 1)
    return f"{'waived' if finding.get('waived') else finding['severity']}: {message}"


def _fate_lines(details: Sequence[Result], tags: Mapping[str, str], verbose: bool) -> Iterator[str]:
    """The signals that raise no finding; with --verbose, all signals with their evidence."""
    harmless = ("explained", "renamed")
    for fate in ("lost", "reworked", *harmless, "kept") if verbose else harmless:
        body = []
        for detail in (detail for detail in details if detail["fate"] == fate):
            name, successors = detail["prior_name"], detail["successors"]
            line = f"{name} {tags[name]}"
            if successors and fate != "kept":
                line += f" → {', '.join(successors if verbose else successors[:1])}"
            body.append(f"{line}: {detail['evidence']} ({detail['status']})" if verbose else line)
        title = f"Signals {fate}" if verbose else fate.capitalize()
        yield from _group(title, body if verbose else body[:2], len(body))


def _count_lines(result: Result, verbose: bool) -> Iterator[str]:
    yield ""
    summary = dict(result["summary"])
    if total := summary.pop("prior_total"):
        counts = [f"{count:,} {status}" for status, count in summary.items()]
        fates = ", ".join(f"{count:,} {fate}" for fate, count in result["fates"].items())
        yield f"By meaning: {fates}, of {total:,} prior signals"
        yield f"By name:    {', '.join(counts[:3])},"
        yield f"            {', '.join(counts[3:])}"
    if (claims := result.get("claims")) is not None:
        carried = [claim for claim in claims if claim["carried_by"]]
        excused = sum(claim["excused"] for claim in claims)
        yield f"Claims:     {len(carried)} carried and {excused} excused, of {len(claims)}"
        for claim in carried if verbose else ():
            yield f"  {claim['id']}, line {claim['line']}: {', '.join(claim['carried_by'])}"
    yield from (f"Not checked: {what}" for what in result["not_checked"])
    if not verbose and (result["findings"] or total):
        yield "--verbose lists everything, with the evidence."
