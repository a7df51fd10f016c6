"""Finds the calls in a row, wherever they are: under any key, in any list, or inside a string."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from substrate_pipeline.calls.contracts import ANY
from substrate_pipeline.calls.fields import TAG
from substrate_pipeline.calls.formats import NOT_A_CALL
from substrate_pipeline.logs.content import contents_of, sent_around
from substrate_pipeline.logs.json_values import holds_json, opened, with_json_opened
from substrate_pipeline.logs.paths import (
    DEEPEST_WRAPPER,
    Leaves,
    Path,
    Row,
    is_in_prompt,
    is_map,
    may_wrap,
    pattern,
    spelt,
)
from substrate_pipeline.logs.shapes.bindings import SAFE_TO_BORROW, Binding, is_failed_http_status
from substrate_pipeline.logs.shapes.recognition import Recogniser
from substrate_pipeline.logs.shapes.recordings import (
    as_exchange,
    is_exchange,
    is_like_an_exchange,
    status_of,
    url_of,
)
from substrate_pipeline.logs.shapes.signs import names_a_model
from substrate_pipeline.logs.shapes.spans import as_span, is_span
from substrate_pipeline.logs.streams import Streams, depends_on_order

DEEPEST_SEARCH = 40
_STRINGS_IN_STRINGS = 3
_LISTS_OF_ONE_REQUEST = ("response", "responses", "chunks", "events", "stream")
_LISTS_OF_ROWS = ("data", "calls", "records", "rows", "results", "items", "logs")
_SHARED_BY_MANY = ("time", "request_id", "attempt", "retries", "provider", "session_id", "tags")
_SENT = (*_SHARED_BY_MANY, "requested_model", "model", "max_tokens", "choices", "endpoint", "sent")
_OF_ONE_CALL = ("error", "status", "retry_after", "cost_usd", "duration_ms", "seconds")
_OF_A_FAILURE = ("status", "error_type")
_OF_A_RESPONSE = ("model", "served_model", "input_tokens", "output_tokens")


@dataclass(eq=False)
class Found:
    """One call, or one row of a stream."""

    fragments: list[Row]
    """Each has a `format` and the text of its fields. The first is the best evidence."""
    binding: Binding
    origin: Row | None = None
    """The object that it is, if that is not the whole row."""
    awaits_order: bool = False
    """Whether it must still go through `Streams`."""
    is_assembled: bool = False
    """Whether a span, an exchange or a tool's own row showed its fragments to be one call."""

    def get(self, name: str) -> Any:
        """Return a field's text from the first fragment that has it."""
        return next((row[name] for row in self.fragments if name in row), None)

    def has(self, *names: str) -> bool:
        """Return whether any fragment has one of these fields."""
        return any(not row.keys().isdisjoint(names) for row in self.fragments)

    def complete(self, fields: Row, names: Iterable[str]) -> None:
        """Take those of the named fields that no fragment has."""
        missing = {name: fields[name] for name in names if name in fields and not self.has(name)}
        for row in self.fragments:
            row.update(missing)


@dataclass
class Search:
    """Searches rows. What they held besides calls gathers in its attributes."""

    recogniser: Recogniser
    spans: list[tuple[str, str, str]] = field(default_factory=list)
    """Each span, call or not: its name, its parent's name and its start."""
    passed_over: list[Binding] = field(default_factory=list)
    """For each object that is no call, what it was recognised as."""

    def binding_if_plain(self, row: Row) -> tuple[Binding, Leaves] | None:
        """Return a row's binding if that is all there is to find in rows with its structure.

        The caller must still ask `calls_in` about a row whose strings may hide JSON.
        """
        if is_map(row) or is_span(row) or is_exchange(row):
            return None
        leaves = self.recogniser.leaves(row)
        binding = self.recogniser.bind(leaves)
        places = self._places(row, binding, may_be_a_run=self._is_bare(binding))
        has_more = binding.siblings or self._calls_in_of(binding) or places
        failed = self.recogniser.binding_if_failed(binding, leaves)
        goes_by_status = failed and (failed.wrapper or not binding.is_call)
        goes_by_status = goes_by_status or _may_be_failed_exchange(row, binding)
        return None if has_more or goes_by_status else (binding, leaves)

    def calls_in(self, row: Row, depth: int = 0) -> list[Found]:
        """Return the calls in a row. Where recognised objects nest, the innermost ones count."""
        if depth > DEEPEST_SEARCH:
            return []
        if is_map(row):
            return self.calls_among(row.values(), depth, are_rows=True)
        if is_exchange(row):
            return self._in_exchange(row, depth)
        if is_span(row) and (found := self._in_span(row, depth)) is not None:
            return found
        opened_row, leaves, binding = self._recognised(row)
        has_failed = _may_be_failed_exchange(row, binding) and is_failed_http_status(status_of(row))
        found = self._in_exchange(row, depth) if has_failed else []
        # An application has a `/chat` or a `/generate` of its own.
        if found and (found[0].has("model") or names_a_model(url_of(row))):
            return found
        return self._in_object(opened_row, leaves, binding, depth)

    def calls_among(self, items: Iterable[Any], depth: int, *, are_rows: bool) -> list[Found]:
        """Return the calls in a list. Unless it is known to hold rows, one must be sure."""
        found = []
        for item in items:
            if type(item) is list and depth < DEEPEST_SEARCH:
                found += self.calls_among(item, depth + 1, are_rows=False)
            elif type(item) is dict and item:
                for call in self.calls_in(item, depth + 1):
                    call.origin = call.origin or item
                    found.append(call)
        if not are_rows:
            found = [call for call in found if call.binding.is_sure or _has_evidence(call)]
            if not any(call.binding.is_sure and self._is_more_than_names(call) for call in found):
                return []
        return self._with_streams_joined(found)

    def _recognised(self, row: Row) -> tuple[Row, Leaves, Binding]:
        leaves = self.recogniser.leaves(row)
        binding = self.recogniser.bind_heeding_status(leaves)
        inner = leaves
        for _ in range(_STRINGS_IN_STRINGS):
            places = self.recogniser.strings_to_open(binding, inner)
            if not any(holds_json(path[-1], inner[path]) for path in places):
                break
            row = with_json_opened(row)
            within = self.recogniser.bind_heeding_status(inner := self.recogniser.leaves(row))
            # An answer may be JSON too, so the string must turn out to hold a response.
            has_counts = "output_tokens" in within.paths.keys() - binding.paths.keys()
            has_failure = not self._is_loose(within) and any(
                within.paths.get(name) != binding.paths.get(name) for name in _OF_A_FAILURE
            )
            is_fuller = within.format == binding.format and (
                has_counts or has_failure or self._calls_in_of(within)
            )
            if within.is_sure and (is_fuller or not (binding.is_sure and within.lacks_reason)):
                leaves, binding = inner, within
        return row, leaves if inner is leaves else inner | leaves, binding

    def _in_object(self, row: Row, leaves: Leaves, binding: Binding, depth: int) -> list[Found]:
        own = self._own(row, binding, leaves)
        if declared := self._calls_in_of(binding):
            inner = self._at_declared(row, leaves, binding, declared, depth)
            if binding.is_call:
                return [self._as_one([*inner, *own], binding, own[0].get("id"))]
            return inner or self._pass_over(binding)
        may_be_a_run = self._is_bare(binding) and not any(map(_has_a_calls_reason, own))
        places = self._places(row, binding, may_be_a_run=may_be_a_run)
        inner = self._in_places(row, leaves, places, depth)
        if not binding.is_call:
            return inner or own or self._pass_over(binding)
        if self._is_loose(binding):
            return inner if inner and _sums_up(own[0], inner) else own
        # A row may repeat the last of its calls, or sum them up, beside the list.
        return inner + [call for call in own if not _is_among(call, inner)]

    def _own(self, row: Row, binding: Binding, leaves: Leaves) -> list[Found]:
        """Return the row's own response, and those beside it that are other calls."""
        if binding.format is None:
            return []
        awaits_order = depends_on_order(binding, self.recogniser)
        if not (binding.is_call or awaits_order):
            return []
        fields = (
            binding.fields(leaves)
            | contents_of([row], binding.wrapper)[0]
            | {"format": binding.format}
        )
        found = [Found([fields], binding, awaits_order=awaits_order)]
        for sibling in binding.siblings:
            fields = sibling.fields(leaves) | {"format": sibling.format}
            call = Found([fields], sibling, {"at": sibling.wrapper} | fields)
            # Three or more of one format are a collection, and not one response and its copy.
            is_one_of_many = sibling.format == binding.format and len(binding.siblings) > 1
            is_other = _has_evidence(call) and not any(_is_echo(call, other) for other in found)
            if is_one_of_many or is_other:
                fields |= contents_of([row], sibling.wrapper)[0]
                found.append(call)
        return found

    def _pass_over(self, binding: Binding) -> list[Found]:
        self.passed_over.append(binding)
        return []

    def _calls_in_of(self, binding: Binding) -> tuple[str, ...]:
        return self.recogniser.formats[binding.format].calls_in if binding.format else ()

    def _is_loose(self, binding: Binding) -> bool:
        """Return whether a row was recognised only by names that anything might have."""
        return binding.format is None or self.recogniser.formats[binding.format].contract == ANY

    def _is_bare(self, binding: Binding) -> bool:
        """Return whether a flat row has no model and no count."""
        return self._is_loose(binding) and binding.paths.keys().isdisjoint(_OF_A_RESPONSE)

    def _is_more_than_names(self, call: Found) -> bool:
        return call.is_assembled or not self._is_loose(call.binding) or _has_evidence(call)

    def _places(self, row: Row, binding: Binding, *, may_be_a_run: bool) -> list[tuple[Path, Any]]:
        """Return the lists, and the objects too deep to be wrappers, that may hold other calls."""
        if not binding.is_sure or binding.format == NOT_A_CALL:
            return list(_containers(row, ()))
        if not binding.is_call and not binding.wrapper:
            return []
        own = [] if self._is_loose(binding) and binding.is_call else [binding, *binding.siblings]
        if any(not each.wrapper for each in own):
            return []
        return [
            (path, value)
            for path, value in _containers(row, ())
            if not any(path[: len(each.wrapper)] == each.wrapper for each in own)
            # Without an answer of its own, a row's `messages` may be the calls themselves.
            and not is_in_prompt(path[:-1] if binding.lacks_reason or may_be_a_run else path)
        ]

    def _at_declared(
        self, row: Row, leaves: Leaves, binding: Binding, declared: Iterable[str], depth: int
    ) -> list[Found]:
        for key in binding.wrapper:
            row = row[str(key)]
        places = [
            ((*binding.wrapper, *path), value)
            for each in declared
            for path, value in _at(row, each, ())
        ]
        if binding.is_call:
            # Its own fields complete the call anyway, and may not mean what their names usually do.
            own = {path for paths in binding.paths.values() for path in paths}
            leaves = {path: value for path, value in leaves.items() if path not in own}
        return self._in_places(row, leaves, places, depth)

    def _in_places(
        self, row: Row, leaves: Leaves, places: Iterable[tuple[Path, Any]], depth: int
    ) -> list[Found]:
        groups = {}
        for path, value in places:
            if type(value) is list:
                are_rows = len(path) == 1 and path[0] in _LISTS_OF_ROWS
                found = self.calls_among(value, depth, are_rows=are_rows)
            else:
                found = self.calls_among([value], depth, are_rows=False)
            if found:
                groups[path] = found
        # Beside a list of calls, a list with only models and counts sums them up.
        if any(call.has("finish_reason") for found in groups.values() for call in found):
            groups = {p: found for p, found in groups.items() if not self._are_totals(found)}
        for path, found in groups.items():
            around = self.recogniser.fields_around(leaves, path) | sent_around(row, path)
            self._inherit(found, around, path)
        return _without_recounts([call for found in groups.values() for call in found])

    def _are_totals(self, found: list[Found]) -> bool:
        return all(self._is_loose(call.binding) and not _has_outcome(call) for call in found)

    def _inherit(self, found: list[Found], around: Row, path: Path) -> None:
        """Give calls the fields around their list. Most of those speak of one request only."""
        is_one_stream = len(found) == 1 and self._is_stream(found[0])
        for call in found:
            call.complete(around, [name for name in around if name.startswith(TAG)])
            if is_one_stream:
                call.complete(around, (*_SENT, *_OF_ONE_CALL, *SAFE_TO_BORROW))
                call.origin = None
            elif path[-1] in _LISTS_OF_ONE_REQUEST:
                call.complete(around, _SENT)
            else:
                has_model = call.has("model", "served_model")
                call.complete(around, _SHARED_BY_MANY if has_model else (*_SHARED_BY_MANY, "model"))

    def _is_stream(self, call: Found) -> bool:
        is_streamed = self.recogniser.formats[call.fragments[0]["format"]].streamed
        return is_streamed and not call.is_assembled

    def _with_streams_joined(self, found: list[Found]) -> list[Found]:
        streams, calls = Streams(self.recogniser.formats), dict[int, Found]()
        for number, call in enumerate(found):
            if not call.awaits_order:
                calls[number] = call
            elif row := streams.take(call.fragments[0] | {"line": 0, "item": number}):
                first = calls.setdefault(row["item"], Found([], call.binding, call.origin))
                first.fragments.append(dict(row))
        return list(calls.values())

    def _as_one(self, found: list[Found], binding: Binding, call_id: str | None = None) -> Found:
        """Return parts of one call as that call. Its last part knows best what was sent."""
        fragments = [row for part in found for row in part.fragments]
        for row in fragments:
            # The parts must keep one id, and this one would lose whichever it was given.
            if row.get("fingerprint") in self.recogniser.formats[row["format"]].ids_repeat_on:
                del row["fingerprint"]
                row.pop("id", None)
        call = Found(fragments, replace(binding, is_call=True, is_sure=True), is_assembled=True)
        call_id = call_id or call.get("id")
        sent = {name: text for name in _SENT if (text := found[-1].get(name) or call.get(name))}
        for row in call.fragments:
            row.update(sent, **({"id": call_id} if call_id else {}))
        return call

    def _in_exchange(self, row: Row, depth: int) -> list[Found]:
        exchange = as_exchange(row)
        found = self._in_object(*self._recognised(exchange.row), depth)
        if not exchange.generates:
            # A gateway's own record of a call needs no telling address.
            return [
                call
                for call in found
                if call.binding.is_sure and (call.has("finish_reason") or call.is_assembled)
            ]
        if not found:
            around = self.recogniser.fields_around(self.recogniser.leaves(exchange.row), ("",))
            around |= sent_around(exchange.row, ("response",))
            found = [Found([around | {"format": "flat"}], Binding("flat"))]
        found = self._with_streams_joined(found)
        return [self._as_one(found, found[0].binding)] if found else []

    def _in_span(self, row: Row, depth: int) -> list[Found] | None:
        """Return a span's call and those of its children, or None if it is an ordinary row."""
        span = as_span(row)
        attributes = with_json_opened(span.row)
        leaves = self.recogniser.leaves(attributes)
        binding = self.recogniser.bind(leaves)
        if not binding.is_sure and not self._recognised(row)[2].lacks_reason:
            return None
        self.spans.append((span.name, span.parent, span.start))
        found = self._in_object(attributes, leaves, binding, depth)
        if binding.wrapper or not binding.is_sure:
            # Under names that no format knows, only a provider's whole response counts.
            found = [c for c in found if not self._is_loose(c.binding) and c.has("finish_reason")]
            found = [call for call in found if not is_in_prompt(call.binding.wrapper)]
        if span.is_running and not any(map(_has_evidence, found)):
            found = []
        calls = []
        if found := self._with_streams_joined(found):
            call = self._as_one(found, found[0].binding)
            call.complete(attributes["span"] | {"span": span.name}, ["span"])
            call.complete({"id": span.name, "time": span.start}, ["id", "time"])
            call.origin = row
            calls.append(call)
        return calls + self.calls_among(span.children, depth, are_rows=False)


def _has_evidence(call: Found) -> bool:
    return _has_outcome(call) or call.has("input_tokens", "output_tokens")


def _has_outcome(call: Found) -> bool:
    return call.has("finish_reason") or _has_failed(call)


def _has_failed(call: Found) -> bool:
    return call.has("error") or (call.has("model") and is_failed_http_status(call.get("status")))


def _may_be_failed_exchange(row: Row, binding: Binding) -> bool:
    """Return whether only a row's address or encoded bodies could show it to be a failed call."""
    if not is_like_an_exchange(row) or not binding.lacks_reason:
        return False
    return not {"model", "status"} <= binding.paths.keys() and "output_tokens" not in binding.paths


def _sums_up(row: Found, inner: list[Found]) -> bool:
    """Return whether a flat row is only the totals, or the heading, of the calls within it."""
    if not row.binding.is_sure or any(call.has("finish_reason") for call in inner):
        return True
    return not _has_a_calls_reason(row) and any(call.has("output_tokens") for call in inner)


def _has_a_calls_reason(row: Found) -> bool:
    """A call's reason is one word. A sentence says why an agent's whole run stopped."""
    return len((row.get("finish_reason") or "").split()) == 1


def _without_recounts(found: list[Found]) -> list[Found]:
    """Drop each call that only gives again, in another format, both counts of a response."""
    answered = [call for call in found if call.has("finish_reason") and all(_counts(call))]
    formats = {call.binding.format for call in answered}
    unmatched, kept = Counter(map(_counts, answered)), []
    for call in found:
        if call.binding.format in formats or _has_outcome(call) or not unmatched[_counts(call)]:
            kept.append(call)
        else:
            unmatched[_counts(call)] -= 1
    return kept


def _counts(call: Found) -> tuple[str | None, str | None]:
    return call.get("input_tokens"), call.get("output_tokens")


def _is_among(call: Found, listed: list[Found]) -> bool:
    """Return whether a list repeats a response. Its failed attempts cannot repeat an answer."""
    if call.has("finish_reason") and not _has_failed(call):
        listed = [other for other in listed if other.has("finish_reason") or not _has_failed(other)]
    return any(_is_echo(call, other) for other in listed)


def _is_echo(call: Found, other: Found) -> bool:
    """Return whether two responses in one row show the same call, as a raw and a parsed one do."""
    ids = call.get("id"), other.get("id")
    if all(ids) and call.binding.format == other.binding.format:
        return bool(ids[0] == ids[1])
    counts = call.get("output_tokens"), other.get("output_tokens")
    return not all(counts) or counts[0] == counts[1]


def _containers(row: Row, above: Path) -> Iterator[tuple[Path, Any]]:
    for key, value in row.items():
        if type(value) not in (dict, list) or not may_wrap((key,)):
            continue
        if type(value) is dict:
            if len(above) == DEEPEST_WRAPPER or is_map(value):
                yield (*above, key), value
            else:
                yield from _containers(value, (*above, key))
        elif any(type(item) in (dict, list) for item in value):
            yield (*above, key), value


def _at(row: Row, declared: str, above: Path) -> Iterator[tuple[Path, Any]]:
    """Yield the objects and lists at a declared path, whose dots may also be inside one key."""
    for key, value in row.items():
        path = (*above, key)
        if pattern(declared).fullmatch(spelt(path)):
            if type(value := opened(value) if holds_json(key, value) else value) in (dict, list):
                yield path, value
        elif type(value) is dict and len(path) <= declared.count("."):
            yield from _at(value, declared, path)
