import json
import socket
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from substrate_pipeline.reports import webhook
from substrate_pipeline.reports.webhook import WebhookError, post_changes

SECRET = "T0ken"


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.received.append((self.headers["Content-Type"], body))
        status, headers = self.server.answers.pop(0)
        self.send_response(status, SECRET)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    pauses = []
    monkeypatch.setattr(webhook, "sleep", pauses.append)
    return pauses


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.received, server.answers = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def post(url, changes, timeout_seconds=30):
    post_changes(url, changes, timeout_seconds=timeout_seconds, retries=2, ui_url=None)


def failure(*arguments):
    with pytest.raises(WebhookError) as raised:
        post(*arguments)
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


def test_all_changes_go_in_one_slack_message(server, sample):
    server.answers = [(204, {})]
    post(server.url, sample["news"])
    ((kind, body),) = server.received
    assert kind == "application/json"
    assert list(json.loads(body)) == ["text"]
    assert "harbour_ferry" in json.loads(body)["text"]


def test_no_change_sends_nothing(server):
    post(server.url, [])
    assert server.received == []


def test_a_busy_server_is_tried_again_but_not_waited_for_long(server, sample, pauses):
    server.answers = [(503, {}), (429, {"Retry-After": "3600"}), (200, {})]
    post(server.url, sample["news"])
    assert len(server.received) == 3
    assert pauses == [webhook.FIRST_PAUSE_SECONDS, webhook.LONGEST_PAUSE_SECONDS]


@pytest.mark.parametrize(
    ("status", "tries", "told"),
    [(500, 3, "500, after 3 tries"), (404, 1, "404"), (302, 1, "not followed"), (307, 1, "307")],
)
def test_only_a_passing_fault_is_retried(server, sample, status, tries, told):
    server.answers = [(status, {"Location": server.url})] * 9
    assert told in failure(server.url, sample["news"])
    assert len(server.received) == tries


@pytest.mark.parametrize(("listens", "told"), [(True, "in time"), (False, "not be reached")])
def test_a_silent_or_closed_port_fails_after_its_retries(sample, listens, told):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        message = failure(
            f"http://127.0.0.1:{port.getsockname()[1]}/{SECRET}", sample["news"], 0.05
        )
    assert told in message
    assert message.endswith("after 3 tries")


@pytest.mark.parametrize("spoil", ["{} x", "{}é", "x{}"])
def test_a_malformed_url_is_not_repeated(server, sample, spoil):
    assert "not a valid HTTP URL" in failure(spoil.format(server.url), sample["news"])
    assert server.received == []
