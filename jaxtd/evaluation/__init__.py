"""How good a model is, and how far that can be believed. `predictions.Predictions` is the place to start reading.

- A run's scores: `evaluate`, with `intervals`, `baselines`, `lookalikes`, `findings` and `calibration`.
- The plain answer: `tallies` counts, `judging` and `group_errors` weigh the counts, and `answering` joins them.
- What a run keeps for its report: `storing`, with `figures` and `mistakes`.
- `review`: `doubts` ranks spans, `review` finds them in their recordings, and `review_page` shows them.
- `score` and `bouts`, which need no model: `codings` and `agreement`; `bout_table` and `sessions`; and `unmeasured`.
"""
