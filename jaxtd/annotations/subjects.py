"""Who did it: from the subjects that labels name to the animals of the tracks, each of which is then an example."""

import functools
import string
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from jaxtd.annotations import coverage, groups, validation
from jaxtd.annotations.table import UNKNOWN, WHOLE, Annotation, Annotations, LabelType, blanks, by_recording, grouped
from jaxtd.annotations.tables.cells import plainest
from jaxtd.errors import BadClip, JaxtdError, some
from jaxtd.media import focal
from jaxtd.media.arrays import Array
from jaxtd.media.series import Series
from jaxtd.media.spans import file_of
from jaxtd.media.timeline import Media
from jaxtd.media.tracked import Timed

Recordings = Mapping[str, Sequence[Annotation]]  # the rows of each, by its name
Animals = Mapping[str, Sequence[str]]  # of each recording's tracks
_LOOKED_AT = 5  # recordings, to see whether the tracks have several animals. Looking means reading a file


def animals_of(media: Media) -> tuple[str, ...]:
    """Empty for video, for sensors, and for a bad clip, which is reported when the clips are examined."""
    if not isinstance(media, Series | Array | Timed):
        return ()
    try:
        stamp = media.stamp()
        return _animals_of_file(media, stamp) if stamp else focal.animals_in(media.timeline().channels)
    except BadClip:
        return ()


# Each task that the labels might fit asks again.
@functools.lru_cache(4096)
def _animals_of_file(media: Media, stamp: str) -> tuple[str, ...]:
    return focal.animals_in(media.timeline().channels)


def tracked(media: Media, subjects: Iterable[str]) -> dict[str, str]:
    """The tracker's name for each of these subjects that is one of the recording's several animals."""
    animals = animals_of(media)
    return _names_among(animals, subjects) if animals[1:] else {}


def name_animals(rows: Sequence[Annotation], notes: list[str]) -> bool:
    """Whether the rows' subjects say which of a recording's several animals did it."""
    recordings = list(by_recording([row for row in rows if row.subject]).values())
    if not recordings:
        return False
    busiest = max(recordings, key=lambda of_recording: len(_subjects(of_recording)))
    sample = [busiest, *recordings[:: len(recordings) // _LOOKED_AT + 1]]
    animals = max((animals_of(of_recording[0].media) for of_recording in sample), key=len)
    if len(animals) < 2:
        if animals and len(_subjects(busiest)) > 1:
            notes.append(f"the tracks of {busiest[0].file_name} hold one animal, so a label counts whoever did it.")
        return False
    is_tracked = any(tracked(of_recording[0].media, _subjects(of_recording)) for of_recording in sample)
    if is_tracked or len(_subjects(busiest)) > 1 or len(_subjects(rows)) <= len(animals):
        return True
    # More names than animals, and one in each recording: these tell the recordings apart, as a mouse's number does.
    notes.append(
        f"each recording has one subject, such as {busiest[0].subject}, which is none of the tracker's animals "
        f"({some(animals)}), so a label counts whoever did it. To learn who did it, name those animals as subjects."
    )
    return False


def of_each_animal(
    rows: Sequence[Annotation], declared: Collection[str], label_type: LabelType, notes: list[str]
) -> list[Annotation]:
    """Rows whose subject is an animal of their tracks. An animal that was not watched has none.

    `declared` subjects were watched wherever they were tracked.
    """
    if not any(row.subject for row in rows):
        raise JaxtdError(
            "data.per_animal needs to know which animal did it, but the labels name none. Give them a column "
            "`subject`, with the tracker's names for the animals."
        )
    recordings = by_recording(rows)
    animals = {name: animals_of(of_recording[0].media) for name, of_recording in recordings.items()}
    rows = [row for name, of_recording in recordings.items() for row in _in_trackers_names(of_recording, animals[name])]
    rows = _without_common_groups(rows, animals)
    recordings = by_recording(_without_doubtful(rows, animals, label_type, notes))
    watched = _watched(recordings, animals, declared, label_type)
    unwatched = [
        f"{animal} in {of_recording[0].file_name}"
        for name, of_recording in recordings.items()
        for animal in animals[name]
        if animal not in watched[name]
    ]
    if unwatched and label_type.per_frame:
        notes.append(
            f"no row names {some(unwatched)}, so what they do is unknown. If an animal was watched and did nothing, "
            "give it a row with its subject and no label."
        )
    return [
        row
        for name, of_recording in recordings.items()
        for animal in watched[name]
        for row in _rows_of(animal, of_recording)
    ]


def as_in_training(annotations: Annotations, notes: list[str]) -> list[Annotation]:
    """Labels in time, to score each animal's predictions against. An animal that nobody watched is unknown.

    They stay as they are unless all their subjects are animals of the tracks.
    """
    rows = annotations.rows
    recordings = by_recording(rows).values()
    active = [_subjects([row for row in of_recording if row.values]) for of_recording in recordings]
    are_tracked = all(
        names <= tracked(of_recording[0].media, names).keys() for names, of_recording in zip(active, recordings)
    )
    if not (any(active) and are_tracked):
        return rows
    rows = of_each_animal(rows, annotations.subjects, LabelType(several=True, per_frame=True), notes)
    for of_recording in by_recording(rows).values():
        unwatched = set(animals_of(of_recording[0].media)) - {row.subject for row in of_recording}
        rows += [of_recording[0].for_the_rest()._replace(subject=animal) for animal in sorted(unwatched)]
    return rows


def focused(rows: Sequence[Annotation]) -> list[list[Annotation]]:
    """One clip's rows `of_each_animal`, parted by animal, each on its view of the tracks. All get the same split."""
    validation.refuse_second_split(rows)
    split = next((row.split for row in rows if row.split), None)
    in_focus = (row._replace(media=focal.Focal(row.media, row.subject), split=split) for row in rows)
    return list(grouped(in_focus, lambda row: row.subject).values())


def with_company(by_clip: Sequence[Sequence[Annotation]]) -> list[list[Annotation]]:
    """For each animal's clip, rows that have all the groups of its recording."""
    rows_of: dict[str, dict[str | None, Annotation]] = defaultdict(dict)
    for rows in by_clip:
        rows_of[file_of(rows[0].media).name] |= {row.group: row for row in rows}
    return [list(rows_of[file_of(rows[0].media).name].values()) for rows in by_clip]


def _without_common_groups(rows: Sequence[Annotation], animals: Animals) -> list[Annotation]:
    """A column of subjects also gives the groups. A name that most files have, such as track_0, is no one animal's."""
    uses = Counter(plainest(animal) for names in animals.values() for animal in names)
    common = {name for name, count in uses.items() if 2 * count > len(animals)}
    if len(common) > 1:  # Then neither is track_2, which only the fuller cages have.
        stems = {name.rstrip(string.digits) for name in common}
        common = {name for name in uses if name.rstrip(string.digits) in stems}
    if all(plainest(row.group) == plainest(row.subject) for row in rows if row.group and row.subject):
        return [row._replace(group=None) if plainest(row.group or "") in common else row for row in rows]
    return list(rows)


def _subjects(rows: Sequence[Annotation]) -> set[str]:
    return {row.subject for row in rows} - {""}


def _names_among(animals: Sequence[str], subjects: Iterable[str]) -> dict[str, str]:
    name_of = {plainest(animal): animal for animal in animals} | {animal: animal for animal in animals}
    animal_of = {subject: name_of.get(subject) or name_of.get(plainest(subject)) for subject in subjects}
    return {subject: animal for subject, animal in animal_of.items() if animal}


def _in_trackers_names(rows: Sequence[Annotation], animals: Sequence[str]) -> list[Annotation]:
    """Of one recording. A lone animal that has no name is whoever the labels say."""
    active = _subjects([row for row in rows if row.values]) or _subjects(rows)
    if not animals or (not any(animals) and len(active) < 2):
        return [row._replace(subject="") if animals else row for row in rows]
    name_of = _names_among(animals, _subjects(rows))
    # BORIS gives every recording an empty row for each subject, also where that animal was not in the cage.
    for row in rows:
        if row.subject and row.subject not in name_of and (row.values or not name_of):
            has = some(animals, 10) if any(animals) else "only one"
            raise row.origin.error(
                f"the subject {row.subject} is no animal of {row.file_name}, which has {has}. Give each animal the "
                "same name in the labels as in the tracks. To learn what happens whoever does it, give "
                "--data.per_animal false."
            )
    name_of[""] = ""
    return [row._replace(subject=name_of[row.subject]) for row in rows if row.subject in name_of]


def _without_doubtful(
    rows: Sequence[Annotation], animals: Animals, label_type: LabelType, notes: list[str]
) -> list[Annotation]:
    """A label that never has a subject is every animal's. Of any other, a row without one may be anybody's."""
    personal = {name for row in rows if row.subject for name in _labels(row)}
    nobodys = [row for row in rows if not row.subject and _labels(row) and len(animals[row.media.name]) > 1]
    doubtful = dict.fromkeys(row for row in nobodys if _labels(row) & personal)
    if shared := sorted({name for row in nobodys if row not in doubtful for name in _labels(row)}):
        notes.append(f"{some(shared)} never has a subject, so it counts for each animal of its recording.")
    outcome = "Their time is unknown for every animal." if label_type.per_frame else "They are left out."
    notes += blanks("subject", [row.origin for row in doubtful], outcome)
    if not label_type.per_frame:
        return [row for row in rows if row not in doubtful]
    return [row._replace(values=(UNKNOWN,)) if row in doubtful else row for row in rows]


def _labels(row: Annotation) -> set[str]:
    return {name for name, value in row.values if name and abs(value) > 0}


def _watched(recordings: Recordings, animals: Animals, declared: Collection[str], label_type: LabelType) -> Animals:
    """Those of whom the labels speak in each recording, if only to say that they did nothing."""
    named = {name: _subjects(of_recording) for name, of_recording in recordings.items()}
    anywhere = set().union(*named.values())
    each_animals = [[row for row in recordings[name] if row.subject == one] for name in named for one in named[name]]
    # Only a list of events says that an animal without a row did nothing.
    are_events = label_type.per_frame and not label_type.numbers and not coverage.fill_recordings(each_animals)
    everywhere = set(map(plainest, [*declared, *groups.filmed_together(list(named.values()))])) if are_events else set()
    watched = {}
    for name, of_recording in recordings.items():
        tracked = animals[name] or sorted(named[name]) or [""]
        silent = set() if coverage.is_said_of_all(of_recording) else everywhere
        if named[name]:
            watched[name] = [animal for animal in tracked if animal in named[name] or plainest(animal) in silent]
        else:
            watched[name] = [animal for animal in tracked if animal in anywhere or plainest(animal) in silent]
        watched[name] = watched[name] or list(tracked)
    return watched


def _rows_of(animal: str, rows: Sequence[Annotation]) -> list[Annotation]:
    of_animal = [row._replace(subject=animal) for row in rows if row.subject in (animal, "")]
    return of_animal or [rows[0]._replace(values=(), span=WHOLE, subject=animal, group=None, is_frame_label=False)]
