"""Which columns count tokens, and which tokens."""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import combinations
from statistics import median

from substrate_pipeline.calls.fields import RUNNING
from substrate_pipeline.logs.mapping.columns import MAIN_COUNTS, TOKENS, Column, Table, vocabulary
from substrate_pipeline.logs.mapping.costs import ESTIMATED, best_priced
from substrate_pipeline.logs.mapping.running_totals import (
    SO_FAR,
    Rise,
    column_of_steps,
    read_by_steps,
    rise_of,
    steps_of,
    was_running,
)
from substrate_pipeline.logs.mapping.shares import SHARES, explain_the_total, settle_shares
from substrate_pipeline.logs.mapping.times import holds_times
from substrate_pipeline.logs.shapes.signs import is_a_models_name

_INPUT = vocabulary("in input inputs inp prompt")
_OUTPUT = vocabulary("out output outputs outp completion generated")
# Without a word for tokens, `request` or `response` is as likely a number or a status.
_SENT = _INPUT | vocabulary("request req sent query question context ctx p i")
_RECEIVED = _OUTPUT | vocabulary(
    "response resp received answer reply gen generation candidates c o"
)
_CACHE = vocabulary("cache cached reused")
_WINDOW = vocabulary("context ctx")
_WRITE = vocabulary("write writes written creation create created store stored")
_REASONING = vocabulary("reasoning cot thinking think thought thoughts")
_TOTAL = vocabulary("total sum all")
_LIMIT = vocabulary("max maximum limit budget")
_FILLERS = vocabulary(
    "n num no nr number of count cnt used usage llm actual w with read reads hit hits"
)
_COUNTS_SOMETHING_ELSE = vocabulary(
    "per rate ratio pct percent price cost usd cents ms s sec secs seconds time latency duration "
    "id idx index chars characters bytes words lines avg mean min "
    "remaining left saved miss audio image system tool tools window expires"
)
_KNOWN = TOKENS | _INPUT | _OUTPUT | _CACHE | _WRITE | _REASONING | _TOTAL | _FILLERS
_COUNTS = (*MAIN_COUNTS, *SHARES, "total_tokens")
_BILLED = ("billed_input_tokens", "billed_output_tokens")
_FEWEST_ROWS = 5
_MOST_TRIED = 8
_SMALLEST_SHARE, _LONGEST_ANSWER = 32, 2**17


def find_counts(table: Table) -> None:
    """Find the counts by their names, and else by what their values add up to or cost."""
    # Beside no other counts, the billed ones are the main ones.
    billed = () if "output_tokens" in table.fields else table.columns_of(*_BILLED)
    counts = [
        it for it in (*table.free, *billed) if it.is_whole and not it.says(_COUNTS_SOMETHING_ELSE)
    ]
    counts.sort(key=lambda it: (not it.says(TOKENS), it.says(_TOTAL), -len(it.values)))
    last_resort = [it for it in counts if it.says(SO_FAR | ESTIMATED)]
    counts = [it for it in counts if it not in last_resort]
    named = {column: name for column in counts if (name := _field_named(column))}
    unnamed = [it for it in counts if it not in named and not _is_a_limit(it)][:_MOST_TRIED]
    _find_by_names(table, named, may_be_bare=not _others_add_up(table, unnamed, named))
    if not _has_main_counts(table):
        _find_by_values(table, unnamed)
    if table.fields.keys().isdisjoint(MAIN_COUNTS):
        others = {column: name for column in last_resort if (name := _field_named(column))}
        if {*others.values()} >= {*MAIN_COUNTS}:
            _find_by_names(table, others, may_be_bare=False)
    if _has_main_counts(table):
        for column, name in named.items():
            if name not in table.fields and _fits_the_main_counts(table, column, name):
                table.assign(name, column)
        explain_the_total(table, counts, named)


def check_counts(table: Table, known: Mapping[str, Sequence[str]]) -> None:
    """Settle what the counts include: earlier calls, or the cache. The table has only calls."""
    _settle_running_totals(table, known)
    settle_shares(table)
    if (outputs := table.numbers("output_tokens")) and median(outputs.values()) > _LONGEST_ANSWER:
        table.doubts["calls"] = "the counts are too large for one call, but each row counts as one"


def _has_main_counts(table: Table) -> bool:
    return table.fields.keys() >= {*MAIN_COUNTS}


def _find_by_names(table: Table, named: Mapping[Column, str], *, may_be_bare: bool) -> None:
    # `input` and `output` are tokens only as a pair, and beside a model. `prompt` needs none.
    is_of_a_model = "model" in table.fields or any(
        it.own_words & {"prompt", *_REASONING} for it in named
    )
    may_be_bare &= {*named.values(), *table.fields} >= {*MAIN_COUNTS} and is_of_a_model
    for name in _COUNTS:
        is_main = may_be_bare and name in MAIN_COUNTS
        fitting = [it for it in named if named[it] == name and (is_main or it.says(TOKENS))]
        table.choose(name, [it for it in fitting if _rank(it) == _rank(fitting[0])])
        # A logger may rename a count, so that other calls have it in another column.
        for column in (it for it in fitting if it.says(TOKENS) and not it.says(_TOTAL)):
            if column.values.keys() <= table.calls - table.numbers(name).keys():
                table.assign(name, column)


def _others_add_up(table: Table, unnamed: list[Column], named: Mapping[Column, str]) -> bool:
    """Return whether two columns with no telling name make up the total of tokens."""
    totals = [it for it in named if named[it] == "total_tokens" and it.says(TOKENS)]
    totals += table.columns_of("total_tokens")
    return any(_is_sum(total, *pair) for total in totals for pair in combinations(unnamed, 2))


def _settle_running_totals(table: Table, known: Mapping[str, Sequence[str]]) -> None:
    """A conversation's prompts keep growing, but its answers do not."""
    for output in table.columns_of("output_tokens")[:1]:
        rise = rise_of(table, output)
        if (rise and _adds_up(table, rise)) or was_running(table, output, "output_tokens", known):
            for name in _COUNTS:
                for column in table.columns_of(name)[:1]:
                    if name in MAIN_COUNTS or rise_of(table, column):
                        read_by_steps(table, name, column, rise.per if rise else None)
        elif output.says(SO_FAR) or (rise and len(rise.rises) >= _FEWEST_ROWS + 8 * rise.falls):
            told = f"`{output.name}` may be a running total, but is read as one call's"
            columns = {RUNNING + n: it.name for n in MAIN_COUNTS for it in table.columns_of(n)[:1]}
            columns |= {"counted_per": rise.per.name} if rise and rise.per else {}
            table.doubt("output_tokens", told, fields=columns)


def _adds_up(table: Table, output: Rise) -> bool:
    """Return whether more than its rising shows that the output is a running total."""
    if not all(rise_of(table, it) for it in table.columns_of("input_tokens")[:1]):
        return False
    if output.column.says(SO_FAR) or max(output.column.numbers.values()) > _LONGEST_ANSWER:
        return True
    return bool(column_of_steps(table, output)) or _steps_cost(table)


def _steps_cost(table: Table) -> bool:
    """Return whether a column has the price of the counts' steps, and none that of the counts."""
    counts = [table.numbers(name) for name in MAIN_COUNTS]
    readings = {False: counts, True: [*map(steps_of, counts)]}
    models = table.texts("model")
    return best_priced(table, {it: (models, a, b) for it, (a, b) in readings.items()}) == [True]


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
    """Return whether the values bear out a name such as `cacheReads` or `token_limit`."""
    if name == "max_tokens":
        outputs = table.numbers("output_tokens")
        return all(outputs.get(row, 0) <= most for row, most in column.numbers.items())
    return name in SHARES and max(column.numbers.values()) >= _SMALLEST_SHARE


def _find_by_values(table: Table, unnamed: list[Column]) -> None:
    """Tell counts whose names say little, or are in another language."""
    has_a_model = "model" in table.fields
    varying = [
        it
        for it in unnamed
        if len(set(it.numbers.values())) > 1 or (has_a_model and it.says(TOKENS))
    ]
    sides = [table.fields.get(name, varying) for name in MAIN_COUNTS]
    pairs = [(one, other) for one in sides[0] for other in sides[1] if one is not other]
    pairs = [pair for pair in pairs if all(it.is_whole for it in pair)]
    totals, models = table.fields.get("total_tokens", varying), table.texts("model")
    shares = table.columns_of(*SHARES)
    on_top = [each for count in range(len(shares) + 1) for each in combinations(shares, count)]
    sums = ((pair, it) for pair in pairs for it in totals)
    summed = [(pair, it) for pair, it in sums if any(_is_sum(it, *pair, *more) for more in on_top)]
    if summed := [(pair, it) for pair, it in summed if models or it.says(TOKENS)]:
        table.choose("total_tokens", [summed[0][1]])
        pairs = [pair for pair, total in summed if total is summed[0][1]]
    priced = best_priced(table, {(a, b): (models, a.numbers, b.numbers) for a, b in pairs})
    is_named = any(map(is_a_models_name, set(models.values())))
    if not (priced or summed):
        worded = [pair for pair in pairs if all(it.says(TOKENS) for it in pair)]
        pairs = worded or [pair for pair in pairs if is_named and _are_named_alike(*pair)]
        pairs = [pair for pair in pairs if not any(_is_sum(it, *pair) for it in varying)]
    if not (pairs := priced or pairs):
        return
    directed = [pair for pair in pairs if _are_opposites(*pair)]
    sent, received = max(directed or pairs, key=lambda pair: _likelihood(table, *pair))
    table.choose("input_tokens", [sent])
    table.choose("output_tokens", [received])
    if len(directed or pairs) > 1:
        told = f"`{sent.name}` is read as the input and `{received.name}` as the output"
        swapped = dict(zip(MAIN_COUNTS, (received.name, sent.name), strict=True))
        table.doubt("input_tokens", f"{told}, which may be the wrong way round", fields=swapped)
    elif not (priced or summed or received.says(TOKENS)):
        told = f"`{sent.name}` and `{received.name}` are read as tokens, but may count other things"
        table.doubt("input_tokens", told, fields={"ignored": [sent.name, received.name]})


def _likelihood(table: Table, sent: Column, received: Column) -> tuple[bool, float]:
    """A logger that begins with the time writes the output right after the input.

    Where keys may have been sorted or moved, the longer of the two is taken for the input.
    """
    columns, names = table.columns, [column.name for column in table.columns]
    is_as_written = holds_times(columns[0]) and names != sorted(names)
    is_in_order = is_as_written and columns.index(received) == columns.index(sent) + 1
    return is_in_order, _typical(sent) - _typical(received)


def _are_opposites(sent: Column, received: Column) -> bool:
    """Return whether two names differ only as `tin` and `tout` do."""
    return "out".join(sent.name.lower().rsplit("in", 1)) == received.name.lower()


def _are_named_alike(one: Column, other: Column) -> bool:
    """In any script, the names of the two counts have much in common."""
    names = str(one.path[-1]), str(other.path[-1])
    is_foreign = not all(map(str.isascii, names))
    return _are_opposites(one, other) or (
        is_foreign and SequenceMatcher(None, *names).ratio() >= 0.5
    )


def _is_sum(total: Column, *parts: Column) -> bool:
    rows = [row for row, number in total.numbers.items() if number]
    adds_up = [total.numbers[row] == sum(it.numbers.get(row, 0) for it in parts) for row in rows]
    return total not in parts and len(rows) >= _FEWEST_ROWS and sum(adds_up) >= 0.9 * len(rows)


def _typical(column: Column) -> float:
    return median(column.numbers.values())
