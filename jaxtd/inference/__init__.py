"""Using a trained model. A `network.Network` holds it on the devices, and a `recording.Recording` is a clip for it.

- `whole_clips` gives one answer for a clip, and `timelines` gives answers along it: by frame, by window and as events.
- Both send short clips through `batches`, several at once, and long ones through `windows`, a few frames at a time.
- `stream` answers as a camera's frames come, and `runner` reads labelled examples from the cache, for scoring.
- `predictor` is the face for Python. For `jaxtd predict`, `as_text` writes the answers and `resuming` keeps them.
"""
