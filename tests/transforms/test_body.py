"""The signals of keypoints: what changes them, and what must not."""

import numpy as np
import onnxruntime
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.transform import Rotation

from jaxtd import JaxtdError
from jaxtd.interop.onnx.convert import convert
from jaxtd.transforms.signals import geometry
from tests.annotations.tools import write_rows
from tests.inference.untrained import numbers, untrained
from tests.transforms.animals import MOUSE, SPINE, channels, kept, seen, tracks_of, walking, wandering


def in_space(points):
    """The ears stand up."""
    return np.concatenate([points, 0 * points[..., :1] + [[0], [8], [8], [2]]], -1)


def turned(rng, points):
    rotation = (
        Rotation.random(random_state=rng) if points.shape[-1] == 3 else Rotation.from_euler("z", rng.uniform(1, 5))
    )
    return points @ rotation.as_matrix()[: points.shape[-1], : points.shape[-1]]


@pytest.mark.parametrize("seed", range(12))
def test_no_camera_and_no_order_of_the_animals_changes_the_signals(seed):
    rng = np.random.default_rng(seed)
    count = 1 + seed % 3
    axes = "xyz" if seed % 2 else "xy"
    like, points = (wandering(rng, 60, count, hidden=0.1) for _ in range(2))
    like, points = (in_space(each) if "z" in axes else each for each in (like, points))
    changed = (turned(rng, points) + rng.uniform(-300, 300, len(axes)))[:, ::-1] * 10 ** rng.uniform(-3, 2)
    before, after = (
        seen(each, channels("abc"[:count], axes=axes), like, pool=1 + seed // 6) for each in (points, changed)
    )
    assert before.std() > 0.3
    np.testing.assert_allclose(after, before, atol=0.02)


@pytest.mark.parametrize("signal", ["heading", "place", "size", "identity"])
def test_each_further_signal_shows_its_own_change_and_no_other(signal):
    rng = np.random.default_rng(0)
    like, points = (wandering(rng, 40, 2) for _ in range(2))
    changes = {"heading": turned(rng, points), "place": points + 200, "size": points / 2, "identity": points[:, ::-1]}
    before = seen(points, channels("ab"), like, signals=f"body,{signal}")
    shown = {
        name
        for name, changed in changes.items()
        if np.abs(seen(changed, channels("ab"), like, signals=f"body,{signal}") - before).max() > 0.02
    }
    assert shown == ({"place", "heading"} if signal == "place" else {signal})  # The turn is about the corner.


def test_the_frame_is_that_of_the_procrustes_fit():
    tracks = tracks_of(channels([""]))
    points = wandering(np.random.default_rng(0), 30) + np.array([[0, 9], [0, 0], [0, 0], [5, 0]])
    frames = kept(tracks, points)
    body = tracks.signals.fitted([frames]).body
    frame = geometry.frame_of(tracks.signals.kinematics.poses(frames[:, None]), body)
    for number, pose in enumerate(points[:, 0]):
        centred = pose - pose.mean(0)
        axes = [axis[0, :, 0, 0, number] for axis in frame.axes]
        np.testing.assert_allclose(axes, orthogonal_procrustes(np.array(body.shape), centred)[0], atol=1e-4)
        assert frame.size[..., number].item() == pytest.approx(np.sqrt(np.square(centred).sum(1).mean()), 1e-4)


def test_a_straight_spine_shows_which_way_it_circles_unless_sides_are_dropped():
    rng = np.random.default_rng(0)
    like = walking(rng, np.full(50, 4), rng.normal(0, 0.1, 50), SPINE)
    left, right = (walking(rng, np.full(9, 4), np.full(9, turn), SPINE) for turn in (0.1, -0.1))

    def difference(**data):
        return np.abs(seen(left, channels([""]), like, **data) - seen(right, channels([""]), like, **data)).max()

    assert difference() > 1 and difference(flip=True) < 0.02


def test_coming_back_into_view_is_no_jump_but_a_sparse_track_still_shows_its_speed():
    rng = np.random.default_rng(0)
    like = wandering(rng, 50)
    slow, fast = (walking(rng, np.full(40, speed), np.zeros(40)) for speed in (2, 6))
    names = channels([""])
    slow[10:30] = fast[10:30] = np.nan
    np.testing.assert_allclose(seen(slow, names, like)[29], seen(fast, names, like)[29], atol=0.02)
    slow[::2] = fast[::2] = np.nan
    assert np.abs(seen(slow, names, like)[4] - seen(fast, names, like)[4]).max() > 0.5


def test_the_corners_of_the_arena_are_no_part_of_the_body():
    rng = np.random.default_rng(0)
    corners = rng.normal([[0, 0], [600, 0], [600, 600]], 0.5, (200, 3, 2))
    tracks = tracks_of(channels([""], 7))
    body = tracks.signals.fitted([kept(tracks, np.concatenate([wandering(rng, 200)[:, 0], corners], 1))]).body
    assert body.has_point == (True,) * 4 + (False,) * 3
    assert body.size == pytest.approx(np.sqrt(np.square(MOUSE - MOUSE.mean(0)).sum(1).mean()), 0.05)


def test_a_subject_sees_only_its_nearest_other():
    rng = np.random.default_rng(0)
    like, points = (wandering(rng, 30, 3) for _ in range(2))
    points[:, 2] += 5000
    alone = points.copy()
    alone[:, 2] = np.nan
    names = channels(["subject", "other1", "other2"])
    first, *same, swapped = (
        seen(each, names, like, per_animal=True) for each in (points, points[:, [0, 2, 1]], alone, points[:, [1, 0, 2]])
    )
    np.testing.assert_allclose(same, [first, first], atol=1e-4)
    assert np.abs(swapped - first).max() > 1


@pytest.mark.parametrize(("points", "hidden"), [(1, 0.2), (2, 0.5), (4, 1.0)])
def test_few_points_or_none_give_finite_signals(points, hidden):
    rows = wandering(np.random.default_rng(0), 20, 2, hidden)[:, :, :points]
    assert np.isfinite(seen(rows, channels("ab", points), rows, signals="body,heading,place,pixels,size")).all()


def predictor_for(names, like, **data):
    data = {"signals": "body", "rate": 20, "fps": 10, "pool": 2, "frames": 8} | data
    tracks = tracks_of(names, **data)
    chosen = {f"data.{key}": value for key, value in data.items()}
    chosen |= {"data.tracks": True, "data.channels": names, "model.encoder": "none", "task.per_frame": True}
    scales = tracks.signals.fitted([kept(tracks, like)])
    return untrained(chosen, preprocessing=scales, frame_spacing=0.1, frame_stride=2)


def answers(predictor, names, points):
    path = write_rows("new.csv", [names, *points.reshape(len(points), -1)])
    return np.array([numbers(each) for each in predictor.predict(path)])


def test_the_animals_names_change_no_prediction_and_a_further_animal_is_named(capsys):
    points = wandering(np.random.default_rng(0), 40, 3)
    pair = points[:, :2]
    predictor = predictor_for(channels(["track_0", "track_1"]), pair)
    expected = answers(predictor, channels(["track_0", "track_1"]), pair)
    assert expected.std(0).min() > 0.01
    for names in (["track_1", "track_0"], ["black", "white"], ["track_1", "track_7"]):
        np.testing.assert_allclose(answers(predictor, channels(names), pair / 3), expected, atol=2e-3)
    assert "leaves out" not in capsys.readouterr().err
    np.testing.assert_allclose(answers(predictor, channels(["track_0", "track_1", "x9"]), points), expected, atol=1e-5)
    assert "leaves out x9" in capsys.readouterr().err
    with pytest.raises(JaxtdError, match=r"lacks track_0\.p0"):
        answers(predictor_for(channels(["track_0", "track_1"]), pair, signals="identity"), channels("ab"), pair)


@pytest.mark.thorough
def test_live_input_and_an_export_agree_with_predict_in_space():
    points = in_space(wandering(np.random.default_rng(0), 48, 3, hidden=0.05))
    names = channels("abc", axes="xyz")
    predictor = predictor_for(names, points, signals="body,heading,place,pixels,size")
    rows = points.reshape(48, -1)
    expected = np.array([numbers(each) for each in predictor.predict(rows)])
    stream = predictor.stream()
    live = [each for row in rows if (each := stream.push(row))]
    np.testing.assert_allclose([numbers(each) for each in live[:16]], expected[:32:2], atol=1e-4)
    network = predictor._network
    weights = {name: np.asarray(array) for name, array in network.weights.items()}
    exported = onnxruntime.InferenceSession(convert(network.record, weights, {})).run(None, predictor.inputs(rows[:16]))
    np.testing.assert_allclose(exported[0][0], [numbers(each) for each in predictor.predict(rows[:16])][::2], atol=1e-3)
