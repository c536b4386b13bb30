"""A frozen encoder as jaxtd runs it, and the same weights as an ONNX file in the form that runtimes fuse best."""

import jax
import numpy as np
import onnx
from common import serve, take_turns
from onnx import TensorProto, helper, numpy_helper

import jaxtd
from jaxtd.inference import network
from jaxtd.models import encoders
from jaxtd.models.encoders.residual import frozen_units
from jaxtd.models.kernels.frozen import Layer, Role
from jaxtd.models.pretrained import published
from jaxtd.models.weights import nested
from jaxtd.runs.record import Record
from jaxtd.runtime import startup

WEIGHTS = {"resnet18": "timm/resnet18.a1_in1k", "mobilenetv3_large": "timm/mobilenetv3_large_100.ra_in1k"}


def _network(encoder: str, size: int) -> tuple[network.Network, np.ndarray]:
    chosen = {"model.encoder": encoder, "model.weights": WEIGHTS[encoder], "model.features": "average"}
    config = jaxtd.load_config("probe", chosen | {"data.size": size})
    weights, preprocessing = published.load(config.model, network.weight_shapes(Record(config, ("a", "b"))))
    made = network.Network(Record(config, ("a", "b"), preprocessing), weights)
    return made, np.random.default_rng(0).integers(0, 256, (made.chunk, size, size, 3), np.uint8)


def turns(encoder: str, size: int) -> str:
    made, frames = _network(encoder, size)
    take_turns(lambda: made.encode_any({"frames": frames}))
    return f"jaxtd, JAX {jax.__version__}"


def save(encoder: str, size: int, folder: str) -> int:
    """The model, its scaled input, and jaxtd's features. Returns the number of frames."""
    made, frames = _network(encoder, size)
    nodes, constants = list[onnx.NodeProto](), list[onnx.TensorProto]()

    def add(operator: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        names = [each if isinstance(each, str) else f"w{len(nodes)}_{n}" for n, each in enumerate(inputs)]
        constants.extend(numpy_helper.from_array(a, n) for a, n in zip(inputs, names) if not isinstance(a, str))
        nodes.append(helper.make_node(operator, names, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def apply(layer: Layer, maps: str, shortcut: str | None = None) -> str:
        kernel = np.asarray(layer.kernel * layer.gain).transpose(3, 2, 0, 1)
        shape = {"strides": [layer.stride] * 2, "pads": [kernel.shape[2] // 2] * 4}
        maps = add("Conv", maps, kernel, np.asarray(layer.shift), group=len(kernel) if layer.depthwise else 1, **shape)
        maps = add("Add", maps, shortcut) if shortcut else maps
        if layer.nonlinearity == "hard_sigmoid":
            return add("HardSigmoid", maps, alpha=1 / 6)
        maps = (
            add({"relu": "Relu", "hard_swish": "HardSwish"}[layer.nonlinearity], maps) if layer.nonlinearity else maps
        )
        return add("MaxPool", maps, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4) if layer.pooled else maps

    variables = {kind: each["encoder"] for kind, each in nested(made.weights).items()}
    maps = squeezed = "images"
    for unit in frozen_units(encoders.entry(encoder).module().blocks(), variables):
        shortcut = maps
        for layer in unit:
            if layer.role == Role.PROJECTION:
                shortcut = apply(layer, shortcut)
            elif layer.role == Role.SQUEEZE:
                squeezed = apply(layer, add("GlobalAveragePool", maps))
            elif layer.role == Role.EXCITE:
                maps = add("Mul", maps, apply(layer, squeezed))
            else:
                maps = apply(layer, maps, shortcut if layer.role == Role.RESIDUAL else None)
    given = helper.make_tensor_value_info("images", TensorProto.FLOAT, ["n", 3, size, size])
    found = helper.make_tensor_value_info(add("Flatten", add("GlobalAveragePool", maps)), TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, encoder, [given], [found], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), f"{folder}/m.onnx")
    scaled = np.asarray(made.streams["frames"].scaled(frames, made.record.preprocessing)).transpose(0, 3, 1, 2)
    np.savez(f"{folder}/m.npz", images=np.ascontiguousarray(scaled), features=made.encode_any({"frames": frames}))
    return len(frames)


if __name__ == "__main__":
    startup.own_process()
    serve(globals())
