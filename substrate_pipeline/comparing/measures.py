"""Whether a measure got better or worse over a whole batch."""

from collections.abc import Sequence

from substrate_pipeline.results.comparison import HIGHER_IS_BETTER, BatchMeasure, PairTally


def batch_measures(pairs: Sequence[PairTally]) -> dict[str, BatchMeasure]:
    """Sum each measure over the pairs that have it."""
    summed = {}
    for name, is_higher_better in HIGHER_IS_BETTER.items():
        if measures := [pair.measures[name] for pair in pairs if name in pair.measures]:
            rose = sum(measure.after > measure.before for measure in measures)
            fell = sum(measure.after < measure.before for measure in measures)
            summed[name] = BatchMeasure(
                before=sum(measure.before for measure in measures),
                after=sum(measure.after for measure in measures),
                better=rose if is_higher_better else fell,
                worse=fell if is_higher_better else rose,
                p_value=sign_test(rose, fell),
            )
    return summed


def sign_test(one_way: int, other_way: int) -> float:
    """Return the chance that tosses of a fair coin fall at least this unevenly."""
    tosses, ways, tail = one_way + other_way, 1, 0
    for heads in range(min(one_way, other_way) + 1):
        tail += ways
        ways = ways * (tosses - heads) // (heads + 1)
    return min(1.0, 2 * tail / (1 << tosses))
