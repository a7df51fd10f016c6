"""The second witness, one call at a time: the built-in rules' Python, or the user's function.

Nothing here may use the compiled form, or agreeing with it would show nothing.
"""

from collections.abc import Callable, Mapping
from typing import Any, cast

from substrate_pipeline.chain.chain import Chain, Step
from substrate_pipeline.chain.fields import DECISIONS, MAX_BUDGET, Call
from substrate_pipeline.chain.rules.base import BuiltIn
from substrate_pipeline.chain.user_function import describe_exception


def run_built_ins(chain: Chain, inputs: Call) -> Call:
    """Run a chain of built-in rules on one call, using only their plain Python."""
    call = {**inputs, "attempt": 1 if inputs["attempt"] is None else inputs["attempt"]}
    fired: set[str] = set()
    for step in chain.before:
        call.update(_run_step(step, call, fired))
    call["planned_model"], call["planned_max_tokens"] = call["model"], call["max_tokens"]
    if call["sent_model"] is not None:
        call["model"] = call["sent_model"]
    if call["sent_max_tokens"] is not None:
        call["max_tokens"] = call["sent_max_tokens"]
    call["failed"] = call["error"] is not None or call["finish"] == "error"
    call["decision"] = "give_up" if call["failed"] else "accept" if call["finish"] else None
    call["next_max_tokens"], call["next_model"] = call["max_tokens"], None
    for step in chain.after:
        call.update(_run_step(step, call, fired))
    if chain.changes_at and call["started_at"] is None:
        call["decision"] = None
    if call["decision"] != "retry":
        call["next_max_tokens"] = call["next_model"] = None
    call["fired"] = " ".join(sorted(fired))
    return call


def _run_step(step: Step, call: Call, fired: set[str]) -> Call:
    """Return what the step writes, and add the rules that fire to `fired`."""
    written = {}
    for rule in cast(tuple[BuiltIn, ...], step):
        if rule.unless in fired or (rule.only_if and rule.only_if not in fired):
            continue
        if (rule.since or rule.until) and not _is_in_force(rule, call):
            continue
        adapted = {own: call[instead] for own, instead in rule.adapter.items()}
        result = rule.reference(call | adapted if adapted else call)
        if result is not None:
            fired.add(rule.name)
            for field, value in result.items():
                written[rule.adapter.get(field, field)] = value
    return written


def _is_in_force(rule: BuiltIn, call: Call) -> bool:
    at, starts, ends = call["started_at"], rule.starts, rule.ends
    return at is not None and not (starts and at < starts) and not (ends and at >= ends)


def run_function(decide: Callable[[Call], Any], call: Call) -> Call:
    """Return the decision that the user's function makes, or under `problem` why it made none."""
    try:
        answer = decide(dict(call))
    except (Exception, SystemExit) as error:
        return {"problem": f"raised {describe_exception(error)}"}
    if not isinstance(answer, Mapping) or not _is_well_formed(answer):
        return {"problem": f"returned {ascii(answer)[:200]}, which is not a decision"}
    decision = DECISIONS[DECISIONS.index(answer["decision"])]
    if decision != "retry":
        return {"decision": decision}
    budget = answer.get("max_tokens", call["max_tokens"])
    return {
        "decision": decision,
        "next_max_tokens": None if budget is None else int(budget),
        "next_model": answer.get("model"),
    }


def _is_well_formed(answer: Mapping[str, Any]) -> bool:
    if answer.get("decision") != "retry":
        return answer.get("decision") in DECISIONS
    budget = answer.get("max_tokens")
    is_budget = isinstance(budget, int | float) and 0 <= budget <= MAX_BUDGET and budget % 1 == 0
    return (budget is None or is_budget) and isinstance(answer.get("model"), str | None)
