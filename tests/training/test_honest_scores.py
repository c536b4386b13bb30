"""A score is of what it says, and of clips and thresholds that are new to the model."""

import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import jaxtd
from jaxtd import tasks
from jaxtd.data import dataset, scenes
from jaxtd.runs import metrics
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Record
from jaxtd.training.finish import check_decoding
from jaxtd.training.plan import make_plan
from tests.making import texture, tiny


def scene_clips(count, each):
    rng = np.random.default_rng(0)
    clips = []
    for scene in range(count):
        for _ in range(each):
            frames = texture(scene, 32)[None].repeat(4, 0) // 2 + rng.integers(0, 30, (4, 32, 32, 3), np.uint8)
            clips.append((frames, "ab"[scene % 2]))
    return clips


@pytest.mark.parametrize(("count", "each"), [(20, 3), (6, 10)])
@pytest.mark.parametrize("chosen", [{}, {"data.folds": 3, "data.fold": 1}])
def test_without_groups_no_scene_falls_on_two_sides(chosen, count, each):
    clips = scene_clips(count, each)
    found = dataset.load(tiny(chosen), clips)
    order = [example.clip.media.name for example in dataset.load(tiny({"data.val_share": 0}), clips).examples()]
    sides = {(order.index(e.clip.media.name) // each, split) for split, part in found.splits.items() for e in part}
    assert len(sides) == count and 6 <= len(found.splits["val"]) <= 20


def test_a_scene_is_cut_finer_only_if_it_is_a_class():
    rng = np.random.default_rng(0)
    scene = np.arange(200) % 20
    thumbnails = rng.normal(size=(20, 192))[scene] + 0.05 * rng.normal(size=(200, 192))
    found = scenes.clusters(thumbnails, range(200), list("ab" * 50 + "ba" * 50))
    assert len(set(zip(scene, found))) == len(set(found)) == 20
    found = scenes.clusters(thumbnails, range(200), ["a" if each else "b" for each in scene])
    assert len(set(found[scene == 0])) > 1


def test_no_scene_holds_most_of_the_long_recordings():
    rng = np.random.default_rng(0)
    thumbnails = rng.normal(size=(3, 192))[[0, 0, 0, 0, 0, 1, 2]] + 0.05 * rng.normal(size=(7, 192))
    assert np.bincount(scenes.clusters(thumbnails, range(7), [])).max() == 5
    assert np.bincount(scenes.clusters(thumbnails, range(7), [], most=scenes.MOST_RECORDINGS)).max() <= 3


def squared(logits, labels):
    return 100 * jnp.square(logits[:, 0] - labels)


def test_the_validation_loss_is_the_users_own(videos):
    jaxtd.fit(tiny({"train.loss": squared}), "run", videos)
    scores = jaxtd.evaluate("run", trust_code=True)
    logits = np.log(scores.probabilities[:, 1] / scores.probabilities[:, 0])
    logged = [line["val_loss"] for line in metrics.read(Run("run")) if "val_loss" in line]
    assert logged == [pytest.approx(100 * np.mean((logits - scores.labels) ** 2), rel=1e-3)]


def test_what_was_tuned_for_one_model_and_its_data_is_not_kept_for_another(trained, videos):
    tuned = {"model.temperature": 2.5, "task.decoding": '{"darker": [0.9, 3]}', "data.path": str(videos)}
    run = Run(shutil.copytree(trained, "run"))
    run.write_record(run.record().with_config(tiny(tuned)))
    Path("chosen.py").write_text(f"import jaxtd\ndef get_config(): return jaxtd.load_config('vgg_gru', {tuned!r})")

    def planned(overrides, **more):
        config = make_plan(jaxtd.load_config("chosen.py", overrides), trust_code=True, **more).config
        return config.model.temperature, bool(config.task.decoding)

    assert planned({}) == planned({"data.path": videos}) == (2.5, True)
    assert planned({}, init="run") == planned({"data.path": "other"}) == planned({}, data="other") == (1, False)
    assert (
        planned({"model.temperature": 3}, init="run")
        == planned({"model.temperature": 3, "data.path": "b"})
        == (3, False)
    )
    with pytest.raises(jaxtd.JaxtdError, match="chosen for fall, and the data has brighter, darker"):
        jaxtd.fit(tiny({"task.decoding": '{"fall": [0.9, 3]}'}), "other", videos)
    with pytest.raises(jaxtd.JaxtdError, match="a threshold and the fewest frames for darker"):
        jaxtd.fit(tiny({"task.decoding": '{"darker": [0.9]}'}), "other", videos)


def test_an_ensembles_decoding_is_checked_before_any_model_trains(videos):
    config = tiny({"task.decoding": '{"fall": [0.9, 3]}', "model.ensemble": "train.seed=1; train.seed=2"})
    with pytest.raises(jaxtd.JaxtdError, match="chosen for fall, and the data has brighter, darker"):
        jaxtd.fit(config, "run", videos)
    assert not Run("run").member(0).exists()


def test_viterbi_is_refused_for_labels_that_may_overlap():
    def task(kind, names):
        return tasks.of(Record(tiny({"task.kind": kind, "task.per_frame": True}), names))

    check_decoding({"(viterbi)": (2,)}, task("classify", ("background", "groom")))
    check_decoding({"(viterbi)": ()}, task("multilabel", ("groom", "rear")))
    with pytest.raises(jaxtd.JaxtdError, match="needs one class for each frame"):
        check_decoding({"(viterbi)": (2,)}, task("multilabel", ("groom", "rear")))
