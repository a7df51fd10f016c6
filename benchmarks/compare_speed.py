"""`compare` beside a peer that only loads the files: `python -m benchmarks.compare_speed DIR`."""

import json
import random
import sys
from pathlib import Path

from benchmarks.document_changes import changed, document
from benchmarks.speed import SUBSTRATE, Timing, interleaved, row, timed

_LOAD = (
    "import json, pathlib, sys, polars, pandera.polars\n"
    "for file in pathlib.Path(sys.argv[1]).glob('*/*.json'): json.loads(file.read_text())"
)


def write_pairs(folder: Path, pairs: int, groups: int, identity: str | None = None) -> Path:
    """Write `old/` and `new/`. Every new file is shuffled throughout, and has changes."""
    for number in range(pairs):
        rng = random.Random(number)
        old = document(rng, groups, identity)
        if pairs == 1:  # One long list, since that is where matching could take quadratic time.
            old["groups"] = [{"items": [it for group in old["groups"] for it in group["items"]]}]
        for side, value in (("old", old), ("new", changed(old, rng, groups)[0])):
            (folder / side).mkdir(parents=True, exist_ok=True)
            (folder / side / f"{number:04}.json").write_text(json.dumps(value, indent=2))
    return folder


def compared(folder: Path) -> Timing:
    return timed(*SUBSTRATE, "compare", folder / "old", folder / "new", "--json")


def main(folder: Path) -> None:
    _batch(write_pairs(folder / "keyed", 1000, 3, "id"), "items with ids")
    _batch(write_pairs(folder / "keyless", 1000, 3, "none"), "items without keys")
    _growth(folder)


def _batch(batch: Path, what: str) -> None:
    size = sum(file.stat().st_size for file in batch.glob("*/*.json")) / 2000
    took = interleaved(
        {"ours": lambda: compared(batch), "peer": lambda: timed(sys.executable, "-c", _LOAD, batch)}
    )
    row(f"1,000 pairs of {size / 1000:.1f} KB, {what}", took["ours"], "Loading them", took["peer"])


def _growth(folder: Path) -> None:
    for identity in ("id", "none"):
        few, many = (write_pairs(folder / f"{identity}{n}", 1, n, identity) for n in (400, 4000))
        took = interleaved(
            {"few": lambda f=few: compared(f), "many": lambda f=many: compared(f)}, rounds=3
        )
        row(f"20,000 items, key: {identity}", took["many"], "2,000 items", took["few"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
