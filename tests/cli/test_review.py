"""From `review`, through its page in a real browser, to training again."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from jaxtd.evaluation.predictions import Predictions
from jaxtd.evaluation.review import doubts
from jaxtd.runs.directory import OUT_OF_FOLD, Run
from jaxtd.selection import recipe, recipes
from jaxtd.training import copies
from tests.annotations import tools
from tests.making import TINY, fading, grey_frames
from tests.selection.test_search import sensors

MARKUP = "</script><img src=x onerror=document.title='ran'>"
FORMULA = '=HYPERLINK("x")'
LEVELS = {"": 120, MARKUP: 220, FORMULA: 20}
IN_FRAMES = ["path", "label", "start_frame", "end_frame"]
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.set_default_timeout(300_000)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def saved(page):
    """It is saved over the last round's, as people do."""
    with page.expect_download() as download:
        press(page, "Control+s")
    download.value.save_as("downloads/corrections.csv")
    with open("downloads/corrections.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == IN_FRAMES
    return {(Path(path).name, label, int(first), int(last)) for path, label, first, last in rows}


def lights(wrong):
    """Arrays, which no browser plays. Each has four events of six frames, and those that are `wrong` are swapped."""
    rows = [[*IN_FRAMES, "split"]]
    for number in range(9):
        order = np.random.default_rng(number).permutation([MARKUP, FORMULA] * 2).tolist()
        levels = [LEVELS[state] + number for label in order for state in [""] * 2 + [label] * 6 + [""] * 2]
        np.save(f"{number}.npy", grey_frames(levels, (16, 16)))
        for place, label in enumerate(order):
            label = {MARKUP: FORMULA, FORMULA: MARKUP}[label] if (number, place) in wrong else label
            rows.append([f"{number}.npy", label, 10 * place + 2, 10 * place + 7, "test" if number == 8 else "train"])
    return tools.write_rows("labels.csv", rows)


def learnt_from(run, name):
    """The label of each frame of a recording."""
    found = Predictions.from_arrays(Run(run).answers(OUT_OF_FOLD))
    own = found.of_clips(np.flatnonzero([Path(clip.path).name == name for clip in found.clips]))
    return [None if np.isnan(row).all() else Run(run).record().classes[row.argmax()] for row in own.targets]


def test_labels_are_corrected_by_keyboard_outlast_a_reload_and_are_trained_on_in_two_rounds(page, call, monkeypatch):
    monkeypatch.setattr(recipes, "RECIPES", [each for each in recipes.RECIPES if each.name == "pixels"])
    labels = Path(lights(wrong={(0, 1), (3, 2), (5, 1), (8, 1)}))
    untouched = labels.read_bytes()
    train = ["train", "--data.path", labels, "--data.rate", 10, "--data.fps", 10, "--devices.count", 1]
    train += ["--workdir", "run", "--data.cache", "cache"]  # Other tests write to the usual one meanwhile.
    call(*train)
    one, other, third = suspects = call("review", "run", "--top", 3, "--json")
    names = [Path(row["path"]).name for row in suspects]
    assert sorted(names) == ["0.npy", "3.npy", "5.npy"]

    page.goto(Path("run/review.html").absolute().as_uri())
    assert page.locator("h2:visible q").all_inner_texts() == [one["label"], one["predicted"]]
    page.wait_for_function("() => document.querySelector('video').currentTime > 0")
    press(page, "u", "Backspace", "a", "w")
    page.reload()
    press(page, "r", "r", str(Run("run").record().classes.index(other["predicted"])), "s")
    assert not page.locator("img").count() and page.title() != "ran"
    as_text = {MARKUP: MARKUP, FORMULA: f"'{FORMULA}"}
    first_round = {
        (names[0], as_text[one["predicted"]], one["start_frame"], one["end_frame"]),
        (names[1], "background", other["start_frame"], other["start_frame"]),
        (names[1], as_text[other["predicted"]], other["start_frame"] + 1, other["end_frame"] + 2),
    }
    assert saved(page) == first_round

    streams = set(Path("cache/frames-v1").rglob("*"))
    call(*train, "--data.corrections", "downloads/corrections.csv")
    assert streams and streams == set(Path("cache/frames-v1").rglob("*"))
    expected = learnt_from("run", names[1])
    expected[other["start_frame"] : other["end_frame"] + 3] = ["background", *[other["predicted"]] * 7]
    assert learnt_from("run-corrected", names[1]) == expected
    assert learnt_from("run-corrected", names[2]) == learnt_from("run", names[2])

    # What has been answered is not asked again, and stays in the list, though its file is gone.
    Path("downloads/corrections.csv").unlink()
    (left,) = call("review", "run-corrected", "--top", 1, "--json")
    assert (left["path"], left["start_frame"]) == (third["path"], third["start_frame"])
    page.goto(Path("run-corrected/review.html").absolute().as_uri())
    press(page, "u")
    assert saved(page) == first_round | {(names[2], "NA", third["start_frame"], third["end_frame"])}
    assert labels.read_bytes() == untouched
    assert Run("run").for_corrections("downloads/corrections.csv").name == "run-corrected-2"


def test_with_a_config_the_validation_is_reviewed_and_the_same_command_keeps_the_split(call, monkeypatch):
    rows = [["path", "label", "split"]]
    for number in range(28):
        np.save(f"{number}.npy", fading(number).astype(np.uint16) * (number + 20))
        rows.append([f"{number}.npy", "ab"[number % 2], "test" if number >= 24 else "train"])
    # A model that cannot learn doubts about half of the labels.
    monkeypatch.setattr(doubts, "is_at_chance", lambda *_: False)
    train = ["train", "--config", TINY, "--data.path", tools.write_rows("list.csv", rows), "--optim.lr", 1e-9]
    train += ["--data.val_share", 0.5, "--json"]
    first = Run(call(*train)[0]["workdir"])
    split = {row.name: row.split for row in first.split()}
    assert {split[row["path"]] for row in call("review", first, "--top", 3, "--trust-code", "--json")} == {"val"}

    train += ["--data.corrections", tools.write_rows("fixed.csv", [["path", "label"], ["0.npy", "b"], ["2.npy", "b"]])]
    (summary,) = call(*train)
    again = Run(summary["workdir"])
    assert again.name == f"{first.name}-corrected" and call(*train) == [summary]
    assert {row.name: row.split for row in again.split()} == split
    assert again.record().config.data.range == first.record().config.data.range
    changed = set(map(str, again.split())) - set(map(str, first.split()))
    assert sorted((Path(row.name).name, row.label) for row in again.split() if str(row) in changed) == [
        ("0.npy", "b"),
        ("2.npy", "b"),
    ]


@pytest.mark.thorough
def test_a_search_with_corrections_goes_on_from_networks_that_never_saw_their_folds(call, monkeypatch):
    rows = sensors("data")
    monkeypatch.setattr(recipes, "RECIPES", [each for each in recipes.RECIPES if each.name == "tracks"])
    monkeypatch.setattr(recipe, "_steps", lambda *_: 24)
    trainings = []
    real = copies.train

    def train(record, first, dataset, inputs, folds, devices, clock, learnt=()):
        weights, predicted = real(record, first, dataset, inputs, folds, devices, clock, learnt)
        fold_of = {Path(each.clip.file).name: fold for each, fold in zip(dataset.splits["train"], folds.fold_of)}
        trainings.append((record.config.train.steps, fold_of, learnt, weights))
        return weights, predicted

    monkeypatch.setattr(copies, "train", train)
    flags = ["train", "--data.path", "data/events.csv", "--data.rate", 10, "--devices.count", 1, "--model.hidden", 4]
    call(*flags, "--workdir", "first")
    # A new recording would change how the folds are drawn.
    np.save("new.npy", np.load("data/0.npy")[::-1])
    tools.write_rows("fixed.csv", [IN_FRAMES, ["0.npy", "fast", *rows[0][2:]], ["new.npy", "slow", 0, 20]])
    call(*flags, "--workdir", "second", "--data.corrections", "fixed.csv")

    (_, folds_before, _, weights), (steps, folds_now, started_from, _) = trainings
    assert steps == 4 and Run("second").record().config.train.steps == 24
    assert folds_now == folds_before | {"new.npy": 0}
    np.testing.assert_equal(started_from, weights)
