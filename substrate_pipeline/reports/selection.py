"""What comes first in a report, and what is kept when it has no room for everything."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from substrate_pipeline.results.findings import FindingTotals, Incident, ListedFinding
from substrate_pipeline.results.history import STATUSES, Lane, NamedChange
from substrate_pipeline.results.verdicts import NamedIncident, PlanVerdict, Verdict

FindingState = Literal["error", "warning", "waived"]
AnyIncident = TypeVar("AnyIncident", bound=Incident)
_STATES: tuple[FindingState, ...] = ("error", "warning", "waived")
_FATES = ("lost", "reworked", "changed", "returned", "renamed", "explained", "new", "kept")


@dataclass(frozen=True, slots=True)
class FindingGroup:
    """The findings of one check in one verdict: either its waived ones, or all the others."""

    rule: str
    state: FindingState
    """The state of its worst finding."""
    count: int
    findings: list[ListedFinding]
    """A verdict lists only the first ones, so these may be fewer than `count`."""

    @property
    def has_new_error(self) -> bool:
        """Whether one of its listed findings is a new error."""
        return any(finding.new and finding.severity == "error" for finding in self.findings)


class Share(NamedTuple):
    """How many errors, and how many other findings, a report lists from each group."""

    errors: int
    others: int

    def of(self, findings: Sequence[ListedFinding]) -> list[ListedFinding]:
        """Return the findings of one group that are listed, errors first."""
        errors = [finding for finding in findings if state_of(finding) == "error"]
        others = [finding for finding in findings if state_of(finding) != "error"]
        return errors[: self.errors] + others[: self.others]


def state_of(finding: ListedFinding) -> FindingState:
    """Return `waived` if a waiver accepts the finding, and its severity otherwise."""
    return "waived" if finding.waived else finding.severity


def finding_groups(totals: FindingTotals) -> list[FindingGroup]:
    """Group findings by check: errors, then warnings, then waived ones, each rarest first."""
    listed: dict[tuple[str, bool], list[ListedFinding]] = defaultdict(list)
    for finding in totals.findings:
        listed[finding.rule, finding.waived].append(finding)
    groups = []
    for rule, count in totals.finding_counts.items():
        waived = totals.waived_counts.get(rule, 0)
        if unwaived := sorted(listed[rule, False], key=state_of):
            groups.append(FindingGroup(rule, state_of(unwaived[0]), count - waived, unwaived))
        if waived:
            groups.append(FindingGroup(rule, "waived", waived, listed[rule, True]))
    return sorted(groups, key=lambda group: (_STATES.index(group.state), group.count, group.rule))


def largest_share(
    groups: Sequence[Sequence[ListedFinding]],
    most_findings: int,
    fits: Callable[[Share], bool] = lambda _: True,
) -> Share:
    """Return the largest share that lists at most `most_findings` in all, and that `fits`.

    Every group gets the same share, so a noisy check cannot crowd out a rare one. No error is cut
    while anything lesser is listed, and each group keeps its first error whatever the limits.
    """

    def is_too_large(share: Share) -> bool:
        return sum(len(share.of(group)) for group in groups) > most_findings or not fits(share)

    counts = range(1, max([1, *map(len, groups)]) + 1)
    shares = [*(Share(n, 0) for n in counts), *(Share(counts[-1], n) for n in counts)]
    if not is_too_large(shares[-1]):
        return shares[-1]
    return shares[max(bisect_left(shares, True, key=is_too_large) - 1, 0)]


def leading(
    incidents: Sequence[AnyIncident], most: int, most_new: int
) -> tuple[list[AnyIncident], list[AnyIncident]]:
    """Split the unwaived ones: the worst `most` and up to `most_new` new errors, and the rest."""
    unwaived = [incident for incident in incidents if not incident.waived]
    new = [n for n, incident in enumerate(unwaived) if n >= most and incident.new_errors]
    chosen = {*range(most), *new[:most_new]}
    first = [incident for n, incident in enumerate(unwaived) if n in chosen]
    return first, [incident for n, incident in enumerate(unwaived) if n not in chosen]


def one_each_first(incidents: Sequence[AnyIncident], most: int) -> list[AnyIncident]:
    """Return `most` incidents, worst first, or more if it takes more to give each owner one."""
    worst: dict[object, int] = {}
    for number, it in enumerate(incidents):
        worst.setdefault(isinstance(it, NamedIncident) and (it.lane, it.name), number)
    order = dict.fromkeys([*worst.values(), *range(len(incidents))])
    return [incidents[number] for number in list(order)[: max(most, len(worst))]]


def worst_first(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """Sort verdicts by status, then by their worst harm, their errors and their warnings."""

    def rank(verdict: Verdict) -> tuple[int, int, int, int]:
        harm = next((incident.harm for incident in verdict.incidents if not incident.waived), 0)
        counts = verdict.unwaived
        return STATUSES.index(verdict.status), -harm, -counts.error, -counts.warning

    return sorted(verdicts, key=rank)


def gravest_first(changes: Sequence[NamedChange]) -> list[NamedChange]:
    """Sort changes, given newest first: new errors, then changes of status, then the rest.

    The changes of one source or plan stay together, so an error is never listed above its repair.
    """
    groups: dict[tuple[Lane, str], list[NamedChange]] = defaultdict(list)
    for change in changes:
        groups[change.lane, change.name].append(change)

    def rank(group: list[NamedChange]) -> tuple[int, bool]:
        before, after = group[-1].before, group[0].after
        new_errors = sum(change.counts.new_errors for change in group)
        return -min(new_errors, after.errors), before is not None and before.status == after.status

    return [change for group in sorted(groups.values(), key=rank) for change in group]


def worst_and_changed(
    verdicts: Sequence[Verdict], changes: Sequence[NamedChange], room: int
) -> set[str]:
    """Return up to `room` names to show in full. Those that changed may take half of the room."""
    known = {(verdict.lane, verdict.name) for verdict in verdicts}
    changed = dict.fromkeys(c.name for c in changes if (c.lane, c.name) in known)
    worst = [verdict.name for verdict in worst_first(verdicts)]
    return set(list(dict.fromkeys([*list(changed)[: room // 2], *worst]))[:room])


def with_changes(plan: PlanVerdict) -> dict[str, dict[str, str]]:
    """Return the plan's signal map, with `changed` for a signal that was kept but not as it was."""
    fates = {name: dict(by_version) for name, by_version in plan.signal_map.items()}
    for step in plan.steps:
        for name in step.changed:
            if fates.get(name, {}).get(step.version) == "kept":
                fates[name][step.version] = "changed"
    return fates


def eventful_first(
    signal_map: Mapping[str, Mapping[str, str]], versions: Sequence[str]
) -> list[str]:
    """Return the signals of these versions, worst fate first. Newer versions weigh more."""
    ranks = {fate: rank for rank, fate in enumerate((*_FATES, None))}
    names = [name for name, fates in signal_map.items() if not fates.keys().isdisjoint(versions)]
    return sorted(names, key=lambda name: [ranks[signal_map[name].get(v)] for v in versions[::-1]])
