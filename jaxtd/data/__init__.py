"""From labelled clips to batches: caching their frames, splitting, sampling and loading."""
