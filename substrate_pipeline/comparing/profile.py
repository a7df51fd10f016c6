"""A profile is one kind of thing to compare: the files that it has, and how two versions differ."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.comparing.files import File, Parser, VersionFiles, checked_file
from substrate_pipeline.comparing.secrets import sealed
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.results.comparison import Measure, PairTally, TableChange, ValueDifference

Texts = dict[str, tuple[str, str | InputError]]
"""For each of a profile's file names, a path and what was read there."""

ALL_UNREAD = "all of it (unreadable)"
"""What was not checked in a pair of which one file cannot be read."""


@dataclass(frozen=True, slots=True)
class Compared:
    """What comparing two versions found. The fields are those of `ComparedPair`."""

    profile: str
    findings: list[Finding]
    not_checked: list[str]
    summary: dict[str, int] = field(default_factory=dict)
    measures: dict[str, Measure] = field(default_factory=dict)
    source_changed: bool | None = None
    differences: list[ValueDifference] = field(default_factory=list)
    table: TableChange | None = None
    within_noise: int | None = None

    def tally(self, name: str) -> PairTally:
        """Return its counts."""
        optional = {"table": self.table, "within_noise": self.within_noise}
        return PairTally(
            name=name,
            profile=self.profile,
            summary=self.summary,
            measures=self.measures,
            source_changed=self.source_changed,
            **{key: value for key, value in optional.items() if value is not None},
        )


class Profile:
    """One kind of thing to compare, such as a JSON file or a plan's folder."""

    name: str
    main_file: str
    """The name of the file without which a version cannot be compared."""
    source_file: str | None = None
    """The name of the file with the text that a version was made from."""
    data_file: str | None = None
    """The name of the JSON or YAML file in which a key such as `password` marks a secret."""
    parsers: Mapping[str, Parser]
    """Its files, the main one first, each with the parser that decides whether it is usable."""

    def checked(self, texts: Texts) -> list[File]:
        """Return one version's files, with the problem of each that is unusable."""
        return [checked_file(name, *read, self.parsers[name]) for name, read in texts.items()]


class Comparer(Profile, ABC):
    """A profile whose files are texts, which it compares by itself."""

    @abstractmethod
    def compare(self, old: VersionFiles, new: VersionFiles) -> Compared:
        """Compare two versions whose main files are usable."""

    def versions(self, sides: Sequence[Texts]) -> list[VersionFiles]:
        """Return versions that are to be compared, with a seal in place of each secret."""
        files, _ = sealed([file for side in sides for file in self.checked(side)], self.data_file)
        in_turn = iter(files)
        return [VersionFiles("", list(islice(in_turn, len(side)))) for side in sides]
