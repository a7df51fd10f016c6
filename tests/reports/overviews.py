"""Ways to vary an overview and the records in it."""

from pathlib import Path

DATA = Path(__file__).parents[2] / "data"
SCRIPT = "<script>document.title='ran'</script>"
HOSTILE = SCRIPT + ' | `@all` [a](http://127.0.0.1/a) <img src="x"> *b* \x1b[31m\n# c'


def varied(record, **fields):
    """Return a copy with other values. Unlike `model_copy`, refuse a field that does not exist."""
    assert fields.keys() <= type(record).model_fields.keys()
    return record.model_copy(update=fields)


def named(overview, name):
    return next(verdict for verdict in overview.verdicts if verdict.name == name)


def findings_of(overview):
    return [finding for verdict in overview.verdicts for finding in verdict.findings]


def with_many_plans(overview, count):
    """Copies of a plan with errors, each with its change."""
    plan = named(overview, "harbour_ferry")
    change = next(change for change in overview.changes if change.name == plan.name)
    names = [f"plan_{index}" for index in range(count)]
    return varied(
        overview,
        plans=[varied(plan, name=name) for name in names],
        changes=[varied(change, name=name) for name in names],
    )


def with_a_million_findings(overview):
    """One source in which `wrong_model` fired a million times, beside its rare findings."""
    source = named(overview, "dispatcher_buggy")
    common = next(f for f in source.findings if f.rule == "wrong_model")
    rare = [f for f in source.findings if f.rule != "wrong_model"]
    added = 10**6 - source.finding_counts["wrong_model"]
    source = varied(
        source,
        findings=[varied(common, subject=f"call-{index}") for index in range(1000)] + rare,
        finding_counts=source.finding_counts | {"wrong_model": 10**6},
        unwaived=varied(source.unwaived, error=source.unwaived.error + added),
    )
    return varied(overview, sources=[source], plans=[], changes=[])
