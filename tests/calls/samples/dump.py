"""Writes the samples beside it from the providers' own types. README.md says how to run it."""

import json
from pathlib import Path

import anthropic.types as anthropic
import botocore.parsers
import botocore.session
import botocore.validate
import cohere
import litellm
import ollama
import openai.types.chat as chat
import openai.types.responses as responses
from anthropic.types.messages import MessageBatchIndividualResponse
from google.genai import types as gemini
from mistralai.client import models as mistral
from pydantic import TypeAdapter

CLAUDE, CREATED = "claude-sonnet-4-5-20250929", 1780000000


def write(name, rows):
    text = "".join(json.dumps(row, default=str) + "\n" for row in rows)
    Path(__file__).with_name(f"{name}.jsonl").write_text(text)


def dump(name, kind, *rows, **options):
    write(name, [TypeAdapter(kind).validate_python(row).model_dump(**options) for row in rows])


def message(id_, reason, content, output=20):
    cache = {"cache_read_input_tokens": 900, "cache_creation_input_tokens": 96}
    usage = {"input_tokens": 4, "output_tokens": output, **cache}
    row = {"id": id_, "type": "message", "role": "assistant", "model": CLAUDE}
    return row | {"content": content, "stop_reason": reason, "usage": usage}


def dump_anthropic():
    text = [{"type": "text", "text": "Eight."}]
    tool = [{"type": "tool_use", "id": "toolu_1", "name": "count", "input": {}}]
    whole = message("msg_1", "end_turn", text), message("msg_2", "tool_use", tool)
    dump("anthropic", anthropic.Message, *whole)
    dump(
        "anthropic_events",
        anthropic.RawMessageStreamEvent,
        {"type": "message_start", "message": message("msg_3", None, [], 1)},
        {"type": "content_block_start", "index": 0, "content_block": text[0]},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "."}},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "max_tokens"},
            "usage": {"output_tokens": 20},
        },
        {"type": "message_stop"},
    )
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    results = [
        {"type": "succeeded", "message": message("msg_4", "end_turn", text)},
        {"type": "errored", "error": error},
        {"type": "canceled"},
        {"type": "expired"},
    ]
    rows = [{"custom_id": f"job-{n}", "result": result} for n, result in enumerate(results)]
    dump("anthropic_batch", MessageBatchIndividualResponse, *rows)


def completion(id_, model, reason, kind="chat.completion"):
    answer = {"role": "assistant", "content": "Eight."}
    choice = {
        "index": 0,
        "finish_reason": reason,
        "delta" if "chunk" in kind else "message": answer,
    }
    usage = {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}
    row = {"id": id_, "object": kind, "created": CREATED, "model": model}
    return row | {"choices": [choice], "usage": usage}


def response(id_, status, **more):
    text = {"type": "output_text", "text": "Eight.", "annotations": []}
    item = {"id": "m", "type": "message", "role": "assistant", "status": "completed"}
    usage = {
        "input_tokens": 1000,
        "input_tokens_details": {"cached_tokens": 900, "cache_write_tokens": 0},
        "output_tokens": 20,
        "output_tokens_details": {"reasoning_tokens": 12},
        "total_tokens": 1020,
    }
    row = {"id": id_, "object": "response", "created_at": CREATED, "model": "gpt-5-2025-08-07"}
    row |= {"status": status, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    if status in ("completed", "incomplete"):
        return row | {"output": [item | {"content": [text]}], "usage": usage} | more
    return row | {"output": []} | more


def dump_openai():
    cut = {"incomplete_details": {"reason": "max_output_tokens"}, "max_output_tokens": 20}
    failure = {"code": "server_error", "message": "The server had an error."}
    whole = [response("resp_1", "completed"), response("resp_2", "incomplete", **cut)]
    dump("responses", responses.Response, *whole, response("resp_3", "failed", error=failure))
    delta = {"item_id": "m", "output_index": 0, "content_index": 0, "delta": ".", "logprobs": []}
    events = [
        {"type": "response.created", "response": response("resp_4", "in_progress")},
        {"type": "response.output_text.delta", **delta},
        {"type": "response.completed", "response": response("resp_4", "completed")},
        {"type": "response.created", "response": response("resp_5", "in_progress")},
        {"type": "error", **failure},
    ]
    numbered = [event | {"sequence_number": n} for n, event in enumerate(events)]
    dump("responses_events", responses.ResponseStreamEvent, *numbered)

    body = chat.ChatCompletion(**completion("chatcmpl-1", "gpt-4o-2024-08-06", "stop")).model_dump()
    outcomes = [
        {"response": {"status_code": 200, "request_id": "a", "body": body}, "error": None},
        {"response": {"status_code": 500, "request_id": "b", "body": {"error": failure}}},
        {"response": None, "error": {"code": "batch_expired", "message": "Not run in time."}},
    ]
    lines = [{"id": f"batch_req_{n}", "custom_id": f"job-{n}"} | o for n, o in enumerate(outcomes)]
    write("openai_batch", lines)

    aborted = completion("chatcmpl-2", "Qwen/Qwen3-8B", "stop") | {"prompt_logprobs": None}
    aborted["choices"][0]["stop_reason"] = 151645
    served = chat.ChatCompletion(**aborted)
    served.choices[0].finish_reason = "abort"
    write("vllm", [served.model_dump(warnings=False)])

    first = completion("chatcmpl-3", "gpt-4o", None, "chat.completion.chunk")
    last = completion("chatcmpl-3", "gpt-4o", "stop", "chat.completion.chunk")
    chunks = first | {"usage": None}, last | {"usage": None}, last | {"choices": []}
    dump("openai_chunks", chat.ChatCompletionChunk, *chunks)


def dump_gemini():
    usage = {"prompt_token_count": 1000, "cached_content_token_count": 900}
    usage |= {"candidates_token_count": 8, "thoughts_token_count": 12, "total_token_count": 1020}
    content = {"role": "model", "parts": [{"text": "Eight."}]}
    row = {"model_version": "gemini-2.5-flash", "create_time": "2026-05-28T20:26:40Z"}
    for name, alias in (("gemini_snake", False), ("gemini_camel", True)):
        answered = row | {"response_id": f"{name}-1", "usage_metadata": usage}
        dump(
            name,
            gemini.GenerateContentResponse,
            answered | {"candidates": [{"content": content}]},
            answered | {"candidates": [{"content": content, "finish_reason": "STOP"}]},
            row | {"prompt_feedback": {"block_reason": "SAFETY"}},
            by_alias=alias,
        )


def dump_bedrock():
    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    usage = {"inputTokens": 4, "outputTokens": 20, "totalTokens": 1020}
    usage |= {"cacheReadInputTokens": 900, "cacheWriteInputTokens": 96}
    counted = {"usage": usage, "metrics": {"latencyMs": 412}}
    output = {"message": {"role": "assistant", "content": [{"text": "Eight."}]}}
    body = json.dumps({"output": output, "stopReason": "end_turn"} | counted).encode()
    reply = {"status_code": 200, "headers": {"x-amzn-requestid": "bedrock-1"}, "body": body}
    shape = service.operation_model("Converse").output_shape
    write("bedrock", [botocore.parsers.create_parser("rest-json").parse(reply, shape)])
    events = [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockDelta": {"delta": {"text": "Eight."}, "contentBlockIndex": 0}},
        {"messageStop": {"stopReason": "guardrail_intervened"}},
        {"metadata": counted},
    ]
    for event in events:
        botocore.validate.validate_parameters(event, service.shape_for("ConverseStreamOutput"))
    write("bedrock_events", events)


def dump_cohere():
    tokens = {"input_tokens": 1000, "output_tokens": 20}
    usage = {"tokens": tokens, "billed_units": {"input_tokens": 7, "output_tokens": 19}}
    answer = {"role": "assistant", "content": [{"type": "text", "text": "Eight."}]}
    second = {"id": "cohere-1", "finish_reason": "COMPLETE", "message": answer, "usage": usage}
    dump("cohere_v2", cohere.V2ChatResponse, second)
    first = {"generation_id": "cohere-2", "text": "Eight.", "finish_reason": "ERROR_LIMIT"}
    dump("cohere_v1", cohere.NonStreamedChatResponse, first | {"meta": usage})
    dump(
        "cohere_events",
        cohere.V2ChatStreamResponse,
        {"type": "message-start", "id": "cohere-3"},
        {"type": "content-delta", "index": 0, "delta": {"message": {"content": {"text": "."}}}},
        {"type": "message-end", "delta": {"finish_reason": "MAX_TOKENS", "usage": usage}},
    )


def dump_others():
    row = completion("mistral-1", "mistral-large-latest", "model_length")
    dump("mistral", mistral.ChatCompletionResponse, row)
    chunk = completion("mistral-2", "mistral-large-latest", "stop", "chat.completion.chunk")
    dump("mistral_events", mistral.CompletionEvent, {"data": chunk})

    row = {"model": "llama3.2", "created_at": "2026-05-28T20:26:40.123456789Z"}
    done = row | {"done": True, "prompt_eval_count": 1000, "eval_count": 20}
    text, no_text = ({"message": {"role": "assistant", "content": c}} for c in ("Eight.", ""))
    stream = row | text | {"done": False}, done | no_text | {"done_reason": "length"}
    dump("ollama_chat", ollama.ChatResponse, *stream)
    loaded = row | {"done": True, "done_reason": "load", "response": ""}
    generated = done | {"done_reason": "stop", "response": '{"error": "an answer in JSON"}'}
    dump("ollama_generate", ollama.GenerateResponse, loaded, generated)

    row = completion("chatcmpl-4", "gemini-2.5-flash", "MALFORMED_FUNCTION_CALL")
    mapped = litellm.ModelResponse(**row).model_dump()
    payload = {"id": row["id"], "call_type": "completion", "custom_llm_provider": "gemini"}
    payload |= {"model": row["model"], "startTime": CREATED + 0.5, "status": "success"}
    write("litellm_native", [payload | row["usage"] | {"response": mapped}])


if __name__ == "__main__":
    for dumper in (
        dump_anthropic,
        dump_openai,
        dump_gemini,
        dump_bedrock,
        dump_cohere,
        dump_others,
    ):
        dumper()
