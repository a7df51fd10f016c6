"""The lines with which `verify`, `audit`, `compare` and `run` all end."""

from collections.abc import Iterator

from substrate_pipeline.reports.formatting import counted, printable
from substrate_pipeline.reports.wording import totals, turned_off, waiver_text
from substrate_pipeline.results.calls import VerifyResult
from substrate_pipeline.results.comparison import CompareResult
from substrate_pipeline.results.plans import AuditResult
from substrate_pipeline.results.verdicts import Overview

_WAIVERS_SHOWN = 3


def closing_lines(result: VerifyResult | AuditResult | CompareResult | Overview) -> Iterator[str]:
    """Yield the checks that are off, the first stale waivers, and then the counts of findings."""
    yield from turned_off(result.rules_off)
    stale = result.stale_waivers
    for waiver in stale[:_WAIVERS_SHOWN]:
        yield printable(f"stale waiver: {waiver_text(waiver)}")
    if len(stale) > _WAIVERS_SHOWN:
        yield f"… and {counted(len(stale) - _WAIVERS_SHOWN, 'more stale waiver')} (--json)"
    yield totals(result) + "."
