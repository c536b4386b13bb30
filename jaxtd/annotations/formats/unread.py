"""Formats that are known but not read. Each is named, with what to give instead."""

import re

from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.tables.records import as_object
from jaxtd.errors import JaxtdError
from jaxtd.media import files

_SECONDS = "a CSV with the columns path,label,start,end, in seconds"
_FRAMES = "a CSV with the columns path,label,start_frame,end_frame, or a label file for each video"
_TRACKS = "Name it in a list with the columns path,label,start_frame,end_frame, and give that, with --config tracks"
_VIA = "an export of the VGG Image Annotator (VIA)", f"Copy its temporal segments into {_SECONDS}"
_CVAT = "an export of CVAT", f"Copy each track's or tag's first and last frame into {_FRAMES}"
_BY_SUFFIX = {
    ".mat": ("a MATLAB file", f"Save its labels as {_FRAMES}"),
    ".jab": ("a project of JAABA", f"Save its bouts as {_FRAMES}"),
    ".annot": ("an annotation of Bento", f"Copy its bouts into {_SECONDS}"),
    ".slp": ("a project of SLEAP", f"Export its analysis HDF5. {_TRACKS}"),
    ".odx": ("a file of The Observer", f"Export its event log, and make of that {_SECONDS}"),
    ".opf": ("a project of Datavyu", "Export it as CSV, with the columns path,label,start_ms,end_ms"),
    ".textgrid": ("a TextGrid of Praat", "Import it into ELAN, and give the .eaf"),
    **dict.fromkeys((".srt", ".vtt"), ("a file of subtitles", "Import it into ELAN, and give the .eaf")),
}
_BY_BEGINNING = {
    r"#.*VGG Image Annotator|#\s*CSV_HEADER\s*=|filename,file_size,file_attributes": _VIA,
    r"(?s)\s*(<\?xml[^>]*>)?\s*<annotations>.*<version>": _CVAT,
    r"(?s)\s*<\?xml[^>]*>\s*<annotation>.*<specification": ("a file of Anvil", f"Export its table as {_SECONDS}"),
    r"(?s)\s*<([?!]\w|\w[^>]*>.*(</|/>))": ("XML of another tool than ELAN", f"Export the labels as {_SECONDS}"),
    r"scorer[,;].*\n(individuals|bodyparts)[,;]": ("a file of DeepLabCut, with tracks", _TRACKS),
}
_BY_KEYS = {
    ("project", "attribute", "file", "metadata"): _VIA,
    ("_via_img_metadata",): _VIA,
    ("tags", "shapes", "tracks"): _CVAT,
    ("images", "annotations", "categories"): ("in COCO's format, with objects in pictures", f"Give {_FRAMES}"),
}


def refuse(file: LabelFile) -> None:
    known = _BY_SUFFIX.get(files.suffix(file.path))
    if not known:
        top = file.json[0] if isinstance(file.json, list) and file.json else file.json
        head = file.text[:2000]
        keys = as_object(top).keys()
        known = next((each for start, each in _BY_BEGINNING.items() if re.match(start, head.lstrip('"'))), None)
        known = known or next((each for needed, each in _BY_KEYS.items() if keys >= set(needed)), None)
    if known:
        raise JaxtdError(f"{file.path} is {known[0]}, which is not read as labels. {known[1]}.")
