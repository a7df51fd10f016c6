"""`scenarios` and `replay` beside their peers.

Run `python -m benchmarks.replay_speed DIR [CALLS [SCENARIOS [ROUNDS]]]`.
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, product
from pathlib import Path

from benchmarks.generate import DATA, flat_rows, write_log
from benchmarks.speed import ROUNDS, SUBSTRATE, Timing, interleaved, row, timed

# Each makes up to three calls and never sleeps. With no stand-in, it only starts.
_COMMANDS = {
    "urllib": """
import json, os, urllib.error, urllib.request
if url := os.environ.get("SUBSTRATE_BASE_URL"):
    body = json.dumps({"model": os.environ["SUBSTRATE_MODEL"], "messages": []}).encode()
    for _ in range(3):
        try:
            raise SystemExit(not urllib.request.urlopen(f"{url}/chat/completions", body).read())
        except urllib.error.HTTPError:
            pass
    raise SystemExit(1)
""",
    "the OpenAI SDK": """
import os, openai
completions = openai.OpenAI(api_key="none", max_retries=0).chat.completions
if "SUBSTRATE_BASE_URL" in os.environ:
    for _ in range(3):
        try:
            completions.create(model=os.environ["SUBSTRATE_MODEL"], messages=[])
            raise SystemExit(0)
        except openai.APIStatusError:
            pass
    raise SystemExit(1)
""",
}


def scenarios(folder: Path, calls: int, rounds: int) -> None:
    log = write_log(folder / "flat.jsonl", flat_rows(calls, days=3))
    chain = "--chain", DATA / "chain.toml"
    took = interleaved(
        {
            "ours": lambda: timed(*SUBSTRATE, "scenarios", log),
            "verify": lambda: timed(*SUBSTRATE, "verify", log, *chain, "--json"),
        },
        rounds,
    )
    found = len(took["ours"].json["scenarios"])
    row(f"`scenarios`, {found} from {calls:,} calls", took["ours"], "`verify`", took["verify"])


def replay(folder: Path, runs: int, rounds: int) -> None:
    statuses = [str(status) for status in range(500, 530)]
    rows = [{"outcomes": it, "requests": 1} for it in islice(product(statuses, repeat=2), runs)]
    file, chain = folder / "scenarios.json", folder / "chain.toml"
    file.write_text(json.dumps({"format": "substrate-scenarios/1", "scenarios": rows}))
    chain.write_text('[[after]]\nrule = "retry_on_error"\nmax_attempts = 3\n')
    for name, code in _COMMANDS.items():
        command = sys.executable, "-c", code
        ours = *SUBSTRATE, "replay", file, "--chain", chain, "--json", "--", *command
        took = interleaved(
            {"ours": lambda it=ours: timed(*it), "peer": lambda it=command: _started(it, runs)},
            rounds,
        )
        if took["ours"].json["replay"]["passed"] != runs:
            raise SystemExit(f"{name}: {took['ours'].json['finding_counts']}")
        row(f"`replay`, {runs} scenarios on {name}", took["ours"], "Starting it", took["peer"])


def _started(command: tuple[str, ...], times: int) -> Timing:
    """Start a command this often, on every core."""
    began = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(subprocess.check_call, [command] * times))
    return Timing(time.perf_counter() - began, 0, b"")


def main(folder: Path, calls: int = 10**6, runs: int = 100, rounds: int = ROUNDS) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    scenarios(folder, calls, rounds)
    replay(folder, runs, rounds)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
