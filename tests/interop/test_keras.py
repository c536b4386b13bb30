"""Against probabilities that Keras gave; scripts/fixtures/make_keras.py made them."""

import contextlib
import json
import random
import shutil
import subprocess
import zipfile
from pathlib import Path

import h5py
import jax
import numpy as np
import pytest

import jaxtd
from jaxtd import JaxtdError
from jaxtd.cli import main
from jaxtd.config.layers import Activation, BatchNorm, Dense
from jaxtd.inference import network
from jaxtd.interop.keras.importing import Request, read
from jaxtd.models.channel_layers import KerasBatchNorm
from jaxtd.runs import checkpoints
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Record
from tests.making import FIXTURES, JAXTD, pairs, tiny

KERAS = FIXTURES / "keras"


def assert_imports(path, *flags):
    assert main(["import", str(path), "--workdir", "run", *flags]) == 0
    expected = np.load(path.with_name(path.name.replace(".weights", "")).with_suffix(".npz"))
    predictor, wanted = jaxtd.Predictor("run"), expected["probabilities"].reshape(len(expected["clips"]), -1)
    found = [list(predictor.predict(clip).probabilities.values())[-wanted.shape[1] :] for clip in expected["clips"]]
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "name",
    ["whole2.h5", "whole3.keras", "layers2.h5", "windows2.h5", "windows3.keras", "nested2.h5", "nested3.h5"],
)
def test_keras_models_give_keras_probabilities(name):
    assert_imports(KERAS / name)


def test_every_format_of_a_model_gives_the_same_import():
    for whole, other in [
        ("nested2.h5", Request(str(KERAS / "nested2.keras"))),
        ("nested3.h5", Request(str(KERAS / "nested3.weights.h5"), str(KERAS / "nested3.json"))),
    ]:
        expected, found = read(Request(str(KERAS / whole))), read(other)
        assert found.record == expected.record
        np.testing.assert_equal(found.weights, expected.weights)


def test_nested_weights_are_found_by_their_order_when_their_names_do_not_help():
    shutil.copy(KERAS / "nested2.h5", "renamed.h5")
    with h5py.File("renamed.h5", "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace('"conv2d', '"other')
    np.testing.assert_equal(read(Request("renamed.h5")).weights, read(Request(str(KERAS / "nested2.h5"))).weights)


@pytest.mark.parametrize("name", ["2.3.1.h5", "2.3.1-multi-gpu.h5", "2.3.1-multi-gpu.weights.h5", "3.16.keras"])
def test_the_corpus_of_keras_models(corpus, name):
    assert_imports(corpus / "keras" / f"keras-{name}", *(["--data.size", "64"] if "weights" in name else []))


@pytest.mark.parametrize("name", ["lrcn_pool4", "batch_norm", "valid_padding", "stacked_lstm"])
def test_the_corpus_of_awkward_models(corpus, name):
    assert_imports(corpus / "cases" / "keras" / f"{name}.h5")


@pytest.mark.parametrize("size", [None, 16, 32, 64])
def test_the_corpus_of_models_to_refuse(corpus, size):
    overrides = {"data.size": size} if size else {}
    with pytest.raises(JaxtdError, match="weights alone, which do not say what the pools"):
        read(Request(str(corpus / "cases/keras/lrcn_pool4_weights.h5"), overrides=overrides))
    with pytest.raises(JaxtdError, match=r"\(ConvLSTM2D\).*a kind of model that jaxtd does not have"):
        read(Request(str(corpus / "cases/keras/conv_lstm.h5"), overrides=overrides))


def test_a_grey_model_takes_the_luma():
    record, weights, _ = read(Request(str(KERAS / "windows3.keras")))
    colours = np.random.default_rng(0).integers(0, 256, (4, 14, 22, 3), np.uint8)
    luma = np.floor(colours @ [0.299, 0.587, 0.114] + 0.5 + 1e-9).astype(np.uint8)
    encode = network.Network(record, weights).encode
    np.testing.assert_array_equal(encode({"frames": colours}), encode({"frames": np.stack([luma] * 3, -1)}))
    with pytest.raises(JaxtdError, match="grey frames"):
        read(Request(str(KERAS / "windows3.keras"), mean=(1, 2, 3)))
    with pytest.raises(JaxtdError, match="14x22, height first"):
        read(Request(str(KERAS / "windows3.keras"), overrides={"data.size": "22x14"}))


def test_what_acts_only_in_training_is_named(capsys):
    assert main(["import", str(KERAS / "windows2.h5"), "--workdir", "run", "--json"]) == 0
    dropout, regularisers = json.loads(capsys.readouterr().out)["warnings"]
    assert "dropout, lstm" in dropout and "conv2d_1" in regularisers
    assert "freezing of conv2d_2" in read(Request(str(KERAS / "nested2.h5"))).warnings[0]


def test_dense_layers_stored_as_pairs_open():
    stored = json.loads(json.dumps(Record(jaxtd.Config(), ("a", "b")).to_json()))
    stored["format"] = 1
    stored["layout"] = {"groups": [[4]], "before_cell": [[6, "tanh"]], "after_cell": [], "cell_options": []}
    assert Record.from_json(stored).layout.before_cell == (Dense(6), Activation("tanh"))


def test_an_import_trains_on_with_its_preprocessing():
    flags = ["--classes", "0,1", "--channels", "bgr", "--mean", "1,2,3", "--std", "9"]
    assert main(["import", str(KERAS / "layers2.h5"), "--workdir", "imported", *flags]) == 0
    summary = jaxtd.fit(tiny({"optim.lr": 0, "train.steps": 1}), "run", pairs(), init="imported")
    assert Run("run").record().preprocessing == Run("imported").record().preprocessing != Record.preprocessing
    held_out = [pairs()[int(member.name[5:-1])] for member in Run("run").split() if member.split == "val"]
    assert summary["val"]["loss"] == pytest.approx(jaxtd.evaluate("imported", held_out).loss, rel=1e-5)


def test_a_stack_trains_on_with_another_cell(capsys):
    assert main(["import", str(KERAS / "windows2.h5"), "--workdir", "imported", "--classes", "0,1,2"]) == 0
    changes = {
        "model.encoder": "imported",
        "model.cell": "lstm",
        "model.freeze": 1,
        "train.steps": 2,
        "devices.count": 2,
        "optim.warmup": 0,
    }
    jaxtd.fit(tiny(changes | {"optim.lr": 1e-3}), "run", pairs(classes=3), init="imported")
    assert "new weights for: the cell." in capsys.readouterr().err
    before, after = (checkpoints.load(Run(run).checkpoints).weights for run in ("imported", "run"))
    assert after["params/forward/cell/kernel"].shape == (5, 20)
    for name in (name for name in before if "/forward/" not in name):
        change = np.abs(after[name] - before[name]).max()
        assert change == 0 if "block1" in name else change < 1 and (change > 0 or "bias" in name), name


def test_batch_norm_trains_on_the_real_frames_with_the_saved_momentum():
    values = np.random.default_rng(0).normal(3, 2, (2, 3, 4, 5)).astype(np.float32)
    mask = np.broadcast_to(np.arange(4) < 3, values.shape[:3])
    norm = KerasBatchNorm(("devices",), BatchNorm(0.1, 0.8))
    start = KerasBatchNorm((), norm.layer).init(jax.random.key(0), values[0], mask[0])
    step = jax.vmap(lambda *inputs: norm.apply(start, *inputs, mutable=["batch_stats"]), axis_name="devices")
    (found, kept), real = jax.jit(step)(values, mask), values[mask]
    np.testing.assert_allclose(found[mask], (real - real.mean(0)) / np.sqrt(real.var(0) + 0.1), atol=1e-5)
    np.testing.assert_allclose(kept["batch_stats"]["var"][0], 0.8 + 0.2 * real.var(0), rtol=1e-5)


def rewritten(change, name="whole3.keras"):
    with zipfile.ZipFile(KERAS / name) as source, zipfile.ZipFile("changed.keras", "w") as target:
        target.writestr("config.json", change(source.read("config.json").decode()))
        for member in ("model.weights.h5", "metadata.json"):
            target.writestr(member, source.read(member))
    return Request("changed.keras")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"class_name": "Dropout"', '"class_name": "Lambda"', r"dropout \(Lambda\) is not supported"),
        ('"class_name": "Conv2D"', '"class_name": "Conv3D"', r"conv2d \(Conv3D\).*kind of model"),
        ('"class_name": "LSTM"', '"class_name": "ConvLSTM2D"', r"\(ConvLSTM2D\).*kind of model"),
        ('"keras.layers", "class_name": "Dense"', '"mine", "class_name": "Dense"', "code of your own"),
        ('"padding": "same"', '"padding": "causal"', r"conv2d \(Conv2D\) .*padding is causal"),
        ('"padding": "same"', '"padding": "same", "novelty": false', "does not know its option novelty"),
        ("channels_last", "channels_first", "data_format is channels_first"),
        ('"stateful": false', '"stateful": true', "stateful is True"),
        ('"return_sequences": false', '"return_sequences": true', "an answer for each frame"),
        ('"go_backwards": true', '"go_backwards": true, "extra": 1', "backward_layer differs"),
        ('"activation": "softmax"', '"activation": "sigmoid"', "not one label"),
        ('"activation": "relu"', '"activation": "softmax"', "softmax must follow the last Dense"),
        ('"use_bias": true', '"use_bias": false', "2 arrays for it, not 1"),
        ('"class_name": "Dropout"', '"class_name": "Dense"', "has no weights for"),
        ("12, 12, 3]", "12, 12, 4]", "1 or 3 channels"),
    ],
)
def test_unsupported_layers_and_options_are_named(old, new, message):
    with pytest.raises(JaxtdError, match=message):
        read(rewritten(lambda text: text.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('[[["conv2d_3", 0, 0, {}]]]', '[[["conv2d_2", 0, 0, {}]]]', "branches there"),
        ('[[["conv2d_3", 0, 0, {}]]]', '[[["conv2d_3", 0, 0, {"training": true}]]]', "training=True"),
        ('"output_layers": [[', '"output_layers": [["conv2d_2", 0, 0], [', "several inputs or outputs"),
        ('"axis": [3]', '"axis": [1]', r"axis is \[1\]"),
    ],
)
def test_functional_models_that_are_no_line_are_named(old, new, message):
    with pytest.raises(JaxtdError, match=message):
        read(rewritten(lambda text: text.replace(old, new), "nested2.keras"))


def test_outputs_without_a_softmax_are_logits_unless_the_loss_says_otherwise():
    def linear(text, loss):
        return json.dumps(json.loads(text.replace('"softmax"', '"linear"')) | {"compile_config": {"loss": loss}})

    assert "logits" in read(rewritten(lambda text: linear(text, "categorical_crossentropy"))).warnings[-1]
    with pytest.raises(JaxtdError, match="trained on numbers"):
        read(rewritten(lambda text: linear(text, "mse")))
    with pytest.raises(JaxtdError, match="name its classes with --classes"):
        read(rewritten(lambda text: linear(text, None)))


def test_weights_alone_import_where_the_shapes_leave_one_answer(capsys):
    assert_imports(KERAS / "layers3.weights.h5", "--data.size", "12", "--data.frames", "4")
    assert "taken to be ReLU" in capsys.readouterr().err


@pytest.mark.parametrize("size", [[], ["--data.size", "64"], ["--data.size", "14"]])
def test_weights_alone_need_the_exact_frame_size(size, capsys):
    assert main(["import", str(KERAS / "layers3.weights.h5"), "--workdir", "run", *size]) == 2
    assert "--data.size" in capsys.readouterr().err and not Path("run").exists()


def test_weights_alone_are_never_a_guess():
    shutil.copy(KERAS / "layers2.h5", "unnamed.h5")  # Keras 2 does not name what TimeDistributed holds
    shutil.copy(KERAS / "layers3.weights.h5", "average.h5")
    with h5py.File("unnamed.h5", "r+") as unnamed, h5py.File("average.h5", "r+") as average:
        del unnamed.attrs["model_config"]
        average["layers/time_distributed_2/layer/vars"].attrs["name"] = "average_pooling2d"
    for path in ("unnamed.h5", "average.h5", str(KERAS / "nested3.weights.h5")):
        with pytest.raises(JaxtdError, match=r"weights alone, which do not say.*--architecture"):
            read(Request(path, overrides={"data.size": 12}))


@pytest.mark.parametrize("kind", ["link", "huge"])
def test_files_that_reach_outside_or_are_huge_are_refused(kind):
    with h5py.File("a.h5", "w") as file:
        if kind == "link":
            file["layers"] = h5py.ExternalLink("other.h5", "/")
        else:
            file.create_dataset("layers/dense/vars/0", (10**6, 10**6), "f4", chunks=True)
    with pytest.raises(JaxtdError, match={"link": "outside the file", "huge": "past the limit"}[kind]):
        read(Request("a.h5"))


def test_a_name_that_claims_gigabytes_is_refused_under_a_memory_cap():
    damaged = bytearray((KERAS / "whole2.h5").read_bytes())
    damaged[12683] = 0xE4  # the top byte of a weight name's length
    Path("a.h5").write_bytes(damaged)
    capped = ["sh", "-c", 'ulimit -d 2000000 && exec "$@"', "sh", *JAXTD, "import", "a.h5", "--workdir", "run"]
    done = subprocess.run(capped, capture_output=True, text=True)
    assert done.returncode == 2 and "cannot be read as a Keras" in done.stderr


def mutated(node, rng):
    if isinstance(node, dict | list) and node and rng.random() < 0.93:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        key = next((k for k in ("layers", "layer", "config") if k in node), key) if rng.random() < 0.7 else key
        node[key] = mutated(node[key], rng)
        return node
    return rng.choice([None, 0, -1, 10**12, "", "relu", "GRU", [], {}, [[]], True])


def test_a_damaged_description_gives_a_model_or_a_message():
    rng, refused = random.Random(0), 100
    for _ in range(100):
        with contextlib.suppress(JaxtdError):
            read(rewritten(lambda text: json.dumps(mutated(json.loads(text), rng))))
            refused -= 1
    assert 0 < refused < 100


def test_a_loss_for_numbers_and_theanos_mirrored_kernels_are_named():
    shutil.copy(KERAS / "whole2.h5", "model.h5")
    with h5py.File("model.h5", "r+") as file:
        file.attrs["training_config"] = json.dumps({"loss": "mse"})
    with pytest.raises(JaxtdError, match=r"trained with mse.*--classes"):
        read(Request("model.h5"))
    classes = read(Request(KERAS / "whole2.h5")).record.classes
    assert "trained with mse" in read(Request("model.h5", classes=classes)).warnings[-1]
    with h5py.File("model.h5", "r+") as file:
        file["model_weights"].attrs["backend"] = "theano"
    with pytest.raises(JaxtdError, match="saved with Theano"):
        read(Request("model.h5"))
