import json
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from substrate_pipeline.calls.checks import check_calls, contract_findings, with_extensions
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.config import Config, Source
from tests.support.steps import read_logs

ROOT = Path(__file__).parents[2]
NOW = datetime(2026, 6, 1, tzinfo=UTC)
SAMPLES = {
    path.stem: [json.loads(line) for line in path.read_text().splitlines()]
    for path in sorted(Path(__file__).with_name("samples").glob("*.jsonl"))
}
FLAT = {
    "ts": "2026-05-06T18:00:07Z",
    "model": "phi-4",
    "max_tokens": 512,
    "prompt_tokens": 1200,
    "completion_tokens": 20,
    "finish_reason": "stop",
}


def completion(reason="stop", content="Eight.", **more):
    choice = {"index": 0, "message": {"content": content}, "finish_reason": reason}
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    row = {"object": "chat.completion", "model": "gpt-4o", "choices": [choice]}
    return row | more | {"usage": usage | more.get("usage", {})}


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


class Log:
    """A file to fill with rows or bytes, and to read under some settings."""

    def __init__(self, folder):
        self._folder = folder

    def write(self, content, name="app.jsonl"):
        path = self._folder / name
        path.write_bytes(content if isinstance(content, bytes) else as_lines(content))
        return path

    def read(self, content, name="app.jsonl", **settings):
        config = Config.parse(settings, "substrate.toml")
        paths = [self.write(content, name)]
        reading = read_logs(paths, config.formats, config.provider, config.request_key)
        calls = CallFixtures.checked(reading.calls).sort("line", maintain_order=True)
        return calls, reading.files[0]

    def calls(self, content, name="app.jsonl", **settings):
        return self.read(content, name, **settings)[0]

    def checked(self, rows, **settings):
        config = Config.parse(settings, "substrate.toml")
        extensions = config.contracts_of(config.completed(Source(logs="app.jsonl")))
        calls = with_extensions(self.calls(rows, **settings), extensions)
        return check_calls(calls, config.contracts)

    def findings(self, rows, **settings):
        return contract_findings(self.checked(rows, **settings))


def outcomes(calls):
    """Each call's reason, counts and whether it failed."""
    failed = pl.col("error").is_not_null()
    return calls.select("finish_reason", "input_tokens", "output_tokens", failed).rows()
