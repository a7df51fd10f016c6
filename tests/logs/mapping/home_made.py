"""Seeded logs in layouts that nobody declared, each with its true totals."""

import csv
import io
import json
import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

PRICES = {"gpt-4o": (2.5, 10), "gpt-4o-mini": (0.15, 0.6), "claude-haiku-4-5": (1, 5)}
# For each language: time, model, input, output, total, cost, latency, status, success and failure.
FOREIGN = [
    "zeitpunkt modell eingabe_tokens ausgabe_tokens summe kosten dauer_ms ergebnis ok Fehler",
    "horodatage modèle jetons_reçus jetons_produits jetons_cumulés coût délai_ms état réussi échec",
    "时间 模型 输入 输出 合计 费用 耗时 状态 成功 失败",
    "data modelo tokens_pedido tokens_resposta soma custo demora situação sucesso erro",
    "время модель вход выход всего стоимость задержка итог ok error",
]
ENGLISH = {
    "time": ["when", "called at", "t", "event time", "logged on", "utc"],
    "model": ["engine", "llm", "llm name", "model slug", "m", "using"],
    "counts": [
        ("in tok", "out tok"),
        ("tok in", "tok out"),
        ("n prompt toks", "n completion toks"),
        ("tokens sent", "tokens received"),
        ("request tokens", "response tokens"),
        ("num input", "num output"),
        ("prompt token usage", "generated token usage"),
        ("context tokens", "answer tokens"),
        ("in", "out"),
    ],
    "total": ["tok total", "all tokens", "sum"],
    "cost": ["price usd", "call cost", "charge", "amt", "cost cents"],
    "latency": ["ms", "latency", "took sec", "wall ms"],
    "status": ["outcome", "http", "verdict", "call state", "rc"],
    "error": ["err", "failure reason", "exc", "api error text", "problem"],
}
_STYLES = ["_".join, "-".join, lambda w: w[0] + "".join(map(str.title, w[1:])), " ".join]
_ERRORS = ["Request timed out.", "RateLimitError: slow down", "Error code: 503"]


@dataclass
class HomeMade:
    name: str
    content: bytes
    truth: dict
    """The calls, the failed ones, both counts, the cost if it is logged, and the first time."""


def home_made(seed):
    rng = random.Random(seed)
    kind = rng.choice(["jsonl", "jsonl", "json", "csv", "log"])
    names, words = _names(rng, kind)
    has = {part: rng.random() < 0.5 for part in ("total", "cost", "latency", "so_far", "noise")}
    failures = rng.choice(["status", "error", None]) if "error" in names else "status"
    start = datetime(2026, 3, rng.randint(10, 12), 9, tzinfo=UTC)
    spell_time = _time_spelling(rng, kind)
    has_commas, models = kind == "csv" and rng.random() < 0.4, rng.sample(sorted(PRICES), 2)
    rows, truth = [], dict.fromkeys(("failed", "input_tokens", "output_tokens", "cost"), 0)
    most_output = rng.choice([60, 400, 400, 4000])
    for number in range(calls := rng.randint(20, 60)):
        model, has_failed = rng.choice(models), bool(failures) and number % 9 == 4
        sent, received = rng.randint(200, 3000), rng.randint(5, most_output)
        sent, received = (0, 0) if has_failed else (sent, received)
        cost = round((sent * PRICES[model][0] + received * PRICES[model][1]) / 1e6, 8)
        for key, amount in zip(truth, (has_failed, sent, received, cost), strict=True):
            truth[key] += amount
        row = {"time": spell_time(start + timedelta(hours=4 * number)), "model": model}
        row |= {"input": sent, "output": received, "total": sent + received}
        row["cost"] = round(cost * 100, 6) if "cents" in names["cost"].lower() else cost
        row["so_far"] = round(truth["cost"], 8)
        row["latency"] = (
            round(rng.uniform(0.4, 9), 2)
            if "sec" in names["latency"].lower()
            else rng.randint(400, 9000)
        )
        row["noise"] = number + 1
        if failures == "status":
            row["status"] = words[has_failed]
        elif failures == "error":
            row["error"] = rng.choice(_ERRORS) if has_failed else None
        rows.append({names[part]: value for part, value in row.items() if has.get(part, True)})
    truth |= {"calls": calls, "start": start, "cost": truth["cost"] if has["cost"] else None}
    return HomeMade(f"app.{kind}", _written(rng, kind, rows, has_commas).encode(), truth)


def _names(rng, kind):
    """Return a name for each part of a row, and the status's words for success and failure."""
    if kind != "log" and rng.random() < 0.3:
        *names, worked, failed = rng.choice(FOREIGN).split()
        parts = ("time", "model", "input", "output", "total", "cost", "latency", "status")
        return dict(zip(parts, names, strict=True)) | {"so_far": "Σ", "noise": "nr"}, (
            worked,
            failed,
        )
    chosen = {part: rng.choice(names) for part, names in ENGLISH.items()}
    chosen["input"], chosen["output"] = chosen.pop("counts")
    chosen |= {"so_far": rng.choice(["total cost", "spend"]), "noise": rng.choice(["row", "turn"])}
    style = rng.choice(_STYLES[:3] if kind == "log" else _STYLES)
    names = {part: style(name.split()) for part, name in chosen.items()}
    if kind != "log":
        holder = rng.choice(["", "", "ai.", "data.stats."])
        inside = rng.choice(
            [("input", "output", "total"), [part for part in names if part != "time"]]
        )
        names |= {part: holder + names[part] for part in inside}
    words = [
        ("ok", "error"),
        ("Included", "Errored, No Charge"),
        (200, 503),
        ("done", "rate_limited"),
    ]
    return names, rng.choice(words[2:3] if chosen["status"] in ("http", "rc") else words)


def _time_spelling(rng, kind):
    spellings = [datetime.isoformat, datetime.timestamp, lambda at: int(at.timestamp() * 1000)]
    if kind == "csv":
        spellings += [lambda at: f"{at:%d/%m/%Y %H:%M}", lambda at: f"{at:%m/%d/%Y %H:%M:%S}"]
        spellings += [lambda at: round(at.timestamp() / 86400 + 25569, 9)]
    return rng.choice(spellings)


def _written(rng, kind, rows, has_commas):
    if kind == "csv":
        writer = csv.writer(text := io.StringIO(), delimiter=";" if has_commas else ",")
        writer.writerow(rows[0])
        writer.writerows([_cell(value, has_commas) for value in row.values()] for row in rows)
        return text.getvalue()
    if kind == "log":
        pairs = (
            " ".join(f"{k}={json.dumps(v)}" for k, v in row.items() if v is not None)
            for row in rows
        )
        return "".join(f"INFO web GET /health 200\nINFO llm call {line}\n" for line in pairs)
    rows = [_nested(row) for row in rows]
    if kind == "json":
        return json.dumps(rng.choice([rows, {"version": 1, "history": rows}]), indent=2)
    return "".join(
        json.dumps(row) + '\n{"event": "tick"}\n' * rng.randint(0, 1) + "\n" for row in rows
    )


def _cell(value, has_commas):
    if type(value) is float:
        return f"{value:.9f}".replace(".", "," if has_commas else ".")
    return (
        f"{value:,}".replace(",", ".")
        if has_commas and type(value) is int and value < 1e6
        else value
    )


def _nested(flat):
    row = {}
    for name, value in flat.items():
        *above, key = name.split(".")
        holder = row
        for step in above:
            holder = holder.setdefault(step, {})
        holder[key] = value
    return row
