import numpy as np
import pytest

from jaxtd import Config, JaxtdError
from jaxtd.annotations.clips import Clip
from jaxtd.data import checks
from jaxtd.data.examples import Example
from jaxtd.tasks.classify import Classify

TASK = Classify(Config(), ("a", "b"))


def names_in(labels):
    return Classify.names_for(sorted(set(labels.split())), [Clip(None, label) for label in labels.split()])


@pytest.mark.parametrize(
    ("loss", "called", "kinds"),
    [(0.69, [0.5, 0.5], {"chance"}), (0.3, [0, 1], {"one class"}), (0.3, [0.99, 0.01], set())],
)
def test_learning_alarms(loss, called, kinds):
    assert TASK.loss(np.array([0, 1])).alarms({"loss": loss, "called": np.array(called)}, 100).keys() == kinds


@pytest.mark.parametrize("labels", ["1 2 3 4 5 6", "55.1 60.2 48 61.5 55.1 70.3"])
def test_measurements_do_not_become_classes(labels):
    with pytest.raises(JaxtdError, match="different numbers"):
        names_in(labels)


@pytest.mark.parametrize("labels", ["0 1", "1 2 3 4 5 1 2 3 4 5", "0.5 1.0 1.5 2.0 2.5 " * 4])
def test_numbered_classes_and_grades_stay_classes(labels):
    distinct = sorted(set(labels.split()))
    assert names_in(labels) == tuple(distinct)


def test_a_class_that_is_never_validated_is_named():
    parts = {"train": [0, 0, 1], "val": [0], "test": []}
    (warning,) = checks.coverage(TASK, {k: [Example(None, None, np.array(n)) for n in v] for k, v in parts.items()})
    assert "class b is never validated" in warning
