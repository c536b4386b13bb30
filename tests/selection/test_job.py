"""What the search reads from the data, and how it draws folds."""

from pathlib import Path

import numpy as np
import pytest

import jaxtd
from jaxtd.annotations.clips import without_test
from jaxtd.data import dataset, folds
from jaxtd.selection import downloads, recipes
from jaxtd.selection import job as jobs
from tests.annotations import tools
from tests.making import fading, write_video


def job_of(rows, given=None):
    for name in {row[0] for row in rows[1:]}:
        tools.video(name, frames=30)
    return jobs.read({"data.path": tools.write_rows("list.csv", rows), **(given or {})})


def planned(job):
    return recipes.for_job(job)[0]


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
    assert {(each.config.task.kind, each.config.task.per_frame) for each in planned(job)} == {(kind, per_frame)}


def test_arrays_of_channels_are_tracks():
    for n in range(4):
        np.save(f"{n}.npy", np.random.default_rng(n).normal(size=(50, 5)))
    Path("0.npy").write_bytes(b"")
    path = tools.write_rows("list.csv", [["path", "label"], *([f"{n}.npy", "ab"[n % 2]] for n in range(4))])
    assert all(each.config.data.tracks for each in planned(jobs.read({"data.path": path})))


def test_the_users_settings_are_in_every_recipe():
    job = job_of(
        listed(["label"], lambda n, _: ["ab"[n % 2]]), {"optim.lr": 0.123, "data.flip": False, "data.size": 12}
    )
    found = planned(job)
    assert {(each.config.optim.lr, each.config.data.flip, each.config.data.size) for each in found} == {
        (0.123, False, 12)
    }


def test_a_recipe_that_a_setting_rules_out_is_named():
    found, reasons = recipes.for_job(job_of(listed(["label"], lambda n, _: ["ab"[n % 2]]), {"model.cell": "lstm"}))
    assert {each.config.model.cell for each in found} == {"lstm"} and "model.cell" in reasons["pixels"]


def test_one_label_that_spans_a_part_of_each_file_is_an_event():
    assert job_of(listed(SPANS, lambda *_: ["run", 0.5, 2])).per_frame


def test_without_a_network_only_the_weights_that_need_it_are_missing(monkeypatch):
    def offline(source):
        raise jaxtd.JaxtdError("No network.")

    monkeypatch.setattr(downloads, "locate", offline)
    assert [downloads.Downloads().failure(source, 5) for source in ("timm/a", None)] == ["No network.", None]


@pytest.mark.parametrize("given", [{"model.encoder": "resnet50"}, {"model.weights": "timm/resnet50.a1_in1k"}])
def test_an_encoder_or_its_weights_bring_the_other(given):
    found = planned(job_of(listed(["label"], lambda n, _: ["ab"[n % 2]]), given))
    assert {(e.config.model.encoder, e.config.model.weights) for e in found} == {("resnet50", "timm/resnet50.a1_in1k")}
    assert all("ResNet-50" in each.about for each in found)


def test_whole_numbers_that_never_repeat_are_measurements_and_arrays_keep_their_frames():
    for n in range(18):
        np.save(f"{n}.npy", fading(n, 16))
    path = tools.write_rows("list.csv", [["path", "label"], *([f"{n}.npy", 10 + 7 * n] for n in range(18))])
    job = jobs.read({"data.path": path})
    assert (job.settings["task.kind"], round(job.frames)) == ("regress", 16)


def test_every_part_of_the_data_has_all_classes_and_a_class_in_one_group_cannot_be_held_out():
    rows = [[write_video(f"{n}.mp4", fading(n)), "ab"[n < 2] if n < 7 else "only tested", n // 2] for n in range(8)]
    splits = [[*row, "train" if n < 6 else "test"] for n, row in enumerate(rows)]
    path = tools.write_rows("list.csv", [["path", "label", "group", "split"], *splits])
    job = jobs.read({"data.path": path})
    loaded = dataset.load(planned(job)[0].config, job.listing, choose=without_test)
    drawn = folds.draw(loaded, 3)
    assert list(loaded.task.names) == ["a", "b", "only tested"]
    assert drawn.count == 1 and "all that is labelled b is in one" in drawn.basis
