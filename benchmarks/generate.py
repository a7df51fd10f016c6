"""Seeded logs and plans. The traffic follows `data/chain.toml`, but misses a retry at times."""

import json
import random
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

DATA = Path(__file__).parent.parent / "data"
FIRST_DAY = datetime(2026, 1, 1, tzinfo=UTC)
MODEL = "SmolLM2-135M-Instruct"
_LETTERS = "etaoinshrdlcumwfgyp"
Row = dict[str, Any]


def flat_rows(count: int, days: int = 1, first_day: int = 0, seed: int = 1) -> Iterator[Row]:
    return islice(_attempts(days * 86400 / count, first_day, random.Random(seed)), count)


def _attempts(seconds_apart: float, first_day: int, rng: random.Random) -> Iterator[Row]:
    words = ["".join(rng.choices(_LETTERS, k=rng.randint(2, 9))) for _ in range(5000)]
    words += ['"quoted"', "line\nbreak", "café"] * 20
    start, made = FIRST_DAY + timedelta(days=first_day), 0
    while True:
        request, budget = f"req-{rng.getrandbits(48):012x}", rng.choice([128, 256, 512, 1024])
        asked, prompt = rng.choice(["fast", MODEL]), int(rng.lognormvariate(6, 0.8)) + 1
        for attempt in (1, 2):
            at, luck = start + timedelta(seconds=made * seconds_apart), rng.random()
            is_cut = luck < 0.12
            row = {
                "ts": at.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
                "request_id": request,
                "attempt": attempt,
                "requested_model": asked,
                "model": MODEL,
                "max_tokens": budget,
                "prompt_tokens": prompt,
                "completion_tokens": budget if is_cut else rng.randrange(1, budget),
                "finish_reason": "length" if is_cut else "stop",
                "preview": " ".join(rng.choices(words, k=20))[:100],
            }
            if luck > 0.99:
                row |= dict.fromkeys(["prompt_tokens", "completion_tokens", "finish_reason"])
                row |= {"preview": None, "error": "APITimeoutError: Request timed out."}
            made += 1
            yield row
            if not is_cut or luck < 0.0001:
                break
            budget *= 4


def nested_rows(count: int) -> Iterator[Row]:
    rng = random.Random(2)
    for row in flat_rows(count):
        prompt, completion = row["prompt_tokens"] or 1, row["completion_tokens"] or 1
        message = {"role": "assistant", "content": (row["preview"] or "") * 2, "refusal": None}
        reason = row["finish_reason"] or "stop"
        yield {
            "id": f"chatcmpl-{rng.getrandbits(116):029x}",
            "object": "chat.completion",
            "created": int(datetime.fromisoformat(row["ts"]).timestamp()),
            "model": "gpt-4.1-mini-2025-04-14",
            "choices": [
                {"index": 0, "message": message, "logprobs": None, "finish_reason": reason}
            ],
            "usage": {
                "prompt_tokens": prompt,
                "completion_tokens": completion,
                "total_tokens": prompt + completion,
                "prompt_tokens_details": {"cached_tokens": prompt // 2, "audio_tokens": 0},
                "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
            },
            "service_tier": "default",
            "system_fingerprint": "fp_a1f23ee882",
        }


def write_log(path: Path, rows: Iterator[Row], bad_share: float = 0) -> Path:
    """Kept if it is there. A bad line is cut short, or has a stray quote mark in it."""
    if not path.exists():
        rng, draft = random.Random(3), path.with_suffix(".draft")
        with draft.open("w", encoding="utf-8") as file:
            for row in rows:
                line = json.dumps(row)
                if rng.random() < bad_share:
                    cut = rng.randrange(1, len(line) - 1)
                    line = rng.choice([line[:cut], f'{line[:cut]}""{line[cut:]}'])
                file.write(line + "\n")
        draft.rename(path)
    return path


def write_plans(root: Path, count: int) -> Path:
    """Copies of the sample plans, each in its three versions."""
    samples = sorted(folder.name for folder in (DATA / "plans/v1").iterdir())
    for number in range(count):
        for version in ("v1", "v2", "v3"):
            if not (folder := root / version / f"plan_{number:04}").exists():
                shutil.copytree(DATA / "plans" / version / samples[number % len(samples)], folder)
    return root
