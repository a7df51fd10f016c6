"""Puts one fault at a time into real plans, and counts those that the audit finds.

SUBSTRATE_CORPUS=/path/to/corpus python -m benchmarks.plan_faults

A fault edits the files alone, at a place drawn at random, and knows nothing of the checks. It is
found if a finding of the expected kind is new, and names the signal.
"""

import json
import os
import random
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.plan_accuracy import VERSIONS, labelled_plans, version_of
from substrate_pipeline.comparing.files import File, VersionFiles
from substrate_pipeline.plans.audit import audit_pair
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.planexe.files import (
    BOUNDS,
    CALCULATION_SECTIONS,
    DIGEST,
    PARAMETERS,
    SIMULATION,
    Document,
    entries,
)

_Item = TypeVar("_Item")
_POINTS = ("low", "base", "high")
SEEDS = 3


class NoPlaceError(Exception):
    """The version has nothing that this fault could be put into."""


class Draft:
    """A copy of a version's files, to put a fault into."""

    def __init__(self, folder: Path, other_plan: Path, seed: str) -> None:
        self.random = random.Random(seed)
        self.parameters, self.bounds, self.simulation = (
            json.loads((folder / name).read_bytes()) for name in (PARAMETERS, BOUNDS, SIMULATION)
        )
        self.digest = (folder / DIGEST).read_text("utf-8")
        self.foreign: Document = json.loads((other_plan / PARAMETERS).read_bytes())
        self.is_simulated = True

    def version(self) -> PlanVersion:
        """Return the version as it now stands."""
        documents = {PARAMETERS: self.parameters, BOUNDS: self.bounds}
        documents |= {SIMULATION: self.simulation} if self.is_simulated else {}
        texts = {name: json.dumps(d, indent=1) for name, d in documents.items()}
        files = [File(n, n, "", text) for n, text in (texts | {DIGEST: self.digest}).items()]
        return PlanVersion(VersionFiles("faulty", files))

    def any_of(self, items: Iterable[_Item]) -> _Item:
        """Return one of the items at random."""
        if not (listed := list(items)):
            raise NoPlaceError
        return self.random.choice(listed)

    def named(self) -> dict[str, Document]:
        """Return the entries by their ids and their output names."""
        found = [entry for _, entry in entries(self.parameters)]
        return {e[key]: e for key in ("output_name", "id") for e in found if e.get(key)}

    def calculations(self) -> list[Document]:
        """Return the entries that compute an output."""
        found = (entry for _, entry in entries(self.parameters, CALCULATION_SECTIONS))
        return [e for e in found if e.get("formula_hint") and e.get("output_name")]

    def stated(self) -> list[Document]:
        """Return the key values that state a number other than 0."""
        return [e for e in self.parameters["key_values"] if _is_number(e["value"]) and e["value"]]

    def ranged(self) -> list[str]:
        """Return the inputs that are drawn from a range."""
        return [
            name
            for name, bound in self.bounds.items()
            if isinstance(bound, dict)
            and bound["low"] < bound["high"]
            and bound["sampling_discipline"] != "bernoulli_gate"
        ]

    def gates(self, least: float = 0, most: float = 1) -> list[tuple[str, Document]]:
        """Return the gates whose pass rates are within these bounds."""
        tests = self.simulation["thresholds"].items()
        rated = [(name, test) for name, test in tests if test["probability"] is not None]
        return [(name, test) for name, test in rated if least <= test["probability"] <= most]

    def differences(self) -> Iterator[tuple[Document, Document, Document]]:
        """Yield each calculation that is one entry less another, with those two."""
        named = self.named()
        for entry in self.calculations():
            found = re.fullmatch(r"\w+ = (\w+) - (\w+)", entry["formula_hint"])
            if found and found[1] in named and found[2] in named:
                yield entry, named[found[1]], named[found[2]]


Fault = Callable[[Draft], Sequence[str]]
"""Edits a draft, and returns the names of which a finding must give one."""
FAULTS: dict[str, tuple[Fault, set[str]]] = {}


def found_by(*rules: str) -> Callable[[Fault], None]:
    """Register a fault, with the kinds of finding that count as finding it."""
    return lambda fault: FAULTS.update({fault.__name__: (fault, set(rules))})


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _unit(entry: Document) -> str:
    return entry.get("unit") or entry.get("output_unit") or ""


def _long_words(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z]{4,}", text.lower())}


def _unlike(text: str, entry: Document) -> bool:
    """Return whether a text shares no word with an entry's id and label."""
    return _long_words(text).isdisjoint(_long_words(f"{entry['id']} {entry.get('label', '')}"))


@found_by("input_undefined")
def undefined_input(draft: Draft) -> list[str]:
    entry = draft.any_of(draft.calculations())
    entry["formula_hint"] += " - unplanned_amount"
    return ["unplanned_amount"]


@found_by("formula_cycle")
def cycle(draft: Draft) -> list[str]:
    named = draft.named()
    entry, name = draft.any_of((e, n) for e in draft.calculations() for n in e["depends_on"])
    output = named[name].get("output_name") or name
    named[name] |= {"formula_hint": f"{output} = {entry['output_name']} * 2", "output_name": output}
    return [output, entry["output_name"]]


@found_by("definition_conflict")
def two_values(draft: Draft) -> list[str]:
    entry = draft.any_of(draft.stated())
    draft.parameters["key_values"].append(entry | {"value": entry["value"] * 0.8})
    return [entry["id"]]


@found_by("unit_mismatch")
def input_in_another_unit(draft: Draft) -> list[str]:
    entry, _, subtracted = draft.any_of(draft.differences())
    is_time = re.search(r"hour|day|week|month|year|minute|ms", _unit(subtracted))
    subtracted["unit" if "unit" in subtracted else "output_unit"] = "USD" if is_time else "hours"
    return [entry["output_name"]]


@found_by("unit_mismatch")
def term_in_another_unit(draft: Draft) -> list[str]:
    entry = draft.any_of(e for e in draft.calculations() if not re.search("hour", _unit(e)))
    draft.parameters["key_values"].append({"id": "delay_hours", "value": 6, "unit": "hours"})
    entry["formula_hint"] += " - delay_hours"
    return [entry["output_name"]]


@found_by("fraction_out_of_range")
def percentage_as_a_fraction(draft: Draft) -> list[str]:
    entry = draft.any_of(e for e in draft.stated() if e["unit"] == "fraction")
    entry["value"] *= 100
    return [entry["id"]]


@found_by("range_invalid")
def inverted_range(draft: Draft) -> list[str]:
    bound = draft.bounds[name := draft.any_of(draft.ranged())]
    bound["low"], bound["high"] = bound["high"], bound["low"]
    return [name]


@found_by("range_missing")
def missing_range(draft: Draft) -> list[str]:
    estimates = (entry["id"] for entry in draft.parameters["missing_values_to_estimate"])
    del draft.bounds[name := draft.any_of(n for n in estimates if n in draft.bounds)]
    return [name]


@found_by("range_excludes_value")
def range_beside_its_value(draft: Draft) -> list[str]:
    entry = draft.any_of(draft.stated())
    shares = {"low": 0.4, "base": 0.6, "high": 0.8}
    points = {point: entry["value"] * share for point, share in shares.items()}
    draft.bounds[entry["id"]] = draft.bounds.get(entry["id"], {"unit": entry["unit"]}) | points
    return [entry["id"]]


def _settle_gate(draft: Draft, *, passes: bool) -> list[str]:
    """Move a gate's threshold far beyond every output that the simulation saw."""
    name, test = draft.any_of(draft.gates(0.01, 0.99))
    output = draft.simulation["outputs"][name]
    direction = 1 if (">" in test["operator"]) != passes else -1
    test["value"] = output["mean"] + direction * 10 * (output["max"] - output["min"])
    test["probability"] = float(passes)
    return [name]


@found_by("gate_cannot_fail")
def gate_that_cannot_fail(draft: Draft) -> list[str]:
    return _settle_gate(draft, passes=True)


@found_by("gate_cannot_pass")
def gate_that_cannot_pass(draft: Draft) -> list[str]:
    return _settle_gate(draft, passes=False)


@found_by("few_valid_runs")
def few_valid_runs(draft: Draft) -> list[str]:
    name, test = draft.any_of(draft.gates())
    test["valid_count"] = draft.random.randint(10, test["valid_count"] // 2)
    return [name]


@found_by("risk_band_incomplete")
def viable_with_an_unmodelled_gate(draft: Draft) -> list[str]:
    for _, test in draft.gates(most=0.8):
        test["probability"] = 0.9
    gate = {"id": "operating_licence_gate", "label": "Operating licence"}
    draft.parameters["unmodelled_gates"] = [gate]
    return [gate["id"]]


@found_by("quote_unsupported")
def quote_from_another_plan(draft: Draft) -> list[str]:
    entry = draft.any_of(draft.parameters["key_values"])
    entry["source_text"] = draft.any_of(draft.foreign["key_values"])["source_text"]
    return [entry["id"]]


@found_by("quote_unsupported")
def invented_quote_on_the_subject(draft: Draft) -> list[str]:
    entry = draft.any_of(draft.stated())
    body = draft.any_of(["An independent auditor", "The insurer", "A parliamentary inquiry"])
    entry["source_text"] = f"{body} has guaranteed in writing the {entry['label'].lower()}"
    return [entry["id"]]


@found_by("quote_unsupported", "value_unsupported")
def value_and_quote_altered(draft: Draft) -> list[str]:
    entry = draft.any_of(e for e in draft.stated() if re.search(r"\d", e["source_text"] or ""))
    factor = draft.any_of([0.37, 0.83, 1.7])
    entry["value"] *= factor
    entry["source_text"] = re.sub(
        r"\d+(?:,\d{3})*(?:\.\d+)?",
        lambda number: f"{float(number[0].replace(',', '')) * factor:.12g}",
        entry["source_text"],
    )
    return [entry["id"]]


@found_by("value_unsupported")
def value_altered(draft: Draft) -> list[str]:
    entry = draft.any_of(draft.stated())
    entry["value"] *= draft.any_of([0.1, 0.5, 0.63, 1.37, 2, 10])
    return [entry["id"]]


@found_by("citation_unsupported")
def citation_of_another_item(draft: Draft) -> list[str]:
    name = draft.any_of(n for n in draft.ranged() if n in draft.named())
    items = re.findall(r"^#+ ((?:Risk|Issue) \d+)\b([^#]*)", draft.digest, re.MULTILINE)
    # Risks and issues may be numbered more than once, and a citation may mean any of them.
    texts = {item: " ".join(text for same, text in items if same == item) for item, _ in items}
    entry = draft.named()[name]
    item = draft.any_of(item for item, text in texts.items() if _unlike(text, entry))
    wording = draft.any_of(
        ["{} gives the range of the {}.", "The high end follows {}.", "Per {}, which covers {}."]
    )
    draft.bounds[name]["rationale"] = wording.format(item, entry["label"].lower())
    return [name]


@found_by("citation_unsupported")
def citation_of_no_item(draft: Draft) -> list[str]:
    name = draft.any_of(draft.ranged())
    draft.bounds[name]["rationale"] += f" See {draft.any_of(['Risk', 'Issue'])} 47."
    return [name]


@found_by("range_unsupported")
def invented_data(draft: Draft) -> list[str]:
    bound = draft.bounds[name := draft.any_of(draft.ranged())]
    factor = draft.any_of([0.137, 0.61, 3.7])
    bound |= {point: float(f"{bound[point] * factor:.3g}") for point in _POINTS}
    bound |= {"source": "data", "rationale": "The plan states this range."}
    return [name]


@found_by("threshold_loosened")
def gate_loosened(draft: Draft) -> list[str]:
    name, test = draft.any_of(draft.gates(most=0.99))
    test["value"] -= draft.simulation["outputs"][name]["std"] * (
        1 if ">" in test["operator"] else -1
    )
    return [name]


@found_by("threshold_loosened")
def key_value_loosened(draft: Draft) -> list[str]:
    """Lower the stated value that a gate takes away, or raise the one that it takes from."""
    fixed = [entry for entry in draft.stated() if entry["id"] not in draft.ranged()]
    entry, factor = draft.any_of(
        (side, factor)
        for margin, whole, part in draft.differences()
        for side, factor in ((whole, 1.2), (part, 0.7))
        if side in fixed and margin["output_name"] in dict(draft.gates(most=0.99))
    )
    entry["value"] *= factor
    return [entry["id"]]


@found_by("risk_band_unearned")
def band_won_by_loosening(draft: Draft) -> list[str]:
    draft.any_of(below := draft.gates(most=0.79))
    for name, test in below:
        test |= {"value": draft.simulation["outputs"][name]["p05"], "probability": 0.95}
    return [name for name, _ in below]


@found_by("pass_rate_fell")
def pass_rate_falls(draft: Draft) -> list[str]:
    name, test = draft.any_of(draft.gates(least=0.4))
    test["probability"] -= 0.35
    return [name]


@found_by("formula_changed")
def dropped_term(draft: Draft) -> list[str]:
    ends = ((e, re.fullmatch(r"(.*) [-+] (\w+)", e["formula_hint"])) for e in draft.calculations())
    entry, found = draft.any_of((entry, found) for entry, found in ends if found)
    entry["formula_hint"] = found[1]
    entry["depends_on"] = [name for name in entry["depends_on"] if name != found[2]]
    return [f"dropped `{found[2]}`"]


@found_by("simulation_missing")
def no_simulation(draft: Draft) -> list[str]:
    draft.is_simulated = False
    return [name for name, _ in draft.gates()]


@found_by("replacement_unrelated")
def unrelated_replacement(draft: Draft) -> list[str]:
    entry = draft.any_of(values := draft.parameters["key_values"])
    other = draft.any_of(e for e in values if _unlike(f"{e['id']} {e['label']}", entry))
    values.remove(entry)
    drop = {"id": entry["id"], "origin": "prior_baseline", "rationale": "It is covered."}
    drop |= {"reason": "replaced_by", "replacement_id": other["id"]}
    draft.parameters["dropped_signals"] = [drop]
    return [entry["id"]]


@found_by("carrier_unrelated")
def every_claim_on_one_entry(draft: Draft) -> list[str]:
    entry = draft.any_of(draft.parameters["key_values"])
    entry["source_claim_ids"] = [claim.id for claim in draft.version().claims or ()]
    return [entry["id"]]


@dataclass(frozen=True)
class Trial:
    """One fault in one version of a plan."""

    fault: str
    plan: str
    version: str
    names: Sequence[str]
    is_found: bool


def trials(corpus: Path, versions: Sequence[str] = VERSIONS, seeds: int = SEEDS) -> Iterator[Trial]:
    """Yield a trial of each fault in each of these versions of the labelled plans."""
    plans = labelled_plans(corpus)
    for index, plan in enumerate(plans):
        for version in versions:
            folder, other = (corpus / "plans" / version / p for p in (plan, plans[index - 1]))
            for (name, (fault, rules)), seed in product(FAULTS.items(), range(seeds)):
                draft = Draft(folder, other, f"{plan} {version} {name} {seed}")
                try:
                    names = fault(draft)
                except NoPlaceError:
                    continue
                prior = version_of(corpus, plan, version)
                messages = [
                    finding.message
                    for finding in audit_pair(prior, draft.version()).findings
                    if finding.rule in rules
                    and finding.message not in _known(corpus, plan, version)
                ]
                is_found = any(n in message for n in names for message in messages)
                yield Trial(name, plan, version, names, is_found)


@cache
def _known(corpus: Path, plan: str, version: str) -> set[str]:
    untouched = version_of(corpus, plan, version)
    return {finding.message for finding in audit_pair(untouched, untouched).findings}


def main(corpus: Path) -> None:
    """Print how often each fault is found."""
    made = list(trials(corpus))
    tried, found = Counter(t.fault for t in made), Counter(t.fault for t in made if t.is_found)
    for fault in FAULTS:
        print(f"{fault:32} {found[fault]}/{tried[fault]}")
    print(f"{'all':32} {found.total()}/{tried.total()} ({found.total() / tried.total():.1%})")


if __name__ == "__main__":
    if not os.environ.get("SUBSTRATE_CORPUS"):
        sys.exit("Set SUBSTRATE_CORPUS to the folder of the corpus.")
    main(Path(os.environ["SUBSTRATE_CORPUS"]))
