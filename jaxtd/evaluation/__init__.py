"""How good a model is, and how far that can be believed: scores, intervals, baselines, leaks and mistakes."""
