"""Formulas as trees. They are parsed and compared, and never executed."""

import ast
import re
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache

from substrate_pipeline.comparing.text.numbers import as_number

# Keeps every walk far from the recursion limit. A larger formula is compared word by word.
MAX_TOKENS = 150

_SIGNS = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**"})
_TOKEN = re.compile(r"\w{1,200}|\S")

Meaning = Callable[[str], "str | ast.expr"]


def right_side(formula: str) -> str:
    """Return a formula without the `name =` at its start."""
    return re.sub(r"^[^=<>!]*=(?!=)", "", formula).strip()


def left_side(formula: str) -> str | None:
    """Return the name before the `=` at the start of a formula, if it has one."""
    found = re.match(r"\s*(\w+)\s*=(?!=)", formula)
    return found[1] if found else None


@lru_cache(maxsize=16_384)
def parse(formula: str) -> ast.expr | None:
    """Return the tree of the formula's right side, or None if that is prose or too large."""
    text = " ".join(right_side(formula).translate(_SIGNS).split())
    if len(_TOKEN.findall(text)) > MAX_TOKENS:
        return None
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(text, mode="eval").body
        except (SyntaxError, ValueError, MemoryError):
            return None


def operands(formula: str) -> dict[str, int]:
    """Return each name that the formula uses, with -1 if it is subtracted or divides, else 1."""
    if (tree := parse(formula)) is None:
        return dict.fromkeys(re.findall(r"[^\W\d]\w*", right_side(formula)), 1)
    return dict(reversed(list(_signed_names(tree, 1))))


def literals(formula: str) -> list[float]:
    """Return the numbers that are written in the formula."""
    tree = parse(formula)
    constants = [n.value for n in ast.walk(tree) if isinstance(n, ast.Constant)] if tree else []
    return [number for number in map(as_number, constants) if number is not None]


def compared_terms(before: str, after: str, then: Meaning, now: Meaning) -> list[list[str]]:
    """Return the terms that only `before` has, and those that only `after` has, as written."""
    old, new = _terms_by_meaning(before, then), _terms_by_meaning(after, now)
    return [
        [old[key] for key in old if key not in new],
        [new[key] for key in new if key not in old],
    ]


def is_difference(formula: str) -> bool:
    """Return whether the formula is a sum with both added and subtracted terms."""
    tree = parse(formula)
    return tree is not None and {sign for sign, _ in terms(tree)} == {1, -1}


def terms(node: ast.AST) -> list[tuple[int, ast.AST]]:
    """Return the terms of a sum, with -1 on those that are subtracted and otherwise 1."""
    return list(_flat(node, ast.Add, ast.Sub))


def factors(node: ast.AST) -> list[tuple[int, ast.AST]]:
    """Return the factors of a product, with -1 on those that divide and otherwise 1."""
    return list(_flat(node, ast.Mult, ast.Div))


def call_of(node: ast.AST) -> tuple[str, list[ast.expr]]:
    """Return the name and the arguments of a plain call. Any other node has no arguments."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments, []):
            match arguments:
                case [ast.List(items) | ast.Tuple(items)]:
                    return name.lower(), items
            return name.lower(), arguments
    return "", []


def canonical(formula: str, meaning: Meaning) -> str:
    """Return text that is equal for formulas that differ only in layout and order of terms.

    `meaning` gives the name that a name stands for, or a tree to put in its place.
    """
    if (tree := parse(formula)) is None:
        return " ".join(_as_word(token, meaning) for token in _TOKEN.findall(right_side(formula)))
    return _written(_substituted(tree, meaning))


def _terms_by_meaning(formula: str, meaning: Meaning) -> dict[str, str]:
    """Return a formula's terms by their canonical text, with subtotals that `meaning` opens."""
    tree, found = parse(formula), {}
    for part in _parts(tree) if tree else ():
        meant = meaning(part.id) if isinstance(part, ast.Name) else part
        for term in _parts(meant) if isinstance(meant, ast.BinOp) else [part]:
            found[_written(_substituted(term, meaning))] = ast.unparse(term)
    # The 1 of `1 - share` and the 0 of `max(0, x)` are no terms of a plan.
    return {key: text for key, text in found.items() if text not in ("0", "1")}


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    """Yield the names, numbers and other parts that sums, products and calls are made of."""
    if isinstance(node, ast.BinOp):
        inner = [node.left, node.right]
    else:
        inner = [node.operand] if isinstance(node, ast.UnaryOp) else call_of(node)[1]
    for part in inner:
        yield from _parts(part)
    if not inner:
        yield node


def _as_word(token: str, meaning: Meaning) -> str:
    return meant if isinstance(meant := meaning(token), str) else token


def _substituted(node: ast.expr, meaning: Meaning, *, expand: bool = True) -> ast.expr:
    """Return a copy with each name replaced. Trees go in one level deep, so that cycles end."""
    if isinstance(node, ast.Name):
        meant = meaning(node.id)
        if isinstance(meant, str):
            return ast.Name(meant)
        return _substituted(meant, meaning, expand=False) if expand else node
    fields = dict(ast.iter_fields(node))
    for field, value in fields.items():
        if isinstance(value, ast.expr) and field != "func":
            fields[field] = _substituted(value, meaning, expand=expand)
        elif isinstance(value, list) and all(isinstance(item, ast.expr) for item in value):
            fields[field] = [_substituted(item, meaning, expand=expand) for item in value]
    return type(node)(**fields)


def _written(node: ast.AST) -> str:
    match node:
        case ast.BinOp(op=ast.Add() | ast.Sub()) | ast.UnaryOp(op=ast.USub()):
            parts = sorted(f"{s:+}{_written(term)}" for s, term in terms(node))
            return f"sum({' '.join(parts)})"
        case ast.BinOp(op=ast.Mult() | ast.Div()):
            parts = sorted(f"{_written(f)}^{s}" for s, f in factors(node))
            return f"product({' '.join(parts)})"
        case ast.Call(func=ast.Name("min" | "max" as function), keywords=[]):
            return f"{function}({' '.join(sorted(map(_written, node.args)))})"
        case ast.Constant(value):
            return repr(value if (number := as_number(value)) is None else number)
        case ast.Name(name):
            return name
    parts = [getattr(node, "attr", ""), *map(_written, ast.iter_child_nodes(node))]
    return f"{type(node).__name__}({' '.join(parts)})"


def _flat(
    node: ast.AST, join: type[ast.operator], invert: type[ast.operator], sign: int = 1
) -> Iterator[tuple[int, ast.AST]]:
    """Yield the terms of a sum or the factors of a product, with -1 on the inverted ones."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, (join, invert)):
        yield from _flat(node.left, join, invert, sign)
        yield from _flat(node.right, join, invert, -sign if isinstance(node.op, invert) else sign)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and join is ast.Add:
        yield from _flat(node.operand, join, invert, -sign)
    else:
        yield sign, node


def _signed_names(node: ast.AST, sign: int) -> Iterator[tuple[str, int]]:
    match node:
        case ast.Name(name):
            yield name, sign
        case ast.BinOp(left, ast.Sub() | ast.Div(), right):
            yield from _signed_names(left, sign)
            yield from _signed_names(right, -sign)
        case ast.UnaryOp(ast.USub(), operand):
            yield from _signed_names(operand, -sign)
        case _:
            for child in ast.iter_child_nodes(node):
                if child is not getattr(node, "func", None):
                    yield from _signed_names(child, sign)
