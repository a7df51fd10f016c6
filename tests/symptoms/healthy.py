"""Seeded traffic with nothing wrong in it, of the kinds that the checks could mistake."""

import random
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tests.support.logs import after

Row = dict[str, Any]


def _size(rng: random.Random, typical: float, spread: float = 0.8) -> int:
    return int(typical * rng.lognormvariate(0, spread)) + 1


def _row(sent: int, received: int, **more: Any) -> Row:
    return {"model": "gpt-4o", "prompt_tokens": sent, "completion_tokens": received, **more}


def _agents(rng: random.Random) -> Iterator[Row]:
    """Sessions whose tools return anything from a word to a book, and that compact."""
    while True:
        session, sent = f"s{rng.getrandbits(40)}", _size(rng, 900)
        for _ in range(rng.randint(2, 40)):
            yield _row(sent, received := _size(rng, 120), session_id=session)
            sent += received + _size(rng, 400, 1.5)
            sent = _size(rng, 6000, 0.3) if sent > 100_000 else sent


def _chats(rng: random.Random) -> Iterator[Row]:
    """Conversations one after another, with no session, that drop old turns to fit 4,096."""
    while True:
        turns = [_size(rng, 60)]
        for _ in range(rng.randint(2, 60)):
            while sum(turns) + 200 > 4096 and len(turns) > 1:
                del turns[0]
            yield _row(sum(turns) + 200, received := _size(rng, 150), finish_reason="stop")
            turns += [received, _size(rng, 60)]


def _labels(rng: random.Random) -> Iterator[Row]:
    """A fixed prompt with a few fixed answers, of which one is a long refusal."""
    while True:
        yield _row(rng.choice([2048, 2048, 2041]), rng.choices([1, 2, 3, 64], [9, 9, 9, 1])[0])


def _documents(rng: random.Random) -> Iterator[Row]:
    """Documents that the program trims to one length, with answers of an even spread."""
    while True:
        yield _row(min(_size(rng, 4000), 8000), rng.randint(100, 500))


def _retried(rng: random.Random) -> Iterator[Row]:
    """One call in twenty meets a passing error, and is tried up to three times."""
    while True:
        request = {"request_id": f"r{rng.getrandbits(48)}", "model": "gpt-4o"}
        for attempt in (1, 2, 3):
            if rng.random() > 0.05:
                yield _row(_size(rng, 700), _size(rng, 200), attempt=attempt, **request)
                break
            status = rng.choice([429, 503])
            yield request | {"attempt": attempt, "status": status, "error": f"HTTP {status}"}


def _unlinked(rng: random.Random) -> Iterator[Row]:
    """One call in fifty times out, and the log does not show its retry."""
    while True:
        failed = {"model": "gpt-4o", "error": "Request timed out"}
        yield failed if rng.random() < 0.02 else _row(_size(rng, 700), _size(rng, 200))


KINDS = {it.__name__[1:]: it for it in (_agents, _chats, _labels, _documents, _retried, _unlinked)}


def healthy(kind: str, calls: int, seed: int) -> list[Row]:
    """Return so many calls, spread over ten hours."""
    rows = islice(KINDS[kind](random.Random(seed)), calls)
    return [it | {"ts": after(hours=10 * n / calls).isoformat()} for n, it in enumerate(rows)]
