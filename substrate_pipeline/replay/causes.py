"""Names the cause of a replay's finding as something that the user can change in their code."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from substrate_pipeline.replay.script import Call

Row = Mapping[str, Any]
_BY_RULE = {
    "retried_too_early": "Your code retries before `Retry-After` has passed",
    "retried_in_vain": "Your code repeats a request that can only fail again",
    "retries_multiplied": "Your code retries on top of its SDK's own retries",
}


class Causes:
    """Tells a mistake about one kind of failure from a mistake about the number of attempts."""

    def __init__(self, verdicts: Iterable[Row], calls: list[Call]) -> None:
        self._calls, self._verdicts = calls, {row["call_key"]: row for row in verdicts}
        # For the code and for the chain: the attempts after which it retries each outcome.
        self._retried: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for key, row in self._verdicts.items():
            what = calls[key].outcome.in_words
            if row["retried"]:
                self._retried["code"][what].add(row["number"])
            if row["decision"] == "retry" and not row["next_model"]:
                self._retried["chain"][what].add(row["number"])

    def of(self, finding: Row) -> str:
        """Return the cause of a finding of the chain's judge, or of a symptom."""
        rule, key = finding["rule"], finding["call_key"]
        verdict, what = self._verdicts.get(key), self._calls[key].outcome.in_words
        has_moved = str(finding["actual"]).startswith("a fallback")
        if verdict and rule == "missed_retry":
            if has_moved:
                return "Your code falls back sooner than the chain says"
            if self._never_retries("code", what, verdict["number"]):
                return f"Your code does not retry {what}"
            if verdict["next_model"]:
                return f"Your code does not fall back to `{verdict['next_model']}`"
            return "Your code makes fewer attempts than the chain says"
        if verdict and rule == "unexpected_retry":
            if has_moved:
                return "Your code falls back where the chain stops"
            if self._never_retries("chain", what, verdict["number"]):
                # Retrying every 400 is one mistake, whatever each one's body says.
                status = self._calls[key].outcome.status
                if status and f"HTTP {status}" not in self._retried["chain"]:
                    what = f"HTTP {status}"
                return f"Your code retries {what}, and the chain does not"
            return "Your code makes more attempts than the chain allows"
        return str(_BY_RULE.get(rule) or finding["cause"] or finding["message"])

    def _never_retries(self, who: str, what: str, attempt: int) -> bool:
        """Return whether it is this outcome that is not retried, and not this attempt."""
        retried = self._retried[who]
        retries_others = any(attempt in attempts for attempts in retried.values())
        return what not in retried and (attempt == 1 or retries_others)


def with_weight(cause: str, requests: int, all_requests: int) -> str:
    """Return a cause, with how much of production's traffic it bears on."""
    if not requests:
        return f"{cause}. Production has not met that yet"
    percent = 100 * requests / all_requests
    share = "under 0.1" if percent < 0.1 else f"{percent:.1f}".removesuffix(".0")
    return f"{cause}. Production met that in {requests:,} request{'s' * (requests > 1)} ({share}%)"
