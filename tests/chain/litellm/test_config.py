"""Reading LiteLLM's config, and judging the sample with it."""

import codecs

import pytest

from substrate_pipeline import InputError, verify_logs
from substrate_pipeline.chain.chain_file import as_toml, load_chain
from tests.support.logs import DATA

LOG, CONFIG = DATA / "logs/litellm_router.jsonl", DATA / "litellm.yaml"
MODELS = "model_list:\n  - {model_name: chat, litellm_params: {model: openai/a, api_key: %s}}\n"
KEY = "sk-secret-0123456789"
MISTAKES = {"unexpected_retry": 32, "wrong_model": 9}
SYMPTOMS = {"retried_in_vain": 9, "retried_too_early": 9}


def loaded(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    return load_chain(tmp_path / "config.yaml")


def test_the_sample_shows_its_mistakes_and_its_unanswered_requests():
    result = verify_logs(LOG, chain=CONFIG)
    assert result["finding_counts"] == MISTAKES | SYMPTOMS
    assert result["requests"] == {"total": 40, "unanswered": 3}
    assert sum(result["chain"]["decisions"].values()) == result["calls"]


def test_the_printed_chain_is_the_same_chain(substrate, tmp_path):
    (tmp_path / "chain.toml").write_text(substrate("print-chain", CONFIG).stdout)
    assert load_chain(tmp_path / "chain.toml").content_hash == load_chain(CONFIG).content_hash


def test_two_configs_can_be_compared(substrate, tmp_path):
    (tmp_path / "new.yaml").write_text(CONFIG.read_text().replace("[backup]", "[premium]"))
    same, other = (
        substrate("verify", LOG, "--chain", new, "--against", CONFIG, "--json").json
        for new in (CONFIG, "new.yaml")
    )
    assert (same["what_if"]["changed"], bool(other["what_if"]["changed"])) == (0, True)
    assert other["finding_counts"] == {"unexpected_retry": 32} | SYMPTOMS


def test_it_reads_the_same_however_it_is_saved(tmp_path):
    text = CONFIG.read_text().replace("num_retries: 2", 'num_retries: "2"').replace("\n", "\r\n")
    (tmp_path / "CONFIG.YML").write_bytes(codecs.BOM_UTF8 + text.encode())
    assert load_chain(tmp_path / "CONFIG.YML").content_hash == load_chain(CONFIG).content_hash


def test_included_files_add_their_models_and_may_include_each_other(tmp_path):
    (tmp_path / "more.yaml").write_text("include: config.yaml\n" + MODELS.replace("chat", "b") % 1)
    chain = loaded(tmp_path, "include: [more.yaml]\n" + MODELS % 1)
    assert set(chain.groups.members) == {"chat", "b"}


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ("{}", "cooldowns"),
        ("{num_retries: os.environ/TRIES}", "num_retries"),
        ("{enable_pre_call_checks: true}", "enable_pre_call_checks"),
        ("{fallbacks: [{chat: [nowhere]}]}", "unlisted_fallback"),
    ],
)
def test_what_no_log_shows_is_named_and_never_resolved(tmp_path, monkeypatch, settings, name):
    monkeypatch.setenv("TRIES", "777")
    chain = loaded(tmp_path, f"{MODELS % KEY}router_settings: {settings}")
    assert name in {rule.name for rule in chain.rules() if rule.kind == "cannot_tell"}
    assert KEY not in as_toml(chain)
    assert "778" not in as_toml(chain)


def test_rules_come_in_one_order_so_that_the_hash_is_the_same_in_every_process(tmp_path):
    names = ["enable_weighted_failover", "routing_groups", "model_alias_map"]
    chain = loaded(tmp_path, f"{MODELS % 1}router_settings: {dict.fromkeys(sorted(names), 1)}")
    assert [rule.name for rule in chain.rules()][-3:] == names


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (MODELS % f"{KEY}: [", "invalid YAML"),
        (f"model_list:\n\t- {KEY}", "cannot start any token"),
        (f"{MODELS % 1}router_settings: {{num_retries: {KEY}}}", "num_retries"),
        (f"model_list: [{{model_name: a, litellm_params: {KEY}}}]", "litellm_params"),
        (f"model_list: [{{model_name: a, litellm_params: {{api_key: {KEY}}}}}]", "model"),
        (f"model_list: !!python/object/apply:os.getcwd [{KEY}]", "invalid YAML"),
        (f"key: {KEY}", "not a LiteLLM config"),
        (BOMB, "past the limit"),
        ("a: &a [*a]", "past the limit"),
        ("[" * 1000, "past the limit"),
    ],
)
def test_a_bad_config_is_refused_without_quoting_it(tmp_path, text, problem):
    with pytest.raises(InputError, match=problem) as raised:
        loaded(tmp_path, text)
    assert KEY not in str(raised.value)
