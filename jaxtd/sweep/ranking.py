"""A sweep's recipes, best first, and how far the order can be believed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

from jaxtd.annotations.metrics import Interval
from jaxtd.errors import counted, some
from jaxtd.reports.learning import SPLITS, FindingKind, interval_in_words
from jaxtd.runs.sweep import SweepFolder
from jaxtd.runtime.terminal import aligned, shown
from jaxtd.sweep import MEAN
from jaxtd.sweep.pooling import Pooled, Seed


def rank(recipes: Mapping[str, Sequence[Seed]]) -> list[Pooled]:
    results = [Pooled(name, seeds) for name, seeds in recipes.items()]
    if len(results) > 1 and all(results[0].shares_rows(other) for other in results[1:]):
        results.append(Pooled.mean(MEAN, results))
    return sorted(results, key=Pooled.rank)


@dataclass(frozen=True)
class Ranking:
    results: list[Pooled]
    failed: dict[str, str]  # runs, with their reasons
    unfinished: list[str]  # runs that are other parts' to do

    @property
    def recipes(self) -> list[Pooled]:
        return [result for result in self.results if result.name != MEAN]

    def behind(self, result: Pooled) -> Interval | None:
        """By how much the best leads it."""
        return None if result is self.results[0] else lead(self.results[0], result)

    def verdict(self) -> list[str]:
        if not self.results:
            return ["No recipe has finished all its folds."]
        best = self.results[0]
        recipes = self.recipes
        splits = " and ".join(sorted({SPLITS[fold.split] for fold in best.all_folds}))
        lines = [
            f"On {best.estimate.clips_in_words(best.task)} ({splits}); {best.estimate.baselines_in_words(best.task)}."
        ]
        lines += dict.fromkeys(_lead_in_words(*each[:2]) for each in (self.results, recipes) if len(each) > 1)
        if len(recipes) > 1:
            if len(recipes) == len(self.results):
                lines.append("The recipes predict for other clips, frames or labels, so their mean is not scored.")
            lines.append(
                f"The best of {len(self.results)} flatters, since the same data chose it and scored it. Publish how "
                "many were tried, or score the winner once on data that the sweep never saw."
            )
        return lines

    def warnings(self) -> list[str]:
        """The runs' own, once each, and their leaks."""
        folds = [fold for result in self.recipes for fold in result.all_folds]
        warnings = list(dict.fromkeys(warning for fold in folds for warning in fold.warnings))
        leaks = {
            fold.run: each.text for fold in folds for each in fold.learning.findings if each.kind == FindingKind.LEAK
        }
        for run, text in list(leaks.items())[:1]:
            warnings.insert(0, f"leak, in {len(leaks)} of {counted(len(folds), 'run')}, such as {run}: {text}")
        return warnings

    def predictions(self) -> Iterator[Sequence[object]]:
        firsts = (next(result.rows()) for result in self.results)
        header = list(dict.fromkeys(key for row in firsts for key in row))
        yield header
        for result in self.results:
            yield from ([row.get(key) for key in header] for row in result.rows())

    def to_json(self, folder: SweepFolder) -> dict[str, object]:
        results = [
            {
                "name": result.name,
                **asdict(result.estimate),
                "behind": self.behind(result),
                "seeds": result.scores,
                "runs": [str(fold.run.path) for fold in result.all_folds],
            }
            for result in self.results
        ]
        return {
            "results": results,
            "report": str(folder.report),
            "predictions": str(folder.predictions),
            "verdict": self.verdict(),
            "warnings": self.warnings(),
            "failed": [{"run": run, "reason": reason} for run, reason in self.failed.items()],
            "unfinished": self.unfinished,
        }

    def in_words(self, folder: SweepFolder) -> str:
        lines = []
        if self.results:
            metric = self.results[0].task.metric
            spec = metric.spec
            rows = [("recipe", metric.title, "95% interval", f"{metric.noun}s", "runs")] + [
                (
                    result.name,
                    shown(result.estimate.score, spec),
                    interval_in_words(result.estimate.interval, spec),
                    f"{result.estimate.count:,}",
                    f"{len(result.all_folds):,}",
                )
                for result in self.results
            ]
            lines = [*aligned(rows, are_figures=True), ""]
        lines += [*self.verdict(), *(f"warning: {warning}" for warning in self.warnings())]
        if self.unfinished:
            lines.append(f"Still to finish: {some(self.unfinished)}. The last part to end writes the whole.")
        return "\n".join([*lines, f"report: {folder.report}"])


def lead(one: Pooled, other: Pooled) -> Interval | None:
    """Paired: a group that is hard for both adds no noise to their difference.

    Groups can agree by chance where only a few clips differ, so the interval also holds the exact one over clips.
    """
    if not one.first.shares_groups(other.first):
        return None
    groups = one.jackknife.minus(other.jackknife).interval()
    clips = one.by_clip.minus(other.by_clip).exact_interval()
    return groups and clips and Interval(min(groups.low, clips.low), max(groups.high, clips.high))


def _lead_in_words(one: Pooled, other: Pooled) -> str:
    if not (interval := lead(one, other)):
        return f"{one.name} and {other.name} are not scored on enough of the same clips to say if the lead is noise."
    by = one.jackknife.score - other.jackknife.score
    spec = one.task.metric.spec
    judged = "beyond noise" if interval.low > 0 else "within noise"
    return f"{one.name} leads {other.name} by {by:{spec}} ({interval_in_words(interval, spec)}), which is {judged}."
