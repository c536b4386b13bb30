"""What a cell's text means. A `ValueError` here says what is wrong with it; the caller adds where."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

from jaxtd.annotations.table import SPLITS
from jaxtd.errors import some
from jaxtd.media.series.header import NOT_AVAILABLE, SPREADSHEET_ERROR

Test = Callable[[str], bool]
TICKS = frozenset("xX✓✔")
# Excel writes TRUE and FALSE in the language of its user.
_YES = "1 true yes y wahr vrai verdadero vero verdadeiro waar истина ja oui"
_NO = "0 false no n falsch faux falso onwaar ложь nein non"
_FLAGS = dict.fromkeys([*_YES.split(), *TICKS], 1.0) | dict.fromkeys(_NO.split(), 0.0)
_FLAGS |= dict.fromkeys(("-1", "-1.0", "-1,0"), math.nan)  # not looked at yet
_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_WITH_UNIT = re.compile(
    rf"(?=[$€£]|.*\D$)(?P<currency>[$€£]?)(?P<number>{_NUMBER.pattern}) ?(?P<unit>[%‰€]|°?[^\W\d_]*(/\w+)?²?)"
)
_MISSING = {
    *("", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "\\n", "-", "--", "–", "—", "?", "??", "???"),
    *NOT_AVAILABLE,
}
# Of those, the spellings that people also give to a class.
_ALSO_CLASSES = frozenset(["none", "None", "NONE", "Null", "na", "Na", "Nan", "nat", "Nat", "NAT"])
_NOT_YET = frozenset(["unlabeled", "unlabelled", "unsorted", "tbd", "todo", '"', "〃"])
_PERHAPS_NOT_YET = frozenset(["-1", ".", "undefined"])
_SECONDS = {
    "seconds": 1,
    "milliseconds": 1e-3,
    "microseconds": 1e-6,
    "nanoseconds": 1e-9,
    "minutes": 60,
    "hours": 3600,
}
_WHOLE = re.compile(r"(\d+)[.,]0+")
_SAVETXT = re.compile(r"-?\d(\.\d+)?[eE]\+0\d")  # as NumPy writes any number
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060]")  # as come with pasted text
_LATEST = 2.2e9  # seconds. A sensor's clock may count them from 1970.
_PLAIN = re.compile(r"[0-9]{1,9}(\.[0-9]*)?")
_PAST_A_DAY = re.compile(r"((?:2[4-9]|[3-9]\d|[1-9]\d\d+):\d\d):00(\.0+)?")
_WITH_UNITS = re.compile(r"(\d{1,9}([.,]\d{1,2})? ?(days?|[hms][a-z]*) ?){1,4}(\d\d:\d\d:\d\d(\.\d+)?)?")
_QUOTED = re.compile(r"""(['"])(.*?)\1""")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING or _is_error(cell)


def _is_error(cell: str) -> bool:
    return cell[:1] == "#" and bool(SPREADSHEET_ERROR.fullmatch(cell))


def is_unlabelled(cell: str) -> bool:
    return (is_missing(cell) and cell not in _ALSO_CLASSES) or is_not_yet_labelled(cell)


def is_not_yet_labelled(name: str) -> bool:
    return name.lower() in _NOT_YET


def tidy(cell: str) -> str:
    """One spelling of spaces, accents and whole numbers, which spreadsheets and pandas write as 1.0 or 1,00."""
    if cell.isascii() and cell.isalnum():  # nearly all, and a list may have millions
        return cell
    if _SAVETXT.fullmatch(cell) and float(cell).is_integer():
        return str(int(float(cell)))
    whole = _WHOLE.fullmatch(cell)
    return whole[1] if whole else unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", cell).split()))


def plainest(name: str) -> str:
    """Equal for spellings of one name: Alice and alice, or 1, 01 and 1.0."""
    name = unicodedata.normalize("NFKC", tidy(name)).casefold()
    return name.lstrip("0") or "0" if name.isdecimal() else name


def alike(names: Iterable[str], plain: Callable[[str], str] = plainest) -> str:
    """The names that differ only in spelling, in words."""
    spellings = defaultdict(list)
    for name in dict.fromkeys(names):
        spellings[plain(name)].append(name)
    return some([" and ".join(each[:5]) for each in spellings.values() if len(each) > 1])


def read_as_one(source: str, column: str, names: Iterable[str], plain: Callable[[str], str] = plainest) -> list[str]:
    """The warning that such names are joined, if there are any."""
    same = alike(names, plain)
    return [f"{source}: these spellings are read as one {column}: {same}. If they differ, rename one."] if same else []


def doubts(classes: Collection[str]) -> list[str]:
    """Why some of these names may not be the classes that they are read as."""
    reasons = []
    known = set(classes)
    if marks := [name for name in classes if name.lower() in _PERHAPS_NOT_YET or (is_missing(name) and name != "-")]:
        reasons.append(f"{some(marks)} is read as a class. If it means unlabelled, write NA, or leave those clips out.")
    # A train is also a vehicle.
    if splits := [name for name in classes if SPLITS.get(name.lower()) in ("val", "test")]:
        reasons.append(f"{some(splits)} is read as a class, not as a split.")
    if same := alike(classes, lambda name: re.sub(r"(?<=[^\W\d])([ _-]+(?=\w)|[?.]+$)", "", plainest(name))):
        reasons.append(f"these labels are read as different classes: {same}. If they are one, spell it so.")
    if len(quantities := list(without_unit(classes))) > 2:
        reasons.append(f"{some(quantities)} are read as classes. If they are measurements, give --task.kind regress.")
    parted = ((name, re.split(r" *[+/&,] *| and | +", name)) for name in classes)
    if joined := [name for name, parts in parted if len(parts) > 1 and known.issuperset(parts)]:
        reasons.append(f"{some(joined)} is read as one class. If it is several labels, part them with semicolons.")
    return reasons


def tidied(written: Collection[str]) -> dict[str, str]:
    """A column of labels. 3,0 is a whole number only if all numbers are written so; beside 2 or 1,5 it is two."""
    lists = any(re.fullmatch(r"\d+(,\d+)*", cell) and not _WHOLE.fullmatch(cell) for cell in written)
    return {cell: cell if lists and re.fullmatch(r"\d+,0", cell) else tidy(cell) for cell in written}


def labels(cell: str, commas: bool = True) -> list[str]:
    """From a;b, a|b, "a, b", 1 5, or what Python and NumPy print for a list, a tuple or an array.

    Without `commas`, as in a column that has the other marks, a comma belongs to a name.
    """
    if re.fullmatch(r"\[.*\]|\{.*\}|\(['\"\d].*\)|\(\)", cell):
        cell = cell[1:-1]
        commas = True
        if quoted := _QUOTED.findall(cell) if cell.startswith(("'", '"')) else []:
            return [tidy(name) for _, name in quoted if name]
    marks = " +" if re.fullmatch(r"[\d. ]+", cell) else "[;|]" if re.search("[;|]", cell) or not commas else ","
    return [tidy(name) for part in re.split(marks, cell) if (name := part.strip(" '\""))]


def is_flag(cell: str) -> bool:
    return tidy(cell).lower() in _FLAGS


def flag(cell: str) -> float:
    if not is_flag(cell):
        raise ValueError(f"{cell!r} is neither 0 nor 1.")
    return _FLAGS[tidy(cell).lower()]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) and math.isfinite(_float(cell))


def is_measurement(cell: str) -> bool:
    return is_number(cell) and not is_flag(cell)


def is_fraction(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d*\.\d+(e-?\d+)?", tidy(cell)))


def without_unit(written: Collection[str]) -> dict[str, str]:
    """The number in each cell such as 12.5% or 3 cm, if most of these different cells have that unit."""
    matches = list(filter(None, map(_WITH_UNIT.fullmatch, written)))
    units = [match["currency"] + match["unit"] for match in matches]
    usual, count = max(Counter(units).items(), key=lambda counted: counted[1], default=("", 0))
    if not usual or 2 * count <= sum(not is_missing(cell) for cell in written):
        return {}
    return {match.string: match["number"] for match, unit in zip(matches, units) if unit == usual}


def _float(cell: str) -> float:
    return float(cell.replace(",", ".").replace("−", "-"))


def number(cell: str, delimiter: str | None) -> float:
    if delimiter == "," and "," in cell and _THOUSANDS.fullmatch(cell.lstrip("-")):
        raise ValueError(f"the comma in {cell!r} could mark decimals or thousands. Use a point, or none.")
    if not is_number(cell):
        raise ValueError(f"{cell!r} is not a number. Give it without a unit or thousands separators.")
    return _float(cell)


def in_thousands(written: Collection[str]) -> str | None:
    """A cell such as 1.200 in a column whose other numbers have the other mark for decimals."""
    clear = {mark for cell in written for mark in ".," if mark in cell and not _THOUSANDS.fullmatch(cell.lstrip("-"))}
    other = {",": ".", ".": ","}[clear.pop()] if len(clear) == 1 else None
    return next((cell for cell in written if other and other in cell), None)


def split(cell: str) -> str | None:
    if _is_error(cell) or not (is_missing(cell) or cell.lower() in SPLITS):
        raise ValueError(
            f"the split is {cell!r}, but must be train, val or test. If the column holds something else, give "
            "--data.columns split=none."
        )
    return SPLITS.get(cell.lower())


def as_typed(written: Collection[str]) -> dict[str, str]:
    """Excel keeps a typed 23:50, but makes 24:10:00 of 24:10. Beside minutes:seconds, such cells are those too."""
    clocks = [cell for cell in written if ":" in cell]
    if not any(cell.count(":") == 1 for cell in clocks):
        return {}
    return {cell: match[1] for cell in clocks if (match := _PAST_A_DAY.fullmatch(cell))}


def time(cell: str, unit: str, delimiter: str | None) -> float | None:
    """A frame's number if `unit` is frames; otherwise seconds, from 90.5, 90,5, 1:30.5, 0:01:30,5 or 1m30s."""
    if unit == "seconds" and _PLAIN.fullmatch(cell):  # nearly all, and a list may have millions
        return float(cell)
    if is_missing(cell) and not (_is_error(cell) or cell == "?"):  # those stand for a time that should be there
        return None
    # Where commas part the cells they are usually no decimal mark, and frames and milliseconds have no decimals.
    counted = unit == "frames" or _SECONDS[unit] < 1
    if _THOUSANDS.fullmatch(cell) and (counted or (delimiter == "," and "," in cell)):
        raise ValueError(
            f"{cell!r} could have a mark for decimals or thousands. Write it without, or with more digits."
        )
    try:
        parts = [
            float(part) for part in cell.removesuffix("s" if unit == "seconds" else "").replace(",", ".").split(":")
        ]
    except ValueError:
        parts = []
        if unit != "frames" and (seconds := _with_units(cell)) is not None:
            return seconds
    if unit == "frames":
        if not (len(parts) == 1 and 0 <= parts[0] < 1e12 and parts[0].is_integer()):
            raise ValueError(f"{cell!r} is not a frame's number. Give whole numbers from 0.")
        return int(parts[0])
    if len(parts) == 3 and max(parts[1:]) > 60:
        raise ValueError(f"{cell!r} is not hours:minutes:seconds. Give parts of a second after a point, as in 1:30.5.")
    # A clock ends in seconds, unless it is hh:mm.
    scale = _SECONDS[unit] if len(parts) == 1 else 60 if (unit, len(parts)) == ("hours", 2) else 1
    if not (1 <= len(parts) <= 3 and all(0 <= part * scale < _LATEST for part in parts)):
        raise ValueError(f"{cell!r} is not a time. Give {unit}, as in 90.5 or 1:30.5, without thousands separators.")
    return scale * sum(part * 60**power for power, part in enumerate(reversed(parts)))


def _with_units(cell: str) -> float | None:
    """The seconds of 1 min 30 s, or of 0 days 00:01:30, as pandas writes them."""
    if not _WITH_UNITS.fullmatch(cell):
        return None
    import pandas

    try:
        return pandas.Timedelta(cell.replace(",", ".")).total_seconds()
    except (ValueError, OverflowError):
        return None
