"""How good a model is, and how far that can be believed. `predictions.Predictions` is the place to start reading.

- `evaluate` scores a run, on the clips that `predicting` finds. A task gives the scores themselves.
- `intervals`, `baselines` and `lookalikes` say what to hold a score against, and `findings` when to doubt it.
- `calibration` scores probabilities, for the search.
- Each folder has one job: `plain_answer`, `for_report`, `review`, and `lists`, which needs no model.
"""
