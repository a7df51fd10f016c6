from dataclasses import asdict
from datetime import date

import polars as pl
import pytest

from substrate_pipeline.base.tables import InvalidTableError
from substrate_pipeline.calls.drift import ContractDrift, contract_drift
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.samples import ContractSamples, contract_samples, pass_rate_at_least
from substrate_pipeline.logs.rejects import RejectedLines
from tests.calls.helpers import FLAT, Log, as_lines

WRONG_VALUES = {
    CallFixtures: {
        "call_key": 1,
        "input_tokens": -1,
        "finish": "over",
        "finish_reason": None,
        "day": date(2020, 1, 1),
        "line": 0,
    },
    RejectedLines: {"line_key": 1, "line": 0, "reason": "", "present": False},
    ContractSamples: {"calls": 0, "violated": 9, "undocumented": 1, "input_log_sum": -1.0},
    ContractDrift: {"p_value": 1.5, "outcome": "drift", "calls": -1, "measure": "the same"},
}


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    log, content = Log(tmp_path_factory.mktemp("log")), as_lines([FLAT, FLAT, 1, 2])
    calls, file = log.read(content)
    samples = contract_samples(log.checked(content))
    shared = {"file": file.file, "day": date(2026, 6, 1), "present": True, "lineage": file.file_id}
    rejected = RejectedLines.of(shared | asdict(reject) for reject in file.rejects)
    made = calls, rejected, samples, contract_drift(samples)
    return {table: table.checked(frame) for table, frame in zip(WRONG_VALUES, made, strict=True)}


@pytest.mark.parametrize(
    ("table", "column"),
    [(table, column) for table in WRONG_VALUES for column in WRONG_VALUES[table]],
)
def test_a_wrong_value_is_refused(frames, table, column):
    wrong = pl.lit(WRONG_VALUES[table][column], table.dtypes()[column])
    with pytest.raises(InvalidTableError):
        table.checked(frames[table].with_columns(wrong.alias(column)))


@pytest.mark.parametrize(
    ("column", "right", "wrong"),
    [
        ("status", 100, 99),
        ("status", 599, 600),
        ("error_class", None, "odd"),
        ("cost_usd", 0, -0.1),
    ],
)
def test_one_wrong_value_beside_a_right_one_is_refused(frames, column, right, wrong):
    def with_values(*values):
        return frames[CallFixtures].with_columns(
            pl.Series(column, values, CallFixtures.dtypes()[column])
        )

    CallFixtures.checked(with_values(right, right))
    for values in ((right, wrong), (wrong, right), (None, wrong)):
        with pytest.raises(InvalidTableError):
            CallFixtures.checked(with_values(*values))


@pytest.mark.parametrize("table", WRONG_VALUES)
def test_a_null_is_refused_in_each_column_that_allows_none(frames, table):
    for name, column in table.to_schema().columns.items():
        if not column.nullable:
            with pytest.raises(InvalidTableError):
                table.checked(
                    frames[table].with_columns(pl.lit(None, column.dtype.type).alias(name))
                )


def test_a_column_with_no_rule_must_still_be_there_with_its_type(frames):
    calls = frames[CallFixtures]
    for wrong in (calls.drop("tags"), calls.cast({"tags": pl.Int64}), calls.with_columns(more=1)):
        with pytest.raises(InvalidTableError):
            CallFixtures.checked(wrong)


def test_an_empty_table_must_still_have_its_columns():
    empty = CallFixtures.of()
    assert CallFixtures.checked(empty).schema == CallFixtures.dtypes()
    for wrong in (empty.drop("line"), empty.cast({"line": pl.String})):
        with pytest.raises(InvalidTableError):
            CallFixtures.checked(wrong)


@pytest.mark.parametrize(
    ("passed", "size", "bound"),
    [(38, 38, 0.9335), (38_000, 38_000, 0.9999), (0, 5, 0), (0, 0, None)],
)
def test_more_calls_give_a_stronger_bound(passed, size, bound):
    assert pass_rate_at_least(passed, size) == pytest.approx(bound, abs=1e-4)
