import csv
import socket
import wave

import av
import numpy as np
import pytest

import jaxtd
from jaxtd import DataConfig, JaxtdError
from jaxtd.media.spans import Excerpt
from jaxtd.media.video import Video
from tests.making import grey_frames, levels_of, sampled, write_video

LEVELS = list(range(10, 250, 12))


def test_the_corpus_decodes_as_ffmpeg_does(corpus):
    with open(corpus / "videos" / "expected.csv") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 18
    for row in rows:
        clip = jaxtd.read_clip(corpus / "videos" / row["path"])
        # ffmpeg reports the stored width, and this file's pixels are not square.
        width = round(int(row["width"]) * (224 / 225 if "non_zero_start" in row["path"] else 1))
        assert clip.shape == (int(row["frames"]), int(row["height"]), width, 3), row["path"]
        corner = clip[0, : clip.shape[1] // 2, : clip.shape[2] // 2].mean((0, 1))
        assert corner == pytest.approx([float(row[f"corner_{c}"]) for c in "rgb"], abs=3), row["path"]
        # Any frames taken alone are those of the whole.
        video = Video(str(corpus / "videos" / row["path"]))
        picked = np.unique([len(clip) // 2, len(clip) - 1])
        np.testing.assert_array_equal(list(video.frames(video.timeline().select(picked))), clip[picked])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("UPPER CASE: ünï 動画.MKV", {}),
        ("b_frames.avi", {}),
        ("raw.h264", {}),
        ("stream.ts", {}),
        ("ten_bit.mp4", {"pixels": "yuv420p10le"}),
        ("full_range.mp4", {"pixels": "yuvj420p"}),
        ("fragments.mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("pyramid.mp4", {"x264-params": "bframes=8:b-pyramid=normal:b-adapt=0"}),
        ("png.mov", {"codec": "png", "pixels": "rgb24"}),
        ("raw.mov", {"codec": "rawvideo", "pixels": "uyvy422"}),
        ("late.mp4", {"times": [7 + n / 10 for n in range(20)]}),
        ("variable.mkv", {"times": [n**2 / 100 for n in range(20)]}),
    ],
)
def test_ordinary_files_give_every_frame(tmp_path, name, options):
    path = write_video(tmp_path / name, grey_frames(LEVELS), **options)
    assert levels_of(jaxtd.read_clip(path)) == pytest.approx(LEVELS, abs=3)


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (270, False), (0, True)])
def test_display_matrices_are_applied(degrees, mirrored):
    frames = grey_frames([0, 0])
    frames[:, :16, :24] = 255
    write_video("a.mp4", frames, tune=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored))
    expected = np.rot90(frames[0], degrees // 90)[:, :: -1 if mirrored else 1]  # FFmpeg counts anticlockwise
    np.testing.assert_array_equal(jaxtd.read_clip("a.mp4")[0] > 128, expected > 128)


def test_a_wrong_frame_count_is_not_believed():
    data = bytearray(write_video("a.avi", grey_frames(LEVELS), codec="mjpeg", pixels="yuvj420p").read_bytes())
    for marker, offset in ((b"avih", 24), (b"strh", 40)):
        at = data.index(marker) + offset
        data[at : at + 4] = (500).to_bytes(4, "little")
    with open("a.avi", "wb") as file:
        file.write(data)
    assert len(jaxtd.read_clip("a.avi")) == len(LEVELS)


def test_hdr_is_warned_of(capsys):
    write_video(
        "a.mp4", grey_frames(LEVELS), pixels="yuv420p10le", tune=lambda s: setattr(s.codec_context, "color_trc", 18)
    )
    jaxtd.read_clip("a.mp4")
    assert "HDR" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_long_recordings_are_sought_not_decoded(name, monkeypatch):
    levels = [n * 37 % 200 + 20 for n in range(1500)]
    video = Video(
        str(
            write_video(name, grey_frames(levels, (16, 16)), g="25", sc_threshold="0", bf="0" if "avi" in name else "2")
        )
    )
    decoded, timeline, opened = [], video.timeline(), av.open

    class Counting:
        def __init__(self, *arguments, **options):
            self.container = opened(*arguments, **options)

        def __getattr__(self, name):
            return getattr(self.container, name)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.container.close()

        def demux(self, stream):
            return (decoded.append(1) or packet for packet in self.container.demux(stream))

    monkeypatch.setattr(av, "open", Counting)
    picked = [3, 610, 612, 1499]
    assert levels_of(video.frames(timeline.select(np.array(picked)))) == pytest.approx(
        [levels[n] for n in picked], abs=3
    )
    assert 4 <= len(decoded) < 300
    segment = Excerpt(Video(name), 100.0, 100.5)
    assert levels_of(segment.frames(segment.timeline())) == pytest.approx(levels[1000:1005], abs=3)


@pytest.mark.parametrize("fps", [None, 5])
def test_30_and_240_fps_look_alike(fps):
    data = DataConfig(frames=4, fps=fps)

    def seen(rate):
        video = Video(
            str(write_video(f"{rate}.mp4", grey_frames([20 + 100 * n // rate for n in range(2 * rate)]), rate))
        )
        timeline = video.timeline()
        return levels_of(video.frames(timeline.select(sampled(timeline, data))))

    assert seen(30) == pytest.approx(seen(240), abs=5)
    assert np.diff(seen(240)) == pytest.approx([20 if fps else 50] * 3, abs=3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_truncated_files_are_named(name):
    noise = np.random.default_rng(0).integers(0, 255, (30, 32, 32, 3), np.uint8)
    path = write_video(name, noise, muxer={"movflags": "faststart"} if "mp4" in name else None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(JaxtdError, match=f"{name}: truncated"):
        jaxtd.read_clip(path)


def test_other_bad_files_are_named(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "words.mp4").write_text("not a video")
    with wave.open("sound.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    for name, reason in {
        "empty.mp4": "empty",
        "words.mp4": "cannot be decoded",
        "sound.wav": "sound only",
        "no.mp4": "missing",
    }.items():
        with pytest.raises(JaxtdError, match=f"{name}: .*{reason}"):
            jaxtd.read_clip(name)


def test_a_playlist_opens_nothing(tmp_path):
    write_video("other.ts", grey_frames(LEVELS))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        for target in (url, "other.ts"):
            (tmp_path / "a.m3u8").write_text(
                f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{target}\n#EXT-X-ENDLIST\n"
            )
            (tmp_path / "a.mp4").write_text(f"ffconcat version 1.0\nfile {target}\n")
            for name in ("a.m3u8", "a.mp4", url):
                with pytest.raises(JaxtdError):
                    jaxtd.read_clip(name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
