"""The estimators in scikit-learn's tools, and their one file in jaxtd's commands."""

import json
import os
import pickle
import shutil
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import jaxtd
from jaxtd import Classifier, JaxtdError, Regressor
from jaxtd.config import custom
from jaxtd.runs import model_file
from jaxtd.runs.directory import Run, code_name
from jaxtd.runs.record import Record
from jaxtd.selection import explanation
from tests.estimators.waves import QUICK, SOLVED, clips, recordings, wave

KINDS = np.arange(18) % 3
LABELS = np.array([10, 2, 7], np.int32)
X, Y, GROUPS = clips(KINDS), LABELS[KINDS], np.arange(18) // 3
NEW = clips([2, 0, 1], seed=100)
Solved = partial(Classifier, "tracks", settings=SOLVED)


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """From files that have the same names in several folders. There is time only for the first recipe."""
    folder = tmp_path_factory.mktemp("Private Study")
    paths = [folder / f"kind{kind}" / f"{number // 3}.npy" for number, kind in enumerate(KINDS)]
    for path, clip in zip(paths, X):
        path.parent.mkdir(exist_ok=True)
        np.save(path, clip)
    (folder / "broken.npy").write_text("no array")
    scratch = tmp_path_factory.mktemp("scratch")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(scratch)
        patch.setattr(tempfile, "tempdir", str(scratch))
        model = Classifier(minutes=1e-4, settings=QUICK).fit([*paths, folder / "broken.npy"], [*Y, Y[0]], [*GROUPS, 0])
    assert not os.listdir(scratch)
    return model


def test_a_search_gives_arrays_and_data_frames(searched):
    assert searched.classes_.tolist() == [2, 7, 10] and searched.predict(NEW).dtype == np.int32
    assert searched.predict(NEW).tolist() == [7, 10, 2] and searched.predict_proba(NEW).argmax(1).tolist() == [1, 2, 0]
    held = searched.out_of_fold_
    assert held["clip"].tolist() == list(range(18)) and held["group"].tolist() == GROUPS.astype(str).tolist()
    assert held["label"].tolist() == Y.tolist() == searched.training_labels_["label"].tolist()
    assert (searched.classes_[held[["p(2)", "p(7)", "p(10)"]].to_numpy().argmax(1)] == held["predicted"]).all()
    assert searched.summary_["val"]["accuracy"] == (held["label"] == held["predicted"]).mean()
    assert searched.predict([]).shape == (0,) and searched.workdir_ is None
    assert searched.predict([np.full((40, 2), np.nan)]).tolist() == [-1]
    with pytest.raises(JaxtdError, match=r"X\[1\]: it lacks 1"):
        searched.predict([NEW[0], NEW[1][:, :1]])


def test_its_file_and_its_pickle_predict_the_same(searched):
    searched.save("model.jaxtd")
    for copy in (jaxtd.load("model.jaxtd"), pickle.loads(pickle.dumps(searched))):
        np.testing.assert_allclose(copy.predict_proba(NEW), searched.predict_proba(NEW), atol=1e-5)
        assert copy.predict(NEW).dtype == np.int32 and copy.training_labels_["label"].tolist() == Y.tolist()
    assert not hasattr(clone(searched), "classes_")


def test_the_file_has_the_labels_and_no_path_or_pickle(searched):
    searched.save("model.jaxtd")
    content = Path("model.jaxtd").read_bytes().lower()
    for word in ("private study", "pytest", tempfile.gettempdir(), os.getcwd(), str(Path(jaxtd.__file__).parents[1])):
        assert word.lower().encode() not in content and word.lower().encode("utf-32-le") not in content
    with zipfile.ZipFile("model.jaxtd") as archive:
        assert {member.compress_type for member in archive.infolist()} == {zipfile.ZIP_STORED}
        assert {Path(name).suffix for name in archive.namelist()} <= {".json", ".npz", ".safetensors"}
    loaded = jaxtd.load("model.jaxtd")
    assert loaded.training_labels_["path"].tolist()[:2] == ["kind0/0.npy", "kind1/0.npy"]
    assert loaded.out_of_fold_["group"].notna().all() and "broken.npy" in " ".join(loaded.summary_["warnings"])


def test_the_commands_and_predictor_take_the_file(searched, call):
    searched.save("model.jaxtd")
    before = Path("model.jaxtd").read_bytes()
    np.save("new.npy", NEW[0])
    pd.DataFrame({"path": ["new.npy"], "label": [7]}).to_csv("new.csv", index=False)
    assert call("predict", "model.jaxtd", "new.npy", "--json")[0]["label"] == "7"
    assert call("eval", "model.jaxtd", "--json")[0]["accuracy"] == searched.summary_["val"]["accuracy"]
    assert jaxtd.evaluate("model.jaxtd", pd.read_csv("new.csv")).accuracy == 1 == searched.score("new.csv")
    assert call("report", "model.jaxtd", "--json")[0]["report"] == "report.html" and Path("report.html").exists()
    assert "one of the command's inputs" in call("embed", "model.jaxtd", "new.npy", "--out", "model.jaxtd", code=2)
    assert call("review", "model.jaxtd", "new.npy", "--json")[0]["path"] == os.path.abspath("new.npy")
    assert Path("review.html").exists()
    assert "but a file" in call("train", "--data.path", "new.csv", "--workdir", "model.jaxtd", code=2)
    predictor = jaxtd.Predictor("model.jaxtd")
    predictions = predictor.predict([*NEW, "new.npy"])
    assert [each.label for each in predictions] == [7, 10, 2, 7]
    assert next(predictor.timeline(NEW[0])).label in (2, 7, 10)
    assert list(predictions[0].probabilities) == predictor.classes == searched.classes_.tolist()
    assert Path("model.jaxtd").read_bytes() == before


def test_other_files_are_neither_replaced_nor_misread(searched):
    Path("notes.txt").write_text("mine")
    with pytest.raises(JaxtdError, match="exists already"):
        searched.save("notes.txt")
    with pytest.raises(JaxtdError, match="nor a model that jaxtd saved"):
        jaxtd.load("notes.txt")
    searched.save("model.jaxtd")
    Path("short.jaxtd").write_bytes(Path("model.jaxtd").read_bytes()[:5000])
    with pytest.raises(JaxtdError, match=r"short\.jaxtd is damaged"):
        jaxtd.load("short.jaxtd")
    with zipfile.ZipFile("newer.jaxtd", "w") as archive:
        archive.writestr("jaxtd.json", '{"format": 2}')
    with pytest.raises(JaxtdError, match="Upgrade jaxtd"):
        jaxtd.load("newer.jaxtd")


def test_a_run_with_custom_code_is_saved_and_needs_trust(trained, videos):
    with pytest.raises(JaxtdError, match="trust_code=True"):
        jaxtd.load(trained)
    model = jaxtd.load(trained, trust_code=True)
    model.save("model.jaxtd")
    content = Path("model.jaxtd").read_bytes()
    assert b"class Tiny" in content and b"get_config" not in content and b"/tests/" not in content
    with pytest.raises(JaxtdError, match="trust_code=True"):
        jaxtd.load("model.jaxtd")
    clip = videos / "darker/1.mp4"
    expected = jaxtd.Predictor(trained, trust_code=True).predict(clip).probabilities
    found = jaxtd.load("model.jaxtd", trust_code=True).predict_proba([clip])[0]
    assert dict(zip(model.classes_, found)) == pytest.approx(expected, abs=1e-5)
    assert jaxtd.evaluate("model.jaxtd", trust_code=True).accuracy == model.summary_["val"]["accuracy"]


@pytest.mark.parametrize("key", ["optim.name", "optim.schedule", "train.metrics"])
def test_loading_never_runs_the_code_that_trained_a_model(searched, key):
    Path("theirs.py").write_text("open('ran', 'w').close()\ndef own(given): return given\n")
    files = searched._fitted.to_files() | {code_name(key): Path("theirs.py").read_bytes()}
    stored = json.loads(files["config.json"])
    section, name = key.split(".")
    stored["config"][section][name] = "theirs.py:own"
    files["config.json"] = json.dumps(stored).encode()
    model_file.write_folder(Path("run"), files)
    with open("model.jaxtd", "wb") as file:
        model_file.write(file, files)
    jaxtd.load("run")
    jaxtd.load("model.jaxtd").save("again.jaxtd")
    assert not Path("ran").exists()
    assert Run("again.jaxtd").code_copy(key).read_text() == Path("theirs.py").read_text()
    jaxtd.load("run").save("of_folder.jaxtd")
    shutil.rmtree("run")
    os.remove("theirs.py")
    assert jaxtd.load("of_folder.jaxtd").predict_proba(NEW) == pytest.approx(searched.predict_proba(NEW), abs=1e-5)


def test_weights_count_in_a_score_or_are_refused(searched):
    labels = searched.predict(NEW)
    labels[0] = next(label for label in LABELS if label != labels[0])
    assert searched.score(NEW, labels, sample_weight=[5, 1, 2]) == pytest.approx(3 / 8)
    with pytest.raises(ValueError, match="sample_weight has a weight for each clip"):
        searched.score("list.csv", sample_weight=[5, 1, 2])


def test_errors_name_the_file_and_not_where_it_is_unpacked(searched, call):
    files = searched._fitted.to_files()
    stored = json.loads(files["config.json"])
    stored["classes"].append("11")
    with open("model.jaxtd", "wb") as file:
        model_file.write(file, files | {"config.json": json.dumps(stored).encode()})
    np.save("new.npy", NEW[0])
    for command in (["predict", "model.jaxtd", "new.npy"], ["export", "model.jaxtd", "model.onnx"]):
        assert f"The weights in {os.path.abspath('model.jaxtd')} do not fit" in call(*command, code=2)
    assert "model.jaxtd holds no predicted events" in call("bouts", "model.jaxtd", code=2)


def test_a_searchs_config_file_names_the_runs_copy_of_what_a_session_defined():
    given = {"optim.schedule": optax.linear_schedule(0.5, 0, 10), "train.metrics": {"zero": lambda *_: 0}}
    record = Record(jaxtd.load_config("tracks", given), ("a", "b"))
    Run("run").write_code(record)
    Path("config.py").write_text(explanation.config_file(record, Run("run")))
    config = jaxtd.load_config("config.py")
    assert custom.file_of(config.optim.schedule) == Path("run/code/optim_schedule.py").absolute()
    assert custom.resolve(config.optim.schedule)(5) == 0.25 and config.train.metrics is None


def test_a_class_that_its_source_does_not_explain_is_not_saved(trained, monkeypatch):
    monkeypatch.setattr(
        custom, "source_of", lambda reference, real=custom.source_of: real(reference).replace("tanh", "relu")
    )
    model = jaxtd.load(trained, trust_code=True)
    with pytest.raises(JaxtdError, match=r"Tiny \(model.encoder\) cannot be: its source alone gives another model"):
        model.save("model.jaxtd")
    assert not os.listdir()


def test_arrays_without_times_are_scored_as_they_are_predicted():
    for number, rows in enumerate(X):
        pd.DataFrame(rows, columns=["a", "b"]).assign(time_s=np.arange(len(rows)) / 10).to_csv(f"{number}.csv")
    chosen = {"devices.count": 1, "model.cell": "ridge", "data.frames": 48, "data.fps": 10, "data.adapt": True}
    model = Solved(settings=chosen, workdir="run").fit([f"{number}.csv" for number in range(len(X))], Y)
    expected = -np.log(model.predict_proba(X[:1])[0, model.classes_ == Y[0]])
    assert jaxtd.evaluate("run", [(X[0], Y[0])]).loss == pytest.approx(expected[0], rel=1e-3, abs=1e-5)


def test_labels_of_frames_give_frames_and_events():
    truth = np.repeat([5, 3, 5, 8], 40)
    model = Solved(settings=SOLVED | {"data.fps": 15}).fit(recordings([0, 1, 0, 2], 5), [truth] * 5)
    new = [*recordings([0, 1, 0, 2], 1, seed=100), wave(2, 31, 0)]
    predicted = model.predict(new)
    assert [each.shape for each in model.predict_proba(new)] == [(160, 3), (31, 3)]
    assert predicted[0][20::40].tolist() == [5, 3, 5, 8] and predicted[1][15] == 8
    for event in model.events(new).itertuples():
        assert (predicted[event.clip][event.start_frame : event.end_frame + 1] == event.label).all()
        assert event.start == pytest.approx(event.start_frame / 30)
    assert model.score(new[:1], [truth]) == (predicted[0] == truth).mean()
    assert model.out_of_fold_["label"].tolist() == truth[model.out_of_fold_["frame"]].tolist()
    with pytest.raises(ValueError, match=r"shape \(3,\), but the model learnt from \(2,\)"):
        model.predict([np.ones((40, 3))])


@pytest.mark.thorough
def test_the_frames_of_a_video_give_what_its_file_gives(videos):
    """Those videos have 10 frames a second, which an array of their frames does not say."""
    model = Classifier(minutes=1e-4, settings={"devices.count": 1, "data.fps": 5}).fit(videos)
    clip = videos / "darker/1.mp4"
    from_file, from_frames = model.predict_proba([clip, jaxtd.read_clip(clip)])
    assert np.log(from_frames) == pytest.approx(np.log(from_file), abs=1e-3)
    model.save("model.jaxtd")
    losses = [jaxtd.evaluate("model.jaxtd", [(each, "darker")]).loss for each in (clip, jaxtd.read_clip(clip))]
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)


@pytest.mark.thorough
def test_cross_validation_of_a_pipeline_gives_each_clone_a_folder():
    pipeline = make_pipeline(FunctionTransformer(lambda some: [2 * each for each in some]), Solved(workdir="run"))
    scores = cross_val_score(
        pipeline, X, Y, groups=GROUPS, cv=GroupKFold(2), scoring="roc_auc_ovr", error_score="raise"
    )
    assert min(scores) > 0.8
    (second,) = Path("run/fits").iterdir()
    assert not {row.digest for row in Run("run").split()} & {row.digest for row in Run(second).split()}
    jaxtd.load("run").save("model.jaxtd")
    assert jaxtd.load("model.jaxtd").classes_.tolist() == [2, 7, 10]


@pytest.mark.thorough
def test_a_grid_search_of_a_regressor():
    grid = {"settings": [SOLVED, SOLVED | {"data.channels": "0"}]}
    halves = [(np.arange(12), np.arange(12, 18))]
    best = GridSearchCV(Regressor("tracks"), grid, cv=halves, error_score="raise").fit(X, 100 + 5.0 * KINDS)
    assert best.predict(NEW) == pytest.approx([110, 100, 105], abs=2.5)


@pytest.mark.thorough
def test_a_run_of_fit_gives_integers_and_a_file_starts_another():
    config = jaxtd.load_config("tracks", SOLVED)
    jaxtd.load(jaxtd.fit(config, data=list(zip(X, Y)))["workdir"]).save("model.jaxtd")
    assert jaxtd.load("model.jaxtd").predict(NEW).tolist() == [7, 10, 2]
    jaxtd.fit(config, "next", list(zip(clips(KINDS, seed=50), Y)), init="model.jaxtd")
    assert Run("next").record().init == os.path.abspath("model.jaxtd")


@pytest.mark.thorough
def test_several_labels_come_back_as_columns():
    y = pd.DataFrame({"slow": KINDS < 2, "fast": KINDS > 0})
    model = Solved().fit(X, y)
    assert model.classes_.tolist() == ["slow", "fast"]
    assert model.predict(NEW).tolist() == [[False, True], [True, False], [True, True]]
