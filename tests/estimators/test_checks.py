"""scikit-learn's own checks. It skips an estimator that takes no 2D table, so these say that they take one."""

import numpy as np
import pytest
from sklearn.utils import estimator_checks

from jaxtd import Classifier, Regressor
from tests.estimators.waves import SOLVED

NEED_A_TABLE = {
    f"check_{name}"
    for name in """
    array_api_input classifier_data_not_an_array classifiers_classes
    classifiers_multilabel_output_format_decision_function classifiers_multilabel_output_format_predict
    classifiers_multilabel_output_format_predict_proba classifiers_multilabel_representation_invariance
    classifiers_one_label classifiers_regression_target classifiers_train complex_data dict_unchanged
    dont_overwrite_parameters dtype_object estimator_sparse_array estimator_sparse_matrix estimator_sparse_tag
    estimators_dtypes estimators_empty_data_messages estimators_fit_returns_self estimators_overwrite_params
    estimators_pickle f_contiguous_array_estimator fit2d_1feature fit2d_1sample fit2d_predict1d fit_check_is_fitted
    fit_idempotent fit_score_takes_y methods_sample_order_invariance methods_subset_invariance n_features_in
    n_features_in_after_fitting pipeline_consistency positive_only_tag_during_fit readonly_memmap_input
    regressor_data_not_an_array regressor_multioutput regressors_int regressors_no_decision_function regressors_train
    supervised_y_2d
    """.split()  # noqa: SIM905
}


class TakingTables:
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


class TableClassifier(TakingTables, Classifier): ...


class TableRegressor(TakingTables, Regressor): ...


def name_of(check):
    return name_of(check.func) if hasattr(check, "func") else check.__name__


def causes(error):
    return f"{error} {causes(error.__cause__ or error.__context__)}" if error else ""


@pytest.mark.parametrize("kind", [TableClassifier, TableRegressor])
def test_every_check_passes_unless_it_needs_a_table(kind, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    passed = set()
    for estimator, check in estimator_checks.estimator_checks_generator(kind("tracks", settings=SOLVED)):
        if name_of(check) in NEED_A_TABLE:
            with pytest.raises(Exception) as raised:
                check(estimator)
            assert "not a 2D table" in causes(raised.value), name_of(check)
        else:
            check(estimator)
            passed.add(name_of(check))
    assert passed >= {"check_estimators_unfitted", "check_set_params", "check_requires_y_none"}


def as_clips(table):
    """Each row becomes the level of a clip's channels."""
    return np.asarray(table, float)[:, None] + np.sin(np.arange(4))[:, None] / 10


class RowClassifier(Classifier):
    def fit(self, X, y):
        return super().fit(as_clips(X), y)

    def predict(self, X):
        return super().predict(as_clips(X))

    def predict_proba(self, X):
        return super().predict_proba(as_clips(X))


class RowRegressor(Regressor):
    def fit(self, X, y):
        return super().fit(as_clips(X), y)

    def predict(self, X):
        return super().predict(as_clips(X))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (RowClassifier, "methods_subset_invariance"),
        (RowRegressor, "regressor_multioutput"),
    ],
)
def test_such_checks_pass_once_each_row_is_a_clip(kind, name):
    getattr(estimator_checks, f"check_{name}")(kind.__name__, kind("tracks", settings=SOLVED | {"data.frames": 4}))
