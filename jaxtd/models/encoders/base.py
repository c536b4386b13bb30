"""What the built-in encoders share: their weights, their base class and their entry in the registry."""

from collections.abc import Callable
from dataclasses import dataclass

import flax.linen as nn
from jax import Array

from jaxtd.config.architecture import Layout, Preprocessing
from jaxtd.models import initializers

IMAGENET = Preprocessing((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))


class Kernel(nn.Module):
    """A convolution's weights. He initialisation keeps the signal's size through a deep stack of ReLUs."""

    features: int
    side: int = 3

    @nn.compact
    def __call__(self, inputs: int) -> Array:
        shape = (self.side, self.side, inputs, self.features)
        return self.param("kernel", initializers.he_normal, shape)


class BiasedKernel(Kernel):
    @nn.compact
    def __call__(self, inputs: int) -> tuple[Array, Array]:  # type: ignore[override]
        # With a bias of 0, a blank patch would sit on ReLU's kink, where rounding decides the gradient.
        return super().__call__(inputs), self.param("bias", initializers.constant(0.01), (self.features,))


class Encoder(nn.Module):
    """From images `[clips, height, width, 3]` and their mask `[clips]` to maps, by blocks named `block1` onwards."""

    width: float = 1.0
    axes: tuple[str, ...] = ()  # to share batch statistics over; empty outside training
    frozen: int = 0  # blocks whose batch norm keeps its running statistics
    remat: bool = False
    layout: Layout = Layout()
    fused: bool = False  # it runs on the CPU, and no gradient is wanted
    narrow: bool = False  # its products may be in its entry's `cpu_precision`

    def smallest_frame(self) -> int:
        return 1

    def stride(self) -> int:
        """The pixels from one place of its last map to the next."""
        return self.smallest_frame()

    def channels(self, full: int) -> int:
        return max(1, round(full * self.width))

    def block(self, kind: type[nn.Module], number: int, *fields: object) -> nn.Module:
        axes = self.axes if number > self.frozen else ()
        return (nn.remat(kind) if self.remat else kind)(*fields, axes, name=f"block{number}")  # type: ignore


@dataclass(frozen=True)
class EncoderEntry:
    module: Callable[..., Encoder]  # given the fields of `Encoder`
    torch_layer: Callable[[int, str], str] | None = None  # what published weights call a block's layer
    preprocessing: Preprocessing = IMAGENET  # that they expect, unless their own description says otherwise
    reads_keras_vgg: bool = False
    cpu_precision: Callable[[], str] = lambda: "float32"  # the fastest on this processor that keeps its features
