"""What the names of a table's columns say: which are keypoints, and of which animal."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from jaxtd.errors import BadClip, some
from jaxtd.media import keypoints
from jaxtd.media.series.record import Keypoint

Animals = dict[str, list[Keypoint]]
ANIMALS = "animal|mouse|rat|track|individual|ind|person|subject|fly|fish|bird|cow|pig"
_ANIMAL_FIRST = re.compile(rf"(?i)(?P<animal>(?:{ANIMALS})_?\d+|resident|intruder|male|female)_(?P<point>.+)")
_ANIMAL = re.compile(rf"(?i)(?:{ANIMALS}|inst)[ _]?\d*|\d+|resident|intruder|male|female")
_SIDE = re.compile(r"(?i)((left|right|front|fore|hind|back|rear|upper|lower|[lr])[._ ]?){1,3}")
_SIMBA = re.compile(r"(?P<point>.+)_(?P<animal>\d+)")
# Nobody wears a sensor on these.
_ONLY_TRACKED = re.compile(r"(?i)nose|snout|beak|paw|hoof|landmark|keypoint|joint|(?<![a-z])(ear|eye|kpt?|lm)(?![a-z])")
_INERTIAL = re.compile(r"(?i)(.*[-_ ])?[agm]_?\d*")  # an accelerometer, a gyroscope or a magnetometer
_MOST_WORN = 3  # sensors of three axes. More are taken for the points of a body


class Guess(NamedTuple):
    """What the columns with an x and a y are."""

    are_keypoints: bool
    doubt: str = ""  # a note, if the names leave that open


def distinct(path: str, named: Iterable[tuple[int, str]]) -> dict[str, int]:
    """The place of each name."""
    places: dict[str, int] = {}
    for place, name in named:
        if places.setdefault(name, place) != place:
            raise BadClip(path, f"two of its channels have the same name, {name}; rename one")
    return places


def of_levels(columns: Sequence[Sequence[str]]) -> list[str]:
    """From DeepLabCut's animal, keypoint and coordinate. A lone animal has no name."""
    is_alone = len({tuple(column[:-2]) for column in columns if column[-1]}) == 1
    columns = [[*column[:-2], *map(undotted, column[-2:-1]), column[-1]] for column in columns]
    return [".".join(column[-2:] if is_alone else column) for column in columns]


def undotted(keypoint: str) -> str:
    """In a channel's name, a dot parts the animal from the keypoint."""
    return keypoint.replace(".", "_")


def by_animal(columns: Mapping[str, int]) -> tuple[Animals, dict[str, int]]:
    """Each animal's keypoints, and the other columns. The names are known to be those of keypoints."""
    points = keypoints.columns_of(list(columns))
    places = list(columns.values())
    owners = _owners(list(points), is_simba=any(name.endswith("_p") for name in columns))
    animals: Animals = defaultdict(list)
    for (animal, name), parts in zip(owners, points.values()):
        animals[animal].append(Keypoint(name, **{part: places[at] for part, at in parts.items()}))
    taken = {places[at] for parts in points.values() for at in parts.values()}
    return dict(animals), {name: place for name, place in columns.items() if place not in taken}


def named(columns: Sequence[str]) -> tuple[str, ...]:
    """With nose_x and nose_p spelt nose.x and nose.likelihood, where they are of a keypoint."""
    points = keypoints.columns_of(columns) if guess(columns).are_keypoints else {}
    names = [".".join(filter(None, owned)) for owned in _parted_at_dots(list(points))]
    spelling = {place: f"{name}.{part}" for name, parts in zip(names, points.values()) for part, place in parts.items()}
    return tuple(spelling.get(place, name) for place, name in enumerate(columns))


def guess(names: Sequence[str]) -> Guess:
    if not (points := keypoints.columns_of(names)):
        is_pair = {"x", "y", "z"}.intersection(map(str.lower, names)) == {"x", "y"}
        doubt = "x and y are read as sensors; if they are a place, name them centre_x and centre_y"
        return Guess(False, doubt if is_pair else "")
    has_likelihood = any("likelihood" in parts for parts in points.values())
    if has_likelihood or keypoints.of(names) or any(map(_ONLY_TRACKED.search, points)):
        return Guess(True)
    others = len(names) - sum(map(len, points.values()))
    has_depth = any("z" in parts for parts in points.values())
    listed = some(list(points), 4)
    are_worn = has_depth and (len(points) <= _MOST_WORN or all(map(_INERTIAL.fullmatch, points)))
    if others >= len(points) or are_worn:
        return Guess(False, f"{listed} are read as sensors; if they are keypoints, name them in data.channels")
    doubt = f"{listed} are read as keypoints; if they are sensors, begin their names with acc_"
    return Guess(True, doubt if has_depth else "")


def _owners(points: list[str], is_simba: bool) -> list[tuple[str, str]]:
    """The animal and the name of each point, as in rat1.nose, rat1_nose, or SimBA's Nose_1."""
    for pattern in (_ANIMAL_FIRST, _SIMBA) if is_simba else (_ANIMAL_FIRST,):
        owned = [(parts["animal"], parts["point"]) for parts in map(pattern.fullmatch, points) if parts]
        animals = {animal for animal, _ in owned}
        names = {name for _, name in owned}
        is_whole = len(owned) == len(points) == len(animals) * len(names)
        if is_whole and min(len(animals), len(names)) > 1 and not any("." in point for point in points):
            return owned
    return _parted_at_dots(points)


def _parted_at_dots(points: list[str]) -> list[tuple[str, str]]:
    """Beside nose, tail.base is a keypoint. Beside a feeder, rat1.nose and rat2.nose are still of animals."""
    parted = [point.rpartition(".")[::2] for point in points]
    animals = dict.fromkeys(animal for animal, _ in parted)
    if "" in animals:
        names = [name for animal, name in parted if animal and not _SIDE.fullmatch(animal)]
        if len(set(names)) == len(names) and not any(map(_ANIMAL.fullmatch, animals)):
            return [("", undotted(point)) for point in points]
    # In rat1.tail.base, the animal is the one that rat1.nose has.
    outer = {animal: animal.partition(".")[0] if animal.partition(".")[0] in animals else animal for animal in animals}
    return [(outer[own], undotted(point.removeprefix(f"{outer[own]}."))) for point, (own, _) in zip(points, parted)]
