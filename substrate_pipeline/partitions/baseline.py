"""A waiver for every finding that is open in the store."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from substrate_pipeline.findings.waivers import Waiver, baseline, waive
from substrate_pipeline.partitions.snapshots import Snapshots
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.store import Store


def store_baseline(store: Store, known: Sequence[Waiver], today: date) -> list[dict[str, Any]]:
    entries = []
    for lane, names in (store.require().state.load("look") or {"names": {}})["names"].items():
        for name in names:
            with Partition(store, lane, name).locked() as partition:
                findings = Snapshots(partition).read("findings")
            if findings is not None:
                own = [waiver for waiver in known if waiver.covers(**{lane: name})]
                waived = waive(findings.rename({"value": "after"}), own, today)
                entries += baseline(waived, today, **{lane: name})
    return entries
