"""The commands, flags and Python that released manuals showed are still understood.

The fixtures hold them as shown, with a flag from the text as a command of its own. Never rewrite them.
"""

import ast
import importlib
import inspect
import shlex

import pytest

import jaxtd
from jaxtd.cli.arguments import Parser, overrides
from jaxtd.config import settings
from jaxtd.config.loading import presets
from jaxtd.training.names import check_names
from tests.making import FIXTURES

RELEASES = pytest.mark.parametrize("release", ["format1", "format2"])


@RELEASES
def test_commands_parse(release):
    for line in (FIXTURES / f"manuals/{release}.txt").read_text().splitlines():
        _, command, *words = shlex.split(line)
        parser = Parser(line, "")
        importlib.import_module(f"jaxtd.cli.{command.replace('import', 'import_keras')}").declare(parser)
        arguments = parser.parse_args(words)
        check_names(settings.to_config(overrides(arguments)))
        configs = [words[place + 1] for place, word in enumerate(words) if word == "--config"]
        assert all(config in presets() or config.endswith(".py") for config in configs), line


@RELEASES
def test_python_calls_fit_their_functions(release):
    tree = ast.parse((FIXTURES / f"manuals/{release}.python.txt").read_text())
    owners = {"jaxtd": jaxtd, "predictor": jaxtd.Predictor}
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    checked = 0
    for call in calls:
        owner, _, name = ast.unparse(call.func).rpartition(".")
        if owner in owners:
            positional = call.args if owner == "jaxtd" else ["self", *call.args]
            named = {keyword.arg: keyword.value for keyword in call.keywords}
            inspect.signature(getattr(owners[owner], name)).bind(*positional, **named)
            checked += 1
    assert checked > 10
