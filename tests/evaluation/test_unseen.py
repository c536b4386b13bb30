"""Nothing that a model was trained or tuned on is scored as new, and the model that is used is the one reported."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxtd
from jaxtd import JaxtdError
from jaxtd.annotations.read import list_clips
from jaxtd.annotations.targets import FrameTimes
from jaxtd.cli import main
from jaxtd.evaluation.predictions import Predictions
from jaxtd.media import example
from jaxtd.runs.directory import Run
from jaxtd.sweep import ranking
from jaxtd.sweep.pooling import Pooled, Seed
from jaxtd.tasks.classify import Classify
from jaxtd.tasks.per_frame import FrameLabels
from jaxtd.tasks.results import ScoredClip
from jaxtd.training.held_out import HeldOut
from tests.making import fading, grey_frames, load, pairs, tiny, write_video


def noise(seed, recordings=4, frames=30):
    """Answers that know nothing of the targets."""
    rng = np.random.default_rng(seed)
    predicted, true = (rng.random((recordings * frames // 3, 6)).repeat(3, 0).astype(np.float32) for _ in range(2))
    scored = [ScoredClip(str(number), FrameTimes(np.arange(frames), None)) for number in range(recordings)]
    return Predictions(predicted, (true > 0.9).astype(np.float32), scored, np.arange(recordings))


def test_the_validation_score_of_tuned_thresholds_is_what_new_data_gives():
    config, scores = tiny({"task.per_frame": True}), []
    for seed in range(40):
        val, task = noise(seed), FrameLabels(config, tuple("abcdef"))
        task = FrameLabels(config, task.names, val.tuned(task))
        scores.append([val.metric(task), val.metric(val.cross_fitted(task)), noise(99 + seed).metric(task)])
    tuned, reported, new = np.mean(scores, 0)
    assert tuned > 1.5 * new and reported == pytest.approx(new, abs=0.025)


def recordings(count):
    rng = np.random.default_rng(0)
    on = rng.random((count, 8)).repeat(3, 1) > 0.6
    levels = 100 + 25 * on + rng.integers(0, 40, on.shape)
    return [(grey_frames(row, (16, 16)), np.where(lit, "on", "background").tolist()) for row, lit in zip(levels, on)]


def tuned_on(task, scores):
    clips = [ScoredClip("", FrameTimes(np.arange(24), None))] * scores.count
    rules = Predictions(scores.probabilities, scores.targets, clips, np.arange(len(clips))).tuned(task)
    return {name: list(rule) for name, rule in rules.items()}  # as a run stores them


EVENTS = {"task.per_frame": True, "data.frames": 8, "data.fps": 4, "train.steps": 40, "optim.lr": 0.03}


def test_each_checkpoint_has_thresholds_of_its_own_and_eval_repeats_the_reported_score():
    clips, labels = zip(*recordings(12))
    np.savez("set.npz", x=clips, y=labels)
    summary = jaxtd.fit(
        tiny(EVENTS | {"data.val_share": 0.5, "train.eval_every": 2, "optim.lr": 0.3}), "run", "set.npz"
    )
    record = Run("run").record()
    assert summary["best_step"] < 40 and record.tuned.keys() == {"40", str(summary["best_step"])}
    assert jaxtd.evaluate("run", trust_code=True).event_f1 == summary["val"]["event_f1"]
    assert summary["learning"]["scores"]["val"]["score"] == summary["val"]["event_f1"]
    for which, step in (("best", summary["best_step"]), ("latest", 40)):
        scores = jaxtd.evaluate("run", checkpoint=which, trust_code=True)
        task = jaxtd.Predictor("run", checkpoint=which, trust_code=True)._task
        assert task.learnt.items() >= record.tuned[str(step)].items() == tuned_on(task, scores).items()


def test_without_validation_thresholds_come_from_training_and_arrays_have_times():
    data = recordings(12)
    summary = jaxtd.fit(tiny(EVENTS | {"data.val_share": 0}), "run", data)
    scores, predictor = jaxtd.evaluate("run", data, trust_code=True), jaxtd.Predictor("run", trust_code=True)
    assert Run("run").record().learnt.items() >= tuned_on(predictor._task, scores).items() != set()
    assert "chosen on training recordings" in summary["learning"]["notes"][0]
    event = predictor.events(data[0][0])[0]
    assert (event.start, event.end) == (event.start_frame / 4, (event.end_frame + 1) / 4)
    assert [one.time for one in predictor.predict(data[0][0])] == [frame / 4 for frame in range(24)]


def test_with_patience_the_best_checkpoint_is_reported_and_used():
    clips = [clip for clip, _ in pairs(30)]
    np.savez("set.npz", x=clips, y=np.random.default_rng(0).integers(2, size=30), split=["train", "val", "test"] * 10)
    summary = jaxtd.fit(
        tiny({"train.steps": 60, "train.eval_every": 2, "train.patience": 3, "optim.lr": 0.05}), "run", "set.npz"
    )
    best, latest = (jaxtd.evaluate("run", checkpoint=which, trust_code=True) for which in ("best", "latest"))
    assert summary["scored_step"] == summary["best_step"] < summary["steps"] and abs(best.loss - latest.loss) > 1e-4
    assert summary["test"]["loss"] == pytest.approx(best.loss, abs=1e-5) == jaxtd.evaluate("run", trust_code=True).loss
    said = jaxtd.Predictor("run", trust_code=True).predict(clips[2]).probabilities["1"]
    assert said == pytest.approx(best.probabilities[0, 1], abs=1e-5)


def listed(name, rows, header="path,label"):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return name


def test_a_split_that_the_data_no_longer_allows_is_not_resumed(videos):
    rows = [(path, path.parent.name, int(path.stem) // 4) for path in sorted(videos.glob("*/*.mp4"))]
    jaxtd.fit(tiny(), "run", listed("l.csv", [row[:2] for row in rows]))
    with pytest.raises(JaxtdError, match=r"groups on both sides.*another --workdir"):
        jaxtd.fit(tiny(), "run", listed("l.csv", rows, "path,label,group"))
    with pytest.raises(JaxtdError, match="another split"):
        jaxtd.fit(
            tiny(), "run", listed("l.csv", [(a, b, "train" if c else "test") for a, b, c in rows], "path,label,split")
        )


def test_a_pattern_ties_clips_beside_a_column_of_groups(videos):
    rows = [(path, path.parent.name, path.stem) for path in videos.glob("*/*.mp4")]
    data = jaxtd.DataConfig(path=listed("l.csv", rows, "path,label,session"), size=16, group_pattern=r"(\d)\.mp4")
    train, val = ({e.clip.media.name[-5] for e in load(data).splits[split]} for split in ("train", "val"))
    assert val and not train & val


def test_other_spans_of_a_video_that_was_trained_on_are_not_new(capsys):
    def spans(name, numbers, start):
        rows = [(f"{n}.mp4", n % 2, start, start + 0.5) for n in numbers]
        return listed(name, rows, "path,label,start,end")

    for number in range(14):
        write_video(f"{number}.mp4", fading(number))
    jaxtd.fit(tiny(), "first", spans("a.csv", range(10), 0))
    trained = {row.name.partition("#")[0] for row in Run("first").split() if row.split == "train"}
    capsys.readouterr()
    assert main(["eval", "first", "--data.path", spans("b.csv", range(14), 0.6), "--trust-code", "--json"]) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["seen"], json.loads(out)["unseen"]["count"]) == (8, 6) and "trained on 8" in err
    folds = {"data.folds": 2, "data.val_share": 0, "data.split_seed": 3}
    # The second run never sees most of them, and the third must still know of them.
    jaxtd.fit(tiny(), "second", spans("c.csv", range(8, 14), 0.6), init="first", trust_code=True)
    jaxtd.fit(tiny(folds), "third", "b.csv", init="second", trust_code=True)
    held = {row.name.partition("#")[0] for row in Run("third").split() if row.split != "train"}
    assert held and not held & trained


def test_a_group_that_was_trained_on_is_not_new_though_the_run_stored_no_groups(trained, videos, capsys):
    known = next(row for row in Run(trained).split() if row.split == "train")
    new = [(write_video(f"{n}.mp4", fading(n)), "darker", group) for n, group in ((31, "a"), (33, "b"))]
    rows = listed("l.csv", [(known.name, known.label, "a"), *new], "path,label,group")
    assert main(["eval", str(trained), "--data.path", rows, "--trust-code", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["seen"] == 2


def test_a_leak_is_found_where_files_have_several_spans(capsys):
    for number in range(24):
        scene = np.random.default_rng(number % 4).integers(0, 200, (4, 4, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        write_video(f"{number}.mp4", [scene + np.uint8(number)] * 10)
    rows = [(f"{n}.mp4", n % 4, start, start + 0.4) for n in range(24) for start in (0, 0.5)]
    assert main(["inspect", listed("l.csv", rows, "path,label,start,end"), "--data.size", "16"]) == 0
    assert "leak: " in capsys.readouterr().err


def test_a_path_for_one_split_is_not_taken_whole_if_it_holds_others(videos):
    for split in ("train", "test"):
        shutil.copytree(videos, f"other/{split}")
    with pytest.raises(JaxtdError, match="holds the splits test and train, and none is val"):
        list_clips(jaxtd.DataConfig(path=str(videos), val_path="other"))
    clips = list_clips(jaxtd.DataConfig(path=str(videos), test_path="other")).clips
    assert sum(clip.split == "test" for clip in clips) == 20


@pytest.mark.parametrize(
    ("clips", "groups", "ahead", "beyond"), [(20, 2, 2, False), (4, 4, 4, False), (60, 5, 20, True)]
)
def test_a_lead_of_a_few_clips_is_within_noise(clips, groups, ahead, beyond):
    def result(wrong):
        said = np.eye(2)[(np.arange(clips) < wrong).astype(int)]
        answers = Predictions(
            said, np.zeros(clips, int), [ScoredClip(str(n)) for n in range(clips)], np.arange(clips) % groups
        )
        seed = Seed(0, [], answers)
        vars(seed)["held_out"] = HeldOut(answers, Classify(tiny(), ("a", "b")))
        return Pooled("", [seed])

    interval = ranking.lead(result(0), result(ahead))
    assert bool(interval and interval.low > 0) == beyond


@pytest.mark.thorough
def test_a_solved_head_finds_bouts_that_its_components_never_saw(monkeypatch, call):
    """Each bout of grooming flickers in other pixels. With components from all frames, new ones had a recall of 7%."""
    monkeypatch.setattr(example, "LABELLED", 16)
    monkeypatch.setattr(example, "NEW", 0)
    call("example", "mice", "--json")
    rows = pd.read_csv("mice/labels.csv")
    rows["split"] = np.where(pd.factorize(rows["path"])[0] < 8, "train", "test")
    rows.to_csv("mice/labels.csv", index=False)
    data = {"adapt": True, "frames": 48, "fps": 10, "size": 16, "max_frames": "all", "val_share": 0}
    model = {"encoder": "none", "centre": True, "cell": "ridge", "readout": "last"}
    given = {f"data.{key}": value for key, value in data.items()} | {f"model.{key}": own for key, own in model.items()}
    given |= {"task.per_frame": True, "train.folds": 3, "devices.count": 1}
    jaxtd.fit(jaxtd.load_config("vgg_gru", given), "run", "mice/labels.csv")
    found = Run("run").answers()
    groom = Run("run").record().classes.index("groom")
    assert (found["predicted"].argmax(1) == groom)[found["targets"][:, groom] == 1].mean() > 0.4
