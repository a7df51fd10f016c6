"""Posting changes to a Slack-compatible webhook. Its URL is a secret, so no error repeats it."""

import json
import ssl
from collections.abc import Sequence
from http.client import HTTPException, InvalidURL
from time import sleep
from typing import NamedTuple
from urllib import request
from urllib.error import URLError

from substrate_pipeline.reports.webhook_text import webhook_text
from substrate_pipeline.reports.wording import Record

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 5
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class WebhookError(Exception):
    """The message was not delivered."""


class _Failure(NamedTuple):
    problem: str
    may_pass: bool
    retry_after_seconds: float = 0


def post_changes(
    url: str,
    changes: Sequence[Record],
    *,
    timeout_seconds: float,
    retries: int,
    ui_url: str | None,
) -> None:
    """Send one message about all of `changes`, or none if there are none."""
    if not changes:
        return
    body = json.dumps({"text": webhook_text(changes, ui_url)}).encode()
    tries = 1
    while failure := _post(url, body, timeout_seconds):
        if not failure.may_pass or tries > retries:
            after = f", after {tries} tries" if tries > 1 else ""
            raise WebhookError(f"the webhook {failure.problem}{after}")
        pause = max(FIRST_PAUSE_SECONDS * 2 ** (tries - 1), failure.retry_after_seconds)
        sleep(min(pause, LONGEST_PAUSE_SECONDS))
        tries += 1


def _post(url: str, body: bytes, timeout_seconds: float) -> _Failure | None:
    """Returns a failure rather than raising it: a chained exception could show the URL."""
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
    problem = f"answered {status}" + (", a redirect, which is not followed" * (status // 100 == 3))
    return _Failure(problem, status in _PASSING_STATUSES, float(wait) if wait.isdecimal() else 0)


def _opener() -> request.OpenerDirector:
    """Without the handlers that follow redirects and open files."""
    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
        opener.add_handler(handler)
    return opener


def _failure_of(error: BaseException | str) -> _Failure:
    if isinstance(error, ssl.SSLCertVerificationError):
        return _Failure("has a certificate that is not trusted", may_pass=False)
    if isinstance(error, InvalidURL | ValueError | str):
        return _Failure("has an address that is not a valid HTTP URL", may_pass=False)
    if isinstance(error, TimeoutError):
        return _Failure("did not answer in time", may_pass=True)
    return _Failure(f"could not be reached ({type(error).__name__})", may_pass=True)
