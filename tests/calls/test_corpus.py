"""Real logs, against the truth in their manifests."""

import codecs
import json
import lzma

import polars as pl
import pytest

from substrate_pipeline import InputError, verify_logs
from tests.support.steps import read_logs


def projected(result, truth):
    """The part of `result` that `truth` speaks of. A count of 0 means absent."""
    if not isinstance(truth, dict):
        return result
    return {key: projected(result.get(key, 0), part) for key, part in truth.items()}


def entries(corpus, folder):
    manifest = json.loads((corpus / "logs" / folder / "manifest.json").read_text())
    return [(corpus / "logs" / folder / name, entry) for name, entry in manifest.items()]


@pytest.mark.parametrize("folder", ["cases", "live", "public", "spec", "exports", "dispatchers"])
def test_every_log_gives_its_truth(corpus, folder):
    for log, entry in entries(corpus, folder):
        if entry.get("refused"):
            with pytest.raises(InputError, match="each row sums many calls"):
                verify_logs(log)
            continue
        above = corpus / "logs" / (folder if folder == "dispatchers" else "")
        chain, truth = "chain" in entry and above / entry["chain"], entry["truth"]
        if decisions := truth.get("finding_counts", {}).pop("chain", None):
            truth["chain"] = decisions
        result = verify_logs(log, chain=chain or None)
        assert projected(result, truth) == truth, log.name
        assert result["rejected"] == 0, log.name
        if folder in ("public", "dispatchers"):
            faulty = {f["request_id"] for f in result["findings"] if f["severity"] == "error"}
            assert faulty == set(entry.get("faulty_requests", ())), log


def rewritten(data):
    yield codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n")
    yield lzma.compress(b"\n" + data.rstrip())


@pytest.mark.parametrize("folder", ["spec", "exports"])
def test_a_log_reads_the_same_however_it_is_saved(corpus, tmp_path, folder):
    for log, entry in entries(corpus, folder):
        for data in rewritten(log.read_bytes()) if "calls" in entry.get("truth", {}) else ():
            (copy := tmp_path / log.name).write_bytes(data)
            calls, [file] = read_logs([copy])
            tokens = calls.select(pl.selectors.ends_with("_tokens").sum()).row(0, named=True)
            read = {"calls": calls.height} | tokens
            assert read == read | {k: v for k, v in entry["truth"].items() if k in read}, log.name
            assert not file.rejects, log.name
