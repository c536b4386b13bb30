"""Starting from an earlier run, whose files may have changed or moved."""

import dataclasses
import shutil
from pathlib import Path

import pytest

import jaxtd
from jaxtd import JaxtdError
from jaxtd.config import custom
from jaxtd.runs.directory import Run
from jaxtd.training.plan import make_plan
from tests.making import TINY, fading, load, losses, summary_of, tiny, write_video

CODE = b"""
import flax.linen as nn
UNITS, LR = 4, 1
RATE = 0.1
def activation(x): return nn.tanh(x)
class Mine(nn.Module):
    def __call__(self, x): return activation(nn.Dense(UNITS)(x))
def get_config(): return Config(Mine, RATE)
"""


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        (b"class Mine(nn.Module):", b'# mine\nclass Mine( nn.Module ):\n    """Small."""', True),
        (b"RATE = 0.1", b"RATE = 0.2\nimport os", True),
        (b"Config(Mine, RATE)", b"Config(Mine, RATE, steps=9)", True),
        (b"= 4, 1", b"= 5, 1", False),
        (b"nn.tanh", b"nn.relu", False),
        (b"RATE = 0.1", b"for _ in 'a': UNITS += 1", False),
        (b"flax.linen", b"flax.nnx", False),
    ],
)
def test_code_is_the_same_unless_what_it_depends_on_changes(old, new, same):
    assert custom.are_same(CODE, CODE.replace(old, new), "Mine") == same


def test_edited_code_is_refused_and_the_runs_copy_stays(videos):
    mine = Path(shutil.copy(TINY, "mine.py"))
    jaxtd.fit(jaxtd.load_config(mine), "run", videos)
    mine.write_text(TINY.read_text().replace("nn.tanh", "nn.relu"))
    with pytest.raises(JaxtdError, match=r"Tiny in \S*mine\.py \(model\.encoder\) has changed"):
        jaxtd.fit(jaxtd.load_config(mine, {"train.steps": 8}), "run", videos)
    assert Path("run/code/model_encoder.py").read_text() == TINY.read_text()


@pytest.mark.thorough
def test_a_moved_project_evaluates_and_resumes_by_content(videos, monkeypatch):
    shutil.copytree(videos, "old/set"), shutil.copy(TINY, "old/mine.py")
    jaxtd.fit(tiny({"train.steps": 9}), "whole", videos)
    monkeypatch.chdir("old")
    name = Path(jaxtd.fit(jaxtd.load_config("mine.py"), data="set")["workdir"]).name
    monkeypatch.chdir("..")
    monkeypatch.chdir(Path("old").rename("new"))
    run = Path("runs", name)
    loss = pytest.approx(summary_of(run)["val"]["loss"], rel=1e-5)
    assert jaxtd.evaluate(run, trust_code=True).loss == loss
    assert all(Path(path).exists() for path in Run(run).answers()["paths"])
    Path("set/darker/1.mp4").rename("set/darker/last.mp4")
    Path("set").rename("clips")
    with pytest.raises(JaxtdError, match="no longer at"):
        jaxtd.evaluate(run, trust_code=True)
    assert jaxtd.evaluate(run, "clips", trust_code=True).loss == loss
    jaxtd.fit(jaxtd.load_config("mine.py", {"train.steps": 9}), data="clips")
    assert losses(run) == losses("../whole")


def test_with_init_clips_keep_the_side_that_they_had(trained, videos):
    shutil.copytree(videos, "set")
    for number in (100, 102, 104):
        write_video(f"set/brighter/0{number}.mp4", fading(number))
    before = {row.digest: row.split for row in Run(trained).split()}
    drawn = load(jaxtd.DataConfig(path="set", size=16)).splits["val"]
    assert any(before.get(example.info.digest) == "train" for example in drawn)
    jaxtd.fit(tiny(), "run", "set", init=trained, trust_code=True)
    after = {row.digest: row.split for row in Run("run").split()}
    assert before.items() < after.items()


def test_init_yields_to_whatever_the_caller_set(trained):
    def planned(config):
        data = make_plan(config, "set", trained, trust_code=True).config.data
        return data.frames, data.size

    preset = jaxtd.load_config("motion")
    assert planned(preset) == planned(jaxtd.Config()) == (4, 16)
    assert planned(jaxtd.Config(data=jaxtd.DataConfig(frames=5))) == (5, 16)
    assert planned(dataclasses.replace(preset, data=dataclasses.replace(preset.data, frames=6))) == (6, 16)
    assert planned(jaxtd.load_config("vgg_gru", {"data.size": 224})) == (4, 224)


def unchanged(clip, rng):
    return clip


def test_warnings_about_the_data_reach_the_summary_and_the_report(videos):
    shutil.copytree(videos, "set")
    Path("set/darker/broken.mp4").write_bytes(b"no video")
    summary = jaxtd.fit(tiny({"model.freeze": "all", "data.augment": unchanged}), "run", "set")
    for words in ("no groups are known", "broken.mp4", "data.augment is not used"):
        assert words in " ".join(summary["warnings"]) and words in Path("run/report.html").read_text()
