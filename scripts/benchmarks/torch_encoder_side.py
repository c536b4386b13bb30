"""The encoder that encoder_side.py saved, in PyTorch with batch norm folded in. It saves an ONNX file in turn."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from common import GROUPS, Work, serve, take_turns
from torch import nn

torch.set_flush_denormal(True)  # as XLA does
NONLINEARITIES = {None: nn.Identity(), "relu": nn.ReLU(inplace=True), "hard_swish": nn.Hardswish(inplace=True)}
Weights = dict[str, torch.Tensor]


class Layer(NamedTuple):
    """The fields of jaxtd's `Conv`."""

    name: str
    features: int
    side: int
    stride: int
    nonlinearity: str | None
    depthwise: bool
    pooled: bool
    squeeze: int


def _conv(weights: Weights, name: str, norm: str = "", stride: int = 1, depthwise: bool = False) -> nn.Conv2d:
    kernel = weights[f"{name}/kernel"]
    side, _, inputs, outputs = kernel.shape
    bias = weights.get(f"{name}/bias", torch.zeros(outputs))
    if f"{norm}/scale" in weights:
        gain = weights[f"{norm}/scale"] * torch.rsqrt(weights[f"{norm}/var"] + 1e-5)
        kernel = kernel * gain
        bias = (bias - weights[f"{norm}/mean"]) * gain + weights[f"{norm}/bias"]
    groups = outputs if depthwise else 1
    conv = nn.Conv2d(inputs * groups, outputs, side, stride, side // 2, groups=groups)
    conv.load_state_dict({"weight": kernel.permute(3, 2, 0, 1), "bias": bias})
    return conv


class Excitation(nn.Sequential):
    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps * super().forward(maps)


class Residual(nn.Module):
    def __init__(self, path: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.path = path
        self.shortcut = shortcut

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return self.path(maps).add_(self.shortcut(maps))


def _unit(
    weights: Weights, block: str, layers: list[dict[str, object]], residual: bool, projection: dict[str, object] | None
) -> nn.Module:
    def normalised(layer: Layer) -> nn.Conv2d:
        return _conv(weights, f"{block}/conv{layer.name}", f"{block}/norm{layer.name}", layer.stride, layer.depthwise)

    path = []
    for layer in (Layer(**fields) for fields in layers):
        path += [normalised(layer), NONLINEARITIES[layer.nonlinearity]]
        if layer.pooled:
            path.append(nn.MaxPool2d(3, 2, 1))
        if layer.squeeze:
            squeeze, excite = (_conv(weights, f"{block}/{part}{layer.name}") for part in ("squeeze", "excite"))
            path.append(Excitation(nn.AdaptiveAvgPool2d(1), squeeze, nn.ReLU(), excite, nn.Hardsigmoid()))
    if not residual:
        return nn.Sequential(*path)
    shortcut = normalised(Layer(**projection)) if projection else nn.Identity()
    return nn.Sequential(Residual(nn.Sequential(*path[:-1]), shortcut), path[-1])


def _vgg(weights: Weights) -> list[nn.Module]:
    layers = []
    for block, (count, _) in enumerate(GROUPS, 1):
        for n in range(1, count + 1):
            layers += [_conv(weights, f"block{block}/conv{n}", f"block{block}/norm{n}"), nn.ReLU(inplace=True)]
        layers.append(nn.MaxPool2d(2))
    return layers


class Transformer(nn.Module):
    """Hugging Face's own model, with the class token beside the patches' mean."""

    def __init__(self, source: str) -> None:
        import transformers

        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(source)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        tokens = self.model(images).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], -1)


def _model(case: str, folder: Path) -> nn.Module:
    about = json.loads((folder / "encoder.json").read_text())
    if not (about["units"] or case.startswith("vgg")):
        return Transformer(about["source"])
    weights = {name: torch.from_numpy(array) for name, array in np.load(folder / "weights.npz").items()}
    layers = [_unit(weights, **unit) for unit in about["units"]] or _vgg(weights)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def turns(folder: str) -> str:
    def prepare(case: str, variant: str) -> Work:
        model = _model(case, Path(folder)).eval().requires_grad_(False)
        images = torch.from_numpy(np.load(f"{folder}/images.npy"))
        if variant == "float32":
            names = {"input_names": ["images"], "dynamic_axes": {"images": {0: "n"}}}
            torch.onnx.export(model, images[:2], f"{folder}/encoder.onnx", opset_version=20, dynamo=False, **names)
        model.to(memory_format=torch.channels_last)
        images = images.contiguous(memory_format=torch.channels_last)
        if "compiled" in variant:
            torch.compiler.reset()  # It compiles one function only a few times.
            model = torch.compile(model, dynamic=False, options={"freezing": True})

        def encode() -> np.ndarray:
            with torch.no_grad(), torch.autocast("cpu", enabled="autocast" in variant):
                return model(images).float().numpy()

        return Work(encode)

    take_turns(prepare)
    return f"PyTorch {torch.__version__}"


if __name__ == "__main__":
    serve(globals())
