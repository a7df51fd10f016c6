"""The findings about two documents."""

import json
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

from substrate_pipeline.comparing.differences import (
    ELSEWHERE,
    GONE,
    Difference,
    Differences,
    may_refer,
)
from substrate_pipeline.comparing.document import ROOT, Document, key_rank
from substrate_pipeline.comparing.layout import matches
from substrate_pipeline.comparing.rules import (
    DUPLICATE_KEY,
    MOSTLY_DIFFERENT,
    PATH_CHANGED,
    REQUIRED_LOST,
    SIGNAL_LOST,
    VALUE_CHANGED,
    VALUE_UNSUPPORTED,
)
from substrate_pipeline.comparing.support import SourceText
from substrate_pipeline.comparing.text.json_lines import JsonPath
from substrate_pipeline.comparing.values import (
    Number,
    count_filled,
    field_of,
    is_container,
    is_empty,
    leaves,
    name_words,
    plain,
)
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED
from substrate_pipeline.results.comparison import KINDS, ValueDifference

_MOSTLY = 1 / 3
_FEWEST_FOR_MOSTLY = 10
_LONGEST_SHOWN = 70


def duplicate_keys(repeated: Iterable[tuple[str, int]], file: str) -> Iterator[Finding]:
    """Yield a finding for each key, given with its line, that its object already had."""
    for key, line in repeated:
        message = f"`{key}` is given twice in one object, and only the last counts"
        yield DUPLICATE_KEY.finding(key, message, file=file, line=line)


def own_findings(document: Document, source: SourceText | None) -> Iterator[Finding]:
    """Yield what is wrong with one document, in itself and against its source."""
    yield from duplicate_keys(document.parsed.repeated(), document.file)
    for at in source.unsupported(document) if source else ():
        name, value = document.name(at), document.at(at)
        message = f"`{name}` is {shown(value)}, which the source text does not give"
        yield VALUE_UNSUPPORTED.finding(name, message, after=plain(value), **_place(document, at))


class DocumentPair:
    """Two versions of a document, and what happened between them."""

    def __init__(self, old: Document, new: Document) -> None:
        self.old, self.new = old, new
        walked = Differences(old, new)
        self._unsure_dates, self._outside_ids = walked.unsure_dates, walked.outside_ids
        self._unsure_lists = walked.unsure_lists
        self.found = [(found, self._described(found)) for found in walked.found]
        """Each difference by its positions, and as a report shows it."""
        self.found.sort(key=lambda it: (KINDS.index(it[1].kind), it[1].line, it[1].path))
        self._pointing = cache(partial(_pointing_at, new))
        self.differences = [it for _, it in self.found]

    def findings(self) -> Iterator[Finding]:
        """Yield a finding for all but what was added or only reworded."""
        start = _place(self.new, ())
        if not (self.old.filled or self.new.filled):
            yield NOTHING_CHECKED.finding(ROOT, "neither version has a value to compare", **start)
        gone = sum(count_filled(self.old.at(it.old)) for it, _ in self.found if it.kind in GONE)
        left, total = self.old.filled - gone, self.old.filled
        if total and not left and self.old.keys.isdisjoint(self.new.keys):
            yield MOSTLY_DIFFERENT.finding(ROOT, "the two versions share nothing", **start)
        elif (total >= _FEWEST_FOR_MOSTLY or not left) and left < _MOSTLY * total:
            message = f"mostly different: {left:,} of {total:,} values have a counterpart"
            yield MOSTLY_DIFFERENT.finding(ROOT, message, **start)
        for found, described in self.found:
            if found.kind not in ("added", "reworded"):
                yield self._finding(found, described)

    def not_checked(self) -> Iterator[str]:
        """Yield what the two files and the profile left open."""
        if self._unsure_dates:
            yield "whether day and month were swapped in dates that are spelt like 03/05/2024"
        if any(found.kind == "reworded" for found, _ in self.found):
            yield "the meaning of text that was reworded"
        for name in dict.fromkeys(map(self.old.name, self._unsure_lists)):
            yield f"the changed items of `{name}` (too alike to pair; give its `keys` in a profile)"
        if self._outside_ids:
            yield "whether a random id that changed named something outside the file"
        for pattern in self.old.layout.required:
            if not any(matches((pattern,), name, or_inside=True) for name in self.old.paths):
                yield f"the required `{pattern}` (the old version has no such value)"

    def _described(self, found: Difference) -> ValueDifference:
        given: dict[str, Any] = {}
        if found.kind != "added":
            given["before"] = plain(self.old.at(found.old))
        if found.kind != "lost":
            given["after"] = plain(self.new.at(found.new))
        if found.kind in ELSEWHERE:
            given = {"new_path": self.new.name(found.new)}
        path = self.new.name(found.new) if found.kind == "added" else self.old.name(found.old)
        return ValueDifference(kind=found.kind, path=path, **_place(self.new, found.new), **given)

    def _finding(self, found: Difference, it: ValueDifference) -> Finding:
        old, new = self.old.at(found.old), self.new.at(found.new)
        details = {"file": it.file, "line": it.line, "before": it.before, "after": it.after}
        rule = SIGNAL_LOST
        if found.kind == "changed":
            remark = found.remark and f": {found.remark}"
            is_reordered = isinstance(old, list) and isinstance(new, list)
            went = "" if is_reordered else " went from {} to {}".format(*side_by_side(old, new))
            rule = SIGNAL_LOST if found.is_a_loss else VALUE_CHANGED
            message = f"`{it.path}`{went}{remark}"
        elif found.kind == "emptied":
            went = "emptied" if is_empty(new) else "masked"
            message = f"`{it.path}` was {went}: {shown(old)} → {shown(new)}"
        elif found.kind == "lost":
            is_its_name = not is_container(old) and it.path.endswith(f"[{old}]")
            what = "a key with no value" if is_empty(old) else shown(old)
            message = f"lost `{it.path}`" + ("" if is_its_name else f" ({what})")
        else:
            rule, details["after"] = PATH_CHANGED, it.new_path
            message = f"`{it.path}` was {found.kind} to `{it.new_path}`"
        if left := self._references(found):
            # An inner list is named by what it holds, so its name already shows the reference.
            holders = (at[:-1] if [*map(type, at[-2:])] == [int, int] else at for at in left[:3])
            names = ", ".join(f"`{self.new.name(at)}`" for at in holders)
            names += f" and {len(left) - 3:,} more" * (len(left) > 3)
            message += f"; {names} still point{'s' * (len(left) == 1)} at it"
        return (REQUIRED_LOST if self._is_required(found) else rule).finding(
            it.path, message, cause=found.cause, **details
        )

    def _references(self, found: Difference) -> list[JsonPath]:
        """Return the places in the new version that still give the id of an object that is gone."""
        if found.kind == "changed" and key_rank(field_of(found.old[-1:])) == 0:
            found = Difference("renamed", found.old[:-1], found.new[:-1])
        old = self.old.at(found.old)
        if not (isinstance(old, dict) and found.old) or found.kind == "moved":
            return []
        ids = [it for key, it in old.items() if isinstance(it, str) and _is_own_id(key)]
        if isinstance(step := found.old[-1], str):
            ids = [step] if found.new[-1:] != (step,) or found.kind == "emptied" else []
        siblings = found.new if found.kind == "lost" else found.new[:-1]
        known = (text for text in ids if text in self.new.texts)
        pointing = (self._pointing(text, siblings, field_of(found.old[:-1])) for text in known)
        return next(filter(None, pointing), [])

    def _is_required(self, found: Difference) -> bool:
        required = self.old.layout.required if found.kind != "changed" or found.is_a_loss else ()
        inside = leaves(self.old.at(found.old), found.old) if required else ()
        return any(matches(required, self.old.name(at), or_inside=True) for at, _ in inside)


def shown(value: Any, start: int = 0) -> str:
    """Return a value as a message shows it, and a long text from `start` on."""
    if is_container(value):
        count = count_filled(value)
        kind = "an object" if isinstance(value, dict) else "a list"
        return f"{kind} with {count or 'no'} value{'s' * (count != 1)}"
    if not isinstance(value, str):
        return json.dumps(value)
    text = "…" * bool(start) + value[start : start + _LONGEST_SHOWN]
    text = " ".join(text.split()) + "…" * (len(value) > start + _LONGEST_SHOWN)
    return text if isinstance(value, Number) else f"“{text}”"


def side_by_side(old: Any, new: Any) -> tuple[str, str]:
    """Show two values. Long texts are shown from just before they part."""
    start = 0
    if isinstance(old, str) and isinstance(new, str) and max(len(old), len(new)) > _LONGEST_SHOWN:
        same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
        same = min(len(old), len(new)) if same is None else same
        start = max(0, same - _LONGEST_SHOWN // 3)
    return shown(old, start), shown(new, start)


def _pointing_at(document: Document, text: str, siblings: JsonPath, items: str) -> list[JsonPath]:
    places = document.places[text]
    # Where another item has taken the id over, nothing is left pointing at a gap.
    if any(at[:-2] == siblings and _is_own_id(field_of(at)) for at in places):
        return []
    return [at for at in places if may_refer(text, at, items)]


def _is_own_id(key: str) -> bool:
    return len(name_words(key)) == 1 and key_rank(key) is not None


def _place(document: Document, at: JsonPath) -> dict[str, Any]:
    return {"file": document.file, "line": document.parsed.line(at)}
