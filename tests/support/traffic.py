"""Seeded logs of every kind that can be read in pieces."""

import csv
import io
import json
from datetime import timedelta
from itertools import count

from tests.support.logs import NOON, call

DAYS = 20
_COLUMNS = list(json.loads(call("any")))


def chunk(name, at, **choice):
    row = {"id": name, "object": "chat.completion.chunk", "created": at and at.timestamp()}
    return json.dumps(row | {"model": "m-1", "choices": [{"delta": {}} | choice]}) + "\n"


def span(name, parent=None, at=NOON, reason="stop", response=None, is_call=True):
    """One line of OTLP JSON with one span of the trace `t`."""
    values = {"gen_ai.request.model": "m-1", "gen_ai.response.finish_reason": reason}
    values |= {"gen_ai.response.id": response} if response else {}
    attributes = [{"key": key, "value": {"stringValue": text}} for key, text in values.items()]
    one = {"traceId": "t", "spanId": name, "parentSpanId": parent}
    one |= {"startTimeUnixNano": f"{at.timestamp():.0f}000000000"}
    one |= {"attributes": attributes if is_call else []}
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [one]}]}]}) + "\n"


def as_csv(lines, ending="\n"):
    text = io.StringIO()
    writer = csv.DictWriter(text, ["note", *_COLUMNS], lineterminator=ending)
    writer.writeheader()
    writer.writerows(map(json.loads, lines))
    return text.getvalue()


class Traffic:
    """Groups of lines, each with the time at which it is logged. No file ends inside a group."""

    def __init__(self, rng):
        self.rng, self.numbers = rng, count()
        self.first_attempt = rng.choice([0, 1])

    def groups(self, kinds):
        made = []
        for kind in self.rng.choices(kinds, k=self.rng.randint(8, 30)):
            day, minute = self.rng.randrange(DAYS), self.rng.choice([0, 5, 719])
            made += getattr(self, kind)(
                f"n{next(self.numbers)}", NOON + timedelta(day, minute * 60)
            )
        if self.rng.random() < 0.3:
            self.rng.shuffle(made)
        else:
            made.sort(key=lambda group: group[0])
        return [text for _, text in made]

    def later(self, at, most_days):
        waits = [timedelta(seconds=90), timedelta(self.rng.randint(0, most_days), 1)]
        return at + self.rng.choice(waits)

    def request(self, name, at):
        """It may be retried, days later or never, with a reused key or without its first call."""
        name = name if self.rng.random() < 0.8 else "reused"
        for number in range(self.rng.randint(1, 3)):
            reason = self.rng.choice(["length", "length", "stop", "eos"])
            fields = {"attempt": self.first_attempt + number, "finish_reason": reason}
            fields |= {"max_tokens": 100 * self.rng.choice([4**number, 4**number, 1])}
            fields |= {"note": f'a "note"\nof two lines, {next(self.numbers)}'}
            if self.rng.random() < 0.95:
                yield at, call(name, at, **fields)
            at = self.later(at, 12)

    def twins(self, name, at):
        yield at, call(name, self.rng.choice([at, None]), attempt=None) * self.rng.randint(1, 3)

    def stream(self, name, at):
        yield at, chunk(name, self.rng.choice([at, at, None]))
        if self.rng.random() < 0.9:
            created = self.rng.choice([at, at, None])
            yield self.later(at, 9), chunk(name, created, finish_reason="stop")

    def reused_id(self, name, at):
        """Calls that share a short id: at once, across midnight, days apart, or logged twice."""
        for _ in range(self.rng.randint(1, 3)):
            number = next(self.numbers)
            fields = {"response_id": self.rng.choice("xy"), "prompt_tokens": number + 1}
            line = call(f"{name}-{number}", self.rng.choice([at, at, at, None]), **fields)
            yield from [(at, line)] * self.rng.choice([1, 1, 2])
            at = self.later(at, 2)

    def stream_without_ids(self, name, at):
        rows = [{"done": False, "response": name}, {"done": True, "done_reason": "stop"}]
        shared = {"model": "m-1", "created_at": at.isoformat()}
        yield at, "".join(json.dumps(shared | row) + "\n" for row in rows)

    def nested_spans(self, name, at):
        """An outer span that repeats the call, with or without a plain span between them."""
        response, between = self.rng.choice([None, name]), self.rng.choice([None, f"{name}-b"])
        yield self.later(at, 3), span(f"{name}-o", None, at, "length", response)
        if between:
            yield self.later(at, 3), span(between, f"{name}-o", at, is_call=False)
        start = self.later(at, 1)
        yield start, span(f"{name}-i", between or f"{name}-o", start, "stop", response)

    def noise(self, name, at):
        yield at, self.rng.choice(["\n", f"{{oops {name}\n", '{"event": "started"}\n'])
