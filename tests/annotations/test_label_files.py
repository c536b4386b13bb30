"""A label file for each video."""

import pytest

from jaxtd import JaxtdError
from tests.annotations import tools
from tests.annotations.tools import frames_of, video, write_text

GROOM, SPANS = {"groom": [(20, 39)]}, "start,end,label\n2,4,groom\n"


def lines(frames=100, every=1):
    return "".join("groom\n" if 20 <= n < 40 else "background\n" for n in range(0, frames, every))


@pytest.mark.parametrize(
    ("file", "path", "labels"),
    [
        ("set/videos/cage_1.csv", "set", None),
        ("set/videos/Cage_1.mov.csv", "set/videos", None),
        ("set/videos/cage_1_labels.csv", "set/videos/*.mov", None),
        ("set/videos/cage_1.txt", "set/videos/cage_1.mov", None),
        ("set/videos/cage_1.csv", "set/videos/cage_1.csv", None),
        ("set/annotations/cage_1.csv", "set", None),
        ("sheets/cage_1 by Anna.csv", "set", "sheets"),
        ("sheets/labels-cage_1.csv", "set/videos", "sheets/*.csv"),
    ],
)
def test_a_label_file_is_matched_by_name(file, path, labels):
    for name in ("cage", "cage_1", "cage_10"):
        video(f"set/videos/{name}.mov", frames=50)
    write_text(file, SPANS)
    found, notes = frames_of(path, labels=labels)
    assert found == {"set/videos/cage_1.mov": GROOM}
    assert ("without a label file are not used" in notes) == ("cage_1" not in path)


def test_another_videos_file_is_not_taken():
    video("set/cage.mov")
    write_text("labels/cage_2.csv", SPANS)
    with pytest.raises(JaxtdError, match="None of the label files"):
        frames_of("set", labels="labels")


def test_videos_of_one_name_go_by_their_folders():
    for name in ("m1", "m2"):
        video(f"set/{name}/video.mov")
    write_text("labels/m1/video.csv", SPANS)
    write_text("labels/m2/video.csv", "start,end,label\n")
    assert frames_of("set", labels="labels")[0] == {"set/m1/video.mov": GROOM, "set/m2/video.mov": {}}
    write_text("set/m2/labels.csv", SPANS)
    assert frames_of("set")[0] == {"set/m2/video.mov": GROOM}
    write_text("labels/video.csv", SPANS)
    with pytest.raises(JaxtdError, match="could be the labels of"):
        frames_of("set", labels="labels")


def test_two_coders_folders_need_a_choice():
    video("set/a.mov")
    write_text("labels/anna/a.csv", SPANS)
    write_text("labels/ben/a.csv", SPANS.replace("4", "5"))
    with pytest.raises(JaxtdError, match=r"anna/a.csv, ben/a.csv"):
        frames_of("set", labels="labels")
    assert frames_of("set", labels="labels", coder="anna")[0] == {"set/a.mov": GROOM}


@pytest.mark.parametrize("kind", ["classify", "multilabel"])
@pytest.mark.parametrize("inside", ["", "/DATA"])
def test_a_deepethogram_project(kind, inside):
    flags = {"groom": [0] * 20 + [1] * 20 + [0] * 10 + [-1] * 50, "stop": [1] * 5 + [0] * 45 + [-1] * 50}
    for name in ("cage1", "cage2"):
        video(f"{tools.deepethogram('project', name, flags)}/{name}.mov")
    found, _ = frames_of(f"project{inside}", kind)
    assert list(found.values()) == [GROOM | {"stop": [(0, 4)], "?": [(50, 99)]}] * 2


@pytest.mark.parametrize(
    ("content", "unknown"),
    [
        (lines(50), [(50, 99)]),
        ("label\n" + lines(), None),
        (lines().replace("background\n", "\n", 3), [(0, 2)]),
        (lines().replace("background\n", "-1\n", 3), [(0, 2)]),
        ("groom\n" + lines().replace("background", "0").replace("groom", "1"), None),
        ('Cage 1,\n"groom","rear"\n' + lines().replace("background", '"0","0"').replace("groom", '"1","0"'), None),
        ("groom,rear\n\n" + lines().replace("background", "0.0e+00,0").replace("groom", "1.0e+00,0"), None),
        ("20-39 groom\n", None),
        ("groom,2,4\n", None),
        ("0:02;0:04;groom\n", None),
    ],
)
def test_what_a_label_file_may_hold(content, unknown):
    video("set/a.mov")
    write_text("set/a.txt", content)
    assert frames_of("set")[0] == {"set/a.mov": GROOM | ({"?": unknown} if unknown else {})}


def test_labels_that_were_counted_at_another_rate():
    for name, frames in (("a", 60), ("b", 100)):
        video(f"set/{name}.mov", frames=frames)
        write_text(f"set/{name}.txt", lines(frames, every=2))
    with pytest.raises(JaxtdError, match=r"same proportion.*--data.label_fps 5"):
        frames_of("set")
    assert frames_of("set", label_fps=5)[0] == {"set/a.mov": GROOM, "set/b.mov": GROOM}
    write_text("set/a.txt", lines(75))
    with pytest.raises(JaxtdError, match="60 frames, but labels for 75"):
        frames_of("set/a.mov")


def test_files_without_a_header_are_all_in_one_unit():
    for name, content in (("a", "20 39 groom"), ("b", "2 8 groom")):
        video(f"set/{name}.mov")
        write_text(f"set/{name}.txt", content)
    with pytest.raises(JaxtdError, match=r"look like seconds, but .* like frames"):
        frames_of("set")
    found, _ = frames_of("set", columns="start_frame=1,end_frame=2,label=3")
    assert found == {"set/a.mov": GROOM, "set/b.mov": {"groom": [(2, 8)]}}


@pytest.mark.parametrize("kind", ["classify", "multilabel"])
def test_captions_are_no_labels(kind):
    for name in ("fall/a", "walk/b"):
        video(f"set/{name}.mov", frames=5)
        write_text(f"set/{name}.txt", f"A person in {name}.\nFilmed indoors.")
    assert frames_of("set", kind)[0] == {"set/fall/a.mov": {"fall": [(0, 4)]}, "set/walk/b.mov": {"walk": [(0, 4)]}}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "1,2.0,4.0,groom\n"),
        ("a.txt", "1-20 background\n21-40 groom\n41-100 background\n"),
        ("a.csv", '"","groom"\n' + "".join(f'"{n + 1}",{int(20 <= n < 40)}\n' for n in range(100))),
        ("a_groom.csv", "start,end\n2,4\n"),
        ("a.csv", "frame,groom,coder\n" + "".join(f"{n},{int(20 <= n < 40)},Anna\n{n},1,Ben\n" for n in range(100))),
    ],
)
def test_other_layouts(name, content):
    video("set/a.mov")
    write_text(f"labels/{name}", content)
    assert frames_of("set", "classify", labels="labels", coder="Anna")[0] == {"set/a.mov": GROOM}


def test_a_coder_who_saw_nothing_is_a_coder():
    video("set/a.mov")
    write_text("labels/anna/a.csv", SPANS)
    write_text("labels/ben/a.csv", "start,end,label\n")
    with pytest.raises(JaxtdError, match="2 coders"):
        frames_of("set", labels="labels")


def test_all_files_of_elan_are_read_from_the_same_tier():
    for name, tier in (("a", "behaviour"), ("b", "notes")):
        video(f"set/{name}.mov")
        tools.eaf(f"set/{name}.eaf", f"{name}.mov", {tier: [("groom", 2, 4)]})
    with pytest.raises(JaxtdError, match=r"tier notes, but .* tier behaviour"):
        frames_of("set")
    assert frames_of("set", columns="label=behaviour")[0] == {"set/a.mov": GROOM}
