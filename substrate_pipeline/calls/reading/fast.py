"""The fast path: lines that have the very shape of one already understood are read in Polars."""

import orjson
import polars as pl

from substrate_pipeline.calls.reading.batch import Batch
from substrate_pipeline.calls.reading.json_values import STREAM_LISTS, list_key
from substrate_pipeline.calls.reading.recognition import Recogniser
from substrate_pipeline.calls.reading.shapes import Shape, Sketch, UnfitError
from substrate_pipeline.calls.reading.spans import is_trace

WORTH_A_SHAPE = 200
_MOST_SHAPES = 48
_TRIES_PER_BLOCK = 6


class FastReader:
    """Learns the shapes of a log as it goes."""

    def __init__(self, recogniser: Recogniser, worth_a_shape: int = WORTH_A_SHAPE) -> None:
        self._recogniser = recogniser
        self._worth_a_shape = worth_a_shape
        self._shapes: dict[str, Shape] = {}

    def read(self, lines: pl.DataFrame, batch: Batch) -> pl.DataFrame:
        """Add the lines that have a known shape to `batch`, and return the others."""
        for shape in list(self._shapes.values()):
            lines = self._apply(shape, lines, batch)
        for attempt in range(_TRIES_PER_BLOCK):
            before = lines.height
            if before < self._worth_a_shape or len(self._shapes) >= _MOST_SHAPES:
                break
            if learnt := self._learn(lines["text"].sample(seed=attempt).item()):
                lines = self._apply(learnt, lines, batch)
                if (before - lines.height) * 4 >= self._worth_a_shape:
                    self._shapes[learnt.pattern] = learnt
        return lines

    def _learn(self, sample: str) -> Shape | None:
        try:
            row = orjson.loads(sample)
            if type(row) is not dict or is_trace(row) or list_key(row, STREAM_LISTS):
                return None
            leaves = self._recogniser.leaves(row)
            binding = self._recogniser.bind(leaves)
            sketch = Sketch(binding, self._recogniser.tested(leaves))
            return sketch.of(row) if binding.format else None
        except (orjson.JSONDecodeError, UnfitError):
            return None

    @staticmethod
    def _apply(shape: Shape, lines: pl.DataFrame, batch: Batch) -> pl.DataFrame:
        if lines.is_empty():
            return lines
        fits = lines["text"].str.contains(shape.pattern)
        if fits.any() and shape.binding.format:
            batch.add(shape.binding.format, shape.fields(lines.filter(fits)))
            batch.lines["call"] += int(fits.sum())
        return lines.filter(~fits)
