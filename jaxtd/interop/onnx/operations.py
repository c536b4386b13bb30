"""JAX's operations in ONNX. An encoder or task that uses only these needs nothing more to be exported."""

import functools
import math
import string
from collections.abc import Callable, Sequence
from typing import cast

import jax
import numpy as np
from jax.core import ShapedArray
from jax.extend.core import JaxprEqn, Literal, Var
from onnx import helper

from jaxtd.interop.onnx.graph import Graph, Size, Value

Rule = Callable[..., Value | list[Value]]  # given the graph, the equation and its inputs
_END = 2**31 - 1  # past the end of any axis


class Unsupported(Exception):
    """Names an operation that has no ONNX form."""


def kind_of(variable: Var | Literal) -> ShapedArray:
    return cast(ShapedArray, variable.aval)


def _shapes(equation: JaxprEqn) -> list[tuple[Size, ...]]:
    """Of the inputs, then the outputs."""
    return [kind_of(variable).shape for variable in (*equation.invars, *equation.outvars)]


def _same(operator: str) -> Rule:
    return lambda graph, equation, *inputs: graph.add(operator, *inputs)


def _maximum(graph: Graph, equation: JaxprEqn, values: Value, other: Value) -> Value:
    is_relu = isinstance(other, np.ndarray) and other.dtype == np.float32 and other.tolist() == 0
    return graph.add("Relu", values) if is_relu else graph.add("Max", values, other)


def _cast(graph: Graph, equation: JaxprEqn, values: Value) -> Value:
    return graph.add("Cast", values, to=helper.np_dtype_to_tensor_dtype(equation.params["new_dtype"]))


def _size(graph: Graph, equation: JaxprEqn) -> Value:
    if isinstance(size := graph.shape([equation.params["dim"]]), np.ndarray):
        raise Unsupported(f"the size {equation.params['dim']}")
    return graph.add("Cast", graph.add("Squeeze", size), to=helper.np_dtype_to_tensor_dtype(np.dtype(np.int32)))


def _reshape(graph: Graph, equation: JaxprEqn, values: Value) -> Value:
    if order := equation.params["dimensions"]:
        values = graph.add("Transpose", values, perm=order)
    return graph.add("Reshape", values, graph.shape(_shapes(equation)[-1]))


def _broadcast(graph: Graph, equation: JaxprEqn, values: Value) -> Value:
    before, after = _shapes(equation)
    kept = equation.params["broadcast_dimensions"]
    if new := [axis for axis in range(len(after)) if axis not in kept]:
        values = graph.add("Unsqueeze", values, new)
    return values if math.prod(before) == math.prod(after) else graph.add("Expand", values, graph.shape(after))


def _stack(graph: Graph, equation: JaxprEqn, *parts: Value) -> Value:
    axis = equation.params["axis"]
    return graph.add("Concat", *(graph.add("Unsqueeze", part, [axis]) for part in parts), axis=axis)


def _split(graph: Graph, equation: JaxprEqn, values: Value) -> list[Value]:
    sizes = list(equation.params["sizes"])
    return [*graph.add_several("Split", len(sizes), values, sizes, axis=equation.params["axis"])]


def _sliced(graph: Graph, values: Value, shape: Sequence[Size], spans: dict[int, tuple[Size, Size, int]]) -> Value:
    """`spans` has start, stop and step by axis. A symbolic place is counted from the end."""

    def place(at: Size, axis: int) -> int:
        return (int(at - shape[axis]) or _END) if jax.export.is_symbolic_dim(at) else int(at)

    rows = [(place(start, axis), place(stop, axis), axis, step) for axis, (start, stop, step) in spans.items()]
    return graph.add("Slice", values, *np.array(rows).T)


def _slice(graph: Graph, equation: JaxprEqn, values: Value) -> Value:
    starts, stops, steps = (equation.params[key] for key in ("start_indices", "limit_indices", "strides"))
    spans = dict(enumerate(zip(starts, stops, steps or [1] * len(starts))))
    return _sliced(graph, values, _shapes(equation)[0], spans)


def _reverse(graph: Graph, equation: JaxprEqn, values: Value) -> Value:
    return _sliced(graph, values, _shapes(equation)[0], dict.fromkeys(equation.params["dimensions"], (-1, -_END, -1)))


def _gather(graph: Graph, equation: JaxprEqn, values: Value, places: Value) -> Value:
    """What indexing by constants becomes when a size is symbolic: slices and single places, or a list on one axis."""
    numbers = equation.params["dimension_numbers"]
    sizes = equation.params["slice_sizes"]
    before, _, after = _shapes(equation)
    axes = numbers.start_index_map
    if isinstance(places, str):
        raise Unsupported("gather")
    if places.ndim == 1:
        starts = dict(zip(axes, places.tolist()))
        spans = {axis: (starts.get(axis, 0), starts.get(axis, 0) + size, 1) for axis, size in enumerate(sizes)}
        values = _sliced(graph, values, before, spans)
        dropped = numbers.collapsed_slice_dims
        return graph.add("Squeeze", values, dropped) if dropped else values
    axis = axes[0]
    if axes != (axis,) or after != (*before[:axis], *places.shape[:-1], *before[axis + 1 :]):
        raise Unsupported("gather")
    return graph.add("Gather", values, places[..., 0], axis=axis)


def _pad(graph: Graph, equation: JaxprEqn, values: Value, filler: Value) -> Value:
    before, after, between = zip(*equation.params["padding_config"])
    if any(between):
        raise Unsupported("pad between values")
    return graph.add("Pad", values, before + after, filler)


def _reduce(operator: str, graph: Graph, equation: JaxprEqn, values: Value) -> Value:
    if not (axes := equation.params["axes"]):
        return values
    if operator == "ReduceSum":  # which alone takes its axes as an input
        return graph.add(operator, values, axes, keepdims=0)
    return graph.add(operator, values, axes=axes, keepdims=0)


def _product(graph: Graph, equation: JaxprEqn, left: Value, right: Value) -> Value:
    summed, batched = equation.params["dimension_numbers"]
    ranks = [len(shape) for shape in _shapes(equation)[:2]]
    if ranks[1] == 2 and summed == ((ranks[0] - 1,), (0,)) and not batched[0]:
        return graph.add("MatMul", left, right)
    first = string.ascii_lowercase[: ranks[0]]
    second = list(string.ascii_lowercase[ranks[0] : sum(ranks)])
    for ours, theirs in (*zip(*summed), *zip(*batched)):
        second[theirs] = first[ours]
    result = [first[axis] for axis in batched[0]]
    result += [letter for letter in (*first, *second) if (letter in first) != (letter in second)]
    return graph.add("Einsum", left, right, equation=f"{first},{''.join(second)}->{''.join(result)}")


def _on_images(graph: Graph, rank: int, operator: str, images: Value, *inputs: Value, **attributes: object) -> Value:
    """ONNX has the channels first. Simplifying the graph removes the transposes between two of these."""
    maps = graph.add(
        operator, graph.add("Transpose", images, perm=(0, rank - 1, *range(1, rank - 1))), *inputs, **attributes
    )
    return graph.add("Transpose", maps, perm=(0, *range(2, rank), 1))


def _conv(graph: Graph, equation: JaxprEqn, images: Value, kernel: Value) -> Value:
    params = equation.params
    rank = len(params["window_strides"]) + 2
    channels_first = (0, rank - 1, *range(1, rank - 1))
    outputs_first = (rank - 1, rank - 2, *range(rank - 2))
    if (
        params["dimension_numbers"] != (channels_first, outputs_first, channels_first)
        or max(params["lhs_dilation"]) > 1
    ):
        raise Unsupported("a convolution that is transposed, or whose channels are not last")
    return _on_images(
        graph,
        rank,
        "Conv",
        images,
        graph.add("Transpose", kernel, perm=outputs_first),
        strides=params["window_strides"],
        pads=np.transpose(params["padding"]).ravel().tolist(),
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )


def _pool(operator: str, graph: Graph, equation: JaxprEqn, images: Value, **attributes: object) -> Value:
    window, strides, padding = (equation.params[key] for key in ("window_dimensions", "window_strides", "padding"))
    if len(window) < 3 or (window[0], window[-1]) != (1, 1):
        raise Unsupported("a pool that is not over time, or height and width")
    attributes["pads"] = np.transpose(padding[1:-1]).ravel().tolist()
    return _on_images(
        graph, len(window), operator, images, kernel_shape=window[1:-1], strides=strides[1:-1], **attributes
    )


def _sum_pool(graph: Graph, equation: JaxprEqn, images: Value) -> Value:
    means = _pool("AveragePool", graph, equation, images, count_include_pad=1)
    return graph.add("Mul", means, np.float32(math.prod(equation.params["window_dimensions"])))


_ONE = np.float32(1)
_ALIKE = [
    "abs",
    "add",
    "and",
    "ceil",
    "cos",
    "div",
    "erf",
    "exp",
    "floor",
    "log",
    "min",
    "mul",
    "neg",
    "not",
    "or",
    "pow",
    "sign",
    "sin",
    "softplus",
    "sqrt",
    "sub",
    "tanh",
]
_RENAMED = {
    "logistic": "Sigmoid",
    "eq": "Equal",
    "gt": "Greater",
    "lt": "Less",
    "ge": "GreaterOrEqual",
    "le": "LessOrEqual",
    "stop_gradient": "Identity",
    "copy": "Identity",
}
RULES: dict[str, Rule] = {
    **{name: _same(name.title()) for name in _ALIKE},
    **{name: _same(operator) for name, operator in _RENAMED.items()},
    **{f"reduce_{name}": functools.partial(_reduce, f"Reduce{name.title()}") for name in ("sum", "max", "min", "prod")},
    "max": _maximum,
    "cumsum": lambda graph, equation, x: graph.add("CumSum", x, equation.params["axis"]),
    "square": lambda graph, _, x: graph.add("Mul", x, x),
    "integer_pow": lambda graph, equation, x: graph.add("Pow", x, np.float32(equation.params["y"])),
    "rsqrt": lambda graph, _, x: graph.add("Reciprocal", graph.add("Sqrt", x)),
    "expm1": lambda graph, _, x: graph.add("Sub", graph.add("Exp", x), _ONE),
    "log1p": lambda graph, _, x: graph.add("Log", graph.add("Add", x, _ONE)),
    "ne": lambda graph, _, x, y: graph.add("Not", graph.add("Equal", x, y)),
    "erfc": lambda graph, _, x: graph.add("Sub", _ONE, graph.add("Erf", x)),
    "floor_divide": lambda graph, _, x, y: graph.add("Floor", graph.add("Div", x, graph.add("CastLike", y, x))),
    "select_n": lambda graph, _, which, if_false, if_true: graph.add("Where", which, if_true, if_false),
    "convert_element_type": _cast,
    "dim_as_value": _size,
    "reshape": _reshape,
    "squeeze": lambda graph, equation, x: graph.add("Squeeze", x, equation.params["dimensions"]),
    "transpose": lambda graph, equation, x: graph.add("Transpose", x, perm=equation.params["permutation"]),
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda graph, equation, *parts: graph.add("Concat", *parts, axis=equation.params["dimension"]),
    "stack": _stack,
    "split": _split,
    "slice": _slice,
    "rev": _reverse,
    "gather": _gather,
    "pad": _pad,
    "dot_general": _product,
    "conv_general_dilated": _conv,
    "reduce_window_max": functools.partial(_pool, "MaxPool"),
    "reduce_window_sum": _sum_pool,
}
