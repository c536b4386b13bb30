"""The same poses in each tracker's layout."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from jaxtd import JaxtdError
from jaxtd.media import keypoints
from jaxtd.media.opening import media_of
from jaxtd.media.series import Series
from tests.making import FIXTURES
from tests.media.test_series import read
from tests.transforms.animals import tracks_of

NODES = ["nose", "ear", "tail"]
FRAMES = [3, 4, 5, 8, 9]


def poses(frames=10):
    """`[frames, animals, keypoints, 3]`. The animals are far apart."""
    points = np.random.default_rng(0).uniform([100, 100, 0.5], [140, 140, 1], (frames, 2, 3, 3)).round(2)
    points[:, 1, :, :2] += 300
    return points.astype(np.float32)


def read_poses(path, animals=("track_0.", "track_1."), nodes=NODES):
    timeline, rows = read(path)
    names = [f"{animal}{node}.{part}" for animal in animals for node in nodes for part in ("x", "y", "likelihood")]
    assert sorted(keypoints.among(timeline.channels)) == sorted(names)
    return rows[:, list(map(timeline.channels.index, names))].reshape(len(rows), len(animals), 3, 3)


def only_at(frames, points):
    expected = np.full_like(points, np.nan)
    expected[frames] = points[frames]
    return expected


def named(points, spelling):
    return {
        spelling.format(node, part): value for node, point in zip(NODES, points) for part, value in zip("xyp", point)
    }


def as_sleap(points):
    return {name.replace(".p", ".score"): value for name, value in named(points, "{}.{}").items()}


def sleap_rows(points, frames=FRAMES, name="track_{}"):
    return [
        {"track": name.format(n), "frame_idx": t, "instance.score": 0.9, **as_sleap(points[t, n])}
        for t in frames
        for n in range(2)
    ]


def deeplabcut(points):
    levels = [["net"], ["track_0", "track_1"], NODES, ["x", "y", "likelihood"]]
    columns = pd.MultiIndex.from_product(levels, names=["scorer", "individuals", "bodyparts", "coords"])
    pd.DataFrame(points[FRAMES].reshape(5, -1), FRAMES, columns).to_csv("a.csv")


def sleap(points):
    pd.DataFrame(sleap_rows(points)).to_csv("a.csv", index=False)


def sorted_by_animal_in_a_spreadsheet(points):
    table = pd.DataFrame(sleap_rows(points)).sort_values("track", kind="stable")
    rows = table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    Path("a.csv").write_bytes(f"Cage 1{';' * 11}\r\n{';' * 11}\r\n{rows}Total{';58' * 11}\r\n".encode())


def sleap_ios_frames(points):
    """The tracks change their slots."""
    rows = [{"frame_idx": t} for t in FRAMES]
    for t, row in zip(FRAMES, rows):
        for slot in range(2):
            own = {"track": f"track_{(slot + t) % 2}", "track_score": None, "score": 0.9}
            own |= as_sleap(points[t, (slot + t) % 2])
            row |= {f"inst{slot}.{name}": value for name, value in own.items()}
    pd.DataFrame(rows).to_csv("a.csv", index=False)


def sleap_ios_points(points):
    rows = [
        (t, node, x, y, f"track_{n}", 0.8, 0.9, score)
        for t in FRAMES
        for n in range(2)
        for node, (x, y, score) in zip(NODES, points[t, n])
    ]
    columns = ["frame_idx", "node", "x", "y", "track", "track_score", "instance_score", "score"]
    pd.DataFrame(rows, columns=columns).to_csv("a.csv", index=False)


def side_by_side(points):
    rows = [
        {"video": "a", "frame": t} | named(points[t, 0], "track_0_{}_{}") | named(points[t, 1], "track_1_{}_{}")
        for t in FRAMES
    ]
    pd.DataFrame(rows).to_csv("a.csv", index=False)


@pytest.mark.parametrize(
    "write", [deeplabcut, sleap, sorted_by_animal_in_a_spreadsheet, sleap_ios_frames, sleap_ios_points, side_by_side]
)
def test_rows_lie_at_their_frames_in_every_layout(write):
    write(poses())
    np.testing.assert_equal(read_poses("a.csv"), only_at(FRAMES, poses()))


def test_deeplabcuts_hdf5_lies_at_its_frames_too():
    with h5py.File(shutil.copy(FIXTURES / "tracks/table.h5", "a.h5"), "r+") as file:
        file["df_with_missing/table"]["index"] = [3, 4, 5, 8, 9, 10]
    np.testing.assert_equal(read("a.h5")[1][:, 0], [np.nan] * 3 + [0, 100, 200] + [np.nan] * 2 + [300, 400, 500])


def test_simba_numbers_its_animals_after_the_keypoints():
    rows = [named(pair[0], "{}_1_{}") | named(pair[1], "{}_2_{}") for pair in poses()]
    table = pd.DataFrame(rows)
    levels = [["IMPORTED_POSE"], ["IMPORTED_POSE"], table.columns]
    table.columns = pd.MultiIndex.from_product(levels, names=("scorer", "bodypart", "coords"))
    table.to_csv("a.csv")
    np.testing.assert_equal(read_poses("a.csv", ("1.", "2.")), poses())


def test_untracked_animals_are_told_apart_by_their_order():
    pd.DataFrame(sleap_rows(poses(), name="")).to_csv("a.csv", index=False)
    np.testing.assert_equal(read_poses("a.csv", ("untracked_0.", "untracked_1.")), only_at(FRAMES, poses()))


def write_analysis(points, axes, names):
    usual = ["frame", "track", "node", "xy"]
    with h5py.File("a.h5", "w") as file:
        file["tracks"] = points[..., :2].transpose([usual.index(axis) for axis in axes])
        file["tracks"].attrs["dims"] = json.dumps(axes)
        file["point_scores"] = points[..., 2].transpose([usual.index(axis) for axis in axes if axis != "xy"])
        file["node_names"] = np.bytes_(NODES)
        file["track_names"] = np.bytes_(names)
    return "a.h5"


@pytest.mark.parametrize("axes", [["frame", "track", "node", "xy"], ["track", "xy", "node", "frame"]])
def test_a_new_track_continues_the_nearest_that_was_lost(axes):
    broken = np.full((10, 4, 3, 3), np.nan, np.float32)
    broken[:6, :2] = poses()[:6]
    broken[6:9, 2:] = poses()[6:9, ::-1]
    path = write_analysis(broken, axes, [f"track_{n}" for n in range(4)])
    np.testing.assert_equal(read_poses(path), only_at(range(9), poses()))


def test_animals_that_a_person_named_stay_apart():
    points = poses()
    points[:5, 0] = points[5:, 1] = np.nan
    path = write_analysis(points, ["track", "xy", "node", "frame"], ["mother", "stranger"])
    np.testing.assert_equal(read_poses(path, ("mother.", "stranger.")), points)


@pytest.mark.parametrize(
    ("names", "channels", "is_noted"),
    [
        ("nose_x,nose_y,nose_z,nose_visibility", "nose.x,nose.y,nose.z,nose.likelihood", False),
        ("x0,y0,z0,v0", "0.x,0.y,0.z,0.likelihood", False),
        ("NoseX,NoseY,TailX,TailY", "Nose.x,Nose.y,Tail.x,Tail.y", False),
        ("X head (cm),Y head (cm)", "head.x,head.y", False),
        ("head,,tail,\nx,y,x,y", "head.x,head.y,tail.x,tail.y", False),
        ("acc_x,acc_y,acc_z", "acc_x,acc_y,acc_z", False),
        ("x,y,z", "x,y,z", False),
        ("back_x,back_y,back_z,thigh_x,thigh_y,thigh_z", "back_x,back_y,back_z,thigh_x,thigh_y,thigh_z", True),
    ],
)
def test_keypoints_are_never_taken_for_sensors_in_silence(names, channels, is_noted):
    row = ",".join(["0.5"] * len(channels.split(",")))
    Path("a.csv").write_text(f"{names}\n{row}\n{row}\n")
    timeline, _ = read("a.csv")
    assert ",".join(timeline.channels) == channels and ("read as sensors" in timeline.note) == is_noted


def test_a_run_that_took_landmarks_for_sensors_gets_them_as_they_are():
    Path("a.csv").write_text("frame,nose_x,nose_y,nose_z,nose_visibility\n0,0,0,0,0.5\n1,1,2,3,0.5\n")
    series = Series("a.csv", asked=("nose_x", "nose_y", "nose_z", "nose_visibility"))
    assert series.timeline().channels == series.asked
    np.testing.assert_equal(list(series.frames(series.timeline())), [[0, 0, 0, 0.5], [1, 2, 3, 0.5]])


def test_placeholders_are_missing_but_the_middle_of_a_centred_pose_is_not():
    points = np.array([[[0, 0], [5, 6], [0, 7]], [[-1, -1], [5, 6], [7, 8]], [[0, 0], [-5, 6], [7, -8]]], float)
    expected = points.copy()
    expected[:2, 0] = np.nan
    pd.DataFrame(points.reshape(3, 6), columns=[f"{node}_{axis}" for node in NODES for axis in "xy"]).to_csv("a.csv")
    for source in (points, "a.csv"):
        np.testing.assert_equal(read(source)[1], expected.reshape(3, 6))


def test_a_long_file_is_read_across_its_blocks_and_a_fault_has_its_line():
    points = poses(9000)
    table = pd.DataFrame(points.reshape(-1, 9), columns=list(as_sleap(points[0, 0])))
    table.insert(0, "frame_idx", np.arange(18000) // 2)
    table.insert(0, "track", ["track_0", "track_1"] * 9000)
    table.to_csv("a.csv", index=False)
    np.testing.assert_equal(read_poses("a.csv"), points)
    with open("a.csv", "a") as file:
        file.write("track_0,9000,1,2,lost,4,5,6,7,8,9\n")
    with pytest.raises(JaxtdError, match="line 18002 has 'lost'"):
        media_of("a.csv").timeline()


def test_a_project_of_sleap_says_what_to_export():
    Path("a.slp").write_bytes(b"\x89HDF")
    with pytest.raises(JaxtdError, match="Export Analysis HDF5"):
        read("a.slp")


def test_animals_that_take_turns_are_told_apart_whatever_their_column_is_called():
    points = poses(30)
    rows = [
        {"time_s": t / 30, "cage_mate": "ab"[n], **named(points[t, n], "{}_{}")}
        for t in range(30)
        for n in ((0, 1), (1, 0))[t % 3 == 1]
    ]
    pd.DataFrame(rows).to_csv("a.csv", index=False)
    np.testing.assert_allclose(read_poses("a.csv", ("a.", "b.")), points)


@pytest.mark.parametrize(("axes", "message"), [("xyz", "a row for each animal or sensor"), ("xy", "track or keypoint")])
def test_rows_that_take_turns_are_never_read_as_one_signal(axes, message):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, len(axes))), columns=list(axes))
    table.assign(time_s=np.arange(60) // 2 / 50, place=["wrist", "ankle"] * 30).to_csv("a.csv", index=False)
    with pytest.raises(JaxtdError, match=message):
        read("a.csv")


@pytest.mark.parametrize(
    "names",
    [
        [f"{place}{kind}{axis}" for place in ("wrist", "ankle") for kind in ("Acc", "Gyro") for axis in "XYZ"],
        [f"{kind}{unit}_{axis}" for unit in "12" for kind in "agm" for axis in "xyz"],
    ],
)
def test_several_worn_sensors_are_no_keypoints(names):
    pd.DataFrame(np.random.default_rng(0).normal(size=(9, len(names))), columns=names).to_csv("a.csv", index=False)
    assert read("a.csv")[0].channels == tuple(names)


def test_anipose_numbers_its_frames_in_the_last_column():
    points = poses()[:, :1]
    pd.DataFrame([{**named(points[t, 0], "{}_{}"), "fnum": t} for t in FRAMES]).to_csv("a.csv", index=False)
    np.testing.assert_allclose(read_poses("a.csv", [""]), only_at(FRAMES, points))


@pytest.mark.parametrize("layout", ["deeplabcut", "columns", "rows"])
@pytest.mark.parametrize("animals", [["m1"], ["m1", "m2"]])
def test_a_dot_in_a_keypoints_name_makes_no_animal(layout, animals):
    nodes = ["nose", "left.ear", "right.ear"]
    points = poses()[:, : len(animals)]
    prefixes = [f"{animal}." for animal in animals] if animals[1:] else [""]
    written = [f"{prefix}{node}.{part}" for prefix in prefixes for node in nodes for part in ("x", "y", "likelihood")]
    if layout == "rows":
        levels = pd.MultiIndex.from_product([range(10), animals, nodes], names=["frame", "track", "node"])
        pd.DataFrame(points.reshape(-1, 3), levels, ["x", "y", "score"]).to_csv("a.csv")
    elif layout == "columns":
        pd.DataFrame(points.reshape(10, -1), columns=written).to_csv("a.csv")
    else:
        names = ["scorer", "individuals", "bodyparts", "coords"]
        levels = pd.MultiIndex.from_product([["net"], animals, nodes, ["x", "y", "likelihood"]], names=names)
        pd.DataFrame(points.reshape(10, -1), columns=levels).to_csv("a.csv")
    np.testing.assert_allclose(read_poses("a.csv", prefixes, ["nose", "left_ear", "right_ear"]), points)
    timeline, rows = read("a.csv")
    places = tracks_of(written, signals="distances").places("a.csv", timeline.channels)
    np.testing.assert_allclose(rows[:, places], points.reshape(10, -1))


@pytest.mark.parametrize(("column", "name"), [("frame", "frame_{:04}.png"), ("image", "cam2/{}.JPG"), ("", "frame{}")])
def test_rows_lie_at_the_numbers_in_their_pictures_names(column, name):
    points = poses()[:, :1]
    pd.DataFrame([{column: name.format(t), **named(points[t, 0], "{}_{}")} for t in FRAMES]).to_csv(
        "a.csv", index=False
    )
    np.testing.assert_allclose(read_poses("a.csv", [""]), only_at(FRAMES, points))
