"""Which columns of a plain table hold the labels, and lists as people and their programs save them."""

import math
import os

import pytest

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.read import Labels, read_clips
from jaxtd.annotations.table import ANY_TASK, LabelType
from jaxtd.selection import job
from tests.annotations.tools import video, write_text

SEVERAL = LabelType(several=True)
CELLS = {
    "flag": ["1", "0", "1", "0"],
    "other flag": ["0", "1", "1", "0"],
    "number": ["0.5", "2", "3", "7"],
    "mistyped": ["0.5", "2*", "3", "7"],
    "word": ["good", "bad", "good", "bad"],
    "finer word": ["sit", "run", "lie", "run"],
    "percent": ["12.5%", "20%", "3%", "7%"],
    "count": ["1", "2", "3", "4"],
}


def listed(**kinds):
    rows = zip(["a.mp4", "b.mp4", "c.mp4", "d.mp4"], *(CELLS[kind] for kind in kinds.values()))
    return write_text("l.csv", "\n".join(map(",".join, [("path", *kinds), *rows])))


def predicted(path):
    """The columns that are taken when no task is given."""
    _, listing = next(Labels.read(DataConfig(path=path)).fitting(ANY_TASK.label_types))
    return [name for name, role in listing.columns.items() if role in ("label", "target")]


@pytest.mark.parametrize(
    "kinds",
    [
        {"score": "number", "male": "flag"},
        {"tremor": "flag", "speed": "number"},
        {"score": "number", "male": "flag", "treated": "other flag"},
        {"score": "number", "smoker": "flag", "diabetic": "other flag"},
        {"score": "number", "age": "count"},
        {"score": "mistyped", "age": "count"},
        {"outcome": "word", "male": "flag"},
        {"species": "finer word", "age": "count"},
        {"freezing": "percent", "distance": "number"},
    ],
)
def test_several_columns_that_could_be_the_label_are_refused_with_the_flag_that_chooses(kinds):
    path = listed(**kinds)
    first = next(iter(kinds))
    with pytest.raises(JaxtdError, match=f"could hold the labels: {', '.join(kinds)}.*--task.targets {first},"):
        predicted(path)
    chosen = read_clips(path, DataConfig(), LabelType(columns=(first,)))
    assert [clip.label for clip in chosen.clips] == CELLS[kinds[first]]


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        ({"label": "number", "male": "flag"}, ["label"]),
        ({"diagnosis": "flag", "smoker": "other flag", "age": "count"}, ["diagnosis"]),
        ({"walk": "flag", "eat": "other flag", "age": "count"}, ["walk", "eat"]),
        ({"valence": "number", "arousal": "count", "male": "flag"}, ["valence", "arousal"]),
        ({"x": "number", "y": "count"}, ["x", "y"]),
        ({"trial": "count", "score": "number", "sex": "word", "notes": "word"}, ["score"]),
        ({"activity": "word", "event": "flag"}, ["activity"]),
        ({"activity": "finer word", "tags": "word"}, ["activity"]),
        ({"action": "finer word", "target": "word"}, ["action"]),
        ({"target": "flag", "diagnosis": "finer word"}, ["target"]),
        ({"fall": "flag", "age": "count", "room": "word"}, ["fall"]),
        ({"groom": "flag", "rear": "other flag", "temperature": "number"}, ["groom", "rear"]),
        ({"weight": "number", "breed": "word"}, ["weight"]),
    ],
)
def test_a_name_or_a_layout_decides(kinds, expected):
    assert predicted(listed(**kinds)) == expected


@pytest.mark.parametrize(("task", "expected"), [(SEVERAL, "male"), (LabelType(numbers=True), "score")])
def test_the_task_decides(task, expected):
    assert read_clips(listed(score="number", male="flag"), DataConfig(), task).classes == [expected]


def test_a_flag_decides_among_the_columns_of_frames_unless_it_describes_the_subject():
    rows = "a.mp4,0,0.5,1\na.mp4,1,2,1\nb.mp4,0,3,0\n"
    assert predicted(write_text("l.csv", "path,frame,speed,groom\n" + rows)) == ["groom"]
    with pytest.raises(JaxtdError, match="could hold the labels: speed, male"):
        predicted(write_text("l.csv", "path,frame,speed,male\n" + rows))


@pytest.mark.parametrize("other", ["category", "target"])
def test_a_behaviour_and_its_category_or_recipient_need_a_choice(other):
    with pytest.raises(JaxtdError, match=f"behavior, {other}.*--data.columns label=behavior"):
        predicted(listed(behavior="finer word", **{other: "word"}))


@pytest.mark.parametrize(
    "content",
    [
        ",Unnamed: 0,path,score\n0,0,a.mp4,0.5\n1,1,b.mp4,2\n",
        '"","X","path","score"\n"1",1,"a.mp4",0.5\n"2",2,"b.mp4",2\n',
        "...1,path,score\n1,a.mp4,0.5\n2,b.mp4,2\n",
        '"path" "score"\n"1" "a.mp4" 0.5\n"2" "b.mp4" 2\n',
        "| path | score |\n|---|:---|\n| a.mp4 | 0.5 |\n| b.mp4 | 2 |\n",
    ],
    ids=["pandas twice", "write.csv twice", "readr", "write.table", "Markdown"],
)
def test_row_numbers_and_drawn_lines_say_nothing(content):
    listing = read_clips(write_text("l.csv", content), DataConfig(), LabelType(numbers=True))
    assert [clip.values for clip in listing.clips] == [[("score", 0.5)], [("score", 2)]]
    assert not listing.notes


def test_the_numbers_that_pandas_gives_to_columns_are_no_clip():
    clips = read_clips(write_text("l.csv", "0,1\na.mp4,walk\nb.mp4,run\n"), DataConfig()).clips
    assert [clip.label for clip in clips] == ["walk", "run"]


@pytest.mark.parametrize(
    ("yes", "no", "value"),
    [("WAHR", "FALSCH", 0), ("VRAI", "FAUX", 0), ("x", "", 0), ("✓", "", 0), ("1", "#¡REF!", math.nan)],
)
def test_flags_in_other_words(yes, no, value):
    path = write_text("l.csv", f"path;walk;eat\na.mp4;{yes};1\nb.mp4;{no};0\n")
    clips = read_clips(path, DataConfig(), SEVERAL).clips
    assert [dict(clip.values)["walk"] for clip in clips] == pytest.approx([1, value], nan_ok=True)


def test_a_mistyped_flag_does_not_hide_its_column():
    with pytest.raises(JaxtdError, match="line 4: 'o' is neither 0 nor 1"):
        predicted(write_text("l.csv", "path,walk,eat\na.mp4,1,0\nb.mp4,0,1\nc.mp4,1,o\n"))


@pytest.mark.parametrize("times", ["1.5 sec,90 sec", "0m1.5s,1 min 30 s", "0 days 00:00:01.500000,0 days 00:01:30"])
def test_times_with_units_in_their_cells(times):
    (clip,) = read_clips(write_text("l.csv", f"path,label,from,to\na.mp4,walk,{times}"), DataConfig()).clips
    assert os.path.basename(clip.media.name) == "a.mp4#t=1.5,90"


def test_hours_of_the_day_are_no_span():
    path = write_text("l.csv", "path,label,Start time,End time\na.mp4,walk,2:30 PM,2:35 PM")
    assert read_clips(path, DataConfig()).clips[0].media.name.endswith("a.mp4")


@pytest.mark.parametrize(("start", "end", "other"), [("Start", "Slut", "end=none"), ("Alku", "End", "start=none")])
def test_a_span_with_half_a_name_is_refused(start, end, other):
    path = write_text("l.csv", f"Video;Label;{start};{end}\na.mp4;walk;1,5;3\n")
    with pytest.raises(JaxtdError, match=f"start={start},end={end}.*{other}"):
        read_clips(path, DataConfig())
    assert read_clips(path, DataConfig(columns=f"start={start},end={end}")).clips[0].media.name.endswith("#t=1.5,3")
    assert len(read_clips(path, DataConfig(columns=other)).clips) == 1


@pytest.mark.parametrize(("names", "span"), [("von;bis", "1.5,3"), ("Début;Fin", "1.5,3"), ("Start;Dauer", "1.5,4.5")])
def test_a_span_in_another_language(names, span):
    (clip,) = read_clips(write_text("l.csv", f"Video;Label;{names}\na.mp4;walk;1,5;3\n"), DataConfig()).clips
    assert os.path.basename(clip.media.name) == f"a.mp4#t={span}"


def test_two_measurements_that_only_differ_in_size_are_no_span():
    def rows(gap):
        return "".join(f"{n // 2}.mp4,{'ab'[n % 2]},{n},{n + gap}\n" for n in range(12))

    clips = read_clips(write_text("l.csv", "path,label,x,z\n" + rows(50)), DataConfig(), SEVERAL).clips
    assert [clip.values for clip in clips] == [[("a", 1), ("b", 1)]] * 6
    with pytest.raises(JaxtdError, match="start=x,end=z"):
        read_clips(write_text("l.csv", "path,label,x,z\n" + rows(2)), DataConfig(), SEVERAL)


def test_the_only_column_to_predict_is_no_end():
    assert predicted(write_text("l.csv", "path,start,count\na.mp4,1,20\nb.mp4,2,35\n")) == ["count"]


@pytest.mark.parametrize("second", ["a.mp4", "b.mp4"])
@pytest.mark.parametrize(
    ("name", "cell"),
    [("time", "0:01-0:03"), ("Zeit", "0:01 – 0:03; 0:05 – 0:07"), ("frames", "10-30"), ("bout", "1.5 to 3 s")],
)
def test_ranges_in_one_cell_are_not_passed_over(name, cell, second):
    path = write_text("l.csv", f"path,label,{name}\na.mp4,walk,{cell}\n{second},eat,{cell}\n")
    with pytest.raises(JaxtdError, match=f"line 2: the {name} is '{cell}'.*--data.columns start=none"):
        predicted(path)
    clips = read_clips(path, DataConfig(columns="start=none"), SEVERAL).clips
    assert [name for clip in clips for name, _ in clip.values] == ["walk", "eat"]


def test_a_range_in_a_videos_own_table_is_no_label_of_one_frame():
    write_text("set/a.mp4", "")
    write_text("set/a.csv", "behavior,interval\nwalk,0:01-0:03\n")
    with pytest.raises(JaxtdError, match="line 2: the interval is '0:01-0:03'"):
        predicted("set")


@pytest.mark.parametrize(("name", "cell"), [("age group", "20-30"), ("time", "2026-01-05"), ("slot", "9:00-10:00")])
def test_other_ranges_are_no_times(name, cell):
    assert predicted(write_text("l.csv", f"path,label,{name}\na.mp4,walk,{cell}\nb.mp4,eat,{cell}\n")) == ["label"]


def labelled(*labels):
    rows = "".join(f"{n}.mp4;{label}\n" for n, label in enumerate(labels))
    return Labels.read(DataConfig(path=write_text("l.csv", "path;label\n" + rows)))


@pytest.mark.parametrize("form", ["{}%", "{} %", "{} cm", "{}m/s", "{} °C", "${}"])
def test_measurements_with_a_unit_are_numbers(form):
    label_type, listing = next(labelled(*map(form.format, ["12,5", "20", "-3"])).fitting(ANY_TASK.label_types))
    assert label_type.numbers
    assert [clip.values for clip in listing.clips] == [[("label", 12.5)], [("label", 20)], [("label", -3)]]


def test_a_few_levels_that_recur_are_classes():
    label_type, listing = next(labelled(*["0.5 mg", "5 mg", "50 mg"] * 2).fitting(ANY_TASK.label_types))
    assert label_type == LabelType()
    assert [clip.label for clip in listing.clips] == ["0.5 mg", "5 mg", "50 mg"] * 2
    assert "--task.kind regress" in listing.notes[0]


def test_a_measurement_in_another_unit_is_refused():
    labels = labelled("12 cm", "15 cm", "1.2 m", "30 cm")
    with pytest.raises(JaxtdError, match=r"line 4: '1.2 m' is not written like '12 cm'"):
        job.read({"data.path": labels.data.path}, labels)


def test_inspect_takes_the_task_that_train_would(call):
    for name in "abcd":
        video(f"{name}.mp4")
    (facts,) = call("inspect", listed(score="number"), "--json")
    assert facts["targets"] == {"score": {"min": 0.5, "median": 2.5, "max": 7}}
