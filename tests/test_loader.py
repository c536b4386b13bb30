"""`jaxtd.Loader`, as someone's own loop sees it."""

import itertools
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import numpy as np
import pytest

import jaxtd
from tests.making import ROOT, grey_frames, write_video

SMALL = {"data.size": 8, "data.frames": 2, "train.batch_size": 4}
LEVELS = {"train": range(40, 150, 10), "val": range(150, 200, 10), "test": range(200, 230, 10)}


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    """A clip is known by its grey level, and the level's tens are even for the class `even`."""
    folder = tmp_path_factory.mktemp("listed")
    rows = ["path,label,split"]
    for split, levels in LEVELS.items():
        for level in levels:
            np.save(folder / f"{level}.npy", grey_frames([level] * 4, (8, 8)))
            rows.append(f"{level}.npy,{('even', 'odd')[level // 10 % 2]},{split}")
    (folder / "clips.csv").write_text("\n".join(rows))
    return folder / "clips.csv"


def configured(settings):
    return jaxtd.load_config("vgg_gru", SMALL | {"data.val_share": 0} | settings)


def levels(batches):
    return [int(clip[0, 0, 0, 0]) for batch in batches for clip in batch.inputs]


def joined(batches):
    return map(np.concatenate, zip(*batches))


def test_each_epoch_has_each_training_clip_once_in_a_new_order(listed):
    loader = jaxtd.Loader(listed, SMALL)
    # All are kept until the end, so memory that was used again would show.
    epochs = [list(loader) for _ in range(4)]
    repeated = list(loader.repeat(2))
    epochs += [repeated[:3], repeated[3:]]
    assert (len(loader), loader.classes, len(repeated)) == (3, ["even", "odd"], 6)
    assert len({tuple(levels(epoch)) for epoch in epochs}) == 6
    for epoch in epochs:
        inputs, targets, weights = joined(epoch)
        assert sorted(levels(epoch)) == list(LEVELS["train"])
        assert (inputs.shape, inputs.dtype, targets.dtype) == ((11, 2, 8, 8, 3), np.uint8, np.int64)
        assert targets.tolist() == [level // 10 % 2 for level in levels(epoch)]
        assert weights.tolist() == [1] * 11
    assert levels(itertools.islice(jaxtd.Loader(listed, SMALL).repeat(), 6)) == levels(epochs[0] + epochs[1])


def test_held_out_clips_have_loaders_of_their_own(listed):
    loader = jaxtd.Loader(listed, SMALL | {"data.flip": True, "train.class_weights": "balanced"})
    for _ in range(2):
        assert (levels(loader.val), levels(loader.test)) == (list(LEVELS["val"]), list(LEVELS["test"]))
    assert (len(loader.val), len(loader.test), loader.test.classes) == (2, 1, ["even", "odd"])
    assert all((batch.weights == 1).all() for batch in loader.val)
    _, targets, weights = joined(loader)
    assert np.bincount(targets, weights) == pytest.approx([5.5, 5.5])


def test_an_iterator_goes_on_from_its_state(listed):
    batches = iter(jaxtd.Loader(listed, SMALL))
    next(batches)
    state = batches.get_state()
    rest = levels(batches)
    batches.set_state(state)
    assert len(rest) == 7 and levels(batches) == rest


@pytest.mark.parametrize("workers", [0, 3])
def test_leaving_early_leaves_no_thread(listed, workers):
    loader = jaxtd.Loader(listed, SMALL | {"data.workers": workers})
    before = set(threading.enumerate())
    for _ in loader.repeat():
        started = set(threading.enumerate()) - before
        break
    for thread in started:
        thread.join(60)
    assert started and not any(thread.is_alive() for thread in started)


def test_short_clips_repeat_their_last_frame_and_flips_are_applied():
    clip = grey_frames([10, 20], (8, 8))
    clip[:, :, 0] = 255
    clips = [(clip, number % 2) for number in range(40)]
    loader = jaxtd.Loader(clips, configured({"data.frames": 3, "data.flip": True}))
    inputs, _, _ = joined(loader)
    assert (inputs[:, :, 4, 4, 0] == [10, 20, 20]).all() and loader.val is loader.test is None
    assert {tuple(np.flatnonzero(each[0, 0, :, 0] == 255)) for each in inputs} == {(0,), (7,)}


def test_each_held_out_frame_counts_once_and_unknown_ones_never():
    rows = ["path,start_frame,end_frame,label,split"]
    for split, length in (("train", 40), ("test", 21)):
        np.save(f"{split}.npy", grey_frames(range(length), (8, 8)))
        rows += [f"{split}.npy,{span},{split}" for span in ("2,5,fall", "8,9,NA", "15,18,sit")]
    Path("events.csv").write_text("\n".join(rows))
    loader = jaxtd.Loader("events.csv", SMALL | {"data.frames": 8, "data.fps": 30, "data.val_share": 0})
    assert loader.classes == ["background", "fall", "sit"]
    expected = {frame: 0 for frame in range(40) if frame not in (8, 9)}
    expected |= dict.fromkeys(range(2, 6), 1) | dict.fromkeys(range(15, 19), 2)
    inputs, targets, weights = joined(loader.test)
    counted = list(zip(inputs[weights == 1][:, 0, 0, 0].tolist(), targets[weights == 1].tolist()))
    assert counted == [(frame, target) for frame, target in expected.items() if frame < 21]
    inputs, targets, weights = joined(loader)
    assert [expected[frame] for frame in inputs[weights == 1][:, 0, 0, 0]] == targets[weights == 1].tolist()


def test_unknown_numbers_have_no_weight(capsys):
    values = [{"x": 1, "y": 2}, {"x": 3, "y": None}, {"x": 5, "y": 6}]
    clips = [(grey_frames([number] * 2, (8, 8)), label) for number, label in enumerate(values)]
    (batch,) = jaxtd.Loader(clips, configured({"task.kind": "regress", "data.zoom": 0.5}))
    order = np.argsort(levels([batch]))
    assert (batch.targets[order].tolist(), batch.weights[order].tolist()) == ([[1, 2], [3, 0], [5, 6]], [1, 0, 1])
    said = capsys.readouterr().err
    assert "known for 1 clip" in said and "does not apply data.zoom" in said


def test_sensors_give_their_last_known_readings():
    for number in range(4):
        Path(f"{number}.csv").write_text(f"a,b\n1,{number}\n2,7\n,8\n4,9\n")
    Path("list.csv").write_text("path,label\n" + "".join(f"{n}.csv,{'pq'[n % 2]}\n" for n in range(4)))
    (batch,) = jaxtd.Loader("list.csv", {"data.rate": 10, "data.frames": 4, "data.val_share": 0})
    assert sorted(batch.inputs.tolist()) == [[[1, number], [2, 7], [2, 8], [4, 9]] for number in range(4)]


HIDING = """
from importlib.machinery import PathFinder
find_spec = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in ABSENT else find_spec(name, *rest)
"""
LOOP = """
import jaxtd
loader = jaxtd.Loader("videos", {"data.size": 8, "train.batch_size": 2})
with jaxtd.watch() as watched:
    for batch in watched.batches(loader):
        watched.step(batch.inputs.mean())
assert watched.summary["steps"] == len(loader) > 1 and watched.summary["verdict"]["bound"]
unfinished = iter(loader.repeat())
next(unfinished)
"""


def run_loop(before="", after=""):
    for number in range(6):
        write_video(f"videos/{number % 2}/{number}.mp4", grey_frames([40 * number] * 4))
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{before}{LOOP}{after}"], check=True
    )


def test_it_works_with_only_the_packages_that_the_manual_installs():
    from importlib.metadata import packages_distributions

    from packaging.requirements import Requirement

    everything = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    installed = (ROOT / "without-jax.txt").read_text().splitlines()[1:]
    assert set(installed) <= set(everything)
    absent = {Requirement(line).name.lower() for line in everything if line not in installed} | {"jaxlib"}
    modules = [
        name for name, owners in packages_distributions().items() if owners[0].lower().replace("_", "-") in absent
    ]
    assert {"jax", "flax"} <= set(modules)
    run_loop(before=f"ABSENT = {modules}{HIDING}")


def test_an_installed_jax_is_not_started():
    run_loop(after="from jax._src import xla_bridge\nassert not xla_bridge.backends_are_initialized()")


@pytest.mark.parametrize("labels", [[10, 2, 7], ["10", "2", "7"]])
def test_classes_have_the_type_that_the_labels_had(labels):
    clips = [np.full((2, 8, 8, 3), 9 * number, np.uint8) for number in range(3)]
    loader = jaxtd.Loader(list(zip(clips, labels)), SMALL | {"data.val_share": 0})
    inputs, targets, _ = joined(loader)
    assert [loader.classes[target] for target in targets[inputs[:, 0, 0, 0, 0].argsort()]] == labels
