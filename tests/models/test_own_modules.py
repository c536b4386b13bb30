"""model.cell as any Flax module across time, and the attention model that comes through the same seam."""

import functools

import flax.linen as nn
import jax
import numpy as np
import onnxruntime
import pytest
from flax import nnx
from jax.core import ShapedArray

from jaxtd.config.architecture import Layout
from jaxtd.errors import JaxtdError
from jaxtd.interop.onnx import convert, tracing
from jaxtd.models.temporal import TemporalModel
from jaxtd.models.weights import flat
from tests.making import tiny
from tests.models import own_modules

WINDOW = 5
KEY = jax.random.key(0)
FEATURES = np.random.default_rng(0).normal(size=(4, 12, 3)).astype(np.float32)
thorough = functools.partial(pytest.param, marks=pytest.mark.thorough)


def head(cell, per_frame=True, axes=(), **more):
    config = tiny({"model.cell": cell, "model.hidden": 4, **{f"model.{key}": each for key, each in more.items()}})
    return TemporalModel(config.model, 2, Layout(), axes, per_frame, window=WINDOW)


def weights_of(model):
    shapes = nn.meta.unbox(jax.eval_shape(model.init, KEY, FEATURES[:, :2], np.ones((4, 2), bool), None))
    rng = np.random.default_rng(0)
    return jax.tree.map_with_path(
        lambda path, each: rng.uniform(0.5 if "var" in str(path) else -1, 1, each.shape).astype(each.dtype), shapes
    )


@pytest.mark.parametrize(
    "cell",
    [
        own_modules.Heedless,
        own_modules.Stateful,
        thorough("attention"),
        thorough(own_modules.Looping),
        thorough(nn.SelfAttention(num_heads=3)),
    ],
)
def test_a_padded_clip_gets_the_answer_that_onnx_gives_without_padding(cell):
    model = head(cell, bidirectional=True)
    weights = weights_of(model)
    lengths = [2, WINDOW, 7, 12]
    mask = np.arange(12) < np.array(lengths)[:, None]
    padded = jax.jit(model.apply)(weights, np.where(mask[..., None], FEATURES, 1e3), mask, None)
    free = ShapedArray(jax.export.symbolic_shape("batch, time, 3"), np.float32)
    with nn.intercept_methods(convert.onnx_form):
        graph = tracing.graph_of(
            "test", lambda x: [model.apply(weights, x, jax.numpy.ones(x.shape[:2], bool), None)], {"in": free}, ["out"]
        )
    session = onnxruntime.InferenceSession(convert.simplified(graph).SerializeToString())
    for number, length in enumerate(lengths):
        (alone,) = session.run(None, {"in": FEATURES[:, :length]})
        np.testing.assert_allclose(padded[number, :length], alone[number], atol=1e-4)


def test_the_module_gets_the_features_as_they_are_and_a_short_clip_repeated():
    module = own_modules.Heedless(heads=4)
    model = head(module)
    weights = weights_of(model)
    found = jax.jit(model.apply)(weights, FEATURES[:, :WINDOW], np.arange(WINDOW) < np.full((4, 1), 3), None)
    own = {collection: each["forward"]["module"] for collection, each in weights.items()}
    states = jax.jit(lambda x: module.apply(own, x, False))(FEATURES[:, [0, 1, 2, 0, 1]])
    expected = states @ weights["params"]["head"]["kernel"] + weights["params"]["head"]["bias"]
    np.testing.assert_allclose(found[:, :3], expected[:, :3], atol=1e-5)


def test_attention_sees_only_the_past_unless_it_is_bidirectional():
    changed = FEATURES[:, :WINDOW] + (np.arange(WINDOW) == 3)[:, None].astype(np.float32)
    for both_ways in (False, True):
        model = head("attention", bidirectional=both_ways)
        apply = functools.partial(jax.jit(model.apply), weights_of(model), mask=np.ones((4, WINDOW), bool), keys=None)
        moved = np.abs(apply(changed) - apply(FEATURES[:, :WINDOW])).max((0, 2)) > 1e-5
        assert moved.tolist() == [both_ways] * 3 + [True] * 2


def test_an_nnx_module_drops_out_and_keeps_its_state_over_all_devices_while_it_trains():
    cell = functools.partial(own_modules.Stateful, dropout=0.5)
    weights = weights_of(head(cell))
    features = FEATURES[:, None, :WINDOW]

    def train(features, key):
        model = head(cell, axes=("devices",))
        return model.apply(weights, features, np.ones((1, WINDOW), bool), None, mutable=True, rngs={"dropout": key})

    run = jax.jit(jax.vmap(train, (0, None), axis_name="devices"))
    outputs, changed = run(features, KEY)
    before = flat(weights)
    after = flat(changed)
    name = "batch_stats/forward/norm-mean"
    np.testing.assert_allclose(after[name][0], (before[name] + features.mean((0, 1, 2))) / 2, atol=1e-6)
    assert after["batch_stats/forward/calls"][0] == before["batch_stats/forward/calls"] + 1
    assert np.abs(outputs - run(features, jax.random.key(1))[0]).max() > 1e-3


def test_an_nnx_instance_starts_from_its_own_weights():
    linear = nnx.Linear(3, 4, rngs=nnx.Rngs(7))
    first = jax.jit(head(linear).init)(KEY, FEATURES, np.ones((4, 12), bool), None)
    np.testing.assert_array_equal(first["params"]["forward"]["kernel"], linear.kernel[...])


def test_a_function_that_makes_a_recurrent_cell_is_still_run_frame_by_frame():
    def make(size, **more):
        return nn.GRUCell(size, **more)

    assert "params/forward/cell/hn/kernel" in flat(weights_of(head(make)))


def test_a_module_that_loses_the_time_axis_is_named():
    with pytest.raises(JaxtdError, match=r"model.cell gave \(4, 3\).*model.readout"):
        weights_of(head(own_modules.Pooling))
