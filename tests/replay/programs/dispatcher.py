"""A dispatcher that follows `helpers.CHAIN`, unless its argument names a mistake to make."""

import json
import os
import socket
import sys
import time

MISTAKE = sys.argv[1] if len(sys.argv) > 1 else None
TRIES = {"one too many": 4, "one too few": 2}.get(MISTAKE, 3)
FALLBACK = "premium" if MISTAKE == "wrong fallback" else "backup"


def call(model, budget):
    """Return the status, the wait and the finish reason. With no response, the status is 0."""
    host, _, path = os.environ["OPENAI_BASE_URL"].removeprefix("http://").partition("/")
    body = {"model": model, "max_tokens": budget, "messages": [{"role": "user", "content": "Hi"}]}
    content = json.dumps(body)
    # `http.client` would take longer to import than all the rest takes to run.
    with socket.socket() as connection:
        connection.connect(("127.0.0.1", int(host.partition(":")[2])))
        head = f"POST /{path}/chat/completions HTTP/1.0\r\ncontent-length: {len(content)}"
        connection.sendall(f"{head}\r\n\r\n{content}".encode())
        head, _, content = connection.makefile().read().partition("\n\n")
    try:
        [choice] = json.loads(content).get("choices", [{}])
    except ValueError:
        return 0, 0, None
    headers = dict(line.split(": ", 1) for line in head.splitlines()[1:])
    return int(head.split()[1]), float(headers.get("retry-after", 0)), choice.get("finish_reason")


def may_pass(status):
    if (MISTAKE, status) in (("no retry of 503", 503), ("retry of 400", 400)):
        return status == 400
    return status in (0, 408, 429) or status >= 500


def ask(model, budget):
    attempt = tries = 0
    while True:
        attempt, tries = attempt + 1, tries + 1
        status, wait, finish = call(model, budget)
        if finish == "length" and MISTAKE != "cut answer accepted":
            if attempt >= 2:
                return False
            budget *= 1 if MISTAKE == "same budget" else 2
        elif status == 200:
            return True
        elif may_pass(status) and tries < TRIES:
            time.sleep(0 if MISTAKE == "no wait" else wait)
        elif model != FALLBACK and (MISTAKE, status) != ("no retry of 503", 503):
            model, tries = FALLBACK, 0
        else:
            return MISTAKE == "failure swallowed"


if __name__ == "__main__":
    sys.exit(not ask(os.environ["SUBSTRATE_MODEL"], int(os.environ["SUBSTRATE_MAX_TOKENS"])))
