"""After a rotation, a finding points at its own line, or says that no log has it."""

import gzip
import shutil

import pytest

from substrate_pipeline.pipeline.open_findings import open_findings_of
from substrate_pipeline.pipeline.why import why
from substrate_pipeline.reports.wording import place_under
from tests.support.logs import DATA, after, append, call, log_project, truncated
from tests.support.steps import run_steps


def renamed(log):
    log.rename(log.with_name("app.jsonl.1"))
    return "app.jsonl.1:3"


def copied_and_truncated(log):
    shutil.copy(log, log.with_name("app.jsonl.1"))
    log.write_text("")
    return "app.jsonl.1:3"


def grown_and_compressed(log):
    append(log, call("last"))
    log.with_name("app.jsonl.1.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()
    return "app.jsonl.1.gz:3"


def beheaded(log):
    log.write_text(log.read_text().partition("\n")[2])
    return "app.jsonl:2"


def deleted(log):
    log.unlink()
    return "app.jsonl"


@pytest.mark.parametrize("closed", [False, True], ids=["open", "closed"])
@pytest.mark.parametrize(
    "rotate", [renamed, copied_and_truncated, grown_and_compressed, beheaded, deleted]
)
def test_every_view_follows_the_line(tmp_path, rotate, closed):
    log, project = tmp_path / "logs/app.jsonl", log_project(tmp_path)
    append(log, call("a"), call("b"), truncated("cut"))
    run_steps(project, after(hours=1))
    expected, later = rotate(log), after(days=10 if closed else 1)
    append(log, *(call(n, later) for n in range(5)))
    for night in (later, later.replace(hour=23)):
        [source] = run_steps(project, night).sources
        told = why(project, "source", "app", "cut")
        found = [*source.totals.findings, *(it.example for it in source.totals.incidents)]
        found += [*source.findings, *(it.example for it in source.incidents)]
        found += told.attempts[0].findings
        found += open_findings_of(project, "source", "app", None).findings
        assert len(found) == (3 if closed else 6)
        calls = [*told.attempts, *source.attempts.get("cut", ())]
        assert {place_under(str(log.parent), it) for it in found + calls} == {expected}
        assert {it.message.count("no longer in any log") for it in found} == {rotate is deleted}
        for [item] in (source.changes[-1].new, told.changes[-1].new):
            is_replaced = rotate in (deleted, beheaded)
            assert place_under(str(log.parent), item) == ("app.jsonl" if is_replaced else expected)
            assert item.message.count("rewritten or deleted") == is_replaced
        append(log, call("more", later))


def test_every_finding_on_a_line_knows_its_log(tmp_path):
    logs = shutil.copytree(DATA / "logs", tmp_path / "logs")
    (logs / "solve_history_buggy.truth.json").unlink()
    append(logs / "support_bot.jsonl", "{oops\n", call("a", finish_reason="eos"))
    [source] = run_steps(log_project(tmp_path)).sources
    rules = {it.rule for it in source.totals.findings if it.line}
    assert len(rules) >= 7
    for log in list(logs.iterdir()):
        log.rename(f"{log}.1")
    [source] = run_steps(log_project(tmp_path)).sources
    assert {it.file[-2:] for it in source.totals.findings if it.line} == {".1"}
