"""Measuring a loop and its GPUs, and saying what limited it. No JAX."""
