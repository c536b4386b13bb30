"""The monitor's picture of the cards."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from jaxtd.profiling.history import IDLE, WORKING, CardHistory, History
from jaxtd.runtime.terminal import printable, shown

_BLOCKS = "_▁▂▃▄▅▆▇█"
_MIB = 1 << 20


def draw(history: History, width: int, plain: bool = False) -> RenderableType:
    """Two lines a card, so that eight fit 80 × 24. `plain` keeps to ASCII, for old Windows consoles."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in ("GPU", "load", "memory MiB", "power W", "temp", "throttle"):
        table.add_column(title, justify="left" if title in ("GPU", "throttle") else "right", no_wrap=True)
    graphs = Table.grid(padding=(0, 1))
    for past in history.of_cards.values():
        card = past.card
        used, total = (None if size is None else size // _MIB for size in (card.memory_used, card.memory_total))
        table.add_row(
            Text(f"{card.index} {card.name or 'n/a'}"[:24]),
            Text("lost", "red") if card.lost else Text(shown(card.utilisation, "d", "%"), _colour(card.utilisation)),
            "n/a" if used is None else f"{used:,} / {shown(total, ',')}",
            "n/a" if card.power is None else f"{card.power:.0f} / {shown(card.power_limit, '.0f')}",
            shown(card.temperature, "d", " C"),
            "n/a" if card.throttling is None else ", ".join(card.throttling) or "-",
        )
        room = max(width - 34, 10)
        graphs.add_row(str(card.index), _graph(past, room, "_..--==##" if plain else _BLOCKS), _processes(past))
    return Group(table, "", graphs, "", Text(history.pattern()[1], "bold"))


def _colour(utilisation: int | None) -> str:
    return (
        "" if utilisation is None else "red" if utilisation <= IDLE else "yellow" if utilisation < WORKING else "green"
    )


def _graph(past: CardHistory, room: int, blocks: str) -> Text:
    values = [utilisation for _, utilisation in list(past.recent)[-room:]]
    graph = Text(" " * (room - len(values)) if values else "n/a".ljust(room), no_wrap=True)
    for value in values:
        graph.append(blocks[min(8, (value + 11) * 8 // 100)], _colour(value))
    return graph


def _processes(past: CardHistory) -> Text:
    processes = past.card.processes
    words = [f"{p.name or '?'} {p.pid} ({shown(p.memory and p.memory // _MIB, ',', ' MiB')})" for p in processes or ()]
    text = Text(printable("processes n/a" if processes is None else ", ".join(words) or "no process"), no_wrap=True)
    text.truncate(30, overflow="crop")
    return text
