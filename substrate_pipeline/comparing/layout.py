"""A profile written in TOML: which files to compare, and what is known of their paths."""

import re
from functools import lru_cache
from pathlib import PurePosixPath

import pydantic
from pydantic import Field

from substrate_pipeline.base.settings import Settings, Several

_WILDCARDS = {"**.": r"(?:.*\.)?", "**": ".*", "*": r"[^.\[\]]*"}
_WILDCARDS |= dict.fromkeys(("[*]", "[]"), r"\[[^\]]*\]")


class Layout(Settings):
    """A profile's file. Without one, all of these are worked out or left empty."""

    files: Several = Field(
        (),
        description="Globs of the files to compare. Default: all tables, JSON and YAML.",
    )
    source: str | None = Field(
        None,
        description="The name of the text, beside a file, that it was made from. `{stem}` is "
        "the file's name without its ending.",
    )
    noise: str | None = Field(
        None,
        description="The name of a second run beside a table, such as `{stem}.again.jsonl`. That "
        "of the older version is its `--noise`.",
    )
    truth: str | None = Field(
        None, description="The name of the `--truth` beside a table, such as `{stem}.truth.csv`."
    )
    keys: dict[str, Several] = Field(
        default_factory=dict,
        description="For a list's path, the field or fields that tell its items apart. The "
        "path of a table is `$`.",
    )
    ordered: Several = Field((), description="Lists in which another order is a change.")
    unordered: Several = Field(
        (), description="Lists of sentences or numbers, and tuples, in which it is none."
    )
    ignore: Several = Field((), description="Paths that are not compared.")
    required: Several = Field((), description="Paths that must not be lost, emptied or moved.")

    @pydantic.field_validator("source", "noise", "truth")
    @classmethod
    def _is_a_name(cls, source: str | None) -> str | None:
        if source is not None and (not source.strip(". ") or "/" in source):
            raise ValueError("give a file's name without a folder, such as `{stem}.txt`")
        return source

    @pydantic.field_validator("files")
    @classmethod
    def _are_globs(cls, globs: tuple[str, ...]) -> tuple[str, ...]:
        if not all(PurePosixPath(glob).parts for glob in globs):
            raise ValueError("a glob is empty")
        return globs

    def source_of(self, file_name: str) -> str | None:
        """Return the name of the text that a file was made from."""
        return _beside(self.source, file_name)

    def noise_of(self, file_name: str) -> str | None:
        """Return the name of a table's second run."""
        return _beside(self.noise, file_name)

    def truth_of(self, file_name: str) -> str | None:
        """Return the name of a table's truth."""
        return _beside(self.truth, file_name)

    def key_of(self, path: str) -> tuple[str, ...]:
        """Return the fields that tell a list's items apart, if the profile gives any."""
        return next((key for where, key in self.keys.items() if matches((where,), path)), ())


def _beside(name: str | None, file_name: str) -> str | None:
    return name and name.replace("{stem}", PurePosixPath(file_name).stem)


def matches_field(patterns: tuple[str, ...], name: str) -> bool:
    """Return whether a profile's paths take in a table's field, with or without a leading `[].`."""
    return any(matches(patterns, it, or_inside=True) for it in (name, f"[].{name}"))


def matches(patterns: tuple[str, ...], path: str, *, or_inside: bool = False) -> bool:
    """Return whether a pattern names this path, or with `or_inside` anything that holds it."""
    return bool(patterns) and _compiled(patterns, or_inside).fullmatch(path) is not None


@lru_cache(maxsize=1024)
def _compiled(patterns: tuple[str, ...], or_inside: bool) -> re.Pattern[str]:
    def translated(pattern: str) -> str:
        parts = re.split(r"(\[\*?\]|\*\*\.?|\*)", pattern.strip())
        return "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)

    inside = r"(?:[.\[].*)?" * or_inside
    return re.compile(f"(?:{'|'.join(map(translated, patterns))}){inside}", re.I | re.DOTALL)
