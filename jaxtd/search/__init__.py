"""`jaxtd train` without a config: reading the job from the data, trying recipes on folds, and training the best."""
