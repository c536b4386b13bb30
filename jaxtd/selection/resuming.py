"""What a search keeps of each recipe, in a form that holds when the data moves or a list's rows are reordered.

It holds only numbers. The settings always come from the command, so resuming runs no code that the folder names.
"""

import dataclasses
import json

import numpy as np
import xxhash

from jaxtd.config.schema import Config
from jaxtd.data.folds import by_content
from jaxtd.models.weights import is_frozen
from jaxtd.runs.search import StoredRecipe
from jaxtd.selection.cross_validation import CrossValidated, CrossValidator
from jaxtd.selection.recipe import with_steps
from jaxtd.training import copies
from jaxtd.training.finish import Trained


def digest(validator: CrossValidator) -> str:
    """Of the training clips, their labels and their folds."""
    training = validator.dataset.splits["train"]
    rows = [(each.info.digest, each.stored_label(), int(fold)) for each, fold in zip(training, validator.folds.fold_of)]
    return xxhash.xxh3_128_hexdigest(json.dumps([validator.dataset.task.names, sorted(rows)]).encode())


def to_stored(validated: CrossValidated, validator: CrossValidator) -> StoredRecipe:
    record = validated.models[0].record
    rows = _rows_by_content(validator)
    predictions = (validated.out_of_fold, validated.halved, validated.elsewhere)
    out_of_fold, halved, elsewhere = (None if predicted is None else predicted[rows] for predicted in predictions)
    return StoredRecipe(
        learnt=[
            {name: array for name, array in model.weights.items() if not is_frozen(name, record.config.model)}
            for model in validated.models
        ],
        steps=np.array(record.config.train.steps or 0),
        scaling=np.array([record.preprocessing.mean, record.preprocessing.std]),
        digests=np.array([example.info.digest for example in validator.dataset.splits["train"]]),
        folds=validator.folds.fold_of,
        out_of_fold=out_of_fold,
        halved=halved,
        elsewhere=elsewhere,
    )


def from_stored(stored: StoredRecipe, config: Config, validator: CrossValidator) -> CrossValidated | None:
    """None if it is of another model, or of other clips or folds."""
    if stored.steps:  # The time may have allowed fewer than the recipe has.
        config = with_steps(config, int(stored.steps))
    _, record, first = validator.prepared(config)
    shapes = {name: array.shape for name, array in first.items() if not is_frozen(name, record.config.model)}
    has_shapes = all({name: array.shape for name, array in own.items()} == shapes for own in stored.learnt)
    if not (has_shapes and len(stored.learnt) in (1, validator.folds.count) and _is_of(stored, validator)):
        return None
    # A sample of the clips gave these, and it follows the list's order.
    mean, std = map(tuple, stored.scaling.tolist())
    record = dataclasses.replace(record, preprocessing=dataclasses.replace(record.preprocessing, mean=mean, std=std))
    records = copies.records(record, validator.folds) if stored.learnt[1:] else [record]
    models = [Trained(own, first | learnt) for own, learnt in zip(records, stored.learnt)]
    rows = np.argsort(_rows_by_content(validator))
    predictions = (stored.out_of_fold, stored.halved, stored.elsewhere)
    return CrossValidated(models, *(None if predicted is None else predicted[rows] for predicted in predictions))


def _is_of(stored: StoredRecipe, validator: CrossValidator) -> bool:
    """Whether it has these clips in these folds, and a prediction for each of their rows."""
    digests = [example.info.digest for example in validator.dataset.splits["train"]]
    if sorted(zip(stored.digests, stored.folds)) != sorted(zip(digests, validator.folds.fold_of)):
        return False
    shape = (validator.labels.lengths.sum(), len(validator.dataset.task.names))
    return validator.folds.count < 2 or (stored.out_of_fold is not None and stored.out_of_fold.shape == shape)


def _rows_by_content(validator: CrossValidator) -> np.ndarray:
    lengths = validator.labels.lengths
    rows = np.split(np.arange(lengths.sum()), lengths.cumsum()[:-1])
    return np.concatenate([rows[place] for place in by_content(validator.dataset.splits["train"])])
