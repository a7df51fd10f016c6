"""The environment of the replayed code: pointed at the stand-in, and with no provider's key."""

import re
from collections.abc import Mapping

from substrate_pipeline.replay.scenarios import Scenario

DUMMY_KEY = "substrate-dummy-key"
# The names that end in `_API_BASE` are LiteLLM's and LangChain's.
_BASE_URLS = {
    "SUBSTRATE_BASE_URL": "",
    "OPENAI_BASE_URL": "/v1",
    "OPENAI_API_BASE": "/v1",
    "ANTHROPIC_BASE_URL": "",
    "ANTHROPIC_API_BASE": "",
    "GOOGLE_GEMINI_BASE_URL": "",
    "GEMINI_API_BASE": "/v1beta",
}
_ALWAYS_SET = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
_PROVIDERS = (
    "OPENAI|ANTHROPIC|CLAUDE|GEMINI|GOOGLE|VERTEX|AZURE|AWS|BEDROCK|HF|HUGGING|OPENROUTER|LITELLM"
    "|MISTRAL|COHERE|GROQ|TOGETHER|FIREWORKS|DEEPSEEK|XAI|PERPLEXITY|REPLICATE|DATABRICKS|LLM"
)
_NAME_OF_A_KEY = re.compile(
    r"(?i)API_?(KEY|TOKEN(?!S))"
    rf"|(^|_)({_PROVIDERS})\w*(KEYS?|TOKEN|SECRET|CREDENTIALS)(_|$)"
)
# A key may be under any name, or inside a JSON setting. A folder's name is none.
_KEY = re.compile(r"(?<![\w/.-])(sk-|AIza|xai-|gsk_|hf_|pplx-|r8_|nvapi-|ABSK)[\w-]{16,}")


def overrides(inherited: Mapping[str, str], scenario: Scenario, url: str) -> dict[str, str]:
    """Return the variables to set, on top of the inherited ones, for one run of a scenario."""
    without_keys = {name: _KEY.sub(DUMMY_KEY, value) for name, value in inherited.items()}
    not_proxied = inherited.get("no_proxy") or inherited.get("NO_PROXY") or "localhost"
    return {
        **{name: value for name, value in without_keys.items() if value != inherited[name]},
        **dict.fromkeys((*filter(_NAME_OF_A_KEY.search, inherited), *_ALWAYS_SET), DUMMY_KEY),
        **{name: url + path for name, path in _BASE_URLS.items()},
        **dict.fromkeys(("NO_PROXY", "no_proxy"), f"{not_proxied},127.0.0.1"),
        "SUBSTRATE_MODEL": scenario.asked_model,
        "SUBSTRATE_MAX_TOKENS": str(scenario.asked_budget),
    }
