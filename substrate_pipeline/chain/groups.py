"""Model groups: names under which a dispatcher may pick any of several models."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from substrate_pipeline.calls.model_names import fits


def _is_same_model(model: str, member: str) -> bool:
    """Logs and configs differ in whether they put the provider before a model's name."""
    return any(fits(model, tail) for tail in _tails(member)) or member in _tails(model)


def _tails(name: str) -> Iterable[str]:
    steps = name.split("/")
    tails = ["/".join(steps[start:]) for start in range(len(steps))]
    return [tail for tail in tails if tail != "*" or name == "*"]


@dataclass(frozen=True)
class Groups:
    """Each group's models. A `*` in the name of either stands for any text."""

    members: Mapping[str, tuple[str, ...]]

    def models_of(self, group: str) -> tuple[str, ...]:
        """Return the models of the group with this name, or else of all that match it."""
        if group in self.members:
            return self.members[group]
        return tuple(m for name, its in self.members.items() if fits(group, name) for m in its)

    def has(self, group: str | None, model: str | None) -> bool | None:
        """Return whether a model belongs to a group, or None if the group is not declared."""
        if group is None or model is None or not (models := self.models_of(group)):
            return None
        # A pattern such as `openai/*` says nothing of a name that was logged without a provider.
        if "/" not in model and any(member.endswith("/*") for member in models):
            return True
        return any(_is_same_model(model, member) for member in models)

    def group_of(self, asked: str | None, model: str | None) -> str | None:
        """Return the group of a call whose log names none. A model in no group is its own."""
        names = (asked, *(name for name in self.members if "*" not in name))
        return next((name for name in names if self.has(name, model)), model)


NO_GROUPS = Groups({})
