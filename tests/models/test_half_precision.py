"""Frozen encoders in a card's precision, with XLA on the CPU rounding each result as a card does."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from sklearn.datasets import load_sample_images

import jaxtd
from jaxtd.inference import network
from jaxtd.models import encoders
from jaxtd.models.pretrained import published
from jaxtd.runs.record import Record
from jaxtd.runtime import startup

H100 = SimpleNamespace(platform="gpu", device_kind="NVIDIA H100 80GB HBM3", compute_capability="9.0")
PRETRAINED = [name for name in encoders.ENCODERS if encoders.entry(name).torch_layer]
SIDE = 112


def frozen(encoder):
    """With its usual weights. VGG16 has none on the Hub, and gets random ones."""
    source = encoders.described(encoder).weights
    chosen = {"model.encoder": encoder, "model.weights": source, "model.freeze": "all", "model.features": "average"}
    record = Record(jaxtd.load_config("vgg_gru", chosen | {"data.size": SIDE}), ("a", "b"))
    if not source:
        return record, network.model_of(record).new_weights(0)
    try:
        weights, preprocessing = published.load(record.config.model, network.weight_shapes(record))
    except jaxtd.JaxtdError as error:
        if "Cannot get" not in str(error):
            raise
        pytest.skip("Hugging Face cannot be reached")
    return Record(record.config, record.classes, preprocessing), weights


def features(model, weights):
    frames = np.stack([image[::3, 100::3][:SIDE, :SIDE] for image in load_sample_images().images])[None]

    def encode(weights):
        return model.run(weights, {"frames": frames}, np.ones((1, 2), bool), method="encode")

    return np.asarray(jax.jit(encode, compiler_options={"xla_allow_excess_precision": False})(weights))


@pytest.mark.slow
@pytest.mark.parametrize("encoder", PRETRAINED)
def test_frozen_features_in_a_cards_float16_are_within_two_percent_of_float32(encoder, monkeypatch):
    monkeypatch.setenv("JAXTD_KERNELS", "xla")
    record, weights = frozen(encoder)
    exact = features(network.model_of(record, "float32"), weights)
    rounded = features(network.model_of(record, startup.precision(record.config, H100)), weights)
    error = np.linalg.norm(rounded - exact) / np.linalg.norm(exact)
    assert 1e-5 < error < 0.02
