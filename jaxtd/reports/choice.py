"""How a search chose its model, as the summary stores it."""

from dataclasses import dataclass, field

from jaxtd.models.parts import Paper


@dataclass(frozen=True)
class Tried:
    name: str
    about: str
    folds: int  # that it finished
    score: float | None
    loss: float | None
    outcome: str
    paper: Paper | None = None


@dataclass(frozen=True)
class Choice:
    explanation: list[str]  # a first line, a line for each of `tried`, and then the rest
    tried: list[Tried]
    chosen: list[str] = field(default_factory=list)
    basis: str = ""  # of the folds, as in "each file is kept whole"

    @property
    def opening(self) -> str:
        return self.explanation[0]

    @property
    def remarks(self) -> list[str]:
        return self.explanation[1 + len(self.tried) :]

    @property
    def scored(self) -> list[Tried]:
        return [each for each in self.tried if each.folds]
