"""The config's `[rules]`, checked against the rules that exist."""

from substrate_pipeline.base.errors import InputError, did_you_mean
from substrate_pipeline.catalog import all_rules
from substrate_pipeline.config import CONFIG_NAME, Config
from substrate_pipeline.findings.levels import Levels


def levels_of(config: Config) -> Levels:
    """Return the config's `[rules]`. Raises InputError on a wrong name there or in `[[checks]]`."""
    known = set(all_rules()) if config.rules or config.checks else set()
    for check in config.checks:
        if check.name in known:
            raise InputError(f"checks: another rule is named `{check.name}`", CONFIG_NAME)
        known.add(check.name)
    for name in sorted(config.rules.keys() - known):
        raise InputError(
            f"rules: no rule is named `{name}`{did_you_mean(name, known)}", CONFIG_NAME
        )
    return config.rules
