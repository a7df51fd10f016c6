import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from substrate_pipeline import InputError, compare
from substrate_pipeline.comparing.measures import sign_test
from tests.support.logs import DATA
from tests.support.repositories import commit, git, write

INVOICES = DATA / "invoices/v1", DATA / "invoices/v2"
PLANS = DATA / "plans/v2", DATA / "plans/v3"


def raised(result):
    return sorted((finding["rule"], finding["subject"]) for finding in result["findings"])


def test_the_sample(substrate):
    ran = substrate("compare", *INVOICES, "--json", "--strict")
    result = ran.json
    assert (ran.returncode, result) == (1, compare(*INVOICES))
    assert [(it["count"], it["summary"]) for it in result["incidents"][:2]] == [
        (6, "`lines[*].currency` was lost in 6 places of 3 files: each was “GBP”"),
        (1, "bakery.json: lost `lines[YE-01]` (an object with 5 values)"),
    ]
    assert result["finding_counts"] == {"signal_lost": 7, "value_changed": 2}
    assert sum(len(pair["findings"]) for pair in result["pairs"]) == 9
    for finding in result["findings"]:
        line = Path(finding["file"]).read_text().splitlines()[finding["line"] - 1]
        assert finding["subject"].rpartition(".")[2].partition("[")[0] in line
    assert substrate("compare", INVOICES[0], INVOICES[0], "--fail-on", "warning").returncode == 0


@pytest.mark.parametrize("versions", [INVOICES, PLANS])
def test_swapping_the_versions_reverses_the_measures(versions):
    forth, back = compare(*versions)["measures"], compare(*reversed(versions))["measures"]
    swap = {"before": "after", "after": "before", "better": "worse", "worse": "better"}
    assert back == {n: {swap.get(k, k): v for k, v in it.items()} for n, it in forth.items()}
    assert any(it["before"] != it["after"] for it in forth.values())


def test_the_sign_test():
    assert [sign_test(*it) for it in ((0, 0), (6, 0), (1, 9), (5, 5))] == [1, 2 / 64, 22 / 1024, 1]
    assert sign_test(3000, 2000) < 1e-40


@pytest.mark.parametrize("inner", ["harbour_ferry", "harbour_ferry/parameters.json"])
def test_a_plan_gets_the_findings_of_audit_with_its_siblings(substrate, inner):
    prior, current = (version / "harbour_ferry" for version in PLANS)
    audited = substrate("audit", "--prior", prior, "--current", current, "--json").json
    [pair] = compare(*(version / inner for version in PLANS))["pairs"]
    assert (pair["name"], pair["profile"]) == ("harbour_ferry", "planexe")
    assert (raised(pair), pair["summary"]) == (raised(audited), audited["summary"])


def test_the_layout_and_not_the_name_picks_the_profile(tmp_path):
    for name, version in zip(("a.json", "b.json"), PLANS, strict=True):
        shutil.copy(version / "harbour_ferry/parameters.json", tmp_path / name)
    files = tmp_path / "a.json", tmp_path / "b.json"
    assert compare(*files)["pairs"][0]["profile"] == "planexe"
    assert compare(*files, profile="Generic")["pairs"][0]["profile"] == "generic"
    write(tmp_path, {"1/parameters.json": {"size": 1}, "2/parameters.json": {"size": 2}})
    assert raised(compare(tmp_path / "1", tmp_path / "2")) == [("value_changed", "size")]


def test_a_batch_goes_on_past_what_is_unreadable_missing_or_new(substrate, tmp_path):
    old = {"bad.json": {"a": 1}, "gone.yaml": "a: 1", "in/ok.yaml": "a: 1", ".git/x.json": "{"}
    new = {"bad.json": "{\n", "fresh.json": {"a": 1}, "torn.json": "[", "in/ok.yaml": "a: 2\na: 3"}
    write(tmp_path / "old", old), write(tmp_path / "new", new)
    result = substrate("compare", "old", "new", "--json", "--out", "junit.xml").json
    assert (result["missing"], result["added"]) == (["gone.yaml"], ["fresh.json", "torn.json"])
    assert raised(result) == [
        ("duplicate_key", "a"),
        ("file_missing", "gone.yaml"),
        ("unreadable_input", "bad.json"),
        ("unreadable_input", "torn.json"),
        ("value_changed", "a"),
    ]
    assert ElementTree.parse("junit.xml").getroot().get("failures") == "3"
    listed = substrate("compare", "old", "new", "--verbose").stdout
    for rule, subject in raised(result):
        assert re.search(rf"(?m)^\w+ {rule} \S+ \[{subject}\]", listed)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("a.json", "bad.json"), "bad.json:2: invalid JSON"),
        (("a.json", "absent.json"), "absent.json: no such file"),
        (("empty", "empty"), "empty: holds no JSON or YAML file"),
        (("a.json", "empty"), "give two files or two folders"),
        (("a.json", "a.json", "--profile", "other"), "no such profile"),
        (("a.json", "a.json", "--profile", "typo.toml"), "did you mean `ignore`?"),
        (("a.json", "a.json", "--profile", "planexe"), "not a parameters.json"),
        (("a.json", "a.json", "--out", "report.pdf"), "ends in .html, .md or .xml"),
        (("HEAD:a.json", "a.json"), "not a git repository"),
    ],
)
def test_what_cannot_be_compared_exits_2(substrate, tmp_path, arguments, said):
    files = {"a.json": [1], "bad.json": "[\n", "empty/x.txt": "", "typo.toml": "ignor = []"}
    write(tmp_path, files)
    ran = substrate("compare", *arguments)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert said in ran.stderr


@pytest.mark.parametrize("path", ["v2", "v2/bakery.json"])
def test_audit_refuses_other_files_and_points_here(substrate, path):
    ran = substrate("audit", "--current", DATA / "invoices" / path)
    assert (ran.returncode, "`substrate compare`" in ran.stderr) == (2, True)


def test_a_bom_crlf_and_yaml_change_nothing(tmp_path):
    write(tmp_path, {"a.json": {"n": 1, "day": "2026-03-24", "on": [True]}})
    (tmp_path / "b.yaml").write_bytes(
        b"\xef\xbb\xbfon: [yes]\r\n\r\nday: 24.3.2026\r\nn: '1.0'\r\n"
    )
    assert compare(tmp_path / "a.json", tmp_path / "b.yaml")["pairs"][0]["differences"] == []


def test_waivers_and_levels(substrate, tmp_path):
    waiver = '[[waiver]]\nrule = "signal_lost"\nsubject = "{}"\nplan = "{}"\nreason = "Agreed."\n'
    scopes = [("lines[YE-01]", "bakery.json"), ("lines[FL-25].currency", "garage.json")]
    config = 'waivers = "w.toml"\n[rules]\nsignal_lost = "warning"\nvalue_changed = "off"'
    waivers = "".join(waiver.format(*scope) for scope in scopes)
    write(tmp_path, {"w.toml": waivers, "substrate.toml": config})
    result = substrate("compare", *INVOICES, "--json").json
    assert (result["unwaived"], result["waived_counts"]) == (
        {"error": 0, "warning": 6},
        {"signal_lost": 1},
    )
    assert [it["plan"] for it in result["stale_waivers"]] == ["garage.json"]


def test_a_profile(tmp_path):
    def version(at, rows, edge, **more):
        return {"meta": {"at": at}, "rows": rows, "edges": [edge], **more}

    rows = [{"day": 1, "shop": "a", "sold": 5}, {"day": 1, "shop": "b", "sold": 7}]
    swapped = [rows[0] | {"sold": 7}, rows[1] | {"sold": 5}]
    profile = """files = "*.out"\nignore = "**.at"\nordered = ["edges[*]"]
        required = ["total", "totl"]\nkeys = { rows = ["day", "shop"] }"""
    files = {"1/a.out": version(1, rows, ["x", "y"], total=12), "1/b.json": [1], "p.toml": profile}
    write(tmp_path, files | {"2/a.out": version(2, swapped, ["y", "x"], sum=12)})
    result = compare(tmp_path / "1", tmp_path / "2", profile=tmp_path / "p.toml")
    assert raised(result) == [
        ("required_lost", "total"),
        ("value_changed", "edges[x, y]"),
        ("value_changed", "rows[1, a].sold"),
        ("value_changed", "rows[1, b].sold"),
    ]
    assert "`totl`" in result["pairs"][0]["not_checked"][0]


def test_values_that_the_source_does_not_give(tmp_path):
    source = "Invoice 77 of 4 March 2026 to Tern Street Bakery:\n8 sacks, £1,172.50 with 20% tax."
    true = {"day": "2026-03-04", "to": "TERN STREET BAKERY", "sacks": 8, "sum": 1172.5, "tax": 0.2}
    true |= {"currency": "GBP", "paid": False, "note": "The invoice is for 8 sacks."}
    false = {"day": "2026-04-03", "to": "Fern Street Bakery", "sum": 1172.0, "currency": "EUR"}
    false |= {"note": "The invoice is for 9 sacks."}
    files = {"1/a.json": true, "2/a.json": true | false, "p.toml": 'source = "{stem}.txt"'}
    write(tmp_path, files | {"1/a.txt": source, "2/a.txt": f"{source} Thanks."})
    folders = tmp_path / "1", tmp_path / "2"
    given, beside = {"source": tmp_path / "1/a.txt"}, {"profile": tmp_path / "p.toml"}
    for sources_changed, options in enumerate((given, beside)):
        result = compare(*folders, **options)
        assert [name for rule, name in raised(result) if rule == "value_unsupported"] == sorted(
            false
        )
        measure = result["measures"]["unsupported_values"]
        assert (measure["before"], measure["after"]) == (0, 5)
        assert result["sources_changed"] == sources_changed


def test_a_files_text_stays_text_in_every_format(substrate, tmp_path):
    marked = "<script>x</script> | [a](http://b) @c `\x1b[2J"
    for name in ("<b>|.json", "plain.json"):
        write(tmp_path, {f"1/{name}": {marked: marked, "k": 1}, f"2/{name}": {"k": marked}})
    ran = substrate("compare", 1, 2, "-v", "--out", "a.md", "--out", "a.html", "--out", "a.xml")
    rendered = MarkdownIt("commonmark").enable("table").render(Path("a.md").read_text())
    for page in (rendered, Path("a.html").read_text()):
        assert "&lt;script&gt;" in page
        assert not any(it in page for it in ("<script", "<b>|", "<a "))
    assert "\x1b" not in ran.stdout
    assert len(ElementTree.parse("a.xml").findall(".//failure")) == 2


@pytest.fixture
def repository(tmp_path):
    """A repository whose `out/` has had both versions of the invoices, and a plan."""
    for invoices, plans in zip(INVOICES, PLANS, strict=True):
        shutil.copytree(invoices, tmp_path / "out", dirs_exist_ok=True)
        shutil.copytree(plans / "harbour_ferry", tmp_path / "out/ferry", dirs_exist_ok=True)
        commit(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("inner", "on_disk"),
    [
        ("out/bakery.json", [version / "bakery.json" for version in INVOICES]),
        ("out/ferry", [version / "harbour_ferry" for version in PLANS]),
        ("./out/ferry/parameters.json", [version / "harbour_ferry" for version in PLANS]),
    ],
)
def test_a_revision_is_read_like_a_folder(substrate, repository, inner, on_disk):
    for new in (inner, f"HEAD:{inner}"):
        result = substrate("compare", f"HEAD~1:{inner}", new, "--json").json
        expected = compare(*on_disk)
        assert (raised(result), result["measures"]) == (raised(expected), expected["measures"])
    assert git(repository, "status", "--porcelain", "--ignored") == ""


def test_a_path_in_a_revision_is_from_here_or_from_the_top(repository, monkeypatch):
    (repository / "out/link.json").symlink_to("bakery.json")
    (repository / "out/broken.json").symlink_to("nowhere")
    commit(repository)
    monkeypatch.chdir(repository / "out")
    for old in ("HEAD:.", "HEAD:out", f"HEAD:{repository}/out"):
        result = compare(old, ".")
        assert len(result["pairs"]) == 6
        assert {name for rule, name in raised(result) if "input" in rule} == {"broken.json"}


@pytest.mark.parametrize("revision", ["--output=written", "-h", "HEAD\nHEAD", "HEAD~9"])
def test_a_revision_is_never_an_option(repository, monkeypatch, revision):
    monkeypatch.chdir(repository)
    with pytest.raises(InputError, match="git has no commit"):
        compare(f"{revision}:out", "out")
    assert git(repository, "status", "--porcelain") == ""


def test_the_documented_pull_request_check(repository):
    page = (
        (DATA.parent / "docs/gate-a-regenerated-file.md")
        .read_text()
        .partition("## In a pull request")[2]
    )
    script = page.partition("```sh\n")[2].partition("```")[0]
    git(repository, "update-ref", "refs/remotes/origin/main", "HEAD~1")
    program = f'substrate() {{ "{sys.executable}" -m substrate_pipeline "$@"; }}\n{script}'
    ran = subprocess.run(["bash", "-e"], input=program, cwd=repository, text=True, check=False)
    assert ran.returncode == 1
    assert "lines[*].currency" in (repository / "comparison.md").read_text()
    assert ElementTree.parse(repository / "junit.xml").findall(".//failure")


def test_two_models_extractions(corpus):
    result = compare(*(corpus / "artifacts/azure" / model for model in ("gpt-4o", "gpt-4.1")))
    first = result["incidents"][0]
    assert (first["count"], "currency_code" in first["summary"]) == (8, True)
    [swapped] = [it for it in result["incidents"] if "swapped" in it["summary"]]
    assert swapped["example"]["subject"] == "policyholder_date_of_birth"


@pytest.mark.parametrize(
    ("folder", "name", "expected"),
    [
        ("workflow", "current.json", {"signal_lost": 1, "value_changed": 2}),
        ("workflow", "healthy.json", {}),
        ("config", "current.yaml", {"value_changed": 4}),
        ("config", "healthy.yaml", {"value_changed": 1}),
    ],
)
def test_the_made_up_artifacts(corpus, folder, name, expected):
    new = corpus / "artifacts" / folder / name
    assert compare(new.with_stem("prior"), new)["finding_counts"] == expected


def test_two_runs_of_one_prompt_are_mostly_different(corpus):
    result = compare(corpus / "artifacts/levers/02", corpus / "artifacts/levers/10")
    assert ["mostly different" in it["summary"] for it in result["incidents"]] == [True] * 3


def test_real_plans(corpus):
    result = compare(corpus / "plans/49", corpus / "plans/58")
    gates = result["measures"]["gates"]
    assert (gates["before"], gates["after"], result["sources_changed"]) == (70, 44, 14)
