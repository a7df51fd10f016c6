"""Whether a column adds up the calls so far, and what each call then adds to it.

Rising alone proves nothing: a conversation's prompts rise too, and so may its costs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from substrate_pipeline.calls.fields import RUNNING
from substrate_pipeline.logs.mapping.columns import Column, Numbers, Table, vocabulary

SO_FAR = vocabulary("cumulative cum running accumulated session far lifetime")
_FEWEST_STEPS, _STEPS_THAT_PROVE = 3, 20
_MOST_FALLS = 0.25


@dataclass
class Rise:
    """How a column that mostly rises does so."""

    column: Column
    per: Column | None
    """The column, such as a session, for each of whose values it rises by itself."""
    steps: Numbers
    """What each row adds. Where the column starts, or starts over, that is its whole value."""
    rises: list[float]
    falls: int

    @property
    def is_beyond_chance(self) -> bool:
        """Whether its name says that it adds up, or it rises for long and not by any rule."""
        is_long = len(set(self.rises)) >= max(_STEPS_THAT_PROVE, len(self.rises) / 100)
        return self.column.says(SO_FAR) or is_long


def rise_of(table: Table, column: Column) -> Rise | None:
    """Return how a column rises, over the whole log or for each session, unless it often falls."""
    whole = _rise(column, None)
    groups = (*table.columns_of("counted_per", "session_id", "model"), *table.free)
    repeating = [it for it in groups if 1 < len(set(it.texts.values())) <= len(it.values) / 3]
    rises = [whole, *(_rise(column, per) for per in repeating if whole.falls)]
    best = min(rises, key=lambda rise: rise.falls)
    is_rising = len(best.rises) >= _FEWEST_STEPS and best.falls <= _MOST_FALLS * len(best.rises)
    return best if is_rising else None


def _rise(column: Column, per: Column | None) -> Rise:
    rise, last = Rise(column, per, {}, [], 0), dict[str | None, float]()
    for row, total in column.numbers.items():
        key = per.texts.get(row) if per else None
        before, last[key] = last.get(key, 0), total
        rise.steps[row] = round(total - before * (total >= before), 10)
        rise.falls += total < before
        rise.rises += [rise.steps[row]] if total > before > 0 else []
    return rise


def steps_of(totals: Numbers) -> Numbers:
    """Return by how much each number differs from the one before it."""
    return {row: now - before for (_, before), (row, now) in pairwise(totals.items())}


def fits_the_counts(table: Table, rise: Rise) -> bool:
    """Return whether a total starts over with the running counts, as a log's totals all must."""
    has_running_counts = any(it.is_running for it in table.columns_of("output_tokens"))
    per = next(iter(table.columns_of("counted_per")), None)
    return rise.per is per or not has_running_counts


def was_running(column: Column, name: str, known: Mapping[str, Sequence[str]]) -> bool:
    """Return whether earlier rows showed that a column is a running total of a field."""
    return column.name in known.get(RUNNING + name, ())


def read_by_steps(table: Table, name: str, column: Column, per: Column | None) -> None:
    """Decide that a column is a field's running total, or find the column that has its steps."""
    steps = _rise(column, per).steps
    table.overrule(name, column)
    for other in table.free:
        same = sum(other.numbers.get(row) == step for row, step in steps.items())
        if same >= max(0.8 * len(steps), _FEWEST_STEPS):
            table.assign(name, other)
            return
    column.numbers, column.is_running = steps, True
    table.assign(name, column)
    if per and "counted_per" not in table.fields:
        table.assign("counted_per", per)
    if any(steps.get(row, 0) > 20 * median(steps.values()) for row in table.first_rows):
        told = f"`{column.name}` is a running total that a log takes up from earlier calls"
        table.doubts["running_total"] = f"{told}, so that log's first call is given too much"
