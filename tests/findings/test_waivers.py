from datetime import date

import pytest

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.findings.baseline import append_waivers, baseline
from substrate_pipeline.findings.finding import Finding, as_table
from substrate_pipeline.findings.totals import LISTED_PER_RULE, totals_of
from substrate_pipeline.findings.waivers import Policy, read_waivers

TODAY = date(2026, 3, 10)
ENTRY = '[[waiver]]\nrule = "value_changed"\nsubject = "budget"\nreason = "Agreed."\n'


def waive(findings, waivers):
    return Policy({}, waivers, TODAY).applied(findings)


def changed(subject="budget", after=7.0):
    return Finding("value_changed", "warning", subject, "changed", after=after)


@pytest.fixture
def waivers(tmp_path):
    def read(text):
        (tmp_path / "w.toml").write_bytes(text.encode())
        return read_waivers(tmp_path / "w.toml")

    return read


@pytest.mark.parametrize(
    ("text", "waived"),
    [
        (ENTRY, True),
        ("\ufeff" + ENTRY.replace("\n", "\r\n").replace("rule", "Rule"), True),
        (ENTRY.replace("budget", "budget_2"), False),
        (ENTRY.replace("value", "unit"), False),
        (ENTRY + "expires = 2026-03-10", True),
        (ENTRY + "expires = 2026-03-09", False),
        (ENTRY + 'expires = "9 March 2026"', False),
        (ENTRY + "after = 7", True),
        (ENTRY + "after = 8", False),
    ],
)
def test_a_waiver_accepts_only_its_own_finding(waivers, text, waived):
    assert waive(as_table([changed()]), waivers(text))["waived"].to_list() == [waived]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ENTRY.replace("Agreed.", " "), r"waiver\[1\].reason"),
        (ENTRY + "expiry = 2026-01-01", "did you mean `expires`"),
        (ENTRY + 'expires = "01/02/2026"', "more than one date"),
        (ENTRY + "after = 12:00:00", "after"),
        (ENTRY + "oops", "invalid TOML"),
    ],
)
def test_a_bad_entry_is_refused_with_its_cause(waivers, text, message):
    with pytest.raises(InputError, match=f"w.toml: .*{message}"):
        waivers(text)


def test_a_baseline_accepts_todays_findings_and_no_later_ones(tmp_path):
    file, hostile = tmp_path / "w.toml", 'x"\n[[waiver]]\\'
    file.write_text("# Ours.")
    todays = [changed(), changed(hostile, "text")]
    append_waivers(file, baseline(waive(as_table(todays), []), TODAY))
    later = as_table([*todays, changed(after=3.0), changed("other")])
    assert waive(later, read_waivers(file))["waived"].to_list() == [True, True, False, False]
    assert file.read_text().startswith("# Ours.\n")


def test_counts_are_full_and_waived_findings_cannot_crowd_out_a_new_one(waivers):
    findings = as_table([changed()] * (LISTED_PER_RULE + 5) + [changed("new")])
    result = totals_of(waive(findings, waivers(ENTRY))).as_json()
    assert result["finding_counts"] == {"value_changed": LISTED_PER_RULE + 6}
    assert result["unwaived"] == {"error": 0, "warning": 1}
    assert (len(result["findings"]), result["findings"][0]["subject"]) == (LISTED_PER_RULE, "new")
