import re

import pytest

from substrate_pipeline.reports.webhook_text import webhook_text
from tests.reports.overviews import with_many_plans

SLACK_LIMIT = 4000


def test_new_errors_come_first_with_their_cause_and_run(sample):
    changes = [change | {"run_id": "r1"} for change in sample["news"]]
    title, head, cause, error, *_ = webhook_text(changes, "http://127.0.0.1:3000").splitlines()
    assert f"{sample['unwaived']['error']} new errors" in title
    assert head.startswith("• source `dispatcher_buggy`: first audit, error")
    assert head.endswith("(<http://127.0.0.1:3000/runs/r1|run>)")
    assert "new calls from 'solve_history_buggy.jsonl'" in cause
    assert "wrong_model" in error


def test_a_long_night_is_cut_and_counted(sample):
    text = webhook_text(with_many_plans(sample, 1000)["news"], None)
    assert len(text) < SLACK_LIMIT
    assert f"and {1000 - text.count('•')} more" in text


@pytest.mark.parametrize(
    "said",
    [
        "<!channel>",
        "@here",
        "<http://a.example|b>",
        "www.a.example",
        "` *b* `",
        "a\n*b*",
        "&" * 999,
    ],
    ids=lambda said: said[:20],
)
def test_text_cannot_ping_link_or_format(sample, said):
    change = sample["news"][0] | {"name": said, "causes": [{"detail": said}] * 9}
    body = webhook_text([change], None).partition("\n")[2]
    assert body.startswith("•")
    assert len(body) < SLACK_LIMIT
    assert not re.search(r"[<>]|@\w|://|\.example", body)
    assert "*" not in re.sub("`[^`\n]*`", "", body)
