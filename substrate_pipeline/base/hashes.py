"""Hashes that stay the same across processes and releases, so that they may be stored."""

from typing import Any

import orjson
import xxhash


def hash_of(*values: Any) -> str:
    """Return a hash of plain data, such as a verdict's ingredients."""
    return xxhash.xxh3_128_hexdigest(orjson.dumps(values, str, orjson.OPT_SORT_KEYS))
