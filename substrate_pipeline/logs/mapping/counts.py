"""Which columns count tokens, and which tokens."""

from itertools import pairwise
from statistics import median

from substrate_pipeline.logs.mapping.columns import TOKENS, Column, Table, vocabulary
from substrate_pipeline.logs.mapping.costs import best_priced

_INPUT = vocabulary("in input inputs inp prompt")
_OUTPUT = vocabulary("out output outputs outp completion generated")
# Without a word for tokens, `request` or `response` is as likely a number or a status.
_SENT = _INPUT | vocabulary("request req sent query question context ctx")
_RECEIVED = _OUTPUT | vocabulary("response resp received answer reply gen generation candidates")
_CACHE = vocabulary("cache cached")
_WINDOW = vocabulary("context ctx")
_WRITE = vocabulary("write writes written creation create created")
_REASONING = vocabulary("reasoning thinking thought thoughts")
_TOTAL = vocabulary("total sum all")
_LIMIT = vocabulary("max maximum limit budget")
_FILLERS = vocabulary("n num no nr number of count cnt used usage llm w with read reads hit hits")
_COUNTS_SOMETHING_ELSE = vocabulary(
    "per rate ratio pct percent price cost usd cents ms s sec secs seconds time latency duration "
    "id idx index chars characters bytes words lines avg mean min cumulative cum running session "
    "remaining left saved estimated estimate est miss audio image system tool tools window expires"
)
_KNOWN = TOKENS | _INPUT | _OUTPUT | _CACHE | _WRITE | _REASONING | _TOTAL | _FILLERS
MAIN_COUNTS = ("input_tokens", "output_tokens")
_FEWEST_ROWS = 5
_MOST_TRIED = 8
_SMALLEST_CACHE, _LONGEST_ANSWER = 32, 2**17


def find_counts(table: Table) -> None:
    """Find the counts by their names, and else by what their values add up to or cost."""
    counts = [it for it in table.free if it.is_whole and not it.says(_COUNTS_SOMETHING_ELSE)]
    counts.sort(key=lambda it: (not it.says(TOKENS), it.says(_TOTAL), -len(it.values)))
    named = {column: name for column in counts if (name := _field_named(column))}
    # `input` and `output` are tokens only as a pair, and beside a model.
    has_both = {*named.values(), *table.fields}.issuperset(MAIN_COUNTS) and "model" in table.fields
    for name in (
        *MAIN_COUNTS,
        "cached_tokens",
        "cache_write_tokens",
        "reasoning_tokens",
        "total_tokens",
    ):
        may_be_bare = has_both and name in MAIN_COUNTS
        fitting = [it for it in named if named[it] == name and (may_be_bare or it.says(TOKENS))]
        table.choose(name, [it for it in fitting if _rank(it) == _rank(fitting[0])])
        # A logger may rename a count, so that other calls have it in another column.
        for column in (it for it in fitting if it.says(TOKENS) and not it.says(_TOTAL)):
            if column.values.keys() <= table.texts("model").keys() - table.numbers(name).keys():
                table.assign(name, column)
    if not table.fields.keys() >= {*MAIN_COUNTS} and "model" in table.fields:
        unnamed = [it for it in counts if it not in named and not _is_a_limit(it)]
        _find_by_values(table, unnamed[:_MOST_TRIED])
    _check_for_running_totals(table)
    if table.fields.keys() >= {*MAIN_COUNTS}:
        for column, name in named.items():
            if name not in table.fields and _fits_the_main_counts(table, column, name):
                table.assign(name, column)
    _settle_the_cache(table)


def _settle_the_cache(table: Table) -> None:
    """One call with more cached tokens than input shows that its model's input leaves them out."""
    models, inputs = table.texts("model"), table.numbers("input_tokens")
    cached = table.numbers("cached_tokens").items()
    if apart := {models[n] for n, it in cached if n in models and it > inputs.get(n, it) > 0}:
        table.settings["cache_apart"] = sorted(apart)


def _rank(column: Column) -> tuple[bool, bool]:
    return column.says(TOKENS), column.says(_TOTAL)


def _is_a_limit(column: Column) -> bool:
    """A `context` that never changes is the window's size, and not a prompt's."""
    is_constant = len(column.values) >= _FEWEST_ROWS and len(set(column.texts.values())) == 1
    return column.says(_LIMIT) or (is_constant and column.says(_WINDOW))


def _field_named(column: Column) -> str | None:
    """Return the field that a name speaks of. Of several directions in it, the last counts."""
    has_tokens = column.says(TOKENS)
    if not has_tokens and not column.own_words <= _KNOWN:
        return None
    sent, received = (_SENT, _RECEIVED) if has_tokens else (_INPUT, _OUTPUT)
    says_only_tokens = column.own_words <= TOKENS | _FILLERS | _TOTAL
    is_total = says_only_tokens and not _TOTAL.isdisjoint(column.own_words)
    sides = [word in sent for word in column.words if word in sent | received]
    if _is_a_limit(column):
        return None if (_INPUT | _WINDOW) & column.own_words else "max_tokens"
    if column.says(_CACHE):
        return "cache_write_tokens" if column.says(_WRITE) else "cached_tokens"
    if column.says(_REASONING):
        return "reasoning_tokens"
    # A response's `total_tokens`, or its bare `tokens`, is not its output alone.
    if says_only_tokens and (is_total or not column.says(_INPUT | _OUTPUT)):
        return "total_tokens" if has_tokens or is_total else None
    return ("input_tokens" if sides[-1] else "output_tokens") if sides else None


def _fits_the_main_counts(table: Table, column: Column, name: str) -> bool:
    """Return whether the values bear out a name such as `cacheReads`, `sum` or `token_limit`."""
    if name == "max_tokens":
        outputs = table.numbers("output_tokens")
        return all(outputs.get(row, 0) <= most for row, most in column.numbers.items())
    if name == "total_tokens":
        return _is_sum(column, *(table.fields[it][0] for it in MAIN_COUNTS))
    return name.startswith("cache") and max(column.numbers.values()) >= _SMALLEST_CACHE


def _find_by_values(table: Table, unnamed: list[Column]) -> None:
    """Tell counts whose names are in another language."""
    varying = [it for it in unnamed if len(set(it.numbers.values())) > 1 or it.says(TOKENS)]
    sides = [table.fields.get(name, varying) for name in MAIN_COUNTS]
    pairs = [(one, other) for one in sides[0] for other in sides[1] if one is not other]
    pairs = [pair for pair in pairs if all(it.is_whole for it in pair)]
    totals = table.fields.get("total_tokens", varying)
    if summed := [(pair, it) for pair in pairs for it in totals if _is_sum(it, *pair)]:
        table.choose("total_tokens", [summed[0][1]])
        pairs = [pair for pair, total in summed if total is summed[0][1]]
    models = table.texts("model")
    priced = best_priced(table, {(a, b): (models, a.numbers, b.numbers) for a, b in pairs})
    if not (priced or summed):
        worded = [pair for pair in pairs if all(it.says(TOKENS) for it in pair)]
        pairs = [pair for pair in worded if not any(_is_sum(it, *pair) for it in varying)]
    if not (pairs := priced or pairs):
        return
    # Prompts are longer than answers in most logs, though not in all.
    sent, received = max(pairs, key=lambda pair: _typical(pair[0]) - _typical(pair[1]))
    table.choose("input_tokens", [sent])
    table.choose("output_tokens", [received])
    if len(pairs) > 1:
        told = f"`{sent.name}` is read as the input and `{received.name}` as the output by their"
        swapped = dict(zip(MAIN_COUNTS, (received.name, sent.name), strict=True))
        table.doubt("input_tokens", f"{told} sizes alone, which may be wrong", fields=swapped)


def _is_sum(total: Column, *parts: Column) -> bool:
    rows = [row for row, number in total.numbers.items() if number]
    adds_up = [total.numbers[row] == sum(it.numbers.get(row, 0) for it in parts) for row in rows]
    return total not in parts and len(rows) >= _FEWEST_ROWS and sum(adds_up) >= 0.9 * len(rows)


def _typical(column: Column) -> float:
    return median(column.numbers.values())


def _check_for_running_totals(table: Table) -> None:
    """A conversation's prompts keep growing, but its answers do not."""
    if (outputs := table.numbers("output_tokens")) and median(outputs.values()) > _LONGEST_ANSWER:
        table.doubts["calls"] = "the counts are too large for one call, but each row counts as one"
    for column in table.inferred.get("output_tokens", []):
        steps = list(pairwise(filter(None, column.numbers.values())))
        if len(steps) > _FEWEST_ROWS and sum(b > a for a, b in steps) >= 0.9 * len(steps):
            told = f"`{column.name}` only rises, so it may be a running total and not one call's"
            table.doubts["output_tokens"] = told
