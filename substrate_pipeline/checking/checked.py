"""What a check found, and its result once waivers are applied."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import polars as pl

from substrate_pipeline.catalog import all_rules
from substrate_pipeline.findings.tally import tally
from substrate_pipeline.findings.waivers import Waiver, Waivers, describe_stale, matching, waive


@dataclass(frozen=True)
class Checked:
    report: dict[str, Any]
    findings: pl.DataFrame
    lanes: Collection[str]
    scope: dict[str, str] = field(default_factory=dict)

    def waived(self, waivers: Waivers, today: date) -> pl.DataFrame:
        return waive(self.findings, waivers.within(self.scope), today)

    def result(self, waivers: Waivers, today: date) -> dict[str, Any]:
        """The command's JSON object."""
        own = list(filter(self._could_match, waivers.within(self.scope)))
        used = {waiver.key for waiver in matching(self.findings, own) if not waiver.expired(today)}
        stale = [describe_stale(waiver, today) for waiver in own if waiver.key not in used]
        return self.report | tally(self.waived(waivers, today)) | {"stale_waivers": stale}

    def _could_match(self, waiver: Waiver) -> bool:
        return waiver.rule not in all_rules() or all_rules()[waiver.rule].lane in self.lanes
