"""What one would write without Substrate: the same checks on the generated logs, in plain Python.

It knows these three layouts and this one policy, and does no drift test and no table validation.
"""

import json
import sys
from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

DOCUMENTED = {"stop", "length", "tool_calls", "function_call", "content_filter"}
ALIASES = {"fast": "SmolLM2-135M-Instruct"}
RULES = {
    *("unreadable_line", "missing_finish_reason", "undocumented_finish_reason", "over_budget"),
    *("suspect_truncation", "empty_truncation", "usage_inconsistent"),
    *("wrong_model", "missed_retry", "unexpected_retry", "wrong_budget"),
}
FACTOR, MAX_ATTEMPTS = 4, 2


def verify(path: Path) -> dict[str, Any]:
    found: list[tuple[str, int]] = []
    finishes: Counter[tuple[object, ...]] = Counter()
    requests: dict[str, dict[int, tuple[Any, ...]]] = defaultdict(dict)
    with path.open("rb") as file:
        for line, text in enumerate(file, 1):
            try:
                row = json.loads(text)
            except ValueError:
                found.append(("unreadable_line", line))
                continue
            if "response" in row:
                row = _flattened(row)
            day = datetime.fromisoformat(row["ts"]).date()
            finishes[day, row["model"], row["finish_reason"]] += 1
            found += [(rule, line) for rule in _contract(row)]
            if "request_id" in row:
                if ALIASES.get(row["requested_model"], row["requested_model"]) != row["model"]:
                    found.append(("wrong_model", line))
                attempt = row["finish_reason"], row["max_tokens"], line
                requests[row["request_id"]][row["attempt"]] = attempt
    for attempts in requests.values():
        for number, (reason, budget, line) in attempts.items():
            retry, is_due = attempts.get(number + 1), reason == "length" and number < MAX_ATTEMPTS
            if is_due != bool(retry):
                found.append(("missed_retry" if is_due else "unexpected_retry", line))
            elif retry and retry[1] != budget * FACTOR:
                found.append(("wrong_budget", line))
    return {"calls": finishes.total(), "finding_counts": Counter(rule for rule, _ in found)}


def _flattened(row: dict[str, Any]) -> dict[str, Any]:
    request, response = row.get("request") or row["model_parameters"], row["response"] or {}
    return response.get("usage", {"completion_tokens": None}) | {
        "ts": row.get("ts") or datetime.fromtimestamp(row["startTime"], UTC).isoformat(),
        "model": request.get("model") or row["model"],
        "max_tokens": request["max_tokens"],
        "finish_reason": response["choices"][0]["finish_reason"] if response else None,
        "error": row.get("error") or row.get("error_str"),
    }


def _contract(row: dict[str, Any]) -> list[str]:
    reason, budget, spent = row["finish_reason"], row.get("max_tokens"), row["completion_tokens"]
    if reason is None:
        return [] if row.get("error") else ["missing_finish_reason"]
    rules = [] if reason in DOCUMENTED else ["undocumented_finish_reason"]
    if budget and spent > budget:
        rules.append("over_budget")
    if spent == budget and reason != "length":
        rules.append("suspect_truncation")
    if spent == 0 and reason == "length":
        rules.append("empty_truncation")
    if "total_tokens" in row and row["total_tokens"] != row["prompt_tokens"] + spent:
        rules.append("usage_inconsistent")
    return rules


if __name__ == "__main__":
    print(json.dumps(verify(Path(sys.argv[1]))))
