"""Against features that transformers gave; scripts/fixtures/make_vits.py made them."""

import functools
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxtd
from jaxtd import JaxtdError
from jaxtd.config.architecture import Preprocessing
from jaxtd.inference import network
from jaxtd.models import weights
from jaxtd.models.encoders import vit
from jaxtd.models.pretrained import published
from jaxtd.runs.record import Record
from tests.making import FIXTURES

SHAPES = ((224, 224), (45, 100))
PUBLISHED = {"vit_base": "google/vit-base-patch16-224", "dinov2_small": "facebook/dinov2-small"}


def loaded(encoder, source, width, precision="auto"):
    chosen = {"model.encoder": encoder, "model.weights": source, "model.width": width, "train.precision": precision}
    config = jaxtd.load_config("vgg_gru", chosen | {"model.freeze": "all"})
    found, preprocessing = published.load(config.model, network.weight_shapes(Record(config, ("a", "b"))))
    return Record(config, ("a", "b"), preprocessing), found


def assert_features(record, found, name, shape):
    expected = np.load(FIXTURES / "encoders" / f"{name}.npy")[SHAPES.index(shape)]
    frames, model = np.random.default_rng(0).integers(0, 256, (1, 1, *shape, 3), np.uint8), network.model_of(record)
    features = jax.jit(lambda found: model.run(found, {"frames": frames}, np.ones((1, 1), bool), method="encode"))(
        found
    )
    last_column = shape[1] // (16 if "vit" in name else 14) - 1
    np.testing.assert_allclose(np.reshape(features, (-1, len(expected)))[last_column], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("encoder", PUBLISHED)
def test_narrow_random_weights_at_another_size(encoder):
    name = f"{encoder}.safetensors"
    assert_features(*loaded(encoder, FIXTURES / "encoders" / name, 1 / 32), name, SHAPES[1])


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_predicting_in_groups_keeps_the_features_and_auto_rounds_only_a_little(precision, monkeypatch):
    monkeypatch.setattr(vit, "TOKENS_AT_ONCE", 50)  # two frames
    record, arrays = loaded("dinov2_small", FIXTURES / "encoders/dinov2_small.safetensors", 1 / 32, precision)
    frames = np.random.default_rng(0).integers(0, 256, (2, 3, 45, 100, 3), np.uint8)
    fast = network.model_on(jax.devices()[0], record).clone(fused=True)
    exact, features = (
        jax.jit(functools.partial(model.run, method="encode"))(arrays, {"frames": frames}, np.ones((2, 3), bool))
        for model in (network.model_of(record), fast)
    )
    error = np.linalg.norm(features - exact) / np.linalg.norm(exact)
    is_narrow = precision == "auto" and vit.features.get("AVX512BF16")
    assert 1e-4 < error < 0.02 if is_narrow else error < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("encoder", PUBLISHED)
def test_published_weights_by_name(encoder):
    try:
        record, found = loaded(encoder, PUBLISHED[encoder], 1)
    except JaxtdError as error:
        if "Cannot get" not in str(error):
            raise
        pytest.skip("Hugging Face cannot be reached")
    for shape in SHAPES:
        assert_features(record, found, encoder, shape)


def test_a_folders_own_preprocessing_wins_and_blocks_freeze():
    Path("own").mkdir()
    shutil.copy(FIXTURES / "encoders/vit_base.safetensors", "own/model.safetensors")
    Path("own/config.json").write_text("{}")
    Path("own/preprocessor_config.json").write_text(json.dumps({"image_mean": [0, 0.2, 1], "image_std": [1, 1, 1]}))
    record, found = loaded("vit_base", "own", 1 / 32)
    assert record.preprocessing == Preprocessing((0, 51, 255), (255, 255, 255))
    assert {name.split("/")[2] for name in weights.trained(found, jaxtd.ModelConfig(freeze=4))} == {"block5"}
