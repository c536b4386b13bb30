"""Videos whose timestamps, first packets or tracks mislead. Each frame shows its own number."""

import csv
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

import jaxtd
from jaxtd import DataConfig, JaxtdError
from jaxtd.media import container
from jaxtd.media.opening import kind_of
from jaxtd.media.spans import Excerpt
from jaxtd.media.video import Video
from tests.making import numbered, numbers_of, sampled, write_video

GOPS = {"g": "20", "sc_threshold": "1000000000"}
CODECS = {
    "h264": {"g": "20", "sc_threshold": "0"},
    "open_gop": {"x264-params": "keyint=20:scenecut=0:open-gop=1:bframes=3:b-adapt=0"},
    "hevc": {"codec": "libx265", "x265-params": "keyint=20:scenecut=0:log-level=none:pools=none"},
    "mpeg2": {"codec": "mpeg2video", "bf": "2", **GOPS},
    "mpeg4": {"codec": "mpeg4", **GOPS},
}


def remux(source, target, change):
    """`change` takes the list of packets, and returns those to write."""
    with av.open(str(source)) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in change([packet for packet in old.demux(video=0) if packet.size]):
            packet.stream = stream
            new.mux(packet)
    return target


def joined(name, *parts):
    Path(name).write_bytes(b"".join(part.read_bytes() for part in parts))
    return name


def assert_reads(path, numbers, seconds=None):
    """Whole, and a few frames alone."""
    media = Video(str(path))
    timeline, numbers = media.timeline(), list(numbers)
    assert numbers_of(media.frames(timeline)) == numbers
    picked = [1, len(numbers) // 2, len(numbers) - 1]
    assert numbers_of(media.frames(timeline.select(np.array(picked)))) == [numbers[n] for n in picked]
    assert timeline.seconds == pytest.approx(seconds or len(numbers) / 25, rel=0.03)
    assert (np.diff(timeline.times) > 0).all()
    return timeline


def spread(path):
    media, data = Video(str(path)), DataConfig(frames=8, min_fps=0)
    timeline = media.timeline()
    return sampled(timeline, data).tolist()


@pytest.mark.parametrize("codec", ["h264", "mpeg2", "hevc"])
@pytest.mark.parametrize(("first", "second"), [(0, 0), (100, 0), (0, 1.81), (0, 3600), (0, 90_000)])
def test_joined_recordings_play_one_after_the_other(codec, first, second):
    parts = [
        write_video(f"{n}.ts", numbered(range(n, n + 50)), 25, muxer={"output_ts_offset": str(at)}, **CODECS[codec])
        for n, at in ((0, first + 1), (50, second + 1))
    ]
    assert assert_reads(joined("a.ts", *parts), range(100)).note.startswith("its clock")
    span = Excerpt(Video("a.ts"), 2.4, 2.8)
    assert numbers_of(span.frames(span.timeline())) == list(range(60, 70))


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mpg", "mpeg2"), ("a.h264", "h264"), ("a.mkv", "h264"), ("a.mp4", "h264")]
)
def test_other_formats_can_be_joined_too(name, codec):
    options = CODECS[codec] | {
        "muxer": {"movflags": "frag_keyframe+empty_moov+default_base_moof"} if "mp4" in name else None
    }
    parts = [write_video(f"{n}{name}", numbered(range(n, n + 50)), 25, **options) for n in (0, 50)]
    assert_reads(joined(name, *parts), range(100))


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_dropout_is_named_and_repeats_no_frame(codec):
    content = write_video("a.ts", numbered(range(100)), 25, **CODECS[codec]).read_bytes()
    count = len(content) // 188
    Path("a.ts").write_bytes(content[: count * 3 // 10 * 188] + content[count // 2 * 188 :])
    with av.open("a.ts") as opened:
        expected = numbers_of(frame.to_ndarray(format="rgb24") for frame in opened.decode(video=0))
    assert numbers_of(jaxtd.read_clip("a.ts")) == expected and "damaged" in Video("a.ts").timeline().note


@pytest.mark.parametrize("codec", CODECS)
def test_late_frames_of_joined_recordings_are_reached_without_decoding_all(codec, monkeypatch):
    parts = [write_video(f"{n}.ts", numbered(range(n, n + 125)), 25, **CODECS[codec]) for n in (0, 125)]
    video, decoded, decode = Video(joined("a.ts", *parts)), [], container.decode
    timeline = video.timeline()
    monkeypatch.setattr(container, "decode", lambda *given: (decoded.append(1) or frame for frame in decode(*given)))
    for picked in ([3, 164, 165, 166], [249]):
        assert numbers_of(video.frames(timeline.select(np.array(picked)))) == picked
    assert len(decoded) < 60


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_sampling_passes_over_a_long_pause_but_spans_follow_the_player(name):
    write_video(name, numbered(range(100)), 25, times=[n / 25 + (3600 if n >= 50 else 0) for n in range(100)])
    assert_reads(name, range(100))
    assert spread(name) == spread(write_video("plain.mp4", numbered(range(100)), 25))
    span = Excerpt(Video(name), 3602.4, 3602.8)
    assert numbers_of(span.frames(span.timeline())) == list(range(60, 70))


@pytest.mark.parametrize("times", [[0, 0.1, 0.2, 5, 5.1, 5.2], [0, 60, 120, 180]])
def test_stills_and_time_lapses_keep_their_times(times):
    timeline = Video(str(write_video("a.mkv", numbered(range(len(times))), times=times))).timeline()
    assert timeline.times == pytest.approx(times) and not timeline.note


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("name", ["a.ts", "a.nut"])
def test_a_capture_that_starts_between_key_frames(codec, name):
    whole = write_video("whole" + name, numbered(range(100)), 25, **CODECS[codec])
    with av.open(str(whole)) as opened:
        packets = [packet for packet in opened.demux(video=0) if packet.size]
    key = next(packet.pts for packet in packets[7:] if packet.is_keyframe)
    first = sum(packet.pts < key for packet in packets)
    assert "between key frames" in assert_reads(remux(whole, name, lambda packets: packets[7:]), range(first, 100)).note


def test_frames_that_share_a_timestamp_are_all_read():
    def coarse(packets):
        for number, packet in enumerate(packets):
            packet.pts = packet.dts = number // 2 * 80
        return packets

    assert_reads(remux(write_video("b.mkv", numbered(range(60)), 25, bf="0"), "a.mkv", coarse), range(60))


def test_one_stray_timestamp_moves_no_frame():
    def stray(packets):
        packets[30].pts += 90_000 * 5
        return packets

    assert_reads(remux(write_video("b.ts", numbered(range(60)), 25, bf="0"), "a.ts", stray), range(60))


def test_timestamps_in_decoding_order_move_no_frame():
    def careless(packets):
        for number, packet in enumerate(packets):
            packet.pts = packet.dts = number * 512
        return packets

    assert_reads(
        remux(write_video("b.mp4", numbered(range(60)), 25, **CODECS["open_gop"]), "a.mp4", careless), range(60)
    )


@pytest.mark.parametrize(
    ("name", "codec", "rate"), [("a.h264", "h264", 10), ("a.hevc", "hevc", 12), ("a.m2v", "mpeg2", 50)]
)
def test_a_stream_without_a_container_has_its_own_rate(name, codec, rate):
    assert not assert_reads(write_video(name, numbered(range(40)), rate, **CODECS[codec]), range(40), 40 / rate).note


def test_a_stream_without_a_rate_has_only_the_times_that_are_given():
    path = write_video("a.mjpeg", numbered(range(9)), codec="mjpeg", pixels="yuvj420p")
    media = Video(str(path))
    timeline = media.timeline()
    assert numbers_of(media.frames(timeline)) == list(range(9))
    assert numbers_of(media.frames(timeline.select(np.array([1, 4, 8])))) == [1, 4, 8]
    assert timeline.seconds is None
    assert timeline.at_rate(10).seconds == pytest.approx(0.9)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize(("count", "default"), [(1, 0), (1, 1), (2, 0), (30, 0), (30, 1)])
def test_a_cover_is_passed_over_and_a_second_track_is_named(name, count, default):
    with av.open(name, "w") as output:
        streams = [output.add_stream("libx264", rate=25, width=64, height=48) for _ in range(2)]
        streams[default].disposition = av.stream.Disposition.default.value
        for stream, numbers in zip(streams, (range(200, 200 + count), range(30))):
            for at, image in enumerate(numbered(numbers)):
                frame = av.VideoFrame.from_ndarray(image, "rgb24")
                frame.pts, frame.time_base = at, Fraction(1, 25)
                output.mux(stream.encode(frame))
            output.mux(stream.encode())
    timeline = assert_reads(name, range(200, 230) if (count, default) == (30, 0) else range(30))
    assert ("several video tracks" in timeline.note) == (count == 30)


def test_ffmpeg_decides_what_is_a_video():
    write_video("a.ts", numbered(range(9))).rename("camera.rec")
    write_video("a.mp4", numbered(range(9))).rename("no ending")
    write_video("a.mjpeg", numbered([1]), codec="mjpeg", pixels="yuvj420p").rename("cover.thm")
    Path("notes.nfo").write_text("Some words about the clips.\n" * 500)
    Path("list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\ncamera.rec\n#EXT-X-ENDLIST\n")
    Path("join.ffconcat").write_text("ffconcat version 1.0\nfile camera.rec\n")
    Path("IM0001").write_bytes(bytes(128) + b"DICM" + bytes(99))
    kinds = {path.name: kind_of(str(path)) for path in Path().iterdir()}
    assert {name: kind for name, kind in kinds.items() if kind != "other"} == {
        "camera.rec": "clip",
        "no ending": "clip",
        "IM0001": "dicom",
    }
    with pytest.raises(JaxtdError, match=r"DICOM.*pydicom"):
        jaxtd.read_clip("IM0001")


def test_the_awkward_videos_of_the_corpus(corpus):
    folder = corpus / "cases" / "video"
    for name in ("ts_restart.ts", "ts_gap.ts", "cover_as_track.mp4"):
        assert_reads(folder / name, range(100))
    assert_reads(folder / "raw_10fps.h264", range(100), 10)
    assert_reads(folder / "ts_mid_gop.ts", range(50, 100))
    assert_reads(folder / "recorder.dav", range(50))
    assert kind_of(str(folder / "recorder.dav")) == "clip"
    with open(corpus / "videos" / "expected.csv") as file:
        notes = {Video(str(corpus / "videos" / row["path"])).timeline().note for row in csv.DictReader(file)}
    assert all("several video tracks" in note for note in notes - {""}), notes


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".mp4", {}),
        (".mov", {"muxer": {"movflags": "faststart"}}),
        (".flv", {"codec": "flv"}),
        (".wmv", {"codec": "wmv2"}),
    ],
)
def test_files_joined_byte_for_byte_are_named_where_only_the_first_plays(suffix, options):
    parts = [write_video(f"{n}{suffix}", numbered(range(n, n + 10)), 25, **options) for n in (0, 10)]
    assert not Video(str(parts[0])).timeline().note
    assert "several files end to end" in assert_reads(joined("a" + suffix, *parts), range(10)).note


@pytest.mark.parametrize("step", [5, 60])
def test_a_time_lapse_gives_the_frames_asked_for_before_its_second_key_frame(step):
    times = [step * number for number in range(20)]
    media = Video(str(write_video("a.ts", numbered(range(20)), times=times, g="12", sc_threshold="0")))
    for numbers in ([3, 9, 15], list(range(20))):
        assert numbers_of(media.frames(media.timeline().select(np.array(numbers)))) == numbers


def test_deep_colour_is_named_since_no_range_applies():
    assert (
        "over 12 bits"
        in Video(str(write_video("a.mkv", numbered([1, 2]), codec="ffv1", pixels="gbrp16le"))).timeline().note
    )
