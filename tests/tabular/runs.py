"""Small tables for the tests, in files or in memory."""

import json
import random

import polars as pl

from benchmarks.table_runs import as_table, facts, run
from substrate_pipeline.comparing.trees import open_target
from substrate_pipeline.tabular.comparison import compare_tables
from substrate_pipeline.tabular.reading import read_table

ROW = pl.int_range(pl.len())


def healthy(rows=400, seed=0, count=3):
    """The right values, and some healthy runs."""
    rng = random.Random(seed)
    right = facts(rows, rng)
    return right, *(run(right, rng) for _ in range(count))


def put(frame, name, value, where=True):
    return frame.with_columns(pl.when(where).then(value).otherwise(name).alias(name))


def compared(old, new, *noise, truth=None):
    truth = None if truth is None else as_table(truth)
    return compare_tables(as_table(old), as_table(new), [*map(as_table, noise)], truth)


def found(result, severity=None):
    """Each finding's subject, with its pattern or else its rule."""
    findings = (it for it in result.findings if severity in (None, it.severity))
    return {(it.subject, it.after or it.rule) for it in findings}


def saved(path, content):
    """Write rows in the format that a file's ending names, or else its text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pl.DataFrame):
        kind = {".jsonl": "ndjson"}.get(path.suffix, path.suffix[1:])
        getattr(content, f"write_{kind}")(path)
    elif isinstance(content, list):
        path.write_text("".join(json.dumps(row) + "\n" for row in content))
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(path, content):
    return read_table(open_target(str(saved(path, content))))
