"""What the command is given, and what becomes of one that misbehaves."""

import json
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.replay.helpers import CHAIN, DISPATCHER, program, scenarios_file

KEY = "sk-proj-" + "a1B2" * 8
WITH_A_CHILD = """
call("m-1", 100)
if not (child := os.fork()):
    time.sleep(600)
with open("pids", "a") as file:
    print(os.getpid(), child, file=file)
"""


@pytest.fixture
def replay(substrate, tmp_path):
    scenarios_file(tmp_path / "met.json", ["stop"])
    return lambda code, *options: substrate("replay", "met.json", *options, "--", *program(code))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def pids(folder):
    return [*map(int, (folder / "pids").read_text().split())] if (folder / "pids").exists() else []


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_command_gets_addresses_and_dummies_but_no_key(replay, tmp_path, monkeypatch):
    names = ("OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_KEY", "AWS_SECRET_ACCESS_KEY")
    for name in names:
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("MY_SETTINGS", json.dumps({"key": KEY, "region": "eu"}))
    monkeypatch.setenv("LLM_MAX_TOKENS", "300")
    replay('call("m-1", 100); import json; json.dump(dict(os.environ), open("seen", "w"))')
    seen = json.loads(text := (tmp_path / "seen").read_text())
    assert [secret for secret in ("hunter2", KEY) if secret in text] == []
    assert (json.loads(seen["MY_SETTINGS"])["region"], seen["LLM_MAX_TOKENS"]) == ("eu", "300")
    assert {seen[f"{it}_API_KEY"] for it in ("OPENAI", "ANTHROPIC", "GEMINI")} == {
        "substrate-dummy-key"
    }
    assert (seen["SUBSTRATE_MODEL"], seen["SUBSTRATE_MAX_TOKENS"]) == ("m-1", "100")
    for name in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI", "SUBSTRATE"):
        assert seen[f"{name}_BASE_URL"].startswith("http://127.0.0.1:")


def test_a_command_that_never_calls_is_an_error_and_runs_once(replay, tmp_path):
    scenarios_file(tmp_path / "met.json", ["stop"], ["503"], ["500"])
    ran = replay('open("runs", "a").write("x")')
    assert (ran.returncode, ran.stdout, (tmp_path / "runs").read_text()) == (2, "", "x")
    assert "never called the stand-in" in ran.stderr
    assert "OPENAI_BASE_URL" in ran.stderr


def test_a_scenario_in_which_it_never_calls_does_not_pass(replay, tmp_path):
    scenarios_file(tmp_path / "met.json", ["stop"], ["503"])
    result = replay('os.path.exists("ran") or call("m-1", 100); open("ran", "w")', "--json").json
    assert (result["finding_counts"], result["unwaived"]["error"]) == ({"nothing_checked": 1}, 1)


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ([], "end with `--` and a command"),
        (["--", "no-such-program"], "cannot start `no-such-program`: no such file"),
        (["--only", "s-1", "--", "true"], "no scenario has the id `s-1`"),
        (["met.json", "--", "true"], "give a file of scenarios alone"),
    ],
)
def test_bad_usage_is_one_line(substrate, tmp_path, words, problem):
    ran = substrate("replay", scenarios_file(tmp_path / "met.json", ["stop"]), *words)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert problem in ran.stderr


def test_a_crash_shows_the_end_of_its_stderr_without_secrets(replay):
    noise = 'print("noise\\n" * 100_000, file=sys.stderr)'
    ran = replay(f'call("m-1", 100); {noise}; raise KeyError("sk-proj-" + "a1B2" * 8)', "--strict")
    assert (ran.returncode, ran.stdout.count("1 finding of command_crashed")) == (1, 1)
    assert "Traceback" in ran.stdout
    assert "KeyError: '[masked]'" in ran.stdout


def test_a_hang_is_stopped_with_its_children_and_is_no_missed_retry(replay, tmp_path):
    scenarios_file(tmp_path / "met.json", ["503"])
    (tmp_path / "chain.toml").write_text(CHAIN)
    options = "--timeout", 2, "--chain", "chain.toml", "--json"
    result = replay(WITH_A_CHILD + "time.sleep(600)", *options).json
    assert (result["finding_counts"], result["replay"]["passed"]) == ({"command_stopped": 1}, 0)
    parent, child = pids(tmp_path)
    wait_until(lambda: has_ended(parent) and has_ended(child))


def test_calls_without_end_are_stopped(replay):
    [incident] = replay('while True: call("m-1", 100)', "--json").json["incidents"]
    assert "it made more than 50 calls" in incident["summary"]


def test_a_child_that_is_left_behind_is_ended(replay, tmp_path):
    assert replay(WITH_A_CHILD, "--json").json["findings"] == []
    wait_until(lambda: has_ended(pids(tmp_path)[1]))


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interruption_leaves_nothing_running(tmp_path, sent, status):
    file = scenarios_file(tmp_path / "met.json", ["stop"], *([str(it)] for it in range(500, 510)))
    code = WITH_A_CHILD + 'time.sleep(600 * (len(open("pids").readlines()) > 1))'
    command = [sys.executable, "-m", "substrate_pipeline", "replay", file, "--jobs", "2"]
    command += ["--timeout", "600", "--"]
    with subprocess.Popen([*command, *program(code)], cwd=tmp_path, stderr=subprocess.PIPE) as ours:
        try:
            wait_until(lambda: len(pids(tmp_path)) == 6)
            ours.send_signal(sent)
            assert (ours.communicate(timeout=60)[1], ours.returncode) == (b"", status)
        finally:
            ours.kill()
    wait_until(lambda: all(map(has_ended, pids(tmp_path))))
    assert len(pids(tmp_path)) == 6


def test_without_a_chain_or_linked_attempts_nothing_passes(substrate, tmp_path):
    ran = substrate("replay", scenarios_file(tmp_path / "met.json", ["503"]), "--", *DISPATCHER)
    assert "0 of 1 passed" in ran.stdout
    assert "Not checked some decisions in 1 scenario: no chain was given" in ran.stdout
