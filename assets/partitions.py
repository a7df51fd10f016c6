"""Keeps Dagster's partitions in step with the sources and plans that exist."""

import dagster as dg

from substrate_assets import calls, plans
from substrate_assets.launch.run_records import PARTITION_TAG
from substrate_assets.workspace import PARTITIONS, register
from substrate_pipeline.pipeline.scan import LastScan
from substrate_pipeline.results.history import Lane

_ASSETS = {"source": calls.ASSETS, "plan": plans.ASSETS}


def offer_only_what_exists(instance: dg.DagsterInstance, scan: LastScan) -> None:
    """Add and delete partitions. The store keeps the results of those that left."""
    for lane in PARTITIONS.keys() - scan.stopped:
        key = str(PARTITIONS[lane].name)
        register(instance, lane, scan.names[lane])
        offered = list(instance.get_dynamic_partitions(key))
        if not (unknown := set(offered).difference(scan.names[lane])):
            continue
        # An asset has the colour of the partition that ran last, even once that is deleted.
        for last in instance.get_run_records(dg.RunsFilter(tags={PARTITION_TAG: offered}), limit=1):
            if (name := last.dagster_run.tags[PARTITION_TAG]) in unknown:
                _withdraw_checks(instance, lane, name)
        for name in unknown:
            instance.delete_dynamic_partition(key, name)


def _withdraw_checks(instance: dg.DagsterInstance, lane: Lane, name: str) -> None:
    """Clear the checks of a partition that is about to be deleted."""
    text = f"The {lane} that ran last does not exist. `{lane}_status` speaks for those that do."
    for key in (key for asset in _ASSETS[lane] for key in asset.check_keys):
        instance.report_runless_asset_event(
            dg.AssetCheckEvaluation(key.asset_key, key.name, True, description=text, partition=name)
        )
