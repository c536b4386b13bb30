"""Everything about labels, whatever format they came in. It needs no JAX.

A label goes through these modules in turn. Read `table`, which has the types, and then `read`, which calls the rest.

1. `read` asks `folder_contents` and `label_files` which files hold the labels. `pairing` finds each one's video.
2. An adapter in `formats` gives each file's rows as `Annotations`. Only `tables` guesses what a column means.
3. `on_tracks` puts the rows on the files and the clocks that the settings mean.
4. `meaning` fits them to a task, or says which task they suit.
5. `clips` joins them into a `Listing`, with the help of `coders`, `subjects`, `validation`, `overlaps`, `coverage` and
   `groups`. `corrections` are laid over that.
6. Once the recordings have been examined, `against_recordings` checks the rows, and `targets` makes arrays of them.

`bouts` and `score` need no model, so they take steps 1 to 5 through `in_time`. `sheet` reads their sheet of recordings,
and `bouts`, `segmentation` and `metrics` compute their figures.
"""
