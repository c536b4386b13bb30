import csv
import dataclasses
import json
import os
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from scipy import stats
from sklearn import metrics

from jaxtd.annotations.targets import FrameTimes
from jaxtd.cli import main
from jaxtd.config.planning import with_given
from jaxtd.errors import JaxtdError
from jaxtd.evaluation.predictions import Predictions
from jaxtd.reports.summary import Summary
from jaxtd.runs.directory import TUNING, Run
from jaxtd.runs.record import Record
from jaxtd.runs.sweep import SweepFolder
from jaxtd.runtime import host
from jaxtd.sweep import grid, model, scheduler
from jaxtd.sweep.pooling import Fold, Pooled, Seed, check_folds
from jaxtd.tasks.per_frame import FrameLabels
from jaxtd.tasks.results import ScoredClip
from tests.making import TINY, fading, finish, losses, predicted, start, summary_of, tiny, wait_for

CRASHING = """
import os
import flax.linen as nn
import jaxtd

class Crash(nn.Module):
    def __call__(self, frames):
        os._exit(7)

def get_config():
    return jaxtd.Config(data=jaxtd.DataConfig(size=16), model=jaxtd.ModelConfig(encoder=Crash))
"""


def sweep(capsys, *flags, code=0):
    assert main(["sweep", "--config", str(TINY), "--workdir", "out", "--json", *map(str, flags)]) == code
    out, err = capsys.readouterr()
    return json.loads(out or "null"), err


def predictions():
    return list(csv.DictReader(Path("out/predictions.csv").read_text().splitlines()))


def points(*varied, seeds=1, **overrides):
    return grid.points(grid.recipes([str(TINY)], varied, overrides), seeds, SweepFolder("out"))


def test_folds_pool_each_clip_once_and_a_failed_run_stops_no_other(videos, capsys):
    flags = ["--data.path", videos, "--data.folds", 2, "--data.val_share", 0, "--train.steps", 30]
    whole, err = sweep(capsys, *flags, "--vary", "train.class_weights=none;0,1;1,2,3", code=2)
    assert "2 of 6 runs failed" in err and "1,2,3/seed0-fold1 failed: train.class_weights needs a weight" in err

    results, rows = {result["name"]: result for result in whole["results"]}, predictions()
    good, biased = "tiny train.class_weights=none", "tiny train.class_weights=0,1"
    assert list(results) == [good, "mean", biased] and [len(each["runs"]) for each in results.values()] == [2, 4, 2]
    assert (results[good]["score"], results[biased]["score"]) == (1, 0.5) and results[biased]["behind"][0] > 0
    chances = {}
    for name, result in results.items():
        own = [row for row in rows if row["recipe"] == name]
        assert len({row["path"] for row in own}) == len(own) == result["count"] == 20
        assert result["score"] == metrics.accuracy_score(*([row[key] for row in own] for key in ("label", "predicted")))
        assert result["interval"][0] < result["score"] <= result["interval"][1]
        chances[name] = np.array([row["p(darker)"] for row in own], float)
    np.testing.assert_allclose(chances["mean"], (chances[good] + chances[biased]) / 2, atol=1e-5)
    held_out = {row.name for row in Run(results[good]["runs"][1]).split() if row.split == "test"}
    assert {row["path"] for row in rows if row["fold"] == "1"} == held_out
    page = Path(whole["report"]).read_text()
    assert all(words in page for words in ("beyond noise", "best of 3 flatters", "ROC", "true ↓", "needs a weight"))

    clip = videos / "darker/1.mp4"
    each = [predicted(run, clip, trust_code=True) for run in results[good]["runs"]]
    np.testing.assert_allclose(predicted("out", clip, trust_code=True), np.mean(each, 0), atol=1e-5)


def test_seeds_are_averaged_as_scores_and_not_as_predictions(trained):
    found = Predictions.from_arrays(Run(trained).answers())
    right = np.eye(2)[found.targets]
    wrong_once = np.vstack([[0.5, 0.5] + 0.1 * (0.5 - right[0]), right[1:]])
    folds = [Fold.of(Run(trained), Summary.of(Run(trained)))]
    result = Pooled(
        "a", [Seed(0, folds, found.with_predicted(right)), Seed(1, folds, found.with_predicted(wrong_once))]
    )
    assert (result.estimate.score, result.estimate.count) == ((1 + 0.75) / 2, 4)


def fold_run(fold, tested="", task=None):
    """All that pooling reads of a run on the clips a to d."""
    config = with_given(task.config if task else tiny(), {"data.folds": 2, "data.fold": fold})
    record = SimpleNamespace(config=config, classes=task.names if task else ("x", "y"), learnt={})
    rows = [SimpleNamespace(name=name, split="test" if name in tested else "train") for name in "abcd"]
    return Fold(SimpleNamespace(split=lambda: rows), record, None, [])


def test_folds_that_were_drawn_differently_are_not_pooled():
    check_folds([fold_run(0, "ab").run, fold_run(1, "cd").run])
    with pytest.raises(JaxtdError, match=r"2 clips would be scored twice or never \(b, d\)"):
        check_folds([fold_run(0, "ab").run, fold_run(1, "bc").run])


def test_events_are_ranked_by_the_mean_of_the_probabilities_and_not_by_a_vote():
    """Two recipes lean to a false event, and the third is sure that there is none."""
    task = FrameLabels(with_given(tiny(), {"task.kind": "multilabel", "task.per_frame": True}), ("groom",))
    true = np.tile(np.repeat([0.0, 1, 0, 0, 0], 4), 4)[:, None]
    false = np.tile(np.repeat([0.0, 0, 0, 1, 0], 4), 4)[:, None]
    clips = [ScoredClip(name, FrameTimes(np.arange(20), None)) for name in "abcd"]
    folds = [fold_run(0, task=task), fold_run(1, task=task)]
    recipes = [
        Pooled("", [Seed(0, folds, Predictions(0.6 * true + doubt * false, true, clips, np.arange(4)))])
        for doubt in (0.6, 0.6, 0)
    ]
    assert [each.jackknife.score for each in recipes] == pytest.approx([2 / 3, 2 / 3, 1])
    assert Pooled.mean("mean", recipes).jackknife.score == 1


def test_runs_of_another_temperature_are_left_out_of_a_sweeps_model():
    """With them, the stored model could not be opened."""
    changes = {"plain": {}, "tempered": {"model.temperature": 3}, "slow": {"optim.lr": 1e-5}}
    folds = [SimpleNamespace(run=name, record=Record(tiny(own), ("a", "b"))) for name, own in changes.items()]
    assert model._usable(SimpleNamespace(all_folds=folds)) == ["plain", "slow"]


def test_an_interval_over_folds_has_twice_the_variance():
    right = np.arange(40) % 4 > 0
    clips = [ScoredClip(str(n)) for n in range(40)]
    found = Predictions(np.eye(2)[right.astype(int)], np.ones(40, int), clips, np.arange(40))
    interval = Pooled("", [Seed(0, [fold_run(0), fold_run(1)], found)]).jackknife.interval()
    assert interval == pytest.approx(stats.t.interval(0.95, 39, 0.75, np.sqrt(2) * stats.sem(right)))


def test_the_grid_is_whole_and_its_parts_share_it_out():
    every = points("optim.lr=1e-3, 0.001,3e-4", "data.range=0,9;0,99", seeds=2, **{"data.folds": "3"})
    chosen = {(t.config.optim.lr, t.config.data.range, t.config.train.seed, t.config.data.fold) for t in every}
    assert len(every) == len(chosen) == len({point.run.path for point in every}) == 24
    parts = [grid.part_of(every, f"{part}/5") for part in range(5)]
    assert sorted(t.run.path for part in parts for t in part) == sorted(t.run.path for t in every)
    assert {point.run.path.parents[1] for point in points("data.path=../a/b,../a_b,<c>")} == {Path("out").absolute()}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vary optim.lr", "as in optim.lr=1e-3,3e-4"),
        ("--vary optim.rl=1,2", "Did you mean optim.lr"),
        ("--vary optim.lr=1,fast", "must be a number"),
        ("--vary optim.lr=1,2 --optim.lr 3", "given twice"),
        ("--vary train.seed=1,2", "--seeds N"),
        ("--vary task.kind=classify,regress", "Sweep them apart"),
        ("--seeds 0", "1 or more"),
        ("--seeds 1000000000", "past the limit"),
        ("--part 2/2", "from 0 to N - 1"),
    ],
)
def test_mistakes_are_refused_before_any_run(capsys, flags, message):
    assert message in sweep(capsys, *flags.split(), code=2)[1] and not Path("out").exists()


def test_a_run_is_not_written_over(trained, capsys):
    shutil.copytree(trained, "out")
    assert "is not a sweep" in sweep(capsys, code=2)[1]


@pytest.mark.parametrize(
    ("cards", "overrides", "expected"),
    [
        (4, {}, ["0", "1", "2", "3"]),
        (5, {"devices.count": "2"}, ["0,1", "2,3"]),
        (8, {"devices.visible": "2,5"}, ["2", "5"]),
        (4, {"devices.count": "4"}, [None]),
        (0, {}, [None]),
    ],
)
def test_each_card_takes_its_own_run(monkeypatch, cards, overrides, expected):
    monkeypatch.setattr(host, "gpus", lambda: cards)
    monkeypatch.setattr(host, "has_cuda", lambda: True)
    assert scheduler.card_sets([point.config for point in points(**overrides)]) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "header", "cells", "key"),
    [
        ("--task.kind regress", "label", lambda n: 50 + 10 * (n % 2), "mean_r2"),
        (
            "--task.per_frame true",
            "label,start_frame,end_frame",
            lambda n: "lit,0,4" if n % 2 else "lit,7,11",
            "event_f1",
        ),
    ],
)
def test_other_tasks_keep_their_runs_scores(capsys, flags, header, cells, key):
    for n in range(20):
        np.save(f"{n}.npy", fading(n))
    Path("list.csv").write_text("\n".join([f"path,{header}", *(f"{n}.npy,{cells(n)}" for n in range(20))]))
    found, _ = sweep(capsys, "--data.path", "list.csv", "--vary", "train.steps=3,40", *flags.split())
    assert len(found["results"]) == 3 and len(predictions()) == 3 * 4 * (12 if key == "event_f1" else 1)
    for result in found["results"]:
        if result["name"] != "mean":
            assert result["score"] == pytest.approx(summary_of(result["runs"][0])["val"][key], abs=1e-5)


@pytest.mark.slow
def test_the_last_part_writes_the_whole_and_finished_runs_are_kept(videos, capsys):
    flags = ["--data.path", videos, "--data.folds", 2]
    first, _ = sweep(capsys, *flags, "--part", "0/2")
    assert (first["results"], first["unfinished"]) == ([], ["out/tiny/seed0-fold1"])
    whole, _ = sweep(capsys, *flags, "--part", "1/2")
    written = {path: path.stat().st_mtime_ns for path in Path("out").glob("*/*/summary.json")}
    assert whole["results"][0]["count"] == 20 and sweep(capsys, *flags)[0] == whole
    assert len(written) == 2 and written == {path: path.stat().st_mtime_ns for path in written}
    # Fold 0 is another part's, and was made with two folds.
    assert main(["sweep", "--config", str(TINY), "--workdir", "out", *map(str, flags[:3]), "3", "--part", "2/3"]) == 2
    assert "data.folds was 2" in Path("out/sweep.json").read_text()


@pytest.mark.slow
def test_runs_go_side_by_side_and_outlive_a_crash(videos):
    Path("crash.py").write_text(CRASHING)
    by_name = grid.recipes(["crash.py", str(TINY)], [], {"data.path": str(videos), "devices.count": "1"})
    folder, events = SweepFolder("out"), []
    folder.begin()
    every = grid.points(by_name, 2, folder)
    for point, failure in scheduler.train(every, [None, None], lambda *_: events.append("go")):
        events.append((point.recipe, failure))
    assert events[:2] == ["go", "go"]
    assert (events.count(("crash", "its process exited with 7.")), events.count(("tiny", None))) == (2, 2)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_checkpoint_to_resume_from(videos, number):
    flags = ["sweep", "--config", TINY, "--data.path", videos, "--workdir", "out", "--train.eval_every", 10**6]
    process, run = start(*flags, "--train.steps", 10**6), "out/tiny/seed0"
    wait_for(lambda: len(losses(run)) > 3, process)
    process.send_signal(number)
    assert "resume" in finish(process, 128 + number)[1]
    (step,) = (int(path.name) for path in Run(run).checkpoints.iterdir() if path.name.isdecimal())
    assert "report: " in finish(start(*flags, "--train.steps", step + 2))[0]
    assert f"Resuming at step {step:,}" in Path(f"{run}.log").read_text() and len(losses(run)) == step + 2


@pytest.mark.thorough
def test_ctrl_c_as_a_worker_starts_leaves_no_traceback(videos):
    process = start("sweep", "--config", TINY, "--data.path", videos, "--workdir", "out", start_new_session=True)

    def is_importing():
        children = psutil.Process(process.pid).children()
        return any("spawn_main" in " ".join(each.cmdline()) and each.cpu_times().user > 0.05 for each in children)

    wait_for(is_importing, process)
    os.killpg(process.pid, signal.SIGINT)
    assert "resume" in finish(process, 130)[1]


@pytest.mark.thorough
def test_with_test_recordings_the_mean_of_the_seeds_gets_thresholds_of_its_own(capsys):
    rows = ["path,label,start_frame,end_frame,split"]
    for n in range(20):
        np.save(f"{n}.npy", fading(n))
        rows.append(f"{n}.npy,lit,{'0,4' if n % 2 else '7,11'},{'train' if n < 12 else 'val' if n < 16 else 'test'}")
    Path("list.csv").write_text("\n".join(rows))
    flags = ["--data.path", "list.csv", "--task.per_frame", "true", "--task.kind", "multilabel", "--seeds", 2]
    (result,) = sweep(capsys, *flags)[0]["results"]
    runs = list(map(Run, result["runs"]))
    assert result["seeds"] == pytest.approx([summary_of(run.path)["test"]["event_f1"] for run in runs])

    # Each run alone would now take a threshold at one end, and only their mean is right at 0.5.
    for run, (absent, present) in zip(runs, [(0.05, 0.15), (0.85, 0.95)]):
        validation = Predictions.stored(run, TUNING)
        assert {Path(clip.path).name for clip in validation.clips} == {f"{n}.npy" for n in range(12, 16)}
        run.write_answers(validation.with_predicted(np.where(validation.targets, present, absent)).to_arrays(), TUNING)
        run.write_record(dataclasses.replace(run.record(), learnt={"lit": (0.1, 1)}, tuned={}))
    sweep(capsys, *flags)
    assert list(Run("out").record().learnt["lit"]) == [0.5, 1]
