"""Comparing all that two versions hold, pair by pair."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from posixpath import dirname

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import path_text, read_text
from substrate_pipeline.comparing.causes import with_causes
from substrate_pipeline.comparing.files import file_missing
from substrate_pipeline.comparing.generic import Generic
from substrate_pipeline.comparing.profile import Compared, Profile, Texts
from substrate_pipeline.comparing.support import parse_source
from substrate_pipeline.comparing.trees import Target, open_target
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


def compare_versions(old: str, new: str, choice: Choice, source: Path | None = None) -> Batch:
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
    given = (path_text(source), parse_source(read_text(source), source)) if source else None
    is_alone = targets[0].file or [it.main for it in (*olds, *news)] == [PLANEXE.main_file] * 2
    surviving = [old_names[item.name] for item in news if item.name in old_names]
    old_texts = read_items(before, surviving)
    for item, texts in zip(news, read_items(after, news), strict=True):
        sides = [next(old_texts), texts] if item.name in old_names else [texts]
        profile, sides = _prepared(item, sides, choice, given)
        versions = profile.versions(sides)
        errors = [it.errors[profile.main_file] for it in versions if profile.main_file in it.errors]
        if errors and is_alone:
            raise errors[-1]
        findings = [unreadable(error, item.name) for error in errors]
        if len(versions) == 1:
            batch.unpaired += [(item.name, finding) for finding in findings]
            continue
        if errors:
            compared = Compared(profile.name, findings, ["all of it (unreadable)"])
        else:
            compared = profile.compare(*versions)
        if others := unread.get(dirname(item.main)):
            compared.not_checked.append(f"{listed(others)} (not among a plan's files)")
        batch.pairs[item.name] = compared
    return batch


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
    return f"holds no {PLANEXE.main_file if choice.only == PLANEXE.name else 'JSON or YAML file'}"


def _prepared(
    item: Item, sides: list[Texts], choice: Choice, source: tuple[str, str] | None
) -> tuple[Profile, list[Texts]]:
    """Return the profile that the texts turn out to need, and the texts with any given source."""
    profile = item.profile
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
