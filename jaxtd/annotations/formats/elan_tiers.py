"""Which of ELAN's tiers hold labels, and whether an annotation's label is its text or its tier's name."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import NOT_KNOWN, Guess
from jaxtd.annotations.tables import names
from jaxtd.errors import JaxtdError

AUTHOR = "jaxtd"  # of the documents that `predict` writes
LABELS_PROPERTY = "jaxtd labels"  # in such a document's header: all that the model looked for, as a JSON list
MAIN_TIER = "behaviour"  # its only tier, unless its labels overlap and so have one each
_MARKS = ("", "x", "1", "yes")  # on a tier that is named for its label


class Entry(NamedTuple):
    """An annotation."""

    number: int
    tier: str
    start: float
    end: float
    text: str
    video: str = ""
    participant: str = ""


class Document(NamedTuple):
    """An .eaf, or what an export keeps of one."""

    entries: list[Entry]
    tiers: list[str]  # those without annotations too
    vocabularies: dict[str, list[str]]  # by tier, the texts that ELAN offers for it
    predicted_video: str | None = None  # if jaxtd wrote it
    predicted_labels: Sequence[str] = ()
    participants: Sequence[str] = ()  # the animals that jaxtd answered for


class Labelled(NamedTuple):
    entries: list[Entry]  # of the tiers that are used, each with its label as its text
    declared: list[str]  # labels that were looked for, whether or not they occur
    guess: Guess | None  # how the tiers were read, where the settings did not say


def tier_of(name: str, participant: str) -> str:
    """ELAN's own way to name a participant's tier."""
    return f"{name}@{participant}"


def with_participants(document: Document, of_tiers: Sequence[str]) -> Document:
    """For one that jaxtd wrote, in which each animal has the same tiers. They lose its name again."""
    name_of = {tier: tier.removesuffix(tier_of("", whose)) for tier, whose in zip(document.tiers, of_tiers)}
    return document._replace(
        entries=[entry._replace(tier=name_of[entry.tier]) for entry in document.entries],
        tiers=list(dict.fromkeys(name_of.values())),
        participants=list(dict.fromkeys(filter(None, of_tiers))),
    )


def labelled(document: Document, file: LabelFile) -> Labelled:
    texts = defaultdict[str, list[str]](list)
    for entry in document.entries:
        texts[entry.tier].append(entry.text)
    known = {name.casefold(): name for name in (*document.tiers, *document.predicted_labels)}
    named = [tier for tier in document.tiers if _is_named_for_label(tier, texts.get(tier, []), document)]
    chosen = _chosen(list(texts), named, document, file)
    entries = []
    remarks = []
    for entry in (each for each in document.entries if each.tier in chosen):
        label = known.get(entry.text.casefold(), entry.text)
        if entry.tier not in named:
            label = label if label in document.predicted_labels else entry.text
        elif label not in (*named, *document.predicted_labels, NOT_KNOWN):
            if label.casefold() in _MARKS:
                label = entry.tier
            elif not document.predicted_video:  # jaxtd writes the label as the text, so other text is a correction
                remarks.append(label)
                label = entry.tier
        entries.append(entry._replace(text=" ".join(label.split())))
    file.leave_out("remarks on tiers whose names are the labels", remarks)
    return Labelled(entries, _declared(document, chosen, named, file), _guess(chosen, named, document, file))


def _is_named_for_label(tier: str, texts: Sequence[str], document: Document) -> bool:
    """Otherwise its annotations' texts are the labels."""
    if tier in document.predicted_labels:
        return True
    if names.role_named(tier) == "label" or tier == "default":
        return False
    # Some annotations may have been retyped as another tier's label.
    marks = {*_MARKS, NOT_KNOWN.casefold(), *map(str.casefold, document.tiers)}
    return 2 * sum(text.casefold() in marks for text in texts) >= len(texts)


def _chosen(used: Sequence[str], named: Sequence[str], document: Document, file: LabelFile) -> list[str]:
    """Of the tiers that have annotations."""
    with_texts = [tier for tier in used if tier not in named]
    participants = {entry.participant for entry in document.entries} - {""}
    if not (file.wanted or document.predicted_video) and len(participants) == len(used) == len(with_texts):
        return list(used)  # Each animal has its own tier.
    if file.wanted or (with_texts and not document.predicted_video):
        return file.choose("tiers", used)
    if added := [tier for tier in with_texts if tier != MAIN_TIER]:
        others = [tier for tier in document.tiers if tier not in added]
        raise JaxtdError(
            f"{file.path} has a tier that jaxtd did not write, {added[0]}, whose texts may be labels, remarks or "
            f"another coder's. To use them too, give --data.columns {shlex.quote('label=' + ','.join(document.tiers))}"
            + (f", or else --data.columns {shlex.quote('label=' + ','.join(others))}." if others else ".")
        )
    return list(used)


def _declared(document: Document, chosen: Sequence[str], named: Sequence[str], file: LabelFile) -> list[str]:
    declared = [text for tier in chosen if tier not in named for text in document.vocabularies.get(tier, ())]
    if document.predicted_video:
        wanted = set(map(str.casefold, file.wanted))
        looked_for = document.predicted_labels or named
        has_all = not wanted or MAIN_TIER in wanted
        declared += [label for label in looked_for if has_all or label.casefold() in wanted]
    return declared


def _guess(chosen: Sequence[str], named: Sequence[str], document: Document, file: LabelFile) -> Guess | None:
    if not chosen or file.wanted or document.predicted_video:
        return None
    if chosen[0] not in named and chosen[1:]:
        return Guess("a tier for each participant", file.path)
    return Guess("a tier for each label" if chosen[0] in named else f"its labels on the tier {chosen[0]}", file.path)
