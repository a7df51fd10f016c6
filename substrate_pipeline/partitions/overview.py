"""Every partition's latest verdict in one object: what `run` prints and reports render."""

from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from substrate_pipeline.errors import StoreError
from substrate_pipeline.findings.reading import UNREADABLE_INPUT
from substrate_pipeline.findings.waivers import Waiver, describe_stale
from substrate_pipeline.partitions.snapshots import Verdict
from substrate_pipeline.partitions.verdict import STATUSES, status_of
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.store import Lane, Store

# A night, and some slack for a late start or a change of clocks.
LOOK_EXPECTED_EVERY = timedelta(hours=26)
NEWS_FOR = timedelta(hours=24)
_NO_FINDINGS: dict[str, Any] = {
    "finding_counts": {},
    "unwaived": {"error": 0, "warning": 0},
    "waived_counts": {},
    "findings": [],
}


def overview(store: Store, now: datetime) -> dict[str, Any]:
    look = store.require().state.load("look")
    if look is None:
        raise StoreError(f"{store.root}: nothing has been audited yet; see `substrate run`")
    looked_at = datetime.fromisoformat(look["at"])
    overdue = now > looked_at + LOOK_EXPECTED_EVERY
    lanes: tuple[Lane, ...] = ("source", "plan")
    verdicts = [
        _current(Partition(store, lane, name), overdue)
        for lane in lanes
        for name in look["names"][lane]
    ]
    verdicts += [
        _blank("plan", name) | {"status": "stale", "stale": "it is gone from the plans folder"}
        for name, at in look["gone"].items()
        if datetime.fromisoformat(at) > looked_at - NEWS_FOR
    ]
    if look["problem"]:
        verdicts.append(_with_problem(_blank("plan", "(inputs)"), *look["problem"]))
    used = {key for verdict in verdicts for key in verdict["waivers_used"]}
    waivers = map(Waiver.model_validate, look["waivers"])
    news = [
        {"lane": verdict["lane"], "name": verdict["name"]} | change
        for verdict in verdicts
        for change in verdict["news"]
        if datetime.fromisoformat(change["at"]) > looked_at - NEWS_FOR
    ]
    statuses = Counter(verdict["status"] for verdict in verdicts)
    return {
        "at": now.isoformat(),
        "looked_at": look["at"],
        "stale_at": (looked_at + LOOK_EXPECTED_EVERY).isoformat(),
        "overdue": overdue,
        "folder": look["folder"],
        "ui_url": store.state.load("ui"),
        "status": next((status for status in STATUSES if statuses[status]), "stale"),
        "statuses": {status: statuses[status] for status in STATUSES},
        **{key: _summed(verdicts, key) for key in ("finding_counts", "waived_counts")},
        "unwaived": _NO_FINDINGS["unwaived"] | _summed(verdicts, "unwaived"),
        "news": sorted(news, key=lambda change: change["at"], reverse=True),
        "stale_waivers": [
            describe_stale(waiver, now.date())
            for waiver in waivers
            if waiver.key not in used or waiver.expired(now.date())
        ],
        **{f"{lane}s": [v for v in verdicts if v["lane"] == lane] for lane in lanes},
    }


def _current(partition: Partition, overdue: bool) -> Verdict:
    """The stored verdict, with a `status` that also says whether it can still be trusted."""
    verdict = _blank(partition.lane, partition.name)
    try:
        verdict = partition.state.load("verdict") or verdict
        unfinished = partition.state.load("unfinished")
    except StoreError as error:
        unfinished = {"problem": str(error)}
    if unfinished and unfinished["problem"]:
        return _with_problem(verdict, f"its run failed: {unfinished['problem']}")
    if unfinished or not verdict["headline"]:
        verdict["stale"] = "its run has not finished"
    elif overdue:
        verdict["stale"] = verdict["stale"] or "no run has looked at it for over a day"
    return verdict | {"status": status_of(verdict["unwaived"], verdict["stale"])}


def _blank(lane: Lane, name: str) -> Verdict:
    unaudited: Verdict = {"headline": None, "stale": None, "news": [], "waivers_used": []}
    return {"lane": lane, "name": name, **unaudited, **_NO_FINDINGS}


def _with_problem(verdict: Verdict, problem: str, file: str | None = None) -> Verdict:
    rule = UNREADABLE_INPUT.name
    finding = {"rule": rule, "severity": "error", "subject": verdict["name"], "message": problem}
    return verdict | {
        "status": "error",
        "failed": True,
        "findings": [finding | ({"file": file} if file else {}), *verdict["findings"]],
        "finding_counts": verdict["finding_counts"]
        | {rule: verdict["finding_counts"].get(rule, 0) + 1},
        "unwaived": verdict["unwaived"] | {"error": verdict["unwaived"]["error"] + 1},
    }


def _summed(verdicts: list[Verdict], key: str) -> dict[str, int]:
    total = Counter[str]()
    for verdict in verdicts:
        total.update(verdict[key])
    return dict(total.most_common())
