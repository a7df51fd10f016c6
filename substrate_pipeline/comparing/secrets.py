"""Takes passwords and keys out of files as they are read, so that nothing later can show them.

Each becomes a numbered seal, such as `‹secret-2›`. A secret has one number in all the files that
are sealed together, so a change still shows. Every value stays on its line.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl
import yaml

from substrate_pipeline.base.masking import may_hold_a_secret, with_secrets_replaced
from substrate_pipeline.base.yaml_trees import Node
from substrate_pipeline.comparing.embedded import has_a_mask, is_a_mask, is_a_placeholder
from substrate_pipeline.comparing.files import File
from substrate_pipeline.comparing.parsing import is_json, yaml_nodes
from substrate_pipeline.comparing.text.json_lines import JSON_TOKEN
from substrate_pipeline.comparing.values import ID_WORDS, is_empty, is_random_id, name_words

_SEAL = re.compile(r"‹secret-(\d+)›")
SEALED_APART = "‹secret-0"
_ALWAYS = re.compile(
    r"(?:pass(?:word|wd|phrase|code)|\b(?:pass|pwd|pw|psk)|secret|credential|authorization|cookie"
    r"|(?:api|access|secret|private|licen[cs]e|encryption|signing|master|subscription|account) ?key"
    r"|(?:access|auth|refresh|bearer|api|bot|id|session) ?token)(?: (?:value|hash|base|\d+))?$"
)
_IF_OPAQUE = re.compile(
    r"(?:key|token|secret|credential|auth|signature|salt|dsn|pass(?:w\w*)?|pwd?|webhook)s?\b"
    r"|\b(?:pat|jwt|bearer)\b"
)
_HOLDS_SEVERAL = re.compile(r"(?:(?:password|secret|credential|api ?key)s|string data)$")
_NAMED_IN_A_TEXT = re.compile(
    r"""(?<![\w.-])((?:--?[\w-]{2,60} |[\w.-]{2,60}(?:=|:-|: |>))["']?)([^\s"'<>]{4,})"""
)
_MAY_BE_A_KEY = re.compile(r"(?<![\w+=-])(?=[\w+=-]*?[A-Za-z\d]{20})[\w+=-]+", re.ASCII)
_MIXED = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{12,}")
_SPELT_WORD = re.compile(r"[A-Z]?[a-z]{3,}|\b[A-Z]{3,}\b|\b\d+\b")
_FROM_THE_ENVIRONMENT = re.compile(r"(?:os\.|process\.)?env(?:iron)?[/:.]\w+")
# What a form shows beside its field for a password, in any language.
_CAPTION = re.compile(r"[^a-z\d]\S*(?: \S+){2,}|[^a-z\W\d]\D* \D+|.*[^\x00-\u024f‹›•…].*")
_YAML_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
# A shorter secret, such as `admin`, is as likely to be an ordinary word where it stands again.
_SHORTEST_SOUGHT = 8
_SHORTEST_RANDOM = 16
_WORD = re.compile(rf"""[^\s"'`,;:=@&()<>\[\]{{}}]{{{_SHORTEST_SOUGHT},}}""")


class _Scalar(NamedTuple):
    """A key or a single value, and where its spelling lies in the file."""

    text: str
    start: int
    end: int
    is_secret: bool = False
    is_an_id: bool = False
    """Whether it is a key, or stands under a name such as `id`."""


class _Container(NamedTuple):
    """A list, or an object whose keys and values alternate. None stands for an alias."""

    is_object: bool
    parts: list["_Scalar | _Container | None"]


class _Place(NamedTuple):
    """Where an object or a list lies."""

    key: str = ""
    above: str = ""
    """The key of what it lies in."""
    is_in_an_object: bool = False
    is_secret: bool = False
    """Whether it is the `data` of a Kubernetes secret."""


def sealed(files: Sequence[File], data_file: str | None) -> tuple[list[File], set[str]]:
    """Return the files without their secrets, and those secrets.

    In the JSON or YAML files that are called `data_file`, a name such as `password` marks one.
    Without such files, only keys of a well-known form are sealed.
    """
    texts = [file.content or "" for file in files]
    if not any(map(may_hold_a_secret, texts)):
        return list(files), set()
    scalars = [_scalars(file) if file.name == data_file else [] for file in files]
    ids = {it.text for each in scalars for it in each if it.is_an_id and not it.is_secret}
    seals = _Seals(texts, ids, by_label=data_file is not None)
    results = list(map(seals.applied, texts, scalars))
    # A secret may also stand earlier, where nothing marked it.
    if seals.numbers:
        results = list(map(seals.applied, texts, scalars))
    return [
        replace(file, content=text) if file.content else file
        for file, text in zip(files, results, strict=True)
    ], set(seals.numbers)


def sealed_apart(content: pl.Expr) -> pl.Expr:
    """Renumber the seals of an earlier run, so that none is taken for a seal of this one."""
    return content.str.replace_all(_SEAL.pattern, SEALED_APART + "${1}›")


def is_secret(key: str, value: str) -> bool:
    """Return whether a value under this key is a secret, and not a label or a reference to one."""
    if is_empty(value) or value.lower() in ("true", "false") or _CAPTION.fullmatch(value):
        return False
    if _FROM_THE_ENVIRONMENT.fullmatch(value) or is_a_mask(value) or is_a_placeholder(value):
        return False
    name = _spoken(key)
    if name == "key":
        # A `key` is just as often the id of an item, or the name of a setting.
        return _is_a_key(value)
    return bool(_ALWAYS.search(name)) or _is_opaque_under(name, value)


def _is_opaque_under(name: str, value: str) -> bool:
    """Return whether a value does not read as words, and its name mentions a secret."""
    if not (found := _IF_OPAQUE.search(name)):
        return False
    # `token_url` and `secret_name` only tell of a secret, so their value must look random too.
    is_last = found.end() == len(name)
    return bool(_MIXED.fullmatch(value) or _is_random(value)) if is_last else _is_a_key(value)


def _is_a_key(value: str) -> bool:
    """Return whether a value is random, and neither a UUID nor an address."""
    return _is_random(value) and not is_random_id(value, "") and ":" not in value


def _is_random(value: str) -> bool:
    """Return whether a value is long, has no spaces, and is not mostly words or numbers."""
    unspelt = _SPELT_WORD.sub("", value.replace("_", "-"))
    size, rest = (sum(map(str.isalnum, text)) for text in (value, unspelt))
    return " " not in value and size >= _SHORTEST_RANDOM and 3 * rest > size


class _Seals:
    """The secrets that have been found so far, with their numbers."""

    def __init__(self, texts: Sequence[str], ids: set[str], by_label: bool) -> None:
        self.numbers: dict[str, int] = {}
        self._first = 1 + max((int(n) for text in texts for n in _SEAL.findall(text)), default=0)
        self._ids, self._by_label = ids, by_label

    def applied(self, text: str, scalars: Sequence[_Scalar]) -> str:
        """Return a file's text with seals, in its values and in the comments between them."""
        pieces, end = [], 0
        for scalar in scalars:
            now = self._seal(scalar.text) if scalar.is_secret else self._within(scalar.text)
            spelt = text[scalar.start : scalar.end]
            if now != scalar.text:
                body = spelt.rstrip()
                spelt = (
                    json.dumps(now, ensure_ascii=False).encode(errors="replace").decode()
                    + "\n" * body.count("\n")
                    + spelt[len(body) :]
                )
            pieces += [self._within(text[end : scalar.start]), spelt]
            end = scalar.end
        return "".join([*pieces, self._within(text[end:])])

    def _within(self, text: str) -> str:
        if len(text) < _SHORTEST_SOUGHT:
            return text
        if self._is_known(text):
            return self._seal(text)
        if self._by_label and may_hold_a_secret(text):
            text = _NAMED_IN_A_TEXT.sub(self._sealed_if_named, text)
        text = with_secrets_replaced(text, self._seal, labels=self._by_label)
        if self._by_label and text not in self._ids:
            text = _MAY_BE_A_KEY.sub(self._sealed_if_random, text)
        return _WORD.sub(self._sealed_if_known, text) if self.numbers else text

    def _is_known(self, text: str) -> bool:
        """Return whether a text is a secret found elsewhere. A plain word never counts."""
        return text in self.numbers and not (text.isalpha() and text[1:].islower())

    def _sealed_if_named(self, pair: re.Match[str]) -> str:
        value = pair[2].rstrip("}),;.")
        if "://" in value or not is_secret(pair[1], value) or (": " in pair[1] and value.istitle()):
            return (
                pair[1]
                + _NAMED_IN_A_TEXT.sub(self._sealed_if_named, pair[2][:1000])
                + pair[2][1000:]
            )
        return pair[1] + self._seal(value) + pair[2][len(value) :]

    def _sealed_if_random(self, word: re.Match[str]) -> str:
        """Seal a random word. A hash, which has one letter case, and an item's id are left."""
        has_all = all(any(map(kind, word[0])) for kind in (str.isupper, str.islower, str.isdigit))
        is_a_key = has_all and word[0] not in self._ids and _is_random(word[0])
        return self._seal(word[0]) if is_a_key else word[0]

    def _sealed_if_known(self, word: re.Match[str]) -> str:
        bare = word[0] if word[0] in self.numbers else word[0].rstrip(".!?")
        return self._seal(bare) + word[0][len(bare) :] if self._is_known(bare) else word[0]

    def _seal(self, secret: str) -> str:
        if "‹secret" in secret or is_empty(secret) or is_a_mask(secret) or is_a_placeholder(secret):
            return secret
        number = self.numbers.setdefault(secret, self._first + len(self.numbers))
        # What is left of a masked key is still private, and must still count as masked.
        return f"‹secret-{number}›" + "***" * has_a_mask(secret)


class CellSeals(_Seals):
    """Seals the cells of a table one by one, as they are about to be shown."""

    def __init__(self) -> None:
        super().__init__((), set(), by_label=True)

    @staticmethod
    def may_name_one(field: str) -> bool:
        """Return whether a field's name can mark its cells as secrets."""
        return any(it.search(_spoken(field)) for it in (_ALWAYS, _IF_OPAQUE))

    def cell(self, field: str, text: str) -> str:
        """Return a cell with a seal in place of each secret."""
        if is_secret(field, text) or (text and _HOLDS_SEVERAL.search(_spoken(field))):
            return self._seal(text)
        if not ID_WORDS.isdisjoint(name_words(field)[-1:]):
            self._ids.add(text)
        return self._within(text)


@lru_cache(maxsize=4096)
def _spoken(key: str) -> str:
    return " ".join(name_words(_SEAL.sub("", key)))


def _scalars(file: File) -> list[_Scalar]:
    """Return the keys and values of a valid JSON or YAML file, in order."""
    text = file.content or ""
    if is_json(text, file.file):
        roots = _json_roots(text)
    else:
        documents = yaml_nodes(text, file.file, partial(_yaml_part, text))
        roots = [it.value for it in documents if not isinstance(it.event, yaml.AliasEvent)]
    found = (it for root in roots if isinstance(root, _Container) for it in _marked(root, _Place()))
    return sorted(found, key=lambda scalar: scalar.start)


def _marked(container: _Container, place: _Place) -> Iterator[_Scalar]:
    """Yield the scalars in an object or a list, at any depth, with the secrets marked."""
    is_object, parts = container
    scalars = [part if isinstance(part, _Scalar) else None for part in parts]
    keys, values = (scalars[::2], scalars[1::2]) if is_object else ([], scalars)
    names = [key.text if key else "" for key in keys] or [place.key] * len(values)
    given = {name.lower(): value.text for name, value in zip(names, values, strict=True) if value}
    yield from (key._replace(is_an_id=True) for key in keys if key)
    for before, part in pairwise([None, *parts]):
        if isinstance(part, _Container):
            key = before.text if is_object and isinstance(before, _Scalar) else place.key
            is_data = is_object and key == "data" and given.get("kind") == "Secret"
            yield from _marked(part, _Place(key, place.key, is_object, is_data))

    holds_secrets = _HOLDS_SEVERAL.search(_spoken(place.key))
    called = next((given[it] for it in given if it.endswith(("name", "key"))), place.key)
    for name, value, before in zip(names, values, [None, *values], strict=False):
        if not value:
            continue
        if is_object and name.lower().endswith(("value", "default")):
            name = f"{name} {called}"
        elif holds_secrets and (place.is_in_an_object or not is_object):
            name = "secret"
        elif before and not is_object and (before.text[:1] == "-" or len(values) == 2):
            # An option of a command, or a pair such as a header.
            name = "" if value.text[:1] == "-" else f"{name} {before.text}"
        is_an_id = not ID_WORDS.isdisjoint(name_words(name)[-1:])
        around = "" if is_an_id else _spoken(f"{place.above} {place.key}")
        is_a_key_there = bool(_IF_OPAQUE.search(around)) and _is_a_key(value.text)
        is_one = value.is_secret or place.is_secret or is_secret(name, value.text) or is_a_key_there
        yield value._replace(is_secret=is_one, is_an_id=is_an_id)


def _json_roots(text: str) -> list[_Scalar | _Container | None]:
    open_ones = [_Container(False, [])]
    for part in JSON_TOKEN.finditer(text):
        spelt, parts = part[0], open_ones[-1].parts
        if spelt in "[{":
            parts.append(opened := _Container(spelt == "{", []))
            open_ones.append(opened)
        elif spelt in "]}":
            open_ones.pop()
        else:
            parts.append(_Scalar(json.loads(spelt) if spelt[0] == '"' else spelt, *part.span()))
    return open_ones[0].parts


def _yaml_part(text: str, event: Any, inside: list[Node]) -> _Scalar | _Container:
    if isinstance(event, yaml.CollectionStartEvent):
        parts = [None if isinstance(it.event, yaml.AliasEvent) else it.value for it in inside]
        return _Container(isinstance(event, yaml.MappingStartEvent), parts)
    start, end = event.start_mark.index, event.end_mark.index
    properties = _YAML_PROPERTIES.match(text, start, end)
    is_named_one = is_secret(event.anchor or "", event.value)
    return _Scalar(event.value, properties.end() if properties else end, end, is_named_one)
