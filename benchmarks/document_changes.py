"""Seeded changes in made-up nested documents, and how many `compare` finds.

Run it with `python -m benchmarks.document_changes`.
"""

import copy
import json
import random
import uuid
from collections import Counter
from collections.abc import Iterator
from typing import Any

from substrate_pipeline.comparing.document import Document
from substrate_pipeline.comparing.findings import DocumentPair
from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.comparing.parsing import parse_document
from substrate_pipeline.comparing.text.words import words

_NOUNS = words(
    "anchor barrel cable dynamo engine filter girder hammer ingot jacket kettle ladder magnet "
    "nozzle oven piston quartz rivet saddle turbine urn valve winch yoke zipper beacon crane "
    "drill easel funnel gasket hinge lantern mallet needle pallet radar sensor trolley wrench"
)
IDENTITIES = ("id", "name", "uuid", "counter", "none")
"""How a list's items can be told apart. The last three leave only their content to go by."""
CHANGES = {
    "drop": "lost",
    "empty": "emptied",
    "alter": "changed",
    "negate": "changed",
    "renumber": "changed",
    "rename key": "renamed",
    "rename item": "renamed",
    "reword": "reworded",
    "add": "added",
}
"""Each change, with the kind of difference that it should show as."""


def document(rng: random.Random, groups: int = 3, identity: str | None = None) -> dict[str, Any]:
    """Return groups of items, each with numbers, tags, an object and a sentence."""
    identity = identity or rng.choice(IDENTITIES)
    made = [
        {
            "title": f"{rng.choice(_NOUNS)} {number}",
            "items": [_item(rng, identity) for _ in "12345"],
        }
        for number in range(groups)
    ]
    return regenerated({"currency": "GBP", "groups": made}, rng)


def regenerated(value: Any, rng: random.Random) -> Any:
    """Return a copy in another order, with fresh random ids and with counters counted again."""
    if isinstance(value, dict):
        keys = rng.sample(list(value), len(value))
        fresh = {"uuid": str(uuid.UUID(int=rng.getrandbits(128)))} if "uuid" in value else {}
        return {key: regenerated(value[key], rng) for key in keys} | fresh
    if not isinstance(value, list):
        return value
    items = [regenerated(item, rng) for item in rng.sample(value, len(value))]
    for number, item in enumerate(items, 1):
        if isinstance(item, dict) and isinstance(item.get("id"), int):
            item["id"] = number
    return items


def changed(old: dict[str, Any], rng: random.Random, count: int = 4) -> tuple[Any, list[Any]]:
    """Return a regenerated copy with some changes, each with the serial of the item it is in."""
    new, made = copy.deepcopy(old), []
    places = [(group["items"], item) for group in new["groups"] for item in group["items"]]
    for items, item in rng.sample(places, count):
        change = rng.choice(list(CHANGES))
        if change == "rename item" and not isinstance(item.get("name", item.get("id")), str):
            change = "rename key"
        made.append((change, _change(change, item, items, rng)))
    return regenerated(new, rng), made


def score(seeds: range) -> tuple[Counter[str], Counter[str], int]:
    """Return how many changes were found and were made, and how many differences were false."""
    found, made, false = Counter[str](), Counter[str](), 0
    for seed in seeds:
        rng = random.Random(seed)
        old = document(rng)
        new, changes = changed(old, rng)
        reported = Counter(_reported(old, new))
        for change, serial in changes:
            made[change] += 1
            if reported[CHANGES[change], serial]:
                found[change] += 1
                reported[CHANGES[change], serial] -= 1
        false += reported.total()
    return found, made, false


def pair_of(old: Any, new: Any) -> DocumentPair:
    """Return the comparison of two values, as if each had been saved as JSON."""
    texts = (json.dumps(value, indent=1) for value in (old, new))
    return DocumentPair(*(Document(parse_document(t, "a.json"), "a.json", Layout()) for t in texts))


def _reported(old: Any, new: Any) -> Iterator[tuple[str, int | None]]:
    pair = pair_of(old, new)
    olds, news = (
        {
            side.name(("groups", g, "items", i)): item["size"]["grams"]
            for g, group in enumerate(value["groups"])
            for i, item in enumerate(group["items"])
        }
        for side, value in ((pair.old, old), (pair.new, new))
    )
    for it in pair.differences:
        names = news if it.kind == "added" else olds
        yield it.kind, next((names[name] for name in names if it.path.startswith(name)), None)


def _item(rng: random.Random, identity: str) -> dict[str, Any]:
    name, (one, other, place) = "_".join(rng.sample(_NOUNS, 3)), rng.sample(_NOUNS, 3)
    own = {"id": {"id": name}, "name": {"name": name}, "uuid": {"uuid": ""}, "counter": {"id": 0}}
    return own.get(identity, {}) | {
        "kind": rng.choice(("part", "tool")),
        "price": rng.randrange(100, 9999) / 100,
        "size": {"grams": rng.randrange(10**6), "boxes": rng.randrange(1, 9)},
        "tags": rng.sample(_NOUNS, 2),
        "note": f"The {one} is checked against the {other} near the {place} "
        f"every {rng.randrange(2, 90)} days.",
    }


def _change(change: str, item: dict[str, Any], items: list[Any], rng: random.Random) -> int:
    """Make one change, and return the weight of its item, which no change touches."""
    said = item["note"].split()
    match change:
        case "drop":
            items.remove(item)
        case "empty":
            item[rng.choice(("price", "kind", "tags"))] = rng.choice((None, "", "None"))
        case "alter":
            item["price"] = round(item["price"] + rng.randrange(1, 500) / 100, 2)
        case "negate":
            item["note"] = item["note"].replace(" is ", " is not ")
        case "renumber":
            item["note"] = " ".join([*said[:-2], str(int(said[-2]) + 1), said[-1]])
        case "rename key":
            item[rng.choice(("cost", "unitPrice"))] = item.pop("price")
        case "rename item":
            item["name" if "name" in item else "id"] = "_".join(rng.sample(_NOUNS, 2))
        case "reword":
            item["note"] = (
                f"Every {said[-2]} days, by the {said[9]}, staff compare the {said[1]} "
                f"with the {said[6]}."
            )
        case "add":
            identity = "uuid" if "uuid" in item else "name" if "name" in item else "none"
            identity = {int: "counter", str: "id"}.get(type(item.get("id")), identity)
            items.append(item := _item(rng, identity))
    return int(item["size"]["grams"])


if __name__ == "__main__":
    hits, total, wrong = score(range(1000, 2000))
    for kind in CHANGES:
        print(f"| {kind} | {hits[kind]:,}/{total[kind]:,} |")
    print(f"| all | {hits.total():,}/{total.total():,} |\n{wrong:,} other differences")
