from substrate_pipeline.chain.proof import prove
from substrate_pipeline.reports.proof_text import proof_lines
from tests.chain.helpers import DECIDE, chain, with_function


def test_a_mismatch_shows_its_input_and_both_answers(tmp_path):
    report = prove(with_function(tmp_path, DECIDE.replace(">= 2", "> 2"))).report()
    differing, given, ours, theirs, matching, total = proof_lines(report)
    assert differing.endswith("differ from dispatch.py:decide")
    assert '"max_tokens": 1, "attempt": 2' in given
    assert (ours.split()[-1], theirs.split(":")[1].strip()) == ("give_up", "retry with 4 tokens")
    assert matching.endswith("all match built-in Python")
    assert total.startswith("2 compositions")


def test_what_was_not_checked_is_said_and_a_name_stays_text():
    policy = chain('[[after]]\nname = "a\\u001bb"\nwhen = "false"\nset = { decision = "accept" }')
    assert list(proof_lines(prove(policy).report())) == [
        "Never fired, on any input tried: a\\x1bb",
        "Not checked without a `reference`: the SQL of a\\x1bb",
        "Nothing was checked.",
    ]
