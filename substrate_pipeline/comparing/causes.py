"""Which findings about documents are one incident: a field that went the same way many times."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from os.path import commonprefix

from substrate_pipeline.comparing.document import without_labels
from substrate_pipeline.comparing.findings import shown
from substrate_pipeline.comparing.rules import (
    DUPLICATE_KEY,
    MOSTLY_DIFFERENT,
    PATH_CHANGED,
    REQUIRED_LOST,
    SIGNAL_LOST,
    VALUE_CHANGED,
    VALUE_UNSUPPORTED,
)
from substrate_pipeline.findings.finding import Finding

_WENT = {
    SIGNAL_LOST.name: "was lost",
    REQUIRED_LOST.name: "is required, and was lost",
    VALUE_CHANGED.name: "changed",
    PATH_CHANGED.name: "was renamed or moved",
    VALUE_UNSUPPORTED.name: "is not in the source text",
    DUPLICATE_KEY.name: "is given twice",
}
_INDEX = re.compile(r"(?<=[_.])\d+(?=[_.]|$)")
_LAST_WORD = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+)(?=[^A-Za-z]*$)")


def with_causes(found: Sequence[tuple[str, Finding]], *, named: bool) -> list[Finding]:
    """Return the findings, each given with its file's name, with a cause that like ones share.

    With `named`, a cause that concerns only one file starts with that file's name.
    """
    rewritten = {name: f.message for name, f in found if f.rule == MOSTLY_DIFFERENT.name}
    leaders = list(range(len(found)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    first: dict[Hashable, int] = {}
    for index, (name, finding) in enumerate(found):
        is_rewritten = name in rewritten and finding.rule != REQUIRED_LOST.name
        for way in [name] if is_rewritten else _ways(name, finding):
            leaders[leader(index)] = leader(first.setdefault(way, index))
    groups: dict[int, list[tuple[str, Finding]]] = defaultdict(list)
    for index, it in enumerate(found):
        groups[leader(index)].append(it)

    def cause(group: list[tuple[str, Finding]]) -> str:
        names = {name for name, _ in group}
        name, finding = group[0]
        if name in rewritten and finding.rule != REQUIRED_LOST.name:
            text = rewritten[name]
        elif finding.cause:
            text = finding.cause
        else:
            text = _summary([f for _, f in group], len(names)) if group[1:] else finding.message
        return f"{name}: {text}" if named and len(names) == 1 else text

    causes = {index: cause(group) for index, group in groups.items()}
    return [replace(it, cause=causes[leader(index)]) for index, (_, it) in enumerate(found)]


def _ways(name: str, finding: Finding) -> Iterator[Hashable]:
    """Yield each way in which a finding can be like others."""
    if finding.cause:
        yield finding.cause
    if finding.cause or finding.rule not in _WENT:
        return
    field = _field(finding.subject)
    yield finding.rule, field
    if finding.before is not None and (word := _LAST_WORD.search(field)):
        yield finding.rule, word[0].lower(), finding.before, finding.after
    if finding.rule == VALUE_CHANGED.name and isinstance(finding.after, str):
        yield name, field.rpartition(".")[0], finding.after


def _field(path: str) -> str:
    return _INDEX.sub("*", without_labels(path))


def _summary(findings: list[Finding], files: int) -> str:
    fields = sorted({_field(finding.subject) for finding in findings})
    field = fields[0]
    if fields[1:]:
        start = re.sub(r"[^._]*$", "", commonprefix(fields))  # noqa: RUF071 - They are no paths.
        backwards = [it[len(start) :][::-1] for it in fields]
        end = re.sub(r"^[a-z]*", "", commonprefix(backwards)[::-1])  # noqa: RUF071
        field = f"{start}*{end}"
    where = f"{files:,} files" if files == len(findings) else f"{len(findings):,} places"
    where += f" of {files:,} files" if 1 < files < len(findings) else ""
    before, after = (
        shown(values[0]) if len({*values}) == 1 and values[0] is not None else None
        for values in ([f.before for f in findings], [f.after for f in findings])
    )
    how = f": {before} → {after}" if before and after else ""
    how = how or (f": each was {before}" if before else f": each is now {after}" if after else "")
    return f"`{field}` {_WENT[findings[0].rule]} in {where}{how}"
