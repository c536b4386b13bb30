"""Each kind from lists or arrays to predictions."""

import csv
import io
import json
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxtd
from jaxtd import JaxtdError
from jaxtd.cli import main
from jaxtd.runs.directory import Run
from tests.making import assembled, first_batch, losses, tiny, write_video

COLOURS = ("red", "green", "blue")
LEARNING = {"train.steps": 100, "optim.lr": 0.03, "train.eval_every": 100, "data.flip": False}


def lit(lights, seed):
    """Frames in which each channel is on or off."""
    return (150 * np.asarray(lights)[:, None, None] + np.random.default_rng(seed).integers(0, 60, (16, 16, 3))).astype(
        np.uint8
    )


def recording(seed):
    """30 frames, of which some are red and later some green."""
    red, green = 2 + seed % 5, 16 + seed % 7
    lights = np.zeros((30, 3))
    lights[red : red + 6, 0] = lights[green : green + 5, 1] = 1
    return lit(lights, seed), lights, [("red", red, red + 5), ("green", green, green + 4)]


def test_several_labels_are_learnt():
    def clip(n):
        on = [n >> k & 1 for k in range(3)]
        return lit([on] * 4, n), [name for name, bit in zip(COLOURS, on) if bit]

    summary = jaxtd.fit(tiny(LEARNING | {"task.kind": "multilabel"}), "run", [clip(n) for n in range(48)])
    assert summary["val"]["map"] == 1
    predictor = jaxtd.Predictor("run", trust_code=True)
    assert [sorted(predictor.predict(clip(n)[0]).labels) for n in (64, 69)] == [[], ["blue", "red"]]


def test_numbers_are_learnt_in_their_own_units_without_mirroring():
    data = [(lit([[n / 40, 0, 0]] * 4, 0), 1000 + 5 * n) for n in range(40)]
    chosen = {key: value for key, value in LEARNING.items() if key != "data.flip"}
    summary = jaxtd.fit(tiny(chosen | {"task.kind": "regress", "task.targets": "mass"}), "run", data)
    assert summary["val"]["r2"]["mass"] > 0.95 and not Run("run").record().config.data.flip
    assert jaxtd.Predictor("run", trust_code=True).predict(data[30][0]).values["mass"] == pytest.approx(1150, abs=15)
    assert "predicted against true" in Path("run/report.html").read_text()


@pytest.fixture(scope="module")
def events_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    rows = ["path,label,start,end"]
    for seed in range(12):
        frames, _, spans = recording(seed)
        write_video(folder / f"{seed}.mp4", frames)
        rows += [f"{seed}.mp4,{name},{first / 10},{(last + 1) / 10}" for name, first, last in spans]
    (folder / "list.csv").write_text("\n".join(rows))
    jaxtd.fit(tiny(LEARNING | {"task.per_frame": True, "data.frames": 8}), folder / "run", folder / "list.csv")
    return folder / "run"


def test_events_are_found_and_read_back_as_a_list(events_run, capsys):
    frames, _, spans = recording(34)
    write_video("new.mp4", frames)
    assert main(["predict", str(events_run), "new.mp4", "--events", "--trust-code"]) == 0
    Path("found.csv").write_text(capsys.readouterr().out)
    rows = list(csv.DictReader(io.StringIO(Path("found.csv").read_text())))
    assert [(row["label"], int(row["start_frame"]), int(row["end_frame"])) for row in rows] == spans
    assert (float(rows[0]["start"]), float(rows[0]["end"])) == (0.6, 1.2)
    assert jaxtd.evaluate(events_run, "found.csv", trust_code=True).event_f1 == 1
    assert "What happens when" in (events_run / "report.html").read_text()


def test_each_frame_gets_the_same_answer_from_predict_and_eval(events_run, capsys):
    scores = jaxtd.evaluate(events_run, trust_code=True)
    assert (scores.event_f1, scores.frames) == (1, 30 * scores.count)
    assert (
        main(
            [
                "predict",
                str(events_run),
                next(row.name for row in Run(events_run).split() if row.split == "val"),
                "--json",
                "--trust-code",
            ]
        )
        == 0
    )
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(line["frame"], line["time"]) for line in lines] == [(n, n / 10) for n in range(30)]
    np.testing.assert_allclose(
        [list(line["probabilities"].values()) for line in lines], scores.probabilities[:30], atol=1e-5
    )


def test_a_per_frame_run_exports(events_run):
    assert main(["export", str(events_run), "out", "--trust-code"]) == 0
    frames = recording(1)[0][:6]
    expected = [
        list(one.probabilities.values()) for one in jaxtd.Predictor(events_run, trust_code=True).predict(frames)
    ]
    exported = jax.export.deserialize(bytearray(Path("out/model.jax").read_bytes()))
    np.testing.assert_allclose(exported.call(frames[None])[0], expected, atol=1e-5)


def test_events_need_a_per_frame_run(trained):
    with pytest.raises(JaxtdError, match=r"task\.per_frame"):
        jaxtd.Predictor(trained, trust_code=True).events(recording(0)[0])


def with_gaps(kind, per_frame):
    data = []
    for seed in range(8):
        frames, lights, _ = recording(seed)
        lights[seed::9, seed % 3] = np.nan
        names = [COLOURS[row.argmax()] if row.max() > 0 else "background" for row in np.nan_to_num(lights)]
        data.append((frames, names if kind == "classify" else lights if per_frame else lights[seed + seed % 2]))
    return data


@pytest.mark.parametrize(
    ("kind", "per_frame"),
    [
        ("classify", True),
        *(
            pytest.param(kind, each, marks=pytest.mark.thorough)
            for kind in ("multilabel", "regress")
            for each in (False, True)
        ),
    ],
)
def test_the_loss_is_the_same_on_one_device_and_on_eight(kind, per_frame):
    def loss(devices):
        chosen = {"task.kind": kind, "task.per_frame": per_frame, "devices.count": devices, "model.dropout": 0.2}
        parts = assembled(tiny(chosen | {"data.val_share": 0}), with_gaps(kind, per_frame))
        trainer = parts.trainer
        metrics = trainer.devices.fetch(trainer.advance(trainer.devices.split(first_batch(parts))))
        return float(metrics.loss), float(metrics.grad_norm)

    assert loss(8) == pytest.approx(loss(1), rel=1e-5)


def test_per_frame_runs_resume_exactly_on_cached_features_and_refuse_other_labels():
    chosen = {"task.kind": "multilabel", "task.per_frame": True, "model.freeze": "all", "model.differences": "frames"}
    data = with_gaps("multilabel", True)
    whole = jaxtd.fit(tiny(chosen), "whole", data)
    for steps in (3, 6):
        jaxtd.fit(tiny(chosen | {"train.steps": steps}), "parts", data)
    assert losses("parts") == losses("whole")
    held_out = [data[int(row.name[5:-1])] for row in Run("whole").split() if row.split == "val"]
    assert jaxtd.evaluate("whole", held_out, trust_code=True).loss == pytest.approx(whole["val"]["loss"], rel=1e-5)
    data[0][1][-1, 0] = 1
    with pytest.raises(JaxtdError, match="relabelled"):
        jaxtd.fit(tiny(chosen | {"train.steps": 9}), "parts", data)


def test_a_renamed_target_is_refused_on_resuming():
    def data(name):
        return [(lit([[n / 9, 0, 0]] * 4, 0), {name: n}) for n in range(10)]

    jaxtd.fit(tiny({"task.kind": "regress"}), "run", data("weight"))
    with pytest.raises(JaxtdError, match="predicts weight, and the data now gives grams"):
        jaxtd.fit(tiny({"task.kind": "regress", "train.steps": 9}), "run", data("grams"))
