"""From labelled clips to batches.

`dataset.load` lists the clips, and `adapting` gives the plan its facts about them. `examining` decodes them into the
`cache`, where each keeps the frames that `sampling` chooses. `splits` gives each its side, and `examples` its targets,
less the time that `measured` and `absence` find unknown. `loader` then fills batches from the cache.
"""
