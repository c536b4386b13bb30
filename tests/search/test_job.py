"""What the search reads from the data, and how it draws folds."""

from pathlib import Path

import numpy as np
import pytest

import jaxtd
from jaxtd.search import folds, preparing, recipes
from jaxtd.search import job as jobs
from tests.annotations import tools
from tests.making import fading, write_video


def job_of(rows, given=None):
    for name in {row[0] for row in rows[1:]}:
        tools.video(name, frames=30)
    return jobs.read({"data.path": tools.write_rows("list.csv", rows), **(given or {})}, 10, 1)


def listed(header, cells, each=1):
    return [["path", *header], *([f"{n}.mov", *cells(n, k)] for n in range(6) for k in range(each))]


SPANS = ("label", "start", "end")


@pytest.mark.parametrize(
    ("rows", "kind", "per_frame", "said"),
    [
        (listed(["label"], lambda n, _: ["ab"[n % 2]]), "classify", False, "one of a, b"),
        (listed(["label"], lambda n, _: [["a", "a;b", "b"][n % 3]]), "multilabel", False, "any of a, b"),
        (listed(["speed", "mass"], lambda n, _: [n / 3, n + 0.5]), "regress", False, "--task.targets speed"),
        (listed(SPANS, lambda n, _: ["ab"[n % 2], 0.5, 2]), "classify", False, "--task.per_frame true"),
        (listed(SPANS, lambda _, k: ["ab"[k], k, k + 0.8], 2), "classify", True, "--task.per_frame false"),
        (listed(SPANS, lambda _, k: ["ab"[k], k, k + 1.8], 2), "multilabel", True, "any of a, b"),
        (listed(["frame", "angle"], lambda n, k: [k, k / 7 - n], 30), "regress", True, "the value of angle"),
    ],
)
def test_the_task_is_read_from_the_list(rows, kind, per_frame, said):
    job = job_of(rows)
    assert (job.settings["task.kind"], job.per_frame) == (kind, per_frame) and said in " ".join(job.in_words())
    assert {(each.config.task.kind, each.config.task.per_frame) for each in recipes.for_job(job)} == {(kind, per_frame)}


def test_arrays_of_channels_are_tracks():
    for n in range(4):
        np.save(f"{n}.npy", np.random.default_rng(n).normal(size=(50, 5)))
    Path("0.npy").write_bytes(b"")
    path = tools.write_rows("list.csv", [["path", "label"], *([f"{n}.npy", "ab"[n % 2]] for n in range(4))])
    assert all(each.config.data.tracks for each in recipes.for_job(jobs.read({"data.path": path}, 10, 1)))


def test_the_users_settings_are_in_every_recipe_and_variation():
    job = job_of(
        listed(["label"], lambda n, _: ["ab"[n % 2]]), {"optim.lr": 0.123, "data.flip": False, "data.size": 12}
    )
    found = recipes.for_job(job)
    found += recipes.variations(job, found[0], 100)
    assert {(each.config.optim.lr, each.config.data.flip, each.config.data.size) for each in found} == {
        (0.123, False, 12)
    }


def test_without_a_network_the_recipes_that_need_none_go_on(monkeypatch):
    def offline(source):
        raise jaxtd.JaxtdError("No network.")

    monkeypatch.setattr(preparing, "locate", offline)
    every = [recipes.Recipe(name, "", jaxtd.load_config(name)) for name in ("probe", "motion")]
    assert preparing.downloadable(every, 5) == (every[1:], "No network.")


def test_too_little_time_is_refused_with_the_time_that_would_do(videos, call):
    assert "Give --minutes 1 or more" in call("train", "--data.path", videos, "--minutes", 0.1, code=2)


def test_clips_of_one_scene_stay_together_unless_a_class_is_a_scene():
    rng, scene = np.random.default_rng(0), np.arange(200) % 20
    thumbnails = rng.normal(size=(20, 30))[scene] + 0.05 * rng.normal(size=(200, 30))
    found = folds.look_alikes(thumbnails, range(200), list("ab" * 50 + "ba" * 50))
    assert len(set(zip(scene, found))) == 20 and len(set(found)) == folds.CLUSTERS
    found = np.array(folds.look_alikes(thumbnails, range(200), ["a" if each else "b" for each in scene]))
    assert len(set(found[scene == 0])) > 1


@pytest.mark.parametrize("given", [{"model.encoder": "resnet50"}, {"model.weights": "timm/resnet50.a1_in1k"}])
def test_an_encoder_or_its_weights_bring_the_other(given):
    found = recipes.for_job(job_of(listed(["label"], lambda n, _: ["ab"[n % 2]]), given))
    assert {(e.config.model.encoder, e.config.model.weights) for e in found} == {("resnet50", "timm/resnet50.a1_in1k")}
    assert all("resnet50" in each.about for each in found)


def test_whole_numbers_that_never_repeat_are_measurements_and_arrays_keep_their_frames():
    for n in range(18):
        np.save(f"{n}.npy", fading(n, 16))
    path = tools.write_rows("list.csv", [["path", "label"], *([f"{n}.npy", 10 + 7 * n] for n in range(18))])
    job = jobs.read({"data.path": path}, 10, 1)
    assert (job.settings["task.kind"], round(job.frames)) == ("regress", 16)


def test_every_part_of_the_data_has_all_classes_and_a_class_in_one_group_cannot_be_held_out():
    rows = [[write_video(f"{n}.mp4", fading(n)), "ab"[n < 2] if n < 7 else "only tested", n // 2] for n in range(8)]
    splits = [[*row, "train" if n < 6 else "test"] for n, row in enumerate(rows)]
    path = tools.write_rows("list.csv", [["path", "label", "group", "split"], *splits])
    job = jobs.read({"data.path": path}, 10, 1)
    _, dataset = preparing.decode(job, recipes.for_job(job))
    drawn = folds.draw(dataset, 3)
    assert list(dataset.task.names) == ["a", "b", "only tested"]
    assert drawn.count == 1 and "all clips of b belong together" in drawn.basis
