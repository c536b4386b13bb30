"""What a search keeps of each recipe, in a form that holds when the data moves or a list's rows are reordered.

It holds only numbers. The settings always come from the command, so resuming runs no code that the folder names.
"""

import dataclasses
import json

import numpy as np
import xxhash

from jaxtd.config import planning
from jaxtd.config.schema import Config
from jaxtd.data.folds import by_content
from jaxtd.selection.cross_validation import CrossValidated, CrossValidator
from jaxtd.training import copies
from jaxtd.training.ensemble import Trained

_PREDICTIONS = ("out_of_fold", "halved", "elsewhere")


def digest(validator: CrossValidator) -> str:
    """Of the training clips, their labels and their folds."""
    training = validator.dataset.splits["train"]
    rows = [(each.info.digest, each.stored_label(), int(fold)) for each, fold in zip(training, validator.folds.fold_of)]
    return xxhash.xxh3_128_hexdigest(json.dumps([validator.dataset.task.names, sorted(rows)]).encode())


def to_arrays(found: CrossValidated, validator: CrossValidator) -> dict[str, np.ndarray]:
    record = found.models[0].record
    arrays = {"steps": np.array(record.config.train.steps or 0)}
    arrays["preprocessing"] = np.array([record.preprocessing.mean, record.preprocessing.std])
    for name in _PREDICTIONS:
        if (predicted := getattr(found, name)) is not None:
            arrays[name] = predicted[_rows_by_content(validator)]
    for number, model in enumerate(found.models):
        # Copies share a frozen encoder's arrays.
        own = {
            name: each
            for name, each in model.weights.items()
            if not number or each is not found.models[0].weights[name]
        }
        arrays |= {f"{number}/{name}": each for name, each in own.items()}
    return arrays


def from_arrays(arrays: dict[str, np.ndarray], config: Config, validator: CrossValidator) -> CrossValidated:
    config = planning.with_given(config, {"train.steps": int(arrays["steps"])}) if arrays["steps"] else config
    _, record, first = validator.prepared(config)
    # A sample of the clips gave these, and it follows the list's order.
    mean, std = map(tuple, arrays["preprocessing"].tolist())
    record = dataclasses.replace(record, preprocessing=dataclasses.replace(record.preprocessing, mean=mean, std=std))
    records = copies.records(record, validator.folds) if any(name.startswith("1/") for name in arrays) else [record]
    models = [
        Trained(own, {name: arrays.get(f"{number}/{name}", arrays[f"0/{name}"]) for name in first})
        for number, own in enumerate(records)
    ]
    back = np.argsort(_rows_by_content(validator))
    return CrossValidated(models, *(arrays[name][back] if name in arrays else None for name in _PREDICTIONS))


def _rows_by_content(validator: CrossValidator) -> np.ndarray:
    lengths = validator.labels.lengths
    rows = np.split(np.arange(lengths.sum()), lengths.cumsum()[:-1])
    return np.concatenate([rows[place] for place in by_content(validator.dataset.splits["train"])])
