"""The verdict on learning, on scenes whose leaks are known."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

import jaxtd
from jaxtd.annotations.metrics import Interval
from jaxtd.cli import main
from jaxtd.data import dataset, splits
from jaxtd.evaluation import findings, lookalikes
from jaxtd.evaluation.baselines import BaselineScorer
from jaxtd.reports.learning import Baselines, Estimate
from tests.making import pairs, summary_of, tiny


def filmed(scene, take):
    """Still frames of a scene, with noise of their own."""
    view = np.random.default_rng(scene).integers(0, 200, (4, 4, 3)).repeat(4, 0).repeat(4, 1)
    return (view + np.random.default_rng([scene, take]).integers(0, 20, (4, 16, 16, 3))).astype(np.uint8)


def listed(rows, header="path,label"):
    """Each row is a scene, a take, and the cells after the path."""
    for scene, take, *_ in rows:
        np.save(f"room_{scene}_{take}.npy", filmed(scene, take))
    lines = [",".join([f"room_{scene}_{take}.npy", *map(str, cells)]) for scene, take, *cells in rows]
    Path("list.csv").write_text("\n".join([header, *lines]))
    return "list.csv"


def yardstick_of(data, overrides=None):
    loaded = dataset.load(tiny({"data.path": data} | (overrides or {})))
    return BaselineScorer(loaded.task, loaded.splits, loaded.cache)


@pytest.fixture
def scenes_go_unseen(monkeypatch):
    """As where look-alikes escape the clustering."""
    monkeypatch.setattr(splits, "are_unnamed", lambda *_: False)


def kinds(summary):
    return [finding["kind"] for finding in summary["learning"]["findings"]]


def test_learning_scenes_by_heart_is_a_leak_and_a_gap_and_the_pattern_mends_it(capsys, scenes_go_unseen):
    rows = [(scene, take, "ab"[scene % 2], "train") for scene in range(12) for take in range(10)]
    # The test clips are new scenes, with each label once.
    rows += [(scene, take, "ab"[take], "test") for scene in range(100, 130) for take in range(2)]
    data = listed(rows, "path,label,split")
    summary = jaxtd.fit(tiny({"train.steps": 80, "optim.lr": 0.03, "data.flip": False}), "run", data)
    assert kinds(summary) == ["leak", "gap", "chance"] and summary == summary_of("run")
    assert summary["learning"]["baselines"] == {"majority": 0.5, "thumbnail": 1}
    assert summary["learning"]["scores"]["test"]["baselines"] == {"majority": 0.5, "thumbnail": 0.5}
    leak, page = summary["learning"]["findings"][0]["text"], Path("run/report.html").read_text()
    assert leak in capsys.readouterr().err and page.index("look just like") < page.index("Verdict")
    for pair in json.loads(Path("run/twins.json").read_text())["pairs"]:
        assert pair["held_out"]["path"].rpartition("_")[0] == pair["training"]["path"].rpartition("_")[0]
        assert pair["training"]["jpeg"] in page

    for flags, leaks in (([], 1), (shlex.split(leak.partition("try ")[2]), 0)):
        assert main(["inspect", data, "--json", "--data.size", "16", *flags]) == 0
        facts = json.loads(capsys.readouterr().out)
        assert sum(warning.startswith("leak") for warning in facts["warnings"]) == leaks
    assert facts["groups"] == 42


def test_a_sound_run_gets_one_quiet_line(trained, videos, capsys):
    assert kinds(summary_of(trained)) == []
    jaxtd.fit(tiny({"train.steps": 40, "optim.lr": 0.02}), trained, videos)
    assert [line for line in capsys.readouterr().err.splitlines() if line.startswith("learning")] == [
        "learning: no sign of a leak, a gap, chance, overfitting or a rare class."
    ]


def test_labels_without_meaning_are_overfitted():
    rows = [(scene, 0, "ab"[scene % 2]) for scene in range(80)]
    chosen = {"train.steps": 200, "optim.lr": 0.03, "data.flip": False, "data.val_share": 0.7, "train.log_every": 50}
    assert kinds(jaxtd.fit(tiny(chosen), "run", listed(rows))) == ["chance", "overfit"]


@pytest.mark.parametrize(
    ("overrides", "label"),
    [
        ({"task.kind": "regress"}, lambda scene: 10.5 * scene),
        ({"task.kind": "multilabel"}, lambda scene: ("a", "b", "a;c", "b;c")[scene % 4]),
        ({"task.per_frame": True}, lambda scene: "abc"[scene % 3]),
    ],
)
def test_every_task_finds_a_leak(overrides, label, scenes_go_unseen):
    scorer = yardstick_of(listed([(s, take, label(s)) for s in range(12) for take in range(8)]), overrides)
    assert scorer.baselines("val").thumbnail == pytest.approx(1) and scorer.baselines("val").majority < 0.6
    assert "--data.group_pattern" in scorer.leak("val")[0].text


def test_twins_whose_labels_differ_are_no_leak(scenes_go_unseen):
    rows = [(scene, take, "ab"[take % 2]) for scene in range(3) for take in range(40)]
    assert yardstick_of(listed(rows)).leak("val") is None


def test_whole_recordings_that_look_alike_are_no_leak():
    rows = [(take // 4 % 2, take, "ab"[take // 4 % 2], take // 4) for take in range(120)]
    scorer = yardstick_of(listed(rows, "path,label,group"))
    assert scorer.baselines("val").thumbnail == 1 and scorer.leak("val") is None


def test_names_that_only_give_the_class_suggest_no_pattern():
    rows = [(scene, take, scene) for scene in range(4) for take in range(20)]
    assert "`group` column" in yardstick_of(listed(rows)).leak("val")[0].text


def test_the_majority_is_that_of_training_and_rare_classes_are_named():
    rows = [(n, 0, "a" if n < 20 else "b" if n < 30 else "c", "train") for n in range(33)]
    scorer = yardstick_of(listed([*rows, *((50 + n, 0, "abbb"[n], "val") for n in range(4))], "path,label,split"))
    assert scorer.baselines("val").majority == 0.25
    assert "of c (3), against 20 of a" in findings.rare_class(scorer.task, scorer.parts).text


def test_a_gap_needs_intervals_that_do_not_meet():
    task = dataset.load(tiny(), pairs()).task

    def gap(val, test):
        scores = {"val": val, "test": test}
        held = {name: Estimate(sum(ends) / 2, Interval(*ends), 50, 50, Baselines()) for name, ends in scores.items()}
        return findings.gap(task, held, leaks=False)

    assert gap((0.7, 0.9), (0.5, 0.71)) is None and "Believe the lower" in gap((0.7, 0.9), (0.5, 0.69)).text


def test_the_search_in_blocks_equals_all_pairs(monkeypatch):
    monkeypatch.setattr(lookalikes, "BLOCK", 7)
    queries, known = np.split(np.random.default_rng(0).normal(size=(70, 5)).astype(np.float32), [20])
    places, products = lookalikes.nearest(queries, iter(known))
    assert places.tolist() == (queries @ known.T).argmax(1).tolist()
    np.testing.assert_allclose(products, (queries @ known.T).max(1), rtol=1e-5)


def test_real_splits(corpus, scenes_go_unseen):
    small = {"data.resize": "stretch", "data.size": 64, "data.max_frames": 4}
    assert yardstick_of(corpus / "arid6.csv", small).leak("val")
    fight = yardstick_of(corpus / "surveillance-fight.csv", small | {"data.folds": 5})
    assert not fight.leak("val") and not fight.leak("test")
