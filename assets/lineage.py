"""Which tables and columns each table is made from."""

import dagster as dg

from substrate_pipeline.calls.accounts import RejectedLines
from substrate_pipeline.calls.drift import ContractDrift
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.samples import ContractSamples
from substrate_pipeline.chain.dispatch_chain import DispatchChain
from substrate_pipeline.chain.verdicts import ChainVerdicts
from substrate_pipeline.partitions.history import PlanHistory, SourceHistory
from substrate_pipeline.partitions.raw_logs import RawLogs
from substrate_pipeline.plans.claims import SourceClaims
from substrate_pipeline.plans.gates import PlanGates
from substrate_pipeline.plans.ledger import SignalLedgers
from substrate_pipeline.plans.plan_files import PlanFiles
from substrate_pipeline.plans.versions import PreservationAudits
from substrate_pipeline.reporting import AuditReport
from substrate_pipeline.tables import Table

PARENTS: dict[type[Table], tuple[type[Table], ...]] = {
    RawLogs: (),
    CallFixtures: (RawLogs,),
    RejectedLines: (RawLogs,),
    ContractSamples: (CallFixtures,),
    ContractDrift: (ContractSamples,),
    DispatchChain: (),
    ChainVerdicts: (CallFixtures, DispatchChain),
    SourceHistory: (ChainVerdicts, ContractDrift, RejectedLines),
    PlanFiles: (),
    SignalLedgers: (PlanFiles,),
    PlanGates: (PlanFiles,),
    SourceClaims: (PlanFiles,),
    PreservationAudits: (SignalLedgers, PlanGates, SourceClaims),
    PlanHistory: (PreservationAudits,),
    AuditReport: (SourceHistory, PlanHistory),
}

# For each table, groups of its columns and the parents' columns behind them. Any other column
# comes from its namesake in a parent, or failing that from the group `*`.
DERIVED: dict[type[Table], dict[str, str]] = {
    CallFixtures: {"*": "file"},
    RejectedLines: {"*": "file"},
    ContractSamples: {
        "model": "model served_model",
        "calls": "call_key",
        "failed": "error",
        "untimed newest": "started_at",
        "undocumented": "finish_reason contract",
        "violated": "finish_reason contract budgeted_tokens max_tokens",
        "input_calls input_log_sum input_log_squares": "input_tokens",
        "output_calls output_log_sum output_log_squares": "output_tokens",
        "checks": "finish_reason finish contract error max_tokens budgeted_tokens output_tokens "
        "reasoning_tokens has_answer usage_problem field_problem model served_model",
    },
    ContractDrift: {
        "baseline_calls": "calls",
        "*": "calls finish failed served_model input_log_sum input_log_squares output_log_sum "
        "output_log_squares",
    },
    ChainVerdicts: {
        "sampled": "finish",
        "decision next_max_tokens next_model reference_decision reference": "rule settings "
        "finish error attempt model max_tokens",
        "retried retry_max_tokens": "request_id attempt max_tokens",
        "wrong_model": "rule settings requested_model model",
        "wasted_tokens": "input_tokens output_tokens",
        "*": "rule settings request_id attempt started_at finish max_tokens",
    },
    SourceHistory: {
        "change at run_id level version ingredients": "",
        "subject": "request_id attempt call_key",
        "*": "decision next_max_tokens production fault outcome reason",
    },
    SignalLedgers: {"name": "content", "*": "content"},
    PlanGates: {"name": "content", "*": "content"},
    SourceClaims: {"*": "content"},
    PreservationAudits: {
        "prior_version current_version": "version",
        "prior_name candidates jaccard": "name",
        "prior_kind": "kind",
        "prior_section": "section",
        "status": "name kind depends_on formula_hint",
        "calculations": "depends_on formula_hint",
        "gates": "name depends_on pass_rate",
        "*": "name label source_text value unit formula_hint depends_on",
    },
    PlanHistory: {
        "change at run_id level request_id day ingredients": "",
        "subject": "prior_name",
        "version": "current_version",
        "*": "status fate successors",
    },
    AuditReport: {"lane stale": "", "name": "subject", "*": "after"},
}


def column_lineage(table: type[Table]) -> dg.TableColumnLineage:
    groups = DERIVED.get(table, {})
    explicit = {
        name: sources.split() for names, sources in groups.items() for name in names.split()
    }
    inherited = {name for parent in PARENTS[table] for name in parent.dtypes()}
    lineage = {}
    for column in table.dtypes():
        sources = explicit.get(column, [column] if column in inherited else explicit.get("*", []))
        lineage[column] = [
            dg.TableColumnDep(dg.AssetKey(parent.table_name()), source)
            for parent in PARENTS[table]
            for source in sources
            if source in parent.dtypes()
        ]
    return dg.TableColumnLineage({column: deps for column, deps in lineage.items() if deps})
