import tomllib
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from substrate_pipeline.calls.contracts import meaning
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.chain.chain_file import load_chain, parse_chain
from substrate_pipeline.chain.linking import link
from substrate_pipeline.chain.verdict_table import ChainVerdicts
from substrate_pipeline.chain.verdicts import add_up, judge, summarize
from substrate_pipeline.chain.what_if import what_if
from substrate_pipeline.findings.finding import Findings
from tests.support.steps import read_logs

ROOT = Path(__file__).parents[2]
NOON = datetime(2026, 5, 1, 12, tzinfo=UTC)
LATER = datetime(2030, 1, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)

ALIAS = """
[[before]]
rule = "model_alias"
aliases = { fast = "SmolLM2-135M-Instruct" }
"""
ESCALATION = """
[[after]]
rule = "length_escalation"
factor = 4
max_attempts = 2
"""
LIVE = ALIAS + ESCALATION
DECIDE = """
def decide(call):
    if call["finish_reason"] != "length":
        return {"decision": "accept"}
    if call["attempt"] >= 2:
        return {"decision": "give_up"}
    return {"decision": "retry", "max_tokens": call["max_tokens"] and call["max_tokens"] * 4}
"""


def chain(text=ESCALATION):
    return parse_chain(tomllib.loads(text), Path("chain.toml"))


def with_function(folder, source, text=ESCALATION, reference="dispatch.py:decide"):
    (folder / "dispatch.py").write_text(source)
    (folder / "chain.toml").write_text(f'reference = "{reference}"\n{text}')
    return load_chain(folder / "chain.toml")


def call(attempt, finish_reason, max_tokens=100, **fields):
    request = {"request_id": "r", "attempt": attempt, "model": "m", "max_tokens": max_tokens}
    response = {"finish_reason": finish_reason, "finish": finish_reason and meaning(finish_reason)}
    return request | response | fields


def calls(*rows):
    """Each a second after the last, unless it has a time of its own."""
    timed = [{"started_at": NOON + timedelta(seconds=n)} | row for n, row in enumerate(rows)]
    return CallFixtures.of(
        {"call_key": n, "file": "log", "line": n, "day": (row["started_at"] or NOON).date()} | row
        for n, row in enumerate(timed, 1)
    )


@cache
def live_calls(name="solve_history"):
    return read_logs([ROOT / "data" / "logs" / f"{name}.jsonl"]).calls


def judged(frame, policy, as_of=LATER, link_by_order=False):
    linked = link(frame, link_by_order=link_by_order)
    judgement = judge(linked, policy, as_of=as_of, pending=10 * MINUTE)
    ChainVerdicts.checked(judgement.verdicts)
    Findings.checked(judgement.findings)
    return judgement


def totals(verdicts):
    return add_up(summarize(verdicts).values()).as_json()


def changes(frame, new, old, link_by_order=False):
    """What `--against` prints."""
    return what_if([link(frame, link_by_order=link_by_order)], new, old).as_json()


def outcomes(*rows, policy=ESCALATION, **options):
    """For each call, the most specific word of its verdict."""
    verdicts = judged(calls(*rows), chain(policy), **options).verdicts
    return [
        fault or ("wrong_model" if wrong_model else doubt or production)
        for fault, wrong_model, doubt, production in verdicts[
            "fault", "wrong_model", "doubt", "production"
        ].rows()
    ]
