"""From a JAX function to an ONNX graph."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
import onnx
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Primitive, Var

from jaxtd.interop.onnx.graph import Graph, Size, Value
from jaxtd.interop.onnx.operations import RULES, Unsupported, kind_of

_WHOLE = ("floor_divide", "softplus")  # functions of JAX that have a rule of their own
_WRITTEN = Primitive("written")
_WRITTEN.def_abstract_eval(lambda *inputs, write, shape: ShapedArray(shape, np.float32))


def written(write: Callable[[Graph, Value], Value], values: Array, shape: tuple[Size, ...]) -> Array:
    """Inside a traced function: the result of the nodes that `write` adds."""
    return _WRITTEN.bind(values, write=write, shape=shape)


def graph_of(
    name: str, function: Callable[..., Sequence[Array]], inputs: dict[str, ShapedArray], outputs: Sequence[str]
) -> onnx.GraphProto:
    graph = Graph(name)
    program = jax.make_jaxpr(function)(*inputs.values())
    for value, kind in inputs.items():
        graph.note_shape(value, kind.shape)
    results = _translate(graph, program, list(inputs))
    return graph.finished(inputs, dict(zip(outputs, zip(results, program.out_avals))))


def _translate(graph: Graph, program: ClosedJaxpr, inputs: Sequence[Value]) -> list[Value]:
    jaxpr = program.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(np.asarray, program.consts), *inputs]))

    def read(variable: Var | Literal) -> Value:
        return np.asarray(variable.val, kind_of(variable).dtype) if isinstance(variable, Literal) else values[variable]

    for equation in _needed(jaxpr.eqns, jaxpr.outvars):
        for variable, value in zip(equation.outvars, _apply(graph, equation, [*map(read, equation.invars)])):
            values[variable] = value
            graph.note_shape(value, kind_of(variable).shape)
    return [*map(read, jaxpr.outvars)]


def _needed(equations: Sequence[JaxprEqn], outputs: Sequence[Var | Literal]) -> list[JaxprEqn]:
    """Without those that lead nowhere, such as most uses of the mask."""
    wanted = set(map(id, outputs))
    kept = []
    for equation in reversed(equations):
        if wanted.intersection(map(id, equation.outvars)):
            wanted.update(map(id, equation.invars))
            kept.append(equation)
    return kept[::-1]


def _apply(graph: Graph, equation: JaxprEqn, inputs: list[Value]) -> list[Value]:
    primitive = equation.primitive
    params = equation.params
    name = params["name"] if primitive.name == "jit" and params["name"] in _WHOLE else primitive.name
    sizes = [size for variable in equation.outvars for size in kind_of(variable).shape]
    is_constant = (inputs and not any(isinstance(value, str) for value in inputs)) or name == "iota"
    if name in ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call"):
        return _translate(graph, params.get("jaxpr") or params["call_jaxpr"], inputs)
    if name == "scan":
        return _unrolled(graph, equation, inputs)
    if is_constant and not any(map(jax.export.is_symbolic_dim, sizes)):
        result = primitive.bind(*inputs, **params)
        return [*map(np.asarray, result if primitive.multiple_results else [result])]
    if primitive is _WRITTEN:
        return [params["write"](graph, *inputs)]
    if name not in RULES:
        raise Unsupported(name)
    result = RULES[name](graph, equation, *inputs)
    return result if isinstance(result, list) else [result]


def _unrolled(graph: Graph, equation: JaxprEqn, inputs: list[Value]) -> list[Value]:
    """A loop of a fixed length, such as one over the frames of a window."""
    params = equation.params
    if jax.export.is_symbolic_dim(params["length"]):
        raise Unsupported("a loop over all frames")
    body: ClosedJaxpr = params["jaxpr"]
    # An input that has as many axes outside the loop as within it is no sequence. The last of those are carried.
    whole = sum(kind_of(outer).ndim == kind_of(inner).ndim for outer, inner in zip(equation.invars, body.jaxpr.invars))
    carried = sum(
        kind_of(outer).ndim == kind_of(inner).ndim for outer, inner in zip(equation.outvars, body.jaxpr.outvars)
    )
    carry = inputs[whole - carried : whole]
    order = slice(None, None, -1 if params["reverse"] else 1)
    steps = []
    for step in range(params["length"])[order]:
        rows = [graph.add("Gather", sequence, step) for sequence in inputs[whole:]]
        results = _translate(graph, body, [*inputs[: whole - carried], *carry, *rows])
        carry = results[:carried]
        steps.append([graph.add("Unsqueeze", each, [0]) for each in results[carried:]])
    return [*carry, *(graph.add("Concat", *rows, axis=0) for rows in zip(*steps[order]))]
