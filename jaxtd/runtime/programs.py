"""Compiling once for all runs of a model, whatever their folds, seeds and learning rates.

The arrays that a function closes over become arguments, so functions that differ only in those are one program. A
number that differs between runs must therefore reach the function as an array: see `argument`.
"""

import hashlib
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.interpreters import partial_eval
from jaxtyping import PyTree

MOST_PROGRAMS = 32
_programs: dict[Hashable, jax.stages.Wrapped] = {}  # the one that was used last is last
_lock = threading.Lock()


def argument(number: float, dtype: type = np.float32) -> jax.Array:
    """JAX would write a plain number into the program."""
    return jnp.asarray(np.array([number], dtype))[0]


class Placement(NamedTuple):
    """Where and how a function runs."""

    wrap: Callable[[Callable[..., object], tuple[int, ...]], jax.stages.Wrapped]  # given the arguments to donate
    put: Callable[[list[np.ndarray]], list[jax.Array]]
    axes: Sequence[tuple[str, int]] = ()  # that it is mapped over: the arguments' first ones
    key: Hashable = None


ON_ONE_DEVICE = Placement(lambda function, donate: jax.jit(function, donate_argnums=donate), jax.device_put)


class _Traced(NamedTuple):
    function: jax.stages.Wrapped
    lowered: jax.stages.Lowered
    constants: Sequence[object]
    outputs: jax.tree_util.PyTreeDef


class Program:
    """It is called like `function`."""

    def __init__(
        self, function: Callable[..., PyTree], placement: Placement = ON_ONE_DEVICE, donate: tuple[int, ...] = ()
    ) -> None:
        self._function = function
        self._placement = placement
        self._donate = donate
        self._traced: dict[Hashable, _Traced] = {}

    def __call__(self, *arguments: PyTree) -> PyTree:
        traced, leaves = self._for(arguments)
        return traced.outputs.unflatten(traced.function(traced.constants, *leaves))

    def lower(self, *arguments: PyTree) -> jax.stages.Lowered:
        """They may be shapes alone."""
        return self._trace(arguments, run=False).lowered

    def compile(self, *arguments: PyTree) -> None:
        """Ahead of the first call, as on another thread."""
        traced, leaves = self._for(arguments)
        traced.function.lower(traced.constants, *leaves).compile()

    def _for(self, arguments: tuple[PyTree, ...]) -> tuple[_Traced, list[list[jax.Array]]]:
        leaves, trees = zip(*map(jax.tree.flatten, arguments))
        signature = trees, tuple((leaf.shape, leaf.dtype) for some in leaves for leaf in some)
        if signature not in self._traced:
            self._traced[signature] = self._trace(arguments, run=True)
        return self._traced[signature], list(leaves)

    def _trace(self, arguments: tuple[PyTree, ...], run: bool) -> _Traced:
        wrap, put, axes, place = self._placement
        shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[len(axes) :], leaf.dtype), arguments)
        closed, outputs = jax.make_jaxpr(self._function, axis_env=list(axes), return_shape=True)(*shapes)
        jaxpr = closed.jaxpr
        leaves = [jax.tree.leaves(each) for each in arguments]
        # NumPy cannot hold a random key, so such a constant stays in the program.
        keys = {n: each for n, each in enumerate(closed.consts) if jnp.issubdtype(each.dtype, jax.dtypes.prng_key)}

        def flat(constants: list[jax.Array], *leaves: list[jax.Array]) -> list[jax.Array]:
            whole = ClosedJaxpr(jaxpr, [keys.get(n, each) for n, each in enumerate(constants)])
            return jaxpr_as_fun(whole)(*(leaf for some in leaves for leaf in some))

        flat.__name__ = getattr(self._function, "func", self._function).__name__
        function = wrap(flat, tuple(number + 1 for number in self._donate))
        values = [np.asarray(False if n in keys else each) for n, each in enumerate(closed.consts)]
        mapped = jax.tree.leaves(leaves)[0].shape[: len(axes)]
        constants = put(values) if run else [jax.ShapeDtypeStruct(mapped + v.shape, v.dtype) for v in values]
        traced = _Traced(function, function.lower(constants, *leaves), constants, jax.tree.structure(outputs))
        # A call back into Python is in the text by its number alone.
        if not run or keys or "callback" in (text := traced.lowered.as_text()):
            return traced
        # The text leaves out the arguments that are not used.
        used = partial_eval.dce_jaxpr_consts(jaxpr, [True] * len(jaxpr.outvars))[1:]
        kinds = [each.aval for each in (*jaxpr.constvars, *jaxpr.invars)]
        key = place, hashlib.sha256(text.encode()).digest(), str([used, kinds, list(map(len, leaves))])
        with _lock:
            _programs[key] = first = _programs.pop(key, function)
            if len(_programs) > MOST_PROGRAMS:
                del _programs[next(iter(_programs))]
        return traced._replace(function=first)
