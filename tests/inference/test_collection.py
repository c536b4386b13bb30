"""A list of clips gives what each gives alone, though short arrays take a quicker way."""

import numpy as np
import pytest

from jaxtd.config.architecture import Preprocessing
from jaxtd.inference.short_arrays import ShortArrays
from jaxtd.media.opening import media_of
from jaxtd.runs.record import Absence, Limit
from tests.inference.untrained import noise, untrained

TRACKS = {"data.tracks": True, "model.encoder": "none", "data.frames": 16, "data.rate": 10, "data.channels": "0,1"}
POINTS = "0.x,0.y,1.x,1.y"


def table(result):
    each = result if isinstance(result, list) else [result]
    return np.array([[*one.probabilities.values(), one.frame, one.time] for one in each], float)


def assert_as_alone(predictor, clips):
    for together, clip in zip(predictor.predict(clips), clips, strict=True):
        np.testing.assert_allclose(table(together), table(predictor.predict(clip)), atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "shape", "quick"),
    [
        ({"data.fps": 5, "data.pool": 2}, (2,), [0, 1, 7]),
        ({"task.per_frame": True, "data.fps": 5, "data.channels": POINTS}, (2, 2), [0, 1, 3, 4, 7]),
    ],
)
def test_arrays_of_tracks(settings, shape, quick):
    features = 8 if "data.pool" in settings else 1
    scaling = Preprocessing((0.0,) * features, (1.0,) * features)
    predictor = untrained(TRACKS | settings, preprocessing=scaling, absence=Absence())
    rng = np.random.default_rng(0)
    clips = [rng.normal(5, 1, (length, *shape)) for length in (12, 31, 12, 20, 20, 70, 1, 12, 20)]
    clips[2][:3, 0] = np.nan  # It must not take the last reading of the clip before.
    clips[3][6:, 0] = np.nan
    clips[4][:] = clips[4][0]
    clips[8][:] = np.nan
    assert sorted(ShortArrays(predictor._record).ready(list(map(media_of, clips)))) == quick
    assert_as_alone(predictor, clips)
    assert np.isnan(table(predictor.predict(clips)[8])[:, 0]).all()


def test_a_short_array_in_other_units_gets_no_answer():
    limits = (Limit("channel 0", 4, 6, 2), Limit("channel 1", 4, 6, 2))
    predictor = untrained(TRACKS, preprocessing=Preprocessing((0.0,), (1.0,)), absence=Absence(), limits=limits)
    clips = [np.random.default_rng(0).normal(5, 1, (14, 2)) * scale for scale in (1, 100, 1, 0.01)]
    assert list(ShortArrays(predictor._record).ready(list(map(media_of, clips)))) == [0, 2]
    assert [each.label == "NA" for each in predictor.predict(clips)] == [False, True, False, True]


def test_a_list_of_frames_is_still_one_clip():
    predictor = untrained()
    clips = [noise(6, seed=1), noise(4, seed=2)]
    assert predictor.predict(list(clips[0])) == predictor.predict(clips[0]) and predictor.predict([]) == []
    assert_as_alone(predictor, clips)


def test_short_files_go_together_and_each_is_named_in_its_own_warning(tmp_path, capsys):
    scaling = Preprocessing((0.0,), (1.0,))
    predictor = untrained(
        TRACKS | {"data.rate": None, "data.adapt": True}, preprocessing=scaling, absence=Absence(), frame_spacing=0.1
    )
    paths = [str(tmp_path / f"{number}.npy") for number in range(3)]
    for number, path in enumerate(paths):
        np.save(path, np.random.default_rng(number).normal(5, 1, (12, 2)))
    (tmp_path / "cut.npy").write_bytes(b"cut short")
    clips = map(media_of, [*paths, tmp_path / "cut.npy"])
    assert sorted(ShortArrays(predictor._record).ready(list(clips))) == [0, 1, 2]
    said = capsys.readouterr().err
    assert [said.count(f"{path}: the run learnt from recordings with times") for path in paths] == [1, 1, 1]
    assert_as_alone(predictor, paths)
