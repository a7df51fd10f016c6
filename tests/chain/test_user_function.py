import pytest

from substrate_pipeline.base.errors import InputError
from tests.chain.helpers import (
    DECIDE,
    ESCALATION,
    call,
    calls,
    judged,
    live_calls,
    totals,
    with_function,
)


def test_a_function_that_follows_the_chain_matches(tmp_path):
    policy = with_function(tmp_path, DECIDE)
    judgement = judged(live_calls(), policy)
    assert policy.witness == "dispatch.py:decide"
    assert totals(judgement.verdicts)["chain"]["matched"] == 97
    assert judgement.findings.is_empty()


def test_one_that_is_off_by_one_is_caught_on_real_calls(tmp_path):
    judgement = judged(live_calls(), with_function(tmp_path, DECIDE.replace(">= 2", "> 2")))
    assert totals(judgement.verdicts)["chain"]["mismatched"] == 12
    assert set(judgement.findings["rule", "expected", "actual"].rows()) == {
        ("reference_disagrees", "give_up", "retry with 384 tokens")
    }


@pytest.mark.parametrize(
    ("body", "actual"),
    [
        ("return 1 / 0", "raised ZeroDivisionError: division by zero"),
        ("raise SystemExit", "raised SystemExit"),
        ("pass", "returned None"),
        ("return {'decision': 'again'}", "returned {'decision': 'again'}"),
        ("return {'decision': 'retry', 'max_tokens': 400.5}", "returned"),
        ("return {'decision': 'retry'}", "retry with 100 tokens"),
        (
            "return {'decision': 'retry', 'max_tokens': 400, 'model': 'x'}",
            "retry with 400 tokens on x",
        ),
    ],
)
def test_a_wrong_answer_is_a_finding_with_its_input(tmp_path, body, actual):
    policy = with_function(tmp_path, f"def decide(call): {body}")
    (found,) = judged(calls(call(None, "length")), policy).findings.to_dicts()
    assert found["actual"].startswith(actual)
    assert '"max_tokens":100,"attempt":1' in found["message"]


def test_it_runs_once_per_distinct_input_and_prints_to_stderr(tmp_path, capsys):
    source = "print('loaded')\n" + DECIDE.replace("(call):", "(call):\n    print('asked')")
    rows = [call(None, "stop", output_tokens=n) for n in range(50)]
    judged(calls(*rows, call(None, "length")), with_function(tmp_path, source))
    assert capsys.readouterr() == ("", "loaded\nasked\nasked\n")


def test_it_is_asked_about_failures_only_if_the_chain_has_a_rule_for_them(tmp_path):
    failed = calls(call(None, None, error="timeout"))
    retrying = ESCALATION + '[[after]]\nrule = "retry_on_error"\nmax_attempts = 2'
    for text, expected in ((ESCALATION, "not_checked"), (retrying, "mismatched")):
        verdicts = judged(failed, with_function(tmp_path, DECIDE, text)).verdicts
        assert verdicts["reference"].to_list() == [expected]


@pytest.mark.parametrize("reference", ["dispatch.py:decide", "dispatch:decide"])
def test_an_edit_to_it_or_its_neighbour_is_seen(tmp_path, reference):
    source = "from limits import FACTOR\n" + DECIDE.replace("* 4", "* FACTOR")
    seen = []
    for factor, edited in (
        (4, source),
        (4, source + "# Why.\n"),
        (5, source),
        (4, source + "X = 1"),
    ):
        (tmp_path / "limits.py").write_text(f"FACTOR = {factor}")
        policy = with_function(tmp_path, edited, reference=reference)
        seen.append(
            (policy.content_hash, judged(calls(call(None, "length")), policy).findings.height)
        )
    assert seen[0] == seen[1]
    assert [found for _, found in seen] == [0, 0, 1, 0]
    assert len(set(dict(seen))) == 3
    assert not list(tmp_path.glob("__pycache__"))


@pytest.mark.parametrize(
    ("source", "reference", "problem"),
    [
        (DECIDE, "dispatch.py", "write `dispatch.py` as"),
        (DECIDE, "missing.py:decide", "cannot import `missing.py`: FileNotFoundError"),
        (DECIDE, "missing:decide", "cannot import `missing`: ModuleNotFoundError"),
        (DECIDE, "dispatch.py:decides", "did you mean `decide`"),
        ("def decide(:", "dispatch.py:decide", "SyntaxError"),
        ("raise SystemExit(3)", "dispatch.py:decide", "SystemExit"),
    ],
)
def test_one_that_cannot_be_loaded_is_refused(tmp_path, source, reference, problem):
    with pytest.raises(InputError, match=problem):
        with_function(tmp_path, source, reference=reference)
