"""Reads what decides retries and fallbacks from LiteLLM's `config.yaml`, and nothing else.

Keys and addresses are never looked at, and no message quotes the file.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import pydantic
import yaml
from pydantic import BeforeValidator, Field

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import read_text
from substrate_pipeline.base.settings import Settings
from substrate_pipeline.base.yaml_trees import Limit, yaml_documents

FROM_ENVIRONMENT = "os.environ/"
MOST_VALUES, DEEPEST, MOST_FILES = 500_000, 100, 100
_PAST_THE_LIMIT = f"past the limit of {MOST_VALUES:,} values from aliases, or {DEEPEST} levels"
SECTIONS = ("litellm_settings", "router_settings")


class _Lenient(Settings):
    """LiteLLM has hundreds of settings that decide nothing here, and its keys keep their case."""

    model_config = pydantic.ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        return {key: value for key, value in table.items() if value is not None}


def _group_name(target: Any) -> Any:
    return target.get("model") if isinstance(target, dict) else target


Count = Annotated[int, Field(ge=0, le=999)]
Group = Annotated[str, BeforeValidator(_group_name), Field(min_length=1)]
Lists = list[dict[str, list[Group]]]
Policy = dict[str, Count | None]


class Parameters(_Lenient):
    """A deployment's `litellm_params`."""

    model: str
    num_retries: Count | None = None
    order: int | None = None


class Deployment(_Lenient):
    """One entry of `model_list`."""

    model_name: Group
    litellm_params: Parameters


class Routing(_Lenient):
    """The settings that both `router_settings` and `litellm_settings` may have."""

    num_retries: Count | None = None
    max_fallbacks: Annotated[int, Field(ge=0)] | None = None
    fallbacks: Lists = Field(default_factory=list)
    default_fallbacks: list[Group] = Field(default_factory=list)
    context_window_fallbacks: Lists = Field(default_factory=list)
    content_policy_fallbacks: Lists = Field(default_factory=list)


class RouterSettings(Routing):
    """`router_settings`."""

    retry_policy: Policy = Field(default_factory=dict)
    model_group_retry_policy: dict[str, Policy] = Field(default_factory=dict)
    model_group_alias: dict[str, Group] = Field(default_factory=dict)
    disable_cooldowns: bool = False


class LiteLLMConfig(_Lenient):
    """The whole file."""

    model_list: list[Deployment] = Field(default_factory=list)
    router_settings: RouterSettings = Field(default_factory=RouterSettings)
    litellm_settings: Routing = Field(default_factory=Routing)
    switched_on: frozenset[str] = frozenset()
    """The name of every setting, in any section or deployment, that has a value."""
    unresolved: tuple[str, ...] = ()
    """The settings above whose value is in an environment variable."""


def read_config(path: Path) -> LiteLLMConfig:
    """Read a config, with the files that it includes. Raises InputError if it cannot be used."""
    document = _with_included(path, [])
    if not any(document.get(key) for key in ("model_list", *SECTIONS)):
        raise InputError("not a LiteLLM config: it has no `model_list`; a chain is TOML", path)
    tables = [t for t in _tables(document) if isinstance(t, dict)]
    read = {*RouterSettings.model_fields, "order"} - {"disable_cooldowns"}
    unresolved = {
        key for table in tables for key in read & table.keys() if _is_unresolved(table[key])
    }
    for table in tables:
        for key in unresolved | {"disable_cooldowns"}:
            if _is_unresolved(table.get(key)):
                del table[key]
    switched_on = {str(key) for table in tables for key, value in table.items() if value}
    found = {"switched_on": switched_on, "unresolved": sorted(unresolved)}
    return LiteLLMConfig.parse(document | found, path)


def _tables(document: dict[str, Any]) -> Iterator[Any]:
    yield from map(document.get, (*SECTIONS, "general_settings"))
    for deployment in _as_list(document.get("model_list")):
        yield deployment.get("litellm_params") if isinstance(deployment, dict) else None


def _is_unresolved(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_is_unresolved, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and value.startswith(FROM_ENVIRONMENT)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _with_included(path: Path, read: list[Path]) -> dict[str, Any]:
    """An included file's lists are added to those before it, and its other keys replace them."""
    if path.resolve() in read:
        return {}
    if len(read) >= MOST_FILES:
        raise InputError(f"more than {MOST_FILES} files are included", path)
    read.append(path.resolve())
    document = _load(path)
    for name in _as_list(document.pop("include", None)):
        for key, value in _with_included(path.parent / str(name), read).items():
            is_list = isinstance(value, list)
            document[key] = [*_as_list(document.get(key)), *value] if is_list else value
    return document


def _load(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        _check_size(text, path)
        document = yaml.load(text, yaml.SafeLoader)
    except (yaml.YAMLError, ValueError) as error:
        # PyYAML's own message quotes the line, which may hold a key. The scanner's part of it
        # quotes one character at most.
        mark = getattr(error, "problem_mark", None)
        where = f" at column {mark.column + 1}" if mark else ""
        why = f": {error.problem}" if isinstance(error, yaml.scanner.ScannerError) else ""
        raise InputError(f"invalid YAML{where}{why}", path, mark and mark.line + 1) from None
    return document if isinstance(document, dict) else {}


def _check_size(text: str, path: Path) -> None:
    """Refuse what would exhaust PyYAML's loader. That gives the values, since LiteLLM uses it."""

    def refuse_loose_alias(event: object, inside: object) -> None:
        if isinstance(event, yaml.AliasEvent):
            raise InputError(f"an alias has no anchor, or repeats itself {_PAST_THE_LIMIT}", path)

    limits = Limit(DEEPEST, _PAST_THE_LIMIT), Limit(MOST_VALUES, _PAST_THE_LIMIT)
    list(yaml_documents(text, path, refuse_loose_alias, *limits))
