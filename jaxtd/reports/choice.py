"""How a search chose its model, as the summary stores it."""

from dataclasses import dataclass

from jaxtd.runs.fileio import JsonObject


@dataclass(frozen=True)
class Tried:
    name: str
    about: str
    folds: int  # that it finished
    score: float | None
    loss: float | None
    outcome: str


@dataclass(frozen=True)
class Choice:
    explanation: list[str]
    tried: list[Tried]
    chosen: list[str]

    @classmethod
    def from_json(cls, stored: JsonObject) -> "Choice":
        return cls(stored["explanation"], [Tried(**each) for each in stored["tried"]], stored.get("chosen", []))
