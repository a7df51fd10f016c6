import json
import re
import shutil
import socket
import threading
import traceback

import pytest

from substrate_pipeline.alerts import webhook
from substrate_pipeline.alerts.webhook import WebhookError, post_changes, webhook_text
from substrate_pipeline.pipeline.report import alert_once
from substrate_pipeline.project import Project
from substrate_pipeline.results.history import Cause
from tests.reports.overviews import DATA, varied, with_many_plans
from tests.support.steps import run_steps
from tests.support.webhook import SECRET, receiver

SLACK_LIMIT = 4000


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """One sample source and one sample plan, both with errors."""
    folder = tmp_path_factory.mktemp("samples")
    for version in ("v2", "v3"):
        plan = f"plans/{version}/harbour_ferry"
        shutil.copytree(DATA / plan, folder / plan)
    logs = {"gateway": str(DATA / "logs/litellm_router.jsonl")}
    inputs = {"logs": logs, "chain": DATA / "litellm.yaml", "plans": folder / "plans"}
    return run_steps(Project.open(folder / "store", **inputs))


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    pauses = []
    monkeypatch.setattr(webhook, "sleep", pauses.append)
    return pauses


@pytest.fixture
def server():
    with receiver() as server:
        yield server


def post(url, changes, timeout_seconds=30):
    post_changes(url, changes, timeout_seconds=timeout_seconds, retries=2, ui_url=None)


def failure(*arguments):
    with pytest.raises(WebhookError) as raised:
        post(*arguments)
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


def test_all_changes_go_in_one_slack_message(server, sample):
    server.answers = [(204, {})]
    post(server.url, sample.changes)
    ((kind, body),) = server.received
    assert kind == "application/json"
    assert list(json.loads(body)) == ["text"]
    assert "harbour_ferry" in json.loads(body)["text"]


def test_no_change_sends_nothing(server):
    post(server.url, [])
    assert server.received == []


def test_a_busy_server_is_tried_again_when_it_asks(server, sample, pauses):
    server.answers = [(503, {"Retry-After": "soon"}), (429, {"Retry-After": "30"}), (200, {})]
    post(server.url, sample.changes)
    assert len(server.received) == 3
    assert pauses == [webhook.FIRST_PAUSE_SECONDS, 30]


@pytest.mark.parametrize("wait", ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_long_wait_is_left_to_the_next_report(server, sample, pauses, wait):
    server.answers = [(429, {"Retry-After": wait})]
    assert "429" in failure(server.url, sample.changes)
    assert pauses == []


@pytest.mark.parametrize(
    ("status", "tries", "told"),
    [(500, 3, "500, after 3 tries"), (404, 1, "404"), (302, 1, "not followed"), (307, 1, "307")],
)
def test_only_a_temporary_failure_is_retried(server, sample, status, tries, told):
    server.answers = [(status, {"Location": server.url})] * 9
    assert told in failure(server.url, sample.changes)
    assert len(server.received) == tries


@pytest.mark.parametrize(("listens", "told"), [(True, "in time"), (False, "not be reached")])
def test_a_silent_or_closed_port_fails_after_its_retries(sample, listens, told):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        message = failure(
            f"http://127.0.0.1:{port.getsockname()[1]}/{SECRET}", sample.changes, 0.05
        )
    assert told in message
    assert message.endswith("after 3 tries")


@pytest.mark.parametrize("spoil", ["{} x", "{}é", "x{}"])
def test_a_malformed_url_is_not_repeated(server, sample, spoil):
    assert "not a valid HTTP URL" in failure(spoil.format(server.url), sample.changes)
    assert server.received == []


def test_new_errors_come_first_with_their_incident_cause_and_run(sample, tmp_path):
    alerts = []
    alert_once(Project.open(tmp_path, DATA / "substrate.toml").store, sample, alerts.extend)
    changes = [varied(change, run_id="r1") for change in alerts]
    title, head, *lines = webhook_text(changes, "http://127.0.0.1:3000").splitlines()
    incident, cause, error = (
        next(line for line in lines if line.startswith(f"    {kind}: "))
        for kind in ("incident", "cause", "new")
    )
    assert f"{sample.unwaived.error} new errors" in title
    assert head.startswith("• source `gateway`: first audit, error")
    assert head.endswith("(<http://127.0.0.1:3000/runs/r1|run>)")
    assert lines[0] == incident
    assert "retries bad requests" in incident
    assert "new calls from 'litellm_router.jsonl'" in cause
    assert "unexpected_retry" in error


def test_a_long_night_is_cut_and_counted(sample):
    text = webhook_text(with_many_plans(sample, 1000).changes, None)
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
    change = varied(sample.changes[0], name=said, causes=[Cause(ingredient="log", detail=said)] * 9)
    body = webhook_text([change], None).partition("\n")[2]
    assert body.startswith("•")
    assert len(body) < SLACK_LIMIT
    assert not re.search(r"[<>]|@\w|://|\.example", body)
    assert "*" not in re.sub("`[^`\n]*`", "", body)


def test_a_server_that_trickles_its_answer_does_not_hold_the_run(sample):
    is_over = threading.Event()

    def trickle(server):
        with server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nX: ")
            while not is_over.wait(0.02):
                connection.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, args=[server], daemon=True).start()
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        with pytest.raises(WebhookError, match="did not answer in time"):
            post_changes(url, sample.changes, timeout_seconds=0.3, retries=0, ui_url=None)
        is_over.set()
