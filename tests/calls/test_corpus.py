"""Real logs, against the truth in their manifests."""

import json

import pytest


def projected(result, truth):
    """The part of `result` that `truth` speaks of. A count of 0 means absent."""
    if not isinstance(truth, dict):
        return result
    return {key: projected(result.get(key, 0), part) for key, part in truth.items()}


@pytest.mark.parametrize("folder", ["cases", "live", "public"])
def test_every_log_gives_its_truth(substrate, corpus, folder):
    logs = corpus / "logs"
    for name, entry in json.loads((logs / folder / "manifest.json").read_text()).items():
        chain = ["--chain", logs / entry["chain"]] if "chain" in entry else []
        ran = substrate("verify", logs / folder / name, *chain, "--json", "--strict")
        assert projected(ran.json, entry["truth"]) == entry["truth"], name
        assert ran.json["rejected"] == 0, name
        assert folder != "public" or ran.returncode == 0, name
