"""A compared file's secrets are neither shown nor stored, and a change of one still is."""

import json

import pytest

from substrate_pipeline.comparing.files import File, checked_file
from substrate_pipeline.comparing.parsing import parse_document
from substrate_pipeline.comparing.secrets import sealed
from tests.support.leaks import leaks
from tests.support.webhook import receiver

ONE, OTHER = "Vq8mT2xLw5Rb9Kd3Zp", "Hn4cY7sGe1Uj6Fa0Wo"
HOLDERS = [
    "password: @",
    "db: {passwd: '@'}",
    "clientSecret: |\n  @\n  more",
    "OPENAI_KEY: @",
    "key: @",
    "url: postgres://app:@@db.example.com/app",
    "hook: https://example.com/in?token=@",
    "headers: [{name: Authorization, value: Bearer @}]",
    "env: [DB_PASSWORD=@]",
    "api_keys: [@]",
    "args: [--api-key, @]",
    "DB_PASSWORD_PROD: @",
    "tokens: {github: @}",
    "env: ['DB_PASS=a&@', 'KEY=${DB_PASSWORD:-@}']",
    "run: curl -u admin:Zz9@ https://example.com",
    "config: <password>@</password>",
    "kind: Secret\ndata:\n  empty:\n  mail: @",
    "kind: Secret\ndata: {mail: @}",
    "data: {mail: @}\nkind: Secret",
    "note: Use sk-ant-@ for now.",
    "token: &t @\nagain: *t\ncopy: Log in with @.  # It is @",
]


def holding(holder, secret):
    return (
        "retries: 3\n"
        + holder.replace("@db", "\0").replace("@", secret).replace("\0", "@db")
        + "\n"
    )


def seal(text):
    [file], _ = sealed([checked_file("a", "a.yaml", text, parse_document)], "a")
    return file.content


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_changed_secret_is_a_finding_that_does_not_show_it(substrate, tmp_path, holder):
    (tmp_path / "a.yaml").write_text(holding(holder, ONE))
    (tmp_path / "b.yaml").write_text(holding(holder, OTHER))
    outs = [word for ending in ("md", "html", "xml") for word in ("--out", f"out/it.{ending}")]
    for options in (("--verbose", *outs), ("--json",)):
        ran = substrate("compare", "a.yaml", "b.yaml", "--fail-on", "warning", *options)
        assert (ran.returncode, ONE in ran.stdout, OTHER in ran.stdout) == (1, False, False)
    assert leaks(tmp_path / "out", [ONE, OTHER]) == {}
    assert substrate("compare", "a.yaml", "a.yaml", "--json").json["findings"] == []


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_sealed_file_keeps_its_lines_and_is_not_sealed_again(holder):
    text = seal(original := holding(holder, ONE))
    assert (ONE in text, text.count("\n")) == (False, original.count("\n"))
    assert seal(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens: 4096",
        "key: invoice_2024_total",
        "result_key: ContactFlowVersionSummaryList",
        "password: ${DB_PASSWORD}",
        "api_key: os.environ/OPENAI_API_KEY",
        "password: Enter your password here.",
        "needs_password: true",
        "confirm_password: Confirm password",
        "reset_password: パスワードを再設定します",
        "token_url: https://example.com/oauth2/token",
        "nodes: [{id: Vq8mT2xLw5Rb9Kd3Zp7Y}]\nstart: Vq8mT2xLw5Rb9Kd3Zp7Y",
    ],
)
def test_what_only_speaks_of_a_secret_stays(text):
    assert seal(text) == text


def test_a_run_through_dagster_stores_reports_and_posts_no_secret(substrate, tmp_path, monkeypatch):
    # Dagster's records must be on disk, to be searched too.
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / ".substrate/dagster"))
    for version, secret in (("v1", ONE), ("v2", OTHER), ("v3", "***")):
        (folder := tmp_path / "plans" / version / "in").mkdir(parents=True)
        (folder / "mail.json").write_text(json.dumps({"password": secret, "retries": 3}))
    with receiver() as hook:
        hook.answers.append((200, {}))
        (tmp_path / "substrate.toml").write_text(f'plans = "plans"\nwebhook.url = "{hook.url}"')
        ran = substrate("run", "--strict", "--json")
    why = substrate("why", "--plan", "in/mail.json").stdout
    assert (ran.json["finding_counts"], "`password` was masked" in why) == (
        {"signal_lost": 1},
        True,
    )
    [(_, posted)] = hook.received
    assert (ran.returncode, b"password" in posted) == (1, True)
    assert [it for it in (ONE, OTHER) if it in ran.stdout + why + posted.decode()] == []
    assert leaks(tmp_path / ".substrate", [ONE, OTHER]) == {}


def test_a_document_that_is_an_alias_is_sealed_once():
    text = "--- &x\npassword: hunter2hunter\n--- *x\n"
    [file], _ = sealed([File("a.yaml", "a.yaml", "", text)], "a.yaml")
    assert file.content == text.replace("hunter2hunter", '"‹secret-1›"')
