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


def _words(rng: random.Random) -> list[str]:
    words = ["".join(rng.choices(_LETTERS, k=rng.randint(2, 9))) for _ in range(5000)]
    return words + ['"quoted"', "line\nbreak", "café"] * 20


def _attempts(seconds_apart: float, first_day: int, rng: random.Random) -> Iterator[Row]:
    words = _words(rng)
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


def _text(rng: random.Random, words: list[str], shortest: int, longest: int) -> str:
    return " ".join(rng.choices(words, k=rng.randint(shortest, longest)))


def _completion(rng: random.Random, words: list[str], row: Row) -> Row:
    prompt, completion = row["prompt_tokens"] or 1, row["completion_tokens"] or 1
    reason, message = row["finish_reason"] or "stop", {"role": "assistant", "content": None}
    if reason == "stop" and rng.random() < 0.3:
        call = {"name": "look_up", "arguments": json.dumps({"query": _text(rng, words, 2, 8)})}
        calls = [{"id": f"call_{rng.getrandbits(64):x}", "type": "function", "function": call}]
        reason, message["tool_calls"] = "tool_calls", calls * rng.randint(1, 3)
    else:
        message["content"] = _text(rng, words, 5, 120)
    return {
        "id": f"chatcmpl-{rng.getrandbits(116):029x}",
        "object": "chat.completion",
        "created": int(datetime.fromisoformat(row["ts"]).timestamp()),
        "model": "gpt-4.1-mini-2025-04-14",
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": prompt // 2, "audio_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
        },
        "system_fingerprint": "fp_a1f23ee882",
    }


def _messages(rng: random.Random, words: list[str], most: int) -> list[Row]:
    roles = ["system", *(["user", "assistant"] * 7)][: rng.randint(2, most)]
    return [{"role": role, "content": _text(rng, words, 10, 180)} for role in roles]


def request_rows(count: int) -> Iterator[Row]:
    """Requests with 2 to 15 messages and up to 4 tools, each with its response or its error."""
    rng = random.Random(6)
    words = _words(rng)
    tools = [
        {
            "type": "function",
            "function": {
                "name": f"tool_{number}",
                "description": _text(rng, words, 10, 30),
                "parameters": {
                    "type": "object",
                    "properties": {word: {"type": "string"} for word in rng.sample(words[:99], 4)},
                },
            },
        }
        for number in range(12)
    ]
    for row in flat_rows(count):
        request = {"model": "gpt-4.1-mini", "max_tokens": row["max_tokens"]}
        request |= {"temperature": rng.choice([0, 0.2, 0.7]), "messages": _messages(rng, words, 15)}
        request |= {"tools": rng.sample(tools, n)} if (n := rng.randint(0, 4)) else {}
        logged = {key: row[key] for key in ("ts", "request_id", "attempt")}
        logged |= {"seconds": round(rng.lognormvariate(0, 1), 3), "request": request}
        if "error" in row:
            yield logged | {"response": None, "error": {"message": row["error"], "code": 408}}
        else:
            yield logged | {"response": _completion(rng, words, row)}


def _list_price(usage: Row) -> float:
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    fresh = usage["prompt_tokens"] - cached
    return float(fresh * 0.4 + cached * 0.1 + usage["completion_tokens"] * 1.6) / 10**6


def litellm_rows(count: int, *, with_price_map: bool) -> Iterator[Row]:
    """LiteLLM's own payloads, with other ids, times, prompts, responses and costs.

    LiteLLM writes the model's price map into each answered row, which makes it three times as long.
    """
    rng = random.Random(7)
    words = _words(rng)
    lines = Path(__file__).with_name("litellm.jsonl").read_text(encoding="utf-8").splitlines()
    success, failure = map(json.loads, lines)
    if with_price_map:
        price_map = Path(__file__).with_name("litellm_price_map.json").read_bytes()
        success["model_map_information"]["model_map_value"] = json.loads(price_map)
    for row in flat_rows(count):
        response, began = _completion(rng, words, row), datetime.fromisoformat(row["ts"])
        own = {"id": response["id"], "trace_id": row["request_id"], "model": "gpt-4.1-mini"}
        own |= {"startTime": began.timestamp(), "endTime": began.timestamp() + rng.random()}
        own |= {"messages": _messages(rng, words, 2)}
        own |= {"model_parameters": {"max_tokens": row["max_tokens"]}}
        counts = {key: n for key, n in response["usage"].items() if key.endswith("tokens")}
        counts["response_cost"] = _list_price(response["usage"])
        yield failure | own if "error" in row else success | own | counts | {"response": response}


def router_rows(log: Path, count: int) -> Iterator[Row]:
    """A real router's short rows, most of them failures, again and again with new ids and times."""
    rows = [json.loads(line) for line in log.read_bytes().splitlines()]
    began = min(row["startTime"] for row in rows)
    for number in range(count):
        round_, row = number // len(rows), rows[number % len(rows)]
        shift = FIRST_DAY.timestamp() - began + round_ * 60
        own = {key: f"{row[key]}{round_}" for key in ("id", "litellm_call_id", "trace_id")}
        own |= {key: row[key] + shift for key in ("startTime", "endTime", "completionStartTime")}
        own["messages"] = [it | {"content": f"{it['content']} {round_}"} for it in row["messages"]]
        yield row | own | {"response": row["response"] and row["response"] | {"id": own["id"]}}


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
