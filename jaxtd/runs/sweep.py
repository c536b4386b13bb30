"""A sweep's directory: a folder of runs for each recipe, and what they come to."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock
import xxhash

from jaxtd.errors import JaxtdError, some, writing
from jaxtd.runs import fileio
from jaxtd.runs.directory import SWEEP_MODEL, SWEEP_RESULTS, Run
from jaxtd.runs.ledger import Ledger
from jaxtd.runs.record import FORMAT


class SweepFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self.report = self.path / "report.html"
        self.predictions = self.path / "predictions.csv"
        self._results = self.path / SWEEP_RESULTS
        self.model = self.path / SWEEP_MODEL
        self._models = [self.model, self.model.with_suffix(".partial")]  # which are deleted whole

    def run(self, recipe: str, seed: int, fold: int | None) -> Run:
        name = recipe.replace(" ", ",")
        if not re.fullmatch(r"\w[\w.,=+-]{0,149}", name, re.ASCII):
            name = f"{re.sub(r'[^A-Za-z0-9_,=+-]', '_', name)[:100]}-{xxhash.xxh32_hexdigest(os.fsencode(recipe))}"
        return Run(self.path / name / (f"seed{seed}" if fold is None else f"seed{seed}-fold{fold}"))

    def runs(self, recipe: str) -> list[Run]:
        """Those that have begun."""
        return [run for run in map(Run, sorted(self.run(recipe, 0, None).path.parent.glob("seed*"))) if run.exists()]

    def ledger(self) -> Ledger:
        names = [self.report.name, self.predictions.name]
        return Ledger(self.path, names, names if self._results.exists() else [])

    def _check_is_free(self) -> None:
        """That a folder in which nothing has begun holds none of the names that will be written to or deleted."""
        places = [*self._models, self.path / "split.json"]  # The latter marks a run.
        places += [*self.path.glob("*/seed[0-9]*.log"), *self.path.glob("*/seed[0-9]*.failed")]
        if foreign := [str(path.relative_to(self.path)) for path in places if os.path.lexists(path)]:
            raise JaxtdError(f"{self.path} is not a sweep, but holds {some(foreign)}. Choose another --workdir.")

    def begin(self) -> None:
        with self.alone():
            if self._results.exists():
                fileio.read_json(self._results, FORMAT)
            else:
                self._check_is_free()
            self.ledger().check([self.report, self.predictions])
            self._check_models()
            self.ledger().begin()
            if not self._results.exists():
                self.write_results({"results": []})

    def write_results(self, results: Mapping[str, object]) -> None:
        """The model is replaced next, and someone may have saved a file in it since the sweep began."""
        fileio.write_json(self._results, {"format": FORMAT, **results})
        self._check_models()

    def _check_models(self) -> None:
        for model in map(Run, self._models):
            if foreign := [str(path.relative_to(model.path)) for path in model.foreign_files()]:
                raise JaxtdError(
                    f"The sweep makes {model.path} anew, so {some(foreign)} in it would be lost. Move that elsewhere."
                )

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """The parts of a sweep take turns to write about the whole."""
        lock = filelock.FileLock(self.path / ".sweep.lock")
        with writing(self.path, "choose another --workdir"):
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()


def log_of(run: Run) -> Path:
    """Beside the run, since one that cannot begin leaves no folder."""
    return run.path.with_suffix(".log")


def write_failure(run: Run, reason: str | None) -> None:
    """For the part that ends last to name."""
    if reason:
        fileio.write_whole(run.path.with_suffix(".failed"), reason)
    else:
        run.path.with_suffix(".failed").unlink(missing_ok=True)


def failure_of(run: Run) -> str | None:
    path = run.path.with_suffix(".failed")
    return path.read_text(errors="replace") if path.exists() else None
