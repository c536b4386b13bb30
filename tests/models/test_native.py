"""The C++ kernels. scripts/check_kernels runs this file on other builds, and under sanitizers."""

import functools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtd.models.kernels import building, native
from tests.models.references import assert_same_with_gradients, normal, reference_conv, reference_stack

SEEDS = range(int(os.environ.get("JAXTD_SHAPES", 8)))


@pytest.fixture(scope="module")
def library():
    assert building.library(), building.describe()
    return building.library()


def sizes(seed, *highest):
    """As often small as large, since the edge cases are among the small ones."""
    rng = np.random.default_rng(seed)
    return [round(high ** rng.random()) for high in highest]


def check_conv(library, count, height, width, inputs, outputs, side=3, stride=1):
    assert_same_with_gradients(
        functools.partial(native.conv, library, stride=stride),
        functools.partial(reference_conv, stride=stride),
        normal(0, count, height, width, inputs),
        normal(1, side, side, inputs, outputs),
        within=1e-2 if library.narrow else 1e-4,
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_3x3_convolutions_of_random_shapes_equal_xlas(library, seed):
    count, height, width, inputs, outputs = sizes(seed, 12, 40, 40, 150, 150)
    check_conv(library, count, height, width, native.FEW_CHANNELS + inputs, outputs)


@pytest.mark.parametrize("seed", SEEDS)
def test_other_sides_and_strides_equal_xlas(library, seed):
    side, stride = [(3, 2), (7, 2), (1, 2), (1, 1), (5, 3)][seed % 5]
    check_conv(library, *sizes(seed, 12, 40, 40, 60, 60), side, stride)


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param((1, 1, 1, 7, 1), id="one pixel"),
        pytest.param((5, 2, 2, 136, 72), id="tiles of 2"),
        pytest.param((3, 10, 9, 72, 40), id="tiles of 5"),
        pytest.param((25, 24, 17, 72, 64), id="tiles of 6"),
        pytest.param((19, 15, 16, 72, 88), id="tiles shared out"),
        pytest.param((19, 16, 15, 152, 136), id="panels shared out, in three blocks"),
        pytest.param((9, 37, 41, 3, 24), id="colours, in several blocks a task"),
    ],
)
def test_each_way_through_the_code_equals_xlas(library, shape):
    check_conv(library, *shape)


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param((3, 2, 2, 136, 72), id="an odd number of tiles"),
        pytest.param((25, 24, 17, 136, 64), id="tiles shared out, with two bands"),
        pytest.param((19, 16, 15, 152, 136), id="panels shared out, in three blocks"),
        pytest.param((3, 13, 12, 48, 72, 3, 2), id="patches deeper than one product"),
    ],
)
def test_each_way_through_the_narrow_products_is_near_xlas(library, shape):
    check_conv(library._replace(narrow=True), *shape)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_narrow_products_of_random_shapes_are_near_xlas(library, seed):
    count, height, width, inputs, outputs = sizes(seed, 12, 30, 30, 14, 150)
    side, stride = [(3, 1), (3, 2), (3, 1), (1, 1)][seed % 4]
    check_conv(library._replace(narrow=True), count, height, width, 48 + 16 * inputs, 63 + outputs, side, stride)


@pytest.mark.parametrize("side", [1, 3])
def test_a_frame_keeps_its_digits_in_narrow_products_whatever_it_and_its_neighbours_hold(library, side):
    # Equal numbers in both operands make the largest sums, and a lone number the largest integer.
    frames = np.ones((9, 4, 4, 256), np.float32)
    frames[0] *= np.linspace(1, 2, 16).reshape(4, 4, 1)  # Each scale is rounded in its own way.
    frames[1:4] *= np.float32([-1e15, 1e-12, 0])[:, None, None, None]
    frames[4, ..., 1:] = 0
    frames[5] = normal(0, 4, 4, 256)
    frames[6:, 1, 1, 7] = np.nan, np.inf, -np.inf
    kernel = np.tile(np.linspace(1, 2, 64, dtype=np.float32), (side, side, 256, 1))
    kernel[..., 1:, 1] = 0
    narrow = jax.jit(functools.partial(native.conv, library._replace(narrow=True)))

    results = np.asarray(narrow(frames, kernel))
    for result, expected in zip(results[:6], np.asarray(reference_conv(frames, kernel))):
        assert np.abs(result - expected).max() <= 1e-2 * np.abs(expected).max()
    assert np.isnan(results[6:, 1, 1]).all()
    assert (np.asarray(narrow(frames[5:6], kernel)) == results[5]).all()
    assert (np.asarray(native.conv(library, frames, kernel))[5] != results[5]).any()


@pytest.mark.parametrize("seed", SEEDS)
def test_stacks_of_random_shapes_equal_xlas(library, seed):
    count, height, width, *channels = sizes(seed, 4, 14, 14, 20, 40, 40, 40)
    pairs = list(zip(channels, channels[1:]))[: 1 + seed % 3]
    layers = [(normal(n, 3, 3, *pair), normal(n, pair[1])) for n, pair in enumerate(pairs)]
    images = normal(seed, count, height + 1, width + 1, channels[0])
    assert_same_with_gradients(functools.partial(native.stack, library), reference_stack, images, layers)


@pytest.mark.parametrize("shape", [(20, 23, 24, 24), (40, 7, 7, 136)])
def test_the_activation_that_a_layer_applies_has_its_gradients_summed_over_all_tasks(library, shape):
    channels = -(-shape[3] // library.lanes) * library.lanes
    # Sixteenths are exact, so both sides agree on which of these many values pass the ReLU.
    maps, activation = (
        np.round(16 * array) / 16 for array in (normal(0, *shape[:3], channels), normal(1, 2, channels))
    )
    assert_same_with_gradients(
        functools.partial(native._winograd, library),
        lambda maps, kernel, rows: reference_conv(jax.nn.relu(maps * rows[0] + rows[1]), kernel),
        maps,
        normal(2, 3, 3, channels, channels),
        activation,
    )


def test_nan_is_not_swallowed_by_relu_or_the_pool(library):
    images, layers = normal(0, 2, 8, 8, 3), [(normal(1, 3, 3, n, 8), normal(2, 8)) for n in (3, 8)]
    images[0, 3, 3, 0] = np.nan
    pooled = np.asarray(jax.jit(functools.partial(native.stack, library))(images, layers))
    assert np.isnan(pooled[0, 1, 1]).all() and np.isfinite(pooled[1]).all()


@pytest.mark.parametrize(
    ("function", "arguments", "result", "complaint"),
    [
        ("winograd", [(1, 4, 4, 16), (3, 3, 32, 16), (0,)], (1, 4, 4, 16), "shapes do not agree"),
        ("winograd", [(1, 4, 4, 16), (3, 3, 16, 16), (0,)], (1, 4, 3, 16), "shapes do not agree"),
        ("winograd", [(1, 4, 4, 16), (3, 3, 16, 16), (2, 4)], (1, 4, 4, 16), "shapes do not agree"),
        ("winograd", [(1, 4, 4, 5), (3, 3, 5, 16), (0,)], (1, 4, 4, 16), "whole vectors"),
        ("winograd", [(4, 4, 16), (3, 3, 16, 16), (0,)], (4, 4, 16), "four axes"),
        ("winograd", [(1, 4, 4, 16)], (1, 4, 4, 16), "missing"),
        ("direct", [(1, 4, 4, 3), (2, 2, 3, 16)], (1, 4, 4, 16), "must be odd"),
        ("pool", [(1, 1, 4, 16), (2, 16)], (1, 1, 2, 16), "at least 2"),
    ],
)
def test_wrong_shapes_are_refused_at_the_boundary(library, function, arguments, result, complaint):
    arrays = [np.zeros(shape, np.float32) for shape in arguments]
    with pytest.raises(Exception, match=complaint):
        jax.block_until_ready(native.call(library, function, [native.floats(*result)], *arrays))


def test_eight_busy_devices_finish_and_agree_with_one(library):
    def gradients(images, layers):
        return jax.grad(lambda layers: jnp.square(native.stack(library, images, layers)).sum())(layers)

    images, layers = normal(0, 8, 32, 32, 3), [(normal(1, 3, 3, n, 16), normal(2, 16)) for n in (3, 16)]
    alone = jax.tree.leaves(jax.jit(gradients)(images, layers))
    everywhere = jax.pmap(lambda *both: jax.lax.pmax(gradients(*both), "all"), "all", in_axes=(0, None))
    for _ in range(20):
        together = jax.tree.leaves(everywhere(np.stack([images] * 8), layers))
        assert all((np.asarray(many) == np.asarray(one)).all() for many, one in zip(together, alone))


DIGEST = """
import hashlib, jax, numpy as np
from jaxtd.models.kernels import building, native
draw = lambda *shape: np.random.default_rng(0).standard_normal(shape, np.float32)
layers = [(draw(3, 3, *pair), draw(pair[1])) for pair in ((3, 64), (64, 144), (144, 144))]
def run(images, layers, narrow):
    pooled, pull = jax.vjp(lambda layers: native.stack(building.library(narrow), images, layers), layers)
    return pooled, pull(pooled)
both = jax.jit(lambda *given: [run(*given, narrow) for narrow in (False, True)])(draw(20, 24, 24, 3), layers)
print(hashlib.sha256(b"".join(map(bytes, jax.tree.leaves(jax.device_get(both))))).hexdigest())
"""


def test_the_number_of_threads_changes_no_bit(library):
    def digest(threads):
        variables = os.environ | {"PJRT_NPROC": threads, "NPROC": threads, "XLA_FLAGS": ""}
        return subprocess.run([sys.executable, "-c", DIGEST], env=variables, capture_output=True, check=True).stdout

    assert digest("1") == digest("5")
