"""A source's mapping: where its logs keep each field, if no format knows them.

`samples` takes some rows of each log, `sorting` keeps those that no format knows, and `inference`
weighs their columns. `learning` adds that to the `source_mapping`, whose format `flat` then reads
every row.
"""

from collections import defaultdict
from collections.abc import Sequence

from substrate_pipeline.calls.formats import NOT_A_CALL
from substrate_pipeline.logs.fragments.making import ReaderSettings
from substrate_pipeline.logs.mapping.evidence import has_answers
from substrate_pipeline.logs.mapping.inference import inferred
from substrate_pipeline.logs.mapping.learning import learnt
from substrate_pipeline.logs.mapping.samples import Sampler
from substrate_pipeline.logs.mapping.sorting import Sample, share_repeated, sorted_out
from substrate_pipeline.logs.mapping.source_mapping import SourceMapping
from substrate_pipeline.logs.shapes.recognition import Recogniser
from substrate_pipeline.logs.storage.finding import Log

BYTES_SAMPLED = 2**20
"""Of all a source's logs together, though each that is sampled gives a sixteenth of this."""
MOST_LOGS_SAMPLED = 32
_TEXT_IS_LEFT_OUT = (
    "calls in `key=value` text are taken to repeat the others, and are not counted, which may be "
    'wrong; if so, put atop substrate.toml: formats.flat = { extends = "flat", key_value = true }'
)


class Mapper:
    """Works out a source's mapping."""

    def __init__(self, settings: ReaderSettings) -> None:
        self._users = dict(settings.formats)
        self._recogniser = Recogniser(self._users, settings.request_key, settings.tags)
        self.sampler = Sampler(self._recogniser)

    def updated(
        self, last: SourceMapping, changed: Sequence[Log], logs: Sequence[Log]
    ) -> SourceMapping:
        """Return the last mapping, with what the `changed` ones of a source's logs add to it."""
        mapping = self._with_logs(last, changed)
        # All logs are then read again, and the others may now be understood too.
        is_new = len(changed) < len(logs) and mapping.hash() != last.hash()
        return self._with_logs(mapping, logs) if is_new else mapping

    def with_news(self, mapping: SourceMapping, logs: Sequence[Log]) -> SourceMapping:
        """Return a mapping with what reading the logs has shown beyond their samples."""
        return self.updated(mapping, [it for it in logs if it.name in self.sampler.with_news], logs)

    def _with_logs(self, last: SourceMapping, logs: Sequence[Log]) -> SourceMapping:
        """Return the mapping that these logs show, with all of `last` that they leave standing."""
        kinds, mapping = self._kinds_of_log(logs), last
        waiting = list(filter(_is_home_made, kinds))
        if len(waiting) < len(kinds):
            known = dict.fromkeys(("names_failures", "has_calls", "has_structured_calls"), True)
            mapping = mapping.model_copy(update=known)
        # A log of failures alone is understood by what the others show, so it waits for its turn.
        for _ in range(2):
            tables = [(inferred(kind.structured, mapping.fields), kind) for kind in waiting]
            waiting = [kind for table, kind in tables if not table.fields]
            for table, kind in (it for it in tables if it[0].fields):
                mapping = learnt(mapping, table, kind.structured.wrappers)
                if has_answers(table):
                    mapping = mapping.model_copy(update={"has_structured_calls": True})
        if NOT_A_CALL in self._users:
            doubts = {name: it for name, it in mapping.doubts.items() if name != NOT_A_CALL}
            mapping = mapping.model_copy(update={"not_calls": [], "doubts": doubts})
        is_first_structured = mapping.has_structured_calls and not last.has_structured_calls
        return self._with_texts(mapping, kinds, is_first_structured)

    def _with_texts(
        self, mapping: SourceMapping, kinds: list[Sample], is_first_structured: bool
    ) -> SourceMapping:
        """Read calls that are `key=value` text, unless they are in the source as JSON too."""
        tables = [*filter(has_answers, (inferred(kind.pairs, {}) for kind in kinds))]
        if not (tables or is_first_structured):
            return mapping
        doubts = {name: it for name, it in mapping.doubts.items() if name != "key_value"}
        share: float | None = 0
        if mapping.has_structured_calls and not any(it.key_value for it in self._users.values()):
            others = [row for kind in kinds for row in (*kind.structured.rows, *kind.known)]
            share = share_repeated(tables, others)
        if tables and share == 0:
            mapping = mapping.model_copy(update={"doubts": doubts})
            for table in tables:
                table.settings["key_value"] = True
                mapping = learnt(mapping, table, set())
            return mapping
        settings = {name: it for name, it in mapping.settings.items() if name != "key_value"}
        adds_failures = any(it.texts("error") for it in tables) and not mapping.shows_failures
        if (tables or "key_value" in mapping.settings) and (share != 1 or adds_failures):
            doubts["key_value"] = _TEXT_IS_LEFT_OUT
        return mapping.model_copy(update={"settings": settings, "doubts": doubts})

    def _kinds_of_log(self, logs: Sequence[Log]) -> list[Sample]:
        """Sample the logs, and pool those that begin alike."""
        chosen = logs[:: -(len(logs) // MOST_LOGS_SAMPLED + 1)][::-1]
        most_bytes = BYTES_SAMPLED // min(len(chosen) or 1, 16)
        kinds: dict[object, Sample] = defaultdict(Sample)
        for log in chosen:
            own = sorted_out(self.sampler.sample(log, most_bytes), self._recogniser)
            widest = max([*own.structured.rows, *own.pairs.rows], key=len, default={})
            kinds[bool(own.known), frozenset(widest)].extend(own)
        return list(kinds.values())


def _is_home_made(kind: Sample) -> bool:
    """Beside a format's calls, other rows sum or repeat those, unless they are most of the log."""
    if not kind.known or len(kind.structured.rows) <= len(kind.known):
        return not kind.known
    table = inferred(kind.structured, {})
    calls = table.numbers("output_tokens").keys() & table.texts("model").keys()
    return len(calls) > len(kind.known) and share_repeated([table], kind.known) in (0, None)
