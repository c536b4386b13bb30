"""What the name of a column, an array or a folder suggests."""

import functools
import re
import unicodedata

from jaxtd.annotations.table import SPLITS

# Names are compared in lower case, without punctuation or what is in brackets. Earlier ones win.
_PEOPLE = "subject patient participant person individual animal mouse rat actor signer speaker performer user"
_TAILS = ("", "id", "s", "name", "no", "number", "code")
_NAMES = {
    "path": (
        "path filepath videopath clippath file filename videofile video videoname clip youtubeid videofilename "
        "videofilepath clipname clipfile clipfilename mediafile mediafilename mediafilepath relativepath relpath "
        "fullpath fname paths files filenames videos clips movie framedir framesdir framefolder framespath folder "
        "directory dir clipid videoid fileid vid name sample sampleid id key videourl url"
    ),
    "label": (
        "label class classname labelname category labels action tag target classlabel actionlabel actionname "
        "actionclass categoryname activity behavior behaviour gesture emotion event gloss diagnosis classes tags "
        "annotation groundtruth gt labelid classid categoryid actionid labelindex classindex labelidx classidx y"
    ),
    "split": (
        "split subset set partition splits datasplit traintest traintestsplit mode phase stage usage dataset fold type"
    ),
    "crop": "crop",
    "coder": "coder coderid annotator annotatorid rater raterid observer observerid scorer labeler labeller",
    "group": "group groupid groups "
    + " ".join(
        name + tail for name in [*_PEOPLE.split(), "subj", "session", "recording", "sourcevideo"] for tail in _TAILS
    ),
}
_RANKS = {role: {name: rank for rank, name in enumerate(known.split())} for role, known in _NAMES.items()}
_SUBJECTS = {
    name + tail
    for name in [*_PEOPLE.split(), "subj", "focal", "focalanimal", "focalsubject", "agent", "who"]
    for tail in _TAILS
}
_MAYBE_GROUP = re.compile(
    "(source|camera|cam|scene|site|location|video|case|study|trial|driver|player|user|p)(id|name)?"
)
_THE_LABEL = re.compile(".*(label|class).*|target|groundtruth|gt")
# These say how a clip was made or coded, so they are labels only in a table that has nothing else.
_BOOKKEEPING = re.compile(
    "(note|comment|remark|description|date|day|timestamp|index|row|no|nr|fold|take|rep(eat|licate)?|batch|cohort|cage"
    "|arena|fps|framerate|width|resolution|(file)?size|duration|(n|num|total)?frame|confidence|quality|checked)"
    f"({'|'.join(_TAILS)})"
)
# These describe the subject or its circumstances. One may be the label, but it is as likely to stand beside it.
_TRAIT = re.compile(
    "(is)?(age|sex|gender|male|female|weight|body(weight|mass)|height|length|bmi|treated|treatment|control|condition|drug"
    "|dose|genotype|strain|breed|ethnicity|year|month|week|season|hour|timeofday|(time)?slot|room|pen|tank|farm|habitat"
    "|weather|lighting|temp(erature)?|humidity|view|side|device|codec|dataset|method)(days|weeks|months|years|k?g|cm|mg|c)?"
)
_VAGUE = re.compile("tags?|annotation|event|target|y")
_SPAN = re.compile("(time|frame)?(stamp|range|interval|span|segment|window)s?|times|frames|when|start(to)?end")
_SET_ASIDE = re.compile("old|backup|archived?|draft|excluded?|rejected|discarded|removed|unused|example|template")

_UNITS = {
    "seconds": "s sec secs second seconds",
    "milliseconds": "ms msec msecs milli millis millisec millisecond milliseconds",
    "microseconds": "us µs μs usec microseconds",
    "nanoseconds": "ns nanoseconds",
    "minutes": "min mins minute minutes",
    "hours": "h hh hr hrs hour hours",
    "frames": "f fr frm frame frames idx index",
}
_UNIT_OF = {word: unit for unit, words in _UNITS.items() for word in words.split()}
_TIME_WORDS = {
    "start": "start begin beginning onset from first in t0 tmin beginn anfang von début debut inicio início inizio",
    "end": "end stop finish offset to until last out t1 tmax ende bis fin fim fine",
    "duration": "duration dur length len num n number dauer durée duree duración duracion duração durata",
}
_ROLE_OF = {word: role for role, words in _TIME_WORDS.items() for word in words.split()}
_UNIT = "|".join(_UNIT_OF)
_TIME = re.compile(
    f"(?:clip|segment|seg|event|action)?(?P<before>frames?|sec|ms)?(?:timestamp|time|t)??(?P<word>{'|'.join(_ROLE_OF)})"
    f"(?:ing|of)?(?:timestamp|time|ts|t|at)??(?:in)??(?P<after>{_UNIT})?(?:number|num|no|nr|index|idx|id)?"
)
# The other words mean other things too, so they count only where a span has both its ends.
_UNPAIRED = re.compile("start|begin|beginning|end|stop|finish|duration|dur|length|len|num|n|number")


@functools.lru_cache(maxsize=4096)  # every line near the top of every file is tried as a header
def key(name: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]| - .*ss\.ms.*|[\W_]", "", unicodedata.normalize("NFKC", name[:80]).lower())


@functools.lru_cache(maxsize=4096)
def role_named(name: str) -> str | None:
    """The role that a name usually has, times aside."""
    return next((role for role, ranks in _RANKS.items() if key(name) in ranks), None)


def suggestion(name: str) -> tuple[str, str | None] | None:
    """The role that a name suggests, with the unit if it is a time's."""
    role = role_named(name)
    return time_named(name) or ((role, None) if role else None)


def rank(role: str, name: str) -> int:
    ranks = _RANKS.get(role, {})
    return ranks.get(key(name), len(ranks))


def is_subject(name: str) -> bool:
    """Whether a column says who did what a row labels."""
    return key(name) in _SUBJECTS


def is_the_label(name: str) -> bool:
    """Whether a name says that its column holds the labels, and not just what sort of thing it holds."""
    return bool(_THE_LABEL.fullmatch(key(name)))


def is_vague(name: str) -> bool:
    """Whether a name for labels is as often given to something else, such as remarks or whom an act is aimed at."""
    return bool(_VAGUE.fullmatch(key(name)))


def is_bookkeeping(name: str) -> bool:
    is_id = words(name)[-1:] == ["id"] or role_named(name) in ("path", "group", "coder")
    return is_id or may_be_group(name) or bool(_BOOKKEEPING.fullmatch(key(name)))


def may_be_outcome(name: str) -> bool:
    return not (is_bookkeeping(name) or _TRAIT.fullmatch(key(name)))


def is_index(name: str) -> bool:
    """Whether it is what pandas or R calls the rows' numbers, when it writes them or has read them back."""
    return bool(re.fullmatch(r"|Unnamed: [\d.]+|index|level_0|X(\.?\d)?|\.\.\.\d", name))


def may_be_group(name: str) -> bool:
    return bool(_MAYBE_GROUP.fullmatch(key(name)))


def position_named(name: str) -> tuple[str, str | None] | None:
    """The role and unit of a column that says which frame a row is of."""
    if re.fullmatch("frame(index|idx|id|number|num|no|nr)?", key(name)):
        return "frame", "frames"
    if re.fullmatch(f"(t|time|timestamp)({_UNIT})?|sec|seconds", key(name)):
        unit = unit_named(name)
        return "frame" if unit == "frames" else "time", unit
    return None


def is_position(name: str) -> bool:
    return position_named(name) is not None


def is_span(name: str) -> bool:
    return is_position(name) or bool(_SPAN.fullmatch(key(name)))


def needs_partner(name: str) -> bool:
    match = _TIME.fullmatch(key(name))
    return match is not None and not _UNPAIRED.fullmatch(match["word"])


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_named(name: str) -> str | None:
    """The split of a name such as Train, val_videos or jester-v1-validation."""
    splits = {SPLITS[word] for word in words(name) if word in SPLITS}
    return splits.pop() if len(splits) == 1 else None


def is_set_aside(name: str) -> bool:
    """Whether a sheet's name says that its rows are not to be used."""
    return any(map(_SET_ASIDE.fullmatch, words(name)))


def unit_named(name: str) -> str | None:
    """The unit of a column that is known to hold times."""
    return _bracketed(name) or (time_named(name) or (None, None))[1] or _UNIT_OF.get("".join(words(name)[-1:]))


def has_unknown_unit(name: str) -> bool:
    """Whether a time's name gives a unit that cannot be converted, as in Start (ticks) or End (1/100 s)."""
    return bool(re.search(r"[(\[].*(\d|%|\b(ticks?|samples?|bins?|epochs?|days?|cs|ds)\b)", name[:80].lower()))


def _bracketed(name: str) -> str | None:
    inside = words("".join(re.findall(r"[(\[].*", name[:80].lower())))
    if re.search(r"m(in)?:s|ss\.ms", name.lower()):  # a clock's format, such as h:mm:ss or ELAN's ss.msec
        return "seconds"
    unit = next((_UNIT_OF[word] for word in inside if word in _UNIT_OF), None)
    return None if unit == "seconds" and re.search(r"[(\[].*\d", name[:80]) else unit  # such as (1/100 s)


def time_named(name: str) -> tuple[str, str | None] | None:
    """The role and unit of a name such as start_ms, End (frames) or first_frame."""
    match = _TIME.fullmatch(key(name))
    if not match:
        return None
    role = _ROLE_OF[match["word"]]
    unit = _bracketed(name) or _UNIT_OF.get(match["after"] or match["before"])
    if match["word"] in ("num", "n", "number") and not (match["after"] and unit == "frames"):
        return None
    return (f"{role}_frame" if unit == "frames" and role != "duration" else role), unit
