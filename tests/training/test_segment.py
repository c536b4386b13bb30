"""The preset `segment`, made small: two streams, a TCN, and crops."""

import itertools
import json

import cv2
import jax
import numpy as np
import onnxruntime
import pytest

import jaxtd
from jaxtd import JaxtdError
from jaxtd.cli import main
from jaxtd.data import dataset
from jaxtd.models.sequence.tcn import TCN
from jaxtd.runs.directory import Run
from tests.annotations.tools import video, write_rows
from tests.making import texture, write_video

SMALL = {"model.encoder": "small", "model.width": 1 / 16, "model.weights": None, "model.hidden": 8, "devices.count": 1}
SMALL |= {"train.steps": 60, "optim.lr": 0.01, "model.channel_dropout": 0.1, "data.flow_grid": (2, 2)}
CAGES = {"0,0,32,32": 0, "32,0,32,32": 1}


def two_cages(seed):
    """In each, the ground moves up or down, and turns every second. Returns the frames and each cage's labels."""
    down = np.random.default_rng(seed).integers(0, 2, (2, 4))
    places = np.cumsum(2 * (2 * down.repeat(10, 1) - 1), 1)
    cages = [[np.roll(texture(seed + 50 * n, 32), at, 0) for at in each] for n, each in enumerate(places)]
    return np.concatenate(cages, 2), np.array(["up", "down"])[down]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("cages"), [["path", "crop", "label", "start", "end"]]
    for seed in range(12):
        frames, labels = two_cages(seed)
        write_video(folder / f"{seed}.mp4", frames)
        rows += [[f"{seed}.mp4", crop, labels[cage, n], n, n + 1] for crop, cage in CAGES.items() for n in range(4)]
    jaxtd.fit(
        jaxtd.load_config("segment", SMALL | {"data.rate": 10}), folder / "run", write_rows(folder / "list.csv", rows)
    )
    return folder / "run"


def test_two_cages_in_one_view_get_a_label_each(run, capsys):
    sides = {(row.name.partition("#")[0], row.split) for row in Run(run).split()}
    assert len(Run(run).split()) == 24 and len(sides) == 12
    frames, labels = two_cages(103)
    assert (labels[0] != labels[1]).sum() >= 2
    write_video("new.mp4", frames)
    for crop, cage in CAGES.items():
        assert main(["predict", str(run), "new.mp4", "--data.crop", crop, "--json"]) == 0
        said = [json.loads(line)["label"] for line in capsys.readouterr().out.splitlines()]
        assert said[5::10] == list(labels[cage])
    with pytest.raises(JaxtdError, match="64 wide and 32 high"):
        jaxtd.Predictor(run, crop=(40, 0, 32, 32)).predict("new.mp4")


def test_two_streams_stream_and_export_as_they_predict(run):
    frames, predictor = np.concatenate([two_cages(104)[0]] * 3), jaxtd.Predictor(run, crop=(32, 0, 32, 32))
    whole, stream = [each.probabilities["up"] for each in predictor.predict(frames)], predictor.stream()
    streamed = [each for number, frame in enumerate(frames) if (each := stream.push(frame, number / 10))][:40]
    assert [each.probabilities["up"] for each in streamed] == pytest.approx(whole[:40], abs=1e-4)

    assert predictor.stream(wait=False).push(frames[0], 0).frame == 0

    assert main(["export", str(run), "m.onnx"]) == 0
    session, clip = onnxruntime.InferenceSession("m.onnx"), frames[:20, :, 32:]
    assert (
        "DISOpticalFlow"
        in json.loads(session.get_modelmeta().custom_metadata_map["input"])["streams"]["flow"]["recipe"]
    )
    # By that recipe.
    grey, grids = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in clip], [np.zeros((2, 2, 3), np.float32)]
    for before, after in itertools.pairwise(grey):
        flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST).calc(before, after, None)
        grids.append(cv2.resize(np.dstack([flow, np.linalg.norm(flow, axis=-1)]), (2, 2), interpolation=cv2.INTER_AREA))
    exported = session.run(None, {"frames": clip[None], "flow": np.array([grids])})[0][0]
    assert exported[:, 1] == pytest.approx(
        [each.probabilities["up"] for each in predictor.predict(frames[:20])], abs=1e-3
    )


@pytest.mark.parametrize("both_ways", [False, True])
def test_a_tcn_ignores_padding_and_its_causal_form_ignores_the_future(both_ways):
    rng, model = np.random.default_rng(0), TCN(4, both_ways=both_ways, streams=(2,))
    features, mask = rng.normal(size=(1, 300, 5)).astype(np.float32), np.arange(300)[None] < 280
    weights = jax.tree.map(
        lambda s: rng.normal(0, 0.3, s.shape).astype(np.float32),
        jax.eval_shape(model.init, jax.random.key(0), features, mask),
    )
    outputs = jax.jit(
        lambda changed: model.apply(weights, features + 9 * (np.arange(300) == changed)[:, None], mask)[0, :280]
    )
    moved = np.flatnonzero(np.abs(outputs(140) - outputs(-1)).max(1) > 0)
    assert (moved.min() < 80) == both_ways and (both_ways or moved.min() == 140) and moved.max() > 200
    np.testing.assert_array_equal(outputs(285), outputs(-1))


@pytest.mark.parametrize(("seconds", "fps"), [(0.5, 30), (3.6, 5), (12, 1.5)])
def test_the_rate_follows_from_the_events_lengths(seconds, fps):
    video("a.mov", rate=30, frames=1500)
    rows = [["a.mov", "ab"[n % 2], n * seconds, (n + 1) * seconds] for n in range(4)]
    path = write_rows("list.csv", [["path", "label", "start", "end"], *rows])
    assert dataset.listed(jaxtd.load_config("segment", {"data.path": path}))[0].data.fps == fps
    assert dataset.listed(jaxtd.load_config("segment", {"data.path": path, "data.fps": 2}))[0].data.fps == 2


@pytest.mark.parametrize(
    ("end", "setting", "names", "unknown"),
    [(5, "auto", "ab", 0), (4, "auto", "?ab", 0), (5, True, "?ab", 0), (4, False, "ab", 10)],
)
def test_there_is_a_background_only_if_the_labels_leave_gaps(end, setting, names, unknown):
    video("a.mov")
    path = write_rows("list.csv", [["path", "label", "start", "end"], ["a.mov", "a", 0, end], ["a.mov", "b", 5, 10]])
    found = dataset.load(
        jaxtd.load_config("events", {"data.path": path, "data.val_share": 0, "task.background": setting})
    )
    assert "".join(found.task.names).replace("background", "?") == names
    assert np.isnan(found.splits["train"][0].target[:, 0]).sum() == unknown
