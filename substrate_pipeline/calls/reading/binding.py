"""A format laid over a row: the places in it where each field may be."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from substrate_pipeline.calls.contracts import ANY
from substrate_pipeline.calls.formats import Format, built_in
from substrate_pipeline.calls.reading.levels import Level, Path

# A logger's other counts may follow another convention than the response beside them.
_SAFE_TO_BORROW = ("finish_reason", "input_tokens", "output_tokens")


@dataclass(frozen=True, eq=False)
class Binding:
    """How to read rows with one set of keys. `format` is None if they are not calls."""

    format: str | None = None
    paths: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    expects_answer: bool = False
    wrapper: Path = ()
    is_sure: bool = False
    """Whether a format's `match` decided, and not a weak condition or the lack of any."""

    @property
    def may_hide_json(self) -> bool:
        """Whether the response could be in one of the row's strings."""
        return "finish_reason" not in self.paths


def lay_over(
    name: str, format_: Format, around: Sequence[Level], request_key: str | None
) -> Binding:
    """`around` runs from the row itself to the level at which the format matched."""
    level = around[-1]

    def anywhere(declared: Iterable[str]) -> list[Path]:
        return [path for wrapper in around for path in wrapper.find(declared)]

    paths = {name: level.find(declared) for name, declared in format_.fields.items()}
    taken = {path for found in paths.values() for path in found}
    flat = built_in("flat").fields
    borrowable = flat if format_.contract == ANY else _SAFE_TO_BORROW
    beside = {name: flat[name] for name in borrowable if not paths.get(name)}
    for field_name, declared in (beside | built_in("envelope").fields).items():
        outer = [path for path in anywhere(declared) if path not in taken]
        paths[field_name] = paths.get(field_name, []) + outer
    if request_key:
        paths["request_id"] = anywhere([request_key])
    bound = {name: tuple(dict.fromkeys(found)) for name, found in paths.items() if found}
    return Binding(name, bound, any(map(level.has, format_.answer_in)), level.prefix)
