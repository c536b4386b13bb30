"""Words, pages, charts and pictures, made from what a run stored. `summary.Summary` is the place to start reading.

- The summary's parts are `answer`, `learning` and `choice`. `answer_in_words` and `methods` put them into sentences.
- `pages` fills the `templates/`, and `comparison` groups several runs.
- Charts are matplotlib's, through `drawing`: `charts`, `ethograms` and `measures_by_group`. All labels in time
  are drawn by `lanes`.
- Frames are put together with Pillow: `contact_sheet`, `label_picture`, `heatmap`, and for videos `overlay` and
  `skeletons`.
"""
