import errno
import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import jaxtd
from jaxtd import JaxtdError
from jaxtd.runs import checkpoints, fileio
from jaxtd.runs.checkpoints import Checkpoint, Progress
from tests.making import losses, pairs, tiny


def save(folder, step, best=None):
    weights = {"params/a/kernel": np.random.default_rng(step).random(9999, np.float32)}
    checkpoints.save(folder, Checkpoint(Progress(step, best), weights, {"step": np.array(step)}))


def largest_file(folder):
    return max((path for path in folder.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)


def test_the_last_two_and_the_best_are_kept(tmp_path):
    for step in range(1, 6):
        save(tmp_path, step, best=min(step, 2))
    assert checkpoints.steps(tmp_path) == [2, 4, 5]
    assert checkpoints.load(tmp_path, training=True).training == {"step": 5}


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: largest_file(folder).write_bytes(b""),
        lambda folder: largest_file(folder).write_bytes(largest_file(folder).read_bytes()[::-1]),
        lambda folder: shutil.rmtree(folder / "weights"),
        lambda folder: (folder / "progress.json").write_text("{"),
    ],
)
def test_a_damaged_checkpoint_falls_back(tmp_path, damage, capsys):
    save(tmp_path, 1)
    save(tmp_path, 2)
    damage(tmp_path / "2")
    assert checkpoints.load(tmp_path).progress.step == 1
    assert "damaged" in capsys.readouterr().err
    damage(tmp_path / "1")
    with pytest.raises(JaxtdError, match="Every checkpoint"):
        checkpoints.load(tmp_path)


@pytest.mark.thorough
def test_training_resumes_past_a_damaged_checkpoint():
    jaxtd.fit(tiny({"train.steps": 8}), "whole", pairs())
    jaxtd.fit(tiny({"train.checkpoint_every": 3}), "run", pairs())
    shutil.rmtree("run/checkpoints/6/training")
    jaxtd.fit(tiny({"train.steps": 8, "train.checkpoint_every": 3}), "run", pairs())
    assert losses("run") == losses("whole")


def test_no_traceback_follows_a_cut_checkpoint():
    weights = {f"params/{n}": np.random.default_rng(n).random(100_000, np.float32) for n in range(40)}
    checkpoints.save(Path("cut"), Checkpoint(Progress(1), weights, {}))
    for path in Path("cut").rglob("d/*"):
        if path.stat().st_size > 100_000:
            path.write_bytes(path.read_bytes()[:1000])
    # Which arrays fail before Orbax gives up is a race, so one attempt would show few of the ways.
    script = (
        "import gc, pathlib, time, jaxtd; from jaxtd.runs import checkpoints\n"
        "for _ in range(100):\n"
        "    try: checkpoints.load(pathlib.Path('cut'))\n"
        "    except jaxtd.JaxtdError: time.sleep(0.005)\n"
        "gc.collect()"
    )
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    assert said
    assert [line for line in said.splitlines() if "is damaged" not in line] == []


def test_a_lack_of_memory_is_not_taken_for_damage(tmp_path, monkeypatch):
    save(tmp_path, 1)
    save(tmp_path, 2)
    monkeypatch.setattr(checkpoints, "_checkpointer", mock.Mock(side_effect=[MemoryError, checkpoints._checkpointer()]))
    with pytest.raises(JaxtdError, match="just now"):
        checkpoints.load(tmp_path)


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    save(tmp_path, 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(1, 1, 0))
    with pytest.raises(JaxtdError, match=r"no space left.*Free some space"):
        save(tmp_path, 2)
    assert [path.name for path in tmp_path.iterdir()] == ["1"]


def test_a_read_only_folder_is_named(monkeypatch):
    def refuse(*_, **__):  # permissions would not stop root
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(Path, "mkdir", refuse)
    with pytest.raises(JaxtdError, match=r"Read-only file system.*--workdir"):
        jaxtd.fit(tiny(), "run", pairs())


def test_a_newer_format_asks_for_an_upgrade(trained):
    config = Path(shutil.copytree(trained, "run"), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format": 4}))
    with pytest.raises(JaxtdError, match="Upgrade jaxtd"):
        jaxtd.Predictor("run")


def test_names_stay_text():
    assert fileio.to_csv([["=1+1", "-x.mp4", "-1", -0.5, "a,b"]]) == "'=1+1,'-x.mp4,-1,-0.5,\"a,b\"\n"
    assert fileio.to_json({"a": [float("nan")]}) == '{"a": [null]}'


def test_a_write_that_fails_midway_gives_one_message(caplog):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    large = {"params/a": np.random.default_rng(0).random(4_000_000)}
    resource.setrlimit(resource.RLIMIT_FSIZE, (16 << 20, before[1]))  # as a quota does, whatever the disk has free
    try:
        with pytest.raises(JaxtdError, match="Cannot write to"):
            checkpoints.save(Path("full"), Checkpoint(Progress(1), large, {}))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
    checkpoints.save(Path("full"), Checkpoint(Progress(1), large, {}))
    assert checkpoints.steps(Path("full")) == [1]
