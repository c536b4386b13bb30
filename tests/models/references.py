"""XLA's own convolution and pool, which the kernels are held to."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def reference_conv(images, kernel, stride=1):
    padding = [(len(kernel) // 2, len(kernel) // 2)] * 2
    return lax.conv_general_dilated(images, kernel, (stride, stride), padding, None, None, ("NHWC", "HWIO", "NHWC"))


def reference_stack(images, layers):
    for kernel, bias in layers:
        images = jnp.maximum(reference_conv(images, kernel) + bias, 0)
    return lax.reduce_window(images, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def with_gradients(function, *arguments):
    result, pull = jax.vjp(function, *arguments)
    return result, pull(normal(99, *result.shape))


def assert_same_with_gradients(ours, reference, *arguments, within=1e-4):
    found, expected = jax.jit(lambda *given: [with_gradients(f, *given) for f in (ours, reference)])(*arguments)
    for a, b in zip(*(jax.device_get(jax.tree.leaves(side)) for side in (found, expected)), strict=True):
        assert a.shape == b.shape
        assert np.abs(a - b).max() <= within * np.abs(b).max()
