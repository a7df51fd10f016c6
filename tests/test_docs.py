import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import dagster as dg
import pytest

from docs.generate import PAGES, current_text
from substrate_pipeline.config import load_config
from substrate_pipeline.findings.waivers import read_waivers
from tests.support.logs import DATA

ROOT = DATA.parent
DOCUMENTS = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *DATA.rglob("*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DATA, tmp_path / "data")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_reference_page_is_what_the_code_gives(page):
    assert page.read_text() == current_text(page), "run `python -m docs.generate`"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for document in DOCUMENTS:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", document.read_text()):
            target = document.parent / path if path else document
            assert target.exists(), f"{document.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{document.name}: {path}#{anchor}"
    readme = (ROOT / "README.md").read_text()
    pages = (str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))
    assert [page for page in pages if f"({page})" not in readme] == []


def test_the_architecture_page_names_real_files():
    names = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert names
    assert [name for name in names if not any((ROOT / "substrate_pipeline").rglob(name))] == []


@pytest.mark.parametrize(
    "page", ["audit-a-log", "replay-your-code", "run-it-every-night", "cluster"]
)
def test_the_toml_examples_load(tmp_path, page):
    for block in blocks(f"docs/{page}.md", "toml"):
        (tmp_path / "example.toml").write_text(block)
        load = read_waivers if "[[waiver]]" in block else load_config
        assert load(tmp_path / "example.toml")


@pytest.mark.usefixtures("checkout")
def test_the_python_examples_run():
    names = {}
    for block in blocks("docs/python-api.md", "python"):
        exec(block, names)
    names["test_the_dispatcher_follows_its_policy"]()
    names["test_the_new_version_lost_nothing"]()
    dg.Definitions.validate_loadable(names["defs"])


@pytest.mark.usefixtures("checkout")
def test_the_readmes_commands_print_what_it_shows(substrate):
    sessions = [s for block in blocks("README.md", "console") for s in block.split("$ ")[1:]]
    assert len(sessions) >= 3
    for session in sessions:
        command, _, shown = session.replace("\\\n", "").partition("\n")
        printed = substrate(*shlex.split(command)[1:]).stdout
        assert [line for line in shown.splitlines() if line.removesuffix("…") not in printed] == []


def test_the_way_from_a_log_to_a_nightly_job(substrate, tmp_path):
    shutil.copytree(DATA / "plans", tmp_path / "plans")
    (tmp_path / "logs").mkdir()
    shutil.copy(DATA / "logs/solve_history_buggy.jsonl", tmp_path / "logs/app.jsonl")
    for line in blocks("docs/run-it-every-night.md", "sh")[0].splitlines():
        ran = substrate(*shlex.split(line, comments=True)[1:])
        if "set `finished = true`" in ran.stdout:
            config = tmp_path / "substrate.toml"
            config.write_text(config.read_text().replace("# finished =", "finished ="))
        assert ran.returncode == 0, (line, ran.stderr)
    assert (tmp_path / "junit.xml").read_text().count("<skipped") == 41
