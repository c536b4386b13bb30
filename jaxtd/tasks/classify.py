"""One class for a clip."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int

from jaxtd.config import custom
from jaxtd.config.schema import Code, Config
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.runs.fileio import JsonObject
from jaxtd.runtime.terminal import shown
from jaxtd.tasks import figures, label_scores
from jaxtd.tasks.class_scores import Evaluation, evaluation_of
from jaxtd.tasks.figures import Figure
from jaxtd.tasks.marks import Labelled, Scored
from jaxtd.tasks.task import Measure, Mistake, Objective, Placed, Table, Task, checked_losses

if TYPE_CHECKING:
    from jax import Array


@dataclass(frozen=True)
class Prediction(Placed):
    label: str
    probabilities: dict[str, float]  # by class, in the run's order


@dataclass(frozen=True)
class CrossEntropy(Objective):
    classes: tuple[str, ...]
    class_weights: np.ndarray
    shares: np.ndarray  # of the classes in the weighted training set
    custom_loss: Code | None
    smoothing: float = 0.0

    def weights(self, targets: Int[Array, " clips"]) -> Float[Array, " clips"]:
        import jax.numpy as jnp

        return jnp.array(self.class_weights, jnp.float32)[targets]

    def losses(self, outputs: Float[Array, "clips logits"], targets: Int[Array, " clips"]) -> Float[Array, " clips"]:
        import jax.numpy as jnp

        if self.custom_loss is None:
            logs = log_probabilities(outputs)
            true = jnp.take_along_axis(logs, targets[:, None], 1)[:, 0]
            return -((1 - self.smoothing) * true + self.smoothing * logs.mean(-1)) if self.smoothing else -true
        return checked_losses(custom.resolve(self.custom_loss)(outputs, targets), len(targets))

    def metrics(self, outputs: Array, targets: Array) -> dict[str, Array]:
        import jax

        predicted = log_probabilities(outputs).argmax(-1)
        return {
            "accuracy": (predicted == targets).mean(),
            "called": jax.nn.one_hot(predicted, len(self.classes)).mean(0),
        }

    def alarms(self, recent: Mapping[str, np.ndarray], steps: int) -> dict[str, str]:
        shares = (1 - self.smoothing) * self.shares + self.smoothing / len(self.shares)
        found, chance = {}, -sum(share * np.log(share) for share in shares if share)
        if self.custom_loss is None and recent["loss"] > 0.98 * chance:
            found["chance"] = (
                f"the loss has stayed at chance ({chance:.3f}) for {steps} steps. Try another --optim.lr or a recipe "
                "such as finetune_motion, and look at `jaxtd inspect --sheet`."
            )
        if np.count_nonzero(recent["called"]) == 1:
            found["one class"] = (
                f"every clip of the last {steps} steps was called {self.classes[recent['called'].argmax()]}. "
                "If classes are uneven, try --train.class_weights balanced."
            )
        return found


class Classify(Task[Evaluation, Prediction]):
    measure = Measure("accuracy", "accuracy", ".1%")

    @classmethod
    def names_in(
        cls, config: Config, clips: Sequence[Labelled], order: Callable[[set[str]], list[str]]
    ) -> tuple[str, ...]:
        labels = [clip.label for clip in clips]
        in_order = order(set(labels))
        if len(in_order) < 2:
            raise JaxtdError(
                f"The data has only one class ({some(in_order)}), and a classifier needs two or more. "
                "Give a folder that holds a folder for each class, or a list with several labels."
            )
        if _are_measurements(labels, in_order):
            raise JaxtdError(
                f"The labels are {len(in_order):,} different numbers for {len(labels):,} clips ({some(in_order)}), "
                "and each would become a class. If they are measurements, use --task.kind regress; if the wrong "
                "column was read, name the right one: --data.columns label=NAME."
            )
        return tuple(in_order)

    @property
    def outputs(self) -> int:
        return 1 if len(self.names) == 2 else len(self.names)

    def targets(self, clips: Sequence[Labelled]) -> Int[np.ndarray, " clips"]:
        labels = [clip.label for clip in clips]
        number = {name: place for place, name in enumerate(self.names)}
        if unknown := sorted(set(labels) - number.keys()):
            raise JaxtdError(
                f"The run does not know the class {some(unknown)}. Its classes are {some(self.names, 10)}."
            )
        return np.array([number[label] for label in labels], np.int32)

    def check_splits(self, targets: Mapping[str, np.ndarray]) -> list[str]:
        train, val = (np.bincount(targets[split], minlength=len(self.names)) for split in ("train", "val"))
        if np.count_nonzero(train) < 2:
            raise JaxtdError(
                f"The training split has {counted(int(train.sum()), 'clip')}, of "
                f"{counted(int(np.count_nonzero(train)), 'class', 'classes')}; the other "
                f"{len(targets['val']) + len(targets['test'])} are for validation or test. Give training clips of "
                "two classes or more."
            )
        warnings = []
        if untrained := [name for name, count in zip(self.names, train) if not count]:
            warnings.append(
                f"no training clip is of class {some(untrained)}, so it cannot be learnt. Check its spelling."
            )
        if val.any() and (unvalidated := [name for name, count in zip(self.names, val) if not count]):
            warnings.append(
                f"class {some(unvalidated)} is never validated, so the score says nothing about it. Add clips of it "
                "from other recordings, or raise --data.val_share."
            )
        return warnings

    def objective(self, training_targets: np.ndarray) -> CrossEntropy:
        counts, given = np.bincount(training_targets, minlength=len(self.names)), self.config.train.class_weights
        if isinstance(given, str):
            weights = 1 / np.maximum(counts, 1) if given == "balanced" else np.ones(len(counts))
        elif len(given) == len(counts) and any(given):
            weights = np.array(given)
        else:
            raise JaxtdError(f"train.class_weights needs a weight for each of {some(self.names, 10)}, and not all 0.")
        shares, train = counts * weights / (counts @ weights), self.config.train
        return CrossEntropy(self.names, weights, shares, train.loss, train.label_smoothing)

    def activate(self, outputs: Array) -> Array:
        import jax.numpy as jnp

        return jnp.exp(log_probabilities(outputs))

    def conviction(self, outputs: Array) -> Array:
        logs = log_probabilities(outputs)
        return logs.max(-1) - logs.mean(-1)

    def score(self, outputs: np.ndarray, targets: np.ndarray, scored: Sequence[Scored]) -> Evaluation:
        # In NumPy, since a computation on the devices would queue behind the steps.
        logits = np.concatenate([np.zeros_like(outputs), outputs], -1) if self.outputs == 1 else outputs
        with np.errstate(invalid="ignore"):  # weights that diverged are reported elsewhere
            by_view = logits - np.logaddexp.reduce(logits, -1, keepdims=True)
            mean = np.logaddexp.reduce(by_view) - np.log(len(outputs), dtype=np.float32)
        return evaluation_of(mean, targets, list(self.names), [one.path for one in scored])

    def activated(self, scores: Evaluation) -> np.ndarray:
        return scores.probabilities

    def outputs_for(self, activated: np.ndarray) -> np.ndarray:
        logs = np.log(activated.clip(1e-37))
        return np.diff(logs) if self.outputs == 1 else logs

    def ideal(self, targets: np.ndarray) -> np.ndarray:
        return (targets[:, None] == np.arange(len(self.names))).astype(np.float32)

    def measured(self, activated: np.ndarray, targets: np.ndarray, scored: Sequence[Scored]) -> float:
        return float((activated.argmax(1) == targets).mean())

    def occurrences(self, targets: np.ndarray) -> dict[str, int]:
        return dict(zip(self.names, np.bincount(targets, minlength=len(self.names)).tolist()))

    def scores_to_json(self, scores: Evaluation) -> JsonObject:
        by_clip = ("paths", "labels", "probabilities")
        return {f.name: getattr(scores, f.name) for f in dataclasses.fields(scores) if f.name not in by_clip}

    def scores_to_table(self, scores: Evaluation) -> Table:
        names, rows = self.names, zip(scores.paths, scores.labels, scores.probabilities)
        return [
            ["path", "label", "predicted", *(f"p({name})" for name in names)],
            *([path, names[label], names[row.argmax()], *(f"{p:.7g}" for p in row)] for path, label, row in rows),
        ]

    def scores_in_words(self, scores: Evaluation) -> str:
        width, few = max(map(len, ["class", *self.names])), len(self.names) <= 12
        lines = [
            f"accuracy {scores.accuracy:.1%} on {counted(scores.count, 'clip')}, loss {scores.loss:.4f}",
            f"top-5 {scores.top5:.1%}, mean class accuracy {scores.mean_class_accuracy:.1%}, "
            f"macro-F1 {scores.macro_f1:.3f}, AUC {shown(scores.auc, '.3f')}",
            "",
            f"{'class':{width}}  clips  precision  recall{'  predicted as each class' if few else ''}",
        ]
        for name, row in zip(self.names, scores.confusion):
            shares = f"{shown(scores.precision[name], '.1%'):>9}  {shown(scores.recall[name], '.1%'):>6}"
            counts = "".join(f" {count:5}" for count in row) if few else ""
            lines.append(f"{name:{width}}  {sum(row):5}  {shares}{counts}")
        return "\n".join(lines)

    def mistakes(self, scores: Evaluation) -> list[Mistake]:
        probabilities, predicted = scores.probabilities, scores.probabilities.argmax(1)
        return [
            Mistake(int(n), self.names[scores.labels[n]], self.names[predicted[n]], float(probabilities[n].max()))
            for n in np.argsort(probabilities[np.arange(scores.count), scores.labels])
            if predicted[n] != scores.labels[n]
        ]

    def figures(self, scores: Evaluation) -> list[Figure]:
        curves = {
            name: label_scores.roc(scores.probabilities[:, k], scores.labels == k)
            for k, name in list(enumerate(self.names))[-self.outputs :]
            if 0 < sum(scores.confusion[k]) < scores.count
        }
        return [figures.lines("ROC: recall against false alarms", "false positive rate", curves)]

    def prediction(self, activated: np.ndarray) -> Prediction:
        return Prediction(self.names[activated.argmax()], dict(zip(self.names, activated.tolist())))

    def prediction_to_json(self, prediction: Prediction) -> JsonObject:
        return {"label": prediction.label, "probabilities": prediction.probabilities}

    def prediction_to_cells(self, prediction: Prediction) -> dict[str, object]:
        return {"label": prediction.label} | {f"p({name})": f"{p:.6g}" for name, p in prediction.probabilities.items()}

    def prediction_in_words(self, prediction: Prediction) -> str:
        return f"{prediction.label} ({prediction.probabilities[prediction.label]:.1%})"


def log_probabilities(logits: Array) -> Array:
    """A single logit is the second class's, against 0 for the first."""
    import jax
    import jax.numpy as jnp

    if logits.shape[-1] == 1:
        logits = jnp.concatenate([jnp.zeros_like(logits), logits], -1)
    return jax.nn.log_softmax(logits)


def _are_measurements(labels: Sequence[str], distinct: Sequence[str]) -> bool:
    """Numbers that never repeat, or fractions that seldom do."""
    try:
        whole = all([float(label).is_integer() for label in distinct])
    except ValueError:
        return False
    return len(distinct) > 4 and (len(distinct) == len(labels) or (not whole and len(distinct) > len(labels) / 2))
