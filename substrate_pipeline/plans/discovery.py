"""Which plans and other files a version holds, and which profile reads each."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from posixpath import basename, dirname, join
from typing import NamedTuple

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import path_text, read_text, read_toml
from substrate_pipeline.comparing.generic import Generic
from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.comparing.parsing import ENDINGS, parse_document
from substrate_pipeline.comparing.profile import Profile, Texts
from substrate_pipeline.comparing.tables import TableProfile, is_named_as_a_table
from substrate_pipeline.comparing.trees import Folder, Target, Tree
from substrate_pipeline.plans.planexe.files import SECTIONS, parse_parameters
from substrate_pipeline.plans.profile import PLANEXE, PlanExe

# Git is asked for this many items' files at a time.
_READ_TOGETHER = 200


@dataclass(frozen=True)
class Choice:
    """The profile that the user named. With none, each file's is recognised."""

    only: str | None = None
    layout: Layout = field(default_factory=Layout)

    @classmethod
    def of(cls, profile: str | Path | None) -> "Choice":
        """Return the choice for a built-in profile's name, or for the path of a TOML file."""
        if profile is None:
            return cls()
        if (name := str(profile).strip().lower()) in (PlanExe.name, Generic.name):
            return cls(name)
        if not Path(profile).exists():
            raise InputError("no such profile; give `planexe`, `generic` or a TOML file", profile)
        return cls(Generic.name, Layout.parse(read_toml(Path(profile)), Path(profile)))


class Item(NamedTuple):
    """A plan or a file, with the place of its main file in a tree."""

    name: str
    profile: Profile
    main: str
    is_alone: bool = False
    """Whether only the main file is read, and none of the files beside it."""

    def paths_in(self, tree: Tree) -> dict[str, str]:
        """Return its files by their names in the profile. The main one may be missing."""
        main, *others = self.profile.parsers
        beside = {name: join(dirname(self.main), name) for name in others if not self.is_alone}
        return {main: self.main} | {name: path for name, path in beside.items() if tree.has(path)}

    def is_in(self, tree: Tree) -> bool:
        """Return whether a version has it. Any one file of a plan's folder is enough."""
        is_plan = self.profile is PLANEXE and len(self.paths_in(tree)) > 1
        return is_plan or tree.has(self.main)


def read_items(tree: Tree, items: Sequence[Item]) -> Iterator[Texts]:
    """Yield the texts of each item's files."""
    for start in range(0, len(items), _READ_TOGETHER):
        paths = [item.paths_in(tree) for item in items[start : start + _READ_TOGETHER]]
        texts = iter(tree.read([path for each in paths for path in each.values()]))
        for each in paths:
            yield {name: (tree.path(path), next(texts)) for name, path in each.items()}


def plan_item(folder: str, tree: Tree) -> Item:
    """Return the PlanExe plan in a folder of a tree. The empty name is the tree's own."""
    return Item(path_text(folder) or tree.folder_name, PLANEXE, join(folder, PLANEXE.main_file))


def file_item(file: str, layout: Layout) -> Item:
    """Return a table, or a JSON or YAML file, as an item."""
    profile = TableProfile if is_named_as_a_table(file) else Generic
    return Item(path_text(file), profile(path_text(basename(file)), layout), file)


def is_a_file_name(name: str) -> bool:
    """Return whether a name ends as those of the files that are compared by default."""
    return name.lower().endswith(ENDINGS) or is_named_as_a_table(name)


def items_in(trees: Sequence[Tree], choice: Choice) -> tuple[list[Item], dict[str, list[str]]]:
    """Return what any of these versions holds, and each plan folder's files that are not read."""
    files = sorted({name for tree in trees for name in tree.files})
    mains = [name for name in files if basename(name) == PLANEXE.main_file]
    folders = {dirname(m) for m in mains if _is_planexe([Target(t, m) for t in trees], choice)}
    items = [plan_item(folder, trees[-1]) for folder in folders]
    globs, unread = choice.layout.files, dict[str, list[str]]()
    for name in files if choice.only != PlanExe.name else ():
        is_named = is_a_file_name(name) and not basename(name).startswith("._")
        if not (any(map(PurePosixPath(name).match, globs)) if globs else is_named):
            continue
        if dirname(name) not in folders:
            items.append(file_item(name, choice.layout))
        elif basename(name) not in PLANEXE.parsers and not is_named_as_a_table(name):
            unread.setdefault(dirname(name), []).append(path_text(basename(name)))
    beside_tables = {
        join(dirname(item.main), name)
        for item in items
        if isinstance(item.profile, TableProfile)
        for name in list(item.profile.parsers)[1:]
    }
    items = [item for item in items if item.main not in beside_tables]
    return sorted(items, key=lambda item: item.name), unread


def named_item(targets: Sequence[Target], choice: Choice) -> Item:
    """Return the item for some versions of one file. It takes its name from the last."""
    tree, file = targets[-1]
    if not _is_planexe(targets, choice):
        return file_item(file or "", choice.layout)
    if all(target.file == PLANEXE.main_file for target in targets):
        return plan_item("", tree)
    return Item(path_text(file or ""), PLANEXE, file or "", is_alone=True)


def has_planexes_layout(texts: Iterable[str | InputError]) -> bool:
    """Return whether any of these texts is a plan, whatever its file is called."""
    for text in texts:
        if isinstance(text, str) and sum(f'"{section}"' in text for section in SECTIONS) > 1:
            with suppress(InputError):
                return len(parse_parameters(text, None).keys() & SECTIONS) > 1
    return False


def is_another_layout(path: Path) -> bool:
    """Return whether a path that is no readable plan has other JSON or YAML for `compare`."""
    if path.name == PLANEXE.main_file and not os.path.lexists(path):
        return bool(items_in([Folder(path.parent)], Choice())[0]) and not any(
            os.path.lexists(path.parent / name) for name in PLANEXE.parsers
        )
    with suppress(InputError):
        value = parse_document(read_text(path), path).value
        return not (isinstance(value, dict) and value.keys() & SECTIONS)
    return False


def _is_planexe(targets: Sequence[Target], choice: Choice) -> bool:
    """Return whether a file is a plan. Other tools use its name too, so that does not decide."""
    if choice.only:
        return choice.only == PlanExe.name
    for tree, file in targets:
        if not (file and tree.has(file)):
            continue
        is_named = basename(file) == PLANEXE.main_file
        if is_named and len(plan_item(dirname(file), tree).paths_in(tree)) > 1:
            return True
        # A pipe can be read only once.
        (text,) = tree.read([file]) if file.lower().endswith(".json") else ("",)
        has_a_section = isinstance(text, str) and any(f'"{it}"' in text for it in SECTIONS)
        if (is_named and has_a_section) or has_planexes_layout([text]):
            return True
    return False
