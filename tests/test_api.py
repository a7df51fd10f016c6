"""The public surface. A later release may add to these lists, and must take nothing away."""

import inspect
from datetime import datetime

import pytest
import typer

import substrate_pipeline
from substrate_pipeline import InputError, audit_pair, verify_logs
from substrate_pipeline.cli.commands import app
from tests.support.logs import DATA, NOON, append, truncated

GATE = "--strict --fail-on --json"
WAIVING = "--config --waivers --write-baseline --as-of --verbose -v"
COMMANDS = {
    "verify": f"logs --chain --against --finished --by --since --until {WAIVING} {GATE}",
    "audit": f"--prior --current --parameters --digest --report-json {WAIVING} {GATE}",
    "compare": f"old new --key --noise --truth --profile --source --out --config --waivers "
    f"--verbose -v {GATE}",
    "scenarios": "logs --out --config",
    "replay": "inputs --chain --explore --only --answer --timeout --jobs --config --waivers "
    f"--verbose -v {GATE}",
    "init": "--logs --plans --request-key",
    "run": f"--config --logs --chain --plans --plan --by --store --waivers --as-of {GATE} "
    "--finished",
    "ui": "--config --store --port --host",
    "findings": "--plan --source --rule --config --store --json",
    "why": "--plan --source --request --config --store --verbose -v --json",
    "report": "--config --store --format --out --as-of",
    "baseline": "--config --store --out",
    "check-store": "--config --store",
    "hand-over": "--source --to --config --store",
    "prove": f"--chain {GATE}",
    "print-chain": "file",
    "ledger": "--prior --append-to --digest",
    "worker": "--config --store --name --concurrency",
}
FUNCTIONS = {
    "audit_pair": "prior current digest waivers as_of config",
    "compare": "old new key noise truth profile source waivers config",
    "dagster_definitions": "config store",
    "verify_logs": "logs chain config waivers as_of finished by since until",
}


def test_the_commands_and_their_flags():
    commands = typer.main.get_command(app).commands
    flags = {name: {o for p in c.params for o in p.opts} for name, c in commands.items()}
    assert flags == {name: set(listed.split()) for name, listed in COMMANDS.items()}


def test_the_functions_and_their_arguments():
    assert substrate_pipeline.__all__ == ["InputError", *FUNCTIONS]
    for name, arguments in FUNCTIONS.items():
        function = getattr(substrate_pipeline, name)
        assert list(inspect.signature(function).parameters) == arguments.split()
        assert function.__doc__


def test_the_functions_return_what_the_commands_print(substrate):
    log, chain = DATA / "logs/solve_history_buggy.jsonl", DATA / "chain.toml"
    assert (
        verify_logs(log, chain=chain) == substrate("verify", log, "--chain", chain, "--json").json
    )
    prior, current = (DATA / "plans" / version / "school_meals" for version in ("v2", "v3"))
    printed = substrate("audit", "--prior", prior, "--current", current, "--json").json
    assert audit_pair(str(prior), str(current)) == printed


def test_a_time_with_no_zone_is_utc(tmp_path):
    append(tmp_path / "a.jsonl", truncated("r", NOON))
    for time, missed in (("12:05", {}), ("12:15", {"missed_retry": 1})):
        as_of = datetime.fromisoformat(f"2026-03-10T{time}")
        result = verify_logs([tmp_path], chain=DATA / "chain.toml", as_of=as_of)
        assert result["finding_counts"] == missed


def test_bad_input_raises_with_its_file(tmp_path):
    with pytest.raises(InputError) as raised:
        verify_logs(tmp_path / "absent.jsonl")
    assert raised.value.file == str(tmp_path / "absent.jsonl")
