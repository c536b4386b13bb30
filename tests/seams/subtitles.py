"""A whole label format, as a contributor would add it: SubRip subtitles beside the video of the same name."""

import re
from pathlib import Path

from jaxtd.annotations.table import Annotation, Annotations, Origin, Span, Value
from jaxtd.media.opening import media_of

CUE = re.compile(r"\d\d:\d\d:(\d\d,\d+) --> \d\d:\d\d:(\d\d,\d+)\n(.+)")


def read(file):
    if not file.path.endswith(".srt"):
        return None
    media, rows = media_of(file.path.removesuffix(".srt") + ".mp4"), []
    for number, (*times, label) in enumerate(CUE.findall(Path(file.path).read_text()), 1):
        span = Span(*(float(time.replace(",", ".")) for time in times))
        rows.append(Annotation(media, (Value(label),), Origin(file.path, "cue", number), span))
    return Annotations(rows)
