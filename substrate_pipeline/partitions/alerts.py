"""Which changes are worth an alert, and which have had theirs."""

from collections.abc import Callable, Mapping
from typing import Any

from substrate_pipeline.store.store import Store

Change = dict[str, Any]


def alert_once(
    store: Store, overview: Mapping[str, Any], send: Callable[[list[Change]], None]
) -> int:
    """Send what has not been sent. If `send` raises, the next call offers the same changes."""
    with store.state.lock("alerts"):
        sent = store.state.load("alerts") or {}
        marks, unsent = {}, []
        for verdict in (*overview["sources"], *overview["plans"]):
            key = f"{verdict['lane']}/{verdict['name']}"
            last_change, last_failure = sent.get(key, (0, None))
            failure = verdict["findings"][0] if verdict.get("failed") else None
            news = [c for c in verdict["news"] if c["change"] > last_change and _is_alarming(c)]
            if failure and failure != last_failure:
                news.insert(0, _as_change(failure, verdict, overview["at"]))
            unsent += [{"lane": verdict["lane"], "name": verdict["name"]} | c for c in news]
            marks[key] = max(last_change, verdict.get("change", 0)), failure
        if unsent:
            send(unsent)
        store.state.save("alerts", sent | marks)
    return len(unsent)


def _is_alarming(change: Change) -> bool:
    """More calls, more warnings or an awaited retry that came are not."""
    before, after = change["before"], change["after"]
    if change["counts"]["new_errors"] or before is None:
        return bool(change["counts"]["new_errors"])
    rules_changed = any(cause["ingredient"] in ("chain", "contract") for cause in change["causes"])
    moved = any(before.get(key) != after.get(key) for key in ("status", "risk_band"))
    # Pruning a plan's old versions changes signals too, but not those of its latest.
    fates_changed = before.get("fates") != after.get("fates")
    return moved or ((rules_changed or fates_changed) and change["counts"]["changed"] > 0)


def _as_change(failure: dict[str, Any], verdict: Mapping[str, Any], at: str) -> Change:
    groups: dict[str, list[Any]] = {"new": [failure], "resolved": [], "waived": [], "changed": []}
    errors, warnings = verdict["unwaived"]["error"], verdict["unwaived"]["warning"]
    after = {"status": "error", "errors": errors, "warnings": warnings, "waived": 0}
    return groups | {
        "at": at,
        "run_id": None,
        "before": verdict["headline"],
        "after": (verdict["headline"] or {"finding_counts": {}}) | after,
        "causes": [],
        "counts": {name: len(items) for name, items in groups.items()} | {"new_errors": 1},
    }
