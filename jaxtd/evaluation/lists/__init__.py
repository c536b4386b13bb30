"""What lists of labels in time say by themselves. No model is needed.

- `score`: `codings` reads each list or coder, and `agreement` compares them.
- `bouts`: `bout_table` counts and times the bouts, within the `sessions` of a sheet.
- Both leave out the time that `unmeasured` finds lacking in the recordings.
"""
