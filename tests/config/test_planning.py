"""Who chooses a setting: the user, an earlier run, the data or the recipe."""

import pytest

from jaxtd import load_config
from jaxtd.config import planning, settings
from jaxtd.config.planning import Facts, Init, planned
from jaxtd.config.rates import Recordings

# Ten minutes each at 50 readings a second, with events of 5 s. A tenth of the rate gives each event 25 frames.
SENSORS = Recordings(10, [600.0] * 10, 1 / 50, [5.0] * 30, is_timed=True, are_tracks=True, are_sensors=True)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (5, 208, 10)),
        ({"data.fps": 10}, (10, 400, 5)),
        ({"data.frames": 160, "data.pool": 1}, (5, 160, 1)),  # These are also the preset's own values.
        ({"data.adapt": False}, (None, 160, 1)),
    ],
)
def test_the_data_chooses_only_what_the_user_left_open(given, expected):
    data = planned(load_config("tracks", given), Facts(recordings=SENSORS)).data
    assert (data.fps, data.frames, data.pool) == expected


def test_an_earlier_run_outranks_the_data_and_gives_way_to_the_user():
    earlier = load_config("tracks", {"data.fps": 25, "model.hidden": 7, "model.cell": "lstm"})
    config = planned(load_config("tracks", {"model.hidden": 48}), Facts(init=Init(earlier, {})))
    config = planned(config, Facts(recordings=SENSORS))
    assert (config.data.fps, config.data.pool, config.model.cell, config.model.hidden) == (25, 1, "lstm", 48)


def test_a_later_pass_changes_nothing_that_is_settled():
    config = planned(load_config("tracks"), Facts(recordings=SENSORS, range=(0, 9), signals="body"))
    slower = SENSORS._replace(interval=1 / 20, events=[20.0])
    again = planned(config, Facts(recordings=slower, range=(1, 2), signals="body,place"))
    assert again.data == config.data


def test_a_given_length_takes_the_place_of_the_other_in_every_model():
    recipe = load_config("motion", {"model.ensemble": "train.epochs=2 optim.lr=1; optim.lr=2"})
    config = planning.with_given(recipe, {"train.steps": "7"})
    assert (config.train.steps, config.train.epochs) == (7, None)
    assert config.model.ensemble == ({"optim.lr": 1}, {"optim.lr": 2})
    assert settings.given(config) == {"train.steps", "model.ensemble"}
