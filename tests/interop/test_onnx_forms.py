"""Single functions and cells in ONNX Runtime, against JAX."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from jax.core import ShapedArray

from jaxtd.interop.onnx import convert, tracing
from jaxtd.models import sequence
from jaxtd.models.channel_layers import ACTIVATIONS
from jaxtd.models.readout import Readout

VALUES = np.random.default_rng(0).normal(0, 3, (2, 5, 6)).astype(np.float32)


def assert_same(functions):
    """Returns the operators that they became."""
    free = ShapedArray(jax.export.symbolic_shape("batch, time, 6", constraints=["time >= 3"]), np.float32)
    with nn.intercept_methods(convert.onnx_form):
        graph = tracing.graph_of("test", lambda x: [f(x) for f in functions.values()], {"in": free}, list(functions))
    model = convert.simplified(graph)
    found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"in": VALUES})
    expected = jax.jit(lambda x: [f(x) for f in functions.values()])(VALUES)
    for name, ours, theirs in zip(functions, found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-5, 1e-5, err_msg=name, strict=True)
    return [node.op_type for node in model.graph.node]


def test_every_activation():
    assert_same(ACTIVATIONS)


def test_indexing_and_products_with_free_sizes():
    assert_same(
        {
            "ends": lambda x: x[:, 1:-1][..., ::-1] + x[:, 2:, :1],
            "places": lambda x: x[:, 0, 2] * x[..., np.array([4, 1])].sum((1, 2)),
            "mean": lambda x: x.mean(1),
            "folded": lambda x: x.reshape(-1, 6).T,
            "parts": lambda x: jnp.stack(jnp.split(x, 3, -1), 1).prod(1),
            "attention": lambda x: jnp.einsum("btc,bsc->bst", x, jnp.tanh(x)),
        }
    )


def recurrent(kind, readout, reverse, **options):
    module = sequence.named(kind, 4)(reverse, tuple(options.items()))
    shapes = nn.meta.unbox(jax.eval_shape(module.init, jax.random.key(0), VALUES, VALUES[..., 0] > 0))
    rng = np.random.default_rng(1)
    weights = jax.tree.map(lambda shape: rng.normal(0, 0.2, shape.shape).astype(np.float32), shapes)

    def read(x):
        mask = jnp.ones(x.shape[:2], bool)
        return Readout(readout, reverse).apply({}, module.apply(weights, x, mask), mask)

    return read


@pytest.mark.parametrize(
    ("operator", "kind", "options"),
    [
        ("GRU", "gru", {"reset_after": False, "gate": "keras2_hard_sigmoid"}),
        ("GRU", "gru", {"gate": "hard_sigmoid", "activation": "relu"}),
        ("LSTM", "lstm", {"gate": "keras2_hard_sigmoid", "activation": "relu"}),
        ("LSTM", "lstm", {"gate": "hard_sigmoid", "activation": "keras2_hard_sigmoid"}),
        ("Scan", "gru", {"activation": "linear"}),
        ("Scan", "lstm", {"activation": "selu"}),
    ],
)
def test_cells_with_the_options_of_keras(operator, kind, options):
    ways = {"frames": True, "last": True, "mean": False}
    operators = assert_same({readout: recurrent(kind, readout, back, **options) for readout, back in ways.items()})
    assert {"GRU", "LSTM", "Scan"}.intersection(operators) == {operator}
