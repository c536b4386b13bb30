"""Encoders from the Hugging Face Hub, against transformers itself. But for DINOv2, they are tiny and random."""

import dataclasses
import importlib.util
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import jaxtd
from jaxtd import transforms
from jaxtd.config.architecture import Preprocessing
from jaxtd.errors import JaxtdError
from jaxtd.inference import network
from jaxtd.inference.recording import Recording
from jaxtd.models.pretrained import published
from jaxtd.runs.record import Record
from jaxtd.selection import job, recipes
from jaxtd.training.names import pinned
from jaxtd.transforms.hub import features
from tests.making import class_folders, fading, tiny, write_video

needs_extra = pytest.mark.skipif(not features.is_installed(), reason="needs the extra hf")
SMALL = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = SMALL | {"intermediate_size": 8, "image_size": 32, "patch_size": 16}
TEXT = SMALL | {"intermediate_size": 8, "vocab_size": 8}
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
# As V-JEPA 2 has it, but for the sizes.
VIDEO_PROCESSOR = {
    "crop_size": {"height": 32, "width": 32},
    "do_center_crop": True,
    "do_convert_rgb": None,
    "do_normalize": True,
    "do_rescale": True,
    "do_resize": True,
    "image_mean": MEAN.tolist(),
    "image_std": STD.tolist(),
    "resample": 2,
    "rescale_factor": 1 / 255,
    "size": {"shortest_edge": 36},
    "video_processor_type": "VJEPA2VideoProcessor",
}


def noise(count, height=40, width=56):
    return np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)


def saved(folder, kind, processor=None, **sizes):
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes)).eval()
    model.save_pretrained(folder)
    if processor:
        processor.save_pretrained(folder)
    return model.requires_grad_(False)


def vjepa(folder):
    predictor = {f"pred_{key}": value for key, value in SMALL.items()}
    model = saved(folder, "vjepa2", **SMALL, **predictor, crop_size=32, frames_per_clip=4)
    Path(folder, "video_preprocessor_config.json").write_text(json.dumps(VIDEO_PROCESSOR))
    return model


def features_of(name, clip, positions=None, **more):
    config = tiny({"model.encoder": f"hf:{name}", "data.max_frames": "all", **more})
    positions = np.arange(len(clip)) if positions is None else np.array(positions)
    return Recording.of(Record(config, ("a", "b")), clip).clip(positions)["features"]


@needs_extra
def test_siglip_and_convnext_give_what_transformers_gives():
    import transformers

    clip = noise(18)
    images = list(map(Image.fromarray, clip))
    processor = transformers.SiglipImageProcessorPil(size={"height": 32, "width": 32})
    siglip = saved("siglip", "siglip", processor, vision_config=VISION, text_config=TEXT)
    inputs = transformers.AutoImageProcessor.from_pretrained("siglip")(images, return_tensors="pt")
    np.testing.assert_allclose(
        features_of("siglip", clip), siglip.get_image_features(**inputs).pooler_output, atol=1e-5
    )

    processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 32})
    convnext = saved("convnext", "convnext", processor, hidden_sizes=[4] * 4, depths=[1] * 4)
    inputs = transformers.AutoImageProcessor.from_pretrained("convnext")(images, return_tensors="pt")
    np.testing.assert_allclose(features_of("convnext", clip), convnext(**inputs).pooler_output, atol=1e-5)


@needs_extra
def test_a_model_of_frames_in_any_proportions_gives_what_transformers_gives():
    import transformers

    processor = transformers.Siglip2ImageProcessorPil(max_num_patches=14)
    vision = SMALL | {"intermediate_size": 8, "num_patches": 16, "patch_size": 16}
    model = saved("naflex", "siglip2", processor, vision_config=vision, text_config=TEXT)
    for clip in (noise(2, 30, 100), noise(2, 48, 64)):  # The second already has the size that 4 to 3 gets.
        inputs = processor(list(map(Image.fromarray, clip)), return_tensors="pt")
        expected = model.get_image_features(**inputs).pooler_output
        np.testing.assert_allclose(features_of("naflex", clip), expected, atol=1e-5)
    np.testing.assert_allclose(features_of("naflex", clip, **{"model.whole_frames": True}), expected, atol=1e-5)


@needs_extra
def test_a_frame_has_the_features_of_its_run_whichever_frames_are_asked_for():
    import torch

    model = vjepa("vjepa")
    clip = noise(10, 36, 50)  # The shorter side is already 36, so its preprocessing only crops.

    def expected(*numbers):
        pixels = (clip[list(numbers), 2:34, 9:41] / np.float32(255) - MEAN) / STD
        return model(torch.tensor(pixels).permute(0, 3, 1, 2)[None]).last_hidden_state.mean(1)[0]

    runs = np.stack([expected(0, 1, 2, 3), expected(4, 5, 6, 7), expected(6, 7, 8, 9)])
    np.testing.assert_allclose(features_of("vjepa", clip), runs.repeat([4, 4, 2], 0), atol=1e-5)
    np.testing.assert_allclose(features_of("vjepa", clip, [1, 1, 6, 9]), runs[[0, 0, 1, 2]], atol=1e-5)
    np.testing.assert_allclose(features_of("vjepa", clip[:2])[1], expected(0, 0, 1, 1), atol=1e-5)
    (stream,) = transforms.of(tiny({"model.encoder": "hf:vjepa"})).values()
    live = list(map(stream.start_clip(), clip))
    np.testing.assert_allclose(live[3:], runs[:2].repeat([4, 3], 0), atol=1e-5)


@needs_extra
def test_video_is_resized_as_pillow_would_and_whole_frames_lose_no_edge():
    vjepa("vjepa")
    clip = noise(4, 72, 100)
    shrunk = np.stack([Image.fromarray(frame).resize((50, 36), Image.Resampling.BILINEAR) for frame in clip])
    np.testing.assert_allclose(features_of("vjepa", clip), features_of("vjepa", shrunk), atol=0.02)
    lit = clip.copy()
    lit[:, :, :8] = 255
    assert np.array_equal(features_of("vjepa", lit), features_of("vjepa", clip))
    whole = {"model.whole_frames": True}
    assert not np.allclose(features_of("vjepa", lit, **whole), features_of("vjepa", clip, **whole), atol=1e-3)


@needs_extra
def test_x_clip_gives_what_transformers_gives():
    import transformers

    processor = transformers.VideoMAEImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)
    across = {"mit_hidden_size": 8, "mit_intermediate_size": 8, "mit_num_attention_heads": 2, "num_frames": 3}
    model = saved("xclip", "xclip", processor, vision_config=VISION | across, text_config=TEXT, projection_dim=8)
    clip = noise(3)
    inputs = transformers.AutoImageProcessor.from_pretrained("xclip")(list(clip), return_tensors="pt")
    expected = model.get_video_features(**inputs).pooler_output
    np.testing.assert_allclose(features_of("xclip", clip), expected.expand(3, -1), atol=1e-5)


@needs_extra
@pytest.mark.slow
def test_dinov2_from_the_hub_equals_the_built_in_one():
    name = "facebook/dinov2-small"
    clip = noise(2, 15, 20).repeat(16, 1).repeat(16, 2)
    built_in = {"model.encoder": "dinov2_small", "model.weights": name, "model.features": "average", "data.size": 224}
    record = Record(tiny(built_in), ("a", "b"))
    weights, scaling = published.load(record.config.model, network.weight_shapes(record))
    assert scaling != Preprocessing()
    model = network.model_of(Record(record.config, record.classes, scaling))
    frames = Recording.of(record, clip).clip(np.arange(2))["frames"]
    (expected,) = model.run(weights, {"frames": frames[None]}, np.ones((1, 2), bool), method="encode")
    np.testing.assert_allclose(features_of(name, clip, **{"model.whole_frames": True}), expected, atol=1e-3)
    np.testing.assert_allclose(features_of(name, frames), expected, atol=1e-3)
    revision = pinned(tiny({"model.encoder": f"hf:{name}"})).model.encoder.partition("@")[2]
    assert len(revision) == 40


@needs_extra
def test_a_run_trains_predicts_and_exports_and_knows_when_its_model_has_changed(videos, call):
    vjepa("vjepa")
    summary = jaxtd.fit(tiny({"model.encoder": "hf:vjepa", "model.cell": "ridge", "data.fps": 10}), "run", videos)
    assert summary["val"]["accuracy"] == 1
    assert jaxtd.evaluate("run").loss == pytest.approx(summary["val"]["loss"], abs=1e-4)
    write_video("new.mp4", fading(41))
    predictor = jaxtd.Predictor("run")
    said = predictor.predict("new.mp4")
    assert said.label == "darker"
    call("export", "run", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    assert [each.name for each in session.get_inputs()] == ["features"]
    windows = session.run(["logits"], predictor.inputs("new.mp4"))[0]
    assert 1 / (1 + np.exp(-windows.mean())) == pytest.approx(said.probabilities["darker"], abs=1e-4)
    assert "gives no heat map" in call("predict", "run", "new.mp4", "--heatmap", "heat", code=2)
    Path("vjepa/video_preprocessor_config.json").write_text(json.dumps(VIDEO_PROCESSOR | {"resample": 3}))
    assert "has changed since the run was made" in call("predict", "run", "new.mp4", code=2)


@needs_extra
@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "gpt2", "n_layer": 1}, "takes no images or video"),
        ({"model_type": "vit", "num_channels": 1, "num_hidden_layers": 1}, "cannot run"),
        ({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}, "runs no code that comes with one"),
    ],
)
def test_a_model_that_cannot_work_is_refused_without_its_weights(config, message):
    Path("config.json").write_text(json.dumps(config))
    Path("preprocessor_config.json").write_text(json.dumps({"image_processor_type": "ViTImageProcessor"}))
    with pytest.raises(JaxtdError, match=message):
        pinned(tiny({"model.encoder": "hf:."}))


@needs_extra
def test_random_weights_never_stand_in_for_missing_ones():
    from safetensors.numpy import load_file, save_file

    vjepa("vjepa")
    weights = load_file("vjepa/model.safetensors")
    save_file({name: each.copy() for name, each in weights.items() if "fc1" not in name}, "vjepa/model.safetensors")
    with pytest.raises(JaxtdError, match="lacks some of the weights"):
        features_of("vjepa", noise(4))


def test_without_the_extra_the_error_names_it(monkeypatch):
    Path("config.json").write_text("{}")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(JaxtdError, match=r"pip install '\.\[hf\]'"):
        pinned(tiny({"model.encoder": "hf:."}))


def test_it_is_frozen_whatever_the_preset_says_and_takes_plain_frames():
    hub = {"model.encoder": "hf:a/b"}
    model = jaxtd.load_config("finetune", hub).model
    assert (model.freeze, model.weights) == ("all", None)
    with pytest.raises(JaxtdError, match="keeps its own weights"):
        jaxtd.load_config("probe", hub | {"model.freeze": 3})
    with pytest.raises(JaxtdError, match="takes plain frames"):
        jaxtd.load_config("motion", hub)


def test_the_search_solves_one_head_on_the_users_encoder():
    found = job.read({"data.path": str(class_folders(Path("videos").absolute(), 4)), "model.encoder": "hf:a/b"})
    planned, _ = recipes.for_job(dataclasses.replace(found, shape=(240, 320), has_gpu=True))
    assert [recipe.name for recipe in planned if recipe.config.model.is_solved] == ["probe"]


def test_the_search_tries_a_video_encoder_only_with_a_gpu_and_the_extra(monkeypatch):
    found = job.read({"data.path": str(class_folders(Path("videos").absolute(), 4))})

    def tried(has_gpu, has_extra):
        monkeypatch.setattr(features, "is_installed", lambda: has_extra)
        planned, _ = recipes.for_job(dataclasses.replace(found, shape=(240, 320), has_gpu=has_gpu))
        return [recipe.config.model.whole_frames for recipe in planned if recipe.config.model.is_from_hub]

    assert [tried(True, True), tried(True, False), tried(False, True)] == [[True], [], []]
