"""What the cache recognises, shares and removes."""

import dataclasses
import errno
import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jaxtd import DataConfig, JaxtdError
from jaxtd.cli import main
from jaxtd.config.schema import Config
from jaxtd.data import dataset, threads
from jaxtd.data.cache import bound, entries, memory_maps
from jaxtd.data.cache.frames import FrameCache
from jaxtd.errors import BadClip
from jaxtd.media import arrays, scanning
from jaxtd.media.opening import media_of
from jaxtd.media.spans import Excerpt
from tests.making import grey_frames, levels_of, numbered, numbers_of, write_video

DATA = DataConfig(size=(48, 64), cache="cache", max_frames=200)


@pytest.fixture
def decoded(monkeypatch):
    names, make = [], FrameCache.make
    monkeypatch.setattr(FrameCache, "make", lambda *given: names.append(given[1].name) or make(*given))
    return names


def read(*clips, data=DATA):
    cache, media = FrameCache(Config(data=data)), [media_of(clip) if isinstance(clip, str) else clip for clip in clips]
    return [cache.frames(one, info, np.arange(info.kept)).copy() for one, info in zip(media, cache.prepare(media))]


def write_folder(folder, frames):
    os.makedirs(folder, exist_ok=True)
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(f"{folder}/{number}.bmp")


@pytest.fixture
def command(capsys):
    def run(*flags, code=0):
        capsys.readouterr()
        assert main(["cache", "--data.cache", "cache", "--json", *flags]) == code
        out, err = capsys.readouterr()
        return err if code else json.loads(out)

    return run


def test_renaming_moving_and_chmod_decode_nothing(decoded):
    write_video("old/a.mp4", numbered(range(9)))
    write_folder("old/frames", numbered(range(10, 19)))
    np.save("old/deep.npy", numbered(range(20, 29)).astype(np.uint16) * 257)
    before = read("old/a.mp4", "old/frames", "old/deep.npy", Excerpt(media_of("old/a.mp4"), 0.2, 0.5))
    decoded.clear()
    shutil.copytree("old", "new")
    os.rename("new/a.mp4", "new/b.mp4")
    os.chmod("new/frames/3.bmp", 0o400)
    after = read("new/b.mp4", "new/frames", "new/deep.npy", Excerpt(media_of("new/b.mp4"), 0.2, 0.5))
    assert not decoded and numbers_of(after[3]) == [2, 3, 4]
    assert all(np.array_equal(*pair) for pair in zip(before, after))


def test_an_edit_that_keeps_size_time_and_digest_is_seen():
    write_folder("frames", numbered(range(9)))
    digest, status = media_of("frames").digest(), os.stat("frames/2.bmp")
    read("frames")
    time.sleep(0.02)  # a tick of the file system's clock
    Image.fromarray(numbered([77])[0]).save("frames/2.bmp")
    os.utime("frames/2.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert media_of("frames").digest() == digest and numbers_of(read("frames")[0])[2] == 77


def test_folders_that_swap_names_swap_frames():
    for name, level in (("a", 10), ("b", 200)):
        os.mkdir(name)
        np.save(f"{name}/0.npy", grey_frames([level] * 3))
    read("a/0.npy", "b/0.npy")
    for old, new in ("ac", "ba", "cb"):
        os.rename(old, new)
    assert [levels_of(clip)[0] for clip in read("a/0.npy", "b/0.npy")] == [200, 10]


@pytest.mark.parametrize("tick", [0, 2])
@pytest.mark.parametrize("damage", ["cut", "flipped", "removed", "no room"])
def test_damage_to_mapped_frames_is_found_during_a_run(damage, tick, monkeypatch):
    monkeypatch.setattr(memory_maps, "_TICK_SECONDS", tick)
    if damage == "no room":
        monkeypatch.setattr(memory_maps.host, "memory", lambda: 0)
    clip = np.random.default_rng(0).integers(0, 256, (5, 128, 160, 3), np.uint8)
    np.save("a.npy", clip)
    cache, media = FrameCache(Config(data=dataclasses.replace(DATA, size=112, resize="crop"))), media_of("a.npy")
    (info,) = cache.prepare([media])
    for _ in range(3):
        out = np.zeros((3, 112, 112, 3), np.uint8)
        cache.fill({"frames": out}, media, info, np.array([1, 4]), (0, 0.999))
        np.testing.assert_array_equal(out, [*clip[[1, 4], :112, -112:], np.zeros_like(out[0])])
        time.sleep(0 if tick else 0.02)
        with open(os.devnull if damage == "removed" else info.streams["frames"].path, "r+b") as file:
            if damage == "cut":
                file.truncate(70_000)
            elif damage == "flipped":
                file.seek(clip[:4].nbytes + 300)
                file.write(bytes(50))
            elif damage == "removed":
                Path(info.streams["frames"].path).unlink(missing_ok=True)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_each_process_starts_with_a_share_of_its_own(count):
    clips = [media_of(f"{number}.mp4") for number in range(20)]
    turns = [threads.in_turn(clips, process, count) for process in range(count)]
    assert all(sorted(turn) == list(range(20)) for turn in turns)
    assert sorted(number for turn in turns for number in turn[: 20 // count]) == list(range(20))


@pytest.mark.parametrize("shared", [True, False])
def test_a_process_picks_up_what_another_decodes_meanwhile(shared, decoded, monkeypatch):
    monkeypatch.setattr(threads.host, "cores", lambda: 1)
    for number in range(6):
        np.save(f"{number}.npy", grey_frames([number] * 2))
    clips, make = [media_of(f"{number}.npy") for number in range(6)], FrameCache.make
    ours, theirs = (
        FrameCache(Config(data=DATA), (0, 2)),
        FrameCache(Config(data=DATA if shared else dataclasses.replace(DATA, cache="other"))),
    )
    in_step = iter(clips[1::2])

    def make_both(media, measured):
        if other := next(in_step, None):
            make(theirs, other)
        return make(ours, media, measured)

    monkeypatch.setattr(ours, "make", make_both)
    infos = ours.prepare(clips)
    assert [levels_of(ours.frames(*pair, np.array([0])))[0] for pair in zip(clips, infos)] == list(range(6))
    assert len(decoded) == (6 if shared else 9)


def test_pruning_keeps_what_is_of_use_and_clearing_keeps_what_is_not_ours(command, decoded):
    for number, name in enumerate(["kept", "moved", "gone", "edited"]):
        np.save(name, grey_frames([number] * 2))
    read("kept.npy", data=dataclasses.replace(DATA, size=16))
    programs = [Path(f"cache/compiled/jit_{name}-{'0' * 64}-cache") for name in ("old", "new")]
    foreign = [Path("cache", name) for name in ("notes.txt", "frames-v1/ab/mine", "compiled/mine", "frames-v2/a")]
    for path in [*programs, *foreign]:
        path.parent.mkdir(exist_ok=True)
        path.write_text("content")
    for path in [programs[0], *foreign, *Path("cache").glob("frames-v1/??/*")]:
        os.utime(path, (0, 0))
    read("kept.npy", "moved.npy", "gone.npy", "edited.npy")
    os.rename("moved.npy", "there.npy")
    read("there.npy")
    os.remove("gone.npy")
    np.save("edited.npy", grey_frames([9] * 3))
    os.chmod("kept.npy", 0o400)
    shown = command()
    assert (shown["folder"], shown["entries"], shown["prunable"]["entries"]) == (os.path.abspath("cache"), 7, 4)
    assert shown["bytes"] == sum(path.stat().st_size for path in Path("cache").rglob("*") if path.is_file()) - 4 * 7
    assert command("--prune")["entries"] == 3 and [path.exists() for path in programs] == [False, True]
    decoded.clear()
    read("kept.npy", "there.npy")
    assert not decoded
    cleared = command("--clear")
    assert (cleared["entries"], cleared["bytes"]) == (0, 0) and all(path.exists() for path in foreign)


def test_nothing_is_removed_under_a_running_job(command):
    assert command("--clear")["entries"] == 0 and not Path("cache").exists()
    np.save("a.npy", grey_frames([1, 2]))
    cache = FrameCache(Config(data=DATA))
    cache.prepare([media_of("a.npy")])
    assert "running job" in command("--clear", code=2) and command()["entries"] == 1
    del cache
    assert command("--clear")["removed"]["entries"] == 1


def small_disk(monkeypatch, room):
    def usage(_):
        used = sum(path.stat().st_size for path in Path("cache").glob("frames-v1/*/*"))
        return shutil._ntuple_diskusage(room, used, room - used)

    monkeypatch.setattr(shutil, "disk_usage", usage)


def clips_of_100_kb(count):
    for number in range(count):
        np.save(str(number), grey_frames([number + 2] * 11, (48, 64)))
    return [f"{number}.npy" for number in range(count)]


def read_as_a_job(*clips):
    read(*clips)
    # The files' clock is coarse, so let it move on.
    for path in Path("cache").glob("frames-v1/??/*"):
        os.utime(path, (0, path.stat().st_mtime - 10))


def test_the_cache_keeps_to_a_quarter_of_the_disk_by_dropping_what_was_used_least_recently(
    monkeypatch, command, decoded
):
    small_disk(monkeypatch, 1_800_000)
    clips = clips_of_100_kb(6)
    Path("cache").mkdir()
    Path("cache/notes.txt").write_text("mine")
    for number in (0, 1, 2, 3, 0, 4, 5):
        read_as_a_job(clips[number])
        assert command()["bytes"] <= 450_000
    assert command()["limit"] == pytest.approx(450_000, abs=1000) and Path("cache/notes.txt").exists()
    decoded.clear()
    read(clips[0], clips[3], clips[4], clips[5])
    assert not decoded


def test_what_a_running_job_needs_stays_even_past_the_limit(monkeypatch, command, decoded):
    small_disk(monkeypatch, 1_800_000)
    clips = clips_of_100_kb(8)
    read_as_a_job(clips[0])
    running, media = FrameCache(Config(data=DATA)), list(map(media_of, clips[:6]))
    infos = running.prepare(media)
    read(clips[6])
    assert all(os.path.exists(info.streams["frames"].path) for info in infos) and len(decoded) == 7
    assert bound.available(running.folder) == pytest.approx(1_800_000 - 7 * 102_000, abs=5000)
    del running
    assert bound.available(Path("cache")) == pytest.approx(1_800_000, abs=5000)
    read_as_a_job(clips[6])
    read(clips[7])
    assert command()["bytes"] <= 450_000


def test_entries_of_unknown_size_stop_short_of_filling_the_disk(monkeypatch):
    small_disk(monkeypatch, 1_000_000)
    running = FrameCache(Config(data=DATA))
    with pytest.raises(OSError, match="nearly full"):
        for number in range(100):
            entries.write(entries.entry_path(running.folder, number), [bytes(10_000)], {})
    assert 0 < shutil.disk_usage("cache").free < 100_000


FAULTS = [SystemError("recursion depth mismatch"), MemoryError(), OSError(errno.EMFILE, "Too many open files")]


@pytest.mark.parametrize("fault", FAULTS, ids=repr)
@pytest.mark.parametrize("kind", ["array", "mapped array", "images"])
def test_a_passing_fault_is_tried_again_and_never_drops_a_clip(monkeypatch, kind, fault):
    np.save("a.npy", grey_frames([5, 9]))
    write_folder("b", grey_frames([5, 9]))
    clip, owner, name = {
        "array": ("a.npy", arrays, "_parsed"),
        "mapped array": ("a.npy", np.lib.format, "open_memmap"),
        "images": ("b", Image, "open"),
    }[kind]
    if kind == "mapped array":
        monkeypatch.setattr(arrays, "_SMALL", 0)
    real, faults = getattr(owner, name), [fault] * 2

    def failing(*given, **options):
        if faults:
            raise faults.pop()
        return real(*given, **options)

    monkeypatch.setattr(owner, name, failing)
    monkeypatch.setattr("jaxtd.errors._PAUSES", (0, 0, 0))
    data = dataclasses.replace(DATA, cache="off")
    assert levels_of(read(clip, data=data)[0]) == [5, 9]
    faults += [fault] * 1000
    with pytest.raises((JaxtdError, MemoryError)) as raised:
        FrameCache(Config(data=data)).prepare([media_of(clip)])
    assert not isinstance(raised.value, BadClip)


@pytest.mark.parametrize(("parser", "small"), [("open_memmap", 0), ("read_array", 1 << 20)])
def test_threads_never_parse_headers_at_once(monkeypatch, parser, small):
    monkeypatch.setattr(arrays, "_SMALL", small)
    arrays._parsed.cache_clear()
    clips, real, inside, most = clips_of_100_kb(8), getattr(np.lib.format, parser), [], []

    def watched(*given):
        inside.append(given)
        time.sleep(0.002)
        most.append(len(inside))
        inside.pop()
        return real(*given)

    monkeypatch.setattr(np.lib.format, parser, watched)
    list(threads.in_parallel(lambda media: media.timeline(), list(map(media_of, clips)), 8))
    assert max(most) == 1


@pytest.mark.parametrize("numbers", [[0], [399], [5, 5, 22, 21, 398], list(range(400))])
def test_small_frames_share_parts_and_are_read_in_any_order(numbers):
    frames = np.random.default_rng(0).random((400, 2, 96), np.float32)
    path = entries.entry_path(Path("cache"), "small")
    writer = entries.ArrayWriter(path)
    for block in np.split(frames, [1, 2, 50, 63]):
        writer.add_frames(block)
    table = writer.finish({})["table"]
    np.testing.assert_array_equal(
        entries.read_frames(path, table, np.array(numbers), (2, 96), np.float32), frames[numbers]
    )
    assert os.path.getsize(path) < table + 24 * 400 / 10
    with open(path, "r+b") as file:
        file.seek(frames[: numbers[-1]].nbytes)
        file.write(bytes(8))
    with pytest.raises(entries.Damaged):
        entries.read_frames(path, table, np.array(numbers), (2, 96), np.float32)


def test_each_video_is_scanned_once_for_its_frames_its_scene_and_its_targets(monkeypatch):
    scanned = []
    scan = scanning.timeline
    monkeypatch.setattr(scanning, "timeline", lambda path: scanned.append(path) or scan(path))
    paths = [str(write_video(f"{number}.mp4", numbered(range(number, number + 9)))) for number in range(8)]
    dataset.load(Config(data=DATA), [(path, "ab"[number % 2]) for number, path in enumerate(paths)])
    assert len(scanned) == len(set(scanned)) == len(paths)


def test_one_warning_names_the_clips_with_a_kind_of_note_also_from_the_cache():
    np.save("a.npy", np.zeros((48, 64, 200), np.uint8))
    np.save("b.npy", np.ones((48, 64, 300), np.uint8))
    for _ in range(2):
        pairs = [("a.npy", "a"), ("b.npy", "b")]
        warnings = dataset.load(Config(data=dataclasses.replace(DATA, val_share=0, size=8)), pairs).warnings
        axes, mask = (warning.replace(f"{os.getcwd()}/", "") for warning in warnings)
        assert axes.startswith("a.npy, b.npy: its axes") and mask.startswith("b.npy: it is uint8 with only 0 and 1")
