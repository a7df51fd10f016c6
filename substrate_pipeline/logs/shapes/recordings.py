"""An HTTP exchange in a VCR cassette or a HAR file, as a row with a request and its response."""

import base64
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from substrate_pipeline.logs.json_values import as_text, opened
from substrate_pipeline.logs.paths import Row

MAX_BODY_BYTES = 64 * 2**20
_GENERATES = re.compile(
    r"(?i)(/completions|/v\d/messages|/responses|/interactions|/chat|/generate|/converse(-stream)?"
    r"|/invoke-with-response-stream|generateContent|rawPredict)/?(\?|$)"
)
_MODEL_IN_URL = re.compile(r"/model/([^/?]+)/|/models/([^/:?]+):")
# Amazon's binary event stream: the event's name among the headers, and then its JSON.
_AMAZON_EVENT = re.compile(
    r':(?:event|exception)-type\x07\0.([a-zA-Z]+)[^{]*(\{".*?\})(?=.{0,9}\0\0|.{0,4}$)', re.DOTALL
)
_WAIT_HEADERS = ("retry-after", "retry-after-ms", "x-ms-retry-after-ms")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


@dataclass(frozen=True)
class Exchange:
    """One request and its response, with their bodies parsed."""

    row: Row
    generates: bool
    """Whether its address or its body shows that it asks a model to generate."""


def is_exchange(row: Row) -> bool:
    """Return whether a row's keys are those of a recorded exchange."""
    return is_like_an_exchange(row) and "headers" in row["response"]


def is_like_an_exchange(row: Row) -> bool:
    """Return whether a row has an exchange's address and status, as an access log's may too."""
    request, response = row.get("request"), row.get("response")
    return (
        type(request) is dict
        and type(response) is dict
        and ("url" in request or "uri" in request)
        and not response.keys().isdisjoint(("status", "status_code", "code"))
    )


def status_of(row: Row) -> Any:
    """Return the status of a row for which `is_like_an_exchange` holds."""
    response = row["response"]
    status = response.get("status_code") or response.get("code") or response.get("status")
    return status.get("code") if type(status) is dict else status


def url_of(row: Row) -> str:
    """Return the address of a row for which `is_like_an_exchange` holds."""
    return str(row["request"].get("url") or row["request"].get("uri"))


def as_exchange(row: Row) -> Exchange:
    """Return a row for which `is_like_an_exchange` holds as an exchange."""
    request, response = row["request"], row["response"]
    url = url_of(row)
    sent, answer = _body(request), _body(response)
    sent = sent if type(sent) is dict else {}
    if named := _MODEL_IN_URL.search(url):
        sent = {"model": unquote(named[1] or named[2])} | sent
    status = status_of(row)
    at = row.get("startedDateTime") or row.get("recorded_at") or _header(response, "date")
    # In HAR, `time` is how long it took.
    known = {key: value for key, value in row.items() if key != "time" or not is_exchange(row)}
    known |= {"request": sent, "response": answer, "status_code": status, "logged_at": at}
    known["request_url"] = url
    if "startedDateTime" in row and "time" in row:
        known["duration_ms"] = row["time"]
    if waits := {name: text for name in _WAIT_HEADERS if (text := _header(response, name))}:
        known["response_headers"] = waits | {"date": _header(response, "date")}
    if as_text(status).startswith(("4", "5")) and type(answer) is dict:
        known.setdefault("error_message", answer.get("message"))
    # Bedrock counts in headers, whatever the model's own body is like.
    if output := _header(response, "x-amzn-bedrock-output-token-count"):
        known["input_token_count"] = _header(response, "x-amzn-bedrock-input-token-count")
        known["output_token_count"] = output
    has_prompt = "messages" in sent or "contents" in sent or "anthropic_version" in sent
    is_post = as_text(request.get("method", "post")).lower() == "post"
    counts_tokens = re.search(r"(?i)count[_-]?tokens|tokenize|threads|embed", url)
    return Exchange(
        known,
        is_post and not counts_tokens and bool(_GENERATES.search(url) or has_prompt or output),
    )


def _body(message: Row) -> Any:
    holders = (message.get(key) for key in ("parsed_body", "body", "postData", "content"))
    body = next((holder for holder in holders if holder), None)
    if type(body) is dict and body.keys() == {"type", "content"}:
        body = body["content"]
    elif type(body) is dict and (text := body.get("string") or body.get("text")):
        if type(text) in (str, bytes):
            body = _from_base64(text) if body.get("encoding") == "base64" else text
    elif type(body) is dict and type(body.get("base64_string")) is str:
        body = _from_base64(body["base64_string"])
    if type(body) is bytes:
        with suppress(zlib.error):
            body = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(body, MAX_BODY_BYTES)
        body = body.decode(errors="replace")
    if type(body) is not str:
        return body
    if body.startswith("\0"):
        return [_amazon_event(*found) for found in _AMAZON_EVENT.findall(body)]
    return opened(body)


def _amazon_event(name: str, payload: str) -> Any:
    event = opened(payload)
    if name == "chunk" and type(event) is dict:
        return opened(_from_base64(event.get("bytes")).decode(errors="replace"))
    return {name: event}


def _from_base64(text: Any) -> bytes:
    try:
        return base64.b64decode(text)
    except (ValueError, TypeError):
        return b""


def _header(message: Row, name: str) -> Any:
    """Return a header's first value. A cassette has them in an object, and HAR in a list."""
    headers = message.get("headers")
    if type(headers) is list:
        headers = {str(h.get("name")): h.get("value") for h in headers if type(h) is dict}
    named = headers.items() if type(headers) is dict else ()
    found = next((value for key, value in named if str(key).lower() == name), None)
    return found[0] if type(found) is list and found else found
