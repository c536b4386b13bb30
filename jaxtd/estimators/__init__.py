"""jaxtd as scikit-learn knows models. `estimators.py` is the place to start reading."""
