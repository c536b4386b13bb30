"""Labels: from a file, through one table of annotations and one validation, to clips and their targets. No JAX."""
