"""Why a source's verdict changed, in its user's terms."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from substrate_pipeline.chain.dispatch_chain import describe_change
from substrate_pipeline.config import CONFIG_NAME
from substrate_pipeline.errors import InputError
from substrate_pipeline.partitions.snapshots import Verdict

_IS_CALL = pl.col("level") == "call"


@dataclass(frozen=True)
class SourceCauses:
    last: Verdict | None
    files: dict[str, str]
    problems: dict[str, str]
    arrivals: Counter[str]
    chain: dict[str, Any] | InputError
    open_since: date

    def explain(self, ingredient: str, items: pl.DataFrame) -> str:
        if ingredient not in ("chain", "contract", "time", CONFIG_NAME):
            return self._file(ingredient, items)
        if self.last is None:
            return ""
        if ingredient == "time":
            return self._time(items)
        differing = items.filter(_IS_CALL).height
        effect = f"{differing:,} {'call now differs' if differing == 1 else 'calls now differ'}"
        if ingredient != "chain":
            return f"the {'contract' if ingredient == 'contract' else 'settings'} changed; {effect}"
        if isinstance(self.chain, InputError):
            return f"the chain cannot be used: {self.chain.problem}"
        change = describe_change(self.last["chain_settings"], self.chain)
        return f"the chain changed: {change or 'it can be read again'}; {effect}"

    def _file(self, file: str, items: pl.DataFrame) -> str:
        name, calls = Path(file).name, self.arrivals[file]
        if calls:
            return f"{calls:,} new call{'s' * (calls != 1)} from `{name}`"
        if self.last is None:
            return f"`{name}` was read"
        # A file that was only rotated is the cause of nothing.
        if file not in items["file"] and self.arrivals:
            return ""
        if file in self.problems:
            return f"`{name}`: {self.problems[file]}"
        return f"`{name}` changed, with no new call" if file in self.files else f"`{name}` is gone"

    def _time(self, items: pl.DataFrame) -> str:
        before, after = pl.col("before"), pl.col("after")
        missed = before.str.contains("production pending") & after.str.contains("missed_retry")
        aged = after.is_null() & (pl.col("day") < self.open_since)
        late, closed = items.filter(_IS_CALL, missed).height, items.filter(aged).height
        retries = "a pending retry" if late == 1 else f"{late:,} pending retries"
        told = {
            f"{retries} never came": late,
            f"findings from before {self.open_since} are no longer open": closed,
        }
        return "; ".join(text for text, count in told.items() if count)
