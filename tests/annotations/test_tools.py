"""What BORIS, Label Studio and ELAN say of their own labels, and formats that are not read."""

import json
from pathlib import Path

import numpy as np
import pytest

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.read import read_clips
from tests.annotations import tools
from tests.annotations.tools import box, choice, frames_of, observation, task, timeline, video

GROOM, REAR = {"groom": [(20, 39)]}, {"rear": [(70, 79)]}
BORIS = pytest.mark.parametrize(
    "boris",
    [
        lambda *each: tools.boris_aggregated("l.csv", *each),
        lambda *each: tools.boris_tabular("l.tsv", *each),
        lambda *each: tools.boris_project("l.boris", *each),
    ],
    ids=["aggregated", "tabular", "project"],
)
STUDIO = pytest.mark.parametrize(
    "studio",
    [
        lambda *each: tools.studio_json("l.json", *each),
        lambda *each: tools.studio_min("l.json", *each),
        lambda *each: tools.studio_csv("l.csv", *each),
    ],
    ids=["JSON", "JSON-MIN", "CSV"],
)


@pytest.fixture(autouse=True)
def two_videos(in_own_folder):
    video("a.mov")
    video("b.mov")


@BORIS
def test_a_file_without_events_keeps_its_place_in_an_observation(boris):
    video("c.mov")
    lengths = dict.fromkeys(("C:/lab/a.mov", "C:/lab/b.mov", "C:/lab/c.mov"), 10)
    found, _ = frames_of(boris(observation("day", lengths, [("groom", 12, 14), ("rear", 19, 28)])))
    assert found == {"a.mov": {}, "b.mov": GROOM | {"rear": [(90, 99)]}, "c.mov": {"rear": [(0, 79)]}}


@BORIS
def test_an_offset_is_taken_off_rows_whose_file_boris_did_not_find(boris):
    path = boris(observation("day", {"a.mov": 10}, [("groom", 2, 4), ("rear", 7, 8)], offset=4))
    assert frames_of(path) == ({"a.mov": GROOM | REAR}, "")


@BORIS
def test_a_players_clock_starts_with_the_sound(boris):
    video("a.mov", 0.8 + np.arange(100) / 10)
    path = boris(observation("day", {"a.mov": 10.8}, [("groom", 2.8, 4.8)]))
    assert frames_of(path) == ({"a.mov": GROOM}, "")
    assert [clip.media.name.rpartition("/")[2] for clip in read_clips(path, DataConfig()).clips] == ["a.mov#t=2,4"]


def test_a_plain_list_is_warned_of_a_late_picture():
    video("a.mov", 0.8 + np.arange(100) / 10)
    found, notes = frames_of(tools.write_text("l.csv", "path,label,start,end\na.mov,groom,2,4"))
    assert found == {"a.mov": GROOM} and "starts later than the sound" in notes and "0.8 s" in notes


@BORIS
def test_two_observations_of_a_file_need_a_choice(boris):
    path = boris(
        observation("cage Anna", {"a.mov": 10}, [("groom", 2, 4)]),
        observation("cage Ben", {"a.mov": 10}, [("rear", 7, 8)]),
        observation("other", {"b.mov": 10}, [("groom", 2, 4)]),
    )
    for coder in (None, "Carl"):
        with pytest.raises(JaxtdError, match=r"cage Anna, cage Ben\..*--data.coder 'cage Anna'"):
            frames_of(path, coder=coder)
    for coder, labels in {"cage Anna": GROOM, "ben": REAR, "Carl,*Ben": REAR, "*": GROOM | REAR}.items():
        assert frames_of(path, coder=coder)[0] == {"a.mov": labels, "b.mov": GROOM}


@BORIS
def test_evenly_spaced_points_are_not_one_long_state(boris):
    path = boris(observation("day", {"a.mov": 10}, [("lick", time, time) for time in range(10)]))
    assert frames_of(path)[0] == {"a.mov": {"lick": [(frame, frame) for frame in range(0, 100, 10)]}}


def test_what_lies_outside_an_observations_interval_is_unknown():
    path = tools.boris_project("l.boris", observation("day", {"a.mov": 10}, [("groom", 2, 4)], 5), interval=(1, 6))
    assert frames_of(path)[0] == {"a.mov": GROOM | {"?": [(0, 9), (60, 99)]}}


@STUDIO
def test_label_studios_frames_are_time_times_the_projects_rate(studio):
    video("a.mov", rate=30, frames=300)
    video("b.mov", np.delete(np.arange(240) / 24, range(48, 72)), 24)
    path = studio(task("a.mov", [timeline("groom", 145, 192)], fps=24), task("b.mov", [timeline("groom", 121, 144)]))
    with pytest.raises(JaxtdError, match=r"frames of b.mov\..*frameRate.* at 24 if.*--data.label_fps"):
        frames_of(path)
    found, _ = frames_of(path, label_fps=24)
    assert found == {"a.mov": {"groom": [(180, 239)]}, "b.mov": {"groom": [(96, 119)]}}
    assert frames_of(path, label_fps=48)[0]["a.mov"] == {"groom": [(90, 119)]}


@STUDIO
def test_a_box_shows_the_rate_that_the_project_counted_at(studio):
    counted = box()
    counted["value"]["framesCount"] = 240
    groom = timeline("groom", 49, 96)
    path = studio(task("a.mov", [groom, counted]), task("b.mov", [groom]))
    assert frames_of(path)[0] == {"a.mov": GROOM, "b.mov": GROOM}
    assert frames_of(studio(task("a.mov", [groom, counted], fps=10)))[0] == {"a.mov": GROOM}


@pytest.mark.parametrize(
    ("setting", "first", "last"), [("", 49, 96), ('frameRate="$none"', 49, 96), ('frameRate="0.2"', 11, 20)]
)
def test_a_templates_rate_outranks_the_tasks(setting, first, last):
    project = {"label_config": f'<View><Video name="video" value="$clip" {setting}/></View>'}
    data = {"original": "b.mov", "clip": "a.mov", "fps": 10}
    payload = {"annotation": {"result": [timeline("groom", first, last)]}, "task": {"data": data}, "project": project}
    assert frames_of(tools.write_text("l.json", json.dumps(payload)))[0] == {"a.mov": GROOM}


def test_frames_of_a_missing_video_go_by_the_projects_rate():
    path = tools.studio_json("l.json", task("gone.mov", [timeline("groom", 49, 96)]))
    with pytest.raises(JaxtdError, match=r"--data\.label_fps"):
        tools.rows_of(path, rate=10)
    assert tools.rows_of(path, rate=10, label_fps=24)[0] == {"gone.mov": {("", "groom", 2, 4)}}


@STUDIO
def test_the_video_that_was_played_outranks_a_path_beside_it(studio):
    data = {"path": str(Path("b.mov").absolute()), "video": "a.mov", "fps": 10}
    assert frames_of(studio((data, [[timeline("groom", 21, 40)]])))[0] == {"a.mov": GROOM}


@pytest.mark.parametrize(
    "unfinished",
    [
        {"annotations": []},
        {"annotations": [{"result": [], "was_cancelled": True}]},
        {"annotations": [{"result": [], "skipped": True}]},
        {"annotations": [], "drafts": [{"result": [timeline("rear", 71, 80)]}]},
    ],
)
def test_an_unfinished_task_is_not_background(unfinished):
    done = {"data": {"video": "a.mov", "fps": 10}, "annotations": [{"result": [timeline("groom", 21, 40)]}]}
    other = {"data": {"video": "b.mov", "fps": 10}, **unfinished}
    assert frames_of(tools.write_text("l.json", json.dumps([done, other])))[0] == {"a.mov": GROOM}
    with pytest.raises(JaxtdError, match=r"without an annotation are not used: b\.mov"):
        frames_of(tools.write_text("l.json", json.dumps([other])))


def test_a_csvs_task_without_an_annotation_has_no_label():
    header = ["annotation_id", "annotator", "id", "lead_time", "mood", "video"]
    path = tools.write_rows("l.csv", [header, [7, 1, 1, 2.5, "calm", "a.mov"], ["", "", 2, "", "wild", "b.mov"]])
    assert [clip.label for clip in read_clips(path, DataConfig()).clips] == ["calm"]


def test_a_webhook_has_its_projects_rate():
    project = {"label_config": '<View><Video name="video" value="$video" frameRate="5"/></View>'}
    payload = {"annotation": {"result": [timeline("groom", 11, 20)]}, "task": {"data": {"video": "a.mov"}}}
    assert frames_of(tools.write_text("l.json", json.dumps(payload | {"project": project}))) == ({"a.mov": GROOM}, "")


@STUDIO
def test_the_same_annotator_is_taken_from_every_export(studio):
    path = studio(task("a.mov", [timeline("groom", 21, 40)], [timeline("rear", 71, 80)], fps=10))
    found, notes = frames_of(path)
    assert found == {"a.mov": GROOM} and "a.mov (1, 2). Choose with --data.coder" in notes
    assert frames_of(path, coder="2")[0] == {"a.mov": REAR}
    with pytest.raises(JaxtdError, match=r"annotators .* are 1, 2"):
        frames_of(path, coder="3")


@STUDIO
def test_label_studios_other_results(studio):
    seconds = task("b.mov", [tools.segment("rear", 7, 8)], duration=10)
    found, notes = frames_of(studio(task("a.mov", [box()]), seconds))
    assert found == {"b.mov": REAR} and "not used: a.mov" in notes
    copied = task("a.mov", [timeline("groom", 21, 40), box(), box("behaviour", "timelinelabels", "timelinelabels")])
    assert frames_of(studio(copied, seconds))[0] == {"a.mov": GROOM, "b.mov": REAR}
    assert frames_of(studio(task("a.mov", []), seconds))[0] == {"a.mov": {}, "b.mov": REAR}


@STUDIO
def test_two_controls_are_named(studio):
    path = studio(task("a.mov", [timeline("groom", 21, 40), choice("quality", "sharp")], fps=10))
    with pytest.raises(JaxtdError, match=r"controls: behaviour, quality. Choose with --data.columns label=behaviour"):
        frames_of(path)
    assert frames_of(path, columns="label=behaviour")[0] == {"a.mov": GROOM}
    path = studio(task("a.mov", [choice("behaviour", "groom"), choice("quality", "sharp")]))
    with pytest.raises(JaxtdError, match="controls: behaviour, quality") as refusal:
        read_clips(path, DataConfig())
    assert "multilabel" not in str(refusal.value)
    assert [clip.label for clip in read_clips(path, DataConfig(columns="label=quality")).clips] == ["sharp"]


@STUDIO
def test_uploads_are_found_by_the_names_that_they_had(studio):
    video("cage 1.mov")
    video("day/cage (2).mov")
    groom = [timeline("groom", 21, 40)]
    path = studio(*(task(f"/data/upload/3/0a1b2c3{n}-cage_{n}.mov", groom, fps=10) for n in (1, 2)))
    assert frames_of(path)[0] == {"cage 1.mov": GROOM, "day/cage (2).mov": GROOM}
    video("cage_1.mov")
    with pytest.raises(JaxtdError, match="could also be"):
        frames_of(path)


@pytest.mark.parametrize("form", ["ss.msec", "hh:mm:ss.ms", "msec"])
def test_elans_headers_give_the_unit(form):
    path = tools.elan_text("l.txt", {"Behaviour": [("groom", 2.5, 4)], "Video": []}, [form], by_tier=True)
    Path(path).write_text(Path(path).read_text().removesuffix("\n") + "a.mov\n")
    assert frames_of(path) == ({"a.mov": {"groom": [(25, 39)]}}, "")
    (clip,) = read_clips(path, DataConfig(columns=f"start=Begin Time - {form},end=End Time - {form}")).clips
    assert clip.media.timeline().seconds == pytest.approx(1.5)


@pytest.mark.parametrize(
    "elan",
    [
        lambda tiers: tools.eaf("a.eaf", "a.mov", tiers),
        lambda tiers: tools.elan_text("a.txt", tiers),
        lambda tiers: tools.elan_text("a.txt", tiers, by_tier=True),
    ],
)
def test_two_tiers_are_named(elan):
    path = elan({"Anna": [("groom", 2, 4)], "Ben": [("rear", 7, 8)]})
    with pytest.raises(JaxtdError, match=r"tiers: Anna, Ben. Choose with --data.columns label=Anna"):
        frames_of(path)
    assert frames_of(path, columns="label=Ben")[0] == {"a.mov": REAR}
    assert frames_of(path, columns="label=Anna,Ben")[0] == {"a.mov": GROOM | REAR}


@pytest.mark.parametrize(
    "elan", [lambda tiers: tools.eaf("a.eaf", "a.mov", tiers), lambda tiers: tools.elan_text("a.txt", tiers)]
)
def test_text_on_a_labels_tier_is_a_remark_unless_it_is_another_label(elan):
    tiers = {"groom": [("x", 1, 2), ("fast", 2, 3), ("Rear", 5, 6)], "rear": [("x", 7, 8)]}
    found, notes = frames_of(elan(tiers))
    assert found == {"a.mov": {"groom": [(10, 29)], "rear": [(50, 59), (70, 79)]}} and "not used: fast" in notes


def test_a_tiers_vocabulary_declares_its_labels():
    document = Path(tools.eaf("l.eaf", "a.mov", {"Behaviour": [("groom", 2, 4)]})).read_text()
    entries = (
        f'<CV_ENTRY_ML CVE_ID="{x}"><CVE_VALUE LANG_REF="und">{x}</CVE_VALUE></CV_ENTRY_ML>' for x in ("groom", "dig")
    )
    vocabulary = f'<CONTROLLED_VOCABULARY CV_ID="ethogram">{"".join(entries)}</CONTROLLED_VOCABULARY>'
    linked = f'TIME_ALIGNABLE="true" CONTROLLED_VOCABULARY_REF="ethogram"/>{vocabulary}'
    assert tools.rows_of(tools.write_text("l.eaf", document.replace('TIME_ALIGNABLE="true"/>', linked)))[1] == [
        "dig",
        "groom",
    ]


def test_a_dependent_tier_has_its_parents_times():
    document = Path(tools.eaf("l.eaf", "a.mov", {"bouts": [("", 2, 4)]})).read_text()
    child = '<REF_ANNOTATION ANNOTATION_ID="r" ANNOTATION_REF="a2"><ANNOTATION_VALUE>groom</ANNOTATION_VALUE>'
    tier = f'<TIER PARENT_REF="bouts" TIER_ID="kind"><ANNOTATION>{child}</REF_ANNOTATION></ANNOTATION></TIER>'
    tools.write_text("l.eaf", document.replace("</TIER>", f"</TIER>{tier}"))
    assert frames_of("l.eaf", columns="label=kind")[0] == {"a.mov": GROOM}


@pytest.mark.parametrize("entity", ['"groom"', 'SYSTEM "secret.txt"'])
def test_entities_are_not_expanded(entity):
    tools.write_text("secret.txt", "groom")
    document = Path(tools.eaf("l.eaf", "a.mov", {"Behaviour": [("LABEL", 2, 4)]})).read_text()
    declared = f"<!DOCTYPE ANNOTATION_DOCUMENT [<!ENTITY e {entity}>]>\n<ANNOTATION_DOCUMENT "
    tools.write_text("l.eaf", document.replace("<ANNOTATION_DOCUMENT ", declared).replace("LABEL", "&e;"))
    with pytest.raises(JaxtdError, match="entities, which are not expanded"):
        frames_of("l.eaf")


@pytest.mark.parametrize(
    ("name", "content", "tool"),
    [
        ("l.csv", '# Exported using VGG Image Annotator\n# CSV_HEADER = metadata_id\n"1_a","[""a.mov""]",2,4', "VIA"),
        ("l.json", '{"project": {}, "config": {}, "attribute": {}, "file": {}, "metadata": {}}', "VIA"),
        ("l.xml", '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n  <version>1.1</version>', "CVAT"),
        ("l.xml", "<events><event/></events>", "XML"),
        ("a.srt", "1\n00:00:02,000 --> 00:00:04,000\ngroom\n", "subtitles"),
    ],
)
def test_a_format_that_is_not_read_is_named(name, content, tool):
    with pytest.raises(JaxtdError, match=f"{tool}.*which is not read as labels. .*(CSV|ELAN)"):
        frames_of(tools.write_text(name, content))
