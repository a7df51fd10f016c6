import polars as pl
import pytest

from substrate_pipeline.base.tables import InvalidTableError
from substrate_pipeline.pipeline.plan.audits import audit_versions
from substrate_pipeline.plans.tables import (
    PlanFiles,
    PlanGates,
    PreservationAudits,
    SignalLedgers,
    SourceClaims,
)
from tests.plans.builders import SAMPLES, tables

MODELS = (PlanFiles, SignalLedgers, PlanGates, SourceClaims, PreservationAudits)


@pytest.fixture(scope="module")
def frames():
    inputs = tables(SAMPLES, "harbour_ferry")
    return dict(zip(MODELS, (*inputs, audit_versions(*inputs).table), strict=True))


@pytest.mark.parametrize("model", MODELS)
def test_a_table_is_valid_described_and_free_of_duplicates(frames, model):
    assert model.checked(frames[model]).height
    assert model.checked(model.of()).is_empty()
    assert all(column.description for column in model.to_schema().columns.values())
    with pytest.raises(InvalidTableError):
        model.checked(pl.concat([frames[model]] * 2))


@pytest.mark.parametrize(
    ("model", "column", "wrong"),
    [
        (PlanFiles, "name", "meta.json"),
        (PlanFiles, "digest", "abc"),
        (PlanFiles, "problem", "although there is content"),
        (SignalLedgers, "section", ""),
        (SignalLedgers, "kind", "output_name"),
        (SignalLedgers, "value", float("nan")),
        (PlanGates, "pass_rate", 1.5),
        (PlanGates, "band", "viable"),
        (SourceClaims, "id", "claim_1"),
        (SourceClaims, "line", 999),
        (SourceClaims, "excused", True),
        (PreservationAudits, "status", "fine"),
        (PreservationAudits, "status", "likely_renamed"),
        (PreservationAudits, "fate", "renamed"),
        (PreservationAudits, "successors", []),
        (PreservationAudits, "candidates", ["other"]),
        (PreservationAudits, "current_version", "v1"),
        (PreservationAudits, "jaccard", 0.1),
    ],
)
def test_a_wrong_value_is_refused(frames, model, column, wrong):
    row = frames[model].row(0, named=True)
    model.checked(model.of([row]))
    with pytest.raises(InvalidTableError):
        model.checked(model.of([row | {column: wrong}]))
