"""Many runs from one command: configs × varied settings × seeds × folds."""

MEAN = "mean"  # the name of the mean of the recipes' predictions
