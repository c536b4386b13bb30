"""Which fonts can write a text: matplotlib's own, and for other scripts, such as Chinese, the system's."""

import contextlib
import functools
from pathlib import Path

from PIL import ImageFont

from jaxtd.errors import some
from jaxtd.runtime.terminal import warn


def families(text: str) -> list[str]:
    """For matplotlib, which takes each letter from the first of them that has it."""
    from matplotlib.font_manager import fontManager, get_font

    names = []
    for file in _files(frozenset(text)):
        names.append(get_font(file).family_name)
        # matplotlib's own list is as old as its first use, so a font that was installed since is not on it.
        if names[-1] not in fontManager.get_font_names():
            fontManager.addfont(file)
    return [*names, "sans-serif"]


@functools.lru_cache(256)
def for_pillow(size: float, text: str) -> ImageFont.FreeTypeFont:
    """Pillow writes with one font, so this is the one that has most of the letters."""
    letters = frozenset(text)
    return _opened(min(_files(letters), key=lambda file: len(_lacking(file, letters))), size)


@functools.cache
def _opened(file: str, size: float) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, 0.93 * size)


def _files(letters: frozenset[str]) -> list[str]:
    import matplotlib

    usual = str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))
    lacking = _lacking(usual, letters)
    return [usual, *_of_the_system(lacking)] if lacking else [usual]


@functools.cache
def _of_the_system(letters: frozenset[str]) -> list[str]:
    """Few fonts that between them have the letters."""
    lacks = {}
    for file in _installed():
        with contextlib.suppress(OSError, RuntimeError):  # Some are damaged, or hold only bitmaps.
            lacks[file] = _lacking(file, letters)
            if not lacks[file]:
                break
    chosen = []
    for file in sorted(lacks, key=lambda file: len(lacks[file])):
        if letters - lacks[file]:
            chosen.append(file)
            letters &= lacks[file]
    if letters:
        warn(
            f"No font on this computer has {some(sorted(letters))}, so pictures and videos may show boxes there. "
            "Install one that has, such as Noto Sans for that script."
        )
    return chosen


@functools.cache
def _installed() -> list[str]:
    """Regular weights come first. A font of last resort has a box for every letter, so it is left out."""
    from matplotlib.font_manager import findSystemFonts

    files = [file for file in findSystemFonts() if "lastresort" not in file.lower()]
    return sorted(files, key=lambda file: ("regular" not in file.lower(), file))


def _lacking(file: str, letters: frozenset[str]) -> frozenset[str]:
    from matplotlib.ft2font import FT2Font

    font = FT2Font(file)
    wanted = [letter for letter in letters if letter.isprintable()]
    return frozenset(letter for letter in wanted if not (font.scalable and font.get_char_index(ord(letter))))
