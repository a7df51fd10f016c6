import shutil
from pathlib import Path

from substrate_pipeline.project import Project, named_logs
from tests.support.logs import log_project


def test_a_copied_project_audits_its_own_files_and_a_moved_store_the_same_ones(tmp_path):
    (original := tmp_path / "original").mkdir()
    log_project(original).remember()
    copy = shutil.copytree(original, tmp_path / "copy")
    assert Project.open(copy / "store", resume=True).config.waivers == copy / "waivers.toml"
    alone = shutil.copytree(original / "store", tmp_path / "elsewhere/store")
    assert Project.open(alone, resume=True).config.waivers == original / "waivers.toml"


def test_running_one_plan_keeps_the_stores_sources(tmp_path):
    log_project(tmp_path).remember()
    config = Project.open(tmp_path / "store", plans=tmp_path / "plans", resume=True).config
    assert (list(config.sources), config.plans) == (["app"], tmp_path / "plans")


def test_a_source_is_named_after_its_file_or_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("api").mkdir()
    given = ["a.jsonl.gz", "api", "logs/worker-*.jsonl", "mine=x.jsonl"]
    assert list(named_logs(given)) == ["a", "api", "worker", "mine"]
