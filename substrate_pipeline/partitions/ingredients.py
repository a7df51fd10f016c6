"""What a verdict is made from, as digests, so that "did it change?" and "why?" are comparisons."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from substrate_pipeline.findings.waivers import Waiver
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.store.store import Lane

_PACKAGE = Path(__file__).parent.parent
_CODE = {"source": ("calls", "chain"), "plan": ("plans",)}


@cache
def code_version(lane: Lane) -> str:
    folders = (*_CODE[lane], "findings", "partitions")
    files = [file for folder in folders for file in (_PACKAGE / folder).rglob("*.*")]
    decisive = [f for f in files if f.suffix in (".py", ".toml") and f.name != "contracts.toml"]
    return hash_of([file_digest(file) for file in sorted(decisive)])[:16]


def file_digest(path: Path) -> str:
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        while data := file.read(2**20):
            hasher.update(data)
    return hasher.hexdigest()


def waivers_digest(waivers: Iterable[Waiver]) -> str:
    return hash_of(sorted(hash_of(w.key, w.reason, w.expires) for w in waivers))


def changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return sorted(
        name for name in before.keys() | after.keys() if before.get(name) != after.get(name)
    )
