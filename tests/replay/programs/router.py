"""Makes one request through LiteLLM's own Router for each connection, and prints its port.

LiteLLM takes seconds to import, so the replayed command only hands its environment to this.
"""

import asyncio
import json
import logging
import os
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
import yaml

BASE_URLS = {
    "openai": "OPENAI_API_BASE",
    "anthropic": "ANTHROPIC_API_BASE",
    "gemini": "GEMINI_API_BASE",
}


async def ask(config, mode, environment):
    config = yaml.safe_load(Path(config).read_text())
    for deployment in config["model_list"]:
        settings = deployment["litellm_params"]
        address = environment[BASE_URLS[settings["model"].partition("/")[0]]]
        settings |= {"api_base": address, "api_key": environment["OPENAI_API_KEY"]}
    # A busy machine must not add time-outs of its own.
    settings = config["router_settings"] | {"timeout": 60}
    response = await litellm.Router(model_list=config["model_list"], **settings).acompletion(
        model=environment["SUBSTRATE_MODEL"],
        max_tokens=int(environment["SUBSTRATE_MAX_TOKENS"]),
        messages=[{"role": "user", "content": "Hi"}],
        stream=mode == "streamed",
    )
    if mode == "streamed":
        async for _ in response:
            pass


async def serve(reader, writer):
    try:
        await ask(*json.loads(await reader.read()))
    except Exception as error:
        writer.write(repr(error).encode())
    writer.close()


async def main():
    litellm.telemetry, litellm.suppress_debug_info = False, True
    logging.disable(logging.CRITICAL)
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
