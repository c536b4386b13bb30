"""The source that defines a live class or function again, with all that it uses and nothing else.

A notebook's cell is no file that a run could copy, and a script holds much that must not run again or be shared.
"""

import ast
import dataclasses
import functools
import inspect
import linecache
import symtable
import sys
import types
from collections.abc import Iterator, Mapping

from jaxtd.errors import JaxtdError

MOST_NUMBERS = 100_000  # of an array that is written out
Namespace = Mapping[str, object]


class Unstorable(JaxtdError):
    """Its message says why, as a clause."""


def source_of(value: object, name: str) -> str:
    """Of a module that gives `value` that name."""
    writer = _Writer(getattr(inspect.unwrap(value) if callable(value) else value, "__module__", ""))
    try:
        writer.define(name, value, {})
    except RecursionError:
        raise Unstorable(f"{name} holds itself") from None
    return "\n\n".join(writer.statements) + "\n"


def enclosed(outer: types.FunctionType, number: int, values: Namespace, defaults: tuple[object, ...]) -> object:
    """What a library's function made and returned, such as an optax schedule. Stored source calls this."""
    code = list(_inner(outer.__code__))[number]
    cells = tuple(types.CellType(values[name]) for name in code.co_freevars)
    return types.FunctionType(code, outer.__globals__, None, defaults, cells)


def _inner(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _inner(constant)


def _maker(value: object) -> types.FunctionType | None:
    """The function at the top of a module, within which `value` is defined."""
    if not (isinstance(value, types.FunctionType) and not value.__kwdefaults__):
        return None
    outer = value.__globals__.get(value.__code__.co_qualname.partition(".")[0])
    return outer if isinstance(outer, types.FunctionType) and value.__code__ in _inner(outer.__code__) else None


class _Writer:
    def __init__(self, home: str) -> None:
        self.statements: list[str] = []
        self._home = home
        self._defined: dict[str, object] = {}

    def define(self, name: str, value: object, namespace: Namespace) -> None:
        """`namespace` is where it has that name."""
        if name in self._defined:
            if self._defined[name] is not value:
                raise Unstorable(f"it uses two things named {name}; run its cells again, in order")
            return
        bindings = [] if self._is_own(value) else _bindings(name, namespace)
        if _name_of(value) == name and self._is_own(value):
            self._defined[name] = value
            self._add(*_definition(value))
        elif bindings and not isinstance(bindings[-1], ast.Assign) and not _is_plain(value):
            self._defined[name] = value
            # Both `import a.b` and `import a.c` bind a.
            imports = [each for each in bindings if isinstance(each, ast.Import) and not each.names[0].asname]
            self.statements += dict.fromkeys(map(ast.unparse, [*imports, bindings[-1]]))
        else:
            self._assign(name, value, namespace, bindings)

    def _assign(self, name: str, value: object, namespace: Namespace, bindings: list[ast.stmt]) -> None:
        try:
            expression = self._expression(value, name)
        except Unstorable:
            # What a library has made, such as an initializer, is made again. Data is not, since it may have changed.
            if not (callable(value) and bindings):
                raise
            self._defined[name] = value
            self._add(bindings[-1], namespace)
        else:
            self._defined[name] = value
            self.statements.append(f"{name} = {expression}")

    def _add(self, statement: ast.stmt, namespace: Namespace) -> None:
        self.statements.append(self._with_what_it_uses(statement, namespace))

    def _with_what_it_uses(self, node: ast.AST, namespace: Namespace) -> str:
        text = ast.unparse(node)
        own = getattr(node, "name", None)
        for name in sorted(set(_globals_in(symtable.symtable(text, "", "exec"))) & namespace.keys() - {own}):
            self.define(name, namespace[name], namespace)
        return text

    def _expression(self, value: object, name: str) -> str:
        def listed(*items: object, **named: object) -> str:
            parts = [self._expression(item, name) for item in items]
            return ", ".join(parts + [f"{key}={self._expression(item, name)}" for key, item in named.items()])

        if _is_plain(value):
            return f"float('{value}')" if isinstance(value, float) and value * 0 != 0 else repr(value)
        if isinstance(value, types.ModuleType):
            return self._imported(value.__name__)
        if isinstance(value, list | tuple | set | frozenset) and type(value).__module__ == "builtins":
            return f"{type(value).__name__}([{listed(*value)}])"
        if type(value) is dict:
            return f"dict([{listed(*value.items())}])"
        if isinstance(value, functools.partial):
            return f"{self._imported('functools')}.partial({listed(value.func, *value.args, **value.keywords)})"
        if self._is_own(value) and _name_of(value) == "<lambda>":
            return self._with_what_it_uses(*_definition(value))
        if self._is_own(value):
            self.define(_name_of(value), value, {})
            return _name_of(value)
        if home := _exported_by(value):
            return f"{self._imported(home)}.{_name_of(value)}"
        if (outer := _maker(value)) and isinstance(value, types.FunctionType):
            number = list(_inner(outer.__code__)).index(value.__code__)
            values = dict(inspect.getclosurevars(value).nonlocals)
            return f"{listed(enclosed)}({listed(outer, number, values, value.__defaults__ or ())})"
        if isinstance(value, tuple):  # a named one
            return f"{listed(type(value))}({listed(*value)})"
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = [f for f in dataclasses.fields(value) if f.init and f.name != "parent"]  # That one is Flax's.
            given = {f.name: getattr(value, f.name) for f in fields if getattr(value, f.name) is not f.default}
            return f"{listed(type(value))}({listed(**given)})"
        if hasattr(value, "tolist") and hasattr(value, "dtype") and getattr(value, "size", 0) <= MOST_NUMBERS:
            return f"{self._imported('numpy')}.array({listed(value.tolist(), str(value.dtype))})"
        raise Unstorable(
            f"{name} is or holds a {type(value).__name__} that cannot be written as source; make that inside the class"
        )

    def _imported(self, module: str) -> str:
        """Under a name that is not the user's."""
        alias = f"_{module.replace('.', '_')}"
        if (statement := f"import {module} as {alias}") not in self.statements:
            self.statements.append(statement)
        return alias

    def _is_own(self, value: object) -> bool:
        """Whether it is a class or a function of the user's, which no one else could import."""
        if not (callable(value) and (inspect.isclass(value) or inspect.isfunction(inspect.unwrap(value)))):
            return False
        module = sys.modules.get(value.__module__)
        if getattr(module, "__package__", None) and value.__module__ != "__main__":
            return False
        is_run_file = value.__module__.startswith("_jaxtd_user_")
        return is_run_file or value.__module__ in (self._home, "__main__") or not _exported_by(value)


def _name_of(value: object) -> str:
    return str(getattr(value, "__name__", ""))


def _is_plain(value: object) -> bool:
    return value is None or type(value) in (bool, int, float, complex, str, bytes)


def _exported_by(value: object) -> str | None:
    """The most public module that has it under its own name."""
    parts = str(getattr(value, "__module__", "")).split(".")
    homes = [".".join(parts[:count]) for count in range(1, len(parts) + 1)]
    homes += [name for name in list(sys.modules) if name.startswith(f"{parts[0]}.") and "._" not in name]
    exporting = [
        home for home in homes if getattr(sys.modules.get(home), "__dict__", {}).get(_name_of(value), homes) is value
    ]
    return min(exporting, key=lambda home: ("._" in home, len(home), home), default=None)


def _globals_in(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced())
    for inner in table.get_children():
        yield from _globals_in(inner)


def _definition(value: object) -> tuple[ast.stmt, Namespace]:
    """With the names that it sees. A class is found by its methods, since Python does not note where it was defined."""
    name = _name_of(value)
    members = [getattr(each, "__func__", each) for each in vars(value).values()] if inspect.isclass(value) else [value]
    functions = [inspect.unwrap(each) for each in members if callable(each)]
    functions = [each for each in functions if inspect.isfunction(each) and name in each.__qualname__.split(".")]
    closed = {key: each for function in functions for key, each in inspect.getclosurevars(function).nonlocals.items()}
    for function in functions:
        code = function.__code__
        linecache.checkcache(code.co_filename)
        nodes = ast.walk(_parsed("".join(linecache.getlines(code.co_filename))))
        defining = [node for node in nodes if _defines(node, name, code.co_firstlineno)]
        defining = [node for node in defining if _is_lambda_around(node, code)][
            -1:
        ] or defining  # The last is the innermost.
        if len(defining) == 1:
            return defining[0], function.__globals__ | closed  # type: ignore[return-value]
    namespace = getattr(sys.modules.get(value.__module__), "__dict__", {})
    classes = [each for each in _statements(namespace) if isinstance(each, ast.ClassDef) and each.name == name]
    if classes and namespace.get(name) is value:
        return classes[-1], namespace
    raise Unstorable(f"Python has not kept the source of {name}; define it in a file, or in a notebook's cell")


def _defines(node: ast.AST, name: str, line: int) -> bool:
    if isinstance(node, ast.Lambda):
        return name == "<lambda>" and node.lineno == line
    if not (isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name):
        return False
    return min(each.lineno for each in (node, *node.decorator_list)) <= line <= (node.end_lineno or line)


def _is_lambda_around(node: ast.AST, code: types.CodeType) -> bool:
    """A line may have several lambdas, and the columns of the instructions tell them apart."""
    if not isinstance(node, ast.Lambda):
        return False
    first = node.body.lineno, node.body.col_offset
    after = node.body.end_lineno or 0, node.body.end_col_offset or 0
    return any(first <= (line or 0, column or 0) < after for line, _, column, end in code.co_positions() if end)


def _bindings(name: str, namespace: Namespace) -> list[ast.stmt]:
    """The imports and assignments that gave that name, in order."""
    bindings: list[ast.stmt] = []
    for statement in _statements(namespace):
        if isinstance(statement, ast.Import):
            aliases = [each for each in statement.names if (each.asname or each.name.partition(".")[0]) == name]
            bindings += [ast.Import([alias]) for alias in aliases]
        elif isinstance(statement, ast.ImportFrom):
            aliases = [each for each in statement.names if (each.asname or each.name) == name]
            bindings += [ast.ImportFrom(statement.module, [alias], statement.level) for alias in aliases]
        elif isinstance(statement, ast.Assign) and list(map(ast.unparse, statement.targets)) == [name]:
            bindings.append(statement)
    return bindings


def _statements(namespace: Namespace) -> Iterator[ast.stmt]:
    """At the top of its file, or of the cells that IPython has run."""
    cells = namespace.get("_ih")
    for text in cells if isinstance(cells, list) else ["".join(linecache.getlines(str(namespace.get("__file__"))))]:
        yield from _parsed(text).body


@functools.lru_cache(1024)
def _parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError:  # A cell stays in the history even if it did not run.
        return ast.Module([], [])
