"""`jaxtd train` with nothing but the data."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import jaxtd
from jaxtd.data import dataset, folds
from jaxtd.evaluation.predictions import Predictions
from jaxtd.runs import checkpoints
from jaxtd.runs.directory import OUT_OF_FOLD, Run
from jaxtd.selection import explanation, recipes, search
from jaxtd.selection.cross_validation import CrossValidated, CrossValidator
from jaxtd.selection.leaderboard import Entry, Leaderboard
from jaxtd.selection.recipe import Recipe, Trait
from tests.annotations import tools
from tests.making import FIXTURES, fading, finish, start, summary_of, tiny, wait_for, write_video
from tests.training.test_solved import recording, shaking

SMALL = ["--data.size", 8, "--model.width", 0.0625, "--model.hidden", 4, "--train.steps", 40, "--optim.lr", 0.02]


@pytest.mark.thorough
def test_a_killed_search_leaves_a_model_resumes_and_ends_as_one_run_that_its_config_gives_again(call):
    rows = [["path", "label", "group", "split"]]
    for n in range(28):
        # The test clips' labels are the wrong way round, so any part that they played would show.
        label = ("brighter", "darker")[(n + (n >= 24 or n in (3, 10))) % 2]
        rows.append([write_video(f"{n}.mp4", fading(n)), label, n // 4, "test" if n >= 24 else "train"])
    flags = ["--data.path", tools.write_rows("list.csv", rows), "--workdir", "run", *SMALL, "--devices.count", 1]

    process = start("train", *flags, "--data.folds", 3)
    wait_for(lambda: Path("run/out_of_fold.npz").exists(), process)
    process.send_signal(signal.SIGKILL)
    finish(process, -signal.SIGKILL)
    assert jaxtd.Predictor("run").predict("24.mp4").label == "brighter"
    call("train", *flags, "--data.folds", 3)

    summary = summary_of("run")
    scores = summary["learning"]["scores"]
    assert (scores["val"]["count"], scores["val"]["groups"], scores["test"]["count"]) == (24, 6, 4)
    assert scores["test"]["score"] == 0
    assert summary["search"]["tried"][0]["score"] == 22 / 24  # Only the two wrong labels are missed.
    call("train", *flags, "--data.folds", 3, "--workdir", "unbroken")
    unbroken = summary_of("unbroken")
    assert scores["val"]["score"] == unbroken["learning"]["scores"]["val"]["score"]
    assert summary["val"]["loss"] == pytest.approx(unbroken["val"]["loss"], rel=1e-4)
    assert [each["folds"] for each in summary["search"]["tried"]] == [3, 3, 0]  # VGG16 needs larger frames.
    assert sum(row.split == "train" for row in Run("run").split()) == 24
    assert jaxtd.evaluate("run").loss == pytest.approx(summary["test"]["loss"], rel=1e-4)

    call("train", "--config", "run/config.py", "--workdir", "again", "--devices.count", 1)
    first, again = (list(jaxtd.Predictor(run).predict("0.mp4").probabilities.values()) for run in ("run", "again"))
    np.testing.assert_allclose(first, again, atol=1e-4)
    suspects = {int(Path(row["path"]).stem) for row in call("review", "run", "--json")}
    assert suspects >= {3, 10}
    assert "other settings" in call("train", *flags, "--data.flip", "true", code=2)


def sensors(folder, count=6):
    Path(folder).mkdir()
    rows = []
    for number in range(count):
        readings, labels = recording(number)
        np.save(f"{folder}/{number}.npy", readings)
        starts = [0, *(n for n in range(1, 64) if labels[n] != labels[n - 1])]
        rows += [[f"{number}.npy", labels[a], a, b - 1] for a, b in zip(starts, [*starts[1:], 64])]
    tools.write_rows(f"{folder}/events.csv", [["path", "label", "start_frame", "end_frame"], *rows])
    return rows


@pytest.fixture
def only_solved(monkeypatch):
    monkeypatch.setattr(recipes, "RECIPES", [each for each in recipes.RECIPES if each.name == "signals"])


def test_ctrl_c_keeps_the_best_so_far_and_a_moved_and_reordered_project_resumes(call, monkeypatch, only_solved):
    rows = sensors("old")
    flags = ["train", "--data.path", "events.csv", "--data.rate", 10, "--devices.count", 1]
    monkeypatch.chdir("old")
    with monkeypatch.context() as patch:
        patch.setattr(Leaderboard, "can_improve", lambda board: not board.blend or signal.raise_signal(signal.SIGINT))
        patch.setattr(recipes, "RECIPES", [*recipes.RECIPES, Recipe(2, "next", "", Trait.TRACKS, {}, preset="tracks")])
        assert "holds the best model so far" in call(*flags, code=130)
    (run,) = Path("runs").iterdir()
    events = call("predict", run, "0.npy", "--events", "--json")
    assert [event["label"] for event in events] == ["slow", "fast", "slow", "fast"]

    monkeypatch.chdir("..")
    monkeypatch.chdir(Path("old").rename("new"))
    header = ["path", "label", "start_frame", "end_frame"]
    tools.write_rows("events.csv", [header, [rows[0][0], "fast", *rows[0][2:]], *rows[1:]])
    assert "The data has changed" in call(*flags, code=2)
    tools.write_rows("events.csv", [header, *rows[::-1]])
    monkeypatch.setattr(CrossValidator, "cross_validate", None)  # What has finished is not repeated.
    (summary,) = call(*flags, "--json")
    assert Path(summary["workdir"]) == run.absolute() and summary["val"]["frame_accuracy"] > 0.9
    assert call("predict", run, "0.npy", "--events", "--json") == events
    assert call("eval", run, "--json")[0] == summary["val"]
    tools.write_rows("events.csv", [header, *rows])
    assert call(*flags, "--json") == [summary]


@pytest.mark.thorough
def test_labels_that_are_edited_during_a_search_change_nothing(call, monkeypatch, only_solved):
    sensors("data")
    real = CrossValidator.cross_validate

    def edit_first(*arguments):
        labels = Path("data/events.csv")
        labels.write_text(labels.read_text().replace("fast", "zoom"))
        return real(*arguments)

    monkeypatch.setattr(CrossValidator, "cross_validate", edit_first)
    call("train", "--data.path", "data/events.csv", "--data.rate", 10, "--workdir", "run", "--minutes", 0.001)
    assert [event.label for event in jaxtd.Predictor("run").events("data/0.npy")] == ["slow", "fast", "slow", "fast"]


@pytest.mark.parametrize("has_finished", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_resuming_a_released_search_runs_no_code_from_its_folder(has_finished, call, only_solved):
    shutil.copytree(FIXTURES / "searches2", ".", dirs_exist_ok=True)
    Path("tracks-search/config.py").write_text("open('ran', 'w')")
    before = summary_of("tracks-search")
    if not has_finished:
        Path("tracks-search/summary.json").unlink()
    command = json.loads(Path("expected.json").read_text())["tracks-search"]["command"]
    (summary,) = call(*command.split(), "--json")
    assert not Path("ran").exists()
    assert (summary["val"] == before["val"]) == has_finished


@pytest.mark.thorough
def test_a_recipe_that_knows_the_scenery_gives_way_to_one_that_holds_elsewhere():
    """Each room has one class, in scenes that look too unlike to be kept together."""
    rng = np.random.default_rng(0)
    rooms = rng.normal(size=(6, 12, 16, 1))
    pairs = []
    for number in range(120):
        room = number % 6
        picture = (128 + 14 * rooms[room] + 24 * rng.normal(size=(12, 16, 1))).clip(0, 255).astype(np.uint8)
        pairs.append((np.tile(picture, (4, 1, 1, 3)), "ab"[room % 2]))
    data = dataset.load(tiny({"data.val_share": 0}), pairs)
    validator = CrossValidator(data, folds.draw(data, 5), None, None)
    kind_of = validator.foldings[1].fold_of
    assert np.mean([np.bincount(kind_of[room::6]).max() for room in range(6)]) > 16

    def right_on(share):
        is_right = np.arange(120) < share * 120
        return np.where((np.eye(2)[validator.labels.targets] == 1) == is_right[:, None], 0.8, 0.2).astype(np.float32)

    def entry(name, usual, elsewhere):
        recipe = recipes.Planned(name, name, 1, tiny({"data.flow": name == "motion", "data.fps": 10}))
        return Entry(recipe, CrossValidated(["a model"], right_on(usual), elsewhere=right_on(elsewhere)))

    board = Leaderboard(validator)
    assert board.add(entry("looks", 0.95, 0.5)) and not board.pictures_mislead()
    assert board.add(entry("motion", 0.8, 0.75)) and board.pictures_mislead()
    assert [(each.recipe.name, share) for each, share in board.chosen] == [("motion", 1)]
    assert board.add(entry("objects", 0.95, 0.7)) and not board.pictures_mislead()
    assert "Choosing among 2 recipes" in explanation.so_far(board, data.task, board.out_of_fold())


def test_events_in_only_one_recording_are_not_tuned_on_a_fold_that_never_saw_any(call, only_solved):
    rows = [row for row in sensors("data") if row[0] == "0.npy" and row[1] == "fast"]
    for number in (1, 2):
        np.save(f"data/{number}.npy", shaking(number, np.zeros(64, bool)))
        rows.append([f"{number}.npy", "", "", ""])
    tools.write_rows("data/events.csv", [["path", "label", "start_frame", "end_frame"], *rows])
    flags = ["--data.rate", 10, "--devices.count", 1, "--workdir", "run"]
    (summary,) = call("train", "--data.path", "data/events.csv", *flags, "--json")
    assert "all that is labelled fast is in one" in summary["search"]["explanation"][0]
    assert [len(list(jaxtd.Predictor("run").events(f"data/{number}.npy"))) for number in range(3)] == [2, 0, 0]


@pytest.mark.thorough
def test_training_goes_on_from_the_leading_network_of_a_search_without_a_solved_head(call, monkeypatch):
    sensors("data")
    monkeypatch.setattr(recipes, "RECIPES", [each for each in recipes.RECIPES if "tcn" not in each.name])
    flags = ["--data.path", "data/events.csv", "--data.rate", 10, "--devices.count", 1, "--train.steps", 20]
    call("train", *flags, "--model.cell", "gru", "--model.hidden", 4, "--workdir", "run")
    call("train", *flags, "--config", "tracks", "--init", "run", "--optim.lr", 1e-9, "--workdir", "further")
    blend = checkpoints.load(Run("run").checkpoints).weights
    for name, array in checkpoints.load(Run("further").checkpoints).weights.items():
        np.testing.assert_allclose(array, blend[f"member0/{name}"], atol=1e-5)


@pytest.mark.thorough
def test_with_two_folds_the_chosen_network_learns_from_all_clips_and_survives_ctrl_c(call, monkeypatch):
    sensors("data")
    monkeypatch.setattr(recipes, "RECIPES", [each for each in recipes.RECIPES if each.name == "tracks"])
    flags = ["--data.path", "data/events.csv", "--data.rate", 10, "--devices.count", 1, "--train.steps", 20]
    flags += ["--data.folds", 2, "--model.hidden", 4, "--workdir", "run"]
    with monkeypatch.context() as patch:
        patch.setattr(search._Search, "_finish", lambda *_: signal.raise_signal(signal.SIGINT))
        call("train", *flags, code=130)
    monkeypatch.setattr(CrossValidator, "cross_validate", None)
    call("train", *flags)
    call("train", "--config", "run/config.py", "--devices.count", 1, "--workdir", "again")
    assert Run("run").record().config.train.leave_out is None
    searched = checkpoints.load(Run("run").checkpoints).weights
    for name, array in checkpoints.load(Run("again").checkpoints).weights.items():
        np.testing.assert_allclose(searched[name], array, atol=1e-4)


def test_a_recipe_has_the_same_score_during_the_search_and_in_its_table(call, monkeypatch, only_solved):
    """Thresholds that were chosen on the very recordings that they are scored on would give more."""
    rows = [["path", "label", "start_frame", "end_frame"]]
    rng = np.random.default_rng(0)
    for number in range(6):
        np.save(f"{number}.npy", rng.normal(size=(64, 2)).astype(np.float32))
        rows += [[f"{number}.npy", "fast", start, start + 2] for start in range(number, 60, 9)]
    tools.write_rows("events.csv", rows)
    said = []
    monkeypatch.setattr(search, "say", said.append)
    call("train", "--data.path", "events.csv", "--data.rate", 10, "--devices.count", 1, "--workdir", "run")
    summary = summary_of("run")
    (tried,) = summary["search"]["tried"]
    assert tried["score"] == summary["val"]["event_f1"] == summary["learning"]["scores"]["val"]["score"]
    assert f"so far has event F1 {tried['score']:.3f}" in "".join(said)


def test_a_search_keeps_and_records_what_the_user_gave_and_no_config_trains_over_it(call, only_solved):
    sensors("data")
    flags = ["--data.path", "data/events.csv", "--data.rate", 10, "--devices.count", 1, "--workdir", "run"]
    call("train", *flags, "--model.temperature", 1)
    record = Run("run").record()
    assert record.given == {"data.rate": 10, "model.temperature": 1}
    assert record.config.model.temperature == 1
    assert "holds a search" in call("train", *flags, "--config", "run/config.py", code=2)


@pytest.mark.parametrize("recipe", ["signals", pytest.param("tracks-relative", marks=pytest.mark.thorough)])
def test_the_folds_are_scored_at_the_temperature_that_the_user_gave(recipe, call, monkeypatch):
    monkeypatch.setattr(recipes, "RECIPES", [each for each in recipes.RECIPES if each.name == recipe])
    sensors("data")
    flags = ["--data.path", "data/events.csv", "--data.rate", 10, "--devices.count", 1, "--train.steps", 3]
    for temperature in (1, 4):
        call("train", *flags, "--model.temperature", temperature, "--workdir", temperature)
    plain, tempered = (Predictions.stored(Run(name), OUT_OF_FOLD).predicted for name in "14")
    np.testing.assert_allclose(tempered, special.softmax(np.log(plain) / 4, 1), atol=1e-3)
    assert Run("4").record().config.model.temperature == 4


@pytest.mark.thorough
@pytest.mark.parametrize("array", ["0/params/head/kernel", "out_of_fold", "folds"])
def test_a_stored_recipe_that_does_not_fit_is_tried_again(array, call, monkeypatch, only_solved):
    sensors("data")
    flags = ["train", "--data.path", "data/events.csv", "--data.rate", 10, "--devices.count", 1, "--workdir", "run"]
    monkeypatch.setattr(search._Search, "_finish", lambda *_: signal.raise_signal(signal.SIGINT))
    call(*flags, code=130)
    before = Predictions.stored(Run("run"), OUT_OF_FOLD).predicted
    stored = dict(np.load("run/search/signals.npz"))
    np.savez("run/search/signals.npz", **stored | {array: stored[array].repeat(2, 0)})
    assert "recipe signals does not fit" in call(*flags, code=130)
    np.testing.assert_array_equal(Predictions.stored(Run("run"), OUT_OF_FOLD).predicted, before)


@pytest.mark.thorough
def test_corrections_of_a_longer_recording_leave_the_window_as_it_was(call, only_solved):
    sensors("data")
    flags = ["train", "--data.path", "data/events.csv", "--data.rate", 10, "--devices.count", 1]
    call(*flags, "--workdir", "run")
    np.save("long.npy", np.concatenate([recording(number)[0] for number in range(6, 9)]))
    tools.write_rows("fixed.csv", [["path", "label", "start_frame", "end_frame"], ["long.npy", "slow", 0, 9]])
    call(*flags, "--workdir", "run", "--data.corrections", "fixed.csv")
    assert Run("run-corrected").record().config.data.frames == Run("run").record().config.data.frames
