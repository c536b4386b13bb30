"""Stored models learnt from these pixels, so no version of Pillow may change them."""

import hashlib

import numpy as np
import pytest

from jaxtd.media import resize


# The digests are of `Image.reduce` and `Image.resize` in Pillow 12.3. Version 13.1 rounds larger blocks otherwise.
@pytest.mark.parametrize(
    ("height", "width", "digest"),
    [
        (20, 24, "619090b181b2"),
        (20, 35, "a8daed82fe5f"),
        (33, 35, "12dcc08b5ae7"),
        (40, 101, "865521354121"),
        (101, 20, "d4888c3bf20b"),
        (50, 50, "849351732ac3"),
        (90, 101, "41536c6caf86"),
        (300, 421, "8414b280988d"),
    ],
)
def test_the_pixels_are_those_of_earlier_releases(height, width, digest):
    frame = (np.arange(height * width * 3) ** 2 % 251).astype(np.uint8).reshape(height, width, 3)
    for laid_out in (frame, np.asfortranarray(frame)):
        assert hashlib.sha256(resize.resized(laid_out, (16, 16), "stretch").tobytes()).hexdigest().startswith(digest)


@pytest.mark.parametrize("block", [4, 16, 32])
def test_the_sums_of_white_blocks_do_not_overflow(block):
    white = np.full((2 * block, 2 * block, 3), 255, np.uint8)
    assert (resize.resized(white, (2, 2), "stretch") == 255).all()
