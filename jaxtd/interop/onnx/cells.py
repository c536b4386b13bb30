"""A cell across frames as ONNX's own GRU or LSTM, or as a Scan where those lack one of its activations."""

import functools

import jax
import numpy as np
from flax.typing import VariableDict
from jax import Array
from jax.core import ShapedArray

from jaxtd.interop.onnx.graph import Graph, Value
from jaxtd.interop.onnx.operations import Unsupported
from jaxtd.interop.onnx.tracing import graph_of, written
from jaxtd.models.sequence.cells import GRU, LSTM, Cell
from jaxtd.models.sequence.recurrent import Recurrent

_ACTIVATIONS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu"}
_SLOPES = {"hard_sigmoid": 1 / 6, "keras2_hard_sigmoid": 0.2}
_ACTIVATIONS |= dict.fromkeys(_SLOPES, "HardSigmoid")


def recurrent(module: Recurrent, features: Array) -> Array:
    """What `module` gives for clips without padding."""
    cell = module.make_cell(module.hidden, **dict(module.options), parent=None)
    features = features.swapaxes(0, 1)
    if not isinstance(cell, Cell):
        raise Unsupported(f"the cell {type(cell).__name__}")
    weights = module.variables["params"]
    if type(cell) in (GRU, LSTM) and {cell.gate, cell.activation} <= _ACTIVATIONS.keys():
        write = functools.partial(_own_operator, cell, weights, module.reverse)
    else:
        features = features @ weights["inputs"]["kernel"] + weights["inputs"]["bias"]
        write = functools.partial(_scan, cell, weights, module.reverse, features.shape[1])
    return written(write, features, (*features.shape[:2], cell.hidden)).swapaxes(0, 1)  # ONNX has time first


def _own_operator(cell: Cell, weights: VariableDict, reverse: bool, graph: Graph, features: Value) -> Value:
    activations = [cell.gate, cell.activation]
    inner_bias = np.zeros(cell.gates * cell.hidden, np.float32)
    attributes: dict[str, object] = {"hidden_size": cell.hidden, "direction": "reverse" if reverse else "forward"}
    if isinstance(cell, GRU):
        order = [0, 1, 2]
        attributes["linear_before_reset"] = int(cell.reset_after)
        inner_bias[2 * cell.hidden :] = weights["cell"].get("bias", 0)
    else:
        order = [0, 3, 1, 2]  # input, output, forget, candidate
        activations.append(cell.activation)
    attributes["activations"] = [_ACTIVATIONS[name] for name in activations]
    if slopes := [_SLOPES[name] for name in activations if name in _SLOPES]:
        attributes |= {"activation_alpha": slopes, "activation_beta": [0.5] * len(slopes)}

    def by_gate(array: np.ndarray) -> np.ndarray:
        return np.concatenate([np.split(array.T, cell.gates)[gate] for gate in order])[None]

    kernels = by_gate(weights["inputs"]["kernel"]), by_gate(weights["cell"]["kernel"])
    biases = np.concatenate([by_gate(weights["inputs"]["bias"]), by_gate(inner_bias)], 1)
    return graph.add("Squeeze", graph.add(type(cell).__name__, features, *kernels, biases, **attributes), [1])


def _scan(cell: Cell, weights: VariableDict, reverse: bool, batch: int, graph: Graph, projected: Value) -> Value:
    first, structure = jax.tree.flatten(cell.initialize_carry(jax.random.key(0), (1,)))

    def step(*inputs: Array) -> list[Array]:
        carry = jax.tree.unflatten(structure, inputs[:-1])
        return jax.tree.leaves(cell.apply({"params": weights["cell"]}, carry, inputs[-1]))

    name = graph.new_name("step")
    widths = [*(state.shape[1] for state in first), cell.gates * cell.hidden]
    inputs = {f"{name}/in{n}": ShapedArray((batch, width), np.float32) for n, width in enumerate(widths)}
    body = graph_of(name, step, inputs, [f"{name}/out{n}" for n in range(len(widths))])
    states = [graph.add("Expand", np.asarray(state), graph.shape((batch, 1))) for state in first]
    directions = dict.fromkeys(("scan_input_directions", "scan_output_directions"), (int(reverse),))
    return graph.add_several("Scan", len(widths), *states, projected, body=body, num_scan_inputs=1, **directions)[-1]
