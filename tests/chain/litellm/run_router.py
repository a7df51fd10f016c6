"""Runs LiteLLM's own Router against a stand-in server on 127.0.0.1, and keeps what it logs.

Run it with a Python that has LiteLLM: `python run_router.py CASES.json FOLDER`. A case has a
`name`, a `config` and `requests`, each with a `model` and the `outcomes` of its attempts in order.
"""

import asyncio
import json
import logging
import os
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

os.environ |= {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
    "NO_PROXY": "127.0.0.1",
    **dict.fromkeys(("INITIAL_RETRY_DELAY", "MAX_RETRY_DELAY", "JITTER"), "0"),
}

import litellm
from aiohttp import web
from litellm.integrations.custom_logger import CustomLogger

ERRORS = {
    "400": (400, "invalid_value", "Invalid value for 'temperature'"),
    "context": (400, "context_length_exceeded", "This model's maximum context length is 8 tokens"),
    "policy": (400, "content_policy_violation", "invalid_request_error content_policy_violation"),
    "401": (401, "invalid_api_key", "Incorrect API key provided"),
    "403": (403, None, "Your project may not use this model"),
    "404": (404, "model_not_found", "The model does not exist"),
    "408": (408, None, "The request took too long"),
    "402": (402, None, "Add credit"),
    "409": (409, None, "Another request holds the lock"),
    "413": (413, None, "The request is too large"),
    "422": (422, None, "The request cannot be processed"),
    "429": (429, "rate_limit_exceeded", "Rate limit reached"),
    "500": (500, None, "The server had an error"),
    "502": (502, None, "Bad gateway"),
    "503": (503, None, "The engine is overloaded"),
    "504": (504, None, "The gateway gave up"),
}
LEFT_OUT = ("model_map_information", "cost_breakdown")
hits = Counter()
sleep = asyncio.sleep
# The Router's pauses between tries change no decision.
asyncio.sleep = lambda delay, *result: sleep(min(delay, 0.001) if delay < 10 else delay, *result)


async def answer(request):
    body = await request.json()
    key, *outcomes = body["messages"][0]["content"].split()
    outcome = outcomes[hits[key]] if hits[key] < len(outcomes) else "stop"
    hits[key] += 1
    if outcome in ERRORS:
        status, code, message = ERRORS[outcome]
        kind = "invalid_request_error" if status == 400 else "error"
        error = {"message": message, "type": kind, "code": code}
        return web.json_response({"error": error}, status=status)
    common = {"id": f"chatcmpl-{hits.total():016d}", "created": 1, "model": body["model"]}
    message = {"role": "assistant", "content": "ok"}
    usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
    if not body.get("stream"):
        choice = {"index": 0, "finish_reason": outcome, "message": message}
        return web.json_response(
            common | {"object": "chat.completion", "choices": [choice], "usage": usage}
        )
    chunks = [
        common | {"object": "chat.completion.chunk", "choices": [{"index": 0, **choice}]}
        for choice in ({"delta": message}, {"delta": {}, "finish_reason": outcome})
    ]
    if outcome.startswith("cut"):
        chunks[outcome == "cut_late" :] = [{"error": {"message": "Overloaded", "code": 503}}]
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    return web.Response(text=events, content_type="text/event-stream")


class Keeper(CustomLogger):
    def __init__(self):
        super().__init__()
        self.rows = []

    async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
        row = {k: v for k, v in kwargs["standard_logging_object"].items() if k not in LEFT_OUT}
        row["error_information"] = (row["error_information"] or {}) | {"traceback": ""}
        self.rows.append(row)

    async_log_failure_event = async_log_success_event


async def run_case(case, address, keeper, folder):
    config = json.loads(json.dumps(case["config"]))
    for deployment in config["model_list"]:
        deployment["litellm_params"] |= {"api_base": address, "api_key": "none"}
    # The proxy sets `litellm_settings` on the module, and hands `router_settings` to the Router.
    defaults = {key: getattr(litellm, key, None) for key in config.get("litellm_settings", {})}
    vars(litellm).update(config.get("litellm_settings", {}))
    litellm.callbacks, keeper.rows, before = [keeper], [], hits.total()
    router = litellm.Router(model_list=config["model_list"], **config.get("router_settings", {}))

    async def send(number, request):
        text = " ".join([f"{case['name']}-{number}", *request["outcomes"]])
        with suppress(Exception):
            response = await router.acompletion(
                model=request["model"],
                messages=[{"role": "user", "content": text}],
                litellm_trace_id=f"request-{number}",
                stream=request.get("stream", False),
            )
            if request.get("stream"):
                async for _ in response:
                    pass

    await asyncio.gather(*(send(*each) for each in enumerate(case["requests"])))
    # The callbacks run after the calls have returned.
    async with asyncio.timeout(60):
        while len(keeper.rows) < hits.total() - before:
            await asyncio.sleep(0.01)
    await asyncio.sleep(0.03)
    lines = (json.dumps(row, default=str) + "\n" for row in keeper.rows)
    (folder / f"{case['name']}.jsonl").write_text("".join(lines))
    router.retire()
    vars(litellm).update(defaults)


async def main(cases, folder):
    litellm.telemetry, litellm.suppress_debug_info = False, True
    logging.disable(logging.CRITICAL)
    server = web.Application()
    server.router.add_post("/{path:.*}", answer)
    runner = web.AppRunner(server)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    keeper = Keeper()
    for case in cases:
        await run_case(case, f"http://127.0.0.1:{runner.addresses[0][1]}/v1", keeper, folder)
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(main(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2])))
