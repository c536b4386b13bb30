"""The rate at which Label Studio counted frames, where an export does not state it but its frames show it."""

import math
from collections.abc import Collection, Mapping

from jaxtd.annotations import clock
from jaxtd.annotations.formats.label_studio_tasks import DEFAULT_RATE

_TEMPLATE_RATE = 25  # that Label Studio's own templates for video set
_COMMON_RATE = 30  # that people set for a faster video
_LEAST_ODDS = 10_000  # against the edges fitting a rate by chance
_Rates = dict[str, float]  # by video


def implied(edges: Mapping[str, Collection[int]]) -> _Rates:
    """`edges` are each video's numbers of frames before its spans begin and end. Empty if they leave the rate open."""
    clocks = {video: player for video in edges if (player := clock.of(video))}
    if not clocks:
        return {}
    as_filmed = {video: player.rate for video, player in clocks.items()}
    last = {video: max(edges[video]) for video in clocks}

    def is_as_filmed(rate: float) -> bool:
        return all(player.is_counted_at(rate) for player in clocks.values())

    def fits(rates: _Rates) -> bool:
        return all(last[video] <= rate * clocks[video].end + 1.5 for video, rate in rates.items())

    def is_shown(rates: _Rates) -> bool:
        marks = {(edge, round(rate, 3)) for video, rate in rates.items() for edge in edges[video] if edge}
        ends = {last[video] for video, rate in rates.items() if abs(last[video] - rate * clocks[video].end) < 0.5}
        # By chance, one edge in a video's frames lies on its end, and one in a second's frames on a whole second.
        odds = math.prod(ends)
        others = [(edge, rate) for edge, rate in marks if edge not in ends]
        if all(edge % rate == 0 for edge, rate in others):
            return odds * math.prod(rate for _, rate in others) >= _LEAST_ODDS
        return odds >= _LEAST_ODDS

    rivals = [DEFAULT_RATE, _TEMPLATE_RATE]
    if min(as_filmed.values()) > _COMMON_RATE + 1:
        rivals.append(_COMMON_RATE)
    usual = [dict.fromkeys(clocks, float(rate)) for rate in rivals if not is_as_filmed(rate)]
    possible = list(filter(fits, [as_filmed, *usual]))
    if as_filmed in possible and (len(possible) == 1 or is_as_filmed(DEFAULT_RATE)):
        return as_filmed
    shown = list(filter(is_shown, possible))
    return shown[0] if len(shown) == 1 else {}
