"""`compare` on tables, beside datacompy: `python -m benchmarks.table_speed DIR [ROWS…]`.

`SUBSTRATE_PEER` is the Python of an environment that has datacompy. Both read the same two files
of 10 fields, and report on them. `SUBSTRATE_ROUNDS` and `SUBSTRATE_FORMATS` shorten the run.
"""

import os
import random
import sys
from pathlib import Path

from benchmarks.speed import ROUNDS, SUBSTRATE, Timing, interleaved, row, timed
from benchmarks.table_runs import damaged, facts, run

_PEER = (
    "import sys, datacompy, polars as pl\n"
    "old, new = map(getattr(pl, f'read_{sys.argv[1]}'), sys.argv[2:])\n"
    "print(datacompy.PolarsCompare(old, new, join_columns='id').report())"
)
_WRITE = "import sys; from benchmarks.table_speed import write; write(*sys.argv[1:])"


def write(kind: str, rows: str, old: str, new: str) -> None:
    """Write two runs. The new one is damaged, and has its rows in another order."""
    rng = random.Random(0)
    right = facts(int(rows), rng)
    shuffled = damaged(run(right, rng), rng).sample(fraction=1, shuffle=True, seed=0)
    for frame, file in ((run(right, rng), old), (shuffled, new)):
        getattr(frame, f"write_{kind}")(file)


def measure(folder: Path, kind: str, rows: int) -> Timing:
    files = [folder / f"{side}-{rows}.{kind}" for side in ("old", "new")]
    # In a process of its own: a child's peak memory is at least that of this one.
    timed(sys.executable, "-c", _WRITE, kind, rows, *files)
    peer = os.environ.get("SUBSTRATE_PEER", sys.executable)
    took = interleaved(
        {
            "ours": lambda: timed(*SUBSTRATE, "compare", *files, "--json"),
            "peer": lambda: timed(peer, "-c", _PEER, kind, *files),
        },
        int(os.environ.get("SUBSTRATE_ROUNDS", ROUNDS)),
    )
    if took["ours"].json["unwaived"]["error"] != 2:
        raise SystemExit(f"{kind}: the two faults are not the only errors")
    row(f"`compare`, {rows:,} rows of {kind}", took["ours"], "datacompy", took["peer"])
    return took["ours"]


def main(folder: Path, sizes: list[int]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for kind in os.environ.get("SUBSTRATE_FORMATS", "csv ndjson parquet").split():
        few, *more = (measure(folder, kind, rows) for rows in sizes)
        for rows, took in zip(sizes[1:], more, strict=True):
            growth = took.seconds / few.seconds
            print(f"{rows / sizes[0]:g} times the rows take {growth:.1f} times as long")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(it) for it in sys.argv[2:]] or [100_000, 1_000_000])
