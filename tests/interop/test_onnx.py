"""`jaxtd export RUN OUT.onnx`, against `predict`."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest

import jaxtd
from jaxtd.cli import main
from jaxtd.config import layers
from jaxtd.config.architecture import Layout, Preprocessing
from jaxtd.interop.onnx import convert, operations
from jaxtd.models import encoders
from jaxtd.models.encoders.base import Encoder, EncoderEntry
from jaxtd.models.parts import Part
from jaxtd.runs.directory import Run
from tests.making import FIXTURES, TINY, moving, write_run
from tests.seams import patches

KERAS_LIKE = Layout(
    frame=(
        layers.Rescale((2.0,), (-0.5,)),
        layers.Pad((2, -1), (0, 3)),
        layers.Conv(4, (4, 3), (2, 1)),
        layers.BatchNorm(1e-3, 0.99),
        layers.Activation("leaky_relu", 0.3, ceiling=1.5),
        layers.Conv(6, (2, 2), padding="valid", dilation=(1, 2), groups=2),
        layers.Pool("average", (3, 2), (2, 2), "same"),
        layers.Pool("max", (2, 3), (1, 2), "same"),
        layers.GlobalPool("max"),
    ),
    before_cell=(layers.Dense(7), layers.Recurrence("lstm", 3, bidirectional=True, merge="mul")),
    after_cell=(layers.BatchNorm(1e-3, 0.99), layers.Dense(4), layers.Activation("elu")),
    cell_options=(("reset_after", False),),
    merge="ave",
)
IMPORTED = {"model.encoder": "imported", "model.width": 1, "data.size": (14, 10), "model.bidirectional": True}
LSTM_BOTH_WAYS = {"model.cell": "lstm", "model.bidirectional": True}
RESNET_MOMENTS = {
    "model.encoder": "resnet18",
    "model.features": "moments",
    "model.differences": "signed",
    "model.standardise": True,
}
# By name: settings, and fields of the record.
CASES = {
    name: ({"model.encoder": name, "model.width": 1 / 32, "data.size": (32, 48)}, {}) for name in encoders.ENCODERS
} | {
    "small": (
        LSTM_BOTH_WAYS | {"task.per_frame": True, "model.differences": "frames", "model.centre": True},
        {"learnt": {"b": (0.3, 2)}, "preprocessing": Preprocessing((1, 2, 3), (50, 60, 70), "bgr")},
    ),
    "imported": (
        IMPORTED | {"task.kind": "regress", "model.differences": "features"},
        {"layout": KERAS_LIKE, "preprocessing": Preprocessing((0,), (255,), "grey"), "learnt": {"a": (20, 5)}},
    ),
    "vgg16": ({"model.encoder": "vgg16", "data.size": (64, 33)}, {"classes": ("a", "b")}),
    "vgg16_bn": ({"model.encoder": "vgg16_bn", "data.size": 32, "task.kind": "multilabel", "model.cell": "lstm"}, {}),
    "resnet18": ({"model.encoder": "resnet18", "data.size": (40, 33), "model.readout": "mean"} | LSTM_BOTH_WAYS, {}),
    "resnet50": (
        {"model.encoder": "resnet50", "data.size": 40, "model.features": "average", "model.differences": "frames"},
        {},
    ),
    "mobilenetv3_large": ({"model.encoder": "mobilenetv3_large", "model.width": 1 / 8, "data.size": (32, 48)}, {}),
    "focus": ({"model.differences": "frames", "model.focus": 12, "data.size": (40, 24)}, {}),
    "no-cell": (
        {"model.cell": "none", "model.readout": "mean", "model.features": "max", "task.kind": "multilabel"},
        {},
    ),
    "finetune": (RESNET_MOMENTS | {"model.readout": "max", "data.size": (64, 96)}, {}),
    "probe": (RESNET_MOMENTS | {"model.cell": "none", "model.readout": "max", "data.size": 32}, {}),
    "focus-moments": (
        {"model.differences": "frames", "model.focus": 16, "model.features": "moments", "data.size": (40, 24)},
        {},
    ),
    "labels-per-frame": ({"task.kind": "multilabel", "task.per_frame": True, "model.differences": "features"}, {}),
    "numbers-per-frame": ({"task.kind": "regress", "task.per_frame": True}, {"learnt": {"c": (-3, 2)}}),
}


def clips_of(data, count, frames):
    rng = np.random.default_rng(frames)
    noise = rng.uniform(0, 255, (count, frames, *data.shape, 3))
    noise[:, :, : data.shape[0] // 2] /= 8  # so that there is a place to focus on
    return (noise * rng.uniform(0.2, 1, (count, frames, 1, 1, 3))).astype(np.uint8)


def numbers(prediction):
    if isinstance(prediction, list):
        return [numbers(frame) for frame in prediction]
    return list((getattr(prediction, "probabilities", None) or prediction.values).values())


def assert_matches_predict(run):
    assert main(["export", run, "model.onnx"]) == 0
    session, predictor = onnxruntime.InferenceSession("model.onnx"), jaxtd.Predictor(run)
    data = Run(run).record().config.data
    for count, frames in ((1, 2), (3, data.frames)):
        clips = clips_of(data, count, frames)
        expected = np.array([numbers(predictor.predict(clip)) for clip in clips])
        np.testing.assert_allclose(session.run(None, {"frames": clips})[0], expected, 0, 1e-4)
    assert np.ptp(expected, axis=0).max() > 1e-3  # the clips can be told apart
    large = clips_of(dataclasses.replace(data, size=(3 * data.shape[0] + 1, 5 * data.shape[1] + 2)), 1, 2)
    np.testing.assert_allclose(
        session.run(None, {"frames": large})[0][0], numbers(predictor.predict(large[0])), 0, 1e-4
    )
    return session, predictor


@pytest.mark.parametrize("case", CASES)
def test_onnx_runtime_matches_predict(case):
    chosen, fields = CASES[case]
    # An export is float32. With `auto`, the tolerance would depend on which products this CPU rounds.
    record = write_run("run", chosen | {"train.precision": "float32"}, fields)
    session, predictor = assert_matches_predict("run")
    data, (given,) = record.config.data, session.get_inputs()
    assert (given.type, given.shape) == ("tensor(uint8)", ["batch", "time", "height", "width", 3])
    nodes = onnx.load("model.onnx").graph.node
    operators = [node.op_type for node in nodes]
    assert ("Conv" in operators) == (case not in ("none", "histograms")) and {node.domain for node in nodes} == {""}
    assert record.config.model.cell.upper() in ("NONE", *operators)
    gates = 8 * (case == "mobilenetv3_large")  # Its squeeze-and-excitation turns a vector each.
    assert operators.count("Transpose") <= 11 + operators.count("Einsum") + gates  # none between convolutions
    about = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert (about["format"], about["classes"]) == (1, list(record.classes))
    if "window" in about:
        recording = clips_of(data, 1, 11)[0]
        np.testing.assert_allclose(
            by_windows(session, about, recording), numbers(predictor.predict(recording)), 0, 1e-4
        )


def by_windows(session, about, recording):
    """As the metadata says."""
    size, step, task = about["window"]["frames"], about["window"]["step"], about["task"]
    total, weight = np.zeros((len(recording), len(about["classes"]))), np.zeros((len(recording), 1))
    for start in {*range(0, len(recording) - size, step), len(recording) - size}:
        (logits,) = session.run(["logits"], {"frames": recording[None, start : start + size]})[0]
        for i in range(size):
            total[start + i] += min(i + 1, size - i) * logits[i]
            weight[start + i] += min(i + 1, size - i)
    return {
        "softmax": lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "linear": lambda x: x * task["scale"] + task["offset"],
    }[task["activation"]](total / weight)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["whole2.h5", "whole3.keras", "layers2.h5", "windows2.h5", "nested3.h5"])
def test_imported_models_give_keras_probabilities_without_jax(name):
    assert main(["import", str(FIXTURES / "keras" / name), "--workdir", "run"]) == 0
    assert main(["export", "run", "model.onnx"]) == 0
    script = (
        "import sys; sys.modules.update(jax=None, jaxtd=None); import numpy, onnxruntime\n"
        "frames = numpy.load(sys.argv[1])['clips'] * numpy.ones(3, 'uint8')\n"  # grey goes into all three channels
        "print(onnxruntime.InferenceSession('model.onnx').run(None, {'frames': frames})[0].tolist())"
    )
    stored = (FIXTURES / "keras" / name).with_suffix(".npz")
    found = json.loads(subprocess.run([sys.executable, "-c", script, stored], capture_output=True, check=True).stdout)
    expected = np.load(stored)["probabilities"].reshape(len(found), -1)
    np.testing.assert_allclose(np.array(found)[:, -expected.shape[1] :], expected, 0, 1e-5)


class Cosines(Encoder):
    @nn.compact
    def __call__(self, images, mask):
        return jnp.cosh(images)


COSINES = EncoderEntry(Cosines)


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(encoders.ENCODERS, "patches", Part(f"{patches.__name__}:ENTRY", "means of patches", None))
    monkeypatch.setitem(encoders.ENCODERS, "cosines", Part(f"{__name__}:COSINES", "cosines", None))


def refusal(capsys):
    assert main(["export", "run", "model.onnx"]) == 2 and not Path("model.onnx").exists()
    return " ".join(capsys.readouterr().err.split())


def test_a_new_encoder_needs_nothing_more_and_the_metadata_says_how_to_use_it(registered):
    chosen = {"model.encoder": "patches", "task.per_frame": True, "data.fps": 5, "data.range": (0, 4095)}
    facts = {"learnt": {"b": (0.3, 2)}, "classes": ("background", "b", "c")}
    write_run("run", chosen | {"data.resize": "letterbox"}, facts)
    assert main(["export", "run", "model.ONNX"]) == main(["export", "run", "folder"]) == 0
    about = {entry.key: json.loads(entry.value) for entry in onnx.load("model.ONNX", "protobuf").metadata_props}
    folder = json.loads(Path("folder/model.json").read_text())
    assert "inside 8x8" in folder["input"].pop("resizing") and "any size" in about["input"].pop("resizing")
    assert about == {key: folder[key] for key in about}
    assert about["task"]["events"] == {"b": {"threshold": 0.3, "shortest": 2}, "c": {"threshold": 0.5, "shortest": 1}}
    assert about["input"].items() >= {"fps": 5, "range": [0, 4095], "size": 8, "resize": "letterbox"}.items()
    assert "5 frames a second" in about["input"]["sampling"]


def test_an_encoder_without_an_onnx_form_is_named(registered, capsys):
    write_run("run", {"model.encoder": "cosines"})
    assert "model.encoder cosines with model.cell gru and task.kind classify has no ONNX form" in (
        said := refusal(capsys)
    )
    assert "since it uses cosh" in said


def test_custom_code_is_exported_only_when_trusted(call):
    write_run("run", {"model.encoder": f"{TINY}:Tiny"})
    assert "add --trust-code" in call("export", "run", "model.onnx", code=2)
    call("export", "run", "model.onnx", "--trust-code")


def test_flow_is_an_input_with_its_recipe():
    write_run("run", {"data.flow": True, "data.fps": 10, "data.size": 32})
    assert main(["export", "run", "model.onnx"]) == 0
    session, predictor = onnxruntime.InferenceSession("model.onnx"), jaxtd.Predictor("run")
    assert [each.name for each in session.get_inputs()] == ["flow_picture"]
    assert "FlowEstimator" in session.get_modelmeta().custom_metadata_map["input"]
    clips = moving(3, 0, frames=4), moving(-2, 2, frames=4)
    found = [session.run(None, predictor.inputs(clip))[0][0] for clip in clips]
    np.testing.assert_allclose(found, [numbers(predictor.predict(clip)) for clip in clips], 0, 1e-4)
    assert np.ptp(found, axis=0).max() > 1e-3


def test_nothing_is_written_unless_it_matches(registered, monkeypatch, capsys):
    write_run("run", {"model.encoder": "patches"})
    monkeypatch.setitem(operations.RULES, "tanh", operations.RULES["logistic"])
    assert "and jaxtd differ by" in refusal(capsys)
    monkeypatch.setattr(convert, "MOST_BYTES", 10)
    assert "more than an ONNX file holds" in refusal(capsys)
    monkeypatch.delitem(sys.modules, convert.__name__)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "needs onnxruntime. Install the onnx extra" in refusal(capsys)


def test_a_file_is_not_overwritten(capsys):
    Path("model.onnx").write_text("mine")
    assert (
        main(["export", str(FIXTURES / "format1/run"), "model.onnx"]) == 2 and Path("model.onnx").read_text() == "mine"
    )
    assert "exists already" in capsys.readouterr().err
