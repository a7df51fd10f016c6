"""Reads a table of any format, compressed or not, from a folder or from git."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.masking import masked
from substrate_pipeline.comparing.layout import Layout, matches_field
from substrate_pipeline.comparing.trees import Target
from substrate_pipeline.logs.files.kinds import kind_of
from substrate_pipeline.logs.storage.finding import LocalFiles
from substrate_pipeline.logs.storage.opening import head_of, open_log
from substrate_pipeline.tabular.csv_rows import read_csv
from substrate_pipeline.tabular.json_rows import read_json
from substrate_pipeline.tabular.table import Table


def read_table(target: Target, layout: Layout | None = None) -> Table:
    """Return a file's rows, without the fields that the profile ignores.

    Raises `InputError` if the file cannot be read, or has lines of which none is a row.
    """
    file = target.tree.path(target.file or "")
    with opened(target) as stream:
        head = head_of(stream)
        kind = kind_of(target.file or "", head)
        # A pipe's name does not tell its format.
        if kind == "csv" or (kind == "text" and b"{" not in head.partition(b"\n")[0]):
            table = read_csv(stream, file)
        else:
            table = read_json(stream, file, kind)
    if table.rejects and not table.height:
        line, reason = table.rejects[0]
        raise InputError(f"holds no row of a table: {reason}", file, line)
    ignore = layout.ignore if layout else ()
    table.columns = {
        masked(name) or '""': column
        for name, column in table.columns.items()
        if not matches_field(ignore, name)
    }
    return table


@contextmanager
def opened(target: Target) -> Iterator[BinaryIO]:
    """Yield a file's bytes, unpacked. Any `InputError` gets the file's name."""
    try:
        with target.tree.on_disk(target.file or "") as path:
            (log,) = LocalFiles().find(str(path), with_rotated=False, outside=None)
            with open_log(log) as stream:
                yield stream
    except InputError as error:
        raise InputError(error.problem, target.tree.path(target.file or ""), error.line) from None
