"""Which kind of file a log is, and its rows whatever the kind."""

from collections.abc import Iterator
from typing import BinaryIO, Literal

from substrate_pipeline.logs.files import json_lines
from substrate_pipeline.logs.files.csv_export import read_csv
from substrate_pipeline.logs.files.documents import is_document, read_document
from substrate_pipeline.logs.files.parquet_export import parquet_blocks
from substrate_pipeline.logs.files.rows import Rows
from substrate_pipeline.logs.files.text_lines import TextLines
from substrate_pipeline.logs.files.yaml_documents import read_yaml
from substrate_pipeline.logs.shapes.recognition import Recogniser
from substrate_pipeline.logs.storage.checkpoints import Position
from substrate_pipeline.logs.storage.finding import kind_suffix

FileKind = Literal["json lines", "text", "parquet", "csv", "document", "yaml"]
IN_LINES = ("json lines", "text")
"""The kinds that can be read on from where an earlier reading stopped."""


def kind_of(name: str, head: bytes) -> FileKind:
    """Return the kind of a file that has this name and starts with these bytes."""
    suffix = kind_suffix(name)
    if head.startswith(b"PAR1"):
        return "parquet"
    if suffix in (".csv", ".tsv"):
        return "csv"
    is_text = suffix in (".log", ".txt", ".out") and not head.lstrip().startswith(b"[")
    if is_document(head) and not is_text:
        return "document"
    if suffix in (".yaml", ".yml"):
        return "yaml"
    return "json lines" if suffix in (".jsonl", ".ndjson", ".json") else "text"


def rows_of(stream: BinaryIO, kind: FileKind, recogniser: Recogniser) -> Iterator[Rows]:
    """Yield all of a file's rows, with those of `key=value` text."""
    if kind == "csv":
        yield from read_csv(stream, recogniser)
    elif kind == "document":
        yield from read_document(stream)
    elif kind == "yaml":
        yield from read_yaml(stream)
    else:
        text = TextLines(recogniser, is_json=kind != "text", reads_pairs=True)
        runs = (
            parquet_blocks(stream) if kind == "parquet" else json_lines.blocks(stream, Position())
        )
        for block in json_lines.numbered(runs):
            yield text.rows_of(block, dict(enumerate(json_lines.lines_of(block), block.first_line)))
