"""What differs between two documents, found by walking down both at once."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

from substrate_pipeline.comparing.document import (
    Document,
    field_value,
    key_fields,
    key_rank,
    naming_field,
    replaced,
)
from substrate_pipeline.comparing.embedded import (
    flattened_character,
    is_a_mask,
    is_partly_masked,
    lost_parts,
)
from substrate_pipeline.comparing.layout import matches
from substrate_pipeline.comparing.order import is_reordered, order_counts, shifts
from substrate_pipeline.comparing.pairing import (
    alike_pairs,
    content,
    equal_pairs,
    is_renumbered,
    pair_items,
    traits,
)
from substrate_pipeline.comparing.prose import is_prose, what_differs
from substrate_pipeline.comparing.text.json_lines import JsonPath
from substrate_pipeline.comparing.text.units import singular
from substrate_pipeline.comparing.text.words import words
from substrate_pipeline.comparing.values import (
    ID_WORDS,
    count_filled,
    field_of,
    is_container,
    is_empty,
    is_random_id,
    leaves,
    may_be_one_date,
    meaning,
    members,
    name_words,
    value_at,
)
from substrate_pipeline.results.comparison import Kind

GONE = ("lost", "emptied")
ELSEWHERE = ("renamed", "moved")

_REFERENCE_WORDS = frozenset(
    words("ref refs parent from to source target next depends dependencies needs after requires")
)
_MOST_LISTS_WITH_ONE_ID = 100
_UNTELLING = {meaning(value) for value in (True, False, "0", "1")}
_NUMBER = re.compile(r"[-+.\d]+")


class Difference(NamedTuple):
    """One thing that happened, at a position in each document."""

    kind: Kind
    old: JsonPath
    """For what was added, the position of what it was added to."""
    new: JsonPath
    """For what was lost, the position of what it would belong to."""
    remark: str = ""
    is_a_loss: bool = False
    """Whether a changed value lost something, such as a placeholder."""
    cause: str | None = None
    """What it has in common with others, which makes them one incident."""


class Differences:
    """The differences between two documents."""

    def __init__(self, old: Document, new: Document) -> None:
        self.old, self.new = old, new
        self._filled_keys = cache(lambda items: _keys_filled_in(old.at(items)))
        self._walk(old.value)
        if translated := self._with_new_ids():
            self._walk(translated)

    def _walk(self, old: Any) -> None:
        self.found: list[Difference] = []
        self.unsure_dates = 0
        """How many dates are the same in only one of their two readings."""
        self.unsure_lists: list[JsonPath] = []
        """The old lists with items that are too alike to pair."""
        self._root = old
        self._new_ids: dict[JsonPath, tuple[str, str, bool]] = {}
        """For each changed id or name: the old one, the new one, and whether it is arbitrary."""
        self._random_ids: dict[str, tuple[JsonPath, str]] = {}
        """For each regenerated id: where it is declared, and what it is now."""
        self._lost: dict[JsonPath, JsonPath] = {}
        self._emptied: set[JsonPath] = set()
        self._added: dict[JsonPath, JsonPath] = {}
        self._bare: dict[JsonPath, JsonPath] = {}
        """The keys that had no value, and are gone."""
        self._new_bare: dict[JsonPath, JsonPath] = {}
        self._compare(old, self.new.value, (), ())
        if self._bare:
            self._find_bare_keys()
        if self._lost and self._added:
            self._find_moves()
        for at, to in self._lost.items():
            self.found.append(Difference("emptied" if at in self._emptied else "lost", at, to))
        added = self._added | self._new_bare
        self.found += [Difference("added", parent, at) for at, parent in added.items()]
        self._find_shifts()

    @property
    def outside_ids(self) -> int:
        """How many random ids changed that nothing refers to, and that no object owns."""
        ids = self._random_ids.items()
        return sum(self.old.texts[was] < 2 and not _is_own(at) for was, (at, _) in ids)

    def _with_new_ids(self) -> Any:
        """Return the old tree with its references updated to the new ids, if it has any."""
        old, references = self.old, dict[JsonPath, str]()
        has_numbered = cache(lambda items: any(_is_a_reference(key, items) for key in old.keys))
        declaring = cache(lambda text, key: {at for at in old.places[text] if at[-1] == key})
        for own, (was, now, is_arbitrary) in self._new_ids.items():
            items = field_of(own[:-1])
            if old.texts[was] < 2 or (was in self.new.texts and not is_arbitrary):
                continue
            if _NUMBER.fullmatch(was) and not has_numbered(items):
                continue
            # Where several lists count from 1, a reference is to the list that it is in.
            if len(owners := declaring(was, own[-1])) > _MOST_LISTS_WITH_ONE_ID:
                continue
            scope = own[:-2] if len(owners) > 1 else ()
            for at in old.places[was]:
                is_in_scope = at[: len(scope)] == scope and at not in owners
                if is_in_scope and may_refer(was, at, items) and old.at(at) == was:
                    references[at] = now
        for was, (own, now) in self._random_ids.items():
            places = old.places[was] if old.texts[was] > 1 else ()
            references |= {at: now for at in places if at != own and old.at(at) == was}
        return replaced(old.value, references.get) if references else None

    def _compare(self, old: Any, new: Any, at: JsonPath, to: JsonPath) -> None:
        if old == new:
            return
        was_empty, is_now_empty = is_empty(old), is_empty(new) or _is_masked(old, new)
        if was_empty and isinstance(old, dict) and old and (is_now_empty or isinstance(new, dict)):
            self._compare_objects(old, new if isinstance(new, dict) else {}, at, to)
        elif was_empty and is_now_empty and isinstance(old, list):
            self._compare_lists(old, new if isinstance(new, list) else [], at, to)
        elif was_empty or is_now_empty:
            if not was_empty and is_container(old):
                # What it held may yet turn up elsewhere.
                self._lost[at] = to
                self._emptied.add(at)
            elif not was_empty:
                self.found.append(Difference("emptied", at, to))
            elif not is_now_empty:
                self._added[to] = at
        elif isinstance(old, dict) and isinstance(new, dict):
            self._compare_objects(old, new, at, to)
        elif isinstance(old, list) and isinstance(new, list):
            self._compare_lists(old, new, at, to)
        elif not is_container(old) and not is_container(new):
            self._compare_values(old, new, at, to)
        elif at and count_filled(old) == 1:
            self.found.append(Difference("changed", at, to))
        else:
            self._lost[at], self._added[to] = to, at

    def _compare_values(self, old: Any, new: Any, at: JsonPath, to: JsonPath) -> None:
        field = field_of(at)
        was, now = meaning(old, field), meaning(new, field)
        if isinstance(old, str) and isinstance(new, str) and (damage := _damage(old, new)):
            self.found.append(damage._replace(old=at, new=to))
        elif was == now:
            return
        elif may_be_one_date(was, now):
            self.unsure_dates += 1
        elif self._is_regenerated(old, new, field):
            # Of the places that give one id, the one that is named most like an id declares it.
            rival = self._random_ids.get(old)
            if not rival or _declares(at) > _declares(rival[0]):
                self._random_ids[old] = at, new
        elif (remark := what_differs(old, new)) != "" and (origin := self._origin(new)):
            self.found.append(Difference("changed", at, to, f"that was the value of `{origin}`"))
        elif remark is None:
            # A text that the old version has elsewhere was copied, and not reworded.
            is_taken = new in self.old.texts
            self.found.append(Difference("changed" if is_taken else "reworded", at, to))
        else:
            self.found.append(Difference("changed", at, to, remark))

    def _origin(self, text: str) -> str | None:
        """Return the old path of a text that each version has exactly once."""
        is_unique = self.old.texts[text] == self.new.texts[text] == 1 and text in self.old.places
        return self.old.name(self.old.places[text][0]) if is_unique else None

    def _is_regenerated(self, old: Any, new: Any, field: str) -> bool:
        """Return whether a random id was generated afresh, and neither id is in the other file."""
        if not (is_random_id(old, field) and is_random_id(new, field)):
            return False
        return (
            old not in self.new.texts and new not in self.old.texts and field not in self._lasting
        )

    @cached_property
    def _lasting(self) -> set[str]:
        """The fields that refer to something outside, as most of their random ids stayed."""
        stayed = Counter[str]()
        for at, value in leaves(self.old.value):
            if is_random_id(value, field_of(at)) and not _is_own(at):
                stayed[field_of(at)] += 1 if value in self.new.texts else -1
        return set(+stayed)

    def _compare_objects(
        self, old: dict[str, Any], new: dict[str, Any], at: JsonPath, to: JsonPath
    ) -> None:
        gone = {}
        for key, value in old.items():
            if key not in new:
                if not is_empty(value):
                    gone[key] = value
                elif not self._is_optional(at, key):
                    self._bare[*at, key] = to
            elif value != new[key]:
                self._compare(value, new[key], (*at, key), (*to, key))
        come = {key: value for key, value in new.items() if key not in old and not is_empty(value)}
        for was, now in list(_renamed_keys(gone, come)) if gone and come else ():
            if not (is_random_id(was, "id") and is_random_id(now, "id")):
                self.found.append(Difference("renamed", (*at, was), (*to, now)))
            self._compare(gone.pop(was), come.pop(now), (*at, was), (*to, now))
        self._lost.update({(*at, key): to for key in gone})
        self._added.update({(*to, key): at for key in come})
        bare = (key for key, value in new.items() if key not in old and is_empty(value))
        self._new_bare.update({(*to, key): at for key in bare})

    def _is_optional(self, at: JsonPath, key: str) -> bool:
        """Return whether an empty key may go: the profile ignores it, or other items fill it in."""
        if (ignore := self.old.layout.ignore) and matches(ignore, self.old.name((*at, key))):
            return True
        is_an_item = bool(at) and isinstance(at[-1], int)
        return is_an_item and self.old.at(at)[key] != {} and key in self._filled_keys(at[:-1])

    def _find_bare_keys(self) -> None:
        """Report each key that had no value as lost, unless it is now spelt or placed otherwise."""
        inside = (at for root in self._added for at in _keys(self.new.at(root), root))
        candidates = {at: at for at in (*self._new_bare, *inside)}
        pairs = dict(
            equal_pairs(
                {at: at for at in self._bare}, candidates, lambda at: name_words(str(at[-1]))
            )
        )
        for at, parent in self._bare.items():
            to = pairs.get(at, parent)
            self._new_bare.pop(to, None)
            kind: Kind = "lost" if at not in pairs else "renamed" if to[:-1] == parent else "moved"
            self.found.append(Difference(kind, at, to))

    def _find_shifts(self) -> None:
        """Give values that each slid to the next key one cause, and make the first a loss."""
        found = {it.old: it for it in self.found if it.kind in ("changed", "reworded", *GONE)}
        olds = {at: old for at in found if not is_container(old := value_at(self._root, at))}
        changed = {
            at: (old, new)
            for at, old in olds.items()
            if found[at].kind not in GONE and not is_container(new := self.new.at(found[at].new))
        }
        revised: dict[Difference, Difference] = {}
        for head, *rest in shifts(changed, self._root) if len(changed) > 1 else ():
            is_still_there = is_prose(olds[head]) and olds[head] in self.new.texts
            # A value that many places have is a label, which neighbours may share by chance.
            if self.old.texts[olds[head]] > 2 or is_still_there:
                continue
            moved = f"{len(rest):,} other values were each shifted by one key"
            cause = f"The value of `{self.old.name(head)}` was lost, and {moved}"
            for at in filter(found.__contains__, (head, *rest)):
                now = revised.get(found[at], found[at])._replace(cause=cause, is_a_loss=at == head)
                revised[found[at]] = now._replace(kind="changed") if at in changed else now
        self.found = [revised.get(it, it) for it in self.found]

    def _compare_lists(self, old: list[Any], new: list[Any], at: JsonPath, to: JsonPath) -> None:
        layout = self.old.layout
        name = self.old.name(at) if layout.keys or layout.ordered or layout.unordered else ""
        pairs, (unsure, unclaimed) = pair_items(old, new, field_of(at), layout.key_of(name))
        if unsure:
            self.unsure_lists.append(at)
            fewer = f", and it has {len(old) - len(new):,} fewer" if len(old) > len(new) else ""
            remark = f"{len(unsure):,} items differ{fewer}; not checked, since they are too alike"
            self.found.append(Difference("changed", at, to, remark, is_a_loss=bool(fewer)))
        is_ordered = order_counts(old, at) and not matches(layout.unordered, name)
        if (is_ordered or matches(layout.ordered, name)) and is_reordered(old, new, pairs):
            self.found.append(Difference("changed", at, to, "its order changed"))
        if differing := {i: j for i, j in sorted(pairs.items()) if old[i] != new[j]}:
            own_id = _own_id(old, differing, new)
            for i, j in differing.items():
                item = old[i]
                if own_id and isinstance(item, dict) and isinstance(new[j], dict):
                    item = self._renamed(item, new[j], (*at, i), (*to, j), own_id)
                self._compare(item, new[j], (*at, i), (*to, j))
        paired, settled = {*pairs.values(), *unclaimed}, {*pairs, *unsure}
        kept = cache(lambda: {key for item in new if isinstance(item, dict) for key in item})
        for i, item in enumerate(old):
            if i not in settled and not is_empty(item):
                self._lost[*at, i] = to
            elif i not in settled and isinstance(item, dict):
                bare = (key for key in item.keys() - kept() if not self._is_optional((*at, i), key))
                self._bare.update({(*at, i, key): to for key in sorted(bare)})
        for j, item in enumerate(new):
            if j not in paired and not is_empty(item):
                self._added[*to, j] = at

    def _renamed(
        self, old: dict[str, Any], new: dict[str, Any], at: JsonPath, to: JsonPath, own: "_OwnId"
    ) -> dict[str, Any]:
        """Note an item's new id or name, and return the old item with it."""
        was, now = old.get(own.field), new.get(own.field)
        if not (isinstance(was, str) and isinstance(now, str)) or is_empty(was) or is_empty(now):
            return old
        if meaning(was) == meaning(now) or is_random_id(was, own.field):
            return old
        if not own.is_arbitrary:
            # If the number in a name or a code differs, the value changed and was not renamed.
            if is_prose(was) or re.findall(r"\d+", was) not in ([], re.findall(r"\d+", now)):
                return old
            self.found.append(Difference("renamed", at, to))
        self._new_ids[*at, own.field] = was, now, own.is_arbitrary
        return old | {own.field: now}

    def _find_moves(self) -> None:
        """Pair what was lost in one place with what was added in another, the largest first."""
        targets = {
            at: value for root in self._added for at, value in _parts(self.new.at(root), root)
        }
        sources = {at: value_at(self._root, at) for at in self._lost}
        moves: dict[JsonPath, JsonPath] = {}
        while sources and targets:
            for at, to in list(_moved(sources, targets)):
                is_judged = self._lost.get(at) == to[:-1] and self._added.get(to) == at[:-1]
                if to in targets and not is_judged:
                    moves[at] = to
                    del sources[at]
                    for taken in (*_above(to), *dict(_parts(targets[to], to))):
                        targets.pop(taken, None)
            # An object may have been taken apart, but a list's item is lost or moved as a whole.
            sources = {
                (*at, step): inner
                for at, value in sources.items()
                if is_container(value) and not (at and isinstance(at[-1], int))
                for step, inner in members(value)
                if not is_empty(inner)
            }
        self._lost = _without(self._lost, set(moves), self._root)
        self._added = _without(self._added, set(moves.values()), self.new.value)
        for at, to in moves.items():
            self.found.append(Difference("moved", at, to))
            self._compare(value_at(self._root, at), self.new.at(to), at, to)


class _OwnId(NamedTuple):
    """The field by which a list's items are referred to."""

    field: str
    is_arbitrary: bool
    """Whether each version assigns its values afresh, so that a new value is not a change."""


def may_refer(text: str, at: JsonPath, items: str) -> bool:
    """Return whether an id at this position can refer to the list that is called `items`."""
    return not _NUMBER.fullmatch(text) or _is_a_reference(field_of(at), items)


def _is_masked(old: Any, new: Any) -> bool:
    if not (isinstance(new, str) and is_a_mask(new)):
        return False
    return not (isinstance(old, str) and (is_a_mask(old) or old.lower() in new.lower()))


def _damage(old: str, new: str) -> Difference | None:
    """Return the difference, without its positions, if a text was masked or lost a part."""
    changed = Difference("changed", (), ())
    if is_partly_masked(old, new):
        return changed._replace(remark="a part of it was masked or cut", is_a_loss=True)
    if lost := lost_parts(old, new):
        named = ", ".join(f"`{part.strip('`')[:60]}`" for part in lost[:3])
        return changed._replace(remark=f"it lost {named}", is_a_loss=True)
    if character := flattened_character(old, new):
        cause = f"The unseen character {character} was flattened"
        return changed._replace(remark=f"its {character} is gone", cause=cause)
    return None


def _keys_filled_in(items: list[Any]) -> set[str]:
    objects = (item for item in items if isinstance(item, dict))
    return {key for item in objects for key, value in item.items() if not is_empty(value)}


def _keys(value: Any, at: JsonPath) -> Iterator[JsonPath]:
    """Yield the position of each key in a value, apart from those in a list."""
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield (*at, key)
        yield from _keys(inner, (*at, key))


def _is_own(at: JsonPath) -> bool:
    """Return whether a position has its object's own id: `id`, or `node_id` in `nodes`."""
    return _declares(at)[0]


def _declares(at: JsonPath) -> tuple[bool, bool, int]:
    """Rank the places of one id. An object's own id is first, then any id, then the outermost."""
    field = field_of(at)
    parts, is_id = name_words(field), key_rank(field) == 0
    is_named_after_its_list = any(singular(w) in parts for w in name_words(field_of(at[:-1])))
    return is_id and (len(parts) == 1 or is_named_after_its_list), is_id, -len(at)


def _is_a_reference(field: str, items: str) -> bool:
    """Return whether a field's name, such as `next` or `step_id`, marks a reference."""
    own = {singular(word) for word in name_words(items)}
    parts = name_words(field)
    is_their_id = not ID_WORDS.isdisjoint(parts) and not own.isdisjoint(parts)
    return is_their_id or not _REFERENCE_WORDS.isdisjoint(parts)


def _own_id(old: list[Any], pairs: dict[int, int], new: list[Any]) -> _OwnId | None:
    both = [(old[i], new[j]) for i, j in pairs.items()]
    objects = [(a, b) for a, b in both if isinstance(a, dict) and isinstance(b, dict)]
    named = [f for f in set().union(*(a for a, _ in objects)) if key_rank(f) is not None]
    if not any(a.get(field) != b.get(field) for field in named for a, b in objects):
        return None
    for field in key_fields(old):
        if len(name_words(field)) == 1 and key_rank(field) == 0:
            was, now = ({str(field_value(it, field)) for it in side} for side in (old, new))
            is_fresh = len(was) > 1 and was.isdisjoint(now) and any(map(str.isdigit, "".join(was)))
            if is_fresh or is_renumbered(old, new, field):
                return _OwnId(field, is_arbitrary=True)
    return next((_OwnId(field, False) for field in naming_field(old) if field in named), None)


def _renamed_keys(gone: dict[str, Any], come: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Pair an object's vanished keys with its new ones: by spelling, by value, or by meaning."""
    left, right = ({key: (key, it) for key, it in side.items()} for side in (gone, come))

    def settled(found: Iterator[tuple[str, str]]) -> list[tuple[str, str]]:
        pairs = list(found)
        for was, now in pairs:
            del left[was], right[now]
        return pairs

    yield from settled(equal_pairs(left, right, lambda it: name_words(it[0]) or None))
    said = {key: content(value) for key, value in (*left.values(), *right.values())}
    counts = Counter(said.values())
    alone = equal_pairs(left, right, lambda it: said[it[0]] if counts[said[it[0]]] == 2 else None)
    yield from settled(
        (was, now)
        for was, now in alone
        if said[was] not in _UNTELLING or {*name_words(was)} & {*name_words(now)}
    )

    def described(key: str, value: Any) -> dict[Hashable, float]:
        if is_container(value) or is_prose(value):
            return traits(value)
        # Neither its name nor its value is enough alone.
        parts = name_words(key)
        return {(word, said[key], "named"): 1 / len(parts) for word in parts}

    was_like, now_like = ({k: described(*it) for k, it in side.items()} for side in (left, right))
    yield from alike_pairs(was_like, now_like)


def _moved(
    sources: dict[JsonPath, Any], targets: dict[JsonPath, Any]
) -> Iterator[tuple[JsonPath, JsonPath]]:
    left, right = ({at: (at, it) for at, it in side.items()} for side in (sources, targets))

    def by_key(part: tuple[JsonPath, Any]) -> Hashable:
        at, value = part
        is_named = bool(at) and isinstance(at[-1], str)
        return (name_words(field_of(at)) if is_named else None), content(value, field_of(at))

    def by_path(part: tuple[JsonPath, Any]) -> Hashable:
        """Make `address.city` meet `address_city`."""
        keys = [step for step in part[0] if isinstance(step, str)]
        return tuple(word for key in keys for word in name_words(key)), content(part[1])

    for by in (by_key, by_path):
        for at, to in list(equal_pairs(left, right, by)):
            del left[at], right[to]
            yield at, to
    for kind in (dict, list):
        was, now = (
            {at: traits(it) for at, it in side.values() if isinstance(it, kind) and len(it) > 1}
            for side in (left, right)
        )
        yield from alike_pairs(was, now) if was and now else ()


def _parts(value: Any, at: JsonPath, is_open: bool = True) -> Iterator[tuple[JsonPath, Any]]:
    """Yield a value and all inside it to which something may have moved.

    That is anything but the fields of a list's item, which new items have anyway.
    """
    is_item = bool(at) and isinstance(at[-1], int)
    if is_open or (is_item and is_container(value)):
        yield at, value
    for step, inner in members(value) if is_container(value) else ():
        if not is_empty(inner):
            yield from _parts(inner, (*at, step), is_open and not is_item)


def _above(at: JsonPath) -> list[JsonPath]:
    return [at[:depth] for depth in range(len(at))]


def _without(
    roots: dict[JsonPath, JsonPath], moved: set[JsonPath], tree: Any
) -> dict[JsonPath, JsonPath]:
    """Return the roots, each split into what is left of it once the moved parts are gone."""
    opened = {above for at in moved for above in _above(at)}

    def rest(at: JsonPath, value: Any) -> Iterator[JsonPath]:
        if at in opened:
            for step, inner in members(value):
                yield from rest((*at, step), inner)
        elif at not in moved and not is_empty(value):
            yield at

    return {at: other for root, other in roots.items() for at in rest(root, value_at(tree, root))}
