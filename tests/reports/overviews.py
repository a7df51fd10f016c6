"""Ways to vary an overview."""

SCRIPT = "<script>document.title='ran'</script>"
HOSTILE = SCRIPT + ' | `@all` [a](http://127.0.0.1/a) <img src="x"> *b* \x1b[31m\n# c'


def named(overview, name):
    return next(v for v in overview["sources"] + overview["plans"] if v["name"] == name)


def findings_of(overview):
    return [f for verdict in overview["sources"] + overview["plans"] for f in verdict["findings"]]


def with_many_plans(overview, count):
    """Copies of a plan with errors, each with its news."""
    plan = named(overview, "harbour_ferry")
    plans = [plan | {"name": f"plan_{index}"} for index in range(count)]
    news = [plan["news"][0] | {"lane": "plan", "name": each["name"]} for each in plans]
    return overview | {"plans": plans, "news": news}


def with_a_million_findings(overview):
    """One source in which `wrong_model` fired a million times, beside its rare findings."""
    source = named(overview, "dispatcher_buggy")
    common = next(f for f in source["findings"] if f["rule"] == "wrong_model")
    rare = [f for f in source["findings"] if f["rule"] != "wrong_model"]
    added = 10**6 - source["finding_counts"]["wrong_model"]
    source = source | {
        "findings": [common | {"subject": f"call-{index}"} for index in range(1000)] + rare,
        "finding_counts": source["finding_counts"] | {"wrong_model": 10**6},
        "unwaived": source["unwaived"] | {"error": source["unwaived"]["error"] + added},
    }
    return overview | {"sources": [source], "plans": [], "news": []}
