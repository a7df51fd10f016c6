"""Which findings about a file or a plan a second run of the old version would have raised too."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace

from substrate_pipeline.comparing.chance import PairedCounts
from substrate_pipeline.comparing.document import without_labels
from substrate_pipeline.comparing.files import VersionFiles
from substrate_pipeline.comparing.generic import Generic
from substrate_pipeline.comparing.profile import Compared, Comparer
from substrate_pipeline.comparing.rules import MOSTLY_DIFFERENT, REQUIRED_LOST, SIGNAL_LOST
from substrate_pipeline.findings.finding import Finding

# A file has few values, and a test as strict as that for tables would excuse nearly anything.
_BY_CHANCE = 0.05
_FAR = 5


def beyond_noise(
    profile: Comparer, old: VersionFiles, new: VersionFiles, noise: Sequence[VersionFiles]
) -> Compared:
    """Compare two versions, and leave out each kind of finding that noise has about as often.

    A kind that no noise run has stays, and so does what is wrong with the new version in itself.
    """
    compared, reruns = profile.compare(old, new), [profile.compare(old, it) for it in noise]
    own = {(it.rule, it.subject) for it in profile.compare(new, new).findings}
    # A plan's signals have no fields in common, so there the rule alone makes a kind.
    field_of: Callable[[str], str] = (
        without_labels if isinstance(profile, Generic) else lambda _: ""
    )

    def kind(finding: Finding) -> Hashable:
        return finding.rule, finding.severity, field_of(finding.subject), _is_far(finding)

    runs_with: dict[Hashable, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for number, run in enumerate([compared, *reruns]):
        for finding in run.findings:
            runs_with[kind(finding)][finding.subject].add(number)
    usual = {it for it, runs in runs_with.items() if _is_usual([*runs.values()], len(noise) + 1)}
    kept = [
        it
        for it in compared.findings
        if kind(it) not in usual or (it.rule, it.subject) in own or it.rule == REQUIRED_LOST.name
    ]
    within, notes = len(compared.findings) - len(kept), list(compared.not_checked)
    if isinstance(profile, Generic) and within:
        named = {field_of(it.subject) for it in kept if it.rule == SIGNAL_LOST.name}
        kept += [it for it in _thinned(profile, new, [old, *noise]) if it.subject not in named]
    if any(it.rule == MOSTLY_DIFFERENT.name for run in reruns for it in run.findings):
        notes.append("single values (a rerun also rewrites most of the file)")
    return replace(compared, findings=kept, not_checked=notes, within_noise=within)


def _is_usual(subjects: list[set[int]], runs: int) -> bool:
    """Return whether noise has a kind too. Each set has the runs that raise it for one subject."""
    some = [it for it in subjects if len(it) < runs]
    counts = PairedCounts(len(some), sum(0 in it for it in some), sum(map(len, some)) / runs)
    return any(it - {0} for it in subjects) and counts.p_value > _BY_CHANCE


def _is_far(finding: Finding) -> bool:
    """A number that wobbles is no excuse for one of another size."""
    before, after = finding.before, finding.after
    if not (isinstance(before, int | float) and isinstance(after, int | float)):
        return False
    return max(abs(before), abs(after)) > _FAR * min(abs(before), abs(after))


def _thinned(profile: Generic, new: VersionFiles, runs: list[VersionFiles]) -> Iterator[Finding]:
    """Yield the fields that every old run fills and the new one does not.

    Where each run rewrites a list, its items are always lost, and only such counts can tell.
    """
    after, *before = (
        Counter(map(without_labels, profile.document(it).paths)) for it in (new, *runs)
    )
    for field in before[0]:
        if after[field] * 2 < (least := min(it[field] for it in before)):
            message = (
                f"`{field}` has {after[field]:,} values, and {least:,} or more in each old run"
            )
            yield SIGNAL_LOST.finding(field, message, file=new.paths[profile.main_file], line=1)
