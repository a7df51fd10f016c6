"""The causes of a change that both lanes share: waivers, code and time."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

import polars as pl

from substrate_pipeline.findings.waivers import Waiver
from substrate_pipeline.partitions.snapshots import Verdict

Explain = Callable[[str, pl.DataFrame], str]
"""How one ingredient led to these history rows; empty if it did not."""


def causes(
    last: Verdict,
    verdict: Verdict,
    ingredients: Iterable[str],
    explain: Explain,
    waivers: Sequence[Waiver],
    items: pl.DataFrame,
) -> list[dict[str, str]]:
    """`ingredients` are those that changed, and `waivers` those that match a finding."""
    names = set(ingredients)
    details = {name: explain(name, items) for name in sorted(names - {"waivers", "code"})}
    if last["headline"]:
        if "waivers" in names:
            was, now = last["headline"]["waived"], verdict["headline"]["waived"]
            details["waivers"] = f"the waivers changed: {now:,} waived, from {was:,}"
        if "code" in names:
            details["code"] = "another release of Substrate made this audit"
        silence = None if last["stale"] else verdict["stale"]
        passed = (_expiry(last, verdict, waivers), explain("time", items), silence)
        details["time"] = "; ".join(filter(None, passed))
    found = [{"ingredient": name, "detail": detail} for name, detail in details.items() if detail]
    return found or [{"ingredient": "time", "detail": "the same files were judged at another time"}]


def _expiry(last: Verdict, verdict: Verdict, waivers: Sequence[Waiver]) -> str:
    then, now = (datetime.fromisoformat(v["at"]).date() for v in (last, verdict))
    expired = [waiver for waiver in waivers if waiver.expired(now) and not waiver.expired(then)]
    more = f", and {len(expired) - 1:,} more" if len(expired) > 1 else ""
    return f"a waiver expired: {expired[0]}{more}" if expired else ""
