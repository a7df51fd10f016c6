"""The corpus's logs that are easy to miscount, misprice or leak."""

import json
import shutil

import pytest

from substrate_pipeline import verify_logs
from tests.support.leaks import leaks
from tests.support.logs import after, log_project
from tests.support.steps import run_steps


@pytest.fixture
def cases(corpus):
    folder = corpus / "logs/miscounted"
    manifest = json.loads((folder / "manifest.json").read_text())
    return [(folder / name, entry) for name, entry in manifest.items()]


def check(result, entry, name):
    truth = entry.get("truth", {})
    assert {key: result[key] for key in truth} == truth, name
    if "cost_usd" in entry:
        assert result["cost"]["usd"] == pytest.approx(entry["cost_usd"], abs=1e-5), name
    assert "rule" not in entry or entry["rule"] in result["finding_counts"], name
    assert not [text for text in entry.get("never_store", ()) if text in json.dumps(result)], name


def test_verify_gives_each_truth(cases):
    for log, entry in cases:
        check(verify_logs(log), entry, log.name)


@pytest.mark.parametrize("arrival", ["together", "nightly", "in reverse", "each for one night"])
def test_a_run_gives_each_truth_however_the_files_arrive(cases, tmp_path, arrival):
    for log, entry in cases:
        if log.is_file() and arrival != "together":
            continue
        (folder := tmp_path / log.name).mkdir()
        project = log_project(folder)
        files = sorted(log.iterdir() if log.is_dir() else [log], reverse=arrival == "in reverse")
        for night, file in enumerate(files):
            copy = shutil.copy(file, folder / "logs")
            if arrival != "together" or file == files[-1]:
                latest = run_steps(project, after(days=300 + night))
            if arrival == "each for one night":
                shutil.move(copy, folder)
        check(latest.sources[0].totals.as_json(), entry, log.name)
        assert leaks(project.store.root, entry.get("never_store", ())) == {}
