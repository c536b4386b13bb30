"""Whole encoders in one native call, against the same encoders in XLA, layer by layer."""

import functools

import jax
import numpy as np
import pytest
from flax.core import meta

from jaxtd.models import encoders
from jaxtd.models.kernels import building, frozen
from jaxtd.models.kernels.frozen import Layer, Role
from tests.models.references import normal

INSTRUCTIONS = ["", *(pytest.param(name, marks=pytest.mark.thorough) for name in building.usable()[1:])]
CASES = [
    ("resnet18", 0.3, (3, 45, 77)),
    ("mobilenetv3_large", 0.4, (5, 61, 39)),
    pytest.param("resnet18", 0.1, (1, 1, 2), marks=pytest.mark.thorough),
    pytest.param("resnet18", 0.75, (18, 224, 224), marks=pytest.mark.thorough),
    pytest.param("resnet50", 0.2, (4, 50, 34), marks=pytest.mark.thorough),
    pytest.param("mobilenetv3_large", 1, (2, 130, 9), marks=pytest.mark.thorough),
]


def weight(name, shape):
    rng = np.random.default_rng(shape)
    if len(shape) > 1:
        return rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype(np.float32)
    return rng.uniform(-0.5 if name in ("bias", "mean") else 0.5, 1.5, shape).astype(np.float32)


@functools.cache
def by_xla(name, width, shape):
    module, inputs = encoders.entry(name).module(width), (normal(0, *shape, 3), np.ones(shape[0], bool))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXTD_KERNELS", "xla")
        shapes = meta.unbox(jax.eval_shape(module.init, jax.random.key(0), *inputs))
        variables = jax.tree.map_with_path(lambda path, each: weight(path[-1].key, each.shape), shapes)
        return module, variables, inputs, np.asarray(jax.jit(module.apply)(variables, *inputs))


@pytest.mark.parametrize(("name", "width", "shape"), CASES)
@pytest.mark.parametrize("instructions", INSTRUCTIONS)
def test_a_fused_encoder_equals_xlas_with_every_instruction_set(name, width, shape, instructions, monkeypatch):
    module, variables, inputs, expected = by_xla(name, width, shape)
    if instructions:
        monkeypatch.setenv("JAXTD_KERNELS", instructions)
    fused = jax.jit(module.clone(fused=True).apply)
    assert "_frozen" in fused.lower(variables, *inputs).as_text()
    found = np.asarray(fused(variables, *inputs))
    np.testing.assert_allclose(found, expected, 0, 1e-4 * np.abs(expected).max())
    if shape[0] == 3:  # Which frames share a call changes no bit.
        assert (np.asarray(fused(variables, *(array[1:2] for array in inputs))) == found[1:2]).all()


@pytest.mark.parametrize(("name", "width", "shape"), CASES[:2])
@pytest.mark.parametrize("instructions", INSTRUCTIONS)
def test_narrow_products_keep_the_features_and_packing_changes_no_bit(name, width, shape, instructions, monkeypatch):
    module, variables, inputs, expected = by_xla(name, width, shape)
    if instructions:
        monkeypatch.setenv("JAXTD_KERNELS", instructions)
    narrow = module.clone(fused=True, narrow=True)
    apply = jax.jit(narrow.apply)
    features = np.asarray(apply(variables, *inputs))
    assert 1e-5 < np.linalg.norm(features - expected) / np.linalg.norm(expected) < 1e-2

    _, packed = jax.jit(functools.partial(narrow.apply, mutable=frozen.PACKED))(variables, *inputs)
    one_frame = [array[1:2] for array in inputs]
    assert (np.asarray(apply(variables | packed, *one_frame)) == features[1:2]).all()
    assert (np.asarray(apply(variables | jax.tree.map(np.zeros_like, packed), *one_frame)) != features[1:2]).any()


def test_a_kernel_that_was_packed_for_other_tiles_is_refused():
    units = [[layer(64, 64, side=3)]]
    packed = frozen.pack(building.library(), (1, 2, 2, 64), units)
    with pytest.raises(Exception, match="shapes do not agree"):
        jax.block_until_ready(frozen.run(building.library(), normal(0, 1, 4, 4, 64), units, packed))


def layer(inputs, outputs, role=Role.PLAIN, side=1, **more):
    return Layer(normal(0, side, side, inputs, outputs), normal(1, outputs), normal(2, outputs), None, role, **more)


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
def test_an_expansion_that_is_filtered_in_strips_changes_no_bit(side, stride):
    images = normal(0, 2, 61, 53, 16)
    layers = [layer(16, 80), layer(1, 80, side=side, stride=stride, depthwise=True), layer(80, 16)]
    for library in (building.library(), building.library(narrow=True)):
        whole_maps = frozen.run(library, images, [[each] for each in layers])  # Strips never join two units.
        np.testing.assert_array_equal(frozen.run(library, images, [layers]), whole_maps)


@pytest.mark.parametrize(
    ("unit", "complaint"),
    [
        ([layer(32, 16)], "shapes do not agree"),
        ([layer(16, 32, Role.RESIDUAL)], "a shortcut's shape"),
        ([layer(16, 16, Role.RESIDUAL, stride=2)], "a shortcut's shape"),
        ([layer(1, 16, side=7, depthwise=True)], "a side of 3 or 5"),
        ([layer(16, 16, pooled=True)], "a pool must follow"),
        ([layer(16, 16, Role.EXCITE), layer(16, 16)], "must follow a plain layer and a squeeze"),
        ([layer(16, 16), layer(16, 16, Role.SQUEEZE)], "must end in maps"),
    ],
)
def test_a_network_that_does_not_fit_together_is_refused(unit, complaint):
    with pytest.raises(Exception, match=complaint):
        jax.block_until_ready(frozen.run(building.library(), normal(0, 1, 4, 4, 16), [unit]))


def test_nan_passes_the_stem():
    images = normal(0, 2, 9, 9, 3)
    images[0, 4, 4, 0] = np.nan
    stem = layer(3, 8, side=7, stride=2, pooled=True)._replace(nonlinearity="relu")
    maps = np.asarray(frozen.run(building.library(), images, [[stem]]))
    assert np.isnan(maps[0, 1, 1]).all() and np.isfinite(maps[1]).all()
