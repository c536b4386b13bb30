"""One file and one registration are all that a new label format, transform, encoder, sequence model or task takes."""

import contextlib
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import jaxtd
from jaxtd import tasks, transforms
from jaxtd.annotations import formats
from jaxtd.cli import main
from jaxtd.data import dataset
from jaxtd.data.cache import entries
from jaxtd.errors import JaxtdError
from jaxtd.models import encoders, sequence
from jaxtd.models.parts import Paper, Part, Use
from jaxtd.selection import job, recipes
from jaxtd.training.feature_cache import FeatureCache
from tests.making import fading, losses, pairs, tiny, write_video
from tests.seams import counting, patches, row_means, subtitles, two_frames

LEARNING = {"train.steps": 80, "optim.lr": 0.02}
PAPER = Paper("Author A", 2020, "A test's paper.")
PATCHES = Part(f"{patches.__name__}:ENTRY", "means of patches", Use.SCRATCH, PAPER)
TWO_FRAMES = Part(f"{two_frames.__name__}:TwoFrames", "two frames", Use.TRACKS, PAPER._replace(year=2021))


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(encoders.ENCODERS, "patches", PATCHES)
    monkeypatch.setitem(tasks.TASKS, "count", counting.Count)
    monkeypatch.setitem(sequence.SEQUENCE_MODELS, "two_frames", TWO_FRAMES)
    monkeypatch.setattr(
        formats, "FORMATS", [formats.Format(f"{subtitles.__name__}:read", "subtitles"), *formats.FORMATS]
    )
    monkeypatch.setattr(transforms, "ENCODED", [row_means.RowMeans, *transforms.ENCODED])
    monkeypatch.setitem(encoders.ENCODERS, "dense", Part(f"{row_means.__name__}:ENTRY", "a dense layer", None))
    monkeypatch.setattr(recipes, "RECIPES", recipes.built_in())


def exported(clip):
    assert main(["export", "run", "model.onnx"]) == 0
    return onnxruntime.InferenceSession("model.onnx").run(None, {"frames": clip[None]})[0][0]


def test_a_new_encoder_and_a_new_sequence_model_train_predict_and_export(registered):
    assert (
        jaxtd.fit(tiny(LEARNING | {"model.encoder": "patches", "model.cell": "two_frames"}), "run", pairs())["val"][
            "accuracy"
        ]
        == 1
    )
    clip = fading(41)[1::3]
    said = jaxtd.Predictor("run").predict(clip)
    assert said.label == "1" and exported(clip) == pytest.approx(list(said.probabilities.values()), abs=1e-5)
    page = Path("run/report.html").read_text("utf-8")
    assert "two frames (Author, 2021) of width" in page and "means of patches (Author, 2020) finds" in page
    assert "Author A (2020)." in page and "Author A (2021)." in page


def test_a_new_encoder_is_in_the_search(registered, videos):
    planned = {each.name: each for each in recipes.for_job(job.read({"data.path": str(videos)}))[0]}
    model = planned["small-patches"].config.model
    assert (model.encoder, model.freeze) == ("patches", "none")
    assert planned["small-patches"].about == "means of patches on the frames"


def test_a_new_pretrained_encoder_is_tried_frozen_with_its_weights(monkeypatch):
    monkeypatch.setitem(encoders.ENCODERS, "patches", PATCHES._replace(suits=Use.DETAILS, weights="someone/patches"))
    (settings,) = (each.settings for each in recipes.built_in() if each.name == "details-patches")
    assert (settings["model.weights"], settings["model.freeze"]) == ("someone/patches", "all")


def test_a_new_sequence_model_is_in_the_search(registered):
    for number in range(6):
        np.save(f"{number}.npy", np.random.default_rng(number).normal(size=(40, 3)))
    Path("list.csv").write_text("path,label\n" + "".join(f"{n}.npy,{'ab'[n % 2]}\n" for n in range(6)))
    planned = {each.name: each for each in recipes.for_job(job.read({"data.path": "list.csv", "data.rate": 30}))[0]}
    assert planned["tracks-two_frames"].config.model.cell == "two_frames"
    assert planned["tracks-two_frames"].about == "two frames on the tracks"


def test_a_new_encoder_and_a_new_sequence_model_are_in_the_help(registered, capsys):
    with contextlib.suppress(SystemExit):
        main(["train", "--help-all"])
    lines = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    assert {"patches means of patches", "two_frames two frames", "tracks-two_frames two frames on the tracks"} <= lines


def test_a_new_transform_is_cached_and_serves_every_use_alike(registered, videos):
    summary = jaxtd.fit(tiny(LEARNING | {"model.encoder": "dense"}), "run", videos)
    assert summary["val"]["accuracy"] == 1 and jaxtd.evaluate("run").loss == pytest.approx(summary["val"]["loss"])
    predictor, clip = jaxtd.Predictor("run"), fading(41)
    (window,), stream = predictor.timeline(clip), predictor.stream()
    assert next(filter(None, map(stream.push, clip))).probabilities == pytest.approx(window.probabilities, abs=1e-5)
    kept = np.array(list(map(row_means.RowMeans(None).start_clip(), clip[::3])))
    assert exported(kept) == pytest.approx(list(window.probabilities.values()), abs=1e-5)


def test_a_new_format_gives_clips_and_frames_and_is_validated(registered):
    write_video("a.mp4", fading(0))
    Path("a.srt").write_text("1\n00:00:00,200 --> 00:00:00,500\nrear\n\n2\n00:00:00,700 --> 00:00:01,000\ngroom\n")
    chosen = {"data.path": "a.srt", "data.val_share": 0}
    assert [(e.clip.label, e.info.length) for e in dataset.load(tiny(chosen)).epoch] == [("rear", 3), ("groom", 3)]
    (recording,) = dataset.load(tiny(chosen | {"task.per_frame": True})).splits["train"]
    assert recording.target.argmax(1).tolist() == [0, 0, 2, 2, 2, 0, 0, 1, 1, 1, 0, 0]
    Path("a.srt").write_text(Path("a.srt").read_text().replace("00,700", "00,300"))
    with pytest.raises(JaxtdError, match="cue 2: groom overlaps rear on cue 1"):
        dataset.load(tiny(chosen | {"task.per_frame": True}))


def test_a_new_format_is_in_the_help_the_search_and_the_methods(registered, capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help-all"])
    assert "\n  subtitles\n" in capsys.readouterr().out
    write_video("a.mp4", fading(0))
    Path("a.srt").write_text("1\n00:00:00,200 --> 00:00:00,500\nrear\n\n2\n00:00:00,700 --> 00:00:01,000\ngroom\n")
    assert job.read({"data.path": "a.srt"}).per_frame
    jaxtd.fit(tiny({"data.path": "a.srt", "data.val_share": 0, "train.steps": 1}), "run")
    assert "The labels were read from subtitles." in Path("run/report.html").read_text("utf-8")


def test_a_new_task_trains_reports_and_predicts(registered, capsys):
    data = [(clip, 1 + 2 * label) for clip, label in pairs()]
    assert jaxtd.fit(tiny(LEARNING | {"task.kind": "count"}), "run", data)["val"]["exact"] == 1
    assert "validation exact counts" in Path("run/report.html").read_text()
    np.save("clip.npy", fading(41))
    assert main(["predict", "run", "clip.npy", "--trust-code", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["count"] == 3


@pytest.mark.thorough
def test_a_built_in_encoders_features_are_kept_and_made_again_when_damaged(videos, monkeypatch):
    frozen = {"model.encoder": "vgg16", "model.width": 1 / 16, "model.freeze": "all", "data.size": 32}
    frozen |= {"data.cache": "cache", "data.max_frames": 4, "devices.count": 2}
    summary = jaxtd.fit(tiny(frozen), "first", videos)
    assert jaxtd.evaluate("first").loss == pytest.approx(summary["val"]["loss"], rel=1e-4)
    assert summary["time"]["encode"] > 0
    encoded, written = [], FeatureCache._written
    monkeypatch.setattr(FeatureCache, "_written", lambda self, some: encoded.extend(some) or written(self, some))
    stored = {path: entries.describe(str(path)) for path in Path("cache").glob("frames-v1/??/*")}
    next(path for path, about in stored.items() if about.get("features") == 32).write_bytes(b"damaged")
    jaxtd.fit(tiny(frozen), "second", videos)
    assert len(encoded) == 1 and losses("second") == losses("first")
