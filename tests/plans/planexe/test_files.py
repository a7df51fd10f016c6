import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.findings.finding import Findings, as_table
from substrate_pipeline.plans.planexe.files import MAX_ENTRIES, SECTIONS
from substrate_pipeline.plans.reading import audit_files
from substrate_pipeline.plans.tables import SignalLedgers
from tests.plans.builders import bakery, raised, simulation, tables, write_version


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"key_values": [,]}', r"parameters.json:2: invalid JSON"),
        ("", "invalid JSON"),
        ("[]", "must hold one JSON object"),
        ('{"filename": "plan.zip"}', "not a parameters.json"),
        ('{"key_values": {"id": "a"}}', "`key_values` must be a list"),
        ('{"key_values": ' + "[" * 99 + "]" * 99 + "}", "nested more than"),
        (json.dumps({"key_values": [1] * (MAX_ENTRIES + 1)}), "limit of 5,000 entries"),
    ],
    ids=range(7),
)
def test_unusable_parameters_are_refused_on_either_side(audit, text, message):
    for pair in ((bakery(), text), (text or " ", bakery())):
        with pytest.raises(InputError, match=message):
            audit(*pair)


@pytest.mark.parametrize(
    "siblings",
    [
        ("{",),
        ({"runs": 1},),
        (simulation(oven_surplus_eur=75),),
        (simulation(oven_surplus_eur="often"),),
        ({"thresholds": {"oven_surplus_eur": 0.5}},),
        (None, []),
        (None, None, " \n"),
    ],
)
def test_an_unusable_sibling_is_a_finding_and_the_rest_is_audited(audit, siblings):
    result = audit(bakery(), (bakery(), *siblings))
    assert [rule for rule, _ in raised(result)] == ["unreadable_input"]
    assert result.report.fates["kept"] == 8
    assert result.report.risk_band.after is None


ODD = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.sampled_from([0, 10**400, "", "a", "b", "\ud800", "a = b - a", "b = (", "5%", "\0"])
    | st.sampled_from(["replaced_by", "cap_pressure", "prior_baseline", "key_values", "EUR/m"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("id"), inner),
    max_leaves=2,
)
FIELDS = [
    *("output_name", "formula_hint", "depends_on", "value", "unit", "label", "source_text"),
    *("reason", "origin"),
]
ENTRY = st.fixed_dictionaries(
    {"id": st.sampled_from("abc") | ODD}, optional=dict.fromkeys(FIELDS, ODD)
)
PLAN = st.fixed_dictionaries(
    {section: st.lists(ENTRY | ODD, max_size=2) for section in (*SECTIONS, "dropped_signals")}
)


BOUND = st.fixed_dictionaries(
    {"low": st.floats() | ODD, "high": st.floats() | ODD, "source": st.just("data")},
    optional=dict.fromkeys(["base", "unit", "rationale", "sampling_discipline"], ODD),
)


@given(PLAN, PLAN, st.dictionaries(st.sampled_from("abc"), BOUND | ODD))
def test_odd_values_anywhere_still_give_an_audit(tmp_path_factory, prior, current, ranges):
    root = tmp_path_factory.mktemp("odd")
    gates = simulation(a=0.1, b=None)
    siblings = gates, ranges, "## Risk 1 - Bread\nThe loss must not exceed 5%."
    folders = [
        write_version(root / v / "p", x, *siblings) for v, x in (("1", prior), ("2", current))
    ]

    result = audit_files(*folders)

    json.dumps(result.report.as_json(), allow_nan=False, ensure_ascii=False).encode()
    Findings.checked(as_table(result.findings))
    SignalLedgers.checked(tables(root, "p")[1])
    assert raised(audit_files(folders[0], folders[0])) == raised(audit_files(None, folders[0]))
