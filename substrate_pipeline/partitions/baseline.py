"""A waiver for every finding that is open in the store."""

from datetime import date
from typing import Any

from substrate_pipeline.findings.baseline import baseline
from substrate_pipeline.findings.waivers import Waivers, waive
from substrate_pipeline.partitions.snapshots import Snapshots
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.store import Store


def store_baseline(store: Store, known: Waivers, today: date) -> list[dict[str, Any]]:
    entries = []
    for lane, names in (store.require().state.load("look") or {"names": {}})["names"].items():
        for name in names:
            with Partition(store, lane, name).locked() as partition:
                findings = Snapshots(partition).read("findings")
            if findings is not None:
                own = known.within(partition.scope)
                waived = waive(findings.rename({"value": "after"}), own, today)
                entries += baseline(waived, today, **partition.scope)
    return entries
