"""The resizing in an ONNX graph, against the one that Pillow does for `predict` and the cache."""

import numpy as np
import onnxruntime
import pytest
from jax.core import ShapedArray
from jax.export import symbolic_shape

from jaxtd import DataConfig, transforms
from jaxtd.config.schema import Config
from jaxtd.interop.onnx import convert, resize
from jaxtd.interop.onnx.graph import Graph


@pytest.mark.parametrize("size", [16, (24, 40), (45, 17)])
@pytest.mark.parametrize("how", ["stretch", "letterbox", "crop"])
def test_every_pixel_is_the_same_from_frames_of_any_size(how, size):
    data, graph, rng = DataConfig(size=size, resize=how), Graph("g"), np.random.default_rng(0)
    given, made = symbolic_shape("b, t, h, w, 3"), symbolic_shape("b, t, {}, {}, 3".format(*data.shape))
    outputs = {"out": (resize.resized(data, graph, "in"), ShapedArray(made, np.float32))}
    model = convert.simplified(graph.finished({"in": ShapedArray(given, np.uint8)}, outputs))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    transform = transforms.of(Config(data=data))["frames"]
    for shape in [data.shape, (1, 1), (1080, 1920), (360, 640), *rng.integers(2, 300, (40, 2)).tolist()]:
        frame = rng.integers(0, 256, (*shape, 3), np.uint8)
        expected = transform.crop(transform.start_clip()(frame))
        np.testing.assert_array_equal(session.run(None, {"in": frame[None, None]})[0][0, 0], expected, str(shape))
