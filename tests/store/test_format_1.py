"""`format_1/store` is what the first release made of `format_1/inputs`. Never write it again."""

import shutil
from pathlib import Path

import pytest

from tests.support.logs import after, append, call, table

FORMAT_1 = Path(__file__).with_name("format_1")
LATER = ("--as-of", after(hours=3).isoformat())


@pytest.fixture
def store(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    return tmp_path / "store"


def test_its_history_and_report_open(substrate, store):
    changes = substrate("why", "--source", "app", "--store", store, "--json").json["changes"]
    assert [(change["after"]["calls"], change["after"]["errors"]) for change in changes] == [
        (9, 2),
        (7, 1),
    ]
    [change] = substrate("why", "--plan", "ferry", "--store", store, "--json").json["changes"]
    assert change["after"]["fates"]["lost"] == 3
    report = substrate("report", "--store", store, "--format", "markdown", *LATER).stdout
    assert all(rule in report for rule in ("missed_retry", "risk_band_unearned"))


@pytest.mark.parametrize("logs_remain", [True, False])
def test_a_run_on_it_loses_and_doubles_nothing(substrate, store, logs_remain):
    log, stored = Path("inputs/app.jsonl"), table(store, "call_fixtures")
    # With a new first line, the whole file is read again, and only the keys prevent doubles.
    earlier = log.read_text() if logs_remain else ""
    log.write_text(call("new"))
    append(log, earlier)
    config = ("--config", "inputs/substrate.toml")
    result = substrate("run", *config, "--store", store, *LATER, "--json").json

    assert (result["sources"]["app"]["calls"], len(result["audits"])) == (10, 1)
    now = table(store, "call_fixtures").filter(
        table(store, "call_fixtures")["request_id"].ne_missing("new")
    )
    assert now.select(stored.columns).sort("call_key").equals(stored.sort("call_key"))
    assert table(store, "source_history")["change"].unique().sort().to_list() == [1, 2, 3]
    assert result["sources"]["app"]["finding_counts"]["missed_retry"] == 1
