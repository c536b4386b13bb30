"""What a notebook's cells define is stored as source that stands alone."""

import functools
import sys

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

from jaxtd.config import custom, definitions

IMPORTS = (
    "import dataclasses, functools\nimport flax.linen as nn\nimport jax\nimport numpy as np\nfrom jax.nn import gelu"
)
PARTS = """
x = iter([])
folder = "/home/ann/secret"
SIZES = {"wide": (4, 8)}
SHIFT = np.arange(3, dtype="float32")
init = nn.initializers.constant(0.25)
Linear = functools.partial(nn.Dense, kernel_init=init)

@dataclasses.dataclass(frozen=True)
class Gain:
    by: float = 2.0

GAIN = Gain(3.0)

@jax.jit
def squash(x):
    return gelu(x) * GAIN.by
"""
MODEL = """
class Mixer(nn.Module):
    size: int = SIZES["wide"][0]

    @nn.compact
    def __call__(self, x):
        return squash(Linear(self.size)(x + SHIFT))
"""


@pytest.fixture
def run_cells(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell()

    def run_cells(*cells):
        for cell in cells:
            shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns

    yield run_cells
    shell.history_manager.end_session()


def output_of(kind):
    import jax

    return kind().init_with_output(jax.random.key(0), np.ones((1, 3), np.float32))[0]


def test_a_class_is_stored_with_what_it_uses_and_nothing_else(run_cells):
    mixer = run_cells(IMPORTS, PARTS, MODEL)["Mixer"]
    source = custom.source_of(custom.name_of(mixer))
    assert "secret" not in source and "iter(" not in source and "_src" not in source
    again = {}
    exec(source, again)
    np.testing.assert_array_equal(output_of(again["Mixer"]), output_of(mixer))


def test_a_class_that_is_defined_again_has_another_name_only_if_it_differs(run_cells):
    first = run_cells(IMPORTS, PARTS, MODEL)["Mixer"]
    before = custom.name_of(first)
    changed = custom.name_of(run_cells("GAIN = Gain(5.0)", MODEL.replace("x + SHIFT", "x"))["Mixer"])
    assert changed != before and custom.resolve(before) is first
    assert custom.name_of(run_cells("GAIN = Gain(3.0)", f"# again{MODEL}")["Mixer"]) == before


def test_what_cannot_be_stored_still_serves_and_says_why(run_cells):
    mixer = run_cells(IMPORTS, PARTS, MODEL, "SHIFT = iter([])")["Mixer"]
    reference = custom.name_of(mixer)
    assert custom.resolve(reference) is mixer and custom.copy_of(reference) is None
    with pytest.raises(definitions.Unstorable, match="SHIFT is or holds a list_iterator"):
        custom.source_of(reference)
    typed = {"__name__": "__main__"}
    exec("def loss(a, b): return a", typed)
    with pytest.raises(definitions.Unstorable, match="not kept the source of loss"):
        custom.source_of(custom.name_of(typed["loss"]))


def test_instances_partials_and_lambdas_are_stored_too(run_cells):
    cells = run_cells(IMPORTS, PARTS, MODEL, "make = lambda: Mixer(size=2)")
    for value in (cells["make"], functools.partial(cells["Mixer"], size=2), cells["Mixer"](size=2)):
        again = {}
        exec(definitions.source_of(value, "cell"), again)
        assert getattr(again["cell"], "size", None) == 2 or again["cell"]().size == 2


def test_lambdas_on_one_line_are_told_apart(run_cells):
    cells = run_cells("made = [lambda x: x + 1, lambda x: x + 5, lambda x: (lambda y: y * 3), lambda x: x if x else 0]")
    plus, seven, outer, same = cells["made"]

    def stored(value):
        again = {}
        exec(definitions.source_of(value, "own"), again)
        return again["own"]

    assert [stored(each)(2) for each in (plus, seven, outer(0), same)] == [3, 7, 6, 2]
    assert stored(outer)(0)(2) == 6
