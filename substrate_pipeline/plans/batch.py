"""Comparing all that two versions hold, pair by pair."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from posixpath import dirname

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import path_text, read_text
from substrate_pipeline.comparing.causes import with_causes
from substrate_pipeline.comparing.files import file_missing
from substrate_pipeline.comparing.generic import Generic
from substrate_pipeline.comparing.noise import beyond_noise
from substrate_pipeline.comparing.profile import ALL_UNREAD, Compared, Comparer, Texts
from substrate_pipeline.comparing.support import parse_source
from substrate_pipeline.comparing.tables import TableComparer, TableProfile, runs_by_profile
from substrate_pipeline.comparing.trees import Target, Tree, open_target
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.findings.unreadable import unreadable, unreadable_file
from substrate_pipeline.plans.discovery import (
    Choice,
    Item,
    has_planexes_layout,
    items_in,
    named_item,
    read_items,
)
from substrate_pipeline.plans.profile import PLANEXE
from substrate_pipeline.plans.text.formatting import listed


@dataclass
class Batch:
    """What comparing two versions found, before any waiver."""

    pairs: dict[str, Compared] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    unpaired: list[tuple[str, Finding]] = field(default_factory=list)
    """The findings about what only one version has, each with its name."""

    def findings(self) -> list[tuple[str, Finding]]:
        """Return all findings with their names, and with causes that hold across the batch."""
        is_batch = len(self.pairs) + len(self.missing) + len(self.added) > 1
        plans, files = [], []
        for name, compared in self.pairs.items():
            for finding in compared.findings:
                if compared.profile == Generic.name:
                    files.append((name, finding))
                elif finding.cause and is_batch:
                    plans.append((name, replace(finding, cause=f"{name}: {finding.cause}")))
                else:
                    plans.append((name, finding))
        grouped = zip(files, with_causes(files, named=is_batch), strict=True)
        return [*self.unpaired, *plans, *((name, finding) for (name, _), finding in grouped)]


@dataclass(frozen=True)
class Given:
    """What the user gave beside the two versions. Noise and truth are named as the old one is."""

    source: Path | None = None
    noise: Sequence[str] = ()
    truth: str | None = None


def compare_versions(
    old: str, new: str, choice: Choice, given: Given, compare_table: TableComparer
) -> Batch:
    """Compare two files or two folders, each at a path or at `REV:path`.

    Raises `InputError` if there is nothing to compare, or if the only pair is unreadable.
    """
    targets = _of_one_kind(open_target(old), open_target(new))
    before, after = (target.tree for target in targets)
    batch, unread = Batch(), dict[str, list[str]]()
    if targets[0].file:
        item = named_item(targets, choice)
        olds, news = [item._replace(main=targets[0].file)], [item]
    else:
        items, unread = items_in([before, after], choice)
        olds, news = ([item for item in items if item.is_in(tree)] for tree in (before, after))
        errors = [*before.unlisted, *after.unlisted]
        batch.unpaired += [(error.file or "", unreadable_file(error)) for error in errors]
        if not olds:
            raise next(iter(before.unlisted), InputError(_nothing_found(choice), old))
    old_names, new_names = ({item.name: item for item in side} for side in (olds, news))
    batch.missing = [name for name in old_names if name not in new_names]
    batch.added = [name for name in new_names if name not in old_names]
    for name in batch.missing:
        file = after.path(old_names[name].main)
        batch.unpaired.append((name, file_missing(name, file)))
    is_alone = targets[0].file or [it.main for it in (*olds, *news)] == [PLANEXE.main_file] * 2
    pairing = _Pairing((before, after), old_names, choice, given, compare_table, bool(is_alone))
    batch.pairs = {it.name: table for it in news if (table := pairing.as_tables(it))}
    rest = [it for it in news if it.name not in batch.pairs and isinstance(it.profile, Comparer)]
    pairing.compare_texts(batch, rest, unread)
    batch.pairs = {name: batch.pairs[name] for name in new_names if name in batch.pairs}
    return batch


class _Pairing:
    """Compares each item of the new version with its old one, and with its noise runs."""

    def __init__(
        self,
        trees: tuple[Tree, Tree],
        olds: dict[str, Item],
        choice: Choice,
        given: Given,
        compare_table: TableComparer,
        is_alone: bool,
    ) -> None:
        (self._before, self._after), self._olds, self._choice = trees, olds, choice
        self._compare_table = compare_table
        self._is_alone, path = is_alone, given.source
        self._source = (path_text(path), parse_source(read_text(path), path)) if path else None
        self._noise = [open_target(it) for it in given.noise]
        self._truth = open_target(given.truth) if given.truth else None
        for target in (*self._noise, *filter(None, [self._truth])):
            if target.file and len(olds) > 1:
                problem = "give a folder, with a file for each of those that are compared"
                raise InputError(problem, target.tree.path(target.file))
            if not any(self._counterparts([target], item) for item in olds.values()):
                raise InputError("has none of the files that are compared", target.tree.path(""))

    def as_tables(self, item: Item, sides: Sequence[Texts] = ()) -> Compared | None:
        """Compare an item if it is a table, by its name or by the texts of its two versions."""
        if item.profile is PLANEXE or not (old := self._olds.get(item.name)):
            return None
        targets = Target(self._before, old.main), Target(self._after, item.main)
        runs = runs_by_profile(*targets, self._choice.layout)
        truths = self._counterparts([self._truth] if self._truth else [], old)
        runs = runs._replace(
            noise=self._counterparts(self._noise, old) or runs.noise,
            truth=truths[0] if truths else runs.truth,
        )
        texts = [side[item.profile.main_file][1] for side in sides]
        try:
            compared = self._compare_table(runs, len(self._olds), texts)
        except InputError as error:
            if self._is_alone:
                raise
            return Compared(TableProfile.name, [unreadable(error, item.name)], [ALL_UNREAD])
        if compared and self._source:
            compared.not_checked.append("values against their source (this is a table)")
        return compared

    def compare_texts(self, batch: Batch, news: list[Item], unread: dict[str, list[str]]) -> None:
        """Add the pairs that have to be read as texts, and check those that are new."""
        surviving = [self._olds[item.name] for item in news if item.name in self._olds]
        old_texts = read_items(self._before, surviving)
        for item, texts in zip(news, read_items(self._after, news), strict=True):
            sides = [texts]
            if old := self._olds.get(item.name):
                sides = [next(old_texts), texts]
                if table := self.as_tables(item, sides):
                    batch.pairs[item.name] = table
                    continue
                sides += [
                    next(read_items(tree, [old._replace(main=file or "")]))
                    for tree, file in self._counterparts(self._noise, old)
                ]
            profile, sides = _prepared(item, sides, self._choice, self._source)
            versions, main = profile.versions(sides), profile.main_file
            errors = [it.errors[main] for it in versions if main in it.errors]
            if errors and self._is_alone:
                raise errors[-1]
            findings = [unreadable(error, item.name) for error in errors]
            if len(versions) == 1:
                batch.unpaired += [(item.name, finding) for finding in findings]
                continue
            if errors:
                compared = Compared(profile.name, findings, [ALL_UNREAD])
            elif versions[2:]:
                compared = beyond_noise(profile, versions[0], versions[1], versions[2:])
            else:
                compared = profile.compare(*versions)
            if self._noise and not versions[2:]:
                compared.not_checked.append("the noise (no noise run has this file)")
            if others := unread.get(dirname(item.main)):
                compared.not_checked.append(f"{listed(others)} (not among a plan's files)")
            batch.pairs[item.name] = compared

    @staticmethod
    def _counterparts(targets: Sequence[Target], old: Item) -> list[Target]:
        """Return an old item's main file in each of some files or folders that has it."""
        found = (it._replace(file=it.file or old.main) for it in targets)
        return [it for it in found if it.tree.has(it.file or "")]


def _of_one_kind(old: Target, new: Target) -> tuple[Target, Target]:
    """Return two files or two folders. A plan's main file goes with a plan's folder."""
    if (old.file is None) == (new.file is None):
        return old, new
    file = old.file or new.file or ""
    if not (old.tree.has(file) and new.tree.has(file)):
        problem = f"give two files or two folders; the folder has no `{file}`"
        raise InputError(problem, (new if old.file else old).tree.path(""))
    return old._replace(file=file), new._replace(file=file)


def _nothing_found(choice: Choice) -> str:
    if choice.layout.files:
        return f"holds no file that matches {listed(choice.layout.files)}"
    if choice.only == PLANEXE.name:
        return f"holds no {PLANEXE.main_file}"
    return "holds no JSON or YAML file, and no table"


def _prepared(
    item: Item, sides: list[Texts], choice: Choice, source: tuple[str, str] | None
) -> tuple[Comparer, list[Texts]]:
    """Return the profile that the texts turn out to need, and the texts with any given source."""
    profile = item.profile
    assert isinstance(profile, Comparer)
    if profile is not PLANEXE:
        mains = [side[profile.main_file] for side in sides]
        if not choice.only and has_planexes_layout(text for _, text in mains):
            profile, sides = PLANEXE, [{PLANEXE.main_file: main} for main in mains]
        elif source:
            profile = Generic(profile.main_file, choice.layout, "--source")
            sides = [{profile.main_file: main} for main in mains]
    if source and profile.source_file:
        sides = [side | {profile.source_file: source} for side in sides]
    return profile, sides
