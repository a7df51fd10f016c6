from datetime import UTC, datetime

import pytest

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.chain.chain_file import load_chain
from tests.chain.helpers import ALIAS, ESCALATION, LIVE, chain

CUSTOM = '[[after]]\nname = "mine"\n'
GIVE_UP = CUSTOM + 'set = { decision = "give_up" }\n'
CLAMP = '[[after]]\nrule = "budget_clamp"\nceiling = 9\n'
PARALLEL = """
[[after]]
parallel = [{ rule = "give_up_on_filter" }, { rule = "retry_on_error", max_attempts = 2 }]
"""


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "no rules"),
        ("[[afer]]", "did you mean `after`"),
        ("[[after]]\nfactor = 2", "needs `rule`"),
        ('[[after]]\nrule = "length_escalate"', "did you mean `length_escalation`"),
        (ESCALATION + "celing = 9", "`length_escalation`: unknown key `celing`; did you mean `ce"),
        (ESCALATION.replace("4", '"four"'), "`length_escalation`: factor: .* number"),
        (ESCALATION.replace("4", "true"), "factor: should be a number"),
        (ESCALATION.replace("4", "nan"), "factor"),
        (ESCALATION.replace("2", "2.5"), "max_attempts"),
        (ESCALATION.replace("2", "0"), "max_attempts"),
        (ESCALATION.replace("max_attempts = 2", ""), "`length_escalation`: a retry with no bound"),
        (ESCALATION.replace("max_attempts", "max_attempt"), "unknown key `max_attempt`"),
        (CUSTOM + 'set = { decision = "retry" }', "`mine`: a retry with no bound"),
        (GIVE_UP + "max_attempts = 2", "`mine`: `max_attempts` means nothing"),
        (ESCALATION.replace("after", "before"), "`length_escalation`: it reads `finish`"),
        (ALIAS + 'when = "output_tokens > 0"', "`model_alias`: it reads `output_tokens`"),
        (ALIAS.replace("fast", "gpt-4.1"), "has a dot in quotes"),
        (PARALLEL, "`give_up_on_filter` and `retry_on_error` both write `decision`"),
        (CLAMP, "`budget_clamp`: it writes `max_tokens`.*adapter"),
        (CLAMP + 'adapter = { max_tokens = "next_model" }', "`budget_clamp`: the adapter does not"),
        (CLAMP + 'adapter = { model = "next_model" }', "the rule has no `model`"),
        (CLAMP + 'adapter = { max_tokens = "next_max" }', "did you mean `next_max_tokens`"),
        (ESCALATION + 'adapter = { attempt = "output_tokens" }', "the adapter does not fit"),
        (CLAMP + "floor = 10", "`floor` is above `ceiling`"),
        (ESCALATION + 'unless = "length_escalation"', "no earlier rule"),
        (GIVE_UP + GIVE_UP, "another rule has this name"),
        (ESCALATION + "since = 2026-05-02\nuntil = 2026-05-01", "`until` is before `since`"),
        (ESCALATION + 'since = "01/02/2026"', "more than one date"),
        (ESCALATION + "until = 9999-12-31", "leave it out"),
        (ESCALATION + 'reference = "a.py:b"', "to the top of the file"),
        (CUSTOM + 'set = { decision = "retyr" }', "did you mean `retry`"),
        (CUSTOM + "set = { max_tokens = 5 }", "did you mean `next_max_tokens`"),
        (CUSTOM + "set = { next_modle = 5 }", "did you mean `next_model`"),
        (CUSTOM + 'set = { next_max_tokens = "model" }', "`mine`: set: .* is a token count"),
        (CUSTOM + 'set = { next_model = "claude" }', "single quotes"),
        (GIVE_UP + 'when = "attempt + 1"', "should be true or false"),
    ],
)
def test_a_mistake_is_refused_by_name(text, problem):
    with pytest.raises(InputError, match=f"^chain.toml: .*{problem}"):
        chain(text)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LIVE.replace("\n", "\r\n"),
        "# A comment.\n" + LIVE,
        LIVE.replace("factor = 4", 'FACTOR = "4.0"').replace("[[after]]", "[After]"),
        LIVE.replace('rule = "length_escalation"', 'Rule = " Length_Escalation"'),
    ],
)
def test_other_spellings_mean_the_same(tmp_path, text):
    (tmp_path / "chain.toml").write_bytes(text.encode())
    assert load_chain(tmp_path / "chain.toml").content_hash == chain(LIVE).content_hash


def test_the_digest_follows_the_meaning():
    texts = [LIVE, ESCALATION, LIVE.replace("4", "8"), LIVE + "since = 2026-05-01"]
    assert len({chain(text).content_hash for text in texts}) == len(texts)
    assert chain(ESCALATION.replace("4", "8")).content_hash != load_chain(None).content_hash


@pytest.mark.parametrize(
    ("written", "ends"),
    [
        ("2026-05-01", (2, 0)),
        ('"1 May 2026"', (2, 0)),
        ("2026-05-01T14:00:00", (1, 14)),
        ('"2026-05-01 16:00+02:00"', (1, 14)),
    ],
)
def test_a_day_is_inclusive_and_an_instant_is_exact(written, ends):
    (rule,) = chain(f"{ESCALATION}until = {written}").rules()
    assert rule.ends == datetime(2026, 5, *ends, tzinfo=UTC)


def test_only_a_file_is_given():
    assert (load_chain(None).given, chain().given) == (False, True)
