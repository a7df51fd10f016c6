"""The user's own decision function, which a chain file names as its `reference`."""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from substrate_pipeline.base.errors import InputError, did_you_mean
from substrate_pipeline.chain.fields import Call


@dataclass(frozen=True)
class UserFunction:
    """A loaded function, with the folders that it imports from."""

    name: str
    decide: Callable[[Call], Any]
    folders: tuple[Path, ...]
    sources: tuple[str, ...]
    """The source of its module and of those it imports from `folders`, without comments."""


def load_function(name: str, chain_file: Path) -> UserFunction:
    """Run the module that `name` refers to, from its current source, and return the function."""
    module_name, _, attribute = (piece.strip() for piece in name.rpartition(":"))
    if not module_name or not attribute.isidentifier():
        raise InputError(f'reference: write `{name}` as "dispatch.py:decide"', chain_file)
    folder = chain_file.resolve().parent
    file = folder / module_name.replace("\\", "/") if module_name.endswith(".py") else None
    folders = (file.parent, folder) if file else (folder,)
    try:
        with user_code(folders):
            known = set(sys.modules)
            spec = _find(module_name, file)
            namespace, source = _execute(spec)
            neighbours = [_source(path) for path in _imported(known, folders).values()]
    except (Exception, SystemExit) as error:
        problem = f"reference: cannot import `{module_name}`: {describe_exception(error)}"
        raise InputError(problem, chain_file) from None
    if not callable(namespace.get(attribute)):
        functions = [key for key, value in namespace.items() if callable(value)]
        problem = f"`{module_name}` has no function `{attribute}`"
        raise InputError(f"reference: {problem}{did_you_mean(attribute, functions)}", chain_file)
    return UserFunction(name, namespace[attribute], folders, (source, *neighbours))


@contextmanager
def user_code(folders: tuple[Path, ...]) -> Iterator[None]:
    """Let the user's code import from `folders`, and undo that afterwards.

    What it prints goes to standard error, and it leaves no bytecode or cached module behind.
    """
    path, known, wrote_bytecode = sys.path[:], set(sys.modules), sys.dont_write_bytecode
    sys.path[:0] = map(str, folders)
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        for name in _imported(known, folders):
            del sys.modules[name]
        sys.path[:], sys.dont_write_bytecode = path, wrote_bytecode


def describe_exception(error: BaseException) -> str:
    """Return an exception's type and text, cut to 300 characters and safe to store."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:300]
    return text.encode(errors="backslashreplace").decode()


def _find(module_name: str, file: Path | None) -> ModuleSpec:
    if file:
        spec = importlib.util.spec_from_file_location(f"_reference_{file.stem}", file)
    else:
        spec = importlib.util.find_spec(module_name)
    if spec is None or not spec.has_location:
        raise ModuleNotFoundError("no such module; a file's name ends in .py")
    return spec


def _execute(spec: ModuleSpec) -> tuple[dict[str, Any], str]:
    """Run a module without `import`, whose caches would miss an edit."""
    module, path = importlib.util.module_from_spec(spec), Path(str(spec.origin))
    # Dataclasses look their module up while it runs.
    registered = sys.modules.setdefault(spec.name, module) is module
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    finally:
        if registered:
            del sys.modules[spec.name]
    return vars(module), _source(path)


def _imported(known: set[str], folders: tuple[Path, ...]) -> dict[str, Path]:
    """Return the new modules found in `folders`, but not in a virtual environment below them."""
    found = {}
    for name in sorted(sys.modules.keys() - known):
        path = Path(getattr(sys.modules.get(name), "__file__", None) or "")
        package = name.partition(".")[0]
        homes = [folder / home for folder in folders for home in (package, f"{package}.py")]
        if path.suffix == ".py" and package not in known and any(map(path.is_relative_to, homes)):
            found[name] = path
    return found


def _source(path: Path) -> str:
    return ast.unparse(ast.parse(path.read_bytes()))
