"""GPU samples over time, in bounded memory, and the patterns that they show."""

import statistics
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from jaxtd.profiling.nvml import Card
from jaxtd.runtime.terminal import amount, shown

IDLE = 15  # percent
WORKING = 60  # percent
_RECENT = 3000
_POINTS = 600


@dataclass
class _Point:
    """Neighbouring samples, as one."""

    seconds: float  # of the first
    total: int = 0  # of their utilisation
    count: int = 0

    def __add__(self, later: "_Point") -> "_Point":
        return _Point(self.seconds, self.total + later.total, self.count + later.count)


@dataclass
class CardHistory:
    """One card: its latest samples as they came, and the whole time averaged into at most 600 points."""

    card: Card
    recent: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=_RECENT))
    points: list[_Point] = field(default_factory=list)
    stride: int = 1
    most_memory: int | None = None
    memory_total: int | None = None
    throttled: set[str] = field(default_factory=set)

    def add(self, seconds: float, card: Card) -> None:
        self.card = card
        self.throttled.update(card.throttling or ())
        if card.memory_used is not None:
            self.most_memory = max(self.most_memory or 0, card.memory_used)
            self.memory_total = card.memory_total
        if card.utilisation is None:
            return
        self.recent.append((seconds, card.utilisation))
        if not self.points or self.points[-1].count >= self.stride:
            if len(self.points) == _POINTS:
                self.points = [earlier + later for earlier, later in zip(self.points[::2], self.points[1::2])]
                self.stride *= 2
            self.points.append(_Point(seconds))
        self.points[-1] += _Point(seconds, card.utilisation, 1)

    @property
    def mean(self) -> float | None:
        whole = sum(self.points, _Point(0))
        return whole.total / whole.count if whole.count else None

    @property
    def holds_memory(self) -> bool:
        return bool(self.most_memory and self.memory_total and self.most_memory > 0.4 * self.memory_total)

    def period(self) -> float | None:
        """Seconds from one burst of work to the next, if bursts and idleness alternate regularly."""
        starts = []
        idle = False
        for seconds, utilisation in self.recent:
            if idle and utilisation >= WORKING:
                starts.append(seconds)
            idle = utilisation <= IDLE or (idle and utilisation < WORKING)
        gaps = [later - earlier for earlier, later in zip(starts, starts[1:])]
        usual = statistics.median(gaps) if len(gaps) >= 3 else None
        regular = usual and sum(abs(gap - usual) <= 0.35 * usual for gap in gaps) >= 0.7 * len(gaps)
        return usual if regular else None


class CardLoad(TypedDict):
    index: int
    name: str | None
    utilisation: float | None
    memory_reserved: int | None
    memory_total: int | None
    memory_in_use: NotRequired[int | None]  # Only the process that uses the card knows it.
    throttling: list[str]
    samples: list[list[float]]  # seconds and load


class Load(TypedDict):
    """What a summary keeps of the cards."""

    pattern: str
    advice: str
    cards: list[CardLoad]


class History:
    def __init__(self) -> None:
        self.of_cards: dict[int, CardHistory] = {}

    def add(self, seconds: float, cards: Sequence[Card]) -> None:
        for card in cards:
            self.of_cards.setdefault(card.index, CardHistory(card)).add(seconds, card)

    def pattern(self) -> tuple[str, str]:
        """What the samples show: a short name, and a sentence with the likely cause."""
        histories = list(self.of_cards.values())
        if lost := [each for each in histories if each.card.lost]:
            return "lost", f"{_names(lost)} stopped answering. Look for Xid errors in the system log (dmesg)."
        measured = [(each, each.mean) for each in histories if each.mean is not None]
        if not measured:
            return "unknown", "The driver reports no utilisation here, as under MIG."
        idle = [each for each, mean in measured if mean <= IDLE]
        active = [each for each, mean in measured if mean > IDLE]
        if not active:
            if held := [each for each in idle if each.holds_memory]:
                return "held", (
                    f"{_names(held)}: memory is held, but there is next to no work. JAX and TensorFlow reserve memory "
                    "at start whatever the model needs. The cards are waiting for the host, usually for input."
                )
            return "idle", "No card is working. If a program should be using one, it is running on the CPU."
        if len(active) == 1 and idle and (active[0].mean or 0) >= WORKING:
            return (
                "one card",
                f"{_names(active)} works while the rest idle. The program is not spread over the cards.",
            )
        mean = statistics.fmean(each.mean or 0 for each in active)
        periods = [period for each in active if (period := each.period())]
        if periods and mean < 85:
            return "swing", (
                f"Load swings between idle and full about every {statistics.median(periods):.1f} s. The cards "
                "wait for each batch: prefetch, add loader workers, or decode once into a cache."
            )
        if mean >= 80:
            return "steady", f"Steady load of {mean:.0f}% on {_names(active)}."
        return (
            "partial",
            f"{_names(active)}: {mean:.0f}% load. Small batches or a slow host leave gaps between kernels.",
        )

    def to_json(self) -> Load:
        name, sentence = self.pattern()
        cards: list[CardLoad] = [
            {
                "index": each.card.index,
                "name": each.card.name,
                "utilisation": each.mean,
                "memory_reserved": each.most_memory,
                "memory_total": each.memory_total,
                "throttling": sorted(each.throttled),
                "samples": [[round(point.seconds, 1), round(point.total / point.count)] for point in each.points],
            }
            for each in self.of_cards.values()
        ]
        return {"pattern": name, "advice": sentence, "cards": cards}


def card_in_words(card: CardLoad) -> str:
    reserved = card["memory_reserved"]
    total = card["memory_total"]
    used = card.get("memory_in_use")
    memory = f"{amount(reserved)} of {amount(total)} reserved" if reserved is not None and total else "memory n/a"
    return (
        f"GPU {card['index']} ({card['name'] or 'n/a'}): mean load {shown(card['utilisation'], '.0f', '%')}, {memory}"
        + (f", {amount(used)} in use at most" if used else "")
        + (f", throttled by {', '.join(card['throttling'])}" if card["throttling"] else "")
    )


def _names(histories: Sequence[CardHistory]) -> str:
    return "GPU " + ", ".join(str(each.card.index) for each in histories)
