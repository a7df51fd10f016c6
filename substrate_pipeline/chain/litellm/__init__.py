"""Compiles LiteLLM's `config.yaml` to a chain's rules. A test holds them to the real Router."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from substrate_pipeline.calls.error_classes import ERROR_CLASSES, PASSING
from substrate_pipeline.calls.model_names import fits
from substrate_pipeline.chain.litellm.config import (
    FROM_ENVIRONMENT,
    Deployment,
    Lists,
    LiteLLMConfig,
    Policy,
    read_config,
)
from substrate_pipeline.chain.rules.fallbacks import ANY_GROUP, DEEPEST

Table = dict[str, Any]

_DEFAULT_RETRIES, _DEFAULT_DEPTH = 2, 5
_MAY_PASS = [*PASSING, "409"]
# Later entries are more specific, and win.
_POLICY_COVERS = {
    "DefaultRetries": ERROR_CLASSES,
    "BadRequestErrorRetries": ("bad_request", "context_window", "content_policy"),
    "ContentPolicyViolationErrorRetries": ("content_policy",),
    "AuthenticationErrorRetries": ("401",),
    "NotFoundErrorRetries": ("404",),
    "TimeoutErrorRetries": ("timeout",),
    "RateLimitErrorRetries": ("rate_limit",),
    "InternalServerErrorRetries": ("500",),
    "ServiceUnavailableErrorRetries": ("503",),
}
# With these, the Router passes over deployments for reasons that no log row shows.
_SKIPPING = (
    *("enable_pre_call_checks", "optional_pre_call_checks", "enable_tag_filtering"),
    *("enable_health_check_routing", "provider_budget_config", "max_budget", "rpm", "tpm"),
)
# With these, it tries deployments or groups that the rest of the file does not say.
_REROUTING = ("enable_weighted_failover", "routing_groups", "model_alias_map")
_PROVIDERS = ("openai", "anthropic", "azure", "bedrock", "gemini", "vertex_ai", "openrouter")


def as_chain_file(path: Path) -> Table:
    """Return the chain file that a LiteLLM config stands for, as parsed TOML."""
    router = _Router(read_config(path))
    rules = [*router.filter_rules(), *router.retry_rules(), *router.fallback_rules()]
    return {"groups": router.groups(), "after": [*rules, *router.doubt_rules()]}


class _Router:
    """A config as the Router understands it."""

    def __init__(self, config: LiteLLMConfig) -> None:
        self._config, self._settings = config, config.router_settings
        self._deployments: dict[str, list[Deployment]] = defaultdict(list)
        for deployment in config.model_list:
            self._deployments[deployment.model_name].append(deployment)
        self._deployments |= {
            alias: self._deployments_of(group)
            for alias, group in self._settings.model_group_alias.items()
        }
        defaults = self._either("default_fallbacks")
        general = [*self._either("fallbacks"), *([{ANY_GROUP: defaults}] if defaults else [])]
        self._lists = self._by_group(general)
        self._by_error = {
            error: self._by_group(written)
            for error in ("context_window", "content_policy")
            if (written := self._either(f"{error}_fallbacks"))
        }

    def groups(self) -> dict[str, list[str]]:
        """Return each group's models. A model that is named in the environment becomes `*`."""
        if "store_model_in_db" in self._config.switched_on:
            return {}
        return {
            group: sorted({_model_of(deployment) for deployment in deployments})
            for group, deployments in self._deployments.items()
            if deployments
        }

    def filter_rules(self) -> Iterator[Table]:
        """A filtered answer counts as a failure only where there is somewhere to go after it."""
        if lists := self._by_error.get("content_policy"):
            yield {"rule": "give_up_on_filter", "lists": lists}
        elif ANY_GROUP in self._lists:
            yield {"rule": "give_up_on_filter"}

    def retry_rules(self) -> Iterator[Table]:
        """Yield the rule for any group, and then one for each set of groups that differs."""
        usual = self._retries("")
        alike: list[tuple[Table, list[str]]] = []
        # A pattern goes before a name, and a short pattern before a long one, as the last wins.
        names = {*self._deployments, *self._settings.model_group_retry_policy}
        for name in sorted(names, key=lambda name: ("*" not in name, len(name), name)):
            own = self._retries(name)
            under = [n for _, groups in alike for n in groups if fits(name, n)]
            same = next((groups for settings, groups in alike if settings == own), None)
            if same is not None and not under:
                same.append(name)
            elif own != usual or under:
                alike.append((own, [name]))
        yield {"rule": "retry_by_error", **usual}
        yield from ({"rule": "retry_by_error", **own, "groups": groups} for own, groups in alike)

    def fallback_rules(self) -> Iterator[Table]:
        """Yield the one rule for all kinds of fallback, if there are any."""
        if self._lists or self._by_error:
            depth = min(self._count("max_fallbacks", _DEFAULT_DEPTH), DEEPEST)
            lists = {"lists": self._lists, "by_error": self._by_error}
            yield {"rule": "fallbacks", **lists, "max_depth": depth}

    def doubt_rules(self) -> Iterator[Table]:
        """Yield a rule for each setting that makes an outcome depend on more than the log."""
        on = self._config.switched_on
        tables = (self._lists, *self._by_error.values())
        targets = {group for lists in tables for groups in lists.values() for group in groups}
        skipping = {
            "cooldowns": not self._settings.disable_cooldowns,
            **{name: name in on for name in _SKIPPING},
            "unlisted_fallback": not all(map(self._deployments_of, targets)),
        }
        skips, anything = ({"rule": "cannot_tell", "allows": it} for it in ("skips", "anything"))
        for name in filter(skipping.get, skipping):
            yield skips | {"name": name}
        yield skips | {"name": "begun_stream", "only_streams": True}
        for name in (*self._config.unresolved, *(name for name in _REROUTING if name in on)):
            yield anything | {"name": name}
        for name, groups in self._open_groups().items():
            if groups and name not in self._config.unresolved:
                yield anything | {"name": name, "groups": sorted(groups)}

    def _open_groups(self) -> dict[str, set[str]]:
        """Return, by setting, the groups whose retries depend on the deployment that was picked."""
        found: dict[str, set[str]] = {"order": set(), "num_retries": set()}
        for group, deployments in self._deployments.items():
            for setting, groups in found.items():
                if len({getattr(each.litellm_params, setting) for each in deployments}) > 1:
                    groups.add(group)
        # LiteLLM also looks a bare name up under its provider, which takes its own list of models.
        keys = {key for lists in (self._lists, *self._by_error.values()) for key in lists}
        bare = {key.partition("/")[2] for key in keys if key.count("/") == 1} - keys - {ANY_GROUP}
        return found | {"inferred_provider": set(filter(self._deployments_of, bare))}

    def _retries(self, group: str) -> Table:
        deployments = self._deployments_of(group) if group else []
        own = next((each.litellm_params.num_retries for each in deployments), None)
        retries = self._count("num_retries", _DEFAULT_RETRIES) if own is None else own
        policy = self._settings.model_group_retry_policy.get(group, self._settings.retry_policy)
        return {
            "max_tries": retries + 1,
            # A refused key is retried only if there is another deployment, which has its own.
            "on": [*_MAY_PASS, *(["auth"] if len(deployments) > 1 else [])],
            "by_first_error": _tries_by_error(policy),
        }

    def _deployments_of(self, group: str) -> list[Deployment]:
        """Return the deployments under a name, or else under the longest pattern that it fits."""
        patterns = sorted((name for name in self._deployments if fits(group, name)), key=len)
        return self._deployments.get(group) or (self._deployments[patterns[-1]] if patterns else [])

    def _by_group(self, written: Lists) -> dict[str, list[str]]:
        """Return each group's list. Of several, LiteLLM takes the first, but for `*` the last."""
        lists: dict[str, list[str]] = {}
        for key, targets in (next(iter(entry.items())) for entry in written if entry):
            if key == ANY_GROUP or key not in lists:
                lists[key] = targets
        prefixes = {name.partition("/")[0] for name in self._deployments if "/" in name}
        for key in lists.keys() - {ANY_GROUP}:
            for name in (f"{prefix}/{key}" for prefix in prefixes.union(_PROVIDERS)):
                if self._deployments_of(name):
                    lists.setdefault(name, lists[key])
        for alias, group in self._settings.model_group_alias.items():
            if group in lists:
                lists.setdefault(alias, lists[group])
        return dict(sorted(lists.items()))

    def _either(self, name: str) -> Any:
        return getattr(self._settings, name) or getattr(self._config.litellm_settings, name)

    def _count(self, name: str, default: int) -> int:
        given = getattr(self._settings, name), getattr(self._config.litellm_settings, name)
        return next((count for count in given if count is not None), default)


def _model_of(deployment: Deployment) -> str:
    model = deployment.litellm_params.model
    return "*" if model.startswith(FROM_ENVIRONMENT) else model


def _tries_by_error(policy: Policy) -> dict[str, int]:
    return {
        error: retries + 1
        for setting, errors in _POLICY_COVERS.items()
        if (retries := policy.get(setting)) is not None
        for error in errors
    }
