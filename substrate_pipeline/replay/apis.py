"""The APIs that the stand-in speaks: how each is asked, and how it words an answer."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from substrate_pipeline.replay import api_errors

Json = dict[str, Any]
END_OF_CHAT = "[DONE]"


@dataclass(frozen=True)
class Answer:
    """An answer that is yet to be put into one API's words."""

    id: str
    model: str
    reason: str
    text: str | None
    tool: str | None
    """If given, `text` is the arguments of a call of this tool."""
    input_tokens: int
    output_tokens: int
    reports_usage: bool
    """Whether a chat stream was asked to end with its counts."""

    @property
    def pieces(self) -> list[str]:
        """Its text in two parts, so that a stream can be cut between them."""
        text = self.text or ""
        return [text[: len(text) // 2], text[len(text) // 2 :]]


@dataclass(frozen=True)
class Api:
    """One wire format. A path in a request's body has dots between its keys."""

    contract: str
    """Its name in `contracts.toml`."""
    url: str
    """A pattern for the end of its URLs."""
    budget: tuple[str, ...]
    json_schema: tuple[str, ...]
    json_mode: tuple[str, ...]
    """Paths whose value holds `json` if JSON is asked for."""
    reasons: Mapping[str, str]
    """Its usual finish reason for each meaning."""
    whole: Callable[[Answer], Json]
    events: Callable[[Answer], list[Any]]
    error: Callable[[int, str | None, bool], Json]
    """Gives the body for a status, its cause, and whether the client is asked to wait."""
    id_header: str = "x-request-id"
    names_events: bool = False


def _chat_usage(it: Answer) -> Json:
    counts = {"prompt_tokens": it.input_tokens, "completion_tokens": it.output_tokens}
    return counts | {"total_tokens": sum(counts.values())}


def _chat_body(it: Answer, kind: str, *choices: Json) -> Json:
    listed = [{"index": 0, "logprobs": None, "finish_reason": None} | each for each in choices]
    head = {"id": f"chatcmpl-{it.id}", "object": kind, "created": int(time.time())}
    return head | {"model": it.model, "choices": listed}


def _chat_tool_call(it: Answer, arguments: str | None) -> Json:
    function = {"name": it.tool, "arguments": arguments}
    return {"id": f"call_{it.id}", "type": "function", "function": function}


def _chat(it: Answer) -> Json:
    message: Json = {"role": "assistant", "content": it.text, "refusal": None}
    if it.tool:
        message |= {"content": None, "tool_calls": [_chat_tool_call(it, it.text)]}
    choice = {"message": message, "finish_reason": it.reason}
    return _chat_body(it, "chat.completion", choice) | {"usage": _chat_usage(it)}


def _chat_events(it: Answer) -> list[Any]:
    deltas: list[Json] = [{"content": piece} for piece in ("", *it.pieces)]
    if it.tool:
        calls = [_chat_tool_call(it, ""), *({"function": {"arguments": p}} for p in it.pieces)]
        deltas = [{"tool_calls": [{"index": 0} | call]} for call in calls]
    deltas[0]["role"] = "assistant"
    choices: list[Json] = [
        *({"delta": delta} for delta in deltas),
        {"delta": {}, "finish_reason": it.reason},
    ]
    chunks = [_chat_body(it, "chat.completion.chunk", choice) for choice in choices]
    if it.reports_usage:
        chunks.append(_chat_body(it, "chat.completion.chunk") | {"usage": _chat_usage(it)})
    return [*chunks, END_OF_CHAT]


def _response(it: Answer) -> Json:
    is_a_status = it.reason in ("completed", "failed", "cancelled", "queued", "in_progress")
    status = it.reason if is_a_status else "incomplete"
    item: Json = {"id": f"msg_{it.id}", "type": "message", "role": "assistant"}
    item["content"] = [{"type": "output_text", "text": it.text or "", "annotations": []}]
    if it.tool:
        item = {"id": f"fc_{it.id}", "type": "function_call", "call_id": f"call_{it.id}"}
        item |= {"name": it.tool, "arguments": it.text}
    failure = {"code": "server_error", "message": "The model failed to generate a response."}
    return {
        "id": f"resp_{it.id}",
        "object": "response",
        "created_at": int(time.time()),
        "model": it.model,
        "status": status,
        "error": failure if status == "failed" else None,
        "incomplete_details": None if is_a_status else {"reason": it.reason},
        "output": [item | {"status": "completed" if status == "completed" else "incomplete"}],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": it.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": it.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": it.input_tokens + it.output_tokens,
        },
    }


def _response_events(it: Answer) -> list[Any]:
    whole = _response(it)
    [item] = whole["output"]
    begun = whole | dict.fromkeys(("error", "incomplete_details", "usage"))
    at: Json = {"item_id": item["id"], "output_index": 0}
    inner: list[tuple[str, Json]]
    if it.tool:
        empty: Json = {"arguments": ""}
        inner = [("function_call_arguments.delta", at | {"delta": piece}) for piece in it.pieces]
        inner += [("function_call_arguments.done", at | {"name": it.tool, "arguments": it.text})]
    else:
        empty, at, [part] = {"content": []}, at | {"content_index": 0}, item["content"]
        inner = [
            ("content_part.added", at | {"part": part | {"text": ""}}),
            *(("output_text.delta", at | {"delta": piece, "logprobs": []}) for piece in it.pieces),
            ("output_text.done", at | {"text": part["text"], "logprobs": []}),
            ("content_part.done", at | {"part": part}),
        ]
    ending = whole["status"] if whole["status"] in ("completed", "failed") else "incomplete"
    events = [
        ("created", {"response": begun | {"status": "in_progress", "output": []}}),
        ("output_item.added", {"output_index": 0, "item": item | empty}),
        *inner,
        ("output_item.done", {"output_index": 0, "item": item}),
        (ending, {"response": whole}),
    ]
    return [
        {"type": f"response.{name}", "sequence_number": number} | data
        for number, (name, data) in enumerate(events)
    ]


def _message(it: Answer) -> Json:
    block: Json = {"type": "text", "text": it.text or ""}
    if it.tool:
        block = {"type": "tool_use", "id": f"toolu_{it.id}", "name": it.tool}
        block["input"] = json.loads(it.text or "{}")
    return {
        "id": f"msg_{it.id}",
        "type": "message",
        "role": "assistant",
        "model": it.model,
        "content": [block] if it.text else [],
        "stop_reason": it.reason,
        "stop_sequence": None,
        "usage": {"input_tokens": it.input_tokens, "output_tokens": it.output_tokens},
    }


def _message_events(it: Answer) -> list[Any]:
    whole = _message(it)
    usage = whole["usage"] | {"output_tokens": 1}
    begun: Json = whole | {"content": [], "stop_reason": None, "usage": usage}
    events: list[Json] = [{"type": "message_start", "message": begun}]
    kind, key = ("input_json_delta", "partial_json") if it.tool else ("text_delta", "text")
    for block in whole["content"]:
        empty = {**block, "input": {}} if it.tool else {**block, "text": ""}
        events.append({"type": "content_block_start", "index": 0, "content_block": empty})
        deltas = ({"type": kind, key: piece} for piece in it.pieces)
        events += ({"type": "content_block_delta", "index": 0, "delta": d} for d in deltas)
        events.append({"type": "content_block_stop", "index": 0})
    ending = {"stop_reason": it.reason, "stop_sequence": None}
    events.append({"type": "message_delta", "delta": ending, "usage": whole["usage"]})
    return [*events, {"type": "message_stop"}]


def _generation(it: Answer, text: str | None, reason: str | None) -> Json:
    part: Json = {"text": text}
    if it.tool and text:
        part = {"functionCall": {"name": it.tool, "args": json.loads(text)}}
    candidate: Json = {"index": 0, **({"finishReason": reason} if reason else {})}
    if text is not None:
        candidate["content"] = {"role": "model", "parts": [part]}
    counts = {"promptTokenCount": it.input_tokens, "candidatesTokenCount": it.output_tokens}
    return {
        "candidates": [candidate],
        "usageMetadata": counts | {"totalTokenCount": sum(counts.values())},
        "modelVersion": it.model,
        "responseId": it.id,
    }


def _generation_events(it: Answer) -> list[Any]:
    if it.tool or not it.text:
        return [_generation(it, it.text, it.reason)]
    return [_generation(it, it.pieces[0], None), _generation(it, it.pieces[1], it.reason)]


def _reasons(*words: str) -> dict[str, str]:
    return dict(zip(("stop", "length", "tool_call", "filtered", "error"), words, strict=True))


CHAT = Api(
    "openai",
    url=r"(?:/deployments/(?P<model>[^/]+))?/chat/completions",
    budget=("max_completion_tokens", "max_tokens"),
    json_schema=("response_format.json_schema.schema",),
    json_mode=("response_format.type",),
    reasons=_reasons("stop", "length", "tool_calls", "content_filter", "error"),
    whole=_chat,
    events=_chat_events,
    error=api_errors.openai,
)
RESPONSES = Api(
    "openai_responses",
    url="/responses",
    budget=("max_output_tokens",),
    json_schema=("text.format.schema",),
    json_mode=("text.format.type",),
    reasons=_reasons("completed", "max_output_tokens", "completed", "content_filter", "failed"),
    whole=_response,
    events=_response_events,
    error=api_errors.openai,
    names_events=True,
)
MESSAGES = Api(
    "anthropic",
    url="/messages",
    budget=("max_tokens",),
    json_schema=("output_config.format.schema", "output_format.schema"),
    json_mode=(),
    reasons=_reasons("end_turn", "max_tokens", "tool_use", "refusal", "server_timeout"),
    whole=_message,
    events=_message_events,
    error=api_errors.anthropic,
    id_header="request-id",
    names_events=True,
)
GEMINI = Api(
    "gemini",
    url=r"/models/(?P<model>.+):(?:generateContent|(?P<stream>streamGenerateContent))",
    budget=("generation_config.max_output_tokens",),
    json_schema=("generation_config.response_json_schema", "generation_config.response_schema"),
    json_mode=("generation_config.response_mime_type",),
    reasons=_reasons("STOP", "MAX_TOKENS", "STOP", "SAFETY", "MALFORMED_RESPONSE"),
    whole=lambda it: _generation(it, it.text, it.reason),
    events=_generation_events,
    error=api_errors.gemini,
)
APIS = (CHAT, RESPONSES, MESSAGES, GEMINI)
