"""From one clip's file, folder or array to its frames.

`opening.media_of` gives a path's `Media`, the protocol in `timeline.py`: a video, images, a stack, an array, or the
tracks in `series`. `spans`, `crops` and `focal` are views of a part of one, and `tracked` puts tracks on their clock.
"""
