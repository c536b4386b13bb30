"""Settings: their schema, and reading and checking them. No JAX.

A setting is a field in `schema.py`. `settings.convert` gives a flag's text its type, once. `loading.load_config` lays
it over a preset and checks the whole, and `planning.planned` chooses those that were left open. A run stores the result
in its `Record`, from which every later command and the report read it.
"""
