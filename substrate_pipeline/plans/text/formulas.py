"""Formulas as trees. They are parsed and compared, and never executed."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache

from substrate_pipeline.comparing.text.numbers import as_number

# Keeps every walk far from the recursion limit. A larger formula is compared word by word.
MAX_TOKENS = 150

_SIGNS = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**"})
TOKEN = re.compile(r"\w{1,200}|\S")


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
    if len(TOKEN.findall(text)) > MAX_TOKENS:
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
