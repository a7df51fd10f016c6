"""What `verify` says of a log, for a terminal."""

import math
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

import tomli_w

from substrate_pipeline.calls.checks import ALLOW_IT, UNDOCUMENTED_FINISH_REASON
from substrate_pipeline.reports.findings_text import (
    SHOWN_PER_RULE,
    closing_lines,
    finding_lines,
    place,
)
from substrate_pipeline.reports.terminal import counted, in_words, listed, printable

_LINE_KINDS = {
    "call": "in calls",
    "not_a_call": "not calls",
    "rejected": "rejected",
    "unfinished": "unfinished",
}
UNLINKED = "retries not checked: the log numbers no attempts; set `request_key` to link them"
_WITNESSES = {"built-in": "the built-in reference (a self-check)", "none": "a reference"}


def verify_lines(result: Mapping[str, Any], *, verbose: bool) -> Iterator[str]:
    for label, text in source_facts(result):
        yield f"{label:<12}{printable(text)}"
    if "what_if" in result:
        yield from _what_if(result["what_if"])
    if result["findings"]:
        yield ""
        findings, allowances = _without_allowances(result["findings"])
        yield from finding_lines({**result, "findings": findings}, verbose=verbose)
        yield from _how_to_allow(allowances if verbose else allowances[:SHOWN_PER_RULE])
    yield ""
    yield from closing_lines(result)


def source_facts(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """What was read and checked, as labelled sentences."""
    lines = summary["lines"]
    kinds = {words: lines[kind] for kind, words in _LINE_KINDS.items()}
    yield "Lines", f"{lines['total']:,}" + listed(kinds, ": ")
    calls = {
        "with a finish reason": summary["sampled"],
        "failed": summary["failed"],
        "with no time": summary["untimed"],
    }
    yield "Calls", f"{summary['calls']:,}" + listed(calls, ": ")
    yield "Tokens", f"{summary['input_tokens']:,} in, {summary['output_tokens']:,} out"
    if not summary["sampled"]:
        return
    yield "Finishes", listed(dict(list(summary["finish_reasons"].items())[:12]))
    yield from _contract(summary)
    yield from _chain(summary)


def _without_allowances(findings: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], list[str]]:
    """Many findings end in the same line of TOML, which is better shown once."""
    shortened, allowances = [], dict[str, None]()
    for finding in findings:
        message = finding["message"]
        if finding["rule"] == UNDOCUMENTED_FINISH_REASON.name and message.count(ALLOW_IT) == 1:
            message, allowance = message.split(ALLOW_IT)
            if not finding.get("waived"):
                allowances[allowance] = None
        shortened.append(finding | {"message": message})
    return shortened, list(allowances)


def _how_to_allow(allowances: list[str]) -> Iterator[str]:
    """As tables, which can be pasted at the end of any configuration."""
    if allowances:
        yield from ("", "Once your code handles a reason, allow it at the end of substrate.toml:")
    for allowance in allowances:
        (entry,) = tomllib.loads(allowance)["contracts"]
        model, reason = map(tomli_w.dumps, ({"model": entry["model"]}, entry["finish_reasons"]))
        lines = ("[[contracts]]", model.strip(), f"finish_reasons = {{ {reason.strip()} }}")
        yield from (f"  {printable(line)}" for line in lines)


def _contract(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    bound = math.floor(summary["pass_rate_at_least"] * 10**4) / 100
    passed = f"{summary['contract']['passed']:,}/{summary['sampled']:,} passed"
    yield "Contract", f"{passed}: a true rate of at least {bound:g}%, with 95% confidence"
    held_to = dict(summary["held_to"])
    if unnamed := held_to.pop("any", 0):
        yield "", f"{counted(unnamed, 'call')} with no provider named: any provider's reason passes"
    if held_to:
        yield "", f"held to {', '.join(held_to)}"
    if unchecked := [rule for rule, check in summary["checks"].items() if not check["checked"]]:
        yield "", f"not checked, for lack of fields: {', '.join(unchecked)}"
    drift = summary["drift"]
    outcomes = {"drifted": drift["drift"], "steady": drift["steady"]}
    if any(outcomes.values()):
        yield (
            "Drift",
            listed(outcomes | {"with too few calls": drift["too_few_calls"]}, "measures: "),
        )
    else:
        yield "Drift", "too few calls on earlier days to compare with"


def _chain(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    chain, production = summary["chain"], summary["production"]
    witness = _WITNESSES.get(summary["witness"], summary["witness"])
    yield "Decisions", listed(chain["decisions"]) or "none"
    compared = chain["matched"] + chain["mismatched"]
    matched = [f"{chain['matched']:,}/{compared:,} match {witness}"] if compared else []
    unchecked = [f"{chain['not_checked']:,} not checked"] if chain["not_checked"] else []
    unsampled = summary["finding_counts"].get("reference_disagrees", 0) - chain["mismatched"]
    differing = [f"{counted(unsampled, 'call')} with no finish reason do not"] * (unsampled > 0)
    yield "Chain", "; ".join(matched + unchecked + differing) or "not checked"
    if production["not_judged"] == summary["calls"]:
        yield "Production", "not judged: give your dispatcher's policy as a chain"
        return
    outcomes = ("as_expected", "wrong", "pending", "cannot_tell")
    yield "Production", in_words({name: production[name] for name in outcomes})
    if production["doubts"]:
        yield "", f"cannot tell: {in_words(production['doubts'])}"
    if is_unlinked(summary):
        yield "", UNLINKED
    if not production["models_checked"]:
        yield "", "wrong_model not checked: it needs the model asked for, and the one sent"
    if production["wasted_tokens"]:
        yield "", f"wrong decisions wasted {counted(production['wasted_tokens'], 'token')}"


def is_unlinked(summary: Mapping[str, Any]) -> bool:
    return bool(summary["production"]["doubts"].get("unlinked") == summary["calls"])


def _what_if(what_if: Mapping[str, Any]) -> Iterator[str]:
    changes = f"{counted(what_if['changed'], 'decision')} would change"
    details = [f"at most {counted(what_if['max_extra_tokens'], 'more token')}"]
    if what_if["unpriced"]:
        details[0] += f", and {counted(what_if['unpriced'], 'request')} with no known budget"
    if what_if["saved_tokens"]:
        details.append(f"{counted(what_if['saved_tokens'], 'token')} saved")
    if what_if["rerouted"]:
        details.append(f"{counted(what_if['rerouted'], 'call')} sent with another model or budget")
    details += [f"{place(e)}: {e['before']} → {e['after']}" for e in what_if["examples"]]
    yield f"{'What if':<12}{changes}{listed(what_if['transitions'], ': ')}"
    yield from (f"{'':<12}{printable(detail)}" for detail in details)
