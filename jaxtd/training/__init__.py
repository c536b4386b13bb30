"""A run from start to end. Begin with `train`; `step` is what a device runs, and `loop` drives it."""
