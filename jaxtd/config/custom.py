"""The user's own code in a config: naming it so that a run can store it, and finding it again."""

import ast
import functools
import hashlib
import importlib
import inspect
import operator
import os
import re
import sys
import types
from collections.abc import Callable
from pathlib import Path

from jaxtd.config import definitions
from jaxtd.config.schema import HUB, Code, Config
from jaxtd.errors import JaxtdError

SETTINGS = ("data.augment", "model.encoder", "model.cell", "optim.name", "optim.schedule", "train.loss")  # that take it
_ONLY_CODE = ("data.augment", "train.loss")  # The others also take the name of something built in.
UsersCode = Callable[..., object]  # what it returns is checked where it is called
# Objects given directly. A notebook's or a script's cannot be imported again, but serve in this process.
_given: dict[str, UsersCode] = {}
# Of those that have no file: the source as it was when they were given, or why there is none.
_sources: dict[str, str | definitions.Unstorable] = {}


def is_code(choice: Code) -> bool:
    """False for the name of something built in, or on the Hub."""
    return not isinstance(choice, str) or (":" in choice and not choice.startswith(HUB))


def used(config: Config) -> dict[str, str]:
    """The settings of `config` that name the user's code."""
    values: dict[str, Code | None] = {key: operator.attrgetter(key)(config) for key in SETTINGS}
    code = {key: value for key, value in values.items() if value and (key in _ONLY_CODE or is_code(value))}
    return {key: value if isinstance(value, str) else name_of(value) for key, value in code.items()}


def check_trusted(config: Config, trust_code: bool) -> dict[str, str]:
    """The model's own code, by setting, if it may be run."""
    code = {key: name for key, name in used(config).items() if key.startswith("model.")}
    if code and not trust_code:
        raise JaxtdError(
            f"This run's model is custom code ({', '.join(code.values())}), and loading it runs that code. "
            "If you trust it, add --trust-code (in Python, trust_code=True)."
        )
    return code


def name_of(code: UsersCode) -> str:
    name = getattr(code, "__qualname__", "<instance>")
    if "<" in name or inspect.ismethod(code):  # a lambda, an instance or a nested definition
        own = getattr(code, "__name__", "")
        return without_file(code, own if own.isidentifier() else f"own_{type(code).__name__}")
    module = inspect.getmodule(code)
    file = getattr(module, "__file__", None)
    in_package = module is not None and module.__package__ and module.__name__ != "__main__"
    if not file or (code.__module__ == "__main__" and not hasattr(module, name.partition(".")[0])):
        return without_file(code, name.rpartition(".")[2])
    reference = f"{code.__module__ if in_package else os.path.abspath(file)}:{name}"
    _given[reference] = code
    return reference


def without_file(code: UsersCode, name: str) -> str:
    """The reference of what cannot be imported, such as a notebook's class. It changes when the definition does."""
    source: str | definitions.Unstorable
    try:
        source = definitions.source_of(code, name)
        mark = hashlib.sha256(source.encode()).hexdigest()[:8]
    except definitions.Unstorable as reason:
        source = reason.with_traceback(None)
        mark = f"{id(code):x}"
    reference = f"python-{mark}:{name}"
    _given[reference] = code
    _sources[reference] = source
    return reference


def is_of_session(code: Code) -> bool:
    """Whether `without_file` named it, so that the name means nothing to another process."""
    return isinstance(code, str) and re.fullmatch(r"python-[0-9a-f]+:.*", code) is not None


def copy_of(reference: str) -> bytes | None:
    """What a run keeps of it. None for a package's, and for what has no source."""
    if (file := file_of(reference)) and file.exists():
        return file.read_bytes()
    source = _sources.get(reference)
    return source.encode() if isinstance(source, str) else None


def why_lost(reference: str) -> str | None:
    """Why no run can store it, if that is so."""
    source = _sources.get(reference)
    return str(source) if isinstance(source, definitions.Unstorable) else None


def source_of(reference: str) -> str | None:
    """For someone else: its definition, without the rest of its file. None for a package's, which they install."""
    name = reference.rpartition(":")[2]
    if file_of(reference):
        outer = name.partition(".")[0]
        return definitions.source_of(resolve(reference.removesuffix(name) + outer if "." in name else reference), outer)
    source = _sources.get(reference)
    if isinstance(source, definitions.Unstorable):
        raise definitions.Unstorable(*source.args)
    return source


def without_files(config: Config) -> list[tuple[str, str]]:
    """The source and the name of each, from which `defined_by` makes them in another process."""
    references = [*used(config).values(), *map(str, (config.train.metrics or {}).values())]
    sources = {reference: _sources.get(reference) for reference in references}
    return [(source, each.rpartition(":")[2]) for each, source in sources.items() if isinstance(source, str)]


def defined_by(source: str, name: str) -> str:
    """Run what `source_of` gave, and return its reference."""
    mark = hashlib.sha256(source.encode()).hexdigest()[:8]
    reference = f"python-{mark}:{name}"
    if reference not in _given:
        _given[reference] = operator.attrgetter(name)(_run(source.encode(), Path(f"<{name}>"), mark))
        _sources[reference] = source
    return reference


def file_of(reference: str) -> Path | None:
    place = reference.rpartition(":")[0]
    return Path(place) if place.endswith(".py") else None


def anchor(reference: str) -> str:
    file = file_of(reference)
    return f"{os.path.abspath(file.expanduser())}:{reference.rpartition(':')[2]}" if file else reference


def resolve(code: Code) -> UsersCode:
    if not isinstance(code, str):
        return code
    if code in _given:
        return _given[code]
    place, _, name = code.rpartition(":")
    if is_of_session(code):
        raise JaxtdError(
            f"{name} was defined in a Python session that has ended, and its source could not be stored. Define it in "
            "a file or a notebook's cell, and train again."
        )
    file = file_of(code)
    try:
        module = _run_once(file.absolute(), file.read_bytes()) if file else importlib.import_module(place)
        return operator.attrgetter(name)(module)
    except (ImportError, AttributeError, ValueError, OSError) as error:
        raise JaxtdError(f"Cannot find {code}: {error}. Name it as file.py:Name or module:Name.") from error


@functools.cache
def _run_once(path: Path, content: bytes) -> types.ModuleType:
    """`content` is part of the key, so that an edited file runs again."""
    return run_file(path)


def run_file(path: Path) -> types.ModuleType:
    """Run a Python file as a module, reporting its failure with the line."""
    path = Path(os.path.abspath(path))
    try:
        source = path.read_bytes()
    except OSError as error:
        raise failure_in(path, error) from error
    return _run(source, path, hashlib.sha256(os.fsencode(path)).hexdigest()[:12])


def _run(source: bytes, path: Path, mark: str) -> types.ModuleType:
    module = types.ModuleType(f"_jaxtd_user_{mark}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses, and so Flax modules, look their module up
    try:
        exec(compile(source, path, "exec"), module.__dict__)
    except Exception as error:
        raise failure_in(path, error) from error
    return module


def failure_in(path: Path, error: Exception) -> JaxtdError:
    where = ""
    trace = error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == os.path.abspath(path):
            where = f", line {trace.tb_lineno}"
        trace = trace.tb_next
    return JaxtdError(f"{path}{where}: {type(error).__name__}: {error}")


def are_same(old: bytes, new: bytes, name: str) -> bool:
    """Comments, docstrings, formatting and whatever `name` does not depend on may differ."""
    try:
        return _needed(old, name) == _needed(new, name)
    except (SyntaxError, ValueError):
        return old == new


def _needed(source: bytes, name: str) -> list[str]:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    # One name to an import, so that importing something more is no change.
    statements = [part for statement in tree.body for part in _split(statement)]
    names = {name.partition(".")[0], "*"}
    needed = set[int]()
    while fresh := {n for n, statement in enumerate(statements) if _affected(statement) & names} - needed:
        needed |= fresh
        names |= {used for n in fresh for used in _mentioned(statements[n])}
    return [ast.dump(statements[n]) for n in sorted(needed)]


def _split(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.Import):
        return [ast.Import([alias]) for alias in statement.names]
    if isinstance(statement, ast.ImportFrom):
        return [ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names]
    return [statement]


def _affected(statement: ast.stmt) -> set[str]:
    """The names whose meaning a top-level statement may change."""
    if isinstance(statement, ast.ClassDef | ast.FunctionDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.Assign):
        return {name for target in statement.targets for name in _mentioned(target)}
    if isinstance(statement, ast.AnnAssign | ast.AugAssign):
        return _mentioned(statement.target)
    if isinstance(statement, ast.If) and "__name__" in _mentioned(statement.test):
        return set()
    inner = [_affected(node) for node in ast.walk(statement) if node is not statement and isinstance(node, ast.stmt)]
    return _mentioned(statement).union(*inner)


def _mentioned(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
