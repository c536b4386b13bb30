import ast
from pathlib import Path

import numpy as np
import pytest

import jaxtd
from jaxtd import JaxtdError, load_config
from jaxtd.config import settings
from jaxtd.config.loading import presets, validate
from jaxtd.models.encoders import ENCODERS
from jaxtd.training.names import check_can_learn


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("data.flip", "FALSE", False),
        ("data.fps", "7.5", 7.5),
        ("data.fps", "None", None),
        ("train.steps", "1e3", 1000),
        ("model.freeze", "2", 2),
        ("model.freeze", "none", "none"),
        ("devices.memory", "grow", "grow"),
        ("devices.memory", "0.5", 0.5),
        ("devices.visible", "1", "1"),
        ("train.class_weights", "1,2.5", (1.0, 2.5)),
    ],
)
def test_text_takes_the_settings_type(key, text, value):
    found = settings.flatten(load_config("vgg_gru", {key: text}))[key]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"optim.lrr": 1}, "Did you mean optim.lr"),
        ({"data.size": 10**6}, "from 8 to 4,096"),
        ({"data.frames": 2.5}, "a whole number"),
        ({"optim.lr": "nan"}, "optim.lr is nan"),
        ({"data.flip": "maybe"}, "true or false"),
        ({"train.steps": 1, "train.epochs": 1}, "both set"),
        ({"data.folds": 5, "data.fold": 5}, "count from 0"),
        ({"data.group_pattern": "("}, "regular expression"),
        ({"train.profile": "9:3"}, "FIRST:LAST"),
        ({"devices.coordinator": "127.0.0.1:1"}, "devices.processes"),
    ],
)
def test_bad_values_are_named(overrides, message):
    with pytest.raises(JaxtdError, match=message):
        load_config("vgg_gru", overrides)


def test_one_length_clears_the_other():
    train = load_config("vgg_gru", {"train.steps": 5}).train
    assert (train.steps, train.epochs) == (5, None)


@pytest.mark.parametrize("name", presets())
def test_presets_survive_json(name):
    config = load_config(name)
    assert settings.from_json(settings.to_json(config)) == config


def test_configs_made_in_python_are_checked_too():
    with pytest.raises(JaxtdError, match=r"train\.batch_size is 0"):
        validate(jaxtd.Config(train=jaxtd.TrainConfig(batch_size=0)))


def test_a_broken_file_is_named_with_its_line(tmp_path):
    (tmp_path / "c.py").write_text("import jaxtd\ndef get_config():\n    return jaxtd.DataConfig(sise=3)\n")
    with pytest.raises(JaxtdError, match=r"c\.py, line 3: .*sise"):
        load_config("c.py")
    with pytest.raises(JaxtdError, match="Did you mean --config vgg_gru"):
        load_config("configs/vgg_gru.py")


def test_the_hash_follows_what_makes_a_run():
    def hashed(**overrides):
        return settings.short_hash(load_config("vgg_gru", overrides))

    assert hashed() == hashed(**{"train.steps": 9, "data.workers": 1, "devices.count": 2, "data.cache": "off"})
    assert len({hashed(), hashed(**{"train.seed": 1}), hashed(**{"optim.lr": 1})}) == 3


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("task.decoding", '{"fall": [0.5, 3]}', {"fall": (0.5, 3)}),
        (
            "model.ensemble",
            "train.seed=1;data.size=8x16 'model.weights=my weights;2.h5'",
            ({"train.seed": 1}, {"data.size": (8, 16), "model.weights": "my weights;2.h5"}),
        ),
    ],
)
def test_structured_text_becomes_values_that_a_config_file_can_hold(key, text, value):
    found = settings.flatten(load_config("vgg_gru", {key: text}))[key]
    assert found == value
    assert settings.convert(key, ast.literal_eval(repr(found))) == value


@pytest.mark.parametrize("text", ["fall", "[0.5]", '{"fall": 3}', '{"fall": ["high"]}', '{"fall": "12"}'])
def test_a_decoding_of_another_form_is_refused(text):
    with pytest.raises(JaxtdError, match=r"task\.decoding .* must be JSON"):
        load_config("vgg_gru", {"task.decoding": text})


def test_what_only_stored_runs_keep_is_refused_in_python_too():
    config = jaxtd.Config(data=jaxtd.DataConfig(cover=False))
    Path("own.py").write_text("from jaxtd import *\nget_config = lambda: Config(data=DataConfig(cover=False))")
    clips = [np.zeros((3, 8, 8, 3), np.uint8)] * 4
    for use in (
        lambda: load_config("own.py"),
        lambda: jaxtd.fit(config),
        lambda: jaxtd.Loader("videos", config),
        lambda: jaxtd.Classifier(config).fit(clips, [0, 1, 0, 1]),
        lambda: jaxtd.Classifier(settings={"data.cover": False}).fit(clips, [0, 1, 0, 1]),
    ):
        with pytest.raises(JaxtdError, match=r"no setting data\.cover"):
            use()


def test_a_solved_head_takes_any_encoder_that_has_nothing_to_learn(monkeypatch):
    monkeypatch.setitem(ENCODERS, "sums", ENCODERS["histograms"])
    solved = {"model.cell": "ridge", "data.fps": 10}
    check_can_learn(load_config("vgg_gru", solved | {"model.encoder": "sums"}))
    with pytest.raises(JaxtdError, match="the encoder cannot learn"):
        jaxtd.fit(load_config("vgg_gru", solved))
