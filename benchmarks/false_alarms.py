"""How often healthy traffic raises a finding: `python -m benchmarks.false_alarms`."""

import json
import tempfile
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

from substrate_pipeline import verify_logs
from tests.symptoms.healthy import KINDS, healthy

SEEDS = {100: 200, 100_000: 3}
"""How many logs of each size are made, of each kind."""


def alarms(kind: str, calls: int, seeds: int, folder: Path) -> Counter[str]:
    """Return how many of the logs raise each rule. Each has a model and a day of its own."""
    with (log := folder / "log.jsonl").open("w") as file:
        for seed in range(seeds):
            for row in healthy(kind, calls, seed + 1000):
                day = datetime.fromisoformat(row["ts"]) - timedelta(days=30 * seed)
                file.write(json.dumps(row | {"model": f"m{seed}", "ts": day.isoformat()}) + "\n")
    findings = verify_logs(log)["findings"]
    return Counter(rule for rule, _ in {(it["rule"], it.get("day")) for it in findings})


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for calls, seeds in SEEDS.items():
            for kind in KINDS:
                found = dict(alarms(kind, calls, seeds, Path(folder))) or "none"
                print(f"| {kind} | {seeds} logs of {calls:,} calls | {found} |", flush=True)


if __name__ == "__main__":
    main()
