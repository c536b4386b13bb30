import re
from typing import ClassVar

import jax
import numpy as np
import pytest

import jaxtd
from jaxtd.config.schema import OptimConfig
from jaxtd.runs.record import Record
from jaxtd.runtime.devices import AXIS, Devices
from jaxtd.training import build, optimizer
from tests.making import assembled, first_batch, pairs, tiny
from tests.tiny import Tiny

# A short clip, uneven class weights and dropout are what could make devices differ.
CLIPS = [*pairs(15, classes=3, size=(32, 32)), (pairs(16, size=(32, 32))[15][0][:2], 1)]
UNEVEN = {"train.class_weights": "1,5,2", "model.dropout": 0.3, "data.val_share": 0, "train.batch_size": 16}
VGG = {"model.encoder": "vgg16", "model.width": 1 / 16, "data.size": 32, "data.frames": 3}


def ready(overrides, data=CLIPS):
    """A trainer, and its first batch on the devices."""
    parts = assembled(tiny(overrides), data)
    return parts.trainer, parts.trainer.devices.split(first_batch(parts))


def gradients(overrides):
    trainer, batch = ready(UNEVEN | overrides)
    found = trainer.devices.fetch(trainer.devices.map(trainer.step.gradients)(trainer.state, batch))
    return {"loss": found.loss, **found.task, **found.grads, **found.statistics}


def assert_close(found, expected):
    largest = max(np.abs(array).max() for name, array in expected.items() if name.startswith("params"))
    assert found.keys() == expected.keys() and largest > 1e-3
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-4 * largest, err_msg=name)


@pytest.fixture(scope="module")
def plain():
    return gradients(VGG)


def test_eight_devices_give_the_loss_and_gradients_of_one(plain):
    assert_close(gradients(VGG | {"devices.count": 8}), plain)


@pytest.mark.thorough
def test_rematerialising_and_accumulating_give_the_plain_step(plain):
    assert_close(gradients(VGG | {"train.remat": True, "train.accumulate": 2}), plain)


@pytest.mark.thorough
@pytest.mark.parametrize("microbatches", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_batch_norm_does_not_depend_on_the_devices(microbatches):
    frozen = VGG | {"train.accumulate": microbatches, "model.encoder": "vgg16_bn", "model.freeze": 4}
    alone = gradients(frozen)
    assert_close(gradients(frozen | {"devices.count": 4}), alone)
    assert "params/encoder/block5/conv1/kernel" in alone and "params/encoder/block4/conv1/kernel" not in alone
    assert (
        not alone["batch_stats/encoder/block4/norm1/mean"].any()
        and alone["batch_stats/encoder/block5/norm1/mean"].any()
    )


@pytest.mark.parametrize(("classes", "weights"), [(2, [1, 3]), (3, [1, 5, 2])])
def test_the_loss_is_weighted_cross_entropy(classes, weights):
    parts = assembled(
        tiny({"train.class_weights": weights, "devices.count": 2, "data.flip": True}), pairs(classes=classes)
    )
    trainer, batch = parts.trainer, first_batch(parts)
    before = trainer.devices.fetch(trainer.state)
    frames = np.array([clip[:, :, ::-1] if flip else clip for clip, flip in zip(batch.inputs["frames"], batch.flip)])
    logits = np.asarray(trainer.step.model.run(before.weights, {"frames": frames}, batch.mask), float)
    assert logits.shape[1] == {2: 1, 3: 3}[classes] and batch.flip.any()
    odds = np.exp(logits if classes == 3 else np.hstack([0 * logits, logits]))
    each = -np.log(odds[np.arange(8), batch.target] / odds.sum(1))
    loss = trainer.devices.fetch(trainer.advance(trainer.devices.split(batch))).loss
    assert loss == pytest.approx(np.average(each, weights=np.array(weights)[batch.target]), rel=1e-5)


def test_the_state_is_donated_and_nothing_is_transferred_implicitly():
    trainer, batch = ready({"devices.count": 8}, pairs())
    before = trainer.state
    trainer.advance(batch).loss.block_until_ready()
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(before))
    with pytest.raises(Exception, match="Disallowed host-to-device"):
        trainer.advance(jax.device_get(batch))


@pytest.mark.thorough
def test_an_overflow_in_float16_skips_the_update():
    trainer, batch = ready(VGG | {"train.precision": "float16", "model.freeze": 4, "devices.count": 2})
    before = trainer.devices.fetch(trainer.state)
    trainer.state = trainer.devices.replicate(before._replace(loss_scale=np.float32(2**24)))
    assert np.isfinite(trainer.devices.fetch(trainer.advance(batch))[0])
    skipped = trainer.devices.fetch(trainer.state)
    jax.tree.map(
        np.testing.assert_array_equal, (skipped.weights, skipped.optimiser), (before.weights, before.optimiser)
    )
    assert (skipped.loss_scale, skipped.step) == (2**23, 1)
    trainer.state = trainer.devices.replicate(skipped._replace(loss_scale=np.float32(64), good_steps=np.int32(1999)))
    assert trainer.devices.fetch(trainer.advance(batch)).lr == pytest.approx(0.01 / 2)  # still the warm-up's first
    applied = trainer.devices.fetch(trainer.state)
    assert applied.loss_scale == 128
    assert (applied.weights["params/head/kernel"] != before.weights["params/head/kernel"]).all()


@pytest.mark.parametrize(("cell", "given", "weight"), [("tcn", None, 0.15), ("gru", None, 0), ("tcn", 0.4, 0.4)])
def test_a_change_of_answer_costs_what_the_user_or_the_sequence_model_says(cell, given, weight):
    config = tiny({"task.per_frame": True, "model.cell": cell, "train.smoothing": given})
    targets = np.eye(2, dtype=np.float32)[None]
    logs = np.log(np.float32([[[0.8, 0.2], [0.3, 0.7]]]))
    loss = build.step_of(Record(config, ("a", "b")), targets, Devices(jax.devices())).loss_function
    expected = -np.log(0.8 * 0.7) / 2 + weight * (np.diff(logs, axis=1) ** 2).sum() / 4
    assert loss.losses(logs, targets)[0] == pytest.approx(expected, rel=1e-5)


def test_the_reference_step_on_cuda_has_38_half_precision_convolutions(whole_report):
    config = jaxtd.load_config("vgg_gru", {"train.precision": "float16", "train.batch_size": 8})
    record, labels = Record(config, ("a", "b")), np.arange(2, dtype=np.int32)
    step = build.step_of(record, labels, Devices(jax.devices()))
    arguments = build.shapes_on_a_device(record, step, labels[0], 1)
    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((8, *leaf.shape), leaf.dtype), arguments)
    program = jax.export.export(jax.jit(jax.pmap(step.train, AXIS)), platforms=["cuda"])(*shapes).mlir_module()
    types = re.findall(r"stablehlo\.convolution.*-> tensor<[\dx]+(\w+)>", program)
    assert types == ["f16"] * 38
    products = re.findall(r"stablehlo\.dot_general.*", program)
    assert products and all("HIGHEST" in product for product in products)  # the cell's are never TF32
    # 15.35 GMAC a frame forward, and twice that backward but for the first layer's input.
    counted = build.flops_of(record, step, labels[0], 8) / 8
    assert counted == pytest.approx(3 * 2 * (3 * 15.35e9 - 224 * 224 * 27 * 64), rel=1e-3)


@pytest.mark.parametrize(
    ("choices", "kernel", "bias"),
    [
        ({"name": "sgd", "weight_decay": 0.5}, -0.1 * (3 + 0.5 * 2), -0.3),
        ({"name": "adam", "weight_decay": 0.5}, -0.1, -0.1),
        ({"name": "adamw", "weight_decay": 0.5}, -0.1 * (1 + 0.5 * 2), -0.1),
        ({"name": "sgd", "encoder_lr_scale": 0.1}, -0.03, -0.3),
        ({"name": "sgd", "clip_norm": 1.0}, -0.1 / 2**0.5, -0.1 / 2**0.5),
    ],
)
def test_the_first_update_of_each_optimiser(choices, kernel, bias):
    weights = {"params/encoder/kernel": np.full((1, 1), 2.0), "params/head/bias": np.full(1, 2.0)}
    updater = optimizer.build(OptimConfig(**{"lr": 0.1, "warmup": 0, "clip_norm": None} | choices), 10).transformation
    updates, _ = updater.update({name: 1.5 * array for name, array in weights.items()}, updater.init(weights), weights)
    assert [updates[name].item() for name in weights] == pytest.approx([kernel, bias], rel=1e-4)


@pytest.mark.parametrize(
    ("name", "rates"), [("constant", [0.25, 1, 1, 1]), ("linear", [0.25, 1, 0.75, 0]), ("cosine", [0.25, 1, 0.8536, 0])]
)
def test_schedules(name, rates):
    rate = optimizer.schedule(OptimConfig(lr=1, warmup=4, schedule=name), 12)
    assert [rate(count) for count in (0, 3, 6, 12)] == pytest.approx(rates, abs=1e-4)


def test_a_module_that_closes_over_an_array_is_compiled_outside_the_transfer_guard():
    parts, guards = assembled(tiny({"model.encoder": Guarded}), pairs()), Guarded.guards
    guards.clear()
    batch = parts.trainer.devices.split(first_batch(parts))
    parts.trainer.advance(batch)
    parts.runner.predict(parts.trainer.state.weights, parts.dataset.epoch)
    assert guards and "disallow" not in guards
    with pytest.raises(jax.errors.JaxRuntimeError, match="Disallowed"):  # later steps are still guarded
        parts.trainer.advance(jax.device_get(batch))


class Guarded(Tiny):
    """A CPU lets an array be fetched under any guard, so this notes the guard that a GPU would apply."""

    guards: ClassVar[list] = []

    def __call__(self, frames):
        self.guards.append(jax.config.jax_transfer_guard)
        return super().__call__(frames)
