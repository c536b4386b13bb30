"""Features of tracks, and runs on them."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import jaxtd
from jaxtd import JaxtdError
from jaxtd.cli import main
from jaxtd.runs.directory import Run
from tests.annotations.tools import write_rows
from tests.making import losses
from tests.transforms.animals import seen

CHANNELS = [f"{rat}.{part}.{axis}" for rat in "ab" for part in ("nose", "tail") for axis in ("x", "y", "likelihood")]
SMALL = {"model.hidden": 8, "train.steps": 60, "train.log_every": 1, "devices.count": 1, "optim.lr": 0.02}


def rats(seed, frames=240):
    """Two rats anywhere in a cage, which are near each other for a second at a time. Some points are hidden."""
    rng = np.random.default_rng(seed)
    near = (np.arange(frames) // 30 + seed) % 2
    points = rng.uniform(0, 900, 2) + rng.normal(0, 2, (frames, 2, 2, 2))
    points[:, :, 1, 0] += 30
    points[:, 1, :, 1] += np.where(near, 20, 200)[:, None]
    rows = np.concatenate([points, np.full((frames, 2, 2, 1), 0.9)], -1)
    rows[rng.random((frames, 2, 2)) < 0.1] = np.nan
    return rows.reshape(frames, 12).astype(np.float32), near


def write_csv(path, rows, order=range(12)):
    levels = zip(*(CHANNELS[n].split(".") for n in order))
    header = [[name, *level] for name, level in zip(("individuals", "bodyparts", "coords"), levels)]
    body = [[n, *("" if np.isnan(row[k]) else row[k] for k in order)] for n, row in enumerate(rows)]
    return write_rows(path, [["scorer", *["DLC"] * len(order)], *header, *body])


def features(rows):
    return seen(rows, CHANNELS, like=rats(1)[0])


def test_features_do_not_depend_on_where_the_animals_are():
    rows = rats(0, 20)[0]
    moved = rows.reshape(20, 4, 3).copy()
    moved[..., :2] = moved[..., :2] @ np.array([[0.6, 0.8], [-0.8, 0.6]]) + [300, -100]
    np.testing.assert_allclose(features(moved.reshape(20, 12)), features(rows), atol=2e-3)


def test_an_unlikely_point_counts_as_missing_and_a_missing_one_is_not_at_zero():
    missing, unlikely, at_zero = (np.nan_to_num(rats(0, 5)[0], nan=0.9) for _ in range(3))
    missing[2, :3], unlikely[2, :3], at_zero[2, :3] = np.nan, (5, 700, 0.01), (0, 0, 0.9)
    assert np.isfinite(features(missing)).all()
    np.testing.assert_equal(features(unlikely), features(missing))
    assert np.abs(features(at_zero) - features(missing)).max() > 1


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, listed = tmp_path_factory.mktemp("tracks"), [["path", "label", "start", "end", "group"]]
    for seed in range(8):
        rows, near = rats(seed)
        write_csv(folder / f"{seed}.csv", rows)
        listed += [[f"{seed}.csv", ("apart", "near")[near[30 * n]], n, n + 1, f"pair {seed // 2}"] for n in range(8)]
    chosen = SMALL | {"data.rate": 30, "data.folds": 4, "data.frames": 32, "data.fps": 10}
    jaxtd.fit(jaxtd.load_config("tracks", chosen), folder / "run", write_rows(folder / "list.csv", listed))
    return folder / "run"


def test_a_run_learns_from_deeplabcuts_files_and_has_no_background(run):
    summary = Run(run).summary()
    assert summary["test"]["classes"] == ["apart", "near"] and summary["test"]["frame_accuracy"] > 0.9
    assert len(summary["test_groups"]) == 1 and summary["test_groups"][0].startswith("pair ")
    assert np.sum(summary["test"]["confusion"]) == 2 * 240


def test_events_leave_no_holes_and_score_as_eval_does(run, capsys):
    def printed(*words):
        assert main(list(map(str, words))) == 0
        return capsys.readouterr().out

    Path("said.csv").write_text(printed("predict", run, run.parent / "0.csv", run.parent / "1.csv", "--events"))
    events = jaxtd.Predictor(run).events(run.parent / "0.csv")
    assert [event.start_frame for event in events] == [0, *(event.end_frame + 1 for event in events[:-1])]
    assert (events[-1].end_frame, events[-1].end) == (239, pytest.approx(8))
    Path("true.csv").write_text("".join(run.with_name("list.csv").read_text().splitlines(True)[:17]))
    root = ["--data.root", run.parent, "--json"]
    scored = json.loads(printed("score", "true.csv", "said.csv", "--data.rate", 30, *root))
    evaluated = json.loads(printed("eval", run, "--data.path", "true.csv", *root))
    for key in ("frame_accuracy", "edit", "segment_f1", "kappa", "confusion"):
        assert scored[key] == evaluated[key]


def probabilities(predictions):
    return np.array([list(each.probabilities.values()) for each in predictions])


def test_keypoints_are_matched_by_name(run):
    rows, predictor = rats(20)[0], jaxtd.Predictor(run)
    expected = probabilities(predictor.predict(rows))
    shuffled = write_csv("a.csv", rows, [*range(9, 12), *range(9)])
    np.testing.assert_allclose(probabilities(predictor.predict(shuffled)), expected, atol=1e-5)
    with pytest.raises(JaxtdError, match=r"a\.csv: it lacks b\.tail"):
        predictor.predict(write_csv("a.csv", rows, range(9)))
    with pytest.raises(JaxtdError, match="holds pictures"):
        predictor.predict(np.zeros((5, 8, 8, 3), np.uint8))


def test_a_stream_and_an_export_answer_as_predict_does(run):
    rows, predictor = rats(21)[0], jaxtd.Predictor(run)
    whole, stream = probabilities(predictor.predict(rows)), predictor.stream()
    streamed = [each for row in rows if (each := stream.push(dict(zip(CHANNELS, row))))][:30]
    np.testing.assert_allclose(probabilities(streamed), whole[[each.frame for each in streamed]], atol=1e-4)
    assert main(["export", str(run), "m.onnx"]) == 0
    blocks = np.concatenate([rows[[0, 0]], rows[:94]]).reshape(1, 32, 3, -1)
    exported = onnxruntime.InferenceSession("m.onnx").run(None, {"frames": blocks})[0][0]
    np.testing.assert_allclose(exported, probabilities(predictor.predict(rows[:96]))[::3], atol=1e-4)


def swinging(seed, frames=200):
    """A sensor that swings fast in odd recordings."""
    phase = np.arange(frames) * (0.1 + 0.6 * (seed % 2)) + seed
    return np.column_stack([np.sin(phase), 50 + np.cos(phase)])


def test_class_folders_of_sensors_give_one_answer_a_clip_and_resume(capsys):
    for seed in range(20):
        write_rows(f"set/{('slow', 'fast')[seed % 2]}/{seed}.csv", [["acc", "tilt"], *swinging(seed, 40)])
    jaxtd.fit(jaxtd.load_config("tracks", SMALL | {"train.steps": 10, "optim.schedule": "constant"}), "run", "set")
    summary = jaxtd.fit(jaxtd.load_config("tracks", SMALL | {"optim.schedule": "constant"}), "run", "set")
    assert summary["val"]["accuracy"] == 1 and len(losses("run")) == 60
    with pytest.raises(JaxtdError, match=r"data\.channels was acc,tilt"):
        jaxtd.fit(
            jaxtd.load_config("tracks", SMALL | {"optim.schedule": "constant", "data.channels": "acc"}), "run", "set"
        )
    record = Run("run").record()
    assert record.with_given({"data.rate": 100}).config.data.fps == 100 / record.frame_stride
    capsys.readouterr()
    assert main(["predict", "run", "set/fast", "--json"]) == 0
    assert [json.loads(line)["label"] for line in capsys.readouterr().out.splitlines()] == ["fast"] * 10


@pytest.mark.thorough
@pytest.mark.parametrize("cell", ["gru", "tcn"])
def test_eight_devices_have_the_losses_of_one(cell):
    data = [(swinging(seed, 60), np.arange(60) // 20 % 2 * 1.5) for seed in range(10)]
    for count in (1, 8):
        chosen = {"devices.count": count, "train.steps": 4, "model.cell": cell, "model.instance_norm": True}
        jaxtd.fit(jaxtd.load_config("tracks", SMALL | chosen | {"task.kind": "regress"}), f"run{count}", data)
    assert losses("run8") == pytest.approx(losses("run1"), rel=1e-3)
    assert jaxtd.Predictor("run8").predict(swinging(0))[5].time is None
