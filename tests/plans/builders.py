"""A small plan, and ways to vary it."""

import json
import re
from pathlib import Path

from substrate_pipeline.pipeline.plan.audits import plan_gates, signal_ledgers, source_claims
from substrate_pipeline.plans.versions import Plans, files_table

SAMPLES = Path(__file__).parents[2] / "data" / "plans"


def entry(name, **fields):
    return {"id": name, "label": name.replace("_", " ")} | fields


def value(name, number, unit, **fields):
    return entry(name, value=number, unit=unit, **fields)


def calculation(name, formula, unit, **fields):
    defaults = {"formula_hint": f"{name} = {formula}", "output_name": name, "output_unit": unit}
    return entry(name, **defaults | fields)


def bakery(**sections):
    return {
        "key_values": [
            value("oven_budget_eur", 7_500_000, "EUR", source_text="The ovens may cost EUR 7.5M"),
            value("wholemeal_target_share", 0.75, "fraction"),
            value("shop_count", 4, "shops"),
        ],
        "missing_values_to_estimate": [
            entry("actual_oven_cost_eur", unit="EUR"),
            entry("actual_wholemeal_share", unit="fraction"),
        ],
        "recommended_first_calculations": [
            calculation("oven_surplus_eur", "oven_budget_eur - actual_oven_cost_eur", "EUR"),
            calculation(
                "wholemeal_margin", "actual_wholemeal_share - wholemeal_target_share", "fraction"
            ),
        ],
        "unmodelled_gates": [entry("fire_permit_gate", why_it_matters="Needed within 30 days.")],
    } | sections


def renamed(plan, **names):
    text = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), json.dumps(plan))
    return json.loads(text)


def edited(plan, name, **fields):
    return {s: [e | fields if e["id"] == name else e for e in es] for s, es in plan.items()}


def without(plan, *names):
    return {s: [e for e in es if e["id"] not in names] for s, es in plan.items()}


def adding(plan, section, *entries):
    return plan | {section: [*plan.get(section, []), *entries]}


def drop(name, **fields):
    return {
        "id": name,
        "origin": "prior_baseline",
        "reason": "out_of_scope",
        "rationale": "Sold.",
    } | fields


def bound(low, high, **fields):
    return {"low": low, "base": (low + high) / 2, "high": high} | fields


def bounds(**ranges):
    """Ranges in which each of the bakery's margins can pass and fail."""
    estimates = {"actual_oven_cost_eur": bound(6e6, 9e6), "actual_wholemeal_share": bound(0.6, 0.9)}
    return estimates | ranges


def simulation(outputs=None, **pass_rates):
    tests = {n: {"operator": ">=", "value": 0, "probability": p} for n, p in pass_rates.items()}
    return {"thresholds": tests, "outputs": outputs}


def write_version(folder, parameters, montecarlo=None, bounds=None, digest=None):
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "parameters.json": parameters,
        "montecarlo.json": montecarlo,
        "bounds.json": bounds,
        "extract_parameters_input.md": digest,
    }
    for name, content in files.items():
        if content is not None:
            text = content if isinstance(content, str) else json.dumps(content, indent=1)
            (folder / name).write_text(text, encoding="utf-8")
    return folder


def tables(root, plan):
    files = files_table(plan, Plans(root).versions(plan))
    return files, signal_ledgers(files), plan_gates(files), source_claims(files)


def raised(audit, *rules):
    """Each finding's rule and subject; of all rules, unless some are named."""
    return [(f.rule, f.subject) for f in audit.findings if not rules or f.rule in rules]


def messages(audit, *rules):
    return [finding.message for finding in audit.findings if finding.rule in rules]


def detail(audit, name):
    return next(found for found in audit.report.details if found.prior_name == name)
