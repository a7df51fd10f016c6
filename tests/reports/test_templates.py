"""No type checker reads the templates, so every branch and attribute in them is tried here."""

from dataclasses import fields, replace
from datetime import date, timedelta

import jinja2
from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from substrate_pipeline.pipeline.compare import compare
from substrate_pipeline.reports import html
from tests.reports.overviews import DATA, named, varied
from tests.support.logs import after, append, call, log_project
from tests.support.repositories import write
from tests.support.steps import run_steps


class Probes(jinja2.BaseLoader, NodeTransformer):
    """Loads the templates with a probe around every condition and every attribute."""

    def __init__(self, loader):
        self.loader, self.places, self.untried = loader, [], set()

    def load(self, environment, name, globals=None):
        source, self.name = self.loader.get_source(environment, name)[0], name
        code = environment.compile(self.visit(environment.parse(source)), name)
        return environment.template_class.from_code(environment, code, globals)

    def visit(self, node):
        self.generic_visit(node)
        if isinstance(node, nodes.If | nodes.CondExpr):
            node.test = self.probed(node.test, "branched", {True, False})
        if isinstance(node, nodes.For):
            node.iter = self.probed(node.iter, "branched", {True, False} if node.else_ else {True})
        return self.probed(node, "read", {"read"}) if isinstance(node, nodes.Getattr) else node

    def probed(self, node, probe, results):
        number = len(self.places)
        self.places.append(f"{self.name}:{node.lineno}")
        self.untried |= {(number, result) for result in results}
        call = nodes.Call(nodes.Name(probe, "load"), [nodes.Const(number), node], [], None, None)
        return call.set_lineno(node.lineno)

    def branched(self, number, value):
        self.untried.discard((number, bool(value)))
        return value

    def read(self, number, value):
        # Even StrictUndefined lets a misspelt attribute through a test such as `is none`.
        assert not isinstance(value, jinja2.Undefined), self.places[number]
        self.untried.discard((number, "read"))
        return value


def with_rare_cases(sample):
    """Return the sample with what none of the recorded projects has."""
    source, plan = named(sample, "dispatcher_buggy"), named(sample, "harbour_ferry")
    blank = dict.fromkeys(("attempt", "model", "max_tokens", "finish_reason"))
    attempts = {id_: [varied(a, **blank) for a in each] for id_, each in source.attempts.items()}
    day_after = source.days[0].day + timedelta(days=1)
    unknown = varied(plan.findings[0], rule="from_a_later_release")
    warnings = [varied(unknown, severity="warning")] * 6
    mixed = [varied(unknown, severity="error"), *warnings]
    unfinished = [varied(source.days[0], finishes={"none": 1, "stop": 1})]
    details = [varied(detail, successors=["a", "b"]) for detail in plan.latest.details]
    gates = [varied(gate, prior_name="old", failing=True) for gate in plan.latest.gates]
    steps = [varied(step, successors={details[0].prior_name: ["a", "b"]}) for step in plan.steps]
    earned = varied(plan.latest.risk_band, unearned=False)
    drift = varied(named(sample, "support_bot").drifted[0], last_day=None)
    attempts = {id_: [varied(a, line=None) for a in each] for id_, each in attempts.items()}
    gone = [varied(finding, line=None) for finding in source.findings]
    return varied(
        sample,
        at=sample.stale_at + timedelta(hours=1),
        ui_url="http://127.0.0.1:3000",
        changes=[varied(sample.changes[0], name="removed", run_id="r1")],
        sources=[
            varied(source, attempts=attempts, findings=gone, open_since=day_after, days=unfinished),
            varied(source, name="silent", days=[], drifted=[drift], rules_off=["drift"]),
            varied(source, name="unread", totals=None, days=[], failed=True),
        ],
        plans=[
            varied(plan, latest=varied(plan.latest, details=details, gates=gates), steps=steps),
            varied(plan, name="earned", latest=varied(plan.latest, risk_band=earned)),
            varied(plan, name="own", incidents=[varied(plan.incidents[0], count=99, advice=None)]),
            varied(plan, name="no_gates", latest=varied(plan.latest, gates=[])),
            varied(plan, name="file", steps=[varied(step, risk_band=None) for step in plan.steps]),
            varied(plan, name="mixed", findings=mixed, finding_counts={unknown.rule: 7}),
            varied(plan, name="warned", findings=warnings, finding_counts={unknown.rule: 6}),
        ],
    )


def test_every_branch_renders_and_every_attribute_exists(
    sample, second_run, ragged, unaudited, invoices, monkeypatch, tmp_path
):
    environment = html.templates.__wrapped__()
    environment.loader = probes = Probes(environment.loader)
    environment.globals.update(branched=probes.branched, read=probes.read)
    monkeypatch.setattr(html, "templates", lambda: environment)
    overviews = [sample, second_run, ragged, unaudited, invoices, with_rare_cases(sample)]
    overviews.append(varied(sample, scanned_at=sample.stale_at))
    append(tmp_path / "logs/app.jsonl", *(call(n, after(minutes=10 * n)) for n in range(30)))
    overviews.append(run_steps(log_project(tmp_path), after(hours=6)))
    unset = dict.fromkeys(("profile", "source", "waivers", "config"))
    pairs = [("plans/v2", "plans/v3"), ("invoices/v1", "invoices/v2"), ("invoices/v1",) * 2]
    same, emptied = "id,x\n1,a", "id,x\n1,"
    write(tmp_path, {"1/a.csv": same, "2/a.csv": same, "1/b.csv": same, "2/b.csv": emptied})
    pairs += [(tmp_path / "1", tmp_path / "2"), (tmp_path / "1/b.csv", tmp_path / "2/b.csv")]
    comparisons = [compare(str(DATA / a), str(DATA / b), date.min, **unset) for a, b in pairs]
    one_of_each = html.Limits(*(1 for _ in fields(html.Limits)))
    for limits in (html.MOST, replace(one_of_each, rows=2)):
        monkeypatch.setattr(html, "MOST", limits)
        for overview in overviews:
            html.html_report(overview)
        for result in comparisons:
            html.compare_html(result)
    untried = sorted(f"{probes.places[number]} {result}" for number, result in probes.untried)
    assert not untried, "\n".join(untried)
