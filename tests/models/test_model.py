import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxtd
from jaxtd.config.architecture import Layout
from jaxtd.inference.network import model_of, weight_shapes
from jaxtd.models.encoders.vgg import VGG
from jaxtd.models.kernels.batch_norm import MaskedBatchNorm
from jaxtd.models.readout import Readout
from jaxtd.models.sequence.cells import GRU, LSTM
from jaxtd.models.sequence.recurrent import Recurrent
from jaxtd.models.temporal import TemporalModel
from jaxtd.models.weights import nested
from jaxtd.runs.record import Record
from tests.making import tiny
from tests.models.references import reference_stack

KEY = jax.random.key(0)


def randomised(tree):
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: 0.4 * rng.standard_normal(leaf.shape, np.float32), nn.meta.unbox(tree))


def test_the_reference_model_has_its_parameters():
    shapes = weight_shapes(Record(jaxtd.load_config("vgg_gru"), ("a", "b")))
    assert sum(shape.size for shape in shapes.values()) == 15_166_411
    assert sum(shape.size for name, shape in shapes.items() if "encoder" in name) == 14_714_688
    assert shapes["params/forward/inputs/kernel"].shape == (25_088, 18)
    assert shapes["params/head/kernel"].shape == (6, 1)


def test_time_distributed_equals_a_loop_with_gradients():
    encoder, clips, mask = (
        VGG(layout=Layout(((5, 6), (7,)))),
        randomised(np.empty((2, 3, 10, 10, 3))),
        np.ones((2, 3), bool),
    )
    params = randomised(jax.eval_shape(encoder.init, KEY, clips[:, 0], mask[:, 0]))["params"]

    def mapped(params):
        return jnp.sin(jaxtd.TimeDistributed(encoder).apply({"params": {"module": params}}, clips, mask)) @ np.arange(
            7.0
        )

    def looped(params):
        groups = [[(conv["kernel"], conv["bias"]) for conv in block.values()] for block in params.values()]
        frames = [reference_stack(reference_stack(clips[:, t], groups[0]), groups[1]) for t in range(3)]
        return jnp.sin(jnp.stack(frames, 1)) @ np.arange(7.0)

    found, expected = (
        jax.jit(lambda p, f=f: (f(p), jax.grad(lambda p: f(p).sum())(p)))(params) for f in (mapped, looped)
    )
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected)):
        np.testing.assert_allclose(a, b, atol=1e-4 * np.abs(b).max())


def test_time_distributed_passes_keywords_and_takes_dropout_and_batch_norm():
    class Noisy(nn.Module):
        @nn.compact
        def __call__(self, x, train=False):
            return nn.Dropout(0.5, deterministic=not train)(nn.BatchNorm(not train, momentum=0.0)(x) + 5)

    model, clips = jaxtd.TimeDistributed(Noisy()), randomised(np.empty((6, 3, 20)))
    variables = model.init(KEY, clips)
    out, changed = model.apply(variables, clips, train=True, rngs={"dropout": KEY}, mutable=["batch_stats"])
    assert ((out[:, 0] == 0) != (out[:, 1] == 0)).any()
    np.testing.assert_allclose(changed["batch_stats"]["module"]["BatchNorm_0"]["mean"], clips.mean((0, 1)), atol=1e-6)
    assert (model.apply(variables, clips) != 0).all()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def numpy_gru(params, frames):
    (wz, wr, wn), (bz, br, bn) = (np.split(params["inputs"][name], 3, -1) for name in ("kernel", "bias"))
    (uz, ur, un), state = np.split(params["cell"]["kernel"], 3, -1), np.zeros(4)
    for x in frames:
        z, r = sigmoid(x @ wz + bz + state @ uz), sigmoid(x @ wr + br + state @ ur)
        state = z * state + (1 - z) * np.tanh(x @ wn + bn + r * (state @ un + params["cell"]["bias"]))
        yield state


def numpy_lstm(params, frames):
    state = memory = np.zeros(4)
    for x in frames:
        i, f, g, o = np.split(
            x @ params["inputs"]["kernel"] + params["inputs"]["bias"] + state @ params["cell"]["kernel"], 4
        )
        memory = sigmoid(f) * memory + sigmoid(i) * np.tanh(g)
        state = sigmoid(o) * np.tanh(memory)
        yield state


@pytest.mark.parametrize(("cell", "reference"), [(GRU, numpy_gru), (LSTM, numpy_lstm)])
@pytest.mark.parametrize(("readout", "reverse"), [("last", False), ("last", True), ("mean", False)])
def test_scanned_cells_equal_numpy_loops_over_the_real_frames(cell, reference, readout, reverse):
    features, lengths = randomised(np.empty((3, 5, 7))), [5, 2, 1]
    mask = np.arange(5) < np.array(lengths)[:, None]
    model = Recurrent(4, reverse, make_cell=cell)
    variables = randomised(jax.eval_shape(model.init, KEY, features, mask))
    read = Readout(readout, reverse).apply({}, jax.jit(model.apply)(variables, features, mask), mask)
    for found, clip, length in zip(read, features, lengths):
        states = list(reference(variables["params"], clip[:length][:: -1 if reverse else 1]))
        np.testing.assert_allclose(found, np.mean(states, 0) if readout == "mean" else states[-1], atol=1e-5)


def test_unrolling_for_a_card_changes_no_output():
    record = Record(tiny({"model.encoder": "none", "model.bidirectional": True}), ("a", "b", "c"))
    weights = randomised(weight_shapes(record))
    clips = {"frames": np.random.default_rng(0).integers(0, 256, (2, 19, 16, 16, 3), np.uint8)}
    mask = np.arange(19) < np.array([[19], [11]])
    plain, unrolled = (jax.jit(model_of(record).clone(on_gpu=on_gpu).run) for on_gpu in (False, True))
    assert "unroll=8" in str(unrolled.trace(weights, clips, mask).jaxpr)
    np.testing.assert_allclose(unrolled(weights, clips, mask), plain(weights, clips, mask), atol=1e-4)


@pytest.mark.parametrize(
    "choices",
    [
        {},
        {"model.differences": "frames", "model.readout": "mean", "model.cell": "lstm"},
        {"model.differences": "features", "model.bidirectional": True, "model.cell": nn.GRUCell},
    ],
)
def test_padding_changes_no_prediction(choices):
    record = Record(tiny(choices), ("a", "b", "c"))
    variables, apply = nested(randomised(weight_shapes(record))), jax.jit(model_of(record).apply)
    clip = np.random.default_rng(0).integers(0, 256, (1, 6, 16, 16, 3), np.uint8)
    padded = apply(variables, {"frames": clip}, np.arange(6)[None] < 3)
    np.testing.assert_allclose(padded, apply(variables, {"frames": clip[:, :3]}, np.ones((1, 3), bool)), atol=1e-5)
    assert np.abs(padded - apply(variables, {"frames": clip}, np.ones((1, 6), bool))).max() > 1e-3


def test_batch_statistics_span_frames_and_devices_and_ignore_padding():
    maps = randomised(np.empty((2, 2, 3, 4, 4, 5))) + 1  # devices, clips, time, height, width, channels
    mask = np.arange(3) < np.array([[2, 1], [1, 1]])[..., None]  # the last frame is padding in every clip
    model = jaxtd.TimeDistributed(MaskedBatchNorm(("time", "devices")))
    variables = jaxtd.TimeDistributed(MaskedBatchNorm(())).init(KEY, maps[0], mask[0])
    out, changed = jax.pmap(lambda m, r: model.apply(variables, m, r, mutable=["batch_stats"]), "devices")(maps, mask)
    pixels = maps[mask].reshape(-1, 5)
    np.testing.assert_allclose(
        np.asarray(out)[mask], (maps[mask] - pixels.mean(0)) / np.sqrt(pixels.var(0) + 1e-5), atol=1e-4
    )
    np.testing.assert_allclose(changed["batch_stats"]["module"]["var"][1], 0.9 + 0.1 * pixels.var(0, ddof=1), atol=1e-5)
    assert np.isfinite(out).all()


def test_without_a_cell_the_head_is_linear_in_the_mean_of_the_features():
    head = TemporalModel(jaxtd.ModelConfig(cell="none", readout="mean"), 2, Layout())
    features, mask = np.random.default_rng(0).random((1, 4, 3), np.float32), np.array([[True, True, True, False]])
    outputs, variables = nn.meta.unbox(head.init_with_output(jax.random.key(0), features, mask, None))
    assert variables["params"].keys() == {"head"}
    np.testing.assert_allclose(outputs, features[:, :3].mean(1) @ variables["params"]["head"]["kernel"], atol=1e-6)
