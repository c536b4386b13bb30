import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtd.models.kernels import convolution
from jaxtd.models.kernels.batch_norm import Norm
from tests.models.references import assert_same_with_gradients, normal, reference_conv, reference_stack


def over_frames(function):
    """As `TimeDistributed` calls it, with each image as a frame."""
    return lambda images, *weights: jax.vmap(lambda frame: function(frame, *weights))(images[:, None])[:, 0]


@pytest.mark.parametrize("kernels", ["", "xla"])
def test_each_route_equals_lax(kernels, monkeypatch):
    monkeypatch.setenv("JAXTD_KERNELS", kernels)
    layers = [(normal(1, 3, 3, 7, 6), normal(2, 6)), (normal(3, 3, 3, 6, 5), normal(4, 5))]
    assert_same_with_gradients(over_frames(convolution.stack), reference_stack, normal(0, 3, 7, 13, 7), layers)
    assert_same_with_gradients(
        over_frames(lambda *both: convolution.conv(*both, 2)),
        lambda *both: reference_conv(*both, 2),
        normal(0, 2, 8, 9, 7),
        layers[0][0],
    )


@pytest.mark.parametrize(
    ("shape", "training", "route"),
    [
        ((3, 8, 8, 3), True, "native"),
        ((4, 7, 9, 3), True, "native"),  # With 16 lanes, these frames go in pairs.
        ((3, 3, 2, 7), True, "native"),
        ((3, 7, 9, 7), False, "native"),
        ((3, 7, 9, 7), True, "plain"),
    ],
)
def test_a_stack_with_batch_norm_equals_the_textbook(shape, training, route, monkeypatch):
    if route == "plain":
        monkeypatch.setenv("JAXTD_KERNELS", "xla")
    real = np.arange(shape[0]) != 1
    layers = [(normal(1, 3, 3, shape[-1], 6), normal(2, 6)), (normal(3, 3, 3, 6, 5), normal(4, 5))]
    norms = [Norm(*normal(n, 3, n), 1 + normal(n, n) ** 2) for n in (6, 5)]

    def joined(maps, norms):
        return jnp.concatenate([maps.ravel(), *(norm.mean for norm in norms), *(norm.var for norm in norms)])

    def textbook(images, layers, norms):
        after = []
        for (kernel, bias), norm in zip(layers, norms):
            maps, mean, var = reference_conv(images, kernel) + bias, norm.mean, norm.var
            if training:
                pixels = maps[real].reshape(-1, len(bias))
                mean, var = pixels.mean(0), pixels.var(0)
                norm = norm._replace(
                    mean=0.9 * norm.mean + 0.1 * mean, var=0.9 * norm.var + 0.1 * pixels.var(0, ddof=1)
                )
            after.append(norm)
            images = jnp.maximum((maps - mean) / jnp.sqrt(var + 1e-5) * norm.scale + norm.bias, 0)
        return joined(reference_stack(images, []), after)

    def ours(images, layers, norms):
        def frame(images, mask):
            return convolution.normalised_stack(images, mask, layers, norms, ("time",) if training else ())

        return joined(*jax.vmap(frame, out_axes=(0, None))(images[:, None], real[:, None]))

    assert_same_with_gradients(ours, textbook, normal(0, *shape), layers, norms)


@pytest.mark.parametrize(("platform", "convolutions", "native"), [("cpu", 0, 1), ("cuda", 1, 0)])
def test_the_route_follows_the_platform_lowered_for(platform, convolutions, native):
    traced = jax.jit(convolution.conv).trace(normal(0, 1, 8, 8, 8), normal(1, 3, 3, 8, 8))
    program = traced.lower(lowering_platforms=(platform,)).as_text()
    assert (program.count("stablehlo.convolution"), program.count("custom_call @jaxtd")) == (convolutions, native)


def test_an_export_for_the_cpu_holds_no_native_call():
    images = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 8, 8, 8"), np.float32)
    program = jax.export.export(jax.jit(convolution.conv), platforms=["cpu"])(images, normal(1, 3, 3, 8, 8))
    assert "custom_call @jaxtd" not in program.mlir_module() and "stablehlo.convolution" in program.mlir_module()
