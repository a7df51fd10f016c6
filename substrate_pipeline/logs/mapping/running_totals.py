"""Whether a column adds up the calls so far, and what each call then adds to it.

Rising alone proves nothing: a conversation's prompts rise too, and so may its costs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from substrate_pipeline.calls.fields import RUNNING
from substrate_pipeline.calls.values import step_to
from substrate_pipeline.logs.mapping.columns import Column, Numbers, Table, vocabulary

SO_FAR = vocabulary("cumulative cum running accumulated session far lifetime")
_FEWEST_STEPS, _STEPS_THAT_PROVE = 3, 20
_MOST_FALLS, _MOST_AT_FIRST = 0.25, 10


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
    def is_long(self) -> bool:
        """Whether it rises for long, without ever falling and not by any rule."""
        return not self.falls and len(set(self.rises)) >= _STEPS_THAT_PROVE


def rise_of(table: Table, column: Column) -> Rise | None:
    """Return how a column rises, over the whole log or for each session, unless it often falls."""
    whole = _rise(column, None)
    groups = (*table.columns_of("counted_per", "session_id", "model"), *table.free)
    repeating = (it for it in groups if 1 < len(set(it.texts.values())) <= len(it.values) / 3)
    rises = [whole, *(_rise(column, per) for per in repeating)] if whole.falls else [whole]
    best = min(rises, key=lambda rise: rise.falls)
    is_rising = len(best.rises) >= _FEWEST_STEPS and best.falls <= _MOST_FALLS * len(best.rises)
    return best if is_rising else None


def _rise(column: Column, per: Column | None) -> Rise:
    rise, last = Rise(column, per, {}, [], 0), dict[str | None, float]()
    for row, total in column.numbers.items():
        key = per.texts.get(row) if per else None
        before, last[key] = last.get(key, 0), total
        rise.steps[row] = step_to(total, before)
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


def was_running(
    table: Table, column: Column, name: str, known: Mapping[str, Sequence[str]]
) -> bool:
    """Return whether earlier rows showed a running total here, and these do not deny it."""
    if column.name not in known.get(RUNNING + name, ()):
        return False
    return len(column.numbers) < _STEPS_THAT_PROVE or rise_of(table, column) is not None


def column_of_steps(table: Table, rise: Rise) -> Column | None:
    """Return another column that has what each row adds to the rising one."""
    column, steps = rise.column, rise.steps
    needed = max(0.8 * len(steps), _FEWEST_STEPS)
    alike = ((it, sum(it.numbers.get(n) == step for n, step in steps.items())) for it in table.free)
    return next((it for it, count in alike if count >= needed and it is not column), None)


def read_by_steps(table: Table, name: str, column: Column, per: Column | None) -> None:
    """Decide that a column is a field's running total, unless another has the field itself."""
    rise = _rise(column, per)
    table.overrule(name, column)
    if own := column_of_steps(table, rise):
        table.assign(name, own)
        return
    firsts = (column.numbers.get(row, 0) for row in table.first_rows)
    if rise.rises and max(firsts, default=0) > _MOST_AT_FIRST * median(rise.rises):
        table.settings["totals_go_on"] = True
        told = f"`{column.name}` goes on from earlier logs, so a log's first call has no {name}"
        table.doubts["totals_go_on"] = told
    column.numbers, column.is_running = rise.steps, True
    table.assign(name, column)
    if per and "counted_per" not in table.fields:
        table.assign("counted_per", per)
