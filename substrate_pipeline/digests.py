"""Digests that stay the same across processes and releases, so that they may be stored."""

from typing import Any

import orjson
import xxhash


def digest_of(*values: Any) -> str:
    """A digest of plain data, such as a verdict's ingredients."""
    return xxhash.xxh3_128_hexdigest(orjson.dumps(values, str, orjson.OPT_SORT_KEYS))
