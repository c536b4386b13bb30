"""Against features that PyTorch and Keras gave; scripts/fixtures made them."""

import numpy as np
import pytest
import safetensors.numpy

import jaxtd
from jaxtd import JaxtdError
from jaxtd.inference.network import Network, weight_shapes
from jaxtd.models.pretrained import published
from jaxtd.runs.record import Record
from tests.making import FIXTURES

IMAGE = np.random.default_rng(0).integers(0, 256, (1, 64, 64, 3), np.uint8)


def loaded(encoder, source, width):
    chosen = {"model.encoder": encoder, "model.weights": source, "model.width": width, "model.features": "average"}
    config = jaxtd.load_config("vgg_gru", chosen)
    weights, preprocessing = published.load(config.model, weight_shapes(Record(config, ("a", "b"))))
    return Network(Record(config, ("a", "b"), preprocessing), weights)


def assert_features(network, image, name):
    expected = np.load(FIXTURES / "encoders" / f"{name}.npy")
    assert np.abs(network.encode({"frames": image})[0, 0] - expected).max() <= 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize("name", ["vgg16.safetensors", "vgg16_bn.safetensors", "vgg16.h5"])
def test_vgg_features(name):
    image = IMAGE[:, :32, :32] if "h5" in name else IMAGE
    assert_features(loaded(name.split(".")[0], FIXTURES / "encoders" / name, 1 / 32), image, name)


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k", "mobilenetv3_large_100.ra_in1k"])
def test_features_with_real_weights(name):
    try:
        network = loaded(name.split(".")[0].removesuffix("_100"), f"timm/{name}", 1)
    except JaxtdError as error:
        if "Cannot get" not in str(error):
            raise
        pytest.skip("Hugging Face cannot be reached")
    assert_features(network, IMAGE, name)


def test_wrong_weights_are_named():
    tensors = safetensors.numpy.load_file(FIXTURES / "encoders/vgg16.safetensors")
    with pytest.raises(JaxtdError, match=r"features\.0\.\w+ in .* has shape"):
        loaded("vgg16", FIXTURES / "encoders/vgg16.safetensors", 1)
    safetensors.numpy.save_file(
        {name: array for name, array in tensors.items() if name != "features.7.bias"}, "w.safetensors"
    )
    with pytest.raises(JaxtdError, match=r"no tensor features\.7\.bias"):
        loaded("vgg16", "w.safetensors", 1 / 32)
    with pytest.raises(JaxtdError, match="is a pickle"):
        loaded("vgg16", "w.pth", 1)
