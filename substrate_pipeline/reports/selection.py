"""What comes first, and what is kept when a report has no room for everything."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from substrate_pipeline.reports.wording import Record

_STATUSES = ("error", "stale", "warning", "clean")
_STATES = ("error", "warning", "waived")
_FATES = ("lost", "reworked", "returned", "renamed", "explained", "new", "kept")


@dataclass(frozen=True, slots=True)
class RuleGroup:
    """One rule's waived findings in one verdict, or its unwaived ones."""

    rule: str
    state: str
    """That of its worst finding."""
    count: int
    findings: list[Record]
    """A verdict lists only the first ones, so these may be fewer than `count`."""


def state_of(finding: Record) -> str:
    return "waived" if finding.get("waived") else str(finding["severity"])


def rule_groups(verdict: Record) -> list[RuleGroup]:
    listed: dict[tuple[str, bool], list[Record]] = defaultdict(list)
    for finding in verdict["findings"]:
        listed[finding["rule"], finding.get("waived", False)].append(finding)
    groups = []
    for rule, count in verdict["finding_counts"].items():
        waived = verdict["waived_counts"].get(rule, 0)
        if unwaived := sorted(listed[rule, False], key=state_of):
            groups.append(RuleGroup(rule, state_of(unwaived[0]), count - waived, unwaived))
        if waived:
            groups.append(RuleGroup(rule, "waived", waived, listed[rule, True]))
    return sorted(groups, key=lambda group: (_STATES.index(group.state), group.count, group.rule))


def fair_share(groups: Iterable[RuleGroup], room: int) -> int:
    """How many findings each group may show, so that a noisy rule cannot crowd out a rare one."""
    sizes = [len(group.findings) for group in groups]
    shares = range(1, max(sizes, default=0) + 1)
    return max(1, bisect_right(shares, room, key=lambda n: sum(min(n, size) for size in sizes)))


def worst_first(verdicts: Iterable[Record]) -> list[Record]:
    def rank(verdict: Record) -> tuple[int, int, int]:
        unwaived = verdict["unwaived"]
        return _STATUSES.index(verdict["status"]), -unwaived["error"], -unwaived["warning"]

    return sorted(verdicts, key=rank)


def gravest_first(changes: Sequence[Record]) -> list[Record]:
    """New errors, then changes of status, then the rest. `changes` are given newest first.

    One source's or plan's changes stay together, so that an error never leads its own repair.
    """
    groups: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for change in changes:
        groups[change["lane"], change["name"]].append(change)

    def rank(group: list[Record]) -> tuple[int, bool]:
        before, after = group[-1]["before"] or {}, group[0]["after"]
        new_errors = sum(change["counts"]["new_errors"] for change in group)
        return -min(new_errors, after["errors"]), before.get("status") == after["status"]

    return [change for group in sorted(groups.values(), key=rank) for change in group]


def worst_and_changed(verdicts: Sequence[Record], news: Sequence[Record], room: int) -> set[str]:
    """The names to show in full. Half of the room is held for those that changed."""
    known = {(verdict["lane"], verdict["name"]) for verdict in verdicts}
    changed = dict.fromkeys(c["name"] for c in news if (c["lane"], c["name"]) in known)
    worst = [verdict["name"] for verdict in worst_first(verdicts)]
    return set(list(dict.fromkeys([*list(changed)[: room // 2], *worst]))[:room])


def eventful_first(signal_map: Record, versions: Sequence[str]) -> list[str]:
    """The signals of these versions, by their fate in the newest, then in the one before it."""
    ranks = {fate: rank for rank, fate in enumerate((*_FATES, None))}
    names = [name for name, fates in signal_map.items() if not fates.keys().isdisjoint(versions)]
    return sorted(names, key=lambda name: [ranks[signal_map[name].get(v)] for v in versions[::-1]])
