"""One scenario as it is played: the reply to each call, and the record of those calls."""

import json
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

from substrate_pipeline.calls.contracts import ANY, documented_reasons
from substrate_pipeline.replay.api_errors import WAIT_SECONDS
from substrate_pipeline.replay.apis import END_OF_CHAT, GEMINI, RESPONSES, Answer, Api
from substrate_pipeline.replay.asking import Asked, first_at
from substrate_pipeline.replay.outcomes import IN_A_STREAM, Outcome, outcome
from substrate_pipeline.replay.scenarios import Scenario

MOST_CALLS = 50
# Most clients would wait for minutes, so only one that says it gives up sooner is kept waiting.
_LONGEST_SILENCE_SECONDS = 5
_TIMEOUT_HEADERS = ("x-stainless-read-timeout", "x-stainless-timeout", "x-server-timeout")
_INPUT_TOKENS, _OUTPUT_TOKENS = 20, 8


@dataclass(frozen=True)
class Call:
    """One call that the stand-in received. It holds nothing of the prompt but a hash."""

    at: datetime
    model: str | None
    max_tokens: int | None
    outcome: Outcome
    """What was served, which may be the nearest that the request allowed to the scenario's."""
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    deployment: str = ""
    prompt_hash: int | None = None
    is_streamed: bool = False
    sdk_retries: int = 0
    """How many tries the client library says that it made before this one."""

    def __str__(self) -> str:
        budget = "" if self.max_tokens is None else f" with {self.max_tokens:,} tokens"
        return f"{self.model or 'no model'}{budget}: {self.outcome.text}"


@dataclass(frozen=True)
class Reply:
    """What goes over the wire. With no status, not even a header does."""

    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    chunks: tuple[bytes, ...] = ()
    ending: Literal["complete", "hang up", "silence"] = "complete"


@dataclass
class Script:
    """Answers the k-th call with a scenario's k-th outcome, and any further one normally."""

    scenario: Scenario
    answer: str | None = None
    """The text of a normal answer, if the code needs a particular one."""
    on_too_many_calls: Callable[[], None] = lambda: None
    calls: list[Call] = field(default_factory=list)
    unknown_paths: list[str] = field(default_factory=list)

    def reply(self, asked: Asked, headers: Mapping[str, str]) -> Reply:
        """Record a call, and return what it gets."""
        if len(self.calls) >= MOST_CALLS:
            self.on_too_many_calls()
            return Reply(ending="hang up")
        served = _nearest(outcome(self.scenario.outcome_at(len(self.calls))), asked, headers)
        answer = self._answer(asked, served)
        call = Call(
            datetime.now(UTC),
            asked.model,
            asked.max_tokens,
            served,
            finish_reason=answer.reason if served.finish else None,
            input_tokens=answer.input_tokens if served.finish else None,
            output_tokens=answer.output_tokens if served.finish else None,
            deployment=asked.deployment,
            prompt_hash=asked.prompt_hash,
            is_streamed=asked.is_streamed,
            sdk_retries=int(_number(headers, "x-stainless-retry-count") or 0),
        )
        self.calls.append(call)
        return _reply(asked, served, answer)

    def _answer(self, asked: Asked, served: Outcome) -> Answer:
        finish, budget = served.finish or "stop", asked.max_tokens
        text: str | None = asked.text() if self.answer is None else self.answer
        tool, spent = None, min(_OUTPUT_TOKENS, budget or _OUTPUT_TOKENS)
        if finish == "tool_call":
            tool, text = asked.tool_call() or (None, text)
        elif finish == "length":
            text, spent = text and text[: (len(text) + 1) // 2], budget or spent
        elif served.text == "empty":
            text, spent = "", 0
        elif finish in ("filtered", "error"):
            text, spent = None, 0
        return Answer(
            secrets.token_hex(12),
            asked.model or self.scenario.asked_model,
            _reason(asked.api, finish, served.reason),
            text,
            tool,
            _INPUT_TOKENS,
            spent,
            bool(first_at(asked.body, "stream_options.include_usage")),
        )


def _nearest(due: Outcome, asked: Asked, headers: Mapping[str, str]) -> Outcome:
    """Return the outcome, or the nearest to it that this request could get from a provider."""
    if due.text == "timeout":
        patience = _number(headers, *_TIMEOUT_HEADERS)
        return due if patience and patience <= _LONGEST_SILENCE_SECONDS else outcome("504")
    if due.text == "unknown error":
        return outcome("500")
    if due.in_a_stream and not asked.is_streamed:
        return outcome(due.text.removesuffix(IN_A_STREAM))
    if due.finish == "tool_call" and not asked.tool_call():
        return outcome("stop")
    if due.text == "stop" and asked.needs_a_tool_call and asked.tool_call():
        return outcome("tool_call")
    return due


def _number(headers: Mapping[str, str], *names: str) -> float | None:
    for name in names:
        with suppress(KeyError, ValueError):
            if 0 <= (number := float(headers[name])) < 10**9:
                return number
    return None


def _reason(api: Api, finish: str, logged: str | None) -> str:
    """Return the logged finish reason, unless it is another API's word for what this one has."""
    if logged and (
        logged in documented_reasons(api.contract) or logged not in documented_reasons(ANY)
    ):
        # The Responses API has no word of its own for an answer that is whole.
        return api.reasons[finish] if api is RESPONSES and finish in api.reasons else logged
    return api.reasons.get(finish) or logged or "other"


def _reply(asked: Asked, served: Outcome, answer: Answer) -> Reply:
    if served.text in ("dropped", "timeout"):
        return Reply(ending="hang up" if served.text == "dropped" else "silence")
    api = asked.api
    headers = {api.id_header: f"req_{answer.id}", "content-type": "application/json"}
    error = served.status and api.error(served.status, served.cause, served.asks_to_wait)
    if error and not served.in_a_stream:
        headers |= {"retry-after": str(WAIT_SECONDS)} if served.asks_to_wait else {}
        return _whole(served.status, headers, error)
    if not asked.is_streamed:
        reply = _whole(200, headers, api.whole(answer))
        half = reply.chunks[0][: len(reply.chunks[0]) // 2]
        return reply if served.finish else replace(reply, chunks=(half,), ending="hang up")
    events = api.events(answer)
    if not served.finish:
        events = events[: (len(events) + 1) // 2] + ([_error_event(api, error)] if error else [])
    headers["content-type"] = "text/event-stream; charset=utf-8"
    chunks = tuple(_as_event(api, event) for event in events)
    return Reply(200, headers, chunks, "hang up" if served.text == "cut" else "complete")


def _whole(status: int | None, headers: Mapping[str, str], body: object) -> Reply:
    content = json.dumps(body).encode()
    return Reply(status, {**headers, "content-length": str(len(content))}, (content,))


def _error_event(api: Api, body: dict[str, Any]) -> dict[str, Any]:
    # The Responses API documents the error's fields at the top, and its SDKs look under `error`.
    return body | body["error"] | {"type": "error"} if api is RESPONSES else body


def _as_event(api: Api, data: Any) -> bytes:
    name = f"event: {data['type']}\n" if api.names_events else ""
    end = "\r\n\r\n" if api is GEMINI else "\n\n"
    return f"{name}data: {data if data == END_OF_CHAT else json.dumps(data)}{end}".encode()
