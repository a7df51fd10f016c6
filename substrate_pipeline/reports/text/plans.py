"""What `substrate audit` prints: the worst incidents first, and the counts by name last."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from substrate_pipeline.reports.formatting import percent, printable
from substrate_pipeline.reports.selection import state_of
from substrate_pipeline.reports.text.closing import closing_lines
from substrate_pipeline.reports.text.incidents import incident_lines
from substrate_pipeline.reports.wording import band_text, counts_by_name, place
from substrate_pipeline.results.findings import ListedFinding
from substrate_pipeline.results.plans import AuditResult, GateMove, SignalDetail


class _Section(NamedTuple):
    title: str
    rules: tuple[str, ...]
    shown: int
    """How many of its findings are shown without --verbose."""


_INCIDENTS_SHOWN = 3
_NOT_READ = ("unreadable_input", "nothing_checked")
_UNSOUND = (
    *("input_undefined", "formula_cycle", "definition_conflict"),
    *("unit_mismatch", "fraction_out_of_range"),
    *("range_invalid", "range_missing", "range_excludes_value"),
)
_UNSUPPORTED = (
    "value_unsupported",
    "quote_unsupported",
    "range_unsupported",
    "citation_unsupported",
)
_WEAK_GATES = (
    *("few_valid_runs", "risk_band_incomplete"),
    *("gate_cannot_pass", "gate_cannot_fail", "margin_not_gated"),
)
_SECTIONS = (
    _Section("Not read", _NOT_READ, 4),
    _Section("Not simulated", ("simulation_missing",), 1),
    _Section("Failing gates removed", ("failing_gate_removed",), 3),
    _Section("Thresholds loosened", ("threshold_loosened",), 3),
    _Section("Pass rates that fell", ("pass_rate_fell",), 2),
    _Section("Lost", ("signal_lost",), 5),
    _Section("Changed", ("output_rebound", "value_changed", "unit_changed", "formula_changed"), 5),
    _Section("Unsound", _UNSOUND, 5),
    _Section("Not in the source", _UNSUPPORTED, 3),
    _Section("Invalid drops", ("invalid_drop",), 2),
    _Section("Excuses on another subject", ("replacement_unrelated", "carrier_unrelated"), 2),
    _Section("Reworked", ("signal_reworked",), 2),
    _Section("Returned", ("signal_returned",), 2),
    _Section("Weak gates", _WEAK_GATES, 3),
    _Section("Claims not carried", ("claim_not_carried",), 1),
)


def audit_lines(result: AuditResult, *, verbose: bool) -> list[str]:
    """Return about a screen of lines, or with `verbose` every finding, gate and signal."""
    tags = {d.prior_name: f"[{d.prior_section}/{d.prior_kind}]" for d in result.details}
    lines = list(incident_lines(result.incidents, _INCIDENTS_SHOWN, parts=["facts"]))
    lines += [*_band_lines(result, verbose), *_gate_lines(result.gates, verbose)]
    for title, rules, shown in _SECTIONS:
        findings = [finding for finding in result.findings if finding.rule in rules]
        findings.sort(key=lambda finding: (finding.waived, rules.index(finding.rule)))
        total = sum(result.finding_counts.get(rule, 0) for rule in rules)
        body = [_finding_line(finding, tags) for finding in findings]
        lines += _titled(title, body if verbose else body[:shown], total)
    lines += _fate_lines(result.details, tags, verbose)
    lines += _count_lines(result, verbose)
    return [*map(printable, lines), *closing_lines(result)]


def _titled(title: str, body: Sequence[str], total: int) -> list[str]:
    hidden = f", first {len(body)}" if len(body) < total else ""
    return [f"{title} ({total:,}{hidden})", *(f"  {line}" for line in body)] if body else []


def _band_lines(result: AuditResult, verbose: bool) -> list[str]:
    band = result.risk_band
    line = f"Risk band: {band_text(band, unearned_mark='UNEARNED')}"
    if band.before == band.after:
        return [line]
    rule = "risk_band_unearned" if band.unearned else "risk_band_changed"
    mark = " (waived)" if rule in result.waived_counts else ""
    return [line + mark, *(f"  {cause}" for cause in band.causes[: None if verbose else 1])]


def _gate_lines(gates: Sequence[GateMove], verbose: bool) -> list[str]:
    current = sorted((g for g in gates if g.after is not None), key=lambda gate: gate.after or 0)
    if verbose:
        every = current + [gate for gate in gates if gate.after is None]
        return _titled("Gates", [f"{_gate_text(g)} {g.cause}".strip() for g in every], len(every))
    failing = [_gate_text(gate) for gate in current if gate.failing]
    return _titled("Failing gates", failing[:3], len(failing))


def _gate_text(gate: GateMove) -> str:
    rates = dict.fromkeys(percent(rate) for rate in (gate.before, gate.after) if rate is not None)
    return f"`{gate.name or gate.prior_name}` (pass rate {' → '.join(rates)})"


def _finding_line(finding: ListedFinding, tags: Mapping[str, str]) -> str:
    subject, message = finding.subject, finding.message
    if finding.rule in _NOT_READ:
        return f"{state_of(finding)}: {place(finding)}: {message}"
    if finding.rule == "claim_not_carried":
        message = f"{subject}: {message}"
    elif subject in tags:
        message = message.replace(f"`{subject}`", f"{subject} {tags[subject]}", 1)
    # All other findings are in the current version's files, whose folder the user has just named.
    return f"{state_of(finding)}: {message} ({PurePath(place(finding)).name})"


def _fate_lines(
    details: Sequence[SignalDetail], tags: Mapping[str, str], verbose: bool
) -> Iterator[str]:
    """Yield the signals whose fate raises no finding, or with `verbose` all, with the evidence."""
    harmless = ("explained", "renamed")
    for fate in ("lost", "reworked", *harmless, "kept") if verbose else harmless:
        body = []
        for detail in (detail for detail in details if detail.fate == fate):
            line = f"{detail.prior_name} {tags[detail.prior_name]}"
            if detail.successors and fate != "kept":
                line += f" → {', '.join(detail.successors if verbose else detail.successors[:1])}"
            body.append(f"{line}: {detail.evidence} ({detail.status})" if verbose else line)
        title = f"Signals {fate}" if verbose else fate.capitalize()
        yield from _titled(title, body if verbose else body[:2], len(body))


def _count_lines(result: AuditResult, verbose: bool) -> Iterator[str]:
    yield ""
    total, by_name = counts_by_name(result)
    if total:
        counts = [f"{count:,} {status}" for status, count in by_name.items()]
        fates = ", ".join(f"{count:,} {fate}" for fate, count in result.fates.items())
        yield f"By meaning: {fates}, of {total:,} prior signals"
        yield f"By name:    {', '.join(counts[:3])},"
        yield f"            {', '.join(counts[3:])}"
    if (claims := result.claims) is not None:
        carried = [claim for claim in claims if claim.carried_by]
        excused = sum(claim.excused for claim in claims)
        yield f"Claims:     {len(carried)} carried and {excused} excused, of {len(claims)}"
        for claim in carried if verbose else ():
            yield f"  {claim.id}, line {claim.line}: {', '.join(claim.carried_by)}"
    yield from (f"Not checked: {what}" for what in result.not_checked)
    if not verbose and (result.findings or total):
        yield "--verbose lists everything, with the evidence."
