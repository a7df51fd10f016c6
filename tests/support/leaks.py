"""Looking for private text in every byte of a folder."""

import polars as pl


def leaks(folder, private):
    """Each file with the texts that it holds. Parquet is compressed, so it is decoded too."""
    found = {}
    for file in (path for path in folder.rglob("*") if path.is_file()):
        data = file.read_bytes()
        if data.startswith(b"PAR1"):
            data += pl.read_parquet(data).write_ndjson().encode()
        if texts := [text for text in private if text.encode() in data]:
            found[str(file.relative_to(folder))] = texts
    return found
