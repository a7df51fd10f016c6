"""What `substrate audit` prints: the worst incidents first, and the counts by name last."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from substrate_pipeline.reports.formatting import percent
from substrate_pipeline.reports.selection import Share
from substrate_pipeline.reports.text import parts
from substrate_pipeline.reports.wording import band_text, counts_by_name
from substrate_pipeline.results.findings import ListedFinding
from substrate_pipeline.results.plans import AuditResult, GateMove, SignalDetail

_INCIDENTS_SHOWN = 3
_FINDINGS_PER_CHECK = Share(errors=5, others=1)
_TOLD_WITH_THE_BAND = ("risk_band_changed", "risk_band_unearned")
_ABOUT_EITHER_VERSION = ("unreadable_input", "nothing_checked")


def audit_lines(result: AuditResult, *, verbose: bool) -> Iterator[str]:
    """Yield about a screen of lines, or with `verbose` every finding, gate and signal."""
    tags = {d.prior_name: f"[{d.prior_section}/{d.prior_kind}]" for d in result.details}
    yield from parts.incident_lines(result.incidents, _INCIDENTS_SHOWN, "facts")
    yield from _band_lines(result, verbose)
    yield from _gate_lines(result.gates, verbose)
    findings = [_tagged(it, tags) for it in result.findings if it.rule not in _TOLD_WITH_THE_BAND]
    tagged = result.model_copy(update={"findings": findings})
    yield from parts.check_lines(tagged, None if verbose else _FINDINGS_PER_CHECK)
    yield from _fate_lines(result.details, tags, verbose)
    yield from _count_lines(result, verbose)
    yield from parts.closing_lines(result)


def _titled(title: str, lines: Sequence[str], most: int | None) -> list[str]:
    shown = lines[:most]
    cut = f", first {len(shown)}" if len(shown) < len(lines) else ""
    return [f"{title} ({len(lines):,}{cut})", *(f"  {line}" for line in shown)] if lines else []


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
        return _titled("Gates", [f"{_gate_text(g)} {g.cause}".strip() for g in every], None)
    return _titled("Failing gates", [_gate_text(gate) for gate in current if gate.failing], 3)


def _gate_text(gate: GateMove) -> str:
    rates = dict.fromkeys(percent(rate) for rate in (gate.before, gate.after) if rate is not None)
    return f"`{gate.name or gate.prior_name}` (pass rate {' → '.join(rates)})"


def _tagged(finding: ListedFinding, tags: Mapping[str, str]) -> ListedFinding:
    """Put a signal's section after its name, and leave out the folder that the user just named."""
    name, shown = f"`{finding.subject}`", {}
    if finding.subject in tags:
        shown["message"] = finding.message.replace(name, f"{name} {tags[finding.subject]}", 1)
    if finding.file and finding.rule not in _ABOUT_EITHER_VERSION:
        shown["file"] = PurePath(finding.file).name
    return finding.model_copy(update=shown)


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
        yield from _titled(title, body, None if verbose else 2)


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
