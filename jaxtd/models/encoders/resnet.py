"""ResNet-18 and ResNet-50, padded and strided as in torchvision and timm so that their weights fit."""

import functools

from jaxtd.models.encoders.base import EncoderEntry
from jaxtd.models.encoders.residual import Conv, ResidualEncoder, Unit
from jaxtd.models.kernels import building


class ResNet(ResidualEncoder):
    units: tuple[int, ...] = (2, 2, 2, 2)
    bottleneck: bool = False

    def blocks(self) -> list[tuple[Unit, ...]]:
        inputs = self.channels(64)
        blocks: list[tuple[Unit, ...]] = [(Unit((Conv("1", inputs, 7, 2, pooled=True),)),)]
        for stage, count in enumerate(self.units):
            inner = self.channels(64 << stage)
            units = []
            for unit in range(count):
                stride = 2 if stage and not unit else 1
                basic = [(inner, 3, stride), (inner, 3, 1)]
                shapes = [(inner, 1, 1), (inner, 3, stride), (4 * inner, 1, 1)] if self.bottleneck else basic
                layers = tuple(Conv(f"{unit}_{n}", *shape) for n, shape in enumerate(shapes, 1))
                skip = Conv(f"{unit}_skip", layers[-1].features, 1, stride, None)
                units.append(Unit(layers, True, skip if stride > 1 or inputs != skip.features else None))
                inputs = skip.features
            blocks.append(tuple(units))
        return blocks


def _torch_layer(block: int, layer: str) -> str:
    kind = "bn" if layer.startswith("norm") else "conv"
    if block == 1:
        return f"{kind}1"
    unit, part = layer[4:].split("_")
    inner = f"downsample.{1 if kind == 'bn' else 0}" if part == "skip" else f"{kind}{part}"
    return f"layer{block - 1}.{unit}.{inner}"


RESNET18 = EncoderEntry(ResNet, _torch_layer, cpu_precision=building.precision)
RESNET50 = EncoderEntry(
    functools.partial(ResNet, units=(3, 4, 6, 3), bottleneck=True), _torch_layer, cpu_precision=building.precision
)
