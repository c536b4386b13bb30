import dataclasses
import shutil
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.clips import Clip
from jaxtd.data import splits
from jaxtd.media.spans import Excerpt
from jaxtd.media.video import Video
from tests.making import load

seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 6)), min_size=30, max_size=80),
    st.integers(2, 5),
    st.integers(0, 99),
)
def test_folds_cover_each_clip_once_and_keep_groups_whole(groups, folds, seed):
    clips = [
        Clip(Video(f"{g}-{n}"), label, group=str(g)) for g, (label, size) in enumerate(groups) for n in range(size)
    ]
    group_of = splits.groups(clips, [clip.media.name for clip in clips], None)
    tested = Counter()
    for fold in range(folds):
        split = splits.assign(clips, group_of, DataConfig(folds=folds, fold=fold, split_seed=seed))
        assert set(split) == {"train", "val", "test"}
        assert len({(clip.group, name) for clip, name in zip(clips, split)}) == len(groups)
        tested.update(n for n, name in enumerate(split) if name == "test")
    assert tested == Counter(range(len(clips)))


@seeded
@given(st.lists(st.integers(5, 200), min_size=2, max_size=6), st.floats(0.1, 0.5), st.integers(0, 99))
def test_each_class_gives_its_share(sizes, share, seed):
    labels = [str(label) for label, size in enumerate(sizes) for _ in range(size)]
    dealt = splits.stratified_parts(labels, range(len(labels)), [1 - share, share], seed)
    held = Counter(label for label, part in zip(labels, dealt) if part)
    assert all(abs(held[str(label)] - share * size) <= 1 for label, size in enumerate(sizes))


def test_every_kind_of_tie_makes_a_group():
    names = ["v_Run_g01_c01.avi", "v_Run_g01_c02.avi", "v_Walk_g01_c01.avi", "copy", "a", "b", "c", "d"]
    clips = [Clip(Video(name), "x") for name in names]
    clips[4:6] = [clip._replace(media=Excerpt(Video("long.mp4"), n, n + 1)) for n, clip in enumerate(clips[4:6])]
    clips[5:7] = [clip._replace(group="g") for clip in clips[5:7]]
    assert splits.groups(clips, list("01224567"), None) == [0, 0, 2, 2, 4, 4, 4, 7]
    assert splits.groups(clips[:3], list("012"), r"_g(\d+)") == [0, 0, 0]


def held_out(data):
    return [item.clip.media.name for item in load(data).splits["val"]]


def test_the_split_follows_its_seed_alone(videos, capsys):
    data = DataConfig(path=str(videos), size=16)
    first = held_out(data)
    assert capsys.readouterr().err.count("may flatter") == 1
    assert first == held_out(dataclasses.replace(data, size=24, frames=5, cache="off"))
    assert first != held_out(dataclasses.replace(data, split_seed=1))


def test_a_given_split_that_leaks_is_warned_of(videos, tmp_path, capsys):
    shutil.copytree(videos, "set/train")
    (tmp_path / "set/test/darker").mkdir(parents=True)
    shutil.copy(videos / "darker/1.mp4", "set/test/darker/renamed.mp4")
    assert len(load(DataConfig(path="set", size=16)).splits["test"]) == 1
    assert "ties 1 held-out clip to" in capsys.readouterr().err


def test_too_few_groups_say_so(videos):
    with pytest.raises(JaxtdError, match="1 unrelated group are too few"):
        load(DataConfig(path=str(videos), size=16, group_pattern="mp4"))
