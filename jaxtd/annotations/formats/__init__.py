"""Label formats. A new one is a file here with a function like `boris.read`, and a line in `FORMATS`.

The help names them, so nothing is imported until labels are read.
"""

from typing import NamedTuple


class Format(NamedTuple):
    """Its function gives a `LabelFile`'s `Annotations`, or None if the file is of another format."""

    place: str  # of that function, as module:NAME
    title: str | None  # as a sentence names the files, where that says more than "a list"


# The first that knows a file reads it. The last ones take any table, so a new one goes first.
FORMATS = [
    Format(f"{__name__}.npz:read", "NumPy's arrays"),
    Format(f"{__name__}.elan:read", "ELAN's files"),
    Format(f"{__name__}.unread:refuse", None),
    Format(f"{__name__}.per_video:read_lines", "a label file for each video"),
    Format(f"{__name__}.activitynet:read", "ActivityNet's JSON"),
    Format(f"{__name__}.label_studio:read", "Label Studio's exports"),
    Format(f"{__name__}.boris:read", "BORIS's files"),
    Format(f"{__name__}.per_video:read_table", "a label file for each video"),
    Format(f"{__name__}.predicted_events:read", "jaxtd's predicted events"),
    Format(f"{__name__}.zamba:read", None),
    Format(f"{__name__}.published:read", None),
    Format(f"{__name__}.lists:read", None),
]


def titles() -> list[str]:
    return list(dict.fromkeys(each.title for each in FORMATS if each.title))
