"""Makes one call with a real SDK for each case on standard input, and prints what each gave."""

import json
import os
import sys

import anthropic
import openai
import pydantic
from google import genai

HI = [{"role": "user", "content": "Hi"}]
# Every field of a response must be as the SDK's own types declare it.
STRICT = {"max_retries": 0, "_strict_response_validation": True}
# Making a client with a TLS context of its own takes far longer than a call.
HTTP = {sdk: sdk.DefaultHttpxClient() for sdk in (openai, anthropic)}


class Order(pydantic.BaseModel):
    number: int


SCHEMA = Order.model_json_schema() | {"additionalProperties": False}


def chat(stream, with_tool):
    client = openai.OpenAI(**STRICT, http_client=HTTP[openai], timeout=0.5 if SLOW else 30)
    tool = {"name": "find", "parameters": SCHEMA}
    asked = {"model": "m", "messages": HI, "max_completion_tokens": 50}
    asked |= {"tools": [{"type": "function", "function": tool}]} if with_tool else {}
    if not stream:
        [choice] = client.chat.completions.create(**asked).choices
        calls = choice.message.tool_calls
        return choice.finish_reason, calls[
            0
        ].function.arguments if calls else choice.message.content
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.chat.completions.create(**asked, **options)
    assert last.usage.prompt_tokens
    deltas = [chunk.choices[0].delta for chunk in chunks]
    pieces = (it.tool_calls[0].function.arguments if it.tool_calls else it.content for it in deltas)
    return chunks[-1].choices[0].finish_reason, "".join(filter(None, pieces))


def responses(stream, with_tool):
    client = openai.OpenAI(**STRICT, http_client=HTTP[openai])
    asked = {"model": "m", "input": "Hi", "max_output_tokens": 50}
    tool = {"type": "function", "name": "find", "parameters": SCHEMA}
    asked |= {"tools": [tool]} if with_tool else {}
    if stream:
        with client.responses.stream(**asked) as events:
            response = list(events)[-1].response
    else:
        response = client.responses.create(**asked)
    reason = response.incomplete_details.reason if response.incomplete_details else response.status
    return reason, response.output[0].arguments if with_tool else response.output_text


def messages(stream, with_tool):
    client = anthropic.Anthropic(**STRICT, http_client=HTTP[anthropic])
    asked = {"model": "m", "messages": HI, "max_tokens": 50}
    asked |= {"tools": [{"name": "find", "input_schema": SCHEMA}]} if with_tool else {}
    if stream:
        with client.messages.stream(**asked) as events:
            message = events.get_final_message()
    else:
        message = client.messages.create(**asked)
    texts = (json.dumps(block.input) if with_tool else block.text for block in message.content)
    return message.stop_reason, "".join(texts)


def gemini(stream, with_tool):
    config = {"max_output_tokens": 50}
    tool = {"function_declarations": [{"name": "find", "parameters_json_schema": SCHEMA}]}
    asked = {
        "model": "m",
        "contents": "Hi",
        "config": config | ({"tools": [tool]} if with_tool else {}),
    }
    with genai.Client() as client:
        models = client.models
        chunks = (
            [*models.generate_content_stream(**asked)]
            if stream
            else [models.generate_content(**asked)]
        )
    texts = (json.dumps(it.function_calls[0].args) if with_tool else it.text for it in chunks)
    return chunks[-1].candidates[0].finish_reason.value, "".join(filter(None, texts))


for case in json.load(sys.stdin):
    os.environ.update(case["environment"])
    SLOW = case["outcome"] == "timeout"
    try:
        reason, text = globals()[case["client"]](case["stream"], case["outcome"] == "tool_call")
        print(json.dumps({"reason": reason, "text": text or ""}))
    except Exception as error:
        headers = getattr(getattr(error, "response", None), "headers", {})
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        seen = {"error": type(error).__name__, "message": str(error), "status": status}
        print(json.dumps(seen | {"wait": headers.get("retry-after")}))
