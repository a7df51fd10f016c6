"""Formulas as trees. They are parsed and compared, and never evaluated."""

import ast
import re
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache

from substrate_pipeline.plans.text.amounts import as_number

# Keeps every walk far from the recursion limit. A larger formula is compared word by word.
MAX_TOKENS = 150

_SIGNS = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**"})
_TOKEN = re.compile(r"\w{1,200}|\S")

Meaning = Callable[[str], "str | ast.expr"]


def right_side(formula: str) -> str:
    """Return a formula without the `name =` at its start."""
    return re.sub(r"^[^=<>!]*=(?!=)", "", formula).strip()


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


def is_difference(formula: str) -> bool:
    """Return whether the formula is a sum with both added and subtracted terms."""
    tree = parse(formula)
    return tree is not None and {sign for sign, _ in _flat(tree, ast.Add, ast.Sub)} == {1, -1}


def canonical(formula: str, meaning: Meaning) -> str:
    """Return text that is equal for formulas that differ only in layout and order of terms.

    `meaning` gives the name that a name stands for, or a tree to put in its place.
    """
    if (tree := parse(formula)) is None:
        return " ".join(_as_word(token, meaning) for token in _TOKEN.findall(right_side(formula)))
    return _written(_substituted(tree, meaning))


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
            parts = sorted(f"{s:+}{_written(term)}" for s, term in _flat(node, ast.Add, ast.Sub))
            return f"sum({' '.join(parts)})"
        case ast.BinOp(op=ast.Mult() | ast.Div()):
            parts = sorted(f"{_written(f)}^{s}" for s, f in _flat(node, ast.Mult, ast.Div))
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
