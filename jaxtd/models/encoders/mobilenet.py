"""MobileNetV3-Large (Howard and others, ICCV 2019), as timm builds it so that its weights fit."""

from jaxtd.models.encoders.base import EncoderEntry
from jaxtd.models.encoders.residual import Conv, ResidualEncoder, Unit
from jaxtd.models.kernels import building

# For each of timm's stages: its block, side, stride, outputs, and each unit's expanded and squeezed channels.
_STAGES = (
    (1, 3, 1, 16, ((16, 0),)),
    (2, 3, 2, 24, ((64, 0), (72, 0))),
    (3, 5, 2, 40, ((72, 24), (120, 32), (120, 32))),
    (4, 3, 2, 80, ((240, 0), (200, 0), (184, 0), (184, 0))),
    (4, 3, 1, 112, ((480, 120), (672, 168))),
    (5, 5, 2, 160, ((672, 168), (960, 240), (960, 240))),
)


class MobileNetV3(ResidualEncoder):
    def blocks(self) -> list[tuple[Unit, ...]]:
        blocks: list[list[Unit]] = [[Unit((Conv("", self.channels(16), 3, 2, "hard_swish"),))], [], [], [], []]
        for stage, (block, side, stride, outputs, units) in enumerate(_STAGES):
            nonlinearity = "relu" if stage < 3 else "hard_swish"
            for unit, (expanded, squeezed) in enumerate(units):
                inner = self.channels(expanded)
                squeeze = squeezed and self.channels(squeezed)
                layers = [
                    Conv("", inner, nonlinearity=nonlinearity),
                    Conv("", inner, side, 1 if unit else stride, nonlinearity, depthwise=True, squeeze=squeeze),
                    Conv("", self.channels(outputs), nonlinearity=None),
                ][stage == 0 :]  # the first stage does not expand
                named = tuple(layer._replace(name=f"{stage}_{unit}_{n}") for n, layer in enumerate(layers, 1))
                blocks[block - 1].append(Unit(named, residual=unit > 0 or stage == 0))
        blocks[-1].append(Unit((Conv("6_0_1", self.channels(960), nonlinearity="hard_swish"),)))
        return list(map(tuple, blocks))


def _torch_layer(block: int, layer: str) -> str:
    kind = layer.rstrip("0123456789_")
    if kind == layer:
        return "conv_stem" if kind == "conv" else "bn1"
    stage, unit, part = map(int, layer.removeprefix(kind).split("_"))
    conv = {0: ("conv_dw", "conv_pw"), 6: ("conv",)}.get(stage, ("conv_pw", "conv_dw", "conv_pwl"))[part - 1]
    inner = {"conv": conv, "norm": f"bn{part}", "squeeze": "se.conv_reduce", "excite": "se.conv_expand"}[kind]
    return f"blocks.{stage}.{unit}.{inner}"


LARGE = EncoderEntry(MobileNetV3, _torch_layer, cpu_precision=building.precision)
