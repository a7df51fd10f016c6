"""Posting changes to a Slack-compatible webhook. Its URL is a secret, so no error repeats it."""

import json
import re
import ssl
from collections.abc import Sequence
from http.client import HTTPException, InvalidURL
from queue import Empty, SimpleQueue
from threading import Thread
from time import sleep
from typing import NamedTuple
from urllib import request
from urllib.error import URLError
from xml.sax.saxutils import escape

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from substrate_pipeline.reports import wording
from substrate_pipeline.reports.formatting import and_more, clipped, counted, within
from substrate_pipeline.reports.selection import gravest_first
from substrate_pipeline.results.history import NamedChange

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 120
"""If a server asks for a longer wait, the message is left for the next report."""
_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)

# Slack splits a message of over 4,000.
MOST_CHARACTERS = 3500
_LINES_PER_KIND = 2
_LONGEST_LINE = 240
# Chat servers find mentions, addresses and bare domains even inside code.
_MENTION_OR_LINK = re.compile(r"@|:(?=//)|(?<=\w)\.(?!(?:jsonl?|toml)\b)(?=[^\W\d_]{2})")
_ZERO_WIDTH_SPACE = "\u200b"


class WebhookError(Exception):
    """The message was not delivered."""


class _Failure(NamedTuple):
    reason: str
    is_temporary: bool
    retry_after_seconds: float = 0


def post_changes(
    url: str,
    changes: Sequence[NamedChange],
    *,
    timeout_seconds: float,
    retries: int,
    ui_url: str | None,
) -> None:
    """Send one message about all of `changes`, or none if there are none.

    A temporary failure is retried up to `retries` times. Raises WebhookError if no try succeeds.
    """
    if not changes:
        return
    body = json.dumps({"text": webhook_text(changes, ui_url)}).encode()
    tries = 1
    while failure := _post_in_time(url, body, timeout_seconds):
        pause = max(FIRST_PAUSE_SECONDS * 2 ** (tries - 1), failure.retry_after_seconds)
        if not failure.is_temporary or tries > retries or pause > LONGEST_PAUSE_SECONDS:
            after = f", after {tries} tries" if tries > 1 else ""
            raise WebhookError(f"the webhook {failure.reason}{after}")
        sleep(pause)
        tries += 1


def _post_in_time(url: str, body: bytes, timeout_seconds: float) -> _Failure | None:
    """Post in a thread, since a socket's own time limit starts again with each byte it gets."""
    result: SimpleQueue[_Failure | None] = SimpleQueue()
    Thread(target=lambda: result.put(_post(url, body, timeout_seconds)), daemon=True).start()
    try:
        return result.get(timeout=timeout_seconds)
    except Empty:
        return _failure_of(TimeoutError())


def _post(url: str, body: bytes, timeout_seconds: float) -> _Failure | None:
    """Post once. A failure is returned, not raised: a chained exception could show the URL."""
    headers = {"Content-Type": "application/json", "User-Agent": "substrate"}
    try:
        if not url.startswith(("http://", "https://")):
            raise InvalidURL
        with _opener().open(request.Request(url, body, headers), timeout=timeout_seconds) as answer:
            status, wait = answer.status, answer.headers.get("Retry-After", "")
    except (OSError, HTTPException, ValueError) as error:
        return _failure_of(error.reason if isinstance(error, URLError) else error)
    if 200 <= status < 300:
        return None
    reason = f"answered {status}" + (", a redirect, which is not followed" * (status // 100 == 3))
    try:
        seconds = Retry().parse_retry_after(wait)
    except InvalidHeader:
        seconds = 0
    return _Failure(reason, status in _TEMPORARY_STATUSES, seconds)


def _opener() -> request.OpenerDirector:
    """Return an opener that neither follows redirects nor opens files."""
    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
        opener.add_handler(handler)
    return opener


def _failure_of(error: BaseException | str) -> _Failure:
    if isinstance(error, ssl.SSLCertVerificationError):
        return _Failure("has a certificate that is not trusted", is_temporary=False)
    if isinstance(error, InvalidURL | ValueError | str):
        return _Failure("has an address that is not a valid HTTP URL", is_temporary=False)
    if isinstance(error, TimeoutError):
        return _Failure("did not answer in time", is_temporary=True)
    return _Failure(f"could not be reached ({type(error).__name__})", is_temporary=True)


def webhook_text(changes: Sequence[NamedChange], ui_url: str | None) -> str:
    """Return the Slack message. In it, text from a log or a plan cannot ping, link or format."""
    new_errors = sum(change.counts.new_errors for change in changes)
    title = f"*Substrate: {counted(len(changes), 'change')}, {counted(new_errors, 'new error')}*"
    entries = list(within(MOST_CHARACTERS, (_entry(c, ui_url) for c in gravest_first(changes))))
    more = and_more(len(changes) - len(entries), after="; see `substrate report`")
    return "\n".join([title, *entries, *more])


def _entry(change: NamedChange, ui_url: str | None) -> str:
    head = f"• {change.lane} {_code(change.name)}: {wording.change_text(change)}"
    if ui_url and (url := wording.run_url(change, ui_url)):
        head += f" (<{url}|run>)"
    errors = [item for item in change.new if item.severity == "error"]
    lines = [
        "incident: " + _code(f"{incident.summary} ({wording.incident_facts(incident)})")
        for incident in change.incidents[:_LINES_PER_KIND]
    ]
    lines += [f"cause: {_code(cause.detail)}" for cause in change.causes[:_LINES_PER_KIND]]
    for error in errors[:_LINES_PER_KIND]:
        lines.append("new: " + _code(f"{error.rule} {error.subject}: {error.message}"))
    return "\n    ".join([head, *lines])


def _code(text: str) -> str:
    """Return text as inline code, since Slack has no escape for `*`, `_` or `~` outside it."""
    inert = _MENTION_OR_LINK.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", clipped(text, _LONGEST_LINE))
    # Clipped again, since escapes can make it five times as long.
    return "`" + clipped(escape(inert.replace("`", "'")), 2 * _LONGEST_LINE) + "`"
