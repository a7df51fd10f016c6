"""Seeded LiteLLM configs, requests to send through them, and small changes to each config."""

import json

GROUPS = ("chat", "backup", "big", "safe", "cheap", "spare", "last")
OUTCOMES = {
    "500": 9,
    "429": 8,
    "503": 3,
    "502": 1,
    "408": 2,
    "504": 1,
    "409": 1,
    "400": 3,
    "context": 3,
    "policy": 3,
    "401": 2,
    "403": 1,
    "404": 1,
    "422": 1,
    "413": 1,
    "stop": 3,
    "length": 1,
    "content_filter": 3,
}
POLICIES = (
    *("BadRequest", "Authentication", "Timeout", "RateLimit", "ContentPolicyViolation"),
    *("InternalServer", "ServiceUnavailable", "NotFound"),
)
LISTS = ("fallbacks", "context_window_fallbacks", "content_policy_fallbacks")


def deployment(group, model, **parameters):
    return {"model_name": group, "litellm_params": {"model": f"openai/{model}", **parameters}}


def random_config(chance):
    """A config whose every decision can be known from the log, and the names that it serves."""
    names = list(GROUPS[: chance.randint(2, len(GROUPS))])
    models = [
        deployment(group, f"{group}-{number}", **own)
        for group in names
        for own in [{"num_retries": chance.randint(0, 3)} if chance.random() < 0.1 else {}]
        for number in range(chance.choice([1, 1, 2, 3]))
    ]
    router, module = {"disable_cooldowns": True}, {}
    if chance.random() < 0.3:
        router["model_group_alias"] = {"fast": chance.choice(names), "smart": chance.choice(names)}
        names += ["fast", "smart"]
    if chance.random() < 0.3:
        models += [deployment("openai/*", "*")] * chance.randint(1, 2)
        names += ["openai/one", "openai/two"]
    config = {"model_list": models, "router_settings": router, "litellm_settings": module}
    for setting in SETTINGS:
        for _ in range(chance.choice([0, 1, 1, 1, 2] if setting in USUAL else [0, 0, 1])):
            assign(config, setting, chance, names)
    return config, names


def assign(config, setting, chance, names):
    in_module = "policy" not in setting.removesuffix("_policy_fallbacks") and chance.random() < 0.3
    section = config["litellm_settings" if in_module else "router_settings"]
    section[setting] = SETTINGS[setting](chance, names)


def changed(config, chance, names):
    other = json.loads(json.dumps(config))
    assign(other, chance.choice([*SETTINGS, *USUAL]), chance, names)
    return other


def with_hidden_causes(config, chance):
    """The same, with cooldowns or other settings whose effect no log row shows."""
    other = json.loads(json.dumps(config))
    other["router_settings"]["disable_cooldowns"] = chance.random() < 0.2
    if chance.random() < 0.4:
        other["router_settings"]["allowed_fails"] = chance.randint(0, 3)
    if chance.random() < 0.3:
        setting = chance.choice(["order", "num_retries"])
        other["model_list"] += [deployment("chat", f"chat-{n}", **{setting: n}) for n in (1, 2)]
    return other


def random_requests(chance, names, count):
    return [
        {
            "model": chance.choice([names[0], chance.choice(names)]),
            "outcomes": chance.choices(list(OUTCOMES), OUTCOMES.values(), k=chance.randint(1, 14)),
        }
        for _ in range(count)
    ]


def some(chance, names, most):
    return chance.sample(names, chance.randint(1, min(most, len(names))))


def lists(chance, names):
    return [{key: some(chance, names, 3)} for key in some(chance, ["*", names[0], *names], 4)]


def policy(chance, _):
    keys = [*(f"{name}ErrorRetries" for name in POLICIES), "DefaultRetries"]
    return {key: chance.randint(0, 3) for key in some(chance, keys, 4)}


SETTINGS = {
    "num_retries": lambda chance, _: chance.randint(0, 3),
    "max_fallbacks": lambda chance, _: chance.randint(0, 3),
    **dict.fromkeys(LISTS, lists),
    "default_fallbacks": lambda chance, names: some(chance, names, 2),
    "retry_policy": policy,
    "model_group_retry_policy": lambda chance, names: {
        group: policy(chance, names) for group in some(chance, names, 2)
    },
}
USUAL = ("num_retries", "fallbacks")
