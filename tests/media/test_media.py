import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import jaxtd
from jaxtd import DataConfig, JaxtdError
from jaxtd.config.schema import Config
from jaxtd.media import resize
from jaxtd.transforms.pixels import Pixels
from tests.making import grey_frames, levels_of


def test_mixed_images_sort_by_number(tmp_path):
    for n in range(1, 13):
        level = np.full((8, 12), 20 * n, np.uint8)
        if n % 4 == 0:
            Image.fromarray(level.astype(np.uint16) * 257).save(f"{n}.png")
        elif n % 4 == 1:
            Image.fromarray(level).save(f"{n}.JPG")
        elif n % 4 == 2:
            Image.fromarray(level).convert("RGBA").save(f"{n}.png")
        else:
            Image.fromarray(level).convert("RGB").resize((24, 16)).save(f"{n}.bmp")
    (tmp_path / "._1.JPG").write_bytes(b"junk")
    clip = jaxtd.read_clip(tmp_path)
    assert clip.shape == (12, 8, 12, 3)
    assert levels_of(clip) == list(range(20, 260, 20))


def test_exif_rotation_is_applied(tmp_path):
    upright = np.zeros((32, 16), np.uint8)
    upright[:16, :8] = 255
    exif = Image.Exif()
    exif[0x112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(upright)).save("1.jpg", exif=exif)
    np.testing.assert_array_equal(jaxtd.read_clip(tmp_path)[0, ..., 0] > 128, upright > 128)


def test_a_huge_image_is_refused_by_its_header(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 10_000, 10_000, 8, 2, 0, 0, 0))
    (tmp_path / "1.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(JaxtdError, match="past the limit"):
        jaxtd.read_clip(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        lambda clip: clip / 255,
        lambda clip: clip.astype(np.float32),
        lambda clip: clip.astype(np.int64),
        lambda clip: clip.astype(np.uint16) * 257,
        lambda clip: clip[..., 0],
        lambda clip: clip[..., :1],
        lambda clip: np.asfortranarray(np.concatenate([clip, clip[..., :1]], -1)),
    ],
)
def test_arrays_of_known_range(change):
    clip = grey_frames([0, 7, 200])
    np.save("a.npy", change(clip))
    np.testing.assert_array_equal(jaxtd.read_clip("a.npy"), clip)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (grey_frames([0, 200]) / 127.5 - 1, "unknown range"),
        (grey_frames([0, 200]) * np.nan, "unknown range"),
        (grey_frames([0, 200]).transpose(0, 3, 1, 2), "channels last"),
        (np.array([{"a": 1}]), "not a readable"),
    ],
)
def test_other_arrays_are_refused(array, message):
    np.save("a.npy", array)
    with pytest.raises(JaxtdError, match=rf"a\.npy: .*{message}"):
        jaxtd.read_clip("a.npy")


@pytest.mark.parametrize(("resize", "height", "width"), [("crop", 14, 14), ("letterbox", 6, 6), ("stretch", 12, 6)])
def test_a_square_mark_after_each_resize(resize, height, width):
    frame, data = np.zeros((120, 240, 3), np.uint8), DataConfig(size=24, resize=resize)
    frame[30:90, 90:150] = 255
    seen = Pixels(Config(data=data)).crop(Pixels(Config(data=data)).start_clip()(frame))[..., 0] > 127
    assert seen.shape == (24, 24)
    assert (seen.any(1).sum(), seen.any(0).sum()) == pytest.approx((height, width), abs=1)


@pytest.mark.parametrize("shape", [(12, 16), (18, 24), (30, 40)])
def test_scaling_does_not_depend_on_how_a_frame_lies_in_memory(shape):
    frame = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    views = [frame, frame[3:, 5:], frame[::-1], frame[:, ::-1], frame[::2], frame.swapaxes(0, 1), frame[:1, 2:]]
    for view in [*views, frame[:, :1], np.broadcast_to(frame[:1], frame.shape)]:
        scaled = resize.resized(view, shape, "stretch")
        np.testing.assert_array_equal(scaled, resize.resized(view.copy(), shape, "stretch"))
        # Pillow's versions differ by one level. `test_resize.py` holds the exact pixels.
        pillows = Image.fromarray(view.copy()).resize(shape[::-1], Image.Resampling.BILINEAR, reducing_gap=1.0)
        np.testing.assert_allclose(scaled.astype(int), np.asarray(pillows, int), rtol=0, atol=1)


@pytest.mark.parametrize("resize", ["crop", "letterbox", "stretch"])
def test_frames_of_the_asked_shape_are_taken_as_they_are(resize):
    data = jaxtd.load_config("vgg_gru", {"data.size": "120x160", "data.resize": resize}).data
    frame = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    kept = Pixels(Config(data=data)).start_clip()(frame)
    np.testing.assert_array_equal(Pixels(Config(data=data)).crop(kept), frame)
    for height, width in [(480, 640), (640, 480), (30, 400), (121, 161), (9, 9)]:
        kept = Pixels(Config(data=data)).start_clip()(np.zeros((height, width, 3), np.uint8))
        assert Pixels(Config(data=data)).crop(kept, (0.999, 0.999)).shape == (120, 160, 3)


def test_a_square_and_no_cache_have_one_spelling():
    data = jaxtd.load_config("vgg_gru", {"data.size": "64x64", "data.cache": "None"}).data
    assert (data.size, data.shape, data.cache) == (64, (64, 64), "off")
