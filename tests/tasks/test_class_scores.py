import numpy as np
import pytest
from sklearn import metrics

from jaxtd.config.schema import Config
from jaxtd.tasks.classify import Classify


@pytest.mark.parametrize("kinds", [2, 7])
def test_scores_equal_scikit_learns(kinds):
    rng = np.random.default_rng(kinds)
    probabilities = rng.dirichlet(np.ones(kinds), 40)[rng.integers(0, 40, 200)]  # with ties
    labels, predicted = rng.integers(0, kinds, 200), probabilities.argmax(1)
    found = Classify(Config(), tuple("abcdefg"[:kinds])).score(probabilities, labels, [])
    assert found.confusion == metrics.confusion_matrix(labels, predicted).tolist()
    assert (found.accuracy, found.loss, found.mean_class_accuracy, found.macro_f1, found.auc) == pytest.approx(
        (
            metrics.accuracy_score(labels, predicted),
            metrics.log_loss(labels, probabilities),
            metrics.balanced_accuracy_score(labels, predicted),
            metrics.f1_score(labels, predicted, average="macro"),
            metrics.roc_auc_score(labels, probabilities[:, 1] if kinds == 2 else probabilities, multi_class="ovr"),
        )
    )
    assert found.top5 == (1 if kinds == 2 else metrics.top_k_accuracy_score(labels, probabilities, k=5))
    assert list(found.precision.values()) == pytest.approx(metrics.precision_score(labels, predicted, average=None))
    assert list(found.recall.values()) == pytest.approx(metrics.recall_score(labels, predicted, average=None))


def test_what_is_undefined_is_none():
    found = Classify(Config(), ("a", "b")).score(np.array([[0.9, 0.1]]), np.array([0]), [])
    assert (found.auc, found.precision["b"], found.recall["b"]) == (None, None, None)
