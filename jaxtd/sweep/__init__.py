"""Many runs from one command: configs × varied settings × seeds × folds."""
