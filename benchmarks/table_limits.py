"""False alarms, and the smallest change that is found: `python -m benchmarks.table_limits`."""

import random

from benchmarks.table_runs import FAULTS, as_table, damaged, facts, run, with_fault
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.tabular.comparison import compare_tables

_SIZES = (100, 2000, 100_000)
_TRIALS, _MISSES_ALLOWED = 20, 2
_ROWS_TRIED = sorted({round(10 * 1.2**step) for step in range(40)})


def findings(rows: int, seed: int, fault: str | None = None, hit: int = 0) -> list[Finding]:
    """Compare three seeded runs, of which the new one may have a fault in `hit` rows."""
    rng = random.Random(seed)
    right = facts(rows, rng)
    old, again, new = (run(right, rng) for _ in range(3))
    if fault:
        new = with_fault(new, fault, hit / rows, rng) if hit else damaged(new, rng)
    return compare_tables(as_table(old), as_table(new), [as_table(again)]).findings


def false_alarms() -> None:
    healthy = [findings(2000, seed) for seed in range(200)]
    failed = sum(any(it.severity == "error" for it in each) for each in healthy)
    print(
        f"Healthy runs of 2,000 rows: {failed} of 200 fail, {sum(map(bool, healthy))} warn or fail"
    )
    wanted = [("currency", "emptied"), ("total", "scaled")]
    runs = (findings(2000, seed, "both") for seed in range(200, 220))
    exact = sum([(it.subject, it.after) for it in each] == wanted for each in runs)
    print(f"An emptied currency and a scaled total are the only findings in {exact} of 20")


def smallest(rows: int, fault: str, start: int) -> int:
    """Return the fewest rows tried in which a fault is an error 9 times in 10."""
    for hit in (it for it in _ROWS_TRIED if start <= it <= rows):
        misses = 0
        for trial in range(_TRIALS):
            found = findings(rows, 1000 * hit + trial, fault, hit)
            misses += not any(
                it.subject == FAULTS[fault][0] and it.severity == "error" for it in found
            )
            if misses > _MISSES_ALLOWED:
                break
        else:
            return hit
    raise SystemExit(f"never found at {rows} rows: {fault}")


def main() -> None:
    false_alarms()
    for fault in FAULTS:
        hit = 0
        for rows in _SIZES:
            # More rows bring more noise, so a longer table needs no fewer.
            hit = smallest(rows, fault, hit)
            print(f"{rows:,} rows. {fault}: {hit} rows", flush=True)


if __name__ == "__main__":
    main()
