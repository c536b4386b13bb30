"""aeon's ROCKET classifiers with their own defaults, on all cores."""

import csv
from pathlib import Path

import numpy as np
from aeon.classification import convolution_based
from aeon.transformations.collection.unequal_length import Resizer
from common import serve


def score(listed: str, classifier: str, most: int | None = None) -> float:
    """The accuracy on the list's test rows. With `most`, from that many clips of each split."""
    with open(listed) as file:
        rows = list(csv.DictReader(file))
    splits = []
    for is_test in (False, True):
        own = [row for row in rows if (row["split"] == "test") == is_test]
        own = own[:: len(own) // most + 1] if most else own
        clips = [np.load(Path(listed).with_name(row["path"])) for row in own]
        splits.append(([clip.reshape(len(clip), -1).T for clip in clips], np.array([row["label"] for row in own])))
    (training, labels), (test, truth) = splits
    if len({clip.shape for clip in training + test}) > 1:  # These classifiers take series of one length.
        resizer = Resizer("max")
        training = resizer.fit_transform(training)
        test = resizer.transform(test)
    model = getattr(convolution_based, classifier)(n_jobs=-1, random_state=0)
    return float(model.fit(np.array(training), labels).score(np.array(test), truth))


if __name__ == "__main__":
    serve(globals())
